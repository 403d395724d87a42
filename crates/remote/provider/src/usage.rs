//! What a session uses. Only its device memory is taken on the worker's word; the kernel counts the rest.

use std::fs;

use ldgpu_link::message::Usage;
use ldgpu_service::tcp::{Ends, Statistics};
use tokio::net::TcpStream;

/// More connections than a session has open at once.
const WATCH_LIMIT: usize = 64;

/// Follows one session's connections. What one carries after its last reading is not counted.
#[derive(Default)]
pub(crate) struct Meter {
    connections: Vec<(Ends, Statistics)>,
    totals: Usage,
}

impl Meter {
    pub(crate) fn watch(&mut self, socket: &TcpStream) {
        if let Ok(ends) = Ends::of(socket)
            && self.connections.len() < WATCH_LIMIT
        {
            self.connections.push((ends, Statistics::default()));
        }
    }

    pub(crate) fn read(&mut self, pid: u32, device_memory: u64) -> Usage {
        let totals = &mut self.totals;
        self.connections.retain_mut(|(ends, before)| {
            let Some(now) = ends.statistics() else {
                return false;
            };
            totals.uploaded += now.received.saturating_sub(before.received);
            totals.downloaded += now.sent.saturating_sub(before.sent);
            *before = now;
            true
        });
        Usage {
            round_trip_us: self
                .connections
                .iter()
                .map(|(_, now)| now.round_trip_us)
                .min(),
            memory: resident_memory(pid).unwrap_or_default(),
            device_memory,
            ..self.totals
        }
    }
}

fn resident_memory(pid: u32) -> Option<u64> {
    let sizes = fs::read_to_string(format!("/proc/{pid}/statm")).ok()?;
    let pages: u64 = sizes.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}
