//! The pool's commands, as real processes.

#![allow(clippy::unwrap_used, reason = "a failure here is the test's")]

#[path = "../harness/mod.rs"]
mod harness;

mod clara;
mod deploy;
mod drivers;
mod errors;
mod faults;
mod network;
mod operate;
mod run;
mod state;
mod support;
