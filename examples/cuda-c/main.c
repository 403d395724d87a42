/* An ordinary CUDA program, which knows nothing of ldgpu. It compiles a kernel with NVRTC. With a
 * GPU it also runs the kernel, a cuBLAS product and a cuSOLVER solve, and checks each on the CPU. */

#include <cublas_v2.h>
#include <cuda.h>
#include <cusolverDn.h>
#include <math.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 16 }; /* The side of the matrices. */

static const char KERNEL[] = "extern \"C\" __global__ void square(double *x) {"
                             "    x[threadIdx.x] *= x[threadIdx.x];"
                             "}";

#define CHECK(call, describe)                                                                      \
    do {                                                                                           \
        int status = (call);                                                                       \
        if (status) {                                                                              \
            fprintf(stderr, "%s gave %d: %s\n", #call, status, describe(status));                  \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)
#define DRIVER(call) CHECK(call, driver_text)
#define NVRTC(call) CHECK(call, nvrtcGetErrorString)
#define CUBLAS(call) CHECK(call, cublasGetStatusString)
#define CUSOLVER(call) CHECK(call, cusolver_text)

static const char *driver_text(CUresult status) {
    const char *text = NULL;
    cuGetErrorString(status, &text);
    return text ? text : "an unknown status";
}

static const char *cusolver_text(cusolverStatus_t status) {
    return status == CUSOLVER_STATUS_NOT_INITIALIZED ? "cuSOLVER could not start" : "a failure";
}

/* Makes the first GPU current, and gives its compute capability. */
static int open_gpu(void) {
    CUdevice device;
    CUcontext context;
    int major, minor;
    DRIVER(cuDeviceGet(&device, 0));
    DRIVER(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    DRIVER(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    DRIVER(cuDevicePrimaryCtxRetain(&context, device));
    DRIVER(cuCtxSetCurrent(context));
    return 10 * major + minor;
}

static char *compile(int capability) {
    char option[64];
    const char *options[] = {option};
    nvrtcProgram program;
    int major, minor;
    size_t size;
    snprintf(option, sizeof option, "--gpu-architecture=sm_%d", capability);
    NVRTC(nvrtcVersion(&major, &minor));
    NVRTC(nvrtcCreateProgram(&program, KERNEL, NULL, 0, NULL, NULL));
    NVRTC(nvrtcCompileProgram(program, 1, options));
    NVRTC(nvrtcGetCUBINSize(program, &size));
    char *cubin = malloc(size);
    NVRTC(nvrtcGetCUBIN(program, cubin));
    NVRTC(nvrtcDestroyProgram(&program));
    printf("NVRTC %d.%d compiled %zu bytes for sm_%d\n", major, minor, size, capability);
    return cubin;
}

static void *allocate(size_t size) {
    CUdeviceptr address;
    DRIVER(cuMemAlloc(&address, size));
    return (void *)address;
}

static double *upload(const double *matrix) {
    double *copy = allocate(N * N * sizeof *copy);
    DRIVER(cuMemcpyHtoD((CUdeviceptr)copy, matrix, N * N * sizeof *copy));
    return copy;
}

static void compare(const char *what, const double *on_gpu, const double *expected) {
    double found[N * N];
    DRIVER(cuMemcpyDtoH(found, (CUdeviceptr)on_gpu, sizeof found));
    for (int i = 0; i < N * N; i++) {
        if (!(fabs(found[i] - expected[i]) < 1e-6)) {
            fprintf(stderr, "the %s is wrong\n", what);
            exit(1);
        }
    }
    printf("the %s agrees with the CPU\n", what);
}

int main(void) {
    CUresult gpu = cuInit(0);
    char *cubin = compile(gpu == CUDA_SUCCESS ? open_gpu() : 75);
    if (gpu != CUDA_SUCCESS) {
        printf("no GPU: %s\n", driver_text(gpu));
        return 0;
    }

    /* Stored by columns. The heavy diagonal makes it safe to solve. */
    double matrix[N * N], squares[N * N], product[N * N] = {0};
    for (int i = 0; i < N * N; i++) {
        matrix[i] = i * 7 % 11 + (i % N == i / N ? 200 : 0);
        squares[i] = matrix[i] * matrix[i];
    }
    for (int i = 0; i < N * N; i++)
        for (int k = 0; k < N; k++)
            product[i] += matrix[k * N + i % N] * squares[i / N * N + k];
    double *a = upload(matrix), *b = upload(matrix), *c = upload(matrix);

    CUmodule module;
    CUfunction kernel;
    void *arguments[] = {&b};
    DRIVER(cuModuleLoadData(&module, cubin));
    DRIVER(cuModuleGetFunction(&kernel, module, "square"));
    DRIVER(cuLaunchKernel(kernel, 1, 1, 1, N * N, 1, 1, 0, NULL, arguments, NULL));
    compare("kernel", b, squares);

    cublasHandle_t blas;
    double one = 1, zero = 0;
    CUBLAS(cublasCreate(&blas));
    CUBLAS(cublasDgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, N, N, N, &one, a, N, b, N, &zero, c, N));
    compare("cuBLAS product", c, product);

    cusolverDnHandle_t solver;
    int length, *pivots = allocate(N * sizeof(int)), *info = allocate(sizeof(int));
    CUSOLVER(cusolverDnCreate(&solver));
    CUSOLVER(cusolverDnDgetrf_bufferSize(solver, N, N, a, N, &length));
    CUSOLVER(cusolverDnDgetrf(solver, N, N, a, N, allocate(length * sizeof *a), pivots, info));
    CUSOLVER(cusolverDnDgetrs(solver, CUBLAS_OP_N, N, N, a, N, pivots, c, N, info));
    compare("cuSOLVER solve", c, squares);
    return 0;
}
