//! The model of the system loader: where it looks, in which order, and what stops it.
//!
//! For ELF this is glibc's `ld.so` (`elf/dl-load.c`). For PE it is the standard search order, with
//! the folder of the file being loaded first.

mod cache;
mod folders;
mod resolution;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, fmt, fs};

use serde::Serialize;

pub use self::resolution::{Missing, MissingVersion, Object, Process, Resolution, Undefined};
use crate::{Binary, Error, Format, Kind, Machine};

/// The loader of one environment. It remembers, and keeps mapped, every file that it has looked
/// at, so make a new one when the disk may have changed.
pub struct Loader {
    settings: Settings,
    cache: OnceLock<cache::Cache>,
    files: Mutex<HashMap<OsString, Result<Arc<Binary>, Error>>>,
    variants: Mutex<HashMap<OsString, Arc<[PathBuf]>>>,
}

/// What steers the search.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The value of `LD_LIBRARY_PATH`, or on Windows of `PATH`.
    pub library_path: OsString,
    /// The names in `LD_PRELOAD` and `/etc/ld.so.preload`.
    pub preload: Vec<String>,
    /// The folder that holds `etc/ld.so.cache` and the default folders: `/`, or the Windows folder.
    pub root: PathBuf,
}

/// A place where the loader would look, and at which something exists.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The path that the loader would open.
    pub path: PathBuf,
    /// The step of the search that leads there.
    pub origin: Origin,
    /// The library, or why it cannot be one for this process.
    pub binary: Result<Arc<Binary>, Error>,
}

/// How the loader comes to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// It is named by its path.
    Named,
    /// It is in the process already, or is the program's interpreter.
    Loaded,
    /// The `DT_RPATH` of the file that needs it, or of one that led to that file.
    Rpath,
    /// `LD_LIBRARY_PATH`, or on Windows `PATH`.
    LibraryPath,
    /// The `DT_RUNPATH` of the file that needs it.
    Runpath,
    /// `/etc/ld.so.cache`.
    Cache,
    /// A folder built into the loader, or `System32`.
    Default,
    /// On Windows, the folder of the file being loaded.
    Beside,
}

impl Settings {
    /// No variables set, on this machine.
    pub fn clean() -> Self {
        let windows = env::var_os("SystemRoot").filter(|_| cfg!(windows));
        Self {
            library_path: OsString::new(),
            preload: Vec::new(),
            root: windows.map_or_else(|| "/".into(), PathBuf::from),
        }
    }

    /// What a program started from this process would have.
    pub fn from_environment() -> Self {
        let variable = env::var("LD_PRELOAD").unwrap_or_default();
        let file = fs::read_to_string("/etc/ld.so.preload").unwrap_or_default();
        let names = [&variable, &file]
            .into_iter()
            .flat_map(|list| list.split([' ', ':', '\t', '\n']));
        Self {
            library_path: env::var_os(if cfg!(windows) {
                "PATH"
            } else {
                "LD_LIBRARY_PATH"
            })
            .unwrap_or_default(),
            preload: names
                .filter(|name| !name.is_empty())
                .map(str::to_owned)
                .collect(),
            ..Self::clean()
        }
    }
}

impl Loader {
    /// The loader that has these settings.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            cache: OnceLock::new(),
            files: Mutex::default(),
            variants: Mutex::default(),
        }
    }

    /// The loader that a program started from this process would have.
    pub fn from_environment() -> Self {
        Self::new(Settings::from_environment())
    }

    /// [`Binary::open`], once for each path.
    pub fn open(&self, path: &Path) -> Result<Arc<Binary>, Error> {
        remembered(&self.files, path, || Binary::open(path).map(Arc::new))
    }

    /// Opens a file that a process of `machine` is to load as a library.
    pub fn open_library(&self, path: &Path, machine: Machine) -> Result<Arc<Binary>, Error> {
        match self.open(path) {
            Ok(binary) if binary.machine() != machine => Err(Error::OtherMachine(binary.machine())),
            Ok(binary) if binary.kind() == Kind::Program => Err(Error::NotALibrary),
            Err(Error::Truncated {
                machine: Some(other),
                ..
            }) if other != machine => Err(Error::OtherMachine(other)),
            outcome => outcome,
        }
    }

    /// Everything called `name` along the search, in order, however far the loader would get.
    ///
    /// `requesters` is the file that asks, then the one that led to it, and so on up to the
    /// program. It may be empty.
    pub fn candidates(
        &self,
        name: &str,
        machine: Machine,
        requesters: &[&Binary],
    ) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        self.walk(name, machine, requesters, |candidate| {
            candidates.push(candidate);
            Step::Next
        });
        candidates
    }

    /// The candidate at which the loader stops, and those that it passes on the way there. If the
    /// former is no library, the load fails: the loader does not look on after a damaged file.
    pub fn search(
        &self,
        name: &str,
        machine: Machine,
        requesters: &[&Binary],
    ) -> (Option<Candidate>, Vec<Candidate>) {
        let (mut found, mut passed) = (None, Vec::new());
        self.walk(name, machine, requesters, |candidate| {
            let step = match &candidate.binary {
                Err(Error::OtherMachine(other)) if other.format == machine.format => Step::Next,
                Err(Error::DanglingLink(_) | Error::Denied) => Step::Next,
                // Of a folder's variants, only the error of the last, the folder itself, counts.
                Err(Error::LinkLoop) if cache::level(&candidate.path).is_some() => Step::Next,
                Err(Error::LinkLoop) => Step::NextList,
                _ => Step::Stop,
            };
            match step {
                Step::Stop => found = Some(candidate),
                _ => passed.push(candidate),
            }
            step
        });
        (found, passed)
    }

    /// The folders of the search that exist, in order. The cache is no folder: see [`Self::cached`].
    pub fn folders(&self, machine: Machine, requesters: &[&Binary]) -> Vec<(PathBuf, Origin)> {
        let mut all = Vec::new();
        for (origin, list) in folders::lists(&self.settings, machine, requesters) {
            for folder in list {
                all.extend(
                    self.variants(&folder, machine)
                        .iter()
                        .map(|variant| (variant.clone(), origin)),
                );
            }
        }
        all
    }

    /// The paths in `ld.so.cache` whose names begin with `prefix`, in the cache's order.
    pub fn cached(&self, prefix: &str, machine: Machine) -> Vec<PathBuf> {
        self.cache().starting_with(prefix, machine)
    }

    fn walk(
        &self,
        name: &str,
        machine: Machine,
        requesters: &[&Binary],
        mut visit: impl FnMut(Candidate) -> Step,
    ) {
        let mut look = |path: PathBuf, origin| match self.open_library(&path, machine) {
            Err(Error::Absent) => Step::Next,
            binary => visit(Candidate {
                path,
                origin,
                binary,
            }),
        };
        if name.contains('/') {
            look(
                folders::expand(name.as_bytes(), machine, requesters.first().copied()),
                Origin::Named,
            );
            return;
        }
        for (origin, list) in folders::lists(&self.settings, machine, requesters) {
            let paths: Box<dyn Iterator<Item = PathBuf>> = if origin == Origin::Cache {
                let forbidden = folders::forbidden(&self.settings, machine, requesters);
                let path = self.cache().lookup(name, machine);
                Box::new(
                    path.filter(|path| !forbidden.iter().any(|folder| path.starts_with(folder)))
                        .into_iter(),
                )
            } else {
                let variants = list
                    .iter()
                    .flat_map(|folder| self.variants(folder, machine).to_vec());
                Box::new(variants.map(|folder| folders::entry(&folder, name, machine)))
            };
            for path in paths {
                match look(path, origin) {
                    Step::Next => {}
                    Step::NextList => break,
                    Step::Stop => return,
                }
            }
        }
    }

    fn cache(&self) -> &cache::Cache {
        self.cache
            .get_or_init(|| cache::Cache::read(&self.settings.root.join("etc/ld.so.cache")))
    }

    /// A folder's subfolders for this processor, then the folder itself, as far as they exist.
    fn variants(&self, folder: &Path, machine: Machine) -> Arc<[PathBuf]> {
        if machine == Machine::HOST && machine.format == Format::Elf {
            remembered(&self.variants, folder, || folders::variants(folder).into())
        } else {
            folder
                .is_dir()
                .then(|| folder.to_owned())
                .into_iter()
                .collect()
        }
    }
}

/// What the search does after a candidate.
#[derive(Clone, Copy)]
enum Step {
    Next,
    /// An error other than "no such file" or "permission denied" ends one list of folders.
    NextList,
    Stop,
}

fn remembered<T: Clone>(
    table: &Mutex<HashMap<OsString, T>>,
    path: &Path,
    make: impl FnOnce() -> T,
) -> T {
    let lock = || table.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = lock().get(path.as_os_str()) {
        return known.clone();
    }
    let made = make();
    lock().entry(path.into()).or_insert(made).clone()
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Named => "named by path",
            Self::Loaded => "already loaded",
            Self::Rpath => "RPATH",
            Self::LibraryPath if cfg!(windows) => "PATH",
            Self::LibraryPath => "LD_LIBRARY_PATH",
            Self::Runpath => "RUNPATH",
            Self::Cache => "ld.so.cache",
            Self::Default => "system folder",
            Self::Beside => "the same folder",
        })
    }
}
