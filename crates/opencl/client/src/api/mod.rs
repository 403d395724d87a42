//! The C boundary: OpenCL's entry points, and the table through which ICD loaders reach them.

pub(crate) mod c;

mod absent;
mod buffer;
mod context;
mod event;
mod image;
mod kernel;
mod memory;
mod native;
mod platform;
mod program;
mod queue;
mod sampler;
mod svm;

use ldgpu_opencl_protocol::cl::cl_icd::cl_icd_dispatch;

use self::{absent::*, buffer::*, context::*, event::*, image::*, kernel::*, memory::*};
use self::{native::*, platform::*, program::*, queue::*, sampler::*, svm::*};

#[repr(transparent)]
pub(crate) struct Dispatch(cl_icd_dispatch);

// SAFETY: the table is never written. Its only data pointers are the null slots of other systems.
unsafe impl Sync for Dispatch {}

macro_rules! dispatch {
    ($($name:ident)*) => {
        Dispatch(cl_icd_dispatch {
            $($name: Some($name),)*
            // SAFETY: every slot is an optional function or a number.
            ..unsafe { std::mem::zeroed() }
        })
    };
}

pub(crate) static DISPATCH: Dispatch = dispatch! {
    clGetPlatformIDs clGetPlatformInfo clGetExtensionFunctionAddress
    clGetExtensionFunctionAddressForPlatform clUnloadCompiler clUnloadPlatformCompiler
    clGetDeviceIDs clGetDeviceInfo clCreateSubDevices clRetainDevice clReleaseDevice
    clGetDeviceAndHostTimer clGetHostTimer

    clCreateContext clCreateContextFromType clRetainContext clReleaseContext clGetContextInfo
    clSetContextDestructorCallback

    clCreateCommandQueue clCreateCommandQueueWithProperties clRetainCommandQueue
    clReleaseCommandQueue clGetCommandQueueInfo clSetDefaultDeviceCommandQueue clFlush clFinish
    clEnqueueMarker clEnqueueBarrier clEnqueueWaitForEvents clEnqueueMarkerWithWaitList
    clEnqueueBarrierWithWaitList

    clCreateBuffer clCreateBufferWithProperties clCreateSubBuffer clCreatePipe clGetPipeInfo
    clRetainMemObject clReleaseMemObject clGetMemObjectInfo clSetMemObjectDestructorCallback
    clEnqueueUnmapMemObject clEnqueueMigrateMemObjects
    clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer clEnqueueFillBuffer
    clEnqueueReadBufferRect clEnqueueWriteBufferRect clEnqueueCopyBufferRect clEnqueueMapBuffer

    clCreateImage clCreateImageWithProperties clCreateImage2D clCreateImage3D clGetImageInfo
    clGetSupportedImageFormats clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage
    clEnqueueFillImage clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage clEnqueueMapImage

    clCreateSampler clCreateSamplerWithProperties clRetainSampler clReleaseSampler clGetSamplerInfo

    clCreateProgramWithSource clCreateProgramWithIL clCreateProgramWithBinary
    clCreateProgramWithBuiltInKernels clRetainProgram clReleaseProgram clBuildProgram
    clCompileProgram clLinkProgram clGetProgramInfo clGetProgramBuildInfo
    clSetProgramSpecializationConstant

    clCreateKernel clCreateKernelsInProgram clCloneKernel clRetainKernel clReleaseKernel
    clSetKernelArg clSetKernelArgSVMPointer clSetKernelExecInfo clGetKernelInfo clGetKernelArgInfo
    clGetKernelWorkGroupInfo clGetKernelSubGroupInfo clGetKernelSubGroupInfoKHR
    clEnqueueNDRangeKernel clEnqueueTask clEnqueueNativeKernel

    clCreateUserEvent clSetUserEventStatus clWaitForEvents clGetEventInfo clGetEventProfilingInfo
    clSetEventCallback clRetainEvent clReleaseEvent

    clSVMAlloc clSVMFree clEnqueueSVMFree clEnqueueSVMMemcpy clEnqueueSVMMemFill clEnqueueSVMMap
    clEnqueueSVMUnmap clEnqueueSVMMigrateMem

    clSetCommandQueueProperty clSetProgramReleaseCallback
    clCreateFromGLBuffer clCreateFromGLTexture clCreateFromGLTexture2D clCreateFromGLTexture3D
    clCreateFromGLRenderbuffer clGetGLObjectInfo clGetGLTextureInfo clGetGLContextInfoKHR
    clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects clCreateEventFromGLsyncKHR
    clCreateFromEGLImageKHR clEnqueueAcquireEGLObjectsKHR clEnqueueReleaseEGLObjectsKHR
    clCreateEventFromEGLSyncKHR clCreateSubDevicesEXT clRetainDeviceEXT clReleaseDeviceEXT
};

/// Declares a type's retain and release calls.
macro_rules! counted {
    ($type:ty, $retain:ident, $release:ident) => {
        #[entry($retain)]
        fn retain(handle: Raw) -> Outcome {
            crate::core::retain::<$type, _>(handle)
        }

        #[entry($release)]
        fn release(handle: Raw) -> Outcome {
            crate::core::Destructors::inline(|| crate::core::release::<$type, _>(handle))
        }
    };
}
use counted;

/// A callback that is told which object has been destroyed.
type Destructor = Option<unsafe extern "C" fn(c::Raw, c::Raw)>;

fn add_destructor(
    list: &crate::core::Destructors,
    handle: c::Raw,
    callback: Destructor,
    data: c::Raw,
) -> ldgpu_opencl_protocol::Outcome {
    let callback = callback.ok_or(ldgpu_opencl_protocol::cl::CL_INVALID_VALUE)?;
    let (handle, data) = (handle as usize, data as usize);
    // SAFETY: the program gave this function and its data for this purpose.
    list.add(Box::new(move || unsafe {
        callback(handle as c::Raw, data as c::Raw)
    }));
    Ok(())
}
