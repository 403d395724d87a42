//! Shared virtual memory.

use std::ffi::c_void;
use std::sync::Arc;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Area, Operation, Outcome, Target, cl, require};

use super::buffer::checked_pattern;
use super::c::{self, Bytes, Events, List, Raw};
use super::memory::{check_migration, on_device};
use crate::core::{self, Context, Queue, Work, find};
use crate::host::{Layout, Span};

type Free = Option<unsafe extern "C" fn(Raw, u32, *mut Raw, Raw)>;

#[entry(clSVMAlloc)]
fn allocate(context: Raw, flags: u64, size: usize, alignment: u32) -> Raw {
    let context = find::<Context, _>(context)
        .ok()
        .filter(|context| context.most(cl::CL_DEVICE_SVM_CAPABILITIES) != 0);
    context
        .and_then(|context| context.allocate_svm(flags, size, alignment).ok())
        .unwrap_or(0) as Raw
}

#[entry(clSVMFree)]
fn free(context: Raw, address: Raw) {
    if let Ok(context) = find::<Context, _>(context) {
        context.free_svm(address as usize);
    }
}

fn svm_queue(queue: Raw) -> Outcome<Arc<Queue>> {
    find::<Queue, _>(queue).and_then(|queue| queue.check_svm().map(|()| queue))
}

#[entry(clEnqueueSVMFree)]
unsafe fn enqueue_free(
    queue: Raw,
    count: u32,
    addresses: *mut Raw,
    function: Free,
    data: Raw,
    events: Events,
) -> Outcome {
    let queue = svm_queue(queue)?;
    // SAFETY: the list is null or has `count` entries.
    let addresses = unsafe { List::from_c(count, addresses) };
    let mut addresses: Vec<_> = addresses
        .get(cl::CL_INVALID_VALUE)?
        .iter()
        .map(|address| *address as usize)
        .collect();
    let (owner, data) = (queue.clone(), data as usize);
    let run = move || match function {
        // SAFETY: the program gave this function and its data for this purpose.
        Some(function) => unsafe {
            function(
                core::address(&*owner) as Raw,
                count,
                addresses.as_mut_ptr().cast(),
                data as Raw,
            )
        },
        None => addresses
            .into_iter()
            .for_each(|address| owner.context.free_svm(address)),
    };
    events.give(
        queue
            .enqueue_on_host(
                events.order(&queue, cl::CL_COMMAND_SVM_FREE, 0)?,
                Box::new(run),
            )?
            .event,
    )
}

/// One side of a command: on the device if it is in shared memory that is not mapped, and otherwise the program's own.
///
/// # Safety
/// `address` is null, in shared memory, or valid for `size` bytes until the command has ended.
unsafe fn side(queue: &Queue, address: *const c_void, size: usize) -> Outcome<Result<Area, Span>> {
    require(!address.is_null(), cl::CL_INVALID_VALUE)?;
    Ok(
        match queue
            .context
            .svm_on_device(address as usize, size)
            .transpose()?
        {
            Some(_) => Ok(Area::line(Target::Svm, address as usize, size)),
            // SAFETY: the caller's promise.
            None => Err(unsafe { Span::lent(address as usize, size) }),
        },
    )
}

#[entry(clEnqueueSVMMemcpy)]
unsafe fn copy(
    queue: Raw,
    blocking: u32,
    to: Raw,
    from: *const c_void,
    size: usize,
    events: Events,
) -> Outcome {
    let queue = svm_queue(queue)?;
    // SAFETY: both pointers have the size of the copy.
    let sides = unsafe { (side(&queue, from, size)?, side(&queue, to, size)?) };
    require(
        (to as usize).abs_diff(from as usize) >= size,
        cl::CL_MEM_COPY_OVERLAP,
    )?;
    let order = events.order(&queue, cl::CL_COMMAND_SVM_MEMCPY, blocking)?;
    let work = match sides {
        _ if size == 0 => Work::Device(Operation::Marker),
        (Ok(from), Ok(to)) => Work::Device(Operation::Copy(from, to)),
        (Ok(from), Err(to)) => Work::Read(from, to.region(0, Layout::line(size))?),
        (Err(from), Ok(to)) => Work::Write(to, from.region(0, Layout::line(size))?),
        (Err(from), Err(to)) => {
            return events.give(
                queue
                    .enqueue_on_host(order, Box::new(move || to.copy_from(&from)))?
                    .event,
            );
        }
    };
    events.give(queue.enqueue(order, work)?.event)
}

#[entry(clEnqueueSVMMemFill)]
unsafe fn fill(queue: Raw, address: Raw, pattern: Bytes, size: usize, events: Events) -> Outcome {
    let (queue, kind) = (svm_queue(queue)?, cl::CL_COMMAND_SVM_MEMFILL);
    let pattern = checked_pattern(&pattern, address as usize, size)?;
    // SAFETY: the pointer has the size of the fill.
    match unsafe { side(&queue, address, size) }? {
        Ok(area) => on_device(&queue, kind, Operation::Fill(area, pattern), &[], &events),
        Err(span) => events.give(
            queue
                .enqueue_on_host(
                    events.order(&queue, kind, 0)?,
                    Box::new(move || span.fill(&pattern)),
                )?
                .event,
        ),
    }
}

#[entry(clEnqueueSVMMap)]
fn map(
    queue: Raw,
    blocking: u32,
    flags: u64,
    address: Raw,
    size: usize,
    events: Events,
) -> Outcome {
    let queue = svm_queue(queue)?;
    events.give(queue.map_svm(
        events.order(&queue, cl::CL_COMMAND_SVM_MAP, blocking)?,
        flags,
        address as usize,
        size,
    )?)
}

#[entry(clEnqueueSVMUnmap)]
fn unmap(queue: Raw, address: Raw, events: Events) -> Outcome {
    let queue = svm_queue(queue)?;
    events.give(queue.unmap_svm(
        events.order(&queue, cl::CL_COMMAND_SVM_UNMAP, 0)?,
        address as usize,
    )?)
}

/// Migration changes no result, and the driver moves memory when a kernel needs it.
#[entry(clEnqueueSVMMigrateMem)]
unsafe fn migrate(
    queue: Raw,
    count: u32,
    addresses: *mut *const c_void,
    sizes: *const usize,
    flags: u64,
    events: Events,
) -> Outcome {
    let queue = svm_queue(queue)?;
    // SAFETY: both lists are null or have `count` entries.
    let (addresses, sizes) = unsafe {
        (
            List::from_c(count, addresses),
            c::slice(sizes, count as usize).unwrap_or_default(),
        )
    };
    for (position, address) in addresses.not_empty()?.iter().enumerate() {
        queue
            .context
            .svm_span(*address as usize, sizes.get(position).copied().unwrap_or(0))
            .ok_or(cl::CL_INVALID_VALUE)??;
    }
    check_migration(flags)?;
    on_device(
        &queue,
        cl::CL_COMMAND_SVM_MIGRATE_MEM,
        Operation::Marker,
        &[],
        &events,
    )
}
