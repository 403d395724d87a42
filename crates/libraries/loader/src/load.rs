//! Loads what the finder chooses, and keeps the process to one version of CUDA.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ldgpu_finder::catalogue::{self, Family};
use ldgpu_finder::{self as finder, Environment, Finder};

use crate::{Error, ErrorKind, Found, Kind, Library, Result};

/// The first toolkit library that any thread set out to load. Every later search counts it as
/// loaded, so threads that race choose one version without waiting for each other.
static FIRST: OnceLock<PathBuf> = OnceLock::new();

/// This process, as the finder should see it.
pub fn environment() -> Environment {
    let environment = Environment::current();
    // SAFETY: it only reads what the kernel told the process at its start.
    #[cfg(target_os = "linux")]
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        // Whoever starts a setuid program must not choose what it loads.
        return Environment {
            variables: Default::default(),
            ..environment
        };
    }
    // A Python extension finds the wheels installed beside it, though no variable may name them.
    let is_site =
        |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let loaded = environment.loaded.iter();
    let beside = loaded.filter_map(|file| file.ancestors().find(is_site));
    let named = std::env::var_os("PYTHONPATH").unwrap_or_default();
    let mut sites: Vec<PathBuf> = std::env::split_paths(&named).collect();
    for site in beside {
        if !sites.iter().any(|known| known == site) {
            sites.push(site.to_owned());
        }
    }
    let sites = std::env::join_paths(sites).unwrap_or(named);
    environment.with("PYTHONPATH", sites)
}

/// Finds a file of the catalogue, such as the library `cublas` or the program `nvcc`, and loads
/// nothing. `cuda` is the major version that the caller needs, if it needs one.
pub fn find(kind: Kind, name: &str, cuda: Option<u32>) -> Result<Found> {
    let found = Finder::new(environment()).find(kind, name, cuda);
    found.map_err(|error| not_found(name, error))
}

/// Finds a library of the catalogue, and loads it after the libraries that it needs.
///
/// The first library of the toolkit to be loaded settles the version of CUDA for the process.
pub fn load(name: &str, cuda: Option<u32>) -> Result<&'static Library> {
    Library::loaded(name, cuda).map_or_else(|| load_in(&environment(), name, cuda), Ok)
}

/// As [`load`], for a caller that knows more of its process than [`environment`] does.
pub fn load_in(
    environment: &Environment,
    name: &str,
    cuda: Option<u32>,
) -> Result<&'static Library> {
    load_chosen(environment, name, |finder| {
        finder.find(Kind::Library, name, cuda)
    })
}

/// As [`load`], for code that serves CUDA 12 and 13 and no other version, and may prefer one.
pub fn load_12_or_13(name: &str, preferred: Option<u32>) -> Result<&'static Library> {
    if let Some(library) = Library::loaded(name, Some(13)).or(Library::loaded(name, Some(12))) {
        return Ok(library);
    }
    load_chosen(&environment(), name, |finder| {
        let find = |cuda| finder.find(Kind::Library, name, cuda);
        let usual = || match find(None)? {
            found if matches!(found.cuda, None | Some(12 | 13)) => Ok(found),
            _ => find(Some(13)).or_else(|_| find(Some(12))),
        };
        match preferred.map(|major| find(Some(major))) {
            Some(Ok(found)) => Ok(found),
            // Its hint names the packages of the version that the caller would rather have.
            Some(Err(error @ finder::Error::NotFound(_))) => usual().or(Err(error)),
            Some(Err(_)) | None => usual(),
        }
    })
}

fn load_chosen(
    environment: &Environment,
    name: &str,
    choose: impl Fn(&Finder) -> std::result::Result<Found, finder::Error>,
) -> Result<&'static Library> {
    let found = loop {
        let first = FIRST.get();
        let mut environment = environment.clone();
        let awaited = first.filter(|first| !environment.loaded.contains(first));
        environment.loaded.extend(awaited.cloned());
        let found = choose(&Finder::new(environment)).map_err(|error| not_found(name, error))?;
        if found.cuda.is_none() || first.is_some() || FIRST.set(found.path.clone()).is_ok() {
            break found;
        }
    };
    let (last, ahead) = (found.load_order.split_last()).expect("a library's order ends in itself");
    for step in ahead {
        // A part, such as NVRTC's builtins, must not pass for the library that opens it.
        let whole = catalogue::lookup(Some(Kind::Library), &step.soname);
        let (name, cuda) = match whole {
            Some((entry, _)) if entry.family() == Family::Driver => (step.name, None),
            Some(_) => (step.name, found.cuda),
            None => (step.soname.as_str(), None),
        };
        Library::chosen(name, step, cuda)?;
    }
    Library::chosen(found.name, last, found.cuda)
}

fn not_found(name: &str, error: finder::Error) -> Error {
    Error::new(name, ErrorKind::NotFound(error))
}
