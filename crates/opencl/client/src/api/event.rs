//! Events.

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Outcome, cl, require};

use super::c::{Answer, List, Raw, made};
use super::counted;
use crate::core::{self, Event, find};

type Callback = Option<unsafe extern "C" fn(Raw, i32, Raw)>;

counted!(Event, clRetainEvent, clReleaseEvent);

#[entry(clCreateUserEvent)]
fn create(context: Raw) -> Outcome<Raw> {
    made(find(context).map(Event::of_user))
}

#[entry(clSetUserEventStatus)]
fn set_status(event: Raw, status: i32) -> Outcome {
    find::<Event, _>(event)?.set_by_user(status)
}

#[entry(clWaitForEvents)]
fn wait(events: List<Raw>) -> Outcome {
    let events: Vec<_> = events
        .not_empty()?
        .iter()
        .map(|event| find::<Event, _>(*event))
        .collect::<Outcome<_>>()?;
    events
        .iter()
        .try_for_each(|event| event.context.same(&events[0].context))?;
    Event::wait_for_all(&events).map_err(|_| cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
}

#[entry(clGetEventInfo)]
fn info(event: Raw, name: u32, answer: Answer) -> Outcome {
    let event = find::<Event, _>(event)?;
    match name {
        cl::CL_EVENT_COMMAND_QUEUE => answer.handle(event.queue.as_ref()),
        cl::CL_EVENT_CONTEXT => answer.handle(Some(&event.context)),
        cl::CL_EVENT_COMMAND_TYPE => answer.value(event.kind),
        cl::CL_EVENT_COMMAND_EXECUTION_STATUS => answer.value(event.poll()),
        cl::CL_EVENT_REFERENCE_COUNT => answer.value(core::count(&*event)),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

#[entry(clGetEventProfilingInfo)]
fn profiling_info(event: Raw, name: u32, answer: Answer) -> Outcome {
    answer.value(find::<Event, _>(event)?.time(name)?)
}

#[entry(clSetEventCallback)]
fn on_status(event: Raw, status: i32, callback: Callback, data: Raw) -> Outcome {
    let (event, data) = (find::<Event, _>(event)?, data as usize);
    let callback = callback.ok_or(cl::CL_INVALID_VALUE)?;
    require(
        (cl::CL_COMPLETE..=cl::CL_SUBMITTED).contains(&status),
        cl::CL_INVALID_VALUE,
    )?;
    // SAFETY: the program gave this function and its data for this purpose.
    event.on(
        status,
        Box::new(move |event, status| unsafe {
            callback(core::address(&**event) as Raw, status, data as Raw)
        }),
    );
    Ok(())
}
