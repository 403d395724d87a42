//! Compresses frames only while the link is slower than the compressor and the data shrinks.

use std::time::{Duration, Instant};

/// Smaller frames are not worth the attempt.
const SMALLEST: usize = 4 << 10;
/// A link that carries fewer bytes a second than this gains from LZ4.
const SLOW: f64 = 300e6;
/// The shortest backlog that says anything about the link.
const SAMPLE: Duration = Duration::from_millis(10);
/// Compression can end the backlog that showed the link to be slow, so the verdict lasts a while.
const MEMORY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Compressor {
    /// When the socket filled up, and how many bytes it had taken by then.
    backlog: Option<(Instant, u64)>,
    slow_until: Option<Instant>,
    /// After a frame that did not shrink, this many are sent as they are.
    skip: u32,
    misses: u32,
}

impl Compressor {
    /// The socket is full, having taken `total` bytes in its life.
    pub(crate) fn stalled(&mut self, total: u64, now: Instant) {
        let (since, before) = *self.backlog.get_or_insert((now, total));
        if now - since >= SAMPLE {
            // A peer that is not reading at all says nothing about the link.
            let rate = (total - before) as f64 / (now - since).as_secs_f64();
            if rate < SLOW && now - since < 50 * SAMPLE {
                self.slow_until = Some(now + MEMORY);
            }
            self.backlog = Some((now, total));
        }
    }

    /// Nothing more can be sent, for a reason other than the socket.
    pub(crate) fn caught_up(&mut self) {
        self.backlog = None;
    }

    pub(crate) fn wants(&mut self, length: usize, now: impl FnOnce() -> Instant) -> bool {
        if length < SMALLEST || self.slow_until.is_none_or(|until| until < now()) {
            return false;
        }
        let skipped = self.skip > 0;
        self.skip -= u32::from(skipped);
        !skipped
    }

    /// The block for `bytes`, if it saves at least an eighth.
    pub(crate) fn compress(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        let block = lz4_flex::block::compress(bytes);
        let pays = block.len() < bytes.len() - bytes.len() / 8;
        self.misses = if pays { 0 } else { (self.misses + 1).min(5) };
        self.skip = (1 << self.misses) - 1;
        pays.then_some(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_a_backlog(bytes_per_second: u64) -> (Compressor, Instant) {
        let (mut compressor, start) = (Compressor::default(), Instant::now());
        compressor.stalled(0, start);
        compressor.stalled(bytes_per_second / 50, start + 2 * SAMPLE);
        (compressor, start + 2 * SAMPLE)
    }

    #[test]
    fn only_a_slow_link_is_compressed_and_not_for_ever() {
        let (mut fast, now) = after_a_backlog(2_000_000_000);
        assert!(!fast.wants(1 << 16, || now));
        let (mut slow, now) = after_a_backlog(125_000_000);
        assert!(slow.wants(1 << 16, || now));
        assert!(!slow.wants(1 << 16, || now + 2 * MEMORY));
    }

    #[test]
    fn noise_is_tried_less_and_less() {
        let (mut compressor, now) = after_a_backlog(125_000_000);
        let mut noise = vec![0; 1 << 13];
        fastrand::Rng::with_seed(1).fill(&mut noise);
        let mut tries = 0;
        for _ in 0..320 {
            if compressor.wants(noise.len(), || now) {
                tries += 1;
                assert!(compressor.compress(&noise).is_none());
            }
        }
        assert_eq!(tries, 14);
        assert!(compressor.compress(&[0; 1 << 13]).is_some());
    }
}
