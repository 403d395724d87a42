//! Reads what a linker reads: archives, objects, and the scripts that stand in for libraries.

pub(crate) mod archive;
mod bitcode;
pub(crate) mod format;
mod gcc_lto;
pub(crate) mod library;
pub(crate) mod object;
mod relocation;
mod script;

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use ldgpu_binary::Binary;
use memmap2::Mmap;

use crate::Problem;

/// Keeps files mapped, so that the names read from them need no copies.
#[derive(Default)]
pub(crate) struct Files {
    maps: boxcar::Vec<Mmap>,
    binaries: boxcar::Vec<Arc<Binary>>,
}

impl Files {
    pub(crate) fn map(&self, path: &Path) -> Result<&[u8], Problem> {
        // SAFETY: every read of the map is bounds-checked. Like a linker, this relies on nobody
        // rewriting the file in place meanwhile.
        let map = unsafe { Mmap::map(&open(path)?) };
        Ok(&self.maps[self.maps.push(map.map_err(|e| Problem::io(path, &e))?)])
    }

    pub(crate) fn keep(&self, binary: Arc<Binary>) -> &Binary {
        &self.binaries[self.binaries.push(binary)]
    }
}

/// Opens a regular file. Opening a pipe would block, so the type is looked at first.
pub(crate) fn open(path: &Path) -> Result<File, Problem> {
    let failed = |error| Problem::io(path, &error);
    if !fs::metadata(path).map_err(failed)?.is_file() {
        return Err(ldgpu_binary::Error::NotAFile.into());
    }
    File::open(path).map_err(failed)
}

/// Reads a script or a baseline.
pub(crate) fn read_text(path: &Path) -> Result<String, Problem> {
    let files = Files::default();
    let bytes = files.map(path)?;
    if bytes.len() > 64 << 20 {
        return Err(Problem::TooLarge {
            what: "its size",
            limit: "64 MiB for a text file",
        });
    }
    Ok(encoding_rs::UTF_8.decode(bytes).0.into_owned())
}

/// A symbol's name with its hash, which the threads that read members work out.
///
/// Names are told apart by the hash alone, which spares reading each a second time. It has 64 bits
/// and a new seed in each run, so a million names collide once in thirty million runs.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub(crate) hash: u64,
    pub(crate) name: &'a [u8],
}

impl<'a> Key<'a> {
    pub(crate) fn new(name: &'a [u8]) -> Self {
        static STATE: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        Self {
            hash: STATE.hash_one(name),
            name,
        }
    }

    /// `name@@VERSION` is the default version, and so defines the plain name.
    pub(crate) fn defined(name: &'a [u8]) -> Self {
        match memchr::memchr(b'@', name) {
            Some(at) if name.get(at + 1) == Some(&b'@') => Self::new(&name[..at]),
            _ => Self::new(name),
        }
    }
}

/// Names may share their bytes, which would let a small file hold terabytes of them.
struct NameBudget(usize);

impl NameBudget {
    fn new(file: &[u8]) -> Self {
        Self(file.len().saturating_mul(16))
    }

    fn spend<'a>(&mut self, name: &'a [u8]) -> Result<&'a [u8], Problem> {
        self.0 = self.0.checked_sub(name.len()).ok_or(Problem::TooLarge {
            what: "the length of its names",
            limit: "16 times its size",
        })?;
        Ok(name)
    }
}
