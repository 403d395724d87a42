//! Lets a transfer write straight into a buffer that is in host memory.

use std::ops::Range;
use std::sync::Arc;

use ldgpu_opencl_protocol::{Outcome, cl};

use super::{Enqueue, Event, Memory, Queue, function};

/// Part of a buffer, mapped for writing. It is used only while that buffer lives.
pub(crate) struct Mapping {
    start: usize,
    length: usize,
    pub(crate) event: Arc<Event>,
}

impl Mapping {
    /// Returns once the command has run.
    pub(crate) fn new(
        command: Enqueue,
        buffer: &Memory,
        offset: usize,
        length: usize,
    ) -> Outcome<Self> {
        let (map, queue, mut start) = (function!(clEnqueueMapBuffer), command.queue.0, 0);
        let event = command.with_event().submit(|n, waits, event| {
            let (access, mut code) = (cl::CL_MAP_WRITE_INVALIDATE_REGION, cl::CL_SUCCESS);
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
            event,
        })
    }

    /// Lets `fill` write a range that no other call is given.
    pub(crate) fn write<T>(&self, range: Range<usize>, fill: impl FnOnce(&mut [u8]) -> T) -> T {
        assert!(range.end <= self.length, "a chunk lies within its transfer");
        // SAFETY: the range is mapped, and is this call's alone.
        fill(unsafe {
            std::slice::from_raw_parts_mut((self.start + range.start) as *mut u8, range.len())
        })
    }

    /// Unmaps it, once every write is done.
    pub(crate) fn close(&self, queue: &Queue, buffer: &Memory) -> Outcome<Arc<Event>> {
        let unmap = function!(clEnqueueUnmapMemObject);
        let event = queue.plainly().with_event().submit(|n, waits, event| {
            // SAFETY: the address came from this buffer's map.
            Ok(unsafe { unmap(queue.0, buffer.0, self.start as _, n, waits, event) })
        })?;
        event.ok_or(cl::CL_OUT_OF_RESOURCES)
    }
}
