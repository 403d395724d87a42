//! Lets a transfer use a buffer that is in host memory where it lies, with no staging.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{Outcome, cl};
use ldgpu_stream::Source;

use super::{Block, Enqueue, Event, Memory, Queue, Staging, function};

/// Part of a buffer, mapped for reading or for writing. It is used only while that buffer lives.
pub(crate) struct Mapping {
    start: usize,
    length: usize,
    loans: Mutex<Vec<Weak<Loan>>>,
    pub(crate) event: Arc<Event>,
}

/// A chunk that a lane may have to send again, even after the mapping is closed.
struct Loan(Mutex<Held>);

enum Held {
    /// An address and a length.
    Mapped(usize, usize),
    Copied(Outcome<Block>),
}

impl Mapping {
    /// Returns once the command has run.
    pub(crate) fn new(
        command: Enqueue,
        buffer: &Memory,
        offset: usize,
        length: usize,
        reads: bool,
    ) -> Outcome<Self> {
        let (map, queue, mut start) = (function!(clEnqueueMapBuffer), command.queue.0, 0);
        let access = match reads {
            true => cl::CL_MAP_READ,
            false => cl::CL_MAP_WRITE_INVALIDATE_REGION,
        };
        let event = command.with_event().submit(|n, waits, event| {
            let mut code = cl::CL_SUCCESS;
            // SAFETY: `submit` passes a live wait list, and the driver checks the range.
            start = unsafe {
                map(
                    queue, buffer.0, 0, access, offset, length, n, waits, event, &mut code,
                )
            } as usize;
            Ok(code)
        })?;
        let event = event.ok_or(cl::CL_OUT_OF_RESOURCES)?;
        event.wait().map(|()| Self {
            start,
            length,
            loans: Mutex::default(),
            event,
        })
    }

    /// Lets `fill` write a range that no other call is given.
    pub(crate) fn write<T>(&self, range: Range<usize>, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        // SAFETY: the range is mapped, and is this call's alone.
        fill(unsafe { std::slice::from_raw_parts_mut(self.address(&range) as _, range.len()) })
    }

    /// The bytes of `range`, for as long as a lane keeps them.
    pub(crate) fn read(&self, range: Range<usize>) -> Arc<dyn Source> {
        let held = Held::Mapped(self.address(&range), range.len());
        let (loan, mut loans) = (Arc::new(Loan(Mutex::new(held))), lock(&self.loans));
        loans.retain(|loan| loan.strong_count() > 0);
        loans.push(Arc::downgrade(&loan));
        loan
    }

    fn address(&self, range: &Range<usize>) -> usize {
        assert!(range.end <= self.length, "a chunk lies within its transfer");
        self.start + range.start
    }

    /// Unmaps it, after the last write or read. What lanes still keep moves to `staging`.
    pub(crate) fn close(
        &self,
        staging: &Arc<Staging>,
        queue: &Queue,
        buffer: &Memory,
    ) -> Outcome<Arc<Event>> {
        for loan in lock(&self.loans).iter().filter_map(Weak::upgrade) {
            let mut held = lock(&loan.0);
            let copy = |bytes: &[u8]| {
                let mut block = staging.take(bytes.len())?;
                block.copy_from_slice(bytes);
                Ok(block)
            };
            *held = Held::Copied(held.bytes().and_then(copy));
        }
        let unmap = function!(clEnqueueUnmapMemObject);
        let event = queue.plainly().with_event().submit(|n, waits, event| {
            // SAFETY: the address came from this buffer's map.
            Ok(unsafe { unmap(queue.0, buffer.0, self.start as _, n, waits, event) })
        })?;
        event.ok_or(cl::CL_OUT_OF_RESOURCES)
    }
}

impl Held {
    fn bytes(&self) -> Outcome<&[u8]> {
        match self {
            Self::Mapped(start, length) => {
                // SAFETY: `close` replaces this before it unmaps.
                Ok(unsafe { std::slice::from_raw_parts(*start as _, *length) })
            }
            Self::Copied(block) => block.as_deref().map_err(|code| *code),
        }
    }
}

impl Source for Loan {
    fn lend(&self, range: Range<usize>, take: &mut dyn FnMut(&[u8])) -> bool {
        let held = lock(&self.0);
        let bytes = held.bytes().ok().and_then(|bytes| bytes.get(range));
        bytes.map(take).is_some()
    }
}
