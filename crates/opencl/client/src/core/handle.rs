//! Handles: the addresses by which a program knows its objects, and its references to them.
//!
//! A handle is looked up and never followed, so a stale or made-up one is an error and no more.

use std::any::Any;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::Outcome;
use rustc_hash::FxHashMap;

use crate::api::{DISPATCH, Dispatch};
use crate::host::Process;

/// The first field of every `#[repr(C)]` object. ICD loaders read the first word.
#[repr(C)]
pub(crate) struct Header {
    dispatch: &'static Dispatch,
    registered: AtomicBool,
}

pub(crate) trait Handle: Any + Send + Sync {
    /// The error for a handle that is not one of these.
    const INVALID: i32;

    fn header(&self) -> &Header;
}

/// Declares that a type's first field is its `header`.
macro_rules! handle {
    ($type:ty, $invalid:ident) => {
        const _: () = assert!(std::mem::offset_of!($type, header) == 0);

        impl $crate::core::Handle for $type {
            const INVALID: i32 = ldgpu_opencl_protocol::cl::$invalid;

            fn header(&self) -> &$crate::core::Header {
                &self.header
            }
        }
    };
}
pub(crate) use handle;

#[derive(Default)]
pub(crate) struct Registry(Mutex<FxHashMap<usize, Entry>>);

/// An object stays here after the program's last release, for as long as other objects need it.
struct Entry {
    object: Weak<dyn Any + Send + Sync>,
    references: u32,
    owned: Option<Arc<dyn Any + Send + Sync>>,
}

impl Default for Header {
    fn default() -> Self {
        Self {
            dispatch: &DISPATCH,
            registered: AtomicBool::new(false),
        }
    }
}

impl Drop for Header {
    fn drop(&mut self) {
        if *self.registered.get_mut() {
            lock(&Process::current().registry.0).remove(&(std::ptr::from_mut(self) as usize));
        }
    }
}

pub(crate) fn address<T: Handle>(object: &T) -> usize {
    std::ptr::from_ref(object) as usize
}

/// Gives the program a reference to `object`, and returns its handle.
pub(crate) fn publish<T: Handle>(object: &Arc<T>) -> usize {
    register(object, 1)
}

/// Returns a handle that is valid for as long as something else keeps `object`.
pub(crate) fn expose<T: Handle>(object: &Arc<T>) -> usize {
    register(object, 0)
}

fn register<T: Handle>(object: &Arc<T>, references: u32) -> usize {
    object.header().registered.store(true, Ordering::Relaxed);
    let mut registry = lock(&Process::current().registry.0);
    let new = || Entry {
        object: Arc::<T>::downgrade(object),
        references: 0,
        owned: None,
    };
    let entry = registry.entry(address(&**object)).or_insert_with(new);
    entry.references = entry.references.saturating_add(references);
    if references > 0 && entry.owned.is_none() {
        entry.owned = Some(object.clone());
    }
    address(&**object)
}

pub(crate) fn find<T: Handle, P>(handle: *mut P) -> Outcome<Arc<T>> {
    let object = lock(&Process::current().registry.0)
        .get(&(handle as usize))
        .and_then(|entry| entry.object.upgrade());
    object
        .and_then(|object| object.downcast().ok())
        .ok_or(T::INVALID)
}

pub(crate) fn retain<T: Handle, P>(handle: *mut P) -> Outcome {
    publish(&find::<T, P>(handle)?);
    Ok(())
}

pub(crate) fn release<T: Handle, P>(handle: *mut P) -> Outcome {
    // This reference outlives the lock, so that nothing is destroyed under it.
    let _object = find::<T, P>(handle)?;
    let mut registry = lock(&Process::current().registry.0);
    let entry = registry.get_mut(&(handle as usize)).ok_or(T::INVALID)?;
    entry.references = entry.references.checked_sub(1).ok_or(T::INVALID)?;
    if entry.references == 0 {
        entry.owned = None;
    }
    Ok(())
}

/// The program's references, or one for an object that only other objects keep.
pub(crate) fn count<T: Handle>(object: &T) -> u32 {
    lock(&Process::current().registry.0)
        .get(&address(object))
        .map_or(1, |entry| entry.references.max(1))
}
