//! The hub's end of a provider's connection. The provider is listed for as long as it lasts.

use std::io;
use std::time::Duration;

use ldgpu_link::keys::{ProviderId, PublicKey};
use ldgpu_link::message::{
    Answer, PROVIDER_LIMIT, Registration, Response, SESSION_LIMIT, TicketRecord, ToProvider,
};
use ldgpu_link::{Refusal, lock, text};
use ldgpu_service::SILENCE;
use ldgpu_service::frames::{self, within};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::Shared;
use crate::directory::Directory;
use crate::member::{OnDrop, Stream};

/// How often a provider is asked for its usage, and its sessions' tickets are checked.
const PULSE: Duration = Duration::from_secs(1);

/// Each address costs every client a connection attempt.
const ADDRESS_LIMIT: usize = 8;

pub(crate) async fn serve(
    hub: &Shared,
    mut stream: Stream,
    ticket: &TicketRecord,
    details: Registration,
) -> io::Result<()> {
    let name = details.name.clone();
    let id = ProviderId::new(&ticket.key, &name);
    let (outbox, letters) = mpsc::channel(4 * SESSION_LIMIT as usize);
    let connection = Connection {
        hub,
        id,
        key: ticket.key,
        outbox,
    };
    if let Err(refusal) = connection.register(ticket, details).await {
        return frames::send(&mut stream, &Answer::Err(refusal)).await;
    }
    let _unlist = OnDrop(|| {
        let mut directory = lock(&hub.directory);
        if connection.is_current(&directory) {
            directory.providers.remove(&id);
        }
    });
    frames::send(&mut stream, &Answer::Ok(Response::Done)).await?;
    tracing::info!(provider = name, ticket = ticket.name, "a provider joined");
    let (reader, writer) = tokio::io::split(stream);
    let cause = tokio::select! {
        Err(error) = connection.listen(reader) => error,
        Err(error) = connection.speak(writer, letters) => error,
    };
    let cause = match cause.kind() {
        io::ErrorKind::UnexpectedEof => "it hung up".to_owned(),
        _ => cause.to_string(),
    };
    tracing::info!(provider = name, cause, "a provider left");
    Ok(())
}

struct Connection<'a> {
    hub: &'a Shared,
    id: ProviderId,
    key: PublicKey,
    outbox: mpsc::Sender<ToProvider>,
}

impl Connection<'_> {
    async fn register(&self, ticket: &TicketRecord, details: Registration) -> Result<(), Refusal> {
        if !text::is_name(&details.name) {
            let shown = details.name.chars().take(2 * text::NAME_LIMIT);
            return Err(Refusal::BadName(shown.collect()));
        }
        if details.addresses.len() > ADDRESS_LIMIT
            || details.sessions.len() > SESSION_LIMIT as usize
        {
            return Err(Refusal::HubFailed(format!(
                "a provider may have {ADDRESS_LIMIT} addresses and {SESSION_LIMIT} sessions"
            )));
        }
        let rival = |directory: &mut Directory| {
            let (id, other) = directory.named(&details.name)?;
            let same = id == self.id && other.details.instance == details.instance;
            (!same).then(|| other.outbox.clone())
        };
        // A machine that has restarted resets its old connection when the next pulse reaches it.
        let earlier = rival(&mut lock(&self.hub.directory));
        if let Some(earlier) = earlier {
            let _ = timeout(PULSE * 3 / 2, earlier.closed()).await;
        }
        let mut directory = lock(&self.hub.directory);
        if rival(&mut directory).is_some_and(|outbox| !outbox.is_closed()) {
            return Err(Refusal::ProviderExists(details.name));
        }
        directory.register(self.id, details, ticket.name.clone(), self.outbox.clone());
        Ok(())
    }

    fn is_current(&self, directory: &Directory) -> bool {
        let listed = directory.providers.get(&self.id);
        listed.is_some_and(|provider| provider.outbox.same_channel(&self.outbox))
    }

    async fn listen(&self, mut reader: ReadHalf<Stream>) -> io::Result<()> {
        loop {
            let news = within(SILENCE, frames::receive(&mut reader, PROVIDER_LIMIT)).await?;
            let mut directory = lock(&self.hub.directory);
            if !self.is_current(&directory) {
                return Err(io::Error::other("it has connected again"));
            }
            directory.update(self.id, news);
        }
    }

    async fn speak(
        &self,
        mut writer: WriteHalf<Stream>,
        mut letters: mpsc::Receiver<ToProvider>,
    ) -> io::Result<()> {
        let mut pulse = interval(PULSE);
        pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let letter = tokio::select! {
                Some(letter) = letters.recv() => letter,
                _ = pulse.tick() => self.check_tickets().map_or_else(ToProvider::Dismissed, |()| ToProvider::Ping),
            };
            frames::send(&mut writer, &letter).await?;
            if let ToProvider::Dismissed(refusal) = letter {
                return Err(io::Error::other(refusal.sentence()));
            }
        }
    }

    /// Ends what revoked and expired tickets hold. Fails if the provider's own is one.
    fn check_tickets(&self) -> Result<(), Refusal> {
        let store = lock(&self.hub.store);
        let mut directory = lock(&self.hub.directory);
        if let Err(refusal) = store.check(&self.key) {
            directory.end_all(self.id, &format!("the provider's {}", refusal.sentence()));
            return Err(refusal);
        }
        let Some(provider) = directory.providers.get_mut(&self.id) else {
            return Ok(());
        };
        let running = provider
            .sessions
            .iter()
            .map(|(token, r)| (*token, r.session.owner));
        let opening = provider.opening.iter().map(|(token, o)| (*token, o.owner));
        let lapsed: Vec<_> = running
            .chain(opening)
            .filter_map(|(token, owner)| Some((token, store.check(&owner).err()?)))
            .collect();
        for (token, refusal) in lapsed {
            let _ = provider.tell(ToProvider::End(token, refusal.sentence()));
            if let Some(opening) = provider.opening.remove(&token) {
                let _ = opening.answer.send(Err(refusal));
            }
        }
        Ok(())
    }
}
