//! Writes the Rust bindings and the stub tables from the headers and libraries of CUDA 12 and 13.
//! `cargo xtask generate` fetches those and runs this.
//!
//! `parse` reads headers into a `model`, `compare` decides what the two versions have in common,
//! and `bindings` and `exports` write the results. What cannot be derived is listed in `libraries`.

#![forbid(unsafe_code)]

mod bindings;
mod compare;
mod driver;
mod exports;
mod libraries;
mod model;
mod parse;
mod release;
mod rust;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::libraries::{Binding, LIBRARIES};
use crate::release::{Pair, Release};

#[derive(Parser)]
struct Options {
    /// The folders into which CUDA 12's wheels are unpacked
    #[arg(long, num_args = 1.., required = true)]
    cuda12: Vec<PathBuf>,
    /// The same for CUDA 13
    #[arg(long, num_args = 1.., required = true)]
    cuda13: Vec<PathBuf>,
    /// The folder that holds the crates `loader` and `stub`
    #[arg(long)]
    crates: PathBuf,
    /// Write nothing, and fail if a file is out of date
    #[arg(long)]
    check: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let clang = clang::Clang::new().map_err(anyhow::Error::msg)?;
    let index = clang::Index::new(&clang, false, false);
    let old = Release::new(&index, 12, &options.cuda12)?;
    let new = Release::new(&index, 13, &options.cuda13)?;
    let read = |library| {
        Ok(Pair {
            library,
            old: old.read(library)?,
            new: new.read(library)?,
        })
    };
    let mut pairs = LIBRARIES.iter().map(read).collect::<Result<Vec<_>>>()?;
    // CUDA 12's copy of this header lacks a version, and CUDA 13's has every older one.
    let typedefs = fs::read_to_string(new.file("cudaTypedefs.h")?)?;
    for pair in &mut pairs {
        if pair.library.binding == Binding::ProcAddress {
            driver::assign_versions(&mut pair.old.models[0], &typedefs)?;
            driver::assign_versions(&mut pair.new.models[0], &typedefs)?;
        }
    }

    let mut files = Vec::new();
    for (module, text) in bindings::write(&pairs)? {
        files.push((format!("loader/src/cuda/{module}.rs"), text));
    }
    for pair in &pairs {
        let path = format!("stub/src/exports/{}.txt", pair.library.name);
        files.push((path, exports::write(pair)?));
    }
    for (path, text) in files {
        let path = options.crates.join(path);
        if fs::read_to_string(&path).is_ok_and(|present| present == text) {
            continue;
        }
        ensure!(
            !options.check,
            "{} is out of date\nhint: run `cargo xtask generate`",
            path.display()
        );
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
