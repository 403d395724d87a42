/* A layer for the ICD loader that makes the device report itself as a GPU. With OPENCL_PRETEND_FAULT
 * set, every kernel faults as on NVIDIA's driver: its event completes, and clFinish fails.
 * Copies between buffers are refused, as when a GPU finds out late that it has no memory for them. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <stdlib.h>

static struct _cl_icd_dispatch own;
static const struct _cl_icd_dispatch *next;
static _Atomic(cl_command_queue) faulted;

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void *value, size_t *written) {
    cl_int status = next->clGetDeviceInfo(device, name, size, value, written);
    if (!status && value && name == CL_DEVICE_TYPE) *(cl_device_type *)value = CL_DEVICE_TYPE_GPU;
    return status;
}

static cl_int refuse(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset, size_t to_offset, size_t size,
                     cl_uint count, const cl_event *waits, cl_event *event) {
    return CL_MEM_OBJECT_ALLOCATION_FAILURE;
}

static cl_int fault(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t *offset,
                    const size_t *global, const size_t *local, cl_uint count, const cl_event *waits, cl_event *event) {
    faulted = queue;
    return next->clEnqueueMarkerWithWaitList(queue, count, waits, event);
}

static cl_int finish(cl_command_queue queue) {
    cl_int status = next->clFinish(queue);
    return !faulted ? status : queue == faulted ? CL_INVALID_COMMAND_QUEUE : CL_OUT_OF_RESOURCES;
}

cl_int clGetLayerInfo(cl_layer_info name, size_t size, void *value, size_t *written) {
    if (name != CL_LAYER_API_VERSION) return CL_INVALID_VALUE;
    if (value) *(cl_layer_api_version *)value = CL_LAYER_API_VERSION_100;
    if (written) *written = sizeof(cl_layer_api_version);
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch *target, cl_uint *own_entries, const cl_icd_dispatch **layer) {
    next = target;
    own.clGetDeviceInfo = device_info;
    own.clEnqueueCopyBuffer = refuse;
    own.clFinish = finish;
    if (getenv("OPENCL_PRETEND_FAULT")) own.clEnqueueNDRangeKernel = fault;
    *own_entries = sizeof own / sizeof(void *);
    *layer = &own;
    return CL_SUCCESS;
}
