//! The pool's commands, as real processes.

#![allow(clippy::unwrap_used, reason = "a failure here is the test's")]

#[path = "../harness/mod.rs"]
mod harness;

mod clara;
mod errors;
mod operate;
mod run;
mod state;
