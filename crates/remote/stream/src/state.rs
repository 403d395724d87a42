//! Moves bytes between a lane's ledger and its current connection. Nothing here blocks.

use std::time::{Duration, Instant};

use crate::Lost;
use crate::compression::Compressor;
use crate::frame::{Item, Kind, STRIDE};
use crate::ledger::{Inbox, Outbox};
use crate::wire::{Fault, Wire};

#[derive(Default)]
pub(crate) struct State {
    pub(crate) outbox: Outbox,
    pub(crate) inbox: Inbox,
    pub(crate) wire: Option<Wire>,
    pub(crate) lost: Option<Lost>,
    pub(crate) version: u64,
    /// Which of the client's dials made `wire`. A late, older connection must not displace it.
    pub(crate) attempt: u64,
    /// What the peer has said of itself.
    pub(crate) grace: Option<Duration>,
    pub(crate) leaving: bool,
    /// Bytes on the wire, TLS included.
    pub(crate) sent: u64,
    pub(crate) received: u64,
    /// Counts the changes that a waiting thread may care about.
    pub(crate) changes: u64,
    /// A connection has failed since the keeper was last told.
    pub(crate) broke: bool,
    /// The peer has not yet said, on this connection, where to carry on.
    awaits_resume: bool,
    /// Nothing had been sent before this connection, so sending need not wait for the peer.
    first: bool,
    owes_answer: bool,
    owes_farewell: bool,
    compressor: Compressor,
}

impl State {
    /// Replaces the connection. `wire` has the opening frames already.
    pub(crate) fn attach(&mut self, mut wire: Wire, attempt: u64) {
        if self.lost.is_some() || attempt <= self.attempt {
            return;
        }
        wire.frame(Kind::Resume, self.inbox.received());
        self.wire = Some(wire);
        self.attempt = attempt;
        self.awaits_resume = true;
        self.first = self.outbox.is_untouched();
        // The last acknowledgement may have gone down with the old connection.
        self.owes_answer = true;
        self.changes += 1;
        self.push();
    }

    pub(crate) fn lose(&mut self, lost: Lost) {
        self.lost.get_or_insert(lost);
        self.wire = None;
        self.outbox.discard();
        self.broke = true;
        self.changes += 1;
    }

    /// Sends a frame that stands outside the stream, if there is a connection with room for it.
    pub(crate) fn signal(&mut self, kind: Kind) {
        if let Some(wire) = self.wire.as_mut().filter(|wire| !wire.is_blocked()) {
            wire.frame(kind, self.inbox.announce());
            self.push();
        }
    }

    /// Says that this end is exiting, ahead of all that has yet to be sent.
    pub(crate) fn leave(&mut self) {
        self.owes_farewell = true;
        self.push();
    }

    /// Sends all that the socket and the peer's credit allow.
    pub(crate) fn push(&mut self) {
        let outcome = self.try_push();
        self.judge(outcome);
    }

    fn try_push(&mut self) -> Result<(), Fault> {
        let Some(wire) = &mut self.wire else {
            return Ok(());
        };
        let mut clear = !wire.is_blocked() || wire.transmit(&mut self.sent)?;
        while clear {
            let allowed = if self.awaits_resume && !self.first {
                0
            } else {
                self.outbox.sendable()
            };
            let length = allowed.min(STRIDE);
            if std::mem::take(&mut self.owes_answer) || self.inbox.owes_credit(length > 0) {
                wire.frame(Kind::Acknowledge, self.inbox.announce());
            }
            if std::mem::take(&mut self.owes_farewell) {
                wire.frame(Kind::Leaving, 0);
            }
            if self.compressor.wants(length, Instant::now) {
                let mut bytes = Vec::with_capacity(length);
                self.outbox
                    .emit(length, &mut |part| bytes.extend_from_slice(part))?;
                let (kind, body) = (self.compressor.compress(&bytes))
                    .map_or((Kind::Data, bytes), |block| (Kind::Compressed, block));
                wire.frame(kind, body.len() as u64);
                wire.write(&body);
            } else if length > 0 {
                wire.frame(Kind::Data, length as u64);
                self.outbox.emit(length, &mut |part| wire.write(part))?;
            }
            clear = wire.transmit(&mut self.sent)?;
            if clear && length == allowed {
                break;
            }
        }
        Ok(())
    }

    /// Receives until the socket is empty or `enough` holds, then sends what that allows. Bytes go
    /// to the front of `destination` first, which is left at its unfilled part.
    pub(crate) fn pump(
        &mut self,
        destination: &mut &mut [u8],
        enough: impl Fn(&Self, &[u8]) -> bool,
    ) {
        self.inbox.read(destination);
        while !enough(self, destination) {
            match self.pull(destination) {
                Ok(true) => self.changes += 1,
                outcome => {
                    self.judge(outcome.map(drop));
                    break;
                }
            }
        }
        self.push();
    }

    fn pull(&mut self, destination: &mut &mut [u8]) -> Result<bool, Fault> {
        let Some(wire) = &mut self.wire else {
            return Ok(false);
        };
        wire.receive(&mut self.received, |item| match item {
            Item::Bytes(bytes) => self.inbox.receive(bytes, destination),
            Item::Control(Kind::Version, theirs) if theirs != self.version => {
                Err(Lost::version(self.version, theirs))
            }
            Item::Control(Kind::Version, _) => Ok(()),
            Item::Control(Kind::Resume, received) if self.awaits_resume => {
                self.awaits_resume = false;
                if self.first {
                    Ok(())
                } else {
                    self.outbox.resume(received)
                }
            }
            Item::Control(kind @ (Kind::Acknowledge | Kind::Ping), consumed) => {
                self.owes_answer |= kind == Kind::Ping;
                self.outbox.acknowledge(consumed)
            }
            Item::Control(Kind::Grace, milliseconds) => {
                self.grace = Some(Duration::from_millis(milliseconds));
                Ok(())
            }
            Item::Control(Kind::Leaving, _) => {
                self.owes_farewell |= !std::mem::replace(&mut self.leaving, true);
                Ok(())
            }
            Item::Control(Kind::Slow, _) => {
                self.compressor.warned(Instant::now());
                Ok(())
            }
            Item::Control(kind, _) => Err(Lost::violation(format_args!("{kind:?} out of turn"))),
        })
    }

    fn judge(&mut self, outcome: Result<(), Fault>) {
        match outcome {
            Ok(()) => {}
            Err(Fault::Fatal(lost)) => self.lose(lost),
            Err(Fault::Broken) => {
                self.wire = None;
                self.broke = true;
                self.changes += 1;
            }
        }
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.wire.as_ref().is_some_and(Wire::is_blocked)
    }

    /// There may be something to read, although the socket is not readable.
    pub(crate) fn has_input(&self) -> bool {
        !self.inbox.is_empty() || self.wire.as_ref().is_some_and(Wire::has_leftovers)
    }
}
