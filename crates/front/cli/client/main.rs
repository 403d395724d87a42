//! The OpenCL client library. Cargo installs only programs, so it is declared as one, and `build.rs`
//! links it as a shared object.
//!
//! Code belongs in the crate below: this one is compiled as part of a program, whose thread-local
//! storage would not work in a library. For the same reason it cannot be built with `lto`.

#![no_main]

use ldgpu_opencl as _;
