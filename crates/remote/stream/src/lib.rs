//! Ordered byte streams between a client and its worker, which outlive their connections.
//!
//! A session has one main [`Lane`] and may open more for bulk data. Each lane numbers its bytes and
//! keeps them until the peer has consumed them, so that a new connection carries on exactly where
//! the old one stopped. [`Client`] dials and redials; [`Server`] takes what its provider passes on.
//!
//! The crate runs inside other people's programs: it blocks, uses no runtime and raises no signal.

#![forbid(unsafe_code)]

mod client;
mod compression;
mod duty;
mod frame;
mod lane;
mod ledger;
mod message;
mod server;
mod spin;
mod state;
mod wire;

pub use client::{Client, Traffic};
pub use lane::{Lane, Reader};
pub use ledger::Source;
pub use message::{MESSAGE_LIMIT, Payload};
pub use server::{Ending, Server};

/// The most lanes that a session has, the main one included.
pub const LANE_LIMIT: usize = 9;

/// The session is over. Holds the cause as a sentence for the user.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lost(pub String);

impl Lost {
    /// The peer sent something that no correct peer sends.
    pub fn violation(what: impl std::fmt::Display) -> Self {
        Self(format!("the peer broke the protocol: {what}"))
    }

    /// The two ends speak different versions of the protocol.
    pub fn version(client: u64, provider: u64) -> Self {
        Self(format!(
            "the client speaks protocol version {client} and the provider speaks version {provider}\n\
             hint: install the same release of ldgpu on both machines"
        ))
    }
}
