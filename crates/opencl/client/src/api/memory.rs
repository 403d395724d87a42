//! The calls that all memory objects share, and pipes.

use std::sync::Arc;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Operation, Outcome, cl, require};

use super::c::{Answer, Events, List, Properties, Raw, made};
use super::{Destructor, add_destructor, counted};
use crate::core::{self, Context, Kind, Memory, Queue, Work, find};
use crate::host::Span;

counted!(Memory, clRetainMemObject, clReleaseMemObject);

#[entry(clGetMemObjectInfo)]
fn info(memory: Raw, name: u32, answer: Answer) -> Outcome {
    let memory = find::<Memory, _>(memory)?;
    let host = memory.host.as_ref().map_or(0, Span::address);
    match name {
        cl::CL_MEM_TYPE => answer.value(memory.kind.code()),
        cl::CL_MEM_FLAGS => answer.value(memory.flags),
        cl::CL_MEM_SIZE => answer.value(memory.size),
        cl::CL_MEM_HOST_PTR => answer.value(host),
        cl::CL_MEM_MAP_COUNT => answer.count(memory.map_count()),
        cl::CL_MEM_REFERENCE_COUNT => answer.value(core::count(&*memory)),
        cl::CL_MEM_CONTEXT => answer.handle(Some(&memory.context)),
        cl::CL_MEM_ASSOCIATED_MEMOBJECT => answer.handle(memory.parent.as_ref()),
        cl::CL_MEM_OFFSET => answer.value(memory.root().1),
        cl::CL_MEM_USES_SVM_POINTER => {
            answer.value(u32::from(memory.context.svm_span(host, 0).is_some()))
        }
        cl::CL_MEM_PROPERTIES => answer.list(&memory.properties),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

#[entry(clSetMemObjectDestructorCallback)]
fn on_destruction(memory: Raw, callback: Destructor, data: Raw) -> Outcome {
    add_destructor(
        &find::<Memory, _>(memory)?.destructors,
        memory,
        callback,
        data,
    )
}

#[entry(clEnqueueUnmapMemObject)]
fn unmap(queue: Raw, memory: Raw, address: Raw, events: Events) -> Outcome {
    let (queue, memory) = (find::<Queue, _>(queue)?, find::<Memory, _>(memory)?);
    events.give(memory.unmap(
        &queue,
        events.order(&queue, cl::CL_COMMAND_UNMAP_MEM_OBJECT, 0)?,
        address as usize,
    )?)
}

#[entry(clEnqueueMigrateMemObjects)]
fn migrate(queue: Raw, memories: List<Raw>, flags: u64, events: Events) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    let memories: Vec<Arc<Memory>> = memories
        .not_empty()?
        .iter()
        .map(|memory| find(*memory))
        .collect::<Outcome<_>>()?;
    memories
        .iter()
        .try_for_each(|memory| memory.context.same(&queue.context))?;
    check_migration(flags)?;
    let operation = Operation::Migrate(memories.iter().map(|memory| memory.id).collect(), flags);
    on_device(
        &queue,
        cl::CL_COMMAND_MIGRATE_MEM_OBJECTS,
        operation,
        &memories,
        &events,
    )
}

pub(super) fn check_migration(flags: u64) -> Outcome {
    require(
        flags & !(cl::CL_MIGRATE_MEM_OBJECT_HOST | cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED)
            == 0,
        cl::CL_INVALID_VALUE,
    )
}

/// Enqueues an operation that has been validated and that moves nothing to or from the host.
pub(super) fn on_device(
    queue: &Arc<Queue>,
    kind: u32,
    operation: Operation,
    used: &[Arc<Memory>],
    events: &Events,
) -> Outcome {
    let mut order = events.order(queue, kind, 0)?;
    order
        .keep
        .extend(used.iter().map(|memory| memory.clone() as _));
    order.doubt = match &operation {
        // Drivers disagree on whether an empty command is an error.
        Operation::Copy(area, _) | Operation::Fill(area, _) if area.bytes() == Some(0) => {
            Some(Ok(()))
        }
        Operation::Copy(from, to) => match used {
            [source, destination] if source.overlaps(from, destination, to) => {
                return Err(cl::CL_MEM_COPY_OVERLAP);
            }
            _ => None,
        },
        _ => None,
    };
    events.give(queue.enqueue(order, Work::Device(operation))?.event)
}

#[entry(clCreatePipe)]
fn create_pipe(
    context: Raw,
    flags: u64,
    packet: u32,
    packets: u32,
    properties: Properties<isize>,
) -> Outcome<Raw> {
    let context = find::<Context, _>(context)?;
    require(
        context
            .devices
            .iter()
            .any(|device| device.has(cl::CL_DEVICE_MAX_PIPE_ARGS)),
        cl::CL_INVALID_OPERATION,
    )?;
    require(properties.pairs().is_empty(), cl::CL_INVALID_VALUE)?;
    made(Memory::pipe(context, flags, packet, packets))
}

#[entry(clGetPipeInfo)]
fn pipe_info(pipe: Raw, name: u32, answer: Answer) -> Outcome {
    let Kind::Pipe(packet, packets) = find::<Memory, _>(pipe)?.kind else {
        return Err(cl::CL_INVALID_MEM_OBJECT);
    };
    match name {
        cl::CL_PIPE_PACKET_SIZE => answer.value(packet),
        cl::CL_PIPE_MAX_PACKETS => answer.value(packets),
        cl::CL_PIPE_PROPERTIES => answer.list::<isize>(&[]),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}
