//! The finder on made-up machines. NVIDIA's real files are tried by the tests of the command.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod cases;
mod catalogue;
mod doctor;
mod order;
mod paths;
mod pe;
mod probes;
mod tree;
mod windows;
