//! The forms in which C passes things, each turned into a safe value in one place.
//!
//! Every `from_c` has the same contract: its pointers are null, or valid for the whole call as the
//! specification describes them. `#[entry]` is their only caller.

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use bytemuck::Pod;
use ldgpu_opencl_protocol::{Outcome, cl, require};

use crate::core::{self, CURRENT_CALL, Event, Handle, Order, Queue};
use crate::host::Process;

/// Any handle.
pub(crate) type Raw = *mut c_void;

/// Runs one call. `None` means that it panicked.
pub(crate) fn guard<T>(name: &'static str, call: impl FnOnce() -> T) -> Option<T> {
    let trace = &Process::current().trace;
    let (outer, began) = (CURRENT_CALL.replace(name), trace.is_on().then(Instant::now));
    let outcome = catch_unwind(AssertUnwindSafe(call)).ok();
    CURRENT_CALL.set(outer);
    began.inspect(|began| trace.span(name, *began));
    outcome
}

pub(crate) fn code(outcome: Option<Outcome>) -> i32 {
    outcome
        .unwrap_or(Err(cl::CL_OUT_OF_HOST_MEMORY))
        .err()
        .unwrap_or(cl::CL_SUCCESS)
}

pub(crate) fn result(outcome: Option<Outcome<Raw>>, place: Out<i32>) -> Raw {
    place.set(code(outcome.map(|outcome| outcome.map(drop))));
    outcome.and_then(Result::ok).unwrap_or_default()
}

/// Hands a new object to the program.
pub(crate) fn made<T: Handle>(object: Outcome<Arc<T>>) -> Outcome<Raw> {
    Ok(core::publish(&object?) as Raw)
}

/// A place for a result, which the program may have left out.
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    pub(crate) unsafe fn from_c(place: *mut T) -> Self {
        Self(place)
    }

    pub(crate) fn is_given(&self) -> bool {
        !self.0.is_null()
    }

    pub(crate) fn set(&self, value: T) {
        if self.is_given() {
            // SAFETY: the contract of `from_c`.
            unsafe { self.0.write_unaligned(value) };
        }
    }
}

/// One structure, if it was given.
pub(crate) struct In<T>(pub(crate) Option<T>);

impl<T> In<T> {
    pub(crate) unsafe fn from_c(value: *const T) -> Self {
        // SAFETY: the contract of `from_c`.
        Self((!value.is_null()).then(|| unsafe { value.read_unaligned() }))
    }
}

/// An origin or a region.
pub(crate) struct Triple(Option<[usize; 3]>);

impl Triple {
    pub(crate) unsafe fn from_c(first: *const usize) -> Self {
        // SAFETY: the contract of `from_c`.
        Self(unsafe { In::from_c(first.cast()) }.0)
    }

    pub(crate) fn get(&self) -> Outcome<[usize; 3]> {
        self.0.ok_or(cl::CL_INVALID_VALUE)
    }
}

/// A count and its items.
pub(crate) struct List<T>(u32, *const T);

impl<T> List<T> {
    pub(crate) unsafe fn from_c(count: u32, items: *const T) -> Self {
        Self(count, items)
    }

    /// Fails with `code` if only one of the count and the pointer was given.
    pub(crate) fn get(&self, code: i32) -> Outcome<&[T]> {
        require((self.0 == 0) == self.1.is_null(), code)?;
        // SAFETY: the contract of `from_c`.
        Ok(unsafe { slice(self.1, self.0 as usize) }.unwrap_or_default())
    }

    pub(crate) fn not_empty(&self) -> Outcome<&[T]> {
        require(self.0 > 0, cl::CL_INVALID_VALUE).and(self.get(cl::CL_INVALID_VALUE))
    }
}

/// # Safety
/// `items` is null or has `count` items.
pub(crate) unsafe fn slice<'a, T>(items: *const T, count: usize) -> Option<&'a [T]> {
    let possible = !items.is_null() && count <= isize::MAX.cast_unsigned() / size_of::<T>();
    // SAFETY: the caller's promise.
    possible.then(|| unsafe { std::slice::from_raw_parts(items, count) })
}

/// Room for some items, and a place for how many there are.
pub(crate) struct Room<T> {
    pub(crate) capacity: u32,
    items: *mut T,
    pub(crate) total: Out<u32>,
}

impl<T> Room<T> {
    pub(crate) unsafe fn from_c(capacity: u32, items: *mut T, total: *mut u32) -> Self {
        Self {
            capacity,
            items,
            total: Out(total),
        }
    }

    pub(crate) fn is_given(&self) -> bool {
        !self.items.is_null()
    }

    /// The usual rule: room is not empty, and something is asked for.
    pub(crate) fn check(&self) -> Outcome {
        require(
            if self.is_given() {
                self.capacity > 0
            } else {
                self.total.is_given()
            },
            cl::CL_INVALID_VALUE,
        )
    }

    /// Takes from `items` only those that fit.
    pub(crate) fn fill(&self, items: impl ExactSizeIterator<Item = T>) {
        self.total
            .set(u32::try_from(items.len()).unwrap_or(u32::MAX));
        let room = if self.is_given() {
            self.capacity as usize
        } else {
            0
        };
        for (position, item) in items.take(room).enumerate() {
            Out(self.items.wrapping_add(position)).set(item);
        }
    }
}

/// Pairs of a name and a value, up to a name of zero.
pub(crate) struct Properties<T>(pub(crate) Vec<T>);

impl<T: Copy + Default + PartialEq> Properties<T> {
    /// Keeps the terminator, so that no list differs from an empty one.
    pub(crate) unsafe fn from_c(list: *const T) -> Self {
        let mut length = 0;
        // SAFETY: the contract of `from_c`.
        unsafe {
            while !list.is_null() && *list.add(length) != T::default() {
                length += 2;
            }
            Self(slice(list, length + 1).unwrap_or_default().to_vec())
        }
    }

    pub(crate) fn pairs(&self) -> &[T] {
        self.0.split_last().map_or(&[], |(_, pairs)| pairs)
    }
}

/// A C string, if it was given.
pub(crate) struct Text(*const c_char);

impl Text {
    pub(crate) unsafe fn from_c(text: *const c_char) -> Self {
        Self(text)
    }

    pub(crate) fn get(&self) -> Option<&[u8]> {
        // SAFETY: the contract of `from_c`.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }
}

/// A pointer and then its size.
pub(crate) struct Bytes {
    start: *const c_void,
    pub(crate) size: usize,
}

/// A size and then its pointer.
pub(crate) struct SizeAndBytes(pub(crate) Bytes);

impl Bytes {
    pub(crate) unsafe fn from_c(start: *const c_void, size: usize) -> Self {
        Self { start, size }
    }

    pub(crate) fn get(&self) -> Option<&[u8]> {
        // SAFETY: the contract of `from_c`.
        unsafe { slice(self.start.cast(), self.size) }
    }
}

impl SizeAndBytes {
    pub(crate) unsafe fn from_c(size: usize, start: *const c_void) -> Self {
        Self(Bytes { start, size })
    }
}

/// Where the result of a query goes.
pub(crate) struct Answer {
    pub(crate) capacity: usize,
    pub(crate) place: *mut c_void,
    pub(crate) size: Out<usize>,
}

impl Answer {
    pub(crate) unsafe fn from_c(capacity: usize, place: *mut c_void, size: *mut usize) -> Self {
        Self {
            capacity,
            place,
            size: Out(size),
        }
    }

    pub(crate) fn list<T: Pod>(self, items: &[T]) -> Outcome {
        let bytes: &[u8] = bytemuck::cast_slice(items);
        if !self.place.is_null() {
            require(bytes.len() <= self.capacity, cl::CL_INVALID_VALUE)?;
            // SAFETY: the place has the capacity that the program stated.
            unsafe {
                self.place
                    .cast::<u8>()
                    .copy_from_nonoverlapping(bytes.as_ptr(), bytes.len())
            };
        }
        self.size.set(bytes.len());
        Ok(())
    }

    pub(crate) fn value<T: Pod>(self, value: T) -> Outcome {
        self.list(&[value])
    }

    /// A number of things, as a `cl_uint`.
    pub(crate) fn count(self, count: usize) -> Outcome {
        self.value(u32::try_from(count).unwrap_or(u32::MAX))
    }

    pub(crate) fn text(self, text: &[u8]) -> Outcome {
        self.list(&[text, &[0]].concat())
    }

    /// A handle, or null.
    pub(crate) fn handle<T: Handle>(self, object: Option<&Arc<T>>) -> Outcome {
        self.value(object.map_or(0, core::expose))
    }

    pub(crate) fn handles<T: Handle>(self, objects: &[Arc<T>]) -> Outcome {
        self.list(&objects.iter().map(core::expose).collect::<Vec<_>>())
    }
}

/// A command's wait list, and the place for its event.
pub(crate) struct Events {
    pub(crate) waits: List<Raw>,
    pub(crate) event: Out<Raw>,
}

impl Default for Events {
    fn default() -> Self {
        Self {
            waits: List(0, std::ptr::null()),
            event: Out(std::ptr::null_mut()),
        }
    }
}

impl Events {
    pub(crate) unsafe fn from_c(count: u32, waits: *const Raw, event: *mut Raw) -> Self {
        Self {
            waits: List(count, waits),
            event: Out(event),
        }
    }

    pub(crate) fn order(&self, queue: &Queue, kind: u32, blocking: u32) -> Outcome<Order> {
        require(
            queue.bits & cl::CL_QUEUE_ON_DEVICE == 0,
            cl::CL_INVALID_COMMAND_QUEUE,
        )?;
        let wait = |handle: &Raw| {
            let event =
                core::find::<Event, _>(*handle).map_err(|_| cl::CL_INVALID_EVENT_WAIT_LIST)?;
            event.context.same(&queue.context).map(|()| event)
        };
        let waits = self
            .waits
            .get(cl::CL_INVALID_EVENT_WAIT_LIST)?
            .iter()
            .map(wait)
            .collect::<Outcome<_>>()?;
        Ok(Order {
            kind,
            waits,
            wants_event: self.event.is_given(),
            blocking: blocking != 0,
            ..Order::default()
        })
    }

    pub(crate) fn give(&self, event: Option<Arc<Event>>) -> Outcome {
        if let Some(event) = event.filter(|_| self.event.is_given()) {
            self.event.set(core::publish(&event) as Raw);
        }
        Ok(())
    }
}
