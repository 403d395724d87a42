//! Contexts.

use std::ffi::{CString, c_char, c_void};
use std::sync::Arc;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Outcome, cl, require};

use super::c::{Answer, List, Properties, Raw, made};
use super::{Destructor, add_destructor, counted};
use crate::core::{self, Context, Device, Notify, Platform, find};

type Callback = Option<unsafe extern "C" fn(*const c_char, *const c_void, usize, Raw)>;

counted!(Context, clRetainContext, clReleaseContext);

#[entry(clCreateContext)]
fn create(
    properties: Properties<isize>,
    devices: List<Raw>,
    callback: Callback,
    data: Raw,
) -> Outcome<Raw> {
    let (devices, notify) = (devices.not_empty()?, notify(callback, data)?);
    let devices = devices
        .iter()
        .map(|device| Device::find(*device))
        .collect::<Outcome<_>>()?;
    made(Context::new(properties.0, devices, notify))
}

#[entry(clCreateContextFromType)]
fn create_from_type(
    properties: Properties<isize>,
    kind: u64,
    callback: Callback,
    data: Raw,
) -> Outcome<Raw> {
    let notify = notify(callback, data)?;
    let devices = match Context::read_properties(&properties.0)?.0 {
        Some(platform) => platform.devices_of(kind)?,
        None => {
            let first = Platform::find(0)?.devices_of(kind);
            Platform::all().iter().fold(first, |found, platform| {
                found.or_else(|_| platform.devices_of(kind))
            })?
        }
    };
    made(Context::new(properties.0, devices, notify))
}

fn notify(callback: Callback, data: Raw) -> Outcome<Option<Notify>> {
    require(callback.is_some() || data.is_null(), cl::CL_INVALID_VALUE)?;
    let data = data as usize;
    Ok(callback.map(|callback| {
        // SAFETY: the program gave this function and its data for this purpose.
        Arc::new(move |text: CString| unsafe {
            callback(text.as_ptr(), std::ptr::null(), 0, data as Raw)
        }) as Notify
    }))
}

#[entry(clGetContextInfo)]
fn info(context: Raw, name: u32, answer: Answer) -> Outcome {
    let context = find::<Context, _>(context)?;
    match name {
        cl::CL_CONTEXT_REFERENCE_COUNT => answer.value(core::count(&*context)),
        cl::CL_CONTEXT_DEVICES => answer.handles(&context.devices),
        cl::CL_CONTEXT_NUM_DEVICES => answer.count(context.devices.len()),
        cl::CL_CONTEXT_PROPERTIES => answer.list(&context.properties),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

#[entry(clSetContextDestructorCallback)]
fn on_destruction(context: Raw, callback: Destructor, data: Raw) -> Outcome {
    add_destructor(
        &find::<Context, _>(context)?.destructors,
        context,
        callback,
        data,
    )
}
