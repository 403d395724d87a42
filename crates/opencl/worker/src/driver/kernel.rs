//! Programs and kernels.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};

use ldgpu_opencl_protocol::{ByteBuf, Outcome, cl, require};

use super::{
    Context, Device, Memory, Queue, Sampler, check, count, create, function, handle, pointer,
    query, sized,
};

handle!(Program, clReleaseProgram);
handle!(Kernel, clReleaseKernel);

/// What can be passed to a kernel.
#[derive(Clone, Copy)]
pub(crate) enum Value<'a> {
    Bytes(&'a [u8]),
    /// A size with no bytes: local memory, or a null pointer.
    Size(usize),
    Memory(&'a Memory),
    Sampler(&'a Sampler),
    Queue(&'a Queue),
    Svm(usize),
}

fn handles(devices: &[&Device]) -> Vec<cl::cl_device_id> {
    devices.iter().map(|device| device.0).collect()
}

impl Program {
    pub(crate) fn from_source(context: &Context, source: &[u8]) -> Outcome<Self> {
        // A length of zero means that the text is terminated.
        let (make, text) = (
            function!(clCreateProgramWithSource),
            [source, &[0]].concat(),
        );
        // SAFETY: one string, of the stated length.
        create(|code| unsafe { make(context.0, 1, &mut text.as_ptr().cast(), &source.len(), code) })
            .map(Self)
    }

    pub(crate) fn from_intermediate(context: &Context, code: &[u8]) -> Outcome<Self> {
        let make = function!(clCreateProgramWithIL);
        // SAFETY: the bytes have the stated length.
        create(|error| unsafe { make(context.0, pointer(code).cast(), code.len(), error) })
            .map(Self)
    }

    /// Sets one of `statuses` for each binary.
    pub(crate) fn from_binaries(
        context: &Context,
        devices: &[&Device],
        binaries: &[&[u8]],
        statuses: &mut [i32],
    ) -> Outcome<Self> {
        require(
            devices.len() == binaries.len() && devices.len() == statuses.len(),
            cl::CL_INVALID_VALUE,
        )?;
        let (make, total, devices) = (
            function!(clCreateProgramWithBinary),
            count(devices)?,
            handles(devices),
        );
        let (lengths, mut starts): (Vec<_>, Vec<_>) =
            binaries.iter().map(|b| (b.len(), pointer(b))).unzip();
        // SAFETY: all four lists have `total` entries.
        create(|code| unsafe {
            make(
                context.0,
                total,
                pointer(&devices),
                lengths.as_ptr(),
                starts.as_mut_ptr(),
                statuses.as_mut_ptr(),
                code,
            )
        })
        .map(Self)
    }

    pub(crate) fn built_in(context: &Context, devices: &[&Device], names: &CStr) -> Outcome<Self> {
        let (make, total) = (
            function!(clCreateProgramWithBuiltInKernels),
            count(devices)?,
        );
        // SAFETY: the list has the stated length, and the names are terminated.
        create(|code| unsafe {
            make(
                context.0,
                total,
                pointer(&handles(devices)),
                names.as_ptr(),
                code,
            )
        })
        .map(Self)
    }

    pub(crate) fn specialize(&self, constant: u32, value: &[u8]) -> Outcome {
        let set = function!(clSetProgramSpecializationConstant);
        // SAFETY: the value has the stated length.
        check(unsafe { set(self.0, constant, value.len(), pointer(value).cast()) })
    }

    pub(crate) fn build(&self, devices: &[&Device], options: Option<&CStr>) -> Outcome {
        let (total, options) = (count(devices)?, options.map_or(null(), CStr::as_ptr));
        // SAFETY: the list has the stated length, and the options are terminated.
        check(unsafe {
            function!(clBuildProgram)(
                self.0,
                total,
                pointer(&handles(devices)),
                options,
                None,
                null_mut(),
            )
        })
    }

    pub(crate) fn compile(
        &self,
        devices: &[&Device],
        options: Option<&CStr>,
        headers: &[(&CStr, Self)],
    ) -> Outcome {
        let (total, options) = (count(devices)?, options.map_or(null(), CStr::as_ptr));
        let (names, texts): (Vec<_>, Vec<_>) = headers
            .iter()
            .map(|(name, text)| (name.as_ptr(), text.0))
            .unzip();
        // SAFETY: the lists have the stated lengths, and all strings are terminated.
        check(unsafe {
            function!(clCompileProgram)(
                self.0,
                total,
                pointer(&handles(devices)),
                options,
                count(headers)?,
                pointer(&texts),
                pointer(&names).cast_mut(),
                None,
                null_mut(),
            )
        })
    }

    /// A link that fails may still leave a program, for its log.
    pub(crate) fn link(
        context: &Context,
        devices: &[&Device],
        options: Option<&CStr>,
        inputs: &[&Self],
    ) -> Outcome<(Option<Self>, Outcome)> {
        let (options, mut code) = (options.map_or(null(), CStr::as_ptr), cl::CL_SUCCESS);
        let inputs: Vec<_> = inputs.iter().map(|input| input.0).collect();
        // SAFETY: the lists have the stated lengths, and the options are terminated.
        let linked = unsafe {
            function!(clLinkProgram)(
                context.0,
                count(devices)?,
                pointer(&handles(devices)),
                options,
                count(&inputs)?,
                pointer(&inputs),
                None,
                null_mut(),
                &mut code,
            )
        };
        Ok(((!linked.is_null()).then(|| Self(linked)), check(code)))
    }

    pub(crate) fn info(&self, name: u32) -> Outcome<ByteBuf> {
        // The driver would write through the pointers in the result.
        require(name != cl::CL_PROGRAM_BINARIES, cl::CL_INVALID_VALUE)?;
        query(function!(clGetProgramInfo), self.0, name)
    }

    pub(crate) fn build_info(&self, device: &Device, name: u32) -> Outcome<ByteBuf> {
        let get = function!(clGetProgramBuildInfo);
        // SAFETY: `sized` passes a buffer of the stated size.
        sized(|size, value, written| unsafe { get(self.0, device.0, name, size, value, written) })
    }

    pub(crate) fn binary(&self, device: &Device) -> Outcome<ByteBuf> {
        let words = |name| {
            self.info(name)
                .map(|bytes| bytemuck::pod_collect_to_vec::<u8, usize>(&bytes))
        };
        let (devices, sizes) = (
            words(cl::CL_PROGRAM_DEVICES)?,
            words(cl::CL_PROGRAM_BINARY_SIZES)?,
        );
        let mut binaries: Vec<Vec<u8>> = sizes.iter().map(|size| vec![0; *size]).collect();
        let mut starts: Vec<_> = binaries.iter_mut().map(Vec::as_mut_ptr).collect();
        let (size, name) = (size_of_val(&*starts), cl::CL_PROGRAM_BINARIES);
        // SAFETY: each pointer has the room that the driver asked for.
        check(unsafe {
            function!(clGetProgramInfo)(self.0, name, size, starts.as_mut_ptr().cast(), null_mut())
        })?;
        // PoCL lists a parent in place of its sub-devices, which share its binary.
        let position = devices
            .iter()
            .position(|listed| *listed == device.0 as usize);
        Ok(binaries
            .into_iter()
            .nth(position.unwrap_or(0))
            .unwrap_or_default()
            .into())
    }

    pub(crate) fn kernel(&self, name: &CStr) -> Outcome<Kernel> {
        let make = function!(clCreateKernel);
        // SAFETY: the name is terminated.
        create(|code| unsafe { make(self.0, name.as_ptr(), code) }).map(Kernel)
    }
}

impl Kernel {
    pub(crate) fn set(&mut self, index: u32, value: Value) -> Outcome {
        let (size, bytes): (usize, *const c_void) = match value {
            Value::Bytes(bytes) => (bytes.len(), bytes.as_ptr().cast()),
            Value::Size(size) => (size, null()),
            Value::Memory(Memory(handle))
            | Value::Sampler(Sampler(handle))
            | Value::Queue(Queue(handle)) => {
                (size_of_val(handle), std::ptr::from_ref(handle).cast())
            }
            Value::Svm(address) => {
                // SAFETY: the driver keeps the address for the kernel and does not follow it.
                return check(unsafe {
                    function!(clSetKernelArgSVMPointer)(self.0, index, address as _)
                });
            }
        };
        // SAFETY: the bytes have the stated size, and `&mut` keeps other threads out.
        check(unsafe { function!(clSetKernelArg)(self.0, index, size, bytes) })
    }

    pub(crate) fn reach(&mut self, addresses: &[usize]) -> Outcome {
        let (name, size) = (cl::CL_KERNEL_EXEC_INFO_SVM_PTRS, size_of_val(addresses));
        // SAFETY: the list has the stated size.
        check(unsafe {
            function!(clSetKernelExecInfo)(self.0, name, size, addresses.as_ptr().cast())
        })
    }

    pub(crate) fn info(&self, name: u32) -> Outcome<ByteBuf> {
        query(function!(clGetKernelInfo), self.0, name)
    }

    pub(crate) fn parameter_info(&self, index: u32, name: u32) -> Outcome<ByteBuf> {
        let get = function!(clGetKernelArgInfo);
        // SAFETY: `sized` passes a buffer of the stated size.
        sized(|size, value, written| unsafe { get(self.0, index, name, size, value, written) })
    }

    pub(crate) fn work_group_info(&self, device: &Device, name: u32) -> Outcome<ByteBuf> {
        let get = function!(clGetKernelWorkGroupInfo);
        // SAFETY: `sized` passes a buffer of the stated size.
        sized(|size, value, written| unsafe { get(self.0, device.0, name, size, value, written) })
    }

    /// The size of the result can be part of the question.
    pub(crate) fn sub_group_info(
        &self,
        device: &Device,
        name: u32,
        input: Option<&[u8]>,
        size: usize,
    ) -> Outcome<ByteBuf> {
        let (mut result, mut written) = ([0usize; 8], 0);
        let size = size.min(size_of_val(&result));
        let words: Vec<usize> = bytemuck::pod_collect_to_vec(input.unwrap_or_default());
        let (length, input) =
            input.map_or((0, null()), |input| (input.len(), words.as_ptr().cast()));
        let value = if size == 0 {
            null_mut()
        } else {
            result.as_mut_ptr().cast()
        };
        // SAFETY: the input and the result have at least the stated sizes.
        check(unsafe {
            function!(clGetKernelSubGroupInfo)(
                self.0,
                device.0,
                name,
                length,
                input,
                size,
                value,
                &mut written,
            )
        })?;
        let bytes = bytemuck::bytes_of(&result);
        Ok(ByteBuf::from(&bytes[..written.min(bytes.len())]))
    }
}
