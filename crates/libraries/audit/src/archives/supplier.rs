//! The libraries that a link could draw on, beyond the archives under audit.

use std::cell::{OnceCell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use ldgpu_binary::{Binary, Loader, Settings};

use super::link::Id;
use crate::input::library::{self, Linkage};
use crate::input::{Key, archive};
use crate::{Error, Problem};

/// Names that are looked for, by their hashes.
pub(super) type Names<'a> = HashMap<u64, (Key<'a>, Id)>;

/// One file that defines symbols.
#[derive(Clone)]
pub(super) struct Supplier {
    pub(super) file: Rc<File>,
    pub(super) standing: Standing,
    /// Whether it is an archive that is tried only for what its shared twin does not export.
    pub(super) reserve: bool,
}

/// Why a library is at hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// The compiler adds it to every link.
    Implicit,
    /// The C++ compiler adds it to every link.
    Language,
    /// This very file is on the command line.
    Given,
    /// `-l` names it, on the command line or through pkg-config.
    Named,
    /// The shared twin loads it.
    Needed,
    /// It happens to define what is lacking.
    Found,
}

pub(super) struct File {
    pub(super) path: PathBuf,
    /// The path with links followed, which tells files apart.
    pub(super) real: PathBuf,
    /// What follows `-l`.
    pub(super) stem: String,
    /// `None` for an archive.
    pub(super) shared: Option<Arc<Binary>>,
    /// The hashes of the names that it defines.
    index: OnceCell<HashSet<u64>>,
}

impl File {
    pub(super) fn defines(&self, key: Key<'_>) -> bool {
        let Some(binary) = &self.shared else {
            return self.index().contains(&key.hash);
        };
        str::from_utf8(key.name).is_ok_and(|name| match name.split_once('@') {
            // The loader would take a definition that has no version, and the linker does not.
            Some((name, version)) => {
                binary.defines(name, Some(version)) && self.index().contains(&key.hash)
            }
            None => binary.offers(name).is_some(),
        })
    }

    /// Those of the names that it defines. It goes through the shorter list, so that hundreds of
    /// parts with thousands of kernels between them take no longer than one library.
    pub(super) fn among(&self, names: &Names<'_>) -> Vec<Id> {
        const WORTH_AN_INDEX: usize = 2000;
        if names.len() > WORTH_AN_INDEX && self.index().len() < names.len() {
            let found = self.index().iter().filter_map(|hash| names.get(hash));
            return found.map(|(_, id)| *id).collect();
        }
        let found = names.values().filter(|(key, _)| self.defines(*key));
        found.map(|(_, id)| *id).collect()
    }

    /// Visits every name by which a link can refer to its definitions.
    pub(super) fn each_name(&self, mut visit: impl FnMut(Key<'_>)) {
        let Some(binary) = &self.shared else {
            return archive::each_name(&self.path, visit);
        };
        for export in binary.exports() {
            if export.default {
                visit(Key::new(export.name.as_bytes()));
            }
            if let Some(version) = export.version {
                visit(Key::new([export.name, version].join("@").as_bytes()));
            }
        }
    }

    fn index(&self) -> &HashSet<u64> {
        self.index.get_or_init(|| {
            let mut hashes = HashSet::default();
            self.each_name(|key| _ = hashes.insert(key.hash));
            hashes
        })
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.real.as_os_str() == other.real.as_os_str()
    }

    /// Whether it has a pkg-config file, which makes it a library in its own right.
    pub(super) fn has_package(&self) -> bool {
        let file = |prefix| format!("pkgconfig/{prefix}{}.pc", self.stem);
        ["", "lib"]
            .iter()
            .any(|prefix| self.folder().join(file(prefix)).exists())
    }

    pub(super) fn folder(&self) -> &Path {
        self.real.parent().unwrap_or(&self.real)
    }
}

/// The files that audits have looked at, which one audit of a prefix shares with the next.
pub(super) struct Shelf {
    pub(super) system: Vec<PathBuf>,
    loader: Loader,
    files: RefCell<HashMap<PathBuf, Rc<File>>>,
    listed: RefCell<HashMap<PathBuf, Vec<Rc<File>>>>,
}

impl Shelf {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self {
            system: super::toolchain::folders()?,
            loader: Loader::new(Settings::clean()),
            files: RefCell::default(),
            listed: RefCell::default(),
        })
    }

    /// The files behind a library's path: more than one if it is a linker script.
    pub(super) fn open(&self, path: &Path, folders: &[PathBuf]) -> Result<Vec<Rc<File>>, Error> {
        let files = library::expand(path, folders)?.into_iter();
        files
            .map(|(path, linkage)| self.file(path, linkage))
            .collect()
    }

    /// The libraries in a folder that `-l` could name. Those that cannot be read are left out.
    pub(super) fn folder(&self, folder: &Path, wanted: impl Fn(&Path) -> bool) -> Vec<Rc<File>> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths
            .retain(|path| path.extension().is_some_and(|e| e == "a" || e == "so") && wanted(path));
        paths.sort_unstable();
        let mut listed = self.listed.borrow_mut();
        let mut files = Vec::new();
        for path in paths {
            let open = |path: &PathBuf| self.open(path, &self.system).unwrap_or_default();
            files.extend_from_slice(listed.entry(path).or_insert_with_key(open));
        }
        files
    }

    pub(super) fn is_system(&self, file: &File) -> bool {
        self.system.iter().any(|folder| folder == file.folder())
    }

    fn file(&self, path: PathBuf, linkage: Linkage) -> Result<Rc<File>, Error> {
        if let Some(file) = self.files.borrow().get(&path) {
            return Ok(file.clone());
        }
        let failed = |problem: Problem| problem.at(&path);
        let shared = (linkage == Linkage::Shared).then(|| self.loader.open(&path));
        let file = Rc::new(File {
            shared: shared.transpose().map_err(|error| failed(error.into()))?,
            real: fs::canonicalize(&path).map_err(|error| failed(Problem::io(&path, &error)))?,
            stem: library::stem(&path).to_owned(),
            path: path.clone(),
            index: OnceCell::new(),
        });
        self.files.borrow_mut().insert(path, file.clone());
        Ok(file)
    }
}
