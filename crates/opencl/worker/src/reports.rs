//! Waits for commands and tells the client how they ended.
//!
//! Each queue's reports leave in the order of its commands, after those of the commands that they
//! waited for, and after anything that their kernels printed. So a completion never overtakes bytes
//! that the program may take it to vouch for.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{EventId, Outcome, Reply, Times, cl};
use ldgpu_stream::{Lost, Payload};
use rustc_hash::FxHashMap;

use crate::driver::{Block, Event};
use crate::objects::Queue;
use crate::session::Session;

/// Staging memory that waits for commands is kept under this size.
const STAGING_LIMIT: usize = 32 << 20;
/// Shorter results are copied into the lane, which frees their block at once.
const LEND: usize = 16 << 10;

/// One queue's unreported commands.
#[derive(Default)]
pub(crate) struct Line(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    entries: VecDeque<Entry>,
    /// How many entries lie up to the last one that the client waits for.
    due: usize,
    draining: bool,
    /// The weight of the commands since the last checkpoint, and that checkpoint.
    since: usize,
    checkpoint: Option<Arc<Event>>,
}

pub(crate) struct Entry {
    pub(crate) report: Option<EventId>,
    pub(crate) wait: Wait,
    pub(crate) block: Option<Block>,
    /// The block holds a result.
    pub(crate) returns: bool,
}

pub(crate) enum Wait {
    Event(Arc<Event>),
    Queue,
    /// The report of a command in another queue.
    Report(EventId),
    /// Nothing: the command has ended already.
    Ended(Outcome, Option<Times>),
}

impl Entry {
    pub(crate) fn new(report: Option<EventId>, wait: Wait) -> Self {
        Self {
            report,
            wait,
            block: None,
            returns: false,
        }
    }
}

/// What all queues' lines share.
#[derive(Default)]
pub(crate) struct Ledger {
    state: Mutex<Unreported>,
    shrank: Condvar,
}

#[derive(Default)]
struct Unreported {
    /// A command with no driver event has failed, or has nothing to wait for.
    commands: FxHashMap<EventId, Outcome<Option<Arc<Event>>>>,
    staged: usize,
    waiters: usize,
}

impl Ledger {
    /// What to wait for in order to follow a command, unless it has been reported.
    pub(crate) fn find(&self, id: EventId) -> Option<Outcome<Option<Arc<Event>>>> {
        lock(&self.state).commands.get(&id).cloned()
    }

    pub(crate) fn is_over_staged(&self) -> bool {
        lock(&self.state).staged > STAGING_LIMIT
    }

    pub(crate) fn wait_for_staging(&self) {
        self.wait_while(|state| state.staged > STAGING_LIMIT / 2);
    }

    fn wait_while(&self, condition: impl Fn(&Unreported) -> bool) {
        let mut state = lock(&self.state);
        state.waiters += 1;
        state = self
            .shrank
            .wait_while(state, |state| condition(state))
            .unwrap_or_else(PoisonError::into_inner);
        state.waiters -= 1;
    }
}

impl Line {
    /// Makes every entry due, although the client waits for none.
    pub(crate) fn hurry(&self) {
        let mut pending = lock(&self.0);
        pending.due = pending.entries.len();
    }

    /// Returns true if the caller must now run [`Session::drain`].
    pub(crate) fn claim(&self) -> bool {
        let mut pending = lock(&self.0);
        pending.due > 0 && !std::mem::replace(&mut pending.draining, true)
    }

    /// Counts a command. Now and then it places a `checkpoint`, and returns the one before: waiting
    /// for that keeps a fast client from filling the driver's queue without bound. The bytes that it
    /// has `released` meanwhile count too, since the driver keeps them for the commands ahead.
    pub(crate) fn count(
        &self,
        released: usize,
        checkpoint: impl FnOnce() -> Option<Arc<Event>>,
    ) -> Option<Arc<Event>> {
        let mut pending = lock(&self.0);
        pending.since += 1 + released / (8 << 10);
        if pending.since < 8192 {
            return None;
        }
        pending.since = 0;
        std::mem::replace(&mut pending.checkpoint, checkpoint())
    }
}

impl Session {
    pub(crate) fn expect(&self, queue: &Queue, entry: Entry) {
        let mut state = lock(&self.ledger.state);
        state.staged += entry.block.as_ref().map_or(0, Block::weight);
        if let Some(id) = entry.report {
            let known = match &entry.wait {
                Wait::Event(event) => Ok(Some(event.clone())),
                Wait::Ended(outcome, _) => outcome.map(|()| None),
                Wait::Queue | Wait::Report(_) => Ok(None),
            };
            state.commands.insert(id, known);
        }
        drop(state);
        let mut pending = lock(&queue.line.0);
        let urgent = entry.report.is_some() || matches!(entry.wait, Wait::Ended(..));
        pending.entries.push_back(entry);
        if urgent {
            pending.due = pending.entries.len();
        }
    }

    /// Reports on a queue until nothing is due.
    pub(crate) fn drain(&self, queue: &Queue) -> Result<(), Lost> {
        let mut unflushed = false;
        loop {
            let mut pending = lock(&queue.line.0);
            let entry = if pending.due > 0 {
                pending.entries.pop_front()
            } else {
                None
            };
            pending.due = pending.due.saturating_sub(1);
            pending.draining = entry.is_some();
            drop(pending);
            let ready = |entry: &Entry| matches!(&entry.wait, Wait::Event(event) if event.status() == Ok(cl::CL_COMPLETE));
            if unflushed && !entry.as_ref().is_some_and(ready) {
                self.lane()?.flush();
                unflushed = false;
            }
            let Some(entry) = entry else { return Ok(()) };
            unflushed |= self.report(queue, entry)?;
        }
    }

    /// Returns whether anything was sent.
    fn report(&self, queue: &Queue, entry: Entry) -> Result<bool, Lost> {
        let Entry {
            report,
            wait,
            block,
            returns,
        } = entry;
        let timed = queue.profiling && report.is_some();
        let (outcome, times) = match &wait {
            Wait::Event(event) => (
                queue.context.staging.wait(event),
                timed.then(|| event.times()),
            ),
            Wait::Queue => (queue.handle.finish(), None),
            Wait::Ended(outcome, times) => (*outcome, *times),
            Wait::Report(id) => {
                self.ledger
                    .wait_while(|state| state.commands.contains_key(id));
                return Ok(false);
            }
        };
        let (lane, weight) = (self.lane()?, block.as_ref().map_or(0, Block::weight));
        let mut has_room = true;
        if let Err(code) = outcome {
            has_room = lane.send(
                &Reply::Failed(queue.context.id, queue.id, code),
                Payload::NONE,
            );
        }
        if let Some(id) = report {
            self.output.catch_up(lane)?;
            let reply = Reply::Completed(
                id,
                outcome.err().unwrap_or(cl::CL_COMPLETE),
                times.map(Box::new),
            );
            has_room = match block.filter(|_| returns && outcome.is_ok()) {
                None => lane.send(&reply, Payload::NONE),
                Some(block) if block.len() < LEND => lane.send(&reply, Payload::Copied(&block)),
                Some(block) => {
                    let all = 0..block.len();
                    lane.send(&reply, Payload::Lent(Arc::new(block), all))
                }
            };
        }
        if !has_room {
            lane.wait_for_room()?;
        }
        let mut state = lock(&self.ledger.state);
        state.staged -= weight;
        report.and_then(|id| state.commands.remove(&id));
        if state.waiters > 0 {
            self.ledger.shrank.notify_all();
        }
        Ok(report.is_some() || outcome.is_err())
    }
}
