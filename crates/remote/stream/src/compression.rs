//! Compresses frames only while the link is slower than the compressor and the data shrinks.
//!
//! The receiver judges the link. A sender sees only its first hop, and nothing at all of a transfer
//! that fits in its socket's buffer.

use std::time::{Duration, Instant};

/// Smaller frames are not worth the attempt.
const SMALLEST: usize = 2 << 10;
/// A link that carries fewer bytes a second than this gains from LZ4.
const SLOW: f64 = 300e6;
/// A link is slow once it has fallen this far behind that rate.
const LAG: Duration = Duration::from_millis(3);
/// One sample adds no more than this, since it may hold a lost packet or a thread without a core.
const WORST_SAMPLE: Duration = Duration::from_millis(1);
/// Only uncompressed frames show that the link is slow, so the verdict lasts a while.
const MEMORY: Duration = Duration::from_secs(5);

/// The receiver's half. Between two reads that empty the socket, a sender that never paused has been
/// held to the link's rate.
#[derive(Default)]
pub(crate) struct Gauge {
    /// When the socket was last emptied, unless the sender may have paused since.
    emptied: Option<Instant>,
    bytes: usize,
    lag: Duration,
}

/// The sender's half.
#[derive(Default)]
pub(crate) struct Compressor {
    slow_until: Option<Instant>,
    /// After a frame that did not shrink, this many are sent as they are.
    skip: u32,
    misses: u32,
}

impl Gauge {
    /// Counts a read, which the bytes before it had `promised` or not.
    pub(crate) fn count(&mut self, length: usize, promised: bool) {
        self.emptied = self.emptied.filter(|_| promised);
        self.bytes += length;
    }

    /// The last read emptied the socket. Returns true if the peer is to be told that the link is slow.
    pub(crate) fn judge(&mut self, now: Instant) -> bool {
        let took = (self.emptied.replace(now)).map_or(Duration::ZERO, |since| now - since);
        let allowed = Duration::from_secs_f64(std::mem::take(&mut self.bytes) as f64 / SLOW);
        self.lag = (self.lag + took.min(allowed + WORST_SAMPLE)).saturating_sub(allowed);
        let slow = self.lag > LAG;
        if slow {
            self.lag = Duration::ZERO;
        }
        slow
    }
}

impl Compressor {
    /// The peer has found the link slow.
    pub(crate) fn warned(&mut self, now: Instant) {
        self.slow_until = Some(now + MEMORY);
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

    /// How many transfers of 256 KiB arrive before the verdict, in reads of `length`, with a second
    /// between them.
    fn transfers_until_slow(bytes_per_second: f64, length: usize) -> Option<usize> {
        let (mut gauge, mut now) = (Gauge::default(), Instant::now());
        (1..100).find(|_| {
            now += Duration::from_secs(1);
            (0..(256 << 10) / length).any(|read| {
                now += Duration::from_secs_f64(length as f64 / bytes_per_second);
                gauge.count(length, read > 0);
                gauge.judge(now)
            })
        })
    }

    #[test]
    fn only_a_slow_link_is_judged_slow() {
        let rates = [12.5e6, 125e6, 1250e6];
        let verdicts = |length| rates.map(|rate| transfers_until_slow(rate, length));
        assert_eq!(verdicts(1 << 10), [Some(1), Some(3), None]);
        assert_eq!(verdicts(64 << 10), [Some(2), Some(4), None]);
    }

    #[test]
    fn a_stall_now_and_then_is_not_a_slow_link() {
        let (mut gauge, mut now) = (Gauge::default(), Instant::now());
        for read in 0..1000 {
            now += Duration::from_micros(if read % 16 == 0 { 50_000 } else { 30 });
            gauge.count(64 << 10, true);
            assert!(!gauge.judge(now));
        }
    }

    #[test]
    fn a_warning_does_not_last_for_ever() {
        let (mut compressor, now) = (Compressor::default(), Instant::now());
        assert!(!compressor.wants(1 << 16, || now));
        compressor.warned(now);
        assert!(compressor.wants(1 << 16, || now));
        assert!(!compressor.wants(1 << 16, || now + 2 * MEMORY));
    }

    #[test]
    fn noise_is_tried_less_and_less() {
        let (mut compressor, now) = (Compressor::default(), Instant::now());
        compressor.warned(now);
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
