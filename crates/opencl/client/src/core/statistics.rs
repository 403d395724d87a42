//! Counts what a session costs, for `ldgpu run --stats`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::settings::{self, Statistics};

use super::Session;
use crate::host::{self, Process};

thread_local! {
    /// The OpenCL call that this thread is in.
    pub(crate) static CURRENT_CALL: Cell<&'static str> = const { Cell::new("") };
}

pub(super) struct Tally {
    folder: Option<PathBuf>,
    calls: Mutex<BTreeMap<&'static str, (u64, f64)>>,
    /// The last route that was seen. Holding it also keeps two threads from saving at once.
    route: Mutex<String>,
}

impl Default for Tally {
    fn default() -> Self {
        let folder = std::env::var_os(settings::STATISTICS).map(PathBuf::from);
        Self {
            folder,
            calls: Mutex::default(),
            route: Mutex::default(),
        }
    }
}

impl Tally {
    /// Records a wait that has just ended.
    pub(super) fn count(&self, began: Instant, round_trip: bool) {
        if round_trip {
            Process::current().trace.span("wait", began);
        }
        if round_trip && self.folder.is_some() {
            let mut calls = lock(&self.calls);
            let (trips, seconds) = calls.entry(CURRENT_CALL.get()).or_default();
            *trips += 1;
            *seconds += began.elapsed().as_secs_f64();
        }
    }
}

impl Session {
    /// Saves the figures every second, so that a program that crashes leaves some.
    pub(super) fn start_statistics(&'static self) -> std::io::Result<()> {
        let save = move || {
            loop {
                self.save_statistics();
                std::thread::sleep(Duration::from_secs(1));
            }
        };
        self.tally
            .folder
            .as_ref()
            .map_or(Ok(()), |_| host::spawn("ldgpu-stats", Box::new(save)))
    }

    pub(super) fn save_statistics(&self) {
        let Some(folder) = &self.tally.folder else {
            return;
        };
        let mut route = lock(&self.tally.route);
        let traffic = self.client.traffic();
        *route = traffic
            .route
            .map_or_else(|| route.clone(), |route| route.to_string());
        let statistics = Statistics {
            provider: self.platform.offer.provider.clone(),
            route: route.clone(),
            sent: traffic.sent,
            received: traffic.received,
            connections: traffic.connections,
            calls: lock(&self.tally.calls)
                .iter()
                .map(|(call, cost)| ((*call).to_owned(), *cost))
                .collect(),
        };
        let draft = folder.join(format!("{}-{self:p}", std::process::id()));
        // The folder goes when `run` ends, and a program may outlive that.
        let _ = std::fs::write(&draft, serde_json::to_vec(&statistics).unwrap_or_default())
            .and_then(|()| std::fs::rename(&draft, draft.with_extension("json")));
    }
}
