//! Identities, tickets and authenticated connections between the members of a pool.
//!
//! A client starts from [`Pool`] and a worker from [`Acceptor`]; both end up with a [`Connection`].
//! The public modules hold what the hub and providers share with them.
//!
//! This crate runs inside other people's programs. It blocks instead of using a runtime, keeps no
//! threads, raises no `SIGPIPE`, opens every descriptor close-on-exec and prints nothing.

#![forbid(unsafe_code)]

mod accept;
mod connection;
mod dial;
mod error;
mod pool;

pub mod address;
pub mod control;
pub mod handover;
pub mod home;
pub mod keys;
pub mod message;
pub mod preamble;
pub mod socket;
pub mod text;
pub mod ticket;
pub mod tls;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use accept::{Acceptor, Incoming};
pub use connection::{Connection, DialError, Route};
pub use dial::Dialer;
pub use error::{PoolError, Refusal};
pub use message::{Device, Offer, Platform};
pub use pool::{Pool, RouteChoice};

/// Locks `mutex`, even after a panic: one failed call or connection must not fail all later ones.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
