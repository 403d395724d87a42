//! The foreign boundary: the vendor's driver, behind owned handles and checked sizes.

mod context;
mod kernel;
mod mapping;
mod queue;
mod staging;

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::OnceLock;

use ldgpu_opencl_protocol::cl::{self, cl_function_types as types, cl_int};
use ldgpu_opencl_protocol::{ByteBuf, Facts, Outcome, STRING_LISTS, require};

pub(crate) use context::{Context, Memory, Sampler};
pub(crate) use kernel::{Kernel, Program, Value};
pub(crate) use mapping::Mapping;
pub(crate) use queue::{Enqueue, Event, Queue, Spot};
pub(crate) use staging::{Block, Staging};

macro_rules! functions {
    ($($name:ident)*) => {
        pastey::paste! {
            #[expect(non_snake_case, reason = "the specification's names")]
            struct Functions {
                $($name: types::[<$name _t>],)*
            }
        }

        impl Functions {
            fn resolve(loader: &libloading::Library) -> Self {
                // SAFETY: each field has the type that the specification gives its function.
                Self { $($name: unsafe { loader.get(stringify!($name)) }.ok().map(|symbol| *symbol),)* }
            }
        }
    };
}

functions! {
    clGetPlatformIDs clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo clCreateSubDevices
    clReleaseDevice clGetDeviceAndHostTimer clGetHostTimer
    clCreateContext clReleaseContext clGetSupportedImageFormats
    clCreateCommandQueue clCreateCommandQueueWithProperties clReleaseCommandQueue
    clGetCommandQueueInfo clSetDefaultDeviceCommandQueue clFlush clFinish
    clCreateBuffer clCreateSubBuffer clCreateImage clCreatePipe clGetImageInfo clReleaseMemObject
    clSetMemObjectDestructorCallback
    clCreateSampler clReleaseSampler clSVMAlloc clSVMFree
    clCreateProgramWithSource clCreateProgramWithIL clCreateProgramWithBinary
    clCreateProgramWithBuiltInKernels clSetProgramSpecializationConstant clBuildProgram
    clCompileProgram clLinkProgram clGetProgramInfo clGetProgramBuildInfo clReleaseProgram
    clCreateKernel clSetKernelArg clSetKernelArgSVMPointer clSetKernelExecInfo clGetKernelInfo
    clGetKernelArgInfo clGetKernelWorkGroupInfo clGetKernelSubGroupInfo clReleaseKernel
    clWaitForEvents clGetEventInfo clGetEventProfilingInfo clReleaseEvent
    clEnqueueNDRangeKernel clEnqueueMarkerWithWaitList clEnqueueBarrierWithWaitList
    clEnqueueMigrateMemObjects clEnqueueMapBuffer clEnqueueUnmapMemObject
    clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer clEnqueueFillBuffer
    clEnqueueReadBufferRect clEnqueueWriteBufferRect clEnqueueCopyBufferRect
    clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage clEnqueueFillImage
    clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage clEnqueueSVMMemcpy clEnqueueSVMMemFill
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// One of the loader's functions, or an early return if the loader is too old to have it.
macro_rules! function {
    ($name:ident) => {
        ($crate::driver::FUNCTIONS
            .get()
            .and_then(|functions| functions.$name))
        .ok_or(cl::CL_INVALID_OPERATION)?
    };
}
use function;

/// Declares a handle that is released when it is dropped.
macro_rules! handle {
    ($name:ident, $release:ident) => {
        pub(crate) struct $name(pub(super) *mut c_void);

        // SAFETY: OpenCL's calls are thread-safe, apart from those that take `&mut Kernel` here.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                if let Some(release) = $crate::driver::FUNCTIONS.get().and_then(|f| f.$release) {
                    // SAFETY: this value owns one reference.
                    unsafe { release(self.0) };
                }
            }
        }
    };
}
use handle;

handle!(Device, clReleaseDevice);

pub(crate) struct Platform(cl::cl_platform_id);

// SAFETY: a platform is never released, and its calls are thread-safe.
unsafe impl Send for Platform {}
// SAFETY: as above.
unsafe impl Sync for Platform {}

/// Loads the ICD loader, and through it every driver, for the life of the process.
pub(crate) fn platforms() -> Result<Vec<Platform>, libloading::Error> {
    // SAFETY: this runs once, before the process has a second thread.
    unsafe { std::env::set_var(ldgpu_opencl_protocol::settings::INSIDE_PROVIDER, "1") };
    // SAFETY: the system's OpenCL loader is made to be loaded like this.
    let loader = Box::leak(Box::new(unsafe {
        libloading::Library::new("libOpenCL.so.1")
    }?));
    FUNCTIONS.get_or_init(|| Functions::resolve(loader));
    let list = || {
        let get = function!(clGetPlatformIDs);
        // SAFETY: `list` passes room for `count` entries.
        list(null_mut(), |count, items, total| unsafe {
            get(count, items, total)
        })
    };
    Ok(list()
        .unwrap_or_default()
        .into_iter()
        .map(Platform)
        .collect())
}

impl Platform {
    pub(crate) fn info(&self, name: u32) -> Outcome<ByteBuf> {
        query(function!(clGetPlatformInfo), self.0, name)
    }

    pub(crate) fn devices(&self, kind: u64) -> Outcome<Vec<Device>> {
        let get = function!(clGetDeviceIDs);
        // SAFETY: `list` passes room for `count` entries.
        let ids = list(null_mut(), |count, items, total| unsafe {
            get(self.0, kind, count, items, total)
        });
        Ok(ids?.into_iter().map(Device).collect())
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Device {
    pub(crate) fn info(&self, name: u32) -> Outcome<ByteBuf> {
        let bytes = query(function!(clGetDeviceInfo), self.0, name)?;
        if !STRING_LISTS.contains(&name) {
            return Ok(bytes);
        }
        let addresses = bytemuck::pod_collect_to_vec::<u8, usize>(&bytes).into_iter();
        // SAFETY: these queries return C strings that last as long as the device.
        let strings = addresses.map(|address| unsafe { std::ffi::CStr::from_ptr(address as _) });
        Ok(strings
            .flat_map(|string| string.to_bytes_with_nul())
            .copied()
            .collect::<Vec<_>>()
            .into())
    }

    /// Returns how many parts there are, and the parts unless `room` is zero.
    pub(crate) fn partition(&self, properties: &[isize], room: usize) -> Outcome<(u32, Vec<Self>)> {
        let create = function!(clCreateSubDevices);
        // A list by counts has a terminator of its own.
        let properties = [properties, &[0; 3]].concat();
        let (mut parts, mut total) = (vec![null_mut::<c_void>(); room], 0);
        let destination = pointer(&parts).cast_mut();
        // SAFETY: the properties are terminated, and `parts` has the stated room.
        check(unsafe {
            create(
                self.0,
                properties.as_ptr(),
                count(&parts)?,
                destination,
                &mut total,
            )
        })?;
        parts.truncate(total as usize);
        Ok((total, parts.into_iter().map(Self).collect()))
    }

    /// The device's clock and the host's, or the host's alone.
    pub(crate) fn timers(&self, both: bool) -> Outcome<[u64; 2]> {
        let (mut device, mut host) = (0, 0);
        // SAFETY: the results go to live variables.
        check(unsafe {
            if both {
                function!(clGetDeviceAndHostTimer)(self.0, &mut device, &mut host)
            } else {
                function!(clGetHostTimer)(self.0, &mut host)
            }
        })?;
        Ok([device, host])
    }
}

/// Sends on what C code in this process has buffered for its standard output.
pub(crate) fn flush_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: the C library keeps `stdout` valid.
    unsafe { libc::fflush(stdout) };
}

/// Runs `start` so that the threads which it creates are batch threads. Those get the same share of
/// the cores, but do not preempt a thread that wakes them while it holds the driver's locks.
pub(crate) fn with_batch_threads<T>(start: impl FnOnce() -> T) -> T {
    let change = |from, to| {
        // SAFETY: all zeros is a valid parameter, and the one that both policies take.
        unsafe {
            libc::sched_getscheduler(0) == from
                && libc::sched_setscheduler(0, to, &std::mem::zeroed()) == 0
        }
    };
    let changed = change(libc::SCHED_OTHER, libc::SCHED_BATCH);
    let outcome = start();
    if changed {
        change(libc::SCHED_BATCH, libc::SCHED_OTHER);
    }
    outcome
}

/// Ends the process without the exit handlers, in which a driver would wait for running kernels.
pub(crate) fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status) }
}

/// The answers to `names`, leaving out those that the driver does not know.
pub(crate) fn facts(
    names: impl IntoIterator<Item = u32>,
    ask: impl Fn(u32) -> Outcome<ByteBuf>,
) -> Facts {
    let answers = names.into_iter().map(|name| (name, ask(name)));
    Facts(
        answers
            .filter(|(_, answer)| *answer != Err(cl::CL_INVALID_VALUE))
            .collect(),
    )
}

fn check(code: cl_int) -> Outcome {
    require(code == cl::CL_SUCCESS, code)
}

fn count<T>(items: &[T]) -> Outcome<u32> {
    u32::try_from(items.len()).map_err(|_| cl::CL_INVALID_VALUE)
}

/// OpenCL wants null for an empty list.
fn pointer<T>(items: &[T]) -> *const T {
    if items.is_empty() {
        std::ptr::null()
    } else {
        items.as_ptr()
    }
}

/// Runs a call that returns a handle and sets a code.
fn create(call: impl FnOnce(*mut cl_int) -> *mut c_void) -> Outcome<*mut c_void> {
    let mut code = cl::CL_SUCCESS;
    let handle = call(&mut code);
    check(code)?;
    require(!handle.is_null(), cl::CL_OUT_OF_RESOURCES).map(|()| handle)
}

/// Runs a call first for its count and then for its items.
fn list<T: Clone>(blank: T, call: impl Fn(u32, *mut T, *mut u32) -> cl_int) -> Outcome<Vec<T>> {
    let mut total = 0;
    check(call(0, null_mut(), &mut total))?;
    let mut items = vec![blank; total as usize];
    if total > 0 {
        check(call(total, items.as_mut_ptr(), null_mut()))?;
    }
    Ok(items)
}

/// Runs a query first for its size and then for its bytes.
fn sized(call: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Outcome<ByteBuf> {
    let mut size = 0;
    check(call(0, null_mut(), &mut size))?;
    let mut bytes = vec![0u8; size];
    if size > 0 {
        check(call(size, bytes.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(bytes.into())
}

type Getter = unsafe extern "C" fn(*mut c_void, u32, usize, *mut c_void, *mut usize) -> cl_int;

/// The plainest form of query. `handle` is the live handle of the getter's kind.
fn query(get: Getter, handle: *mut c_void, name: u32) -> Outcome<ByteBuf> {
    // SAFETY: `sized` passes a buffer of the stated size.
    sized(|size, value, written| unsafe { get(handle, name, size, value, written) })
}

/// A query whose result has a known size, in one call.
fn fixed<T: bytemuck::Pod>(get: Getter, handle: *mut c_void, name: u32) -> Outcome<T> {
    let mut value = T::zeroed();
    // SAFETY: the result goes to a live variable of the stated size.
    check(unsafe {
        get(
            handle,
            name,
            size_of::<T>(),
            (&raw mut value).cast(),
            null_mut(),
        )
    })?;
    Ok(value)
}
