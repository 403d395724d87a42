//! Finds CUDA's libraries and loads them at first use, so that one binary runs with CUDA 12, with
//! CUDA 13, or with none. Building needs no CUDA.
//!
//! [`cuda`] has bindings, which load what they need by themselves. Any other library can be used
//! through [`load`] or [`Library::open`]:
//!
//! ```no_run
//! let cufft = ldgpu::load("cufft", None)?;
//! let mut version = 0;
//! // SAFETY: this is the function's signature in `cufft.h`.
//! unsafe {
//!     let get = cufft.symbol::<unsafe extern "C" fn(*mut i32) -> u32>("cufftGetVersion")?;
//!     get(&mut version);
//! }
//! # Ok::<(), ldgpu::Error>(())
//! ```

pub mod cuda;
mod error;
mod library;
mod load;
mod system;

pub use error::{Error, ErrorKind, Result};
pub use ldgpu_finder::{self as finder, Found, Kind};
pub use library::Library;
pub use load::{environment, find, load, load_12_or_13, load_in};
