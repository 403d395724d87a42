//! Each way to install ldgpu, and the manual's examples.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is the test's")]

mod builds;
#[path = "../harness/mod.rs"]
mod harness;
mod manual;
mod packages;
mod support;
mod system;
