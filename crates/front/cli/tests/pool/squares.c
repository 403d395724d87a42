/* Squares numbers on the first OpenCL device and checks them.
   With "hold" it does so again when its input ends. PRELUDE goes in front of the kernel's source. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 65536
static cl_uint numbers[COUNT];

static void check(const char *step, cl_int error) {
    if (error == CL_SUCCESS) return;
    printf("%s failed: %d\n", step, error);
    exit(1);
}

static void square(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, cl_uint first) {
    size_t count = COUNT;
    for (cl_uint i = 0; i < COUNT; i++) numbers[i] = first + i;
    check("write", clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL));
    check("launch", clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL));
    check("read", clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL));
    for (cl_uint i = 0; i < COUNT; i++) check("result", numbers[i] != (first + i) * (first + i));
}

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    cl_int error;
    char text[4096];
    setvbuf(stdout, NULL, _IOLBF, 0);
    check("platform", clGetPlatformIDs(1, &platform, NULL));
    check("device", clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check("context", error);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
    check("queue", error);

    const char *source[] = {
        getenv("PRELUDE") ? getenv("PRELUDE") : " ",
        "\nkernel void square(global uint *n) { n[get_global_id(0)] *= n[get_global_id(0)]; }",
    };
    cl_program program = clCreateProgramWithSource(context, 2, source, NULL, &error);
    check("program", error);
    error = clBuildProgram(program, 1, &device, "", NULL, NULL);
    if (error && !clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL)) puts(text);
    check("build", error);
    cl_kernel kernel = clCreateKernel(program, "square", &error);
    check("kernel", error);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof numbers, NULL, &error);
    check("buffer", error);
    check("argument", clSetKernelArg(kernel, 0, sizeof buffer, &buffer));

    square(queue, kernel, buffer, 1);
    check("version", clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof text, text, NULL));
    printf("right on %s\n", text);
    if (argc > 1 && !strcmp(argv[1], "hold")) {
        while (getchar() != EOF) {}
        square(queue, kernel, buffer, 2);
        puts("right again");
    }
    return 0;
}
