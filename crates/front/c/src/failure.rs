//! Keeps each thread's last failure, and keeps panics out of C.

use std::cell::RefCell;
use std::error::Error;
use std::ffi::{CString, c_char};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub(crate) type Outcome<T> = Result<T, Box<dyn Error>>;

thread_local! {
    static LAST: RefCell<Option<CString>> = const { RefCell::new(None) };
}

/// Runs `work`, and records why if it fails.
pub(crate) fn guard<T>(work: impl FnOnce() -> Outcome<T>) -> Option<T> {
    attempt(work).map_err(record).ok()
}

pub(crate) fn attempt<T>(work: impl FnOnce() -> Outcome<T>) -> Result<T, CString> {
    let reason = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "a fault in ldgpu itself".to_owned(),
    };
    Err(CString::new(reason.replace('\0', "")).unwrap_or_default())
}

pub(crate) fn record(reason: CString) {
    // An unchanged program never asks for the reason, so its user may.
    if std::env::var_os("LDGPU_LOG").is_some_and(|filter| !filter.is_empty() && filter != "off") {
        print(&reason);
    }
    // Exit handlers run after the thread's storage is gone, and then nobody is left to ask.
    let _ = LAST.try_with(|last| last.replace(Some(reason)));
}

pub(crate) fn print(reason: &CString) {
    let _ = writeln!(std::io::stderr(), "ldgpu: {}", reason.to_string_lossy());
}

pub(crate) fn last() -> Option<*const c_char> {
    let pointer = LAST.try_with(|last| last.borrow().as_ref().map(|text| text.as_ptr()));
    pointer.ok().flatten()
}
