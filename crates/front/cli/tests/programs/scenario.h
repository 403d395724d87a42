/* What the test programs share. Each is a table of scenarios that check their own results:
 *
 *   PROGRAM SCENARIO [ARGUMENT]
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(got, wanted) expect(__LINE__, #got, (long)(got), (long)(wanted))
#define REQUIRE(holds) EXPECT(!!(holds), 1)
#define CL(call) EXPECT(call, CL_SUCCESS)
/* For a call whose last parameter is `&error`. */
#define MADE(call) ({ __auto_type made_ = (call); EXPECT(error, CL_SUCCESS); made_; })
#define SET(kernel, index, value) CL(clSetKernelArg(kernel, index, sizeof value, &value))
#define SCENARIO(function) {#function, function}
#define NO_EVENTS 0, NULL, NULL

static __thread cl_int error;
static const char *argument = "";
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static void expect(int line, const char *what, long got, long wanted) {
    if (got == wanted) return;
    fprintf(stderr, "line %d: %s is %ld, not %ld\n", line, what, got, wanted);
    _exit(1);
}

static cl_command_queue new_queue(cl_command_queue_properties bits) {
    return MADE(clCreateCommandQueue(context, device, bits, &error));
}

static void open_device(void) {
    cl_platform_id platform;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = MADE(clCreateContext(NULL, 1, &device, NULL, NULL, &error));
    queue = new_queue(0);
}

/* The kernel `k` of `source`. */
static cl_kernel build(const char *source, const char *options) {
    static char log[1 << 16];
    cl_program program = MADE(clCreateProgramWithSource(context, 1, &source, NULL, &error));
    if (clBuildProgram(program, 0, NULL, options, NULL, NULL)) {
        clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof log, log, NULL);
        fprintf(stderr, "the build failed: %s\n", log);
        _exit(1);
    }
    cl_kernel kernel = MADE(clCreateKernel(program, "k", &error));
    CL(clReleaseProgram(program));
    return kernel;
}

static cl_mem new_buffer(size_t bytes, void *contents) {
    return MADE(clCreateBuffer(context, contents ? CL_MEM_COPY_HOST_PTR : 0, bytes, contents, &error));
}

static void launch(cl_command_queue on, cl_kernel kernel, size_t items, cl_event *after, cl_event *event) {
    CL(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &items, NULL, after != NULL, after, event));
}

static uint32_t word_of(cl_command_queue on, cl_mem buffer, size_t index) {
    uint32_t word;
    CL(clEnqueueReadBuffer(on, buffer, CL_TRUE, 4 * index, 4, &word, NO_EVENTS));
    return word;
}

static cl_int status_of(cl_event event) {
    cl_int status;
    CL(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

/* Says where the scenario has got to. */
static void say(const char *text) {
    puts(text);
    fflush(stdout);
}

/* Waits until the test closes standard input. */
static void pause_for_test(const char *text) {
    say(text);
    while (getchar() != EOF) {}
}

static const char *INCREMENT = "kernel void k(global uint *words) { words[get_global_id(0)]++; }";

/* Takes a time that grows with `rounds`, and then adds one to the first word. */
static const char *SLOW =
    "kernel void k(global volatile uint *words, ulong rounds) {"
    "  for (ulong i = 0; i < rounds; i++) words[1] = words[1] * 3 + 1;"
    "  words[0]++; }";

struct scenario { const char *name; void (*run)(void); };

static int play(const struct scenario *scenarios, int argc, char **argv) {
    for (; argc > 1 && scenarios->name; scenarios++) {
        if (strcmp(scenarios->name, argv[1])) continue;
        if (argc > 2) argument = argv[2];
        open_device();
        scenarios->run();
        say("passed");
        return 0;
    }
    fputs("no such scenario\n", stderr);
    return 2;
}
