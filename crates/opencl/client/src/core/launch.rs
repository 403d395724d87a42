//! Launches. One that keeps to the specification's rules goes without a reply. For any other the
//! driver is asked, since drivers allow more than they report, and its consent is remembered.

use std::sync::Arc;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{Argument, DeviceId, Facts, Launch, Operation, Outcome, cl, require};

use super::kernel::Function;
use super::{Device, Event, Kernel, Order, Queue, Work};
use crate::host::Process;

/// The sizes of a launch. Unused dimensions are one, and have no offset.
pub(crate) struct Range {
    pub(crate) dimensions: u32,
    pub(crate) offset: Option<[usize; 3]>,
    pub(crate) global: Option<[usize; 3]>,
    pub(crate) local: Option<[usize; 3]>,
}

/// All that a driver's verdict on an unusual launch can depend on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Doubt {
    device: DeviceId,
    local: Option<[usize; 3]>,
    local_memory: usize,
    empty: bool,
    uneven: bool,
}

impl Function {
    /// Its work-group facts, if it has been built for `device`.
    pub(super) fn on(&self, device: &Device) -> Option<&Facts> {
        let own = self
            .described
            .devices
            .iter()
            .find(|(id, _)| *id == device.id)
            .map(|(_, facts)| facts);
        own.or_else(|| self.on(&device.parent.as_ref()?.0))
    }
}

impl Kernel {
    pub(crate) fn launch(
        &self,
        queue: &Arc<Queue>,
        mut order: Order,
        range: &Range,
    ) -> Outcome<Option<Arc<Event>>> {
        self.program.context.same(&queue.context)?;
        let settings = lock(&self.settings);
        let (mut arguments, mut local_memory) =
            (Vec::with_capacity(settings.arguments.len()), 0usize);
        order.keep.reserve(settings.arguments.len() + 2);
        for setting in &settings.arguments {
            let (argument, used) = setting.as_ref().ok_or(cl::CL_INVALID_KERNEL_ARGS)?;
            if let Some(used) = used {
                order
                    .keep
                    .push(used.upgrade().ok_or(cl::CL_INVALID_MEM_OBJECT)?);
            }
            if let Argument::Local(size) = argument {
                local_memory = local_memory.saturating_add(*size);
            }
            arguments.push(argument.clone());
        }
        let Range {
            dimensions,
            offset,
            global,
            local,
        } = *range;
        let launch = Launch {
            function: self.function.id,
            arguments,
            indirect: settings.indirect.clone(),
            dimensions,
            offset,
            global,
            local,
        };
        drop(settings);
        let sides = global.unwrap_or_default();
        let reaches = |side: usize| {
            sides[side]
                .checked_add(offset.unwrap_or_default()[side])
                .is_some()
        };
        require((0..3).all(reaches), cl::CL_INVALID_GLOBAL_OFFSET)?;
        let doubt = Doubt {
            device: queue.device.id,
            local,
            local_memory,
            empty: sides.contains(&0),
            uneven: local
                .is_some_and(|local| (0..3).any(|side| !sides[side].is_multiple_of(local[side]))),
        };
        order.doubt = doubt
            .verdict(&self.function, &queue.device)
            .filter(|_| self.function.launches.recall(&doubt).is_none());
        order.observable = self.function.prints;
        order.kernel =
            (Process::current().trace.is_on()).then(|| self.function.described.name.clone());
        // While its function is held, the program cannot be built again.
        order
            .keep
            .extend([self.program.clone() as _, self.function.clone() as _]);
        let queued = queue.enqueue(order, Work::Device(Operation::Launch(launch)))?;
        if queued.confirmed {
            self.function.launches.remember(doubt, ());
        }
        Ok(queued.event)
    }
}

impl Doubt {
    /// `None` for a launch that is plainly right. Otherwise the error that every driver would give,
    /// or success where some allow it.
    fn verdict(&self, function: &Function, device: &Device) -> Option<Outcome> {
        let Some((facts, most)) = function
            .on(device)
            .map(|facts| (facts, facts.value::<usize>(cl::CL_KERNEL_WORK_GROUP_SIZE)))
            .filter(|(_, most)| *most > 0)
        else {
            return Some(Ok(()));
        };
        let required: [usize; 3] = facts.value(cl::CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
        let local_memory = self
            .local_memory
            .saturating_add(facts.value(cl::CL_KERNEL_LOCAL_MEM_SIZE));
        let mut unusual =
            self.empty || self.uneven || local_memory > device.size(cl::CL_DEVICE_LOCAL_MEM_SIZE);
        let Some(local) = self.local else {
            return (unusual || required != [0; 3]).then_some(Ok(()));
        };
        let items = local.into_iter().fold(1, usize::saturating_mul);
        let limits: [usize; 3] = device.facts.value(cl::CL_DEVICE_MAX_WORK_ITEM_SIZES);
        if (0..3).any(|side| local[side] > limits[side]) {
            return Some(Err(cl::CL_INVALID_WORK_ITEM_SIZE));
        }
        let may_be_uneven = || {
            device.has(cl::CL_DEVICE_NON_UNIFORM_WORK_GROUP_SUPPORT)
                || device
                    .facts
                    .text(cl::CL_DEVICE_VERSION)
                    .starts_with("OpenCL 2")
        };
        if required != [0; 3] && required != local
            || items > device.size(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE)
            || self.uneven && !may_be_uneven()
        {
            return Some(Err(cl::CL_INVALID_WORK_GROUP_SIZE));
        }
        unusual |= items > most;
        unusual.then_some(Ok(()))
    }
}
