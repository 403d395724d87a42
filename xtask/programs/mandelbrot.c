/* Draws the Mandelbrot set on the first OpenCL device, checks every pixel against the CPU, and
 * writes a picture. It knows nothing of ldgpu.
 *
 *   mandelbrot FILE.bmp
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 1200, HEIGHT = 800, STEPS = 200 };

/* Fixed-point arithmetic gives the same answer on every device. */
#define ESCAPE                                                                  \
    int escape(int column, int row, int width, int height, int steps) {         \
        long one = 1L << 26, x = 0, y = 0;                                      \
        long real = 3 * one * column / width - 9 * one / 4;                     \
        long imaginary = 2 * one * row / height - one;                          \
        int step = 0;                                                           \
        for (; step < steps && x * x + y * y <= 4 * one * one; step++) {        \
            long next = (x * x - y * y) / one + real;                           \
            y = 2 * x * y / one + imaginary;                                    \
            x = next;                                                           \
        }                                                                       \
        return step;                                                            \
    }
#define QUOTE(...) #__VA_ARGS__
#define TEXT(...) QUOTE(__VA_ARGS__)

static ESCAPE

static const char *SOURCE = TEXT(ESCAPE
    kernel void draw(global int *counts, int steps) {
        int x = get_global_id(0), y = get_global_id(1), width = get_global_size(0);
        counts[y * width + x] = escape(x, y, width, get_global_size(1), steps);
    });

static cl_int error;

static void check(const char *what) {
    if (error) {
        fprintf(stderr, "could not %s: OpenCL error %d\n", what, error);
        exit(1);
    }
}

static void write_picture(const char *path, const int *counts) {
    uint32_t bytes = 3 * WIDTH * HEIGHT;
    uint32_t header[13] = {54 + bytes, 0, 54, 40, WIDTH, HEIGHT, 1 | 24 << 16, 0, bytes};
    FILE *file = fopen(path, "wb");
    if (!file) perror(path), exit(1);
    fputs("BM", file);
    fwrite(header, sizeof header, 1, file);
    for (int i = 0; i < WIDTH * HEIGHT; i++)
        for (int colour = 0; colour < 3; colour++)
            fputc(counts[i] == STEPS ? 0 : 255 * pow(counts[i] / (double)STEPS, 0.3 + 0.25 * colour), file);
    if (fclose(file)) perror(path), exit(1);
}

int main(int argc, char **argv) {
    static int counts[WIDTH * HEIGHT];
    cl_platform_id platform;
    cl_device_id device;
    char name[256];
    if (argc != 2) return fputs("usage: mandelbrot FILE.bmp\n", stderr), 2;
    error = clGetPlatformIDs(1, &platform, NULL), check("find a platform");
    error = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL), check("find a device");
    error = clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL), check("name the device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    check("make a context");
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, &error);
    check("make a queue");
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, &error);
    check("make a program");
    error = clBuildProgram(program, 0, NULL, NULL, NULL, NULL), check("build the program");
    cl_kernel kernel = clCreateKernel(program, "draw", &error);
    check("make a kernel");
    cl_mem buffer = clCreateBuffer(context, CL_MEM_WRITE_ONLY, sizeof counts, NULL, &error);
    check("make a buffer");
    error = clSetKernelArg(kernel, 0, sizeof buffer, &buffer), check("pass the buffer");
    error = clSetKernelArg(kernel, 1, sizeof(int), &(int){STEPS}), check("pass the steps");
    error = clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){WIDTH, HEIGHT}, NULL, 0, NULL, NULL);
    check("launch the kernel");
    error = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof counts, counts, 0, NULL, NULL);
    check("read the result");
    for (int i = 0; i < WIDTH * HEIGHT; i++)
        if (counts[i] != escape(i % WIDTH, i / WIDTH, WIDTH, HEIGHT, STEPS))
            return fprintf(stderr, "pixel %d differs from the CPU's\n", i), 1;
    write_picture(argv[1], counts);
    printf("All %d pixels from %s match the CPU's. The picture is %s\n", WIDTH * HEIGHT, name, argv[1]);
    return 0;
}
