//! What `ldgpu run` tells the client library, and what the library leaves for it in return.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Only this provider's platforms are listed.
pub const PROVIDER: &str = "LDGPU_PROVIDER";
/// Only devices with this text in their name, or of this kind, are listed.
pub const DEVICE: &str = "LDGPU_DEVICE";
/// When 1, every call waits for the driver's own answer.
pub const STRICT: &str = "LDGPU_STRICT";
/// A folder in which each session keeps its [`Statistics`] as JSON.
pub const STATISTICS: &str = "LDGPU_STATS_FOLDER";
/// A folder in which each process leaves its trace events, one to a line.
pub const TRACE: &str = "LDGPU_TRACE_FOLDER";
/// Set for workers and their drivers, so that ldgpu's own driver lists nothing there.
pub const INSIDE_PROVIDER: &str = "LDGPU_INSIDE_PROVIDER";

/// Whether the text that a user typed is this provider's name, or empty.
pub fn names(text: &str, provider: &str) -> bool {
    [String::new(), provider.to_lowercase()].contains(&text.trim().to_lowercase())
}

/// Whether the text that a user typed picks a device of this name and kind.
pub fn picks(text: &str, name: &str, kind: &str) -> bool {
    let text = text.trim().to_lowercase();
    kind.to_lowercase() == text || name.to_lowercase().contains(&text)
}

/// What one session has cost so far.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// The provider's name.
    pub provider: String,
    /// The route that was last in use.
    pub route: String,
    /// Bytes to the worker, TLS included.
    pub sent: u64,
    /// Bytes from the worker.
    pub received: u64,
    /// Connections made to the worker.
    pub connections: u64,
    /// For each OpenCL call that waited: its round trips, and the seconds that it waited.
    pub calls: BTreeMap<String, (u64, f64)>,
}
