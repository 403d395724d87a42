/* Times what clbench.c leaves out, with its helpers and in its format: wide [CASE...] */
#include "cases.h"
#include <pthread.h>
#include <semaphore.h>

enum { SIDE = 2048, BYTES = 4 * SIDE * SIDE, THREADS = 4 };

static const size_t ORIGIN[3];
static cl_int error;
static cl_mem image;
static cl_program program;
static cl_kernel busy;
static uint32_t rounds = 1 << 20;

static cl_program build(const char *source) {
    cl_program built = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    CL(clBuildProgram(built, 1, &device, "", NULL, NULL));
    return built;
}

static double run_busy(double on_host) {
    double start = now();
    CL(clSetKernelArg(busy, 1, sizeof rounds, &rounds));
    CL(clEnqueueTask(queue, busy, 0, NULL, NULL));
    usleep(on_host * 1e6);
    CL(clFinish(queue));
    return now() - start;
}

/* 50 ms on the device beside 50 ms on the host. */
static double overlap(void) {
    if (!busy) {
        busy = clCreateKernel(build("kernel void busy(global volatile uint *word, uint rounds) {"
                                    "  while (rounds--) *word = *word * 3 + 1; }"), "busy", &error);
        CL(clSetKernelArg(busy, 0, sizeof large, &large));
        run_busy(0);
        for (int i = 0; i < 4; i++) rounds *= 0.05 / run_busy(0);
    }
    return run_busy(0.05);
}

#define TIMED(name, ...) static double name(void) { double start = now(); __VA_ARGS__; return now() - start; }
#define NONE 0, NULL, NULL

TIMED(image_write, CL(clEnqueueWriteImage(queue, image, 1, ORIGIN, (size_t[]){SIDE, SIDE, 1}, 0, 0, host_out, NONE)); CL(clFinish(queue)))
TIMED(image_read, CL(clEnqueueReadImage(queue, image, 1, ORIGIN, (size_t[]){SIDE, SIDE, 1}, 0, 0, host_in, NONE)))
TIMED(image_tile, CL(clEnqueueReadImage(queue, image, 1, ORIGIN, (size_t[]){16, 16, 1}, 0, 0, host_in, NONE)))
TIMED(rect_read, CL(clEnqueueReadBufferRect(queue, large, 1, ORIGIN, ORIGIN, (size_t[]){1024, BYTES / 1024, 1}, 2048, 0, 1536, 0, host_in, NONE)))
TIMED(thin_read, CL(clEnqueueReadBufferRect(queue, large, 1, ORIGIN, ORIGIN, (size_t[]){16, BYTES / 64, 1}, 64, 0, 32, 0, host_in, NONE)))
TIMED(create_512k, cl_mem made = new_buffer(512 << 10, host_out); launch(made, *host_out, 0, NULL); CL(clFinish(queue)); CL(clReleaseMemObject(made)))
TIMED(read_256k, CL(clEnqueueReadBuffer(queue, large, 1, 0, 256 << 10, host_in, NONE)))
TIMED(write_256k, CL(clEnqueueWriteBuffer(queue, large, 1, 0, 256 << 10, host_out, NONE)); CL(clFinish(queue)))
TIMED(write_noise, CL(clEnqueueWriteBuffer(queue, large, 1, 0, 2 * BYTES, host_out, NONE)); CL(clFinish(queue)))
TIMED(query, size_t size; CL(clGetKernelWorkGroupInfo(add, device, CL_KERNEL_WORK_GROUP_SIZE, sizeof size, &size, NULL)))
TIMED(cached_build, CL(clReleaseProgram(build(SOURCE))))

/* Three uploads of 2 MiB, a launch and a download, with one wait. */
static double frame(void) {
    enum { PLANE = 2 << 20 };
    double start = now();
    for (int i = 0; i < 3; i++) CL(clEnqueueWriteBuffer(queue, large, CL_FALSE, i * PLANE, PLANE, host_out, NONE));
    launch(zeros, 0, 1, NULL);
    CL(clEnqueueReadBuffer(queue, large, CL_TRUE, 0, PLANE, host_in, NONE));
    return now() - start;
}

/* A write of data in which one word in fifty is not zero, or the read that brings it back. */
static double sparse(size_t bytes, int reads) {
    memset(host_in, 0, bytes);
    for (size_t i = 0; i < bytes / 4; i += 1 + host_out[i] % 99) host_in[i] = host_out[i];
    double start = now();
    CL(clEnqueueWriteBuffer(queue, large, CL_TRUE, 0, bytes, host_in, NONE));
    CL(clFinish(queue));
    if (!reads) return now() - start;
    start = now();
    CL(clEnqueueReadBuffer(queue, large, CL_TRUE, 0, bytes, host_in, NONE));
    return now() - start;
}

static double write_sparse(void) { return sparse(2 * BYTES, 0); }
static double read_sparse(void) { return sparse(2 * BYTES, 1); }
static double write_sparse_256k(void) { return sparse(256 << 10, 0); }
static double read_sparse_256k(void) { return sparse(256 << 10, 1); }

static double map(size_t bytes, cl_map_flags flags) {
    double start = now();
    void *mapped = clEnqueueMapBuffer(queue, large, CL_TRUE, flags, 0, bytes, NONE, &error);
    CL(error);
    CL(clEnqueueUnmapMemObject(queue, large, mapped, NONE));
    CL(clFinish(queue));
    return now() - start;
}

static double map_read(void) { return map(BYTES, CL_MAP_READ); }
static double map_small(void) { return map(4096, CL_MAP_READ | CL_MAP_WRITE); }

static double svm_copy(void) {
    extern void *clSVMAlloc(cl_context, cl_ulong, size_t, cl_uint);
    extern cl_int clEnqueueSVMMemcpy(cl_command_queue, cl_bool, void *, const void *, size_t, cl_uint, const cl_event *, cl_event *);
    static void *shared;
    REQUIRE(shared || (shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0)));
    double start = now();
    CL(clEnqueueSVMMemcpy(queue, CL_TRUE, shared, host_out, BYTES, NONE));
    CL(clFinish(queue));
    return now() - start;
}

static void CL_CALLBACK post(cl_event event, cl_int status, void *semaphore) { sem_post(semaphore); }

static double callback(void) {
    static sem_t done;
    cl_event event;
    double start = now();
    launch(zeros, 0, 1, &event);
    CL(clSetEventCallback(event, CL_COMPLETE, post, &done));
    CL(clFlush(queue));
    sem_wait(&done);
    CL(clReleaseEvent(event));
    return now() - start;
}

struct lane { cl_command_queue queue; cl_kernel kernel; } lanes[THREADS];

/* The cases before the first call run as a program with one queue. */
static void open_lanes(void) {
    static uint32_t blank[SMALL_WORDS];
    for (int i = 0; i < THREADS && !lanes[i].queue; i++) {
        cl_mem own = new_buffer(sizeof blank, blank);
        lanes[i] = (struct lane){clCreateCommandQueue(context, device, 0, &error), clCreateKernel(program, "add", &error)};
        for (int index = 0; index < 3; index++) CL(clSetKernelArg(lanes[i].kernel, index, index < 2 ? sizeof own : 4, &own));
    }
}

static void *launch_alone(void *lane) {
    struct lane *own = lane;
    for (int i = 0; i < 100; i++) {
        CL(clEnqueueTask(own->queue, own->kernel, NONE));
        CL(clFinish(own->queue));
    }
    return NULL;
}

/* For each launch and wait, with four threads on four queues. */
static double threads(void) {
    pthread_t running[THREADS];
    open_lanes();
    double start = now();
    for (int i = 0; i < THREADS; i++) pthread_create(&running[i], NULL, launch_alone, &lanes[i]);
    for (int i = 0; i < THREADS; i++) pthread_join(running[i], NULL);
    return (now() - start) / (100 * THREADS);
}

/* One launch and wait, while another queue uploads. */
static double beside_bulk(void) {
    open_lanes();
    CL(clEnqueueWriteBuffer(lanes[0].queue, large, CL_FALSE, 0, 2 * BYTES, host_out, NONE));
    CL(clFlush(lanes[0].queue));
    usleep(1000);
    double took = launch_wait();
    CL(clFinish(lanes[0].queue));
    return took;
}

/* The 99th percentile of 2,000 launches and waits. */
static double launch_p99(void) {
    static double samples[2000];
    for (size_t i = 0; i < COUNT(samples); i++) samples[i] = launch_wait();
    qsort(samples, COUNT(samples), sizeof *samples, ascending);
    return samples[COUNT(samples) * 99 / 100];
}

#define CASE(name, bytes) {#name, name, bytes}
static const struct { const char *name; double (*run)(void); size_t bytes; } WIDE[] = {
    CASE(overlap, 0), CASE(image_write, BYTES), CASE(image_read, BYTES), CASE(image_tile, 0),
    CASE(rect_read, BYTES), CASE(thin_read, BYTES / 4), CASE(create_512k, 0),
    CASE(read_256k, 0), CASE(write_256k, 0), CASE(map_read, BYTES),
    CASE(map_small, 0), CASE(frame, 0), CASE(fresh_write, 0),
    CASE(svm_copy, BYTES), CASE(query, 0), CASE(cached_build, 0),
    CASE(callback, 0), CASE(threads, 0), CASE(beside_bulk, 0), CASE(launch_wait, 0), CASE(launch_p99, 0),
    CASE(write_noise, 2 * BYTES), CASE(write_sparse, 2 * BYTES), CASE(read_sparse, 2 * BYTES),
    CASE(write_sparse_256k, 256 << 10), CASE(read_sparse_256k, 256 << 10),
};

int main(int argc, char **argv) {
    static uint32_t blank[SMALL_WORDS];
    double start = now();
    open_device("");
    total = new_buffer(sizeof blank, blank);
    zeros = new_buffer(sizeof blank, blank);
    launch_read();
    printf("start_up %.2f us\n", (now() - start) * 1e6);
    fflush(stdout);
    large = new_buffer(2 * BYTES, NULL);
    host_in = calloc(2, BYTES);
    scramble(host_out = malloc(2 * BYTES), 2 * BYTES);
    image = clCreateImage(context, 0, &(cl_image_format){CL_RGBA, CL_UNSIGNED_INT8},
                          &(cl_image_desc){CL_MEM_OBJECT_IMAGE2D, SIDE, SIDE}, NULL, &error);
    CL(clGetKernelInfo(add, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    for (int a = 1; a < argc; a++) {
        if (!strcmp(argv[a], "idle")) fflush(stdout), getchar();
        for (size_t i = 0; i < COUNT(WIDE); i++) {
            if (strcmp(argv[a], WIDE[i].name)) continue;
            double seconds = median_seconds(WIDE[i].run, 0.15);
            if (WIDE[i].bytes) printf("%s %.4f GB/s\n", argv[a], WIDE[i].bytes / seconds / 1e9);
            else printf("%s %.2f us\n", argv[a], seconds * 1e6);
            fflush(stdout);
        }
    }
    return 0;
}
