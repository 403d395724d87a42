//! The threads that wait while another one reads. Each is woken only by what it waits for.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

pub(super) type Alarm = Arc<OnceLock<()>>;

#[derive(Default)]
pub(super) struct Sleepers {
    /// By the name of an event or a call.
    alarms: FxHashMap<u64, Alarm>,
    due: Due,
}

/// Alarms to ring once the schedule is unlocked, since their threads will want it.
#[derive(Default)]
#[must_use]
pub(super) struct Due(Vec<Alarm>);

impl Sleepers {
    /// What is set at the next change to the event or call of this `name`.
    pub(super) fn alarm(&mut self, name: u64) -> Alarm {
        self.alarms.entry(name).or_default().clone()
    }

    pub(super) fn changed(&mut self, name: u64) {
        self.due.0.extend(self.alarms.remove(&name));
    }

    pub(super) fn take_due(&mut self) -> Due {
        std::mem::take(&mut self.due)
    }
}

impl Due {
    pub(super) fn ring(self) {
        for alarm in self.0 {
            alarm.get_or_init(|| ());
        }
    }
}
