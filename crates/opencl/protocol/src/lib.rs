//! The messages between an OpenCL client and its worker, each described once. There is no I/O here.
//!
//! The client names every object and holds back every command that depends on the host, so nothing
//! that a worker has received ever waits for a later message. Query results and kernel arguments
//! travel as the driver's own bytes, which is why both ends must be 64-bit and little-endian.

#![forbid(unsafe_code)]

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("remote OpenCL needs a 64-bit little-endian machine");

mod budget;
mod description;
mod geometry;
mod id;
mod image;
mod message;
mod program;
pub mod settings;

pub use budget::{Budget, Charge};
pub use description::{DeviceDescription, Facts, PlatformDescription, STRING_LISTS};
pub use geometry::{Area, CHUNK, Place, Target};
pub use id::*;
pub use image::ImageShape;
pub use message::*;
pub use opencl_sys as cl;
pub use program::*;
pub use serde_bytes::ByteBuf;

/// Changes with any change to these messages or to the stream's frames.
pub const VERSION: u64 = 2;

/// This API's name in a pool.
pub const API: &str = "opencl";

/// The most OpenCL objects that a session may have on its worker at once.
pub const OBJECT_LIMIT: usize = 1 << 22;

/// The page size on which both ends agree for shared virtual memory. It is the largest in common use.
pub const SVM_PAGE: usize = 64 << 10;

/// A value, or an OpenCL error code.
pub type Outcome<T = ()> = Result<T, cl::cl_int>;

/// Passes if `condition` holds, and otherwise fails with `code`.
pub fn require(condition: bool, code: cl::cl_int) -> Outcome {
    if condition { Ok(()) } else { Err(code) }
}
