//! Memory through which transfers pass. For a GPU it is pinned, which makes copies several times
//! faster and keeps them from blocking behind a running kernel.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{CHUNK, Outcome, cl};
use ldgpu_stream::Source;

use super::{Context, Event, Memory, Queue, create, function};

/// Blocks come in these sizes, cut from slabs of one chunk.
const SIZES: [usize; 4] = [CHUNK >> 9, CHUNK >> 6, CHUNK >> 3, CHUNK];

/// One context's staging memory.
pub(crate) struct Staging {
    pub(crate) context: Context,
    /// A queue that no client's command enters, so that it never waits for one.
    pub(crate) queue: Queue,
    /// The device is not a CPU.
    pub(crate) pinned: bool,
    store: Mutex<Store>,
}

#[derive(Default)]
struct Store {
    free: [Vec<usize>; SIZES.len()],
    pinned: Vec<(Memory, usize)>,
    ordinary: Vec<Vec<u8>>,
}

/// Bytes that return to their pool when dropped.
pub(crate) struct Block {
    pool: Arc<Staging>,
    start: usize,
    length: usize,
    class: usize,
}

impl Staging {
    pub(crate) fn new(context: Context, queue: Queue, pinned: bool) -> Arc<Self> {
        Arc::new(Self {
            context,
            queue,
            pinned,
            store: Mutex::default(),
        })
    }

    /// Waits for a command of this context. NVIDIA's driver marks a faulted kernel complete, and
    /// then fails every other call, so on a GPU one more call confirms the verdict.
    pub(crate) fn wait(&self, event: &Event) -> Outcome {
        event.wait()?;
        if self.pinned {
            self.queue.finish()
        } else {
            Ok(())
        }
    }

    pub(crate) fn take(self: &Arc<Self>, length: usize) -> Outcome<Block> {
        let class = SIZES
            .iter()
            .position(|size| length <= *size)
            .ok_or(cl::CL_INVALID_VALUE)?;
        let mut store = lock(&self.store);
        if store.free[class].is_empty() {
            let slab = self.grow(&mut store)?;
            store.free[class].extend((slab..slab + CHUNK).step_by(SIZES[class]).rev());
        }
        let start = store.free[class].pop().ok_or(cl::CL_OUT_OF_HOST_MEMORY)?;
        Ok(Block {
            pool: self.clone(),
            start,
            length,
            class,
        })
    }

    fn grow(&self, store: &mut Store) -> Outcome<usize> {
        if !self.pinned {
            // Drivers for CPUs may read host memory as vectors of the widest type.
            let mut slab = vec![0u8; CHUNK + 128];
            let start = (slab.as_mut_ptr() as usize).next_multiple_of(128);
            store.ordinary.push(slab);
            return Ok(start);
        }
        let (make, map) = (function!(clCreateBuffer), function!(clEnqueueMapBuffer));
        let access = cl::CL_MAP_READ | cl::CL_MAP_WRITE;
        // SAFETY: there is no host pointer.
        let buffer = Memory(create(|code| unsafe {
            make(
                self.context.0,
                cl::CL_MEM_ALLOC_HOST_PTR,
                CHUNK,
                null_mut(),
                code,
            )
        })?);
        // SAFETY: the map blocks, and has no wait list.
        let start = create(|code| unsafe {
            map(
                self.queue.0,
                buffer.0,
                1,
                access,
                0,
                CHUNK,
                0,
                null(),
                null_mut(),
                code,
            )
        })?;
        // SAFETY: the mapping has this size. It may hold what another process left on the device.
        unsafe { start.cast::<u8>().write_bytes(0, CHUNK) };
        store.pinned.push((buffer, start as usize));
        Ok(start as usize)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let unmap = || {
            for (buffer, start) in &lock(&self.store).pinned {
                // SAFETY: every block holds the pool, so none is left.
                unsafe {
                    function!(clEnqueueUnmapMemObject)(
                        self.queue.0,
                        buffer.0,
                        *start as _,
                        0,
                        null(),
                        null_mut(),
                    )
                };
            }
            self.queue.finish()
        };
        let _ = unmap();
    }
}

impl Block {
    pub(super) fn start(&self) -> *mut c_void {
        self.start as _
    }

    /// The memory that it keeps from other use.
    pub(crate) fn weight(&self) -> usize {
        SIZES[self.class]
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the range is initialised, is this block's alone, and lives as long as the pool.
        unsafe { std::slice::from_raw_parts(self.start().cast(), self.length) }
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start().cast(), self.length) }
    }
}

impl Source for Block {
    fn lend(&self, range: Range<usize>, take: &mut dyn FnMut(&[u8])) -> bool {
        self.get(range).map(take).is_some()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&self.pool.store).free[self.class].push(self.start);
    }
}
