//! `ldgpu top`: `ldgpu status`, kept fresh, with the busiest sessions first.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ldgpu_link::message::ProviderStatus;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Stylize;
use ratatui::text::Line;
use ratatui::widgets::{Block, Paragraph};
use ratatui::{DefaultTerminal, Frame};

use super::report::bytes;
use super::status;

const REFRESH: Duration = Duration::from_secs(1);
/// The columns that one key scrolls sideways.
const SHIFT: u16 = 10;
const KEY_POLL: Duration = Duration::from_millis(100);

#[derive(Default)]
struct View {
    providers: String,
    sessions: String,
    headline: String,
    /// How many sessions have scrolled off the top.
    scroll: usize,
    /// How many columns have scrolled off the left.
    shift: u16,
    /// Each session's bytes in both directions at the last refresh, and when that was.
    traffic: HashMap<String, u64>,
    refreshed: Option<Instant>,
}

pub(super) fn run() -> Result<()> {
    ensure!(
        io::stdout().is_terminal(),
        "`ldgpu top` needs a terminal\nhint: use `ldgpu status`"
    );
    let mut view = View::default();
    view.refresh(status::fetch()?)?;
    // A hub that is slow to answer must not make the keys slow.
    let (sender, news) = mpsc::sync_channel(0);
    thread::spawn(move || {
        loop {
            thread::sleep(REFRESH);
            if sender.send(status::fetch()).is_err() {
                return;
            }
        }
    });
    let outcome = view.watch(&mut ratatui::try_init()?, &news);
    ratatui::try_restore()?;
    outcome
}

impl View {
    fn watch(
        &mut self,
        terminal: &mut DefaultTerminal,
        news: &Receiver<Result<Vec<ProviderStatus>>>,
    ) -> Result<()> {
        loop {
            match news.try_recv() {
                Ok(Ok(providers)) => self.refresh(providers)?,
                Ok(Err(error)) => self.headline = error.to_string().replace('\n', "; "),
                Err(_) => {}
            }
            self.scroll = self.scroll.min(self.traffic.len().saturating_sub(1));
            terminal.draw(|frame| self.draw(frame))?;
            if event::poll(KEY_POLL)?
                && let Event::Key(key) = event::read()?
            {
                match key.code {
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                    KeyCode::Down | KeyCode::Char('j') => self.scroll += 1,
                    KeyCode::Up | KeyCode::Char('k') => self.scroll = self.scroll.saturating_sub(1),
                    KeyCode::Right | KeyCode::Char('l') => {
                        self.shift = (self.shift + SHIFT).min(20 * SHIFT)
                    }
                    KeyCode::Left | KeyCode::Char('h') => {
                        self.shift = self.shift.saturating_sub(SHIFT)
                    }
                    _ => {}
                }
            }
        }
    }

    fn refresh(&mut self, providers: Vec<ProviderStatus>) -> Result<()> {
        let mut sessions = status::sessions(&providers);
        let totals = sessions.iter().map(|(_, session)| {
            (
                session.id.clone(),
                session
                    .usage
                    .uploaded
                    .saturating_add(session.usage.downloaded),
            )
        });
        let before = std::mem::replace(&mut self.traffic, totals.collect());
        let moved =
            |id: &str| self.traffic[id].saturating_sub(before.get(id).copied().unwrap_or(0));
        sessions.sort_by_key(|(_, session)| std::cmp::Reverse(moved(&session.id)));
        let total = self
            .traffic
            .keys()
            .map(|id| moved(id))
            .fold(0, u64::saturating_add);
        let elapsed = self
            .refreshed
            .replace(Instant::now())
            .map(|then| then.elapsed().as_millis());
        let rate = elapsed.map_or(0, |ms| u128::from(total) * 1000 / ms.max(1));
        self.headline = format!(
            "providers: {}   sessions: {}   traffic: {}/s",
            providers.len(),
            sessions.len(),
            bytes(rate.try_into().unwrap_or(u64::MAX))
        );
        self.providers = status::provider_table(&providers)?;
        self.sessions = status::session_table(&sessions)?;
        Ok(())
    }

    fn draw(&self, frame: &mut Frame) {
        let wanted = u16::try_from(self.providers.lines().count() + 2).unwrap_or(u16::MAX);
        let above = Constraint::Length(wanted.min(frame.area().height / 2));
        let rows = [Constraint::Length(1), above, Constraint::Fill(1)];
        let [headline, above, below] = Layout::vertical(rows).areas(frame.area());
        frame.render_widget(self.headline.as_str().bold(), headline);
        frame.render_widget(
            panel(&self.providers, 0, " Providers ").scroll((0, self.shift)),
            above,
        );
        let title = " Sessions (arrows scroll, q quits) ";
        frame.render_widget(
            panel(&self.sessions, self.scroll, title).scroll((0, self.shift)),
            below,
        );
    }
}

/// A table in a frame. Its headings stay while its rows scroll.
fn panel<'a>(table: &'a str, scroll: usize, title: &'a str) -> Paragraph<'a> {
    let mut lines = table.lines().map(Line::raw);
    let headings = lines.next().map(Stylize::bold);
    let shown: Vec<_> = headings.into_iter().chain(lines.skip(scroll)).collect();
    Paragraph::new(shown).block(Block::bordered().title(title))
}
