//! Real OpenCL programs on a real driver, through a hub and providers on loopback.

#![allow(clippy::unwrap_used, reason = "a failure in a helper is the test's")]

mod corners;
mod faults;
mod gpu;
mod guest;
#[path = "../harness/mod.rs"]
mod harness;
mod liar;
mod limits;
mod proxy;
mod support;
mod trips;
