//! A session's share of device memory. The worker enforces it, and the client counts too, so that its
//! errors are immediate.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{Outcome, cl};

/// The device memory that a session holds, and may hold.
pub struct Budget {
    used: AtomicUsize,
    limit: usize,
}

/// Bytes that go back to the budget when this is dropped.
pub struct Charge(&'static Budget, usize);

impl Budget {
    /// With no limit, every charge fits.
    pub fn new(limit: Option<usize>) -> Self {
        Self {
            used: AtomicUsize::new(0),
            limit: limit.unwrap_or(usize::MAX),
        }
    }

    /// The sum of the charges.
    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    /// The most that the charges may come to.
    pub fn limit(&self) -> Option<usize> {
        Some(self.limit).filter(|limit| *limit < usize::MAX)
    }

    /// Takes `bytes`, if they are left.
    pub fn charge(&'static self, bytes: usize) -> Outcome<Charge> {
        let taken = self
            .used
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| {
                used.checked_add(bytes).filter(|used| *used <= self.limit)
            });
        taken
            .map(|_| Charge(self, bytes))
            .map_err(|_| cl::CL_MEM_OBJECT_ALLOCATION_FAILURE)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.used.fetch_sub(self.1, Ordering::Relaxed);
    }
}
