//! The functions of `package/include/ldgpu.h`, which documents them.

mod failure;
#[cfg(target_os = "linux")]
mod stub;

use std::ffi::{CStr, CString, OsStr, c_char, c_uint, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};

use ldgpu::{Kind, Library};

use crate::failure::{Outcome, guard};

/// In the order of `ldgpu_kind`.
const KINDS: [Kind; 5] = [
    Kind::Library,
    Kind::Headers,
    Kind::Program,
    Kind::Static,
    Kind::Bitcode,
];

#[unsafe(no_mangle)]
unsafe extern "C" fn ldgpu_find(kind: c_uint, name: *const c_char, cuda: c_uint) -> *mut c_char {
    let find = || {
        let known = KINDS.get(kind as usize);
        let kind = known.ok_or_else(|| format!("{kind} is not an ldgpu_kind"))?;
        // SAFETY: the header asks for a string.
        let name = unsafe { text(name) }?.to_str()?;
        owned(&ldgpu::find(*kind, name, major(cuda))?.path)
    };
    guard(find).unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ldgpu_free(path: *mut c_char) {
    // SAFETY: the header allows only null and what `owned` made.
    unsafe { libc::free(path.cast()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ldgpu_load(name: *const c_char, cuda: c_uint) -> Option<&'static Library> {
    // SAFETY: the header asks for a string.
    guard(|| Ok(ldgpu::load(unsafe { text(name) }?.to_str()?, major(cuda))?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ldgpu_open(path: *const c_char) -> Option<&'static Library> {
    // SAFETY: the header asks for a string, and the caller vouches for the library that it names.
    guard(|| unsafe { Ok(Library::open(os_str(text(path)?)?)?) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ldgpu_symbol(library: Option<&Library>, name: *const c_char) -> *mut c_void {
    // SAFETY: the header asks for a string.
    let find = |library: &Library| Ok(library.address(unsafe { text(name) }?.to_str()?, None)?);
    let address = library.and_then(|library| guard(|| find(library)));
    address.map_or(null_mut(), |address| address.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn ldgpu_library_path(library: Option<&Library>) -> *mut c_char {
    let path = library.and_then(|library| guard(|| owned(library.path())));
    path.unwrap_or(null_mut())
}

#[unsafe(no_mangle)]
extern "C" fn ldgpu_library_cuda(library: Option<&Library>) -> c_uint {
    library.and_then(Library::cuda).unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn ldgpu_last_error() -> *const c_char {
    failure::last().unwrap_or(null())
}

fn major(cuda: c_uint) -> Option<u32> {
    (cuda != 0).then_some(cuda)
}

/// # Safety
///
/// `pointer` is null, or a string that lives for `'a`.
unsafe fn text<'a>(pointer: *const c_char) -> Outcome<&'a CStr> {
    if pointer.is_null() {
        return Err("a name is NULL".into());
    }
    // SAFETY: it is not null, and the caller vouches for the rest.
    Ok(unsafe { CStr::from_ptr(pointer) })
}

fn os_str(text: &CStr) -> Outcome<&OsStr> {
    cfg_select! {
        unix => Ok(std::os::unix::ffi::OsStrExt::from_bytes(text.to_bytes())),
        _ => Ok(text.to_str()?.as_ref()),
    }
}

fn owned(path: &Path) -> Outcome<*mut c_char> {
    let text = CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: it is a string. C's allocator is used because the caller may shorten the copy.
    Ok(unsafe { libc::strdup(text.as_ptr()) })
}
