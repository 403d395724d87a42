//! The objects that the client has named. An id whose creation failed stays failed.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    Budget, Charge, ContextId, DeviceId, FunctionId, MemoryId, OBJECT_LIMIT, Object, Outcome,
    ProgramId, QueueId, SVM_PAGE, SamplerId, cl, require,
};
use rustc_hash::FxHashMap;

use crate::driver::{self, Device, Event, Platform, Sampler, Spot, Staging};
use crate::memory::{Memory, zeros};
use crate::programs::{Function, Program};
use crate::reports::Line;
use crate::transfers::Transfer;

pub(crate) type Devices = Vec<(DeviceId, Arc<Device>)>;

pub(crate) fn plain(devices: &Devices) -> Vec<&Device> {
    devices.iter().map(|(_, device)| &**device).collect()
}

/// The objects of one kind. `INVALID` is the error for an id that is not there.
pub(crate) struct Table<Id, T, const INVALID: i32>(FxHashMap<Id, Outcome<Arc<T>>>);

impl<Id, T, const INVALID: i32> Default for Table<Id, T, INVALID> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Id: Hash + Eq, T, const INVALID: i32> Table<Id, T, INVALID> {
    pub(crate) fn get(&self, id: Id) -> Outcome<&Arc<T>> {
        self.0
            .get(&id)
            .ok_or(INVALID)?
            .as_ref()
            .map_err(|code| *code)
    }

    /// Keeps the object or its failure, and returns which it was.
    pub(crate) fn put(&mut self, id: Id, object: Outcome<Arc<T>>) -> Outcome {
        let outcome = object.as_ref().map(drop).map_err(|code| *code);
        self.0.insert(id, object);
        outcome
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.0.values().flatten()
    }
}

#[derive(Default)]
pub(crate) struct Objects {
    pub(crate) devices: Table<DeviceId, Device, { cl::CL_INVALID_DEVICE }>,
    pub(crate) contexts: Table<ContextId, Context, { cl::CL_INVALID_CONTEXT }>,
    pub(crate) queues: Table<QueueId, Queue, { cl::CL_INVALID_COMMAND_QUEUE }>,
    pub(crate) memories: Table<MemoryId, Memory, { cl::CL_INVALID_MEM_OBJECT }>,
    pub(crate) samplers: Table<SamplerId, Sampler, { cl::CL_INVALID_SAMPLER }>,
    pub(crate) programs: Table<ProgramId, Program, { cl::CL_INVALID_PROGRAM }>,
    /// The queues that have had commands since they were last flushed.
    pub(crate) touched: Vec<Arc<Queue>>,
    /// The bytes of the memory objects that have been released since the last command.
    pub(crate) released: usize,
    /// The transfer that the next command has to wait for.
    pub(crate) leader: Option<Arc<Transfer>>,
}

impl Objects {
    pub(crate) fn devices(&self, ids: &[DeviceId]) -> Outcome<Devices> {
        ids.iter()
            .map(|id| Ok((*id, self.devices.get(*id)?.clone())))
            .collect()
    }

    pub(crate) fn function(&self, id: FunctionId) -> Outcome<Arc<Function>> {
        self.programs.get(id.program)?.function(id.index)
    }

    pub(crate) fn touch(&mut self, queue: &Arc<Queue>) {
        if !self
            .touched
            .iter()
            .rev()
            .any(|touched| Arc::ptr_eq(touched, queue))
        {
            self.touched.push(queue.clone());
        }
    }

    pub(crate) fn release(&mut self, object: Object) {
        match object {
            Object::Device(id) => drop(self.devices.0.remove(&id)),
            Object::Context(id) => drop(self.contexts.0.remove(&id)),
            Object::Memory(id) => {
                if let Some(Ok(memory)) = self.memories.0.remove(&id) {
                    self.released = self.released.saturating_add(memory.bytes);
                }
            }
            Object::Sampler(id) => drop(self.samplers.0.remove(&id)),
            Object::Program(id) => drop(self.programs.0.remove(&id)),
            Object::Queue(id) => {
                if let Some(Ok(queue)) = self.queues.0.remove(&id) {
                    // Its staging memory has to outlive its commands.
                    queue.line.hurry();
                    self.touch(&queue);
                }
            }
        }
    }

    pub(crate) fn are_too_many(&self) -> bool {
        let others = self.devices.0.len() + self.contexts.0.len() + self.queues.0.len();
        others + self.memories.0.len() + self.samplers.0.len() + self.programs.0.len()
            > OBJECT_LIMIT
    }
}

pub(crate) struct Context {
    pub(crate) id: ContextId,
    /// Each queue's latest early write, which commands of other queues must follow.
    pub(crate) fences: Mutex<Vec<(QueueId, Arc<Event>)>>,
    svm: Mutex<BTreeMap<usize, SvmAllocation>>,
    pub(crate) staging: Arc<Staging>,
    pub(crate) devices: Devices,
}

struct SvmAllocation {
    size: usize,
    /// The driver's own address, which may lie before the client's.
    base: usize,
    _charge: Charge,
}

impl Context {
    pub(crate) fn new(
        id: ContextId,
        platform: &Platform,
        devices: Devices,
        properties: &[isize],
    ) -> Outcome<Self> {
        let context = driver::Context::new(id, platform, &plain(&devices), properties)?;
        let (_, first) = devices.first().ok_or(cl::CL_INVALID_VALUE)?;
        let queue = driver::Queue::new(&context, first, &[])?;
        let kind: u64 =
            driver::facts([cl::CL_DEVICE_TYPE], |name| first.info(name)).value(cl::CL_DEVICE_TYPE);
        let staging = Staging::new(context, queue, kind & cl::CL_DEVICE_TYPE_CPU == 0);
        Ok(Self {
            id,
            fences: Mutex::default(),
            svm: Mutex::default(),
            staging,
            devices,
        })
    }

    /// The client maps whole pages at the same addresses, so no two allocations may share one.
    pub(crate) fn allocate_svm(
        &self,
        flags: u64,
        size: usize,
        alignment: u32,
        budget: &'static Budget,
    ) -> Outcome<usize> {
        let (context, _charge) = (&self.staging.context, budget.charge(size)?);
        let mut base = context.allocate_svm(flags, size, alignment)?;
        if !base.is_multiple_of(SVM_PAGE) {
            context.free_svm(base)?;
            base = context.allocate_svm(
                flags,
                size.next_multiple_of(SVM_PAGE) + SVM_PAGE,
                alignment,
            )?;
        }
        let address = base.next_multiple_of(SVM_PAGE);
        // Kernels can reach it without naming it, so there is no first use to wait for.
        let zeroed =
            self.staging
                .queue
                .plainly()
                .fill(Spot::Svm(address), [size, 1, 1], zeros(size));
        if let Err(code) = zeroed.and_then(|_| self.staging.queue.finish()) {
            context.free_svm(base)?;
            return Err(code);
        }
        lock(&self.svm).insert(
            address,
            SvmAllocation {
                size,
                base,
                _charge,
            },
        );
        Ok(address)
    }

    pub(crate) fn free_svm(&self, address: usize) -> Outcome {
        let allocation = lock(&self.svm)
            .remove(&address)
            .ok_or(cl::CL_INVALID_VALUE)?;
        // The program believes that all before an early write has finished.
        for (_, fence) in lock(&self.fences).drain(..) {
            let _ = fence.wait();
        }
        self.staging.context.free_svm(allocation.base)
    }

    pub(crate) fn check_svm(&self, address: usize, size: usize) -> Outcome {
        let svm = lock(&self.svm);
        let (start, allocation) = svm
            .range(..=address)
            .next_back()
            .ok_or(cl::CL_INVALID_VALUE)?;
        require(
            (address - start).saturating_add(size) <= allocation.size,
            cl::CL_INVALID_VALUE,
        )
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        for allocation in lock(&self.svm).values() {
            let _ = self.staging.context.free_svm(allocation.base);
        }
    }
}

pub(crate) struct Queue {
    pub(crate) id: QueueId,
    pub(crate) handle: driver::Queue,
    pub(crate) in_order: bool,
    pub(crate) profiling: bool,
    pub(crate) line: Line,
    pub(crate) device: Arc<Device>,
    pub(crate) context: Arc<Context>,
}

impl Queue {
    pub(crate) fn new(
        id: QueueId,
        context: Arc<Context>,
        device: Arc<Device>,
        properties: &[u64],
    ) -> Outcome<Self> {
        let handle = driver::Queue::new(&context.staging.context, &device, properties)?;
        let bits: u64 = driver::facts([cl::CL_QUEUE_PROPERTIES], |name| handle.info(name))
            .value(cl::CL_QUEUE_PROPERTIES);
        Ok(Self {
            id,
            handle,
            in_order: bits & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            profiling: bits & cl::CL_QUEUE_PROFILING_ENABLE != 0,
            line: Line::default(),
            device,
            context,
        })
    }
}
