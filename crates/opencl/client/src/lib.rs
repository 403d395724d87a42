//! The OpenCL driver that programs load to reach remote devices.
//!
//! `api` is the C boundary: it checks pointers and handles, and hands typed values to `core`, which
//! is safe Rust. `host` wraps the program's memory and process. `includes` finds a source's headers.
//!
//! The library is a guest. It does nothing at load time, handles no signals, never exits, and writes
//! nothing to standard output but what kernels print.

#![deny(unsafe_code)]

#[expect(unsafe_code, reason = "the boundary with C")]
mod api;
mod core;
#[expect(
    unsafe_code,
    reason = "the boundary with the program's memory and process"
)]
mod host;
mod includes;
