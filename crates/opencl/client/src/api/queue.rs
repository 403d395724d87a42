//! Queues, markers and barriers.

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Operation, Outcome, Query, Request, cl, require};

use super::c::{Answer, Events, List, Out, Properties, Raw, made};
use super::counted;
use crate::core::{self, Context, Device, Queue, Work, find};

counted!(Queue, clRetainCommandQueue, clReleaseCommandQueue);

#[entry(clCreateCommandQueue)]
fn create(context: Raw, device: Raw, bits: u64) -> Outcome<Raw> {
    let (context, device) = (find::<Context, _>(context)?, Device::find(device)?);
    require(bits < cl::CL_QUEUE_ON_DEVICE, cl::CL_INVALID_VALUE)?;
    made(Queue::new(
        &context,
        device,
        &[cl::CL_QUEUE_PROPERTIES.into(), bits],
        Vec::new(),
    ))
}

#[entry(clCreateCommandQueueWithProperties)]
fn create_with_properties(context: Raw, device: Raw, properties: Properties<u64>) -> Outcome<Raw> {
    made(Queue::new(
        &find(context)?,
        Device::find(device)?,
        properties.pairs(),
        properties.0.clone(),
    ))
}

#[entry(clGetCommandQueueInfo)]
fn info(queue: Raw, name: u32, answer: Answer) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    match name {
        cl::CL_QUEUE_CONTEXT => answer.handle(Some(&queue.context)),
        cl::CL_QUEUE_DEVICE => answer.handle(Some(&queue.device)),
        cl::CL_QUEUE_REFERENCE_COUNT => answer.value(core::count(&*queue)),
        cl::CL_QUEUE_PROPERTIES => answer.value(queue.bits),
        cl::CL_QUEUE_PROPERTIES_ARRAY => answer.list(&queue.properties),
        cl::CL_QUEUE_DEVICE_DEFAULT => {
            answer.handle(queue.context.default_queue(&queue.device).as_ref())
        }
        _ if [
            cl::CL_QUEUE_SIZE.into(),
            cl::CL_QUEUE_PRIORITY_KHR,
            cl::CL_QUEUE_THROTTLE_KHR,
        ]
        .contains(&name.into()) =>
        {
            answer.list(&queue.context.session.query(Query::Queue(queue.id, name))?)
        }
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

#[entry(clSetDefaultDeviceCommandQueue)]
fn set_default(context: Raw, device: Raw, queue: Raw) -> Outcome {
    let (context, device) = (find::<Context, _>(context)?, Device::find(device)?);
    require(
        device.has(cl::CL_DEVICE_MAX_ON_DEVICE_QUEUES),
        cl::CL_INVALID_OPERATION,
    )?;
    let queue = find::<Queue, _>(queue)?;
    require(
        queue.context.same(&context).is_ok() && queue.device.id == device.id,
        cl::CL_INVALID_COMMAND_QUEUE,
    )?;
    context
        .session
        .ask(Request::SetDefaultQueue(queue.id))
        .map(|()| context.set_default_queue(&queue))
}

#[entry(clFlush)]
fn flush(queue: Raw) -> Outcome {
    find::<Queue, _>(queue)?.flush()
}

#[entry(clFinish)]
fn finish(queue: Raw) -> Outcome {
    find::<Queue, _>(queue)?.finish()
}

#[entry(clEnqueueMarkerWithWaitList)]
fn marker(queue: Raw, events: Events) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    events.give(
        queue
            .enqueue(
                events.order(&queue, cl::CL_COMMAND_MARKER, 0)?,
                Work::Device(Operation::Marker),
            )?
            .event,
    )
}

#[entry(clEnqueueBarrierWithWaitList)]
fn barrier(queue: Raw, events: Events) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    events.give(
        queue
            .enqueue(
                events.order(&queue, cl::CL_COMMAND_BARRIER, 0)?,
                Work::Device(Operation::Barrier),
            )?
            .event,
    )
}

#[entry(clEnqueueMarker)]
fn old_marker(queue: Raw, event: Out<Raw>) -> Outcome {
    find::<Queue, _>(queue).and(require(event.is_given(), cl::CL_INVALID_VALUE))?;
    marker(
        queue,
        Events {
            event,
            ..Events::default()
        },
    )
}

#[entry(clEnqueueBarrier)]
fn old_barrier(queue: Raw) -> Outcome {
    barrier(queue, Events::default())
}

#[entry(clEnqueueWaitForEvents)]
fn old_wait(queue: Raw, waits: List<Raw>) -> Outcome {
    find::<Queue, _>(queue).and(waits.not_empty())?;
    let rename = |code| {
        if code == cl::CL_INVALID_EVENT_WAIT_LIST {
            cl::CL_INVALID_EVENT
        } else {
            code
        }
    };
    barrier(
        queue,
        Events {
            waits,
            ..Events::default()
        },
    )
    .map_err(rename)
}
