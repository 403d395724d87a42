//! Lazy loading, against NVIDIA's real libraries and the real compiler, linker and loader.
//! `cargo xtask test --area loader` installs what these need. They expect no CUDA on the system.

#![allow(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

mod any_library;
mod bindings;
mod c_library;
mod cuda_stubs;
#[path = "../harness/files.rs"]
mod files;
mod support;
