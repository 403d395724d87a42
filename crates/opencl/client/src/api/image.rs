//! Images.

use std::ffi::c_void;

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::cl::{self, cl_image_desc, cl_image_format};
use ldgpu_opencl_protocol::{ByteBuf, ImageShape, Operation, Outcome, require};

use super::buffer::{buffer_on, host_region};
use super::c::{self, Answer, Events, In, Out, Properties, Raw, Room, Triple, made};
use super::memory::on_device;
use crate::core::{Access, Context, ImageRequest, Kind, Memory, Queue, find};
use crate::host::Span;

#[entry(clCreateImage)]
unsafe fn create(
    context: Raw,
    flags: u64,
    format: In<cl_image_format>,
    description: In<cl_image_desc>,
    host: Raw,
) -> Outcome<Raw> {
    // SAFETY: the caller's own promises.
    unsafe {
        create_with_properties(
            context,
            Properties(Vec::new()),
            flags,
            format,
            description,
            host,
        )
    }
}

#[entry(clCreateImage2D)]
unsafe fn create_2d(
    context: Raw,
    flags: u64,
    format: In<cl_image_format>,
    width: usize,
    height: usize,
    row: usize,
    host: Raw,
) -> Outcome<Raw> {
    // SAFETY: the caller's own promises.
    unsafe {
        create(
            context,
            flags,
            format,
            described(cl::CL_MEM_OBJECT_IMAGE2D, [width, height, 0], [row, 0]),
            host,
        )
    }
    .map_err(as_of_old)
}

#[entry(clCreateImage3D)]
unsafe fn create_3d(
    context: Raw,
    flags: u64,
    format: In<cl_image_format>,
    width: usize,
    height: usize,
    depth: usize,
    row: usize,
    slice: usize,
    host: Raw,
) -> Outcome<Raw> {
    // SAFETY: the caller's own promises.
    unsafe {
        create(
            context,
            flags,
            format,
            described(
                cl::CL_MEM_OBJECT_IMAGE3D,
                [width, height, depth],
                [row, slice],
            ),
            host,
        )
    }
    .map_err(as_of_old)
}

fn described(
    image_type: u32,
    [image_width, image_height, image_depth]: [usize; 3],
    [image_row_pitch, image_slice_pitch]: [usize; 2],
) -> In<cl_image_desc> {
    In(Some(cl_image_desc {
        image_type,
        image_width,
        image_height,
        image_depth,
        image_array_size: 0,
        image_row_pitch,
        image_slice_pitch,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: Raw::default(),
    }))
}

/// OpenCL 1.1 had no descriptors.
fn as_of_old(code: i32) -> i32 {
    if code == cl::CL_INVALID_IMAGE_DESCRIPTOR {
        cl::CL_INVALID_IMAGE_SIZE
    } else {
        code
    }
}

#[entry(clCreateImageWithProperties)]
unsafe fn create_with_properties(
    context: Raw,
    properties: Properties<u64>,
    flags: u64,
    format: In<cl_image_format>,
    description: In<cl_image_desc>,
    host: Raw,
) -> Outcome<Raw> {
    let context = find(context)?;
    require(properties.pairs().is_empty(), cl::CL_INVALID_PROPERTY)?;
    let format = format.0.ok_or(cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR)?;
    let given = description
        .0
        .filter(|given| given.num_mip_levels == 0 && given.num_samples == 0)
        .ok_or(cl::CL_INVALID_IMAGE_DESCRIPTOR)?;
    let shape = ImageShape {
        format: [format.image_channel_order, format.image_channel_data_type],
        kind: given.image_type,
        sides: [
            given.image_width,
            given.image_height,
            given.image_depth,
            given.image_array_size,
        ],
        parent: None,
    };
    let has_parent = !given.buffer.is_null() || shape.kind == cl::CL_MEM_OBJECT_IMAGE1D_BUFFER;
    let parent = has_parent
        .then(|| find(given.buffer).map_err(|_| cl::CL_INVALID_IMAGE_DESCRIPTOR))
        .transpose()?;
    let request = ImageRequest {
        flags,
        shape,
        pitches: [given.image_row_pitch, given.image_slice_pitch],
        parent,
        properties: properties.0,
    };
    // SAFETY: the program's memory holds the image that it described, for as long as the flags say.
    made(Memory::image(
        context,
        request,
        (!host.is_null()).then_some(|length| unsafe { Span::lent(host as usize, length) }),
    ))
}

#[entry(clGetSupportedImageFormats)]
fn formats(context: Raw, flags: u64, kind: u32, room: Room<cl_image_format>) -> Outcome {
    let context = find::<Context, _>(context)?;
    require(room.capacity > 0 || !room.is_given(), cl::CL_INVALID_VALUE)?;
    let formats: Vec<[u32; 2]> = bytemuck::pod_collect_to_vec(&context.image_formats(flags, kind)?);
    room.fill(formats.into_iter().map(|[order, data]| cl_image_format {
        image_channel_order: order,
        image_channel_data_type: data,
    }));
    Ok(())
}

#[entry(clGetImageInfo)]
fn info(memory: Raw, name: u32, answer: Answer) -> Outcome {
    let memory = find::<Memory, _>(memory)?;
    let image = memory.as_image()?;
    let [width, height, depth, layers] = image.shape.sides;
    match name {
        cl::CL_IMAGE_FORMAT => answer.value(image.shape.format),
        cl::CL_IMAGE_ELEMENT_SIZE => answer.value(image.pixel),
        cl::CL_IMAGE_ROW_PITCH => answer.value(image.pitches[0]),
        cl::CL_IMAGE_SLICE_PITCH => answer.value(if image.has_slices() {
            image.pitches[1]
        } else {
            0
        }),
        cl::CL_IMAGE_WIDTH => answer.value(width),
        cl::CL_IMAGE_HEIGHT => answer.value(height),
        cl::CL_IMAGE_DEPTH => answer.value(depth),
        cl::CL_IMAGE_ARRAY_SIZE => answer.value(layers),
        cl::CL_IMAGE_BUFFER => answer.handle(
            memory
                .parent
                .as_ref()
                .filter(|parent| matches!(parent.kind, Kind::Buffer(_))),
        ),
        cl::CL_IMAGE_NUM_MIP_LEVELS | cl::CL_IMAGE_NUM_SAMPLES => answer.value(0u32),
        _ => Err(cl::CL_INVALID_VALUE),
    }
}

#[entry(clEnqueueReadImage)]
unsafe fn read(
    queue: Raw,
    image: Raw,
    blocking: u32,
    origin: Triple,
    region: Triple,
    row: usize,
    slice: usize,
    host: Raw,
    events: Events,
) -> Outcome {
    // SAFETY: the caller's own promises.
    unsafe {
        transfer(
            Access::Read,
            [queue, image],
            blocking,
            [origin, region],
            [row, slice],
            host,
            &events,
        )
    }
}

#[entry(clEnqueueWriteImage)]
unsafe fn write(
    queue: Raw,
    image: Raw,
    blocking: u32,
    origin: Triple,
    region: Triple,
    row: usize,
    slice: usize,
    host: *const c_void,
    events: Events,
) -> Outcome {
    // SAFETY: the caller's own promises.
    unsafe {
        transfer(
            Access::Write,
            [queue, image],
            blocking,
            [origin, region],
            [row, slice],
            host,
            &events,
        )
    }
}

unsafe fn transfer(
    access: Access,
    [queue, image]: [Raw; 2],
    blocking: u32,
    [origin, region]: [Triple; 2],
    pitches: [usize; 2],
    host: *const c_void,
    events: &Events,
) -> Outcome {
    let (queue, memory) = (find::<Queue, _>(queue)?, find::<Memory, _>(image)?);
    let area = memory.pixels(&queue, origin.get()?, region.get()?)?;
    // SAFETY: the program's memory has the rows that it described.
    let host = unsafe {
        host_region(
            host,
            [0; 3],
            memory.as_image()?.layout(area.region, pitches)?,
        )
    }?;
    let kind = if access == Access::Read {
        cl::CL_COMMAND_READ_IMAGE
    } else {
        cl::CL_COMMAND_WRITE_IMAGE
    };
    events.give(memory.transfer(
        &queue,
        events.order(&queue, kind, blocking)?,
        access,
        area,
        host,
    )?)
}

#[entry(clEnqueueCopyImage)]
fn copy(
    queue: Raw,
    from: Raw,
    to: Raw,
    from_origin: Triple,
    to_origin: Triple,
    region: Triple,
    events: Events,
) -> Outcome {
    let (queue, used) = (
        find::<Queue, _>(queue)?,
        [find::<Memory, _>(from)?, find(to)?],
    );
    let operation = Operation::Copy(
        used[0].pixels(&queue, from_origin.get()?, region.get()?)?,
        used[1].pixels(&queue, to_origin.get()?, region.get()?)?,
    );
    require(
        used[0].as_image()?.shape.format == used[1].as_image()?.shape.format,
        cl::CL_IMAGE_FORMAT_MISMATCH,
    )?;
    on_device(&queue, cl::CL_COMMAND_COPY_IMAGE, operation, &used, &events)
}

#[entry(clEnqueueCopyImageToBuffer)]
fn copy_to_buffer(
    queue: Raw,
    image: Raw,
    buffer: Raw,
    origin: Triple,
    region: Triple,
    offset: usize,
    events: Events,
) -> Outcome {
    copy_between(
        cl::CL_COMMAND_COPY_IMAGE_TO_BUFFER,
        [queue, image, buffer],
        [origin, region],
        offset,
        &events,
    )
}

#[entry(clEnqueueCopyBufferToImage)]
fn copy_from_buffer(
    queue: Raw,
    buffer: Raw,
    image: Raw,
    offset: usize,
    origin: Triple,
    region: Triple,
    events: Events,
) -> Outcome {
    copy_between(
        cl::CL_COMMAND_COPY_BUFFER_TO_IMAGE,
        [queue, image, buffer],
        [origin, region],
        offset,
        &events,
    )
}

fn copy_between(
    kind: u32,
    [queue, image, buffer]: [Raw; 3],
    [origin, region]: [Triple; 2],
    offset: usize,
    events: &Events,
) -> Outcome {
    let (queue, image) = (find::<Queue, _>(queue)?, find::<Memory, _>(image)?);
    let (buffer, pixels) = (
        buffer_on(&queue, buffer)?,
        image.pixels(&queue, origin.get()?, region.get()?)?,
    );
    require(
        image
            .parent
            .as_ref()
            .is_none_or(|parent| parent.id != buffer.id),
        cl::CL_INVALID_MEM_OBJECT,
    )?;
    let bytes = buffer.line(offset, pixels.bytes().unwrap_or(usize::MAX))?;
    let operation = if kind == cl::CL_COMMAND_COPY_IMAGE_TO_BUFFER {
        Operation::Copy(pixels, bytes)
    } else {
        Operation::Copy(bytes, pixels)
    };
    on_device(&queue, kind, operation, &[image, buffer], events)
}

#[entry(clEnqueueFillImage)]
unsafe fn fill(
    queue: Raw,
    image: Raw,
    colour: *const c_void,
    origin: Triple,
    region: Triple,
    events: Events,
) -> Outcome {
    let (queue, image) = (find::<Queue, _>(queue)?, find::<Memory, _>(image)?);
    let area = image.pixels(&queue, origin.get()?, region.get()?)?;
    let size = if image.as_image()?.shape.format[0] == cl::CL_DEPTH {
        4
    } else {
        16
    };
    // SAFETY: a colour is one number for a depth image, and otherwise four.
    let colour = unsafe { c::slice(colour.cast::<u8>(), size) }.ok_or(cl::CL_INVALID_VALUE)?;
    on_device(
        &queue,
        cl::CL_COMMAND_FILL_IMAGE,
        Operation::Fill(area, ByteBuf::from(colour)),
        &[image],
        &events,
    )
}

#[entry(clEnqueueMapImage)]
fn map(
    queue: Raw,
    image: Raw,
    blocking: u32,
    flags: u64,
    origin: Triple,
    region: Triple,
    row: Out<usize>,
    slice: Out<usize>,
    events: Events,
) -> Outcome<Raw> {
    let (queue, memory) = (find::<Queue, _>(queue)?, find::<Memory, _>(image)?);
    let (area, image) = (
        memory.pixels(&queue, origin.get()?, region.get()?)?,
        memory.as_image()?,
    );
    require(
        row.is_given() && (slice.is_given() || !image.has_slices()),
        cl::CL_INVALID_VALUE,
    )?;
    let (layout, [x, y, z]) = (image.layout(area.region, image.pitches)?, area.place.origin);
    let offset = layout
        .offset([x * image.pixel, y, z])
        .ok_or(cl::CL_INVALID_VALUE)?;
    let order = events.order(&queue, cl::CL_COMMAND_MAP_IMAGE, blocking)?;
    let (address, event) = memory
        .clone()
        .map(&queue, order, flags, (area, offset, layout))?;
    row.set(image.pitches[0]);
    slice.set(if image.has_slices() {
        image.pitches[1]
    } else {
        0
    });
    events.give(event).map(|()| address as Raw)
}
