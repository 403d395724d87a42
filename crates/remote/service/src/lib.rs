//! What the hub and providers share, and clients have no use for. It runs on tokio.

#![forbid(unsafe_code)]

mod admission;
mod endings;
mod lobby;

pub mod frames;
pub mod tcp;

use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};

pub use admission::{Capacity, Tenancy};
pub use endings::Endings;
pub use lobby::{LOBBY_LIMIT, Lobby, Seat, Visitor, listen, turn_away};

/// A hub and a provider that have heard nothing of each other for this long hang up.
pub const SILENCE: Duration = Duration::from_secs(10);

/// Lets this process open as many descriptors as its hard limit allows.
pub fn raise_descriptor_limit() -> std::io::Result<()> {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    Ok(setrlimit(Resource::Nofile, limit)?)
}
