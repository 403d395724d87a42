//! Contexts, and the memory objects and samplers in them.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};

use ldgpu_opencl_protocol::{ByteBuf, ContextId, ImageShape, Outcome, cl, require};

use super::{Device, Platform, count, create, fixed, function, handle, list, pointer};

handle!(Context, clReleaseContext);
handle!(Memory, clReleaseMemObject);
handle!(Sampler, clReleaseSampler);

unsafe extern "C" fn notify(text: *const c_char, _: *const c_void, _: usize, id: *mut c_void) {
    if !text.is_null() {
        // SAFETY: the specification makes `text` a C string.
        crate::session::notice(ContextId(id.addr() as u64), unsafe { CStr::from_ptr(text) });
    }
}

impl Context {
    /// `properties` are pairs whose values are not pointers.
    pub(crate) fn new(
        id: ContextId,
        platform: &Platform,
        devices: &[&Device],
        properties: &[isize],
    ) -> Outcome<Self> {
        let plain = |pair: &[isize]| matches!(pair, [cl::CL_CONTEXT_INTEROP_USER_SYNC, _]);
        require(properties.chunks(2).all(plain), cl::CL_INVALID_PROPERTY)?;
        let properties = [
            &[cl::CL_CONTEXT_PLATFORM, platform.0 as isize],
            properties,
            &[0],
        ]
        .concat();
        let devices: Vec<_> = devices.iter().map(|device| device.0).collect();
        let (make, total) = (function!(clCreateContext), count(&devices)?);
        let id = std::ptr::without_provenance_mut(usize::try_from(id.0).unwrap_or(0));
        // SAFETY: the properties are terminated, and the devices are live.
        create(|code| unsafe {
            make(
                properties.as_ptr(),
                total,
                pointer(&devices),
                Some(notify),
                id,
                code,
            )
        })
        .map(Self)
    }

    pub(crate) fn image_formats(&self, flags: u64, kind: u32) -> Outcome<ByteBuf> {
        let get = function!(clGetSupportedImageFormats);
        // SAFETY: a format is two 32-bit words, and `list` passes room for `count` of them.
        let formats = list([0u32; 2], |count, items, total| unsafe {
            get(self.0, flags, kind, count, items.cast(), total)
        })?;
        Ok(ByteBuf::from(bytemuck::cast_slice(&formats)))
    }

    /// A buffer, with `contents` unless they are empty.
    pub(crate) fn buffer(&self, flags: u64, size: usize, contents: &[u8]) -> Outcome<Memory> {
        require(
            contents.is_empty() || contents.len() == size,
            cl::CL_INVALID_VALUE,
        )?;
        let (make, flags) = (function!(clCreateBuffer), copying(flags, contents));
        // SAFETY: the driver copies `size` bytes from the pointer, or it is null.
        create(|code| unsafe {
            make(
                self.0,
                flags,
                size,
                pointer(contents).cast_mut().cast(),
                code,
            )
        })
        .map(Memory)
    }

    /// The caller has checked that the range is within an allocation of this context.
    pub(crate) fn buffer_over_svm(
        &self,
        flags: u64,
        address: usize,
        size: usize,
    ) -> Outcome<Memory> {
        let (make, flags) = (
            function!(clCreateBuffer),
            copying(flags, &[]) | cl::CL_MEM_USE_HOST_PTR,
        );
        // SAFETY: the memory is the driver's own.
        create(|code| unsafe { make(self.0, flags, size, address as *mut c_void, code) })
            .map(Memory)
    }

    pub(crate) fn image(
        &self,
        flags: u64,
        shape: &ImageShape,
        parent: Option<&Memory>,
        contents: &[u8],
    ) -> Outcome<Memory> {
        require(
            contents.is_empty() || Some(contents.len()) == shape.bytes(),
            cl::CL_INVALID_VALUE,
        )?;
        let [image_channel_order, image_channel_data_type] = shape.format;
        let format = cl::cl_image_format {
            image_channel_order,
            image_channel_data_type,
        };
        let [image_width, image_height, image_depth, image_array_size] = shape.sides;
        let description = cl::cl_image_desc {
            image_type: shape.kind,
            image_width,
            image_height,
            image_depth,
            image_array_size,
            image_row_pitch: shape.parent.map_or(0, |(_, pitch)| pitch),
            image_slice_pitch: 0,
            num_mip_levels: 0,
            num_samples: 0,
            buffer: parent.map_or(null_mut(), |parent| parent.0),
        };
        let (make, flags) = (function!(clCreateImage), copying(flags, contents));
        // SAFETY: both structures are live, and the contents are null or have the image's size.
        create(|code| unsafe {
            make(
                self.0,
                flags,
                &format,
                &description,
                pointer(contents).cast_mut().cast(),
                code,
            )
        })
        .map(Memory)
    }

    pub(crate) fn pipe(&self, flags: u64, packet: u32, packets: u32) -> Outcome<Memory> {
        let make = function!(clCreatePipe);
        // SAFETY: there are no properties.
        create(|code| unsafe { make(self.0, flags, packet, packets, null(), code) }).map(Memory)
    }

    pub(crate) fn sampler(&self, [normalized, addressing, filter]: [u32; 3]) -> Outcome<Sampler> {
        let make = function!(clCreateSampler);
        // SAFETY: all arguments are plain values.
        create(|code| unsafe { make(self.0, normalized, addressing, filter, code) }).map(Sampler)
    }

    pub(crate) fn allocate_svm(&self, flags: u64, size: usize, alignment: u32) -> Outcome<usize> {
        // SAFETY: all arguments are plain values.
        let address = unsafe { function!(clSVMAlloc)(self.0, flags, size, alignment) } as usize;
        require(address != 0, cl::CL_MEM_OBJECT_ALLOCATION_FAILURE).map(|()| address)
    }

    /// The caller passes each result of [`Self::allocate_svm`] once.
    pub(crate) fn free_svm(&self, address: usize) -> Outcome {
        // SAFETY: the address is the driver's own, and no Rust value points there.
        unsafe { function!(clSVMFree)(self.0, address as *mut c_void) };
        Ok(())
    }
}

impl Memory {
    pub(crate) fn part(&self, flags: u64, origin: usize, size: usize) -> Outcome<Self> {
        let (make, region) = (
            function!(clCreateSubBuffer),
            cl::cl_buffer_region { origin, size },
        );
        let (flags, kind) = (copying(flags, &[]), cl::CL_BUFFER_CREATE_TYPE_REGION);
        // SAFETY: the region is live.
        create(|code| unsafe { make(self.0, flags, kind, (&raw const region).cast(), code) })
            .map(Self)
    }

    /// Drops `value` when the driver frees the object, which it does after its last command.
    pub(crate) fn keep<T: Send>(&self, value: T) -> Outcome {
        unsafe extern "C" fn freed<T>(_: *mut c_void, value: *mut c_void) {
            // SAFETY: the driver calls this once, with the box below.
            drop(unsafe { Box::from_raw(value.cast::<T>()) });
        }
        let (set, value) = (
            function!(clSetMemObjectDestructorCallback),
            Box::into_raw(Box::new(value)),
        );
        // SAFETY: the callback takes the box's type.
        super::check(unsafe { set(self.0, Some(freed::<T>), value.cast()) })
    }

    pub(crate) fn pixel_size(&self) -> Outcome<usize> {
        fixed(function!(clGetImageInfo), self.0, cl::CL_IMAGE_ELEMENT_SIZE)
    }
}

/// The flags for the driver. The client enforces those that limit the host, and a client's host
/// pointer means nothing here.
fn copying(flags: u64, contents: &[u8]) -> u64 {
    let host = cl::CL_MEM_HOST_NO_ACCESS | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_WRITE_ONLY;
    let pointers = cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR;
    flags & !(host | pointers)
        | if contents.is_empty() {
            0
        } else {
            cl::CL_MEM_COPY_HOST_PTR
        }
}
