//! Native kernels. They are the program's own code, so they run here, on copies of their buffers.

use std::ffi::c_void;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Operation, Outcome, cl, require};

use super::buffer::buffer_on;
use super::c::{self, Events, List, Raw};
use crate::core::{Queue, Work, find};
use crate::host::Layout;

type Function = Option<unsafe extern "C" fn(Raw)>;

#[entry(clEnqueueNativeKernel)]
unsafe fn native_kernel(
    queue: Raw,
    function: Function,
    block: Raw,
    size: usize,
    buffers: List<Raw>,
    places: *mut *const c_void,
    events: Events,
) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    let (function, buffers) = (
        function.ok_or(cl::CL_INVALID_VALUE)?,
        buffers.get(cl::CL_INVALID_VALUE)?,
    );
    require(
        block.is_null() == (size == 0) && places.is_null() == buffers.is_empty(),
        cl::CL_INVALID_VALUE,
    )?;
    let abilities: u64 = queue
        .device
        .facts
        .value(cl::CL_DEVICE_EXECUTION_CAPABILITIES);
    require(
        abilities & cl::CL_EXEC_NATIVE_KERNEL != 0,
        cl::CL_INVALID_OPERATION,
    )?;
    // SAFETY: the block has its stated size, and there is a place for each buffer.
    let (bytes, places) = unsafe {
        (
            c::slice(block.cast::<u8>(), size).unwrap_or_default(),
            c::slice(places, buffers.len()).unwrap_or_default(),
        )
    };
    // The function reads the copy as a structure, so it is aligned like any allocation.
    let mut copy: Vec<u128> = bytemuck::pod_collect_to_vec(bytes);
    let mut order = events.order(&queue, cl::CL_COMMAND_NATIVE_KERNEL, 0)?;
    let mut used = Vec::new();
    for (buffer, place) in buffers.iter().zip(places) {
        let (buffer, offset) = (
            buffer_on(&queue, *buffer)?,
            (*place as usize).wrapping_sub(block as usize),
        );
        let span = buffer.host_side()?;
        let field = bytemuck::cast_slice_mut::<_, u8>(&mut copy)[..size]
            .get_mut(offset..)
            .and_then(|rest| rest.first_chunk_mut());
        *field.ok_or(cl::CL_INVALID_VALUE)? = span.address().to_le_bytes();
        used.push((buffer.line(0, buffer.size)?, span));
        order.keep.push(buffer);
    }
    let mut waits = queue.step(
        std::mem::take(&mut order.waits),
        Work::Device(Operation::Marker),
    )?;
    for (area, span) in &used {
        waits = queue.step(
            waits,
            Work::Read(*area, span.region(0, Layout::line(span.length()))?),
        )?;
    }
    // SAFETY: the program gave this function to be run on a copy of its block.
    let run = move || unsafe {
        function(if size == 0 {
            Raw::default()
        } else {
            copy.as_mut_ptr().cast()
        })
    };
    waits = queue.step(waits, Work::Host(Box::new(run)))?;
    for (area, span) in &used {
        waits = queue.step(
            waits,
            Work::Write(*area, span.region(0, Layout::line(span.length()))?),
        )?;
    }
    order.waits = waits;
    events.give(queue.enqueue(order, Work::Device(Operation::Marker))?.event)
}
