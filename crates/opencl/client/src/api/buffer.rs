//! Buffers.

use std::ffi::c_void;
use std::sync::Arc;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{ByteBuf, Operation, Outcome, cl, require};

use super::c::{Bytes, Events, In, Properties, Raw, Triple, made};
use super::memory::on_device;
use crate::core::{Access, Memory, Queue, find};
use crate::host::{Layout, Region, Span};

#[entry(clCreateBuffer)]
unsafe fn create(context: Raw, flags: u64, size: usize, host: Raw) -> Outcome<Raw> {
    // SAFETY: the caller's own promises.
    unsafe { create_with_properties(context, Properties(Vec::new()), flags, size, host) }
}

#[entry(clCreateBufferWithProperties)]
unsafe fn create_with_properties(
    context: Raw,
    properties: Properties<u64>,
    flags: u64,
    size: usize,
    host: Raw,
) -> Outcome<Raw> {
    let context = find(context)?;
    require(properties.pairs().is_empty(), cl::CL_INVALID_PROPERTY)?;
    // SAFETY: the program's memory has the buffer's size, for as long as the flags say.
    let source = (!host.is_null()).then(|| unsafe { Span::lent(host as usize, size) });
    made(Memory::buffer(context, flags, size, source, properties.0))
}

#[entry(clCreateSubBuffer)]
unsafe fn create_part(buffer: Raw, flags: u64, kind: u32, region: *const c_void) -> Outcome<Raw> {
    let buffer = find::<Memory, _>(buffer)?;
    require(
        kind == cl::CL_BUFFER_CREATE_TYPE_REGION,
        cl::CL_INVALID_VALUE,
    )?;
    // SAFETY: for this kind, the pointer is null or to an origin and a size.
    let [origin, size] = unsafe { In::<[usize; 2]>::from_c(region.cast()) }
        .0
        .ok_or(cl::CL_INVALID_VALUE)?;
    made(buffer.part(flags, origin, size))
}

pub(super) fn buffer_on(queue: &Queue, buffer: Raw) -> Outcome<Arc<Memory>> {
    find::<Memory, _>(buffer).and_then(|buffer| buffer.buffer_on(queue).map(|()| buffer))
}

/// The program's side of a transfer.
///
/// # Safety
/// `host` is null, or the rows that begin at `origin` are valid until the command has ended.
pub(super) unsafe fn host_region(
    host: *const c_void,
    origin: [usize; 3],
    layout: Layout,
) -> Outcome<Arc<Region>> {
    let start = layout
        .offset(origin)
        .and_then(|offset| offset.checked_add(host as usize))
        .filter(|_| !host.is_null());
    let (start, extent) = start
        .zip(layout.extent())
        .filter(|(start, extent)| start.checked_add(*extent).is_some())
        .ok_or(cl::CL_INVALID_VALUE)?;
    // SAFETY: the caller's promise; a region touches only its rows.
    unsafe { Span::lent(start, extent) }.region(0, layout)
}

#[entry(clEnqueueReadBuffer)]
unsafe fn read(
    queue: Raw,
    buffer: Raw,
    blocking: u32,
    offset: usize,
    size: usize,
    host: Raw,
    events: Events,
) -> Outcome {
    // SAFETY: the caller's own promises.
    unsafe {
        transfer(
            Access::Read,
            [queue, buffer],
            blocking,
            offset,
            size,
            host,
            &events,
        )
    }
}

#[entry(clEnqueueWriteBuffer)]
unsafe fn write(
    queue: Raw,
    buffer: Raw,
    blocking: u32,
    offset: usize,
    size: usize,
    host: *const c_void,
    events: Events,
) -> Outcome {
    // SAFETY: the caller's own promises.
    unsafe {
        transfer(
            Access::Write,
            [queue, buffer],
            blocking,
            offset,
            size,
            host,
            &events,
        )
    }
}

unsafe fn transfer(
    access: Access,
    [queue, buffer]: [Raw; 2],
    blocking: u32,
    offset: usize,
    size: usize,
    host: *const c_void,
    events: &Events,
) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    let buffer = buffer_on(&queue, buffer)?;
    // SAFETY: the program's memory has the transfer's size.
    let (area, host) = (buffer.line(offset, size)?, unsafe {
        host_region(host, [0; 3], Layout::line(size))
    }?);
    let kind = if access == Access::Read {
        cl::CL_COMMAND_READ_BUFFER
    } else {
        cl::CL_COMMAND_WRITE_BUFFER
    };
    events.give(buffer.transfer(
        &queue,
        events.order(&queue, kind, blocking)?,
        access,
        area,
        host,
    )?)
}

/// One side of a rectangular command: its origin, and its row and slice pitch.
struct Side(Triple, usize, usize);

impl Side {
    /// A pitch of zero means no padding.
    fn resolve(&self, region: &Triple) -> Outcome<([usize; 3], Layout)> {
        let sides = region.get()?;
        let row = if self.1 == 0 { sides[0] } else { self.1 };
        let least = row.checked_mul(sides[1]).ok_or(cl::CL_INVALID_VALUE)?;
        let slice = if self.2 == 0 { least } else { self.2 };
        require(
            !sides.contains(&0) && row >= sides[0] && slice >= least,
            cl::CL_INVALID_VALUE,
        )?;
        Ok((
            self.0.get()?,
            Layout {
                sides,
                pitches: [row, slice],
            },
        ))
    }
}

#[entry(clEnqueueReadBufferRect)]
unsafe fn read_rectangle(
    queue: Raw,
    buffer: Raw,
    blocking: u32,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    row: usize,
    slice: usize,
    host_row: usize,
    host_slice: usize,
    host: Raw,
    events: Events,
) -> Outcome {
    let sides = [
        Side(origin, row, slice),
        Side(host_origin, host_row, host_slice),
    ];
    // SAFETY: the caller's own promises.
    unsafe {
        transfer_rectangle(
            Access::Read,
            [queue, buffer],
            blocking,
            &sides,
            &region,
            host,
            &events,
        )
    }
}

#[entry(clEnqueueWriteBufferRect)]
unsafe fn write_rectangle(
    queue: Raw,
    buffer: Raw,
    blocking: u32,
    origin: Triple,
    host_origin: Triple,
    region: Triple,
    row: usize,
    slice: usize,
    host_row: usize,
    host_slice: usize,
    host: *const c_void,
    events: Events,
) -> Outcome {
    let sides = [
        Side(origin, row, slice),
        Side(host_origin, host_row, host_slice),
    ];
    // SAFETY: the caller's own promises.
    unsafe {
        transfer_rectangle(
            Access::Write,
            [queue, buffer],
            blocking,
            &sides,
            &region,
            host,
            &events,
        )
    }
}

unsafe fn transfer_rectangle(
    access: Access,
    [queue, buffer]: [Raw; 2],
    blocking: u32,
    sides: &[Side; 2],
    region: &Triple,
    host: *const c_void,
    events: &Events,
) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    let buffer = buffer_on(&queue, buffer)?;
    let (area, (origin, layout)) = (
        buffer.rectangle(sides[0].resolve(region)?)?,
        sides[1].resolve(region)?,
    );
    // SAFETY: the program's memory has the rows that it described.
    let host = unsafe { host_region(host, origin, layout) }?;
    let kind = if access == Access::Read {
        cl::CL_COMMAND_READ_BUFFER_RECT
    } else {
        cl::CL_COMMAND_WRITE_BUFFER_RECT
    };
    events.give(buffer.transfer(
        &queue,
        events.order(&queue, kind, blocking)?,
        access,
        area,
        host,
    )?)
}

#[entry(clEnqueueCopyBuffer)]
fn copy(
    queue: Raw,
    from: Raw,
    to: Raw,
    from_offset: usize,
    to_offset: usize,
    size: usize,
    events: Events,
) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    let used = [buffer_on(&queue, from)?, buffer_on(&queue, to)?];
    let operation = Operation::Copy(
        used[0].line(from_offset, size)?,
        used[1].line(to_offset, size)?,
    );
    on_device(
        &queue,
        cl::CL_COMMAND_COPY_BUFFER,
        operation,
        &used,
        &events,
    )
}

#[entry(clEnqueueCopyBufferRect)]
fn copy_rectangle(
    queue: Raw,
    from: Raw,
    to: Raw,
    from_origin: Triple,
    to_origin: Triple,
    region: Triple,
    from_row: usize,
    from_slice: usize,
    to_row: usize,
    to_slice: usize,
    events: Events,
) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    let used = [buffer_on(&queue, from)?, buffer_on(&queue, to)?];
    let (source, destination) = (
        Side(from_origin, from_row, from_slice).resolve(&region)?,
        Side(to_origin, to_row, to_slice).resolve(&region)?,
    );
    let differ = |axis: usize| source.1.pitches[axis] != destination.1.pitches[axis];
    require(
        from != to || !(differ(0) && differ(1)),
        cl::CL_INVALID_VALUE,
    )?;
    let operation = Operation::Copy(used[0].rectangle(source)?, used[1].rectangle(destination)?);
    on_device(
        &queue,
        cl::CL_COMMAND_COPY_BUFFER_RECT,
        operation,
        &used,
        &events,
    )
}

#[entry(clEnqueueFillBuffer)]
fn fill(
    queue: Raw,
    buffer: Raw,
    pattern: Bytes,
    offset: usize,
    size: usize,
    events: Events,
) -> Outcome {
    let queue = find::<Queue, _>(queue)?;
    let buffer = buffer_on(&queue, buffer)?;
    let operation = Operation::Fill(
        buffer.line(offset, size)?,
        checked_pattern(&pattern, offset, size)?,
    );
    on_device(
        &queue,
        cl::CL_COMMAND_FILL_BUFFER,
        operation,
        &[buffer],
        &events,
    )
}

pub(super) fn checked_pattern(pattern: &Bytes, offset: usize, size: usize) -> Outcome<ByteBuf> {
    let fits = pattern.size.is_power_of_two()
        && pattern.size <= 128
        && (offset | size).is_multiple_of(pattern.size);
    pattern
        .get()
        .filter(|_| fits)
        .map(ByteBuf::from)
        .ok_or(cl::CL_INVALID_VALUE)
}

#[entry(clEnqueueMapBuffer)]
fn map(
    queue: Raw,
    buffer: Raw,
    blocking: u32,
    flags: u64,
    offset: usize,
    size: usize,
    events: Events,
) -> Outcome<Raw> {
    let queue = find::<Queue, _>(queue)?;
    let buffer = buffer_on(&queue, buffer)?;
    let part = (buffer.line(offset, size)?, offset, Layout::line(size));
    let (address, event) = buffer.map(
        &queue,
        events.order(&queue, cl::CL_COMMAND_MAP_BUFFER, blocking)?,
        flags,
        part,
    )?;
    events.give(event).map(|()| address as Raw)
}
