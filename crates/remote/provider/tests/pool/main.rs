//! A hub and providers on threads of the test, with real sockets and real, confined workers.

#![allow(clippy::unwrap_used, reason = "a failure here is the test's")]

mod abuse;
mod confinement;
mod faults;
mod placement;
mod rig;
mod sessions;
mod tickets;
