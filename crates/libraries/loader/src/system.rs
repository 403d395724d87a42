//! The system's loader. Errors are its own words.

use std::ffi::{CString, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::NonNull;

#[cfg(unix)]
use libloading::os::unix as os;
#[cfg(windows)]
use libloading::os::windows as os;

/// An open library that is never closed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Handle(usize);

/// Who else sees a library.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Local,
    /// Later libraries do, as the finder assumes when it checks that their imports resolve.
    Global {
        #[cfg_attr(not(all(unix, target_env = "gnu")), allow(dead_code))]
        deep_bind: bool,
    },
}

/// # Safety
///
/// This runs the library's initialisers.
pub(crate) unsafe fn open(path: &Path, scope: Scope) -> Result<Handle, String> {
    // The loader would take this for the program itself.
    if path.as_os_str().is_empty() {
        return Err("the name is empty".to_owned());
    }
    // SAFETY: the caller vouches for the library.
    let library = unsafe { open_with_flags(path, scope) }?;
    Ok(Handle(library.into_raw() as usize))
}

#[cfg(unix)]
unsafe fn open_with_flags(path: &Path, scope: Scope) -> Result<os::Library, String> {
    let flags = match scope {
        Scope::Local => os::RTLD_LOCAL,
        #[cfg(target_env = "gnu")]
        Scope::Global { deep_bind: true } => os::RTLD_GLOBAL | libc::RTLD_DEEPBIND,
        Scope::Global { .. } => os::RTLD_GLOBAL,
    };
    // SAFETY: the caller vouches for the library.
    unsafe { os::Library::open(Some(path), os::RTLD_NOW | flags) }.map_err(words)
}

#[cfg(windows)]
unsafe fn open_with_flags(path: &Path, scope: Scope) -> Result<os::Library, String> {
    use std::os::windows::ffi::OsStrExt;

    if path.components().count() == 1 {
        // SAFETY: the caller vouches for the library.
        return unsafe { os::Library::new(path) }.map_err(words);
    }
    // The flag below is defined only for an absolute path with backslashes.
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    if let (Scope::Global { .. }, Some(folder)) = (scope, path.parent()) {
        // For the DLLs that it opens later. Those that the finder knows of are loaded already, so
        // a failure here is no reason to stop.
        let folder: Vec<u16> = folder.as_os_str().encode_wide().chain([0]).collect();
        // SAFETY: the text ends in a zero.
        unsafe { windows_sys::Win32::System::LibraryLoader::AddDllDirectory(folder.as_ptr()) };
    }
    // Its imports are looked for in its own folder, and then as usual, `PATH` included.
    // SAFETY: the caller vouches for the library.
    unsafe { os::Library::load_with_flags(&path, os::LOAD_WITH_ALTERED_SEARCH_PATH) }.map_err(words)
}

impl Handle {
    pub(crate) fn number(self) -> usize {
        self.0
    }

    pub(crate) fn address(
        self,
        name: &str,
        version: Option<&str>,
    ) -> Result<NonNull<c_void>, String> {
        let text = |text| CString::new(text).map_err(|error| error.to_string());
        let name = text(name)?;
        let address = match version {
            #[cfg(all(unix, target_env = "gnu"))]
            Some(version) => self.versioned(&name, &text(version)?)?,
            // SAFETY: the handle came from `into_raw` and stays open, and any symbol is an address.
            _ => unsafe {
                let library = ManuallyDrop::new(os::Library::from_raw(self.0 as _));
                *library.get::<*mut c_void>(name.as_c_str()).map_err(words)?
            },
        };
        NonNull::new(address).ok_or_else(|| "its address is null".to_owned())
    }

    /// libloading has no call for this.
    #[cfg(all(unix, target_env = "gnu"))]
    fn versioned(self, name: &CString, version: &CString) -> Result<*mut c_void, String> {
        // SAFETY: the handle is open and the texts end in a zero. glibc keeps an error for each
        // thread, valid until its next call.
        unsafe {
            let address = libc::dlvsym(self.0 as _, name.as_ptr(), version.as_ptr());
            match libc::dlerror() {
                error if error.is_null() => Ok(address),
                error => Err(std::ffi::CStr::from_ptr(error)
                    .to_string_lossy()
                    .into_owned()),
            }
        }
    }
}

fn words(error: libloading::Error) -> String {
    let cause = std::error::Error::source(&error).map(ToString::to_string);
    cause.unwrap_or_else(|| error.to_string())
}
