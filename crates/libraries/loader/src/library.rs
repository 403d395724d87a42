//! A loaded library, and its symbols.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ldgpu_finder::{Load, Source};

use crate::system::{self, Handle, Scope};
use crate::{Error, ErrorKind, Result};

/// A library in this process. It is never unloaded, so its symbols stay valid.
#[derive(Debug)]
pub struct Library {
    name: String,
    path: PathBuf,
    cuda: Option<u32>,
    source: Option<Source>,
    handle: Handle,
}

/// Every library so far. The lock is never held during a call to the system loader, whose own lock
/// may belong to a thread that is about to come here from a constructor.
fn all() -> MutexGuard<'static, Vec<&'static Library>> {
    static ALL: Mutex<Vec<&'static Library>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    /// Loads any library by its path, or by a name that the system loader can find.
    ///
    /// # Safety
    ///
    /// This runs the library's initialisers.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<&'static Self> {
        let path = path.as_ref();
        let name = path.to_string_lossy();
        // SAFETY: the caller vouches for the library.
        let handle = unsafe { system::open(path, Scope::Local) };
        let handle = handle.map_err(|reason| refusal(&name, path, reason))?;
        Ok(Self::keep(&name, path, None, None, handle))
    }

    /// Loads one file that the finder chose.
    pub(crate) fn chosen(name: &str, step: &Load, cuda: Option<u32>) -> Result<&'static Self> {
        let scope = Scope::Global {
            deep_bind: step.deep_bind,
        };
        // SAFETY: it is a library of the catalogue, which is made to be loaded into any program.
        let handle = unsafe { system::open(&step.path, scope) };
        let handle = handle.map_err(|reason| refusal(name, &step.path, reason))?;
        Ok(Self::keep(
            name,
            &step.path,
            cuda,
            Some(step.source),
            handle,
        ))
    }

    /// The library of the catalogue that this crate has loaded as `name`, if it suits `cuda`.
    pub fn loaded(name: &str, cuda: Option<u32>) -> Option<&'static Self> {
        let suits = |library: &&Self| {
            library.source.is_some()
                && library.name.eq_ignore_ascii_case(name)
                && library
                    .cuda
                    .zip(cuda)
                    .is_none_or(|(own, asked)| own == asked)
        };
        all().iter().copied().find(suits)
    }

    fn keep(
        name: &str,
        path: &Path,
        cuda: Option<u32>,
        source: Option<Source>,
        handle: Handle,
    ) -> &'static Self {
        let mut all = all();
        let same = |known: &&Self| known.name == name && known.handle == handle;
        all.iter().copied().find(same).unwrap_or_else(|| {
            let library = Box::leak(Box::new(Self {
                name: name.to_owned(),
                path: path.to_owned(),
                cuda,
                source,
                handle,
            }));
            all.push(library);
            library
        })
    }

    /// A function or variable, as a function pointer or a raw pointer.
    ///
    /// # Safety
    ///
    /// `T` must be the symbol's type.
    pub unsafe fn symbol<T: Copy>(&self, name: &str) -> Result<T> {
        const { assert!(size_of::<T>() == size_of::<usize>(), "T must be a pointer") };
        let address = self.address(name, None)?;
        // SAFETY: the sizes agree, and the caller vouches for the type.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }

    /// The address of a symbol, in its default version or in the one given. Only glibc has versions.
    pub fn address(&self, name: &str, version: Option<&str>) -> Result<NonNull<c_void>> {
        let missing = |reason| Error::new(&self.name, ErrorKind::Symbol { reason });
        let address = self.handle.address(name, version);
        address.map_err(|reason| missing(reason).with_symbol(name))
    }

    /// Its name in the catalogue, or what was given to [`open`](Self::open).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The path that it was loaded by.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The major version of CUDA that it belongs to. The driver belongs to none.
    pub fn cuda(&self) -> Option<u32> {
        self.cuda
    }

    /// How the finder came to it, if it did.
    pub fn source(&self) -> Option<Source> {
        self.source
    }

    /// What `dlopen` or `LoadLibrary` returned. It must not be closed.
    pub fn handle(&self) -> usize {
        self.handle.number()
    }

    /// The error for a caller that has CUDA `needed`'s form of a function, where this has another.
    pub fn other_version(&self, needed: u32) -> Error {
        let kind = ErrorKind::OtherVersion {
            needed,
            loaded: self.cuda,
            path: self.path.clone(),
        };
        Error::new(&self.name, kind)
    }
}

fn refusal(name: &str, path: &Path, reason: String) -> Error {
    let path = path.to_owned();
    Error::new(name, ErrorKind::Load { path, reason })
}
