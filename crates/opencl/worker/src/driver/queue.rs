//! Queues, their commands, and events.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::Arc;

use ldgpu_opencl_protocol::cl::{self, cl_event, cl_int};
use ldgpu_opencl_protocol::{ByteBuf, Launch, Outcome, Times, require};

use super::{
    Block, Context, Device, Kernel, Memory, check, count, create, fixed, function, handle, pointer,
    query,
};

handle!(Queue, clReleaseCommandQueue);
handle!(Event, clReleaseEvent);

/// A corner in something that holds bytes.
#[derive(Clone, Copy)]
pub(crate) enum Spot<'a> {
    Buffer(&'a Memory, usize),
    Rectangle(&'a Memory, [usize; 3], [usize; 2]),
    Image(&'a Memory, [usize; 3]),
    /// An address that the caller has checked against the context's allocations.
    Svm(usize),
}

/// One command on its way into a queue.
#[derive(Clone, Copy)]
pub(crate) struct Enqueue<'a> {
    pub(crate) queue: &'a Queue,
    pub(crate) waits: &'a [Arc<Event>],
    /// Events cost time, so one is made only on request.
    pub(crate) event: bool,
}

type Queued = Outcome<Option<Arc<Event>>>;

impl Queue {
    /// `properties` are pairs whose values are not pointers.
    pub(crate) fn new(context: &Context, device: &Device, properties: &[u64]) -> Outcome<Self> {
        let (old, terminated) = (
            function!(clCreateCommandQueue),
            [properties, &[0; 2]].concat(),
        );
        // Drivers for OpenCL 1.2 have only the older call.
        let bits = match *properties {
            [] => Some(0),
            [name, bits]
                if name == u64::from(cl::CL_QUEUE_PROPERTIES) && bits < cl::CL_QUEUE_ON_DEVICE =>
            {
                Some(bits)
            }
            _ => None,
        };
        match bits {
            // SAFETY: all arguments are plain values.
            Some(bits) => create(|code| unsafe { old(context.0, device.0, bits, code) }),
            None => {
                let new = function!(clCreateCommandQueueWithProperties);
                // SAFETY: the properties are terminated.
                create(|code| unsafe { new(context.0, device.0, terminated.as_ptr(), code) })
            }
        }
        .map(Self)
    }

    pub(crate) fn make_default(&self, context: &Context, device: &Device) -> Outcome {
        // SAFETY: the handles are live.
        check(unsafe { function!(clSetDefaultDeviceCommandQueue)(context.0, device.0, self.0) })
    }

    pub(crate) fn info(&self, name: u32) -> Outcome<ByteBuf> {
        query(function!(clGetCommandQueueInfo), self.0, name)
    }

    pub(crate) fn flush(&self) -> Outcome {
        // SAFETY: the handle is live.
        check(unsafe { function!(clFlush)(self.0) })
    }

    pub(crate) fn finish(&self) -> Outcome {
        // SAFETY: the handle is live.
        check(unsafe { function!(clFinish)(self.0) })
    }

    pub(crate) fn plainly(&self) -> Enqueue<'_> {
        Enqueue {
            queue: self,
            waits: &[],
            event: false,
        }
    }
}

impl Event {
    /// Returns the command's own error if it failed.
    pub(crate) fn wait(&self) -> Outcome {
        // SAFETY: one live event.
        let waited = check(unsafe { function!(clWaitForEvents)(1, &self.0) });
        let status = self.status()?;
        require(status >= cl::CL_COMPLETE, status).and(waited)
    }

    pub(crate) fn status(&self) -> Outcome<cl_int> {
        fixed(
            function!(clGetEventInfo),
            self.0,
            cl::CL_EVENT_COMMAND_EXECUTION_STATUS,
        )
    }

    pub(crate) fn times(&self) -> Times {
        let time = |name| fixed(function!(clGetEventProfilingInfo), self.0, name);
        [0, 1, 2, 3, 4].map(|step| time(cl::CL_PROFILING_COMMAND_QUEUED + step))
    }
}

impl Enqueue<'_> {
    pub(crate) fn with_event(self) -> Self {
        Self {
            event: true,
            ..self
        }
    }

    /// Runs `call` with the wait list and the place for the event.
    pub(super) fn submit(
        self,
        call: impl FnOnce(u32, *const cl_event, *mut cl_event) -> Outcome<cl_int>,
    ) -> Queued {
        let waits: Vec<_> = self.waits.iter().map(|event| event.0).collect();
        let mut event = null_mut();
        check(call(
            count(&waits)?,
            pointer(&waits),
            if self.event { &mut event } else { null_mut() },
        )?)?;
        require(self.event != event.is_null(), cl::CL_OUT_OF_RESOURCES)?;
        Ok(self.event.then(|| Arc::new(Event(event))))
    }

    pub(crate) fn marker(self) -> Queued {
        self.submit(|n, waits, event| {
            // SAFETY: `submit` passes a live wait list.
            Ok(unsafe { function!(clEnqueueMarkerWithWaitList)(self.queue.0, n, waits, event) })
        })
    }

    pub(crate) fn barrier(self) -> Queued {
        self.submit(|n, waits, event| {
            // SAFETY: `submit` passes a live wait list.
            Ok(unsafe { function!(clEnqueueBarrierWithWaitList)(self.queue.0, n, waits, event) })
        })
    }

    pub(crate) fn launch(self, kernel: &mut Kernel, launch: &Launch) -> Queued {
        require(
            (1..=3).contains(&launch.dimensions),
            cl::CL_INVALID_WORK_DIMENSION,
        )?;
        let [offset, global, local] = [&launch.offset, &launch.global, &launch.local]
            .map(|sizes| sizes.as_ref().map_or(null(), |sizes| sizes.as_ptr()));
        let run = function!(clEnqueueNDRangeKernel);
        self.submit(|n, waits, event| {
            // SAFETY: each list has three entries, and `&mut` keeps the arguments still.
            Ok(unsafe {
                run(
                    self.queue.0,
                    kernel.0,
                    launch.dimensions,
                    offset,
                    global,
                    local,
                    n,
                    waits,
                    event,
                )
            })
        })
    }

    pub(crate) fn migrate(self, memories: &[&Memory], flags: u64) -> Queued {
        let memories: Vec<_> = memories.iter().map(|memory| memory.0).collect();
        let (migrate, total) = (function!(clEnqueueMigrateMemObjects), count(&memories)?);
        self.submit(|n, waits, event| {
            // SAFETY: the list has the stated length.
            Ok(unsafe {
                migrate(
                    self.queue.0,
                    total,
                    pointer(&memories),
                    flags,
                    n,
                    waits,
                    event,
                )
            })
        })
    }

    /// Reads `region` into `block`, which has its size and is left alone until the event is done.
    pub(crate) fn read(self, from: Spot, region: [usize; 3], block: &Block) -> Queued {
        let (queue, host, sides, zero) = (self.queue.0, block.start(), region.as_ptr(), [0; 3]);
        // SAFETY: the block holds the region with no padding, and outlives the command.
        self.with_event().submit(|n, waits, event| unsafe {
            Ok(match from {
                Spot::Buffer(memory, offset) => function!(clEnqueueReadBuffer)(
                    queue, memory.0, 0, offset, region[0], host, n, waits, event,
                ),
                Spot::Rectangle(memory, origin, [row, slice]) => {
                    function!(clEnqueueReadBufferRect)(
                        queue,
                        memory.0,
                        0,
                        origin.as_ptr(),
                        zero.as_ptr(),
                        sides,
                        row,
                        slice,
                        0,
                        0,
                        host,
                        n,
                        waits,
                        event,
                    )
                }
                Spot::Image(memory, origin) => function!(clEnqueueReadImage)(
                    queue,
                    memory.0,
                    0,
                    origin.as_ptr(),
                    sides,
                    0,
                    0,
                    host,
                    n,
                    waits,
                    event,
                ),
                Spot::Svm(address) => function!(clEnqueueSVMMemcpy)(
                    queue,
                    0,
                    host,
                    address as _,
                    region[0],
                    n,
                    waits,
                    event,
                ),
            })
        })
    }

    /// Writes `region` from `block`, which has its size and is left alone until the event is done.
    pub(crate) fn write(self, to: Spot, region: [usize; 3], block: &Block) -> Queued {
        let (queue, host, sides, zero) = (self.queue.0, block.start(), region.as_ptr(), [0; 3]);
        // SAFETY: the block holds the region with no padding, and outlives the command.
        self.with_event().submit(|n, waits, event| unsafe {
            Ok(match to {
                Spot::Buffer(memory, offset) => function!(clEnqueueWriteBuffer)(
                    queue, memory.0, 0, offset, region[0], host, n, waits, event,
                ),
                Spot::Rectangle(memory, origin, [row, slice]) => {
                    function!(clEnqueueWriteBufferRect)(
                        queue,
                        memory.0,
                        0,
                        origin.as_ptr(),
                        zero.as_ptr(),
                        sides,
                        row,
                        slice,
                        0,
                        0,
                        host,
                        n,
                        waits,
                        event,
                    )
                }
                Spot::Image(memory, origin) => function!(clEnqueueWriteImage)(
                    queue,
                    memory.0,
                    0,
                    origin.as_ptr(),
                    sides,
                    0,
                    0,
                    host,
                    n,
                    waits,
                    event,
                ),
                Spot::Svm(address) => function!(clEnqueueSVMMemcpy)(
                    queue,
                    0,
                    address as _,
                    host,
                    region[0],
                    n,
                    waits,
                    event,
                ),
            })
        })
    }

    pub(crate) fn copy(self, from: Spot, to: Spot, region: [usize; 3]) -> Queued {
        let (queue, sides) = (self.queue.0, region.as_ptr());
        // SAFETY: origins and the region have three entries; the driver checks them against the objects.
        self.submit(|n, waits, event| unsafe {
            Ok(match (from, to) {
                (Spot::Buffer(from, start), Spot::Buffer(to, end)) => {
                    function!(clEnqueueCopyBuffer)(
                        queue, from.0, to.0, start, end, region[0], n, waits, event,
                    )
                }
                (Spot::Rectangle(from, start, [a, b]), Spot::Rectangle(to, end, [c, d])) => {
                    function!(clEnqueueCopyBufferRect)(
                        queue,
                        from.0,
                        to.0,
                        start.as_ptr(),
                        end.as_ptr(),
                        sides,
                        a,
                        b,
                        c,
                        d,
                        n,
                        waits,
                        event,
                    )
                }
                (Spot::Image(from, start), Spot::Image(to, end)) => function!(clEnqueueCopyImage)(
                    queue,
                    from.0,
                    to.0,
                    start.as_ptr(),
                    end.as_ptr(),
                    sides,
                    n,
                    waits,
                    event,
                ),
                (Spot::Image(from, start), Spot::Buffer(to, end)) => {
                    function!(clEnqueueCopyImageToBuffer)(
                        queue,
                        from.0,
                        to.0,
                        start.as_ptr(),
                        sides,
                        end,
                        n,
                        waits,
                        event,
                    )
                }
                (Spot::Buffer(from, start), Spot::Image(to, end)) => {
                    function!(clEnqueueCopyBufferToImage)(
                        queue,
                        from.0,
                        to.0,
                        start,
                        end.as_ptr(),
                        sides,
                        n,
                        waits,
                        event,
                    )
                }
                (Spot::Svm(from), Spot::Svm(to)) => function!(clEnqueueSVMMemcpy)(
                    queue, 0, to as _, from as _, region[0], n, waits, event,
                ),
                _ => cl::CL_INVALID_VALUE,
            })
        })
    }

    pub(crate) fn fill(self, to: Spot, region: [usize; 3], pattern: &[u8]) -> Queued {
        // Drivers read a pattern as its type, so it is aligned for the widest.
        #[repr(align(128))]
        struct Aligned([u8; 128]);
        let mut aligned = Aligned([0; 128]);
        aligned
            .0
            .get_mut(..pattern.len())
            .ok_or(cl::CL_INVALID_VALUE)?
            .copy_from_slice(pattern);
        let (queue, bytes, size) = (self.queue.0, aligned.0.as_ptr().cast(), pattern.len());
        // SAFETY: the pattern has the stated size and is longer than any colour; the driver copies it.
        self.submit(|n, waits, event| unsafe {
            Ok(match to {
                Spot::Buffer(memory, offset) => function!(clEnqueueFillBuffer)(
                    queue, memory.0, bytes, size, offset, region[0], n, waits, event,
                ),
                Spot::Image(memory, origin) => function!(clEnqueueFillImage)(
                    queue,
                    memory.0,
                    bytes,
                    origin.as_ptr(),
                    region.as_ptr(),
                    n,
                    waits,
                    event,
                ),
                Spot::Svm(address) => function!(clEnqueueSVMMemFill)(
                    queue,
                    address as _,
                    bytes,
                    size,
                    region[0],
                    n,
                    waits,
                    event,
                ),
                Spot::Rectangle(..) => cl::CL_INVALID_VALUE,
            })
        })
    }
}
