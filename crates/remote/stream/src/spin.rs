//! Decides whether a reader polls for a moment before it sleeps.
//!
//! A wake-up costs more than a small message's whole journey, so spinning pays while answers come
//! quickly. It is given up when they do not, and for longer when the cores are busy.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

const BUDGET: Duration = Duration::from_micros(150);
/// A spin that took this long lost its core to other work.
const PREEMPTED: Duration = Duration::from_millis(1);
const SHORTEST_REST: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_secs(2);

static ALLOWED: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("LDGPU_SPIN").is_none_or(|value| value != "0"));

#[derive(Default)]
pub(crate) struct Spin {
    misses: u32,
    skip: u32,
    /// The end of the last rest for busy cores, and its length.
    rest: Option<(Instant, Duration)>,
}

impl Spin {
    /// When a spin that begins `now` is to end, if there is to be one.
    pub(crate) fn begin(&mut self, now: Instant) -> Option<Instant> {
        let skipped = self.skip > 0;
        self.skip -= u32::from(skipped);
        (!skipped && self.is_allowed(now)).then(|| now + BUDGET)
    }

    /// Whether the last spin was answered, and found the cores free.
    pub(crate) fn pays(&self, now: Instant) -> bool {
        self.misses == 0 && self.is_allowed(now)
    }

    fn is_allowed(&self, now: Instant) -> bool {
        *ALLOWED && self.rest.is_none_or(|(until, _)| now >= until)
    }

    pub(crate) fn end(&mut self, deadline: Instant, now: Instant, answered: bool) {
        if now > deadline + PREEMPTED {
            let length = match self.rest {
                Some((until, length)) if now < until + 10 * PREEMPTED + length => 4 * length,
                _ => SHORTEST_REST,
            };
            let length = length.min(LONGEST_REST);
            self.rest = Some((now + length, length));
        }
        self.misses = if answered {
            0
        } else {
            (self.misses + 1).min(8)
        };
        self.skip = (1 << self.misses.saturating_sub(2)) - 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 waits spin, when each spin takes `cost` and ends as `answered` says.
    fn spins(cost: Duration, answered: bool) -> usize {
        let (mut spin, mut now) = (Spin::default(), Instant::now());
        let spun = |_: &u32| {
            now += Duration::from_micros(100);
            let deadline = spin.begin(now);
            if let Some(deadline) = deadline {
                now += cost;
                spin.end(deadline, now, answered);
            }
            deadline.is_some()
        };
        (0..1000).filter(spun).count()
    }

    #[test]
    fn spins_only_while_it_pays() {
        assert_eq!(spins(Duration::from_micros(20), true), 1000);
        assert!(spins(BUDGET, false) < 25);
        assert!(spins(Duration::from_millis(3), true) < 6);
    }
}
