//! Calls that a loader can reach, for features that no remote device reports. Each fails as the
//! specification says it does without its feature.

use ldgpu_opencl_entry::entry;
use ldgpu_opencl_protocol::{Outcome, cl};

use super::Destructor;
use super::c::{Answer, Events, List, Raw};

macro_rules! absent {
    ($($name:ident $function:ident($($parameter:ident $(<$item:ty>)?),*) $(-> $result:ident)? = $code:ident;)*) => {$(
        #[entry($name)]
        fn $function($(_: $parameter $(<$item>)?),*) -> Outcome $(<$result>)? {
            Err(cl::$code)
        }
    )*};
}

type Words<T> = *const T;
type Place<T> = *mut T;

absent! {
    clSetCommandQueueProperty set_queue_property(Raw, u64, u32, Place<u64>) = CL_INVALID_OPERATION;
    clSetProgramReleaseCallback on_program_release(Raw, Destructor, Raw) = CL_INVALID_OPERATION;
    clCreateFromGLBuffer gl_buffer(Raw, u64, u32) -> Raw = CL_INVALID_CONTEXT;
    clCreateFromGLTexture gl_texture(Raw, u64, u32, i32, u32) -> Raw = CL_INVALID_CONTEXT;
    clCreateFromGLTexture2D gl_texture_2d(Raw, u64, u32, i32, u32) -> Raw = CL_INVALID_CONTEXT;
    clCreateFromGLTexture3D gl_texture_3d(Raw, u64, u32, i32, u32) -> Raw = CL_INVALID_CONTEXT;
    clCreateFromGLRenderbuffer gl_renderbuffer(Raw, u64, u32) -> Raw = CL_INVALID_CONTEXT;
    clGetGLObjectInfo gl_object_info(Raw, Place<u32>, Place<u32>) = CL_INVALID_GL_OBJECT;
    clGetGLTextureInfo gl_texture_info(Raw, u32, Answer) = CL_INVALID_GL_OBJECT;
    clGetGLContextInfoKHR gl_context_info(Words<isize>, u32, Answer) = CL_INVALID_OPERATION;
    clEnqueueAcquireGLObjects gl_acquire(Raw, List<Raw>, Events) = CL_INVALID_CONTEXT;
    clEnqueueReleaseGLObjects gl_release(Raw, List<Raw>, Events) = CL_INVALID_CONTEXT;
    clCreateEventFromGLsyncKHR gl_event(Raw, Raw) -> Raw = CL_INVALID_CONTEXT;
    clCreateFromEGLImageKHR egl_image(Raw, Raw, Raw, u64, Words<isize>) -> Raw = CL_INVALID_OPERATION;
    clEnqueueAcquireEGLObjectsKHR egl_acquire(Raw, List<Raw>, Events) = CL_INVALID_OPERATION;
    clEnqueueReleaseEGLObjectsKHR egl_release(Raw, List<Raw>, Events) = CL_INVALID_OPERATION;
    clCreateEventFromEGLSyncKHR egl_event(Raw, Raw, Raw) -> Raw = CL_INVALID_OPERATION;
    clCreateSubDevicesEXT fission(Raw, Words<u64>, u32, Place<Raw>, Place<u32>) = CL_INVALID_OPERATION;
    clRetainDeviceEXT retain_fission(Raw) = CL_INVALID_OPERATION;
    clReleaseDeviceEXT release_fission(Raw) = CL_INVALID_OPERATION;
}
