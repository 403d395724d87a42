//! Questions that only a loaded library can answer, put to a child process.
//!
//! The child is a fork of the caller, so that this works inside any program. It answers with one
//! line of JSON. Windows has no fork, and there nothing is probed.

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Load;
use crate::doctor::Platform;

#[cfg(unix)]
mod child;
#[cfg(unix)]
mod jobs;

/// Why a child process gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum ProbeError {
    /// The system loader refused, in these words.
    #[error("does not load: {0}")]
    Refused(String),
    /// It died, of this signal or exit status.
    #[error("crashed a child process that loaded it ({0})")]
    Crashed(String),
    /// It was stopped after this many milliseconds.
    #[error("hung a child process that loaded it (no answer in {0} ms)")]
    Hung(u64),
    /// No child could be started, which says nothing about the library.
    #[error("was not tried: {0}")]
    NotRun(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DriverAnswer {
    /// The file that the system loader mapped.
    pub(crate) path: Option<String>,
    /// What the last call returned.
    pub(crate) status: Option<i32>,
    pub(crate) version: Option<u32>,
    pub(crate) devices: Vec<String>,
}

/// Runs one of `jobs` in a child.
macro_rules! probe {
    ($limit:ident, $job:ident($($argument:ident),*)) => {
        cfg_select! {
            unix => child::run($limit, || jobs::$job($($argument),*)),
            _ => {{
                let _ = ($limit, $($argument),*);
                Err(ProbeError::NotRun("this system cannot fork".into()))
            }}
        }
    };
}

pub(crate) fn driver_version(path: &Path, limit: Duration) -> Result<DriverAnswer, ProbeError> {
    probe!(limit, driver_version(path))
}

/// Starts the driver, which is the last of `order`, and names its devices.
pub(crate) fn driver_devices(order: &[Load], limit: Duration) -> Result<DriverAnswer, ProbeError> {
    probe!(limit, driver_devices(order))
}

/// Loads files in order, binding every symbol. The answer is the last one's path.
pub(crate) fn load(order: &[Load], limit: Duration) -> Result<Option<String>, ProbeError> {
    probe!(limit, load(order))
}

/// The platforms of one OpenCL driver, named by path or soname.
pub(crate) fn opencl_platforms(
    driver: &Path,
    limit: Duration,
) -> Result<Vec<Platform>, ProbeError> {
    probe!(limit, opencl_platforms(driver))
}
