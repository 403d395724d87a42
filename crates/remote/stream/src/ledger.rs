//! The numbering of a lane's bytes in both directions. There is no I/O here.

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use crate::Lost;

/// How far a sender may be ahead of what its peer has consumed.
pub(crate) const WINDOW: usize = 8 << 20;

/// Copied bytes are gathered into pieces of about this size.
const PIECE: usize = 64 << 10;

/// Bytes that a lane sends from where they are, and may have to send again.
pub trait Source: Send + Sync {
    /// Shows `range` to `take`, in order. Returns false if the owner has taken the bytes back.
    fn lend(&self, range: Range<usize>, take: &mut dyn FnMut(&[u8])) -> bool;
}

impl Source for Vec<u8> {
    fn lend(&self, range: Range<usize>, take: &mut dyn FnMut(&[u8])) -> bool {
        self.get(range).map(take).is_some()
    }
}

enum Piece {
    Copied(Vec<u8>),
    Lent(Arc<dyn Source>, Range<usize>),
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Copied(bytes) => bytes.len(),
            Self::Lent(_, range) => range.len(),
        }
    }
}

/// What this end has written. Positions count bytes from the start of the session.
#[derive(Default)]
pub(crate) struct Outbox {
    pieces: VecDeque<(usize, Piece)>,
    acknowledged: usize,
    sent: usize,
    /// The furthest that `sent` has been, on any connection.
    furthest: usize,
    end: usize,
}

impl Outbox {
    pub(crate) fn copy(&mut self, bytes: &[u8]) {
        match self.pieces.back_mut() {
            Some((_, Piece::Copied(last))) if last.len() < PIECE => last.extend_from_slice(bytes),
            _ => self
                .pieces
                .push_back((self.end, Piece::Copied(bytes.to_vec()))),
        }
        self.end += bytes.len();
    }

    pub(crate) fn lend(&mut self, source: Arc<dyn Source>, range: Range<usize>) {
        let start = self.end;
        self.end += range.len();
        self.pieces.push_back((start, Piece::Lent(source, range)));
    }

    pub(crate) fn is_untouched(&self) -> bool {
        self.furthest == 0
    }

    pub(crate) fn has_room(&self) -> bool {
        self.end - self.acknowledged <= WINDOW
    }

    pub(crate) fn unsent(&self) -> usize {
        self.end - self.sent
    }

    /// How many bytes the peer's credit lets out now.
    pub(crate) fn sendable(&self) -> usize {
        self.end.min(self.acknowledged + WINDOW) - self.sent
    }

    /// Passes the next `length` sendable bytes to `take`.
    pub(crate) fn emit(&mut self, length: usize, take: &mut dyn FnMut(&[u8])) -> Result<(), Lost> {
        let stop = self.sent + length;
        let first = self
            .pieces
            .partition_point(|(start, piece)| start + piece.len() <= self.sent);
        for (start, piece) in self
            .pieces
            .range(first..)
            .take_while(|(start, _)| *start < stop)
        {
            let (from, to) = (
                self.sent.saturating_sub(*start),
                piece.len().min(stop - start),
            );
            match piece {
                Piece::Copied(bytes) => take(&bytes[from..to]),
                Piece::Lent(source, range) => {
                    if !source.lend(range.start + from..range.start + to, take) {
                        return Err(Lost::violation("it asked for bytes of a finished transfer"));
                    }
                }
            }
        }
        self.sent = stop;
        self.furthest = self.furthest.max(stop);
        Ok(())
    }

    pub(crate) fn acknowledge(&mut self, consumed: u64) -> Result<(), Lost> {
        self.acknowledged = self.position(consumed, self.sent)?;
        while (self.pieces.front())
            .is_some_and(|(start, piece)| start + piece.len() <= self.acknowledged)
        {
            self.pieces.pop_front();
        }
        Ok(())
    }

    pub(crate) fn resume(&mut self, received: u64) -> Result<(), Lost> {
        self.sent = self.position(received, self.furthest)?;
        Ok(())
    }

    pub(crate) fn discard(&mut self) {
        *self = Self::default();
    }

    fn position(&self, claim: u64, most: usize) -> Result<usize, Lost> {
        usize::try_from(claim)
            .ok()
            .filter(|claim| (self.acknowledged..=most).contains(claim))
            .ok_or_else(|| Lost::violation(format_args!("it cannot be at byte {claim}")))
    }
}

/// What has arrived from the peer.
#[derive(Default)]
pub(crate) struct Inbox {
    unread: VecDeque<u8>,
    consumed: usize,
    announced: usize,
}

impl Inbox {
    /// Takes bytes off the wire: into `destination` while it has room, and then into store.
    pub(crate) fn receive(
        &mut self,
        mut bytes: &[u8],
        destination: &mut &mut [u8],
    ) -> Result<(), Lost> {
        if self.unread.is_empty() {
            self.consume(bytes.read(destination).unwrap_or(0), destination);
        }
        if self.unread.len() + bytes.len() > WINDOW {
            return Err(Lost::violation("it sent more than its credit"));
        }
        self.unread.extend(bytes);
        Ok(())
    }

    /// Moves stored bytes to the front of `destination`, and leaves it at what is still unfilled.
    pub(crate) fn read(&mut self, destination: &mut &mut [u8]) {
        while !destination.is_empty() && !self.unread.is_empty() {
            let length = self.unread.read(destination).unwrap_or(0);
            self.consume(length, destination);
        }
        if self.unread.is_empty() {
            // Starting again at the front keeps a large buffer's other pages cold.
            self.unread.clear();
        }
    }

    fn consume(&mut self, length: usize, destination: &mut &mut [u8]) {
        self.consumed += length;
        *destination = &mut std::mem::take(destination)[length..];
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }

    pub(crate) fn received(&self) -> u64 {
        (self.consumed + self.unread.len()) as u64
    }

    /// An acknowledgement that can travel `with_data` is nearly free, and frees the peer's copies.
    pub(crate) fn owes_credit(&self, with_data: bool) -> bool {
        self.consumed - self.announced >= if with_data { 1 << 10 } else { WINDOW / 4 }
    }

    /// The value for an acknowledgement.
    pub(crate) fn announce(&mut self) -> u64 {
        self.announced = self.consumed;
        self.consumed as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_arrives_once_and_in_order_across_cuts() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut outbox, mut inbox) = (Outbox::default(), Inbox::default());
            let (mut written, mut read, mut in_flight) = (Vec::new(), Vec::new(), Vec::new());
            for step in 0.. {
                let size = random.usize(..3000);
                match random.u8(..7) {
                    _ if step >= 300 && read.len() == written.len() => break,
                    lent @ (0 | 1) if step < 300 => {
                        let mut bytes = vec![0; size];
                        random.fill(&mut bytes);
                        written.extend_from_slice(&bytes[size / 3..]);
                        if lent == 1 {
                            outbox.lend(Arc::new(bytes), size / 3..size);
                        } else {
                            outbox.copy(&bytes[size / 3..]);
                        }
                    }
                    2 => {
                        let take = &mut |bytes: &[u8]| in_flight.extend_from_slice(bytes);
                        outbox.emit(outbox.sendable().min(size * 3), take).unwrap();
                    }
                    3 | 4 => {
                        let arrived: Vec<u8> =
                            in_flight.drain(..size.min(in_flight.len())).collect();
                        let mut buffer = vec![0; random.usize(..2000)];
                        let mut unfilled = buffer.as_mut_slice();
                        inbox.read(&mut unfilled);
                        inbox.receive(&arrived, &mut unfilled).unwrap();
                        let left = unfilled.len();
                        read.extend_from_slice(&buffer[..buffer.len() - left]);
                    }
                    5 => outbox.acknowledge(inbox.announce()).unwrap(),
                    _ => {
                        in_flight.clear();
                        outbox.resume(inbox.received()).unwrap();
                    }
                }
            }
            assert!(read == written, "seed {seed}");
            outbox.acknowledge(inbox.announce()).unwrap();
            assert!(outbox.pieces.is_empty(), "seed {seed}");
        }
    }

    #[test]
    fn a_peer_cannot_claim_bytes_that_were_not_sent_or_are_gone() {
        let mut outbox = Outbox::default();
        outbox.copy(&[0; 10]);
        outbox.emit(6, &mut |_| {}).unwrap();
        assert!(outbox.acknowledge(7).is_err());
        outbox.acknowledge(4).unwrap();
        assert!(outbox.resume(3).is_err());
        assert!(outbox.resume(7).is_err());
    }

    #[test]
    fn neither_end_passes_the_window() {
        let mut outbox = Outbox::default();
        outbox.copy(&vec![0; WINDOW + 1]);
        assert_eq!(outbox.sendable(), WINDOW);
        assert!(!outbox.has_room());
        assert!(
            Inbox::default()
                .receive(&vec![0; WINDOW + 1], &mut &mut [][..])
                .is_err()
        );
    }
}
