//! A session's share of device memory. The worker enforces it, and the client counts too, so that its
//! errors are immediate.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Outcome, cl};

/// The device memory that a session may still take.
pub struct Budget(AtomicUsize);

/// Bytes that go back to the budget when this is dropped.
pub struct Charge(&'static Budget, usize);

impl Budget {
    /// With no limit, every charge fits.
    pub fn new(limit: Option<usize>) -> Self {
        Self(AtomicUsize::new(limit.unwrap_or(usize::MAX)))
    }

    /// Takes `bytes`, if they are left.
    pub fn charge(&'static self, bytes: usize) -> Outcome<Charge> {
        let taken = self
            .0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(bytes)
            });
        taken
            .map(|_| Charge(self, bytes))
            .map_err(|_| cl::CL_MEM_OBJECT_ALLOCATION_FAILURE)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_add(self.1, Ordering::Relaxed);
    }
}
