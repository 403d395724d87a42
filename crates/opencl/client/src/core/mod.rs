//! OpenCL's objects and rules, in safe Rust.
//!
//! Calls are validated here, so that they need no reply. Locks are taken in the order schedule, then
//! a queue's line or an event, then the lane or the registry. Dropping an object takes only the last.

mod bulk;
mod command;
mod context;
mod event;
mod executor;
mod handle;
mod image;
mod kernel;
mod launch;
mod mapping;
mod memory;
mod overlap;
mod platform;
mod program;
mod queue;
mod replies;
mod sampler;
mod schedule;
mod session;
mod sleepers;
mod statistics;
mod svm;
mod trace;

pub(crate) use command::{Order, Work};
pub(crate) use context::{Context, Notify};
pub(crate) use event::Event;
pub(crate) use executor::{Destructors, Executor, Job};
pub(crate) use handle::{
    Handle, Header, Registry, address, count, expose, find, publish, release, retain,
};
pub(crate) use image::{Image, ImageRequest};
pub(crate) use kernel::Kernel;
pub(crate) use launch::Range;
pub(crate) use memory::{Access, Kind, Memory};
pub(crate) use platform::{Device, Platform};
pub(crate) use program::{Program, Source};
pub(crate) use queue::Queue;
pub(crate) use sampler::Sampler;
pub(crate) use session::Session;
pub(crate) use statistics::CURRENT_CALL;
pub(crate) use trace::Trace;
