//! `ldgpu._native`. `_native.pyi` gives its types.

#![forbid(unsafe_code)]

mod errors;
mod records;

use std::path::PathBuf;

use ldgpu::Kind;
use ldgpu::finder::catalogue::{self, Family};
use ldgpu::finder::{Environment, Finder, Machine};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::records::{Found, KINDS, Library, Problem, Report};

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::errors::{Error, LoadError, NotFoundError, UnavailableError, UnknownNameError};
    #[pymodule_export]
    use super::{Found, Library, Problem, Report, doctor, entries, find, load};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// Finds a file, such as the library "cublas" or the program "nvcc", and loads nothing.
///
/// `cuda` is the major version that the caller needs, if it needs one. `kind` chooses between
/// things of one name, such as a library and its headers.
#[pyfunction]
#[pyo3(signature = (name, *, kind = None, cuda = None))]
fn find(py: Python<'_>, name: &str, kind: Option<&str>, cuda: Option<u32>) -> PyResult<Found> {
    let (kind, name, cuda) = meant(kind.map(parse_kind).transpose()?, name, cuda);
    let environment = environment(py)?;
    let found = py.detach(|| Finder::new(environment).find(kind, name, cuda));
    Ok(Found(found.map_err(|error| errors::of_finder(&error))?))
}

/// Finds a library, and loads it after the libraries that it needs.
///
/// The first library of the toolkit to be loaded settles the version of CUDA for the process.
#[pyfunction]
#[pyo3(signature = (name, *, cuda = None))]
fn load(py: Python<'_>, name: &str, cuda: Option<u32>) -> PyResult<Library> {
    let (_, name, cuda) = meant(Some(Kind::Library), name, cuda);
    if let Some(library) = ldgpu::Library::loaded(name, cuda) {
        return Ok(Library(library));
    }
    let environment = environment(py)?;
    let library = py.detach(|| ldgpu::load_in(&environment, name, cuda));
    Ok(Library(library.map_err(errors::of_loader)?))
}

/// Examines the machine as this process sees it. Libraries are tried in child processes.
#[pyfunction]
#[pyo3(signature = (*, cuda = None))]
fn doctor(py: Python<'_>, cuda: Option<u32>) -> PyResult<Report> {
    let environment = environment(py)?;
    let report = py.detach(|| Finder::new(environment).doctor(cuda));
    Ok(Report(report.map_err(|error| errors::of_finder(&error))?))
}

/// The catalogue: each name, whether it is of the toolkit, and its file's name on this platform.
#[pyfunction]
fn entries(kind: &str) -> PyResult<Vec<(&'static str, bool, &'static str)>> {
    let describe = |entry: &catalogue::Entry| {
        let file = entry.file_names(Machine::HOST.format).next()?;
        Some((entry.name, entry.family() == Family::Toolkit, file))
    };
    let all = catalogue::entries(parse_kind(kind)?);
    Ok(all.iter().filter_map(describe).collect())
}

/// A file's name, such as `libcudart.so.12`, stands for its entry and its version.
fn meant(kind: Option<Kind>, name: &str, cuda: Option<u32>) -> (Kind, &str, Option<u32>) {
    match catalogue::lookup(kind, name) {
        Some((entry, majors)) => (entry.kind, entry.name, cuda.or(majors.single())),
        None => (kind.unwrap_or(Kind::Library), name, cuda),
    }
}

fn parse_kind(text: &str) -> PyResult<Kind> {
    let known = KINDS.iter().find(|(name, _)| *name == text);
    known.map(|(_, kind)| *kind).ok_or_else(|| {
        let names = KINDS.map(|(name, _)| name).join(", ");
        PyValueError::new_err(format!(
            "{text:?} is not a kind\nhint: the kinds are {names}"
        ))
    })
}

/// Wheels are looked for where this interpreter would import them from, but for the working folder.
fn environment(py: Python<'_>) -> PyResult<Environment> {
    let path = py.import("sys")?.getattr("path")?;
    let entries = path.try_iter()?.flatten();
    let folders =
        entries.filter_map(|entry| std::path::absolute(entry.extract::<PathBuf>().ok()?).ok());
    Ok(Environment {
        site_packages: Some(folders.collect()),
        ..Environment::current()
    })
}
