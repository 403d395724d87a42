//! The program's memory and process, behind safe types.

mod memory;
mod process;

pub(crate) use memory::{Layout, Region, Span};
pub(crate) use process::{Process, print, spawn, warn};
