//! What the stand-ins of `ldgpu stub` call until they know their function's address. Their records
//! are described in `crates/libraries/stub/src/stub.c`.
//!
//! This runs before `main` and inside other libraries' constructors, so it takes no lock.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering};

use ldgpu::Library;

use crate::failure::{self, Outcome};

#[repr(C)]
struct StubLibrary {
    catalogue_name: *const c_char,
    soname: *const c_char,
    open: extern "C" fn(),
    /// A failure is kept too: if registering a program's kernels found no cudart, then neither
    /// may the calls that are given its null handle.
    state: AtomicPtr<Result<&'static Library, CString>>,
    built_for: c_uint,
    status_without_library: c_int,
    status_without_function: c_int,
}

#[repr(C)]
struct StubFunction {
    distance_to_slot: i32,
    returns: u32,
    text: [c_char; 0],
}

/// The function to jump to, or else the value to return.
#[repr(C)]
struct Answer {
    address: *mut c_void,
    value: isize,
}

/// Which of the saved registers holds the address for a returned struct: rdi, or x8.
const RESULT_POINTER: usize = if cfg!(target_arch = "aarch64") { 8 } else { 0 };

/// The system loader's own status for a symbol that it cannot find.
const EXIT_STATUS: c_int = 127;

/// The name's number changes with the records, so that a mismatch fails to link.
///
/// # Safety
///
/// The records are a stand-in's own, and `arguments` are the integer registers of the call to it.
#[unsafe(no_mangle)]
unsafe extern "C" fn ldgpu_stub_resolve_1(
    stub: &StubLibrary,
    function: *const StubFunction,
    arguments: *const *mut u8,
) -> Answer {
    // SAFETY: all pointers are the caller's, and `errno` is this thread's own.
    unsafe {
        let errno = libc::__errno_location().read();
        let answer = resolve(stub, function, arguments);
        libc::__errno_location().write(errno);
        answer
    }
}

/// # Safety
///
/// As for [`ldgpu_stub_resolve_1`].
unsafe fn resolve(
    stub: &StubLibrary,
    function: *const StubFunction,
    arguments: *const *mut u8,
) -> Answer {
    // SAFETY: the record ends in a string, and gives the distance to an aligned slot.
    let (text, slot, returns) = unsafe {
        let slot = function.byte_offset((*function).distance_to_slot as isize);
        (
            CStr::from_ptr((&raw const (*function).text).cast()).to_string_lossy(),
            AtomicPtr::<c_void>::from_ptr(slot.cast_mut().cast()),
            (*function).returns,
        )
    };
    let words: Vec<&str> = text.split(' ').collect();
    let library = stub.library();
    let address = failure::attempt(|| match library {
        Ok(library) => stub.address(library, &words),
        Err(reason) => Err(format!("cannot use {}: {}", words[0], reason.to_string_lossy()).into()),
    });
    let reason = match address {
        Ok(address) => {
            slot.store(address.as_ptr(), Ordering::Release);
            let address = address.as_ptr();
            return Answer { address, value: 0 };
        }
        Err(reason) => reason,
    };
    if returns == 0 {
        failure::print(&reason);
        // SAFETY: it has no conditions. Exit handlers would call the stand-ins again.
        unsafe { libc::_exit(EXIT_STATUS) }
    }
    failure::record(reason);
    let (status, explanation) = match library {
        Ok(_) => (stub.status_without_function, c"not in the loaded library"),
        Err(reason) => (stub.status_without_library, reason.as_c_str()),
    };
    // SAFETY: the function's declaration says that these registers hold such pointers.
    let value = unsafe {
        match returns {
            1 => status as isize,
            2 => 0,
            3 => explanation.as_ptr() as isize,
            4 => {
                if let Some(text) = NonNull::new(arguments.add(1).read()) {
                    text.cast().write(explanation.as_ptr());
                }
                // A caller that sees a failure here would not print the text.
                0
            }
            size => {
                let result = arguments.add(RESULT_POINTER).read();
                result.write_bytes(0, size as usize);
                result as isize
            }
        }
    };
    let address = null_mut();
    Answer { address, value }
}

impl StubLibrary {
    fn library(&self) -> &'static Result<&'static Library, CString> {
        if self.state.load(Ordering::Acquire).is_null() {
            let outcome = Box::into_raw(Box::new(failure::attempt(|| self.load())));
            let (success, failure) = (Ordering::AcqRel, Ordering::Acquire);
            let stored = (self.state).compare_exchange(null_mut(), outcome, success, failure);
            if stored.is_err() {
                // SAFETY: another thread was first, so nobody else has seen this box.
                drop(unsafe { Box::from_raw(outcome) });
            }
        }
        // SAFETY: it is set once, to a box that is never freed.
        unsafe { &*self.state.load(Ordering::Acquire) }
    }

    fn load(&self) -> Outcome<&'static Library> {
        let (name, soname) = self.names();
        let (name, cuda) = (name.to_str()?, crate::major(self.built_for));
        if soname.is_empty() {
            return Ok(ldgpu::load_12_or_13(name, cuda)?);
        }
        if !name.is_empty() {
            ldgpu::load(name, cuda)?;
        }
        (self.open)();
        // SAFETY: the program would have been linked to this library.
        Ok(unsafe { Library::open(crate::os_str(soname)?) }?)
    }

    fn names(&self) -> (&CStr, &CStr) {
        // SAFETY: both are string literals.
        unsafe {
            (
                CStr::from_ptr(self.catalogue_name),
                CStr::from_ptr(self.soname),
            )
        }
    }

    fn address(&self, library: &Library, words: &[&str]) -> Outcome<NonNull<c_void>> {
        let &[name, from_12, from_13] = words else {
            return Ok(library.address(words[0], words.get(1).copied())?);
        };
        let built_for = match (from_12, from_13, self.built_for) {
            ("=", "=", _) => return Ok(library.address(name, None)?),
            (_, ".", _) => 12,
            (".", _, _) => 13,
            (_, _, 0) => {
                return Err(format!(
                    "cannot use {name}: its arguments depend on the CUDA version, and the \
                     stand-ins do not know the program's\n\
                     hint: compile them where cuda.h is found, or give `ldgpu stub` --cuda"
                )
                .into());
            }
            (_, _, major) => major,
        };
        let symbol = match if built_for == 12 { from_12 } else { from_13 } {
            _ if library.cuda() == Some(built_for) => name,
            "!" => return Err(library.other_version(built_for).with_symbol(name).into()),
            "=" => name,
            counterpart => counterpart,
        };
        Ok(library.address(symbol, None)?)
    }
}
