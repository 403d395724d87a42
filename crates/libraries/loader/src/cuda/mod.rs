//! Bindings that serve CUDA 12 and 13 from one binary. Each module has a cargo feature of its name.
//!
//! Names and arguments are those of NVIDIA's headers. A function loads its library at its first
//! call, and returns a [`Result`]: a status other than success is an [`Error`](crate::Error) too.
//!
//! What a module itself holds means the same in both versions. Everything else is in its `v12` or
//! `v13`, where a toolkit function gives an error, without being called, if the other version is
//! loaded. The driver offers every older form of a function, so its `v12` works on newer drivers.
//!
//! # Safety
//!
//! Every function is as unsafe as its C original: NVIDIA's documentation gives the conditions.

#![allow(
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    missing_docs,
    clippy::missing_safety_doc,
    clippy::too_many_arguments,
    clippy::type_complexity,
    clippy::upper_case_acronyms,
    reason = "the declarations are NVIDIA's, and so is their documentation"
)]
#![allow(
    dead_code,
    unused_imports,
    unused_macros,
    reason = "what the generated modules need depends on the features"
)]

#[macro_use]
mod macros;
mod lazy;

use std::ffi::{c_char, c_long, c_ulong, c_void};
use std::ptr::without_provenance_mut;

use self::lazy::Lookup::{self, Export, Only, Procedure, Renamed};
use self::lazy::{LazyFunction, LazyLibrary, Names, write_constant};
use crate::{Library, Result};

/// Declares generated modules. rustfmt does not look into these, so each declaration keeps its line.
macro_rules! generated {
    ($($(#[$attribute:meta])* $visibility:vis mod $name:ident;)*) => {
        $($(#[$attribute])* $visibility mod $name;)*
    };
}

generated! {
    /// The types that several libraries use. Each library's module has them too.
    pub mod shared;
    /// cuBLAS.
    #[cfg(feature = "cublas")]
    pub mod cublas;
    /// cuBLASLt.
    #[cfg(feature = "cublaslt")]
    pub mod cublaslt;
    /// cuSOLVER.
    #[cfg(feature = "cusolver")]
    pub mod cusolver;
    /// cuSPARSE.
    #[cfg(feature = "cusparse")]
    pub mod cusparse;
    /// The driver.
    #[cfg(feature = "driver")]
    pub mod driver;
    /// nvJitLink.
    #[cfg(feature = "nvjitlink")]
    pub mod nvjitlink;
    /// NVML.
    #[cfg(feature = "nvml")]
    pub mod nvml;
    /// NVRTC.
    #[cfg(feature = "nvrtc")]
    pub mod nvrtc;
    /// NVVM.
    #[cfg(feature = "nvvm")]
    pub mod nvvm;
    /// The runtime, cudart.
    #[cfg(feature = "runtime")]
    pub mod runtime;
}
