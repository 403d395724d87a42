//! Finds each function at its first call.
//!
//! Nothing here takes a lock: threads that race each find the same address. Failures are not
//! remembered, so a later call tries again.

use std::ffi::{CString, c_char, c_int, c_void};
use std::fmt;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::{Error, ErrorKind, Library, Result};

/// The constants of an enum, by value.
pub(crate) type Names = &'static [(i64, &'static str)];

pub(super) struct LazyLibrary {
    name: &'static str,
    loaded: OnceLock<&'static Library>,
}

pub(super) struct LazyFunction {
    address: AtomicPtr<c_void>,
    library: &'static LazyLibrary,
    name: &'static str,
    lookup: Lookup,
}

/// How to get the function that has a binding's signature.
#[derive(Clone, Copy)]
pub(super) enum Lookup {
    /// It is exported under the binding's name.
    Same,
    /// It is exported under this name.
    Export(&'static str),
    /// It is exported under these names by CUDA 12 and 13.
    Renamed(&'static str, &'static str),
    /// Only this version of CUDA has it, under this name.
    Only(u32, &'static str),
    /// The driver gives it out under this name, when asked for this version.
    Procedure(&'static str, c_int),
}

impl LazyLibrary {
    pub(super) const fn new(name: &'static str) -> Self {
        Self {
            name,
            loaded: OnceLock::new(),
        }
    }

    pub(super) fn get(&self) -> Result<&'static Library> {
        self.get_preferring(None)
    }

    fn get_preferring(&self, cuda: Option<u32>) -> Result<&'static Library> {
        if let Some(library) = self.loaded.get() {
            return Ok(library);
        }
        let library = crate::load_12_or_13(self.name, cuda)?;
        Ok(self.loaded.get_or_init(|| library))
    }
}

impl LazyFunction {
    pub(super) const fn new(
        library: &'static LazyLibrary,
        name: &'static str,
        lookup: Lookup,
    ) -> Self {
        Self {
            address: AtomicPtr::new(null_mut()),
            library,
            name,
            lookup,
        }
    }

    /// # Safety
    ///
    /// `F` must be the function's type.
    #[inline(always)]
    pub(super) unsafe fn get<F: Copy>(&self) -> Result<F> {
        let mut address = self.address.load(Ordering::Acquire);
        if address.is_null() {
            address = self.resolve()?;
        }
        // SAFETY: the address is that of a function, and the caller vouches for its type.
        Ok(unsafe { std::mem::transmute_copy(&address) })
    }

    #[inline(always)]
    pub(super) fn check(&self, status: u32, names: Names) -> Result<()> {
        match status {
            0 => Ok(()),
            _ => Err(self.failure(status, names)),
        }
    }

    #[cold]
    fn failure(&self, code: u32, names: Names) -> Error {
        let name = name_of(names, code.into());
        Error::new(self.library.name, ErrorKind::Status { code, name }).with_symbol(self.name)
    }

    #[cold]
    fn resolve(&self) -> Result<*mut c_void> {
        let address = self.find().map_err(|error| error.with_symbol(self.name))?;
        self.address.store(address, Ordering::Release);
        Ok(address)
    }

    fn find(&self) -> Result<*mut c_void> {
        let preferred = match self.lookup {
            Lookup::Only(major, _) => Some(major),
            _ => None,
        };
        let library = self.library.get_preferring(preferred)?;
        let symbol = match (self.lookup, library.cuda()) {
            (Lookup::Same, _) => self.name,
            (Lookup::Export(symbol), _)
            | (Lookup::Renamed(symbol, _), Some(12))
            | (Lookup::Renamed(_, symbol), _) => symbol,
            (Lookup::Only(needed, symbol), loaded) if loaded == Some(needed) => symbol,
            (Lookup::Only(needed, _), _) => return Err(library.other_version(needed)),
            (Lookup::Procedure(name, version), _) => return procedure(library, name, version),
        };
        Ok(library.address(symbol, None)?.as_ptr())
    }
}

/// Asks the driver for the form that a function took in `version`.
fn procedure(driver: &Library, name: &str, version: c_int) -> Result<*mut c_void> {
    type GetVersion = unsafe extern "C" fn(*mut c_int) -> u32;
    // The first form, which every driver since 11.3 exports.
    type GetAddress = unsafe extern "C" fn(*const c_char, *mut *mut c_void, c_int, u64) -> u32;
    let missing = |reason| Error::new(driver.name(), ErrorKind::Symbol { reason });
    let text = CString::new(name).map_err(|error| missing(error.to_string()))?;
    let (mut supported, mut address) = (0, null_mut());
    // SAFETY: the types are those of `cuda.h`, neither call needs `cuInit`, and the pointers are
    // to live variables.
    let status = unsafe {
        match driver.symbol::<GetVersion>("cuDriverGetVersion")?(&raw mut supported) {
            // An older driver might answer with an older form, which takes other arguments.
            0 if supported >= version => driver.symbol::<GetAddress>("cuGetProcAddress")?(
                text.as_ptr(),
                &raw mut address,
                version,
                0,
            ),
            status => status,
        }
    };
    if status == 0 && !address.is_null() {
        return Ok(address);
    }
    let dotted = |version: c_int| format!("{}.{}", version / 1000, version % 1000 / 10);
    let (path, needed) = (driver.path().display(), dotted(version));
    Err(missing(if status == 0 && supported < version {
        let supported = dotted(supported);
        format!(
            "it needs a driver for CUDA {needed}, and {path} is for {supported}\n\
             hint: install a newer NVIDIA driver"
        )
    } else {
        format!("{path} does not offer it as of CUDA {needed} (status {status})")
    }))
}

fn name_of(names: Names, value: i64) -> Option<&'static str> {
    let found = names.iter().find(|entry| entry.0 == value);
    found.map(|entry| entry.1)
}

pub(super) fn write_constant(f: &mut fmt::Formatter<'_>, names: Names, value: i64) -> fmt::Result {
    match name_of(names, value) {
        Some(name) => f.write_str(name),
        None => write!(f, "{value}"),
    }
}
