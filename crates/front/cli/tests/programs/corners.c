/* What is hard to forward. Every scenario passes on a native driver too. */
#include "scenario.h"
#include <fcntl.h>

static void check_arguments(cl_kernel kernel) {
    struct { cl_int a, b, c; } three = {1, 2, 3};
    cl_uchar pixel[4] = {9, 0, 0, 0};
    cl_ulong out[4];
    cl_mem result = new_buffer(sizeof out, NULL), none = NULL;
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 1, 1};
    cl_mem image = MADE(clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, pixel, &error));
    cl_sampler sampler = MADE(clCreateSampler(context, 0, CL_ADDRESS_CLAMP_TO_EDGE, CL_FILTER_NEAREST, &error));
    SET(kernel, 0, result);
    EXPECT(clEnqueueTask(queue, kernel, NO_EVENTS), CL_INVALID_KERNEL_ARGS);
    /* These two are numbers that happen to equal live handles. */
    SET(kernel, 1, result);
    SET(kernel, 2, image);
    SET(kernel, 3, none);
    CL(clSetKernelArg(kernel, 4, 64, NULL));
    SET(kernel, 5, three);
    SET(kernel, 6, image);
    SET(kernel, 7, sampler);
    EXPECT(clSetKernelArg(kernel, 8, sizeof result, &result), CL_INVALID_ARG_INDEX);
    EXPECT(clSetKernelArg(kernel, 1, 4, &three), CL_INVALID_ARG_SIZE);
    launch(queue, kernel, 1, NULL, NULL);
    CL(clEnqueueReadBuffer(queue, result, CL_TRUE, 0, sizeof out, out, NO_EVENTS));
    EXPECT(out[0], result);
    EXPECT(out[1], image);
    EXPECT(out[2], 1 + 123);
    EXPECT(out[3], 9);
}

/* Saves the binary in the file that `argument` names. */
static void arguments(void) {
    cl_kernel kernel = build(
        "typedef struct { int a, b, c; } three;"
        "kernel void nothing(void) {}"
        "kernel void k(global ulong *out, ulong a, ulong b, global int *none, local int *scratch,"
        "              three t, read_only image2d_t image, sampler_t sampler) {"
        "  scratch[15] = 100 * t.a + 10 * t.b + t.c;"
        "  out[0] = a; out[1] = b; out[2] = (none == 0) + scratch[15];"
        "  out[3] = read_imageui(image, sampler, (int2)(5, 5)).x; }",
        "-cl-mad-enable");
    check_arguments(kernel);
    cl_program program;
    size_t size;
    CL(clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    CL(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CL(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    FILE *file = fopen(argument, "wb");
    REQUIRE(file && fwrite(binary, size, 1, file) && !fclose(file));
}

static void arguments_from_binary(void) {
    const unsigned char *binary = malloc(16 << 20);
    size_t size = fread((void *)binary, 1, 16 << 20, fopen(argument, "rb"));
    cl_program program = MADE(clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, &error));
    CL(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    check_arguments(MADE(clCreateKernel(program, "k", &error)));
}

static void errors_are_immediate(void) {
    cl_kernel kernel = build(INCREMENT, NULL);
    cl_mem buffer = new_buffer(64, NULL);
    size_t items = 16, odd = 3, huge = 1 << 30;
    char bytes[65];
    cl_platform_id platform;
    CL(clGetPlatformIDs(1, &platform, NULL));
    CL(clGetDeviceIDs(platform, (int)CL_DEVICE_TYPE_ALL, 0, NULL, &(cl_uint){0}));
    SET(kernel, 0, buffer);
    EXPECT(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 65, bytes, NO_EVENTS), CL_INVALID_VALUE);
    EXPECT(clEnqueueCopyBuffer(queue, buffer, buffer, 0, 8, 16, NO_EVENTS), CL_MEM_COPY_OVERLAP);
    EXPECT(clEnqueueFillBuffer(queue, buffer, bytes, 3, 0, 6, NO_EVENTS), CL_INVALID_VALUE);
    EXPECT(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &odd, NO_EVENTS), CL_INVALID_WORK_GROUP_SIZE);
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &huge, &huge, NO_EVENTS) < 0);
    EXPECT(clEnqueueMarkerWithWaitList(queue, 1, NULL, NULL), CL_INVALID_EVENT_WAIT_LIST);
    CL(clFinish(queue));
}

/* The source of a write is filled after the call: by an earlier read, and before a user event. */
static void sources_filled_late(void) {
    for (size_t bytes = 64; bytes <= 4 << 20; bytes *= 256) {
        uint32_t *host = calloc(1, bytes), seven = 7;
        size_t last = bytes / 4 - 1;
        cl_mem from = new_buffer(bytes, NULL), to = new_buffer(bytes, NULL);
        CL(clEnqueueFillBuffer(queue, from, &seven, 4, 0, bytes, NO_EVENTS));
        CL(clEnqueueReadBuffer(queue, from, CL_FALSE, 0, bytes, host, NO_EVENTS));
        CL(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, bytes, host, NO_EVENTS));
        EXPECT(word_of(queue, to, last), 7);
        cl_event gate = MADE(clCreateUserEvent(context, &error));
        CL(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, bytes, host, 1, &gate, NULL));
        CL(clFlush(queue));
        host[last] = 8;
        CL(clSetUserEventStatus(gate, CL_COMPLETE));
        EXPECT(word_of(queue, to, last), 8);
    }
}

/* More than any window waits behind a user event, while another queue goes on. */
static void user_events_never_deadlock(void) {
    enum { BYTES = 512 << 10, WRITES = 40 };
    static uint32_t words[BYTES / 4] = {5};
    cl_command_queue other = new_queue(0);
    cl_mem buffer = new_buffer(BYTES, NULL), aside = new_buffer(4, words);
    cl_event gate = MADE(clCreateUserEvent(context, &error)), last;
    for (int i = 0; i < WRITES; i++) CL(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, BYTES, words, 1, &gate, &last));
    EXPECT(word_of(other, aside, 0), 5);
    REQUIRE(status_of(last) > CL_COMPLETE);
    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    EXPECT(word_of(queue, buffer, 0), 5);
}

static void out_of_order(void) {
    uint32_t zero = 0;
    cl_command_queue loose = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel kernel = build(INCREMENT, NULL);
    cl_mem buffer = new_buffer(4, &zero);
    cl_event gate = MADE(clCreateUserEvent(context, &error)), held;
    SET(kernel, 0, buffer);
    launch(loose, kernel, 1, &gate, &held);
    CL(clEnqueueBarrierWithWaitList(loose, NO_EVENTS));
    launch(loose, kernel, 1, NULL, NULL);
    CL(clEnqueueBarrierWithWaitList(loose, NO_EVENTS));
    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    EXPECT(word_of(loose, buffer, 0), 2);
    EXPECT(status_of(held), CL_COMPLETE);
}

/* When a blocking write has returned, every queue sees it and all that came before it. */
static void blocking_write_orders_other_queues(void) {
    uint32_t words[2] = {0}, nine = 9;
    cl_ulong rounds = 3000000;
    cl_command_queue other = new_queue(0);
    cl_kernel kernel = build(SLOW, NULL);
    cl_mem counted = new_buffer(sizeof words, words), written = new_buffer(4, words);
    SET(kernel, 0, counted);
    SET(kernel, 1, rounds);
    launch(queue, kernel, 1, NULL, NULL);
    CL(clEnqueueWriteBuffer(queue, written, CL_TRUE, 0, 4, &nine, NO_EVENTS));
    nine = 0;
    EXPECT(word_of(other, counted, 0), 1);
    EXPECT(word_of(other, written, 0), 9);
}

static void maps_use_the_host_pointer(void) {
    static uint32_t words[4096] __attribute__((aligned(4096)));
    cl_mem whole = MADE(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, sizeof words, words, &error));
    cl_mem part = MADE(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){4096, 64}, &error));
    cl_kernel kernel = build(INCREMENT, NULL);
    SET(kernel, 0, part);
    launch(queue, kernel, 16, NULL, NULL);
    /* A map for writing still brings the contents. */
    uint32_t *mapped = MADE(clEnqueueMapBuffer(queue, part, CL_TRUE, CL_MAP_WRITE, 8, 8, NO_EVENTS, &error));
    EXPECT(mapped, words + 1026);
    mapped[1] += 10;
    CL(clEnqueueUnmapMemObject(queue, part, mapped, NO_EVENTS));
    EXPECT(word_of(queue, whole, 1026), 1);
    EXPECT(word_of(queue, whole, 1027), 11);
}

/* The larger size is cut into chunks. */
static void padding_is_never_written(void) {
    for (size_t side = 7; side <= 700; side *= 100) {
        size_t pitch = side + 3, origin[3] = {0}, region[3] = {side, side, 1};
        uint32_t *in = malloc(4 * side * side), *out = malloc(4 * pitch * side);
        for (size_t i = 0; i < side * side; i++) in[i] = i;
        cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
        cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, side, side};
        cl_mem image = MADE(clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &shape, in, &error));
        cl_mem buffer = new_buffer(4 * side * side, in);
        for (int from_image = 0; from_image < 2; from_image++) {
            memset(out, 0xff, 4 * pitch * side);
            CL(from_image ? clEnqueueReadImage(queue, image, CL_TRUE, origin, region, 4 * pitch, 0, out, NO_EVENTS)
                          : clEnqueueReadBufferRect(queue, buffer, CL_TRUE, origin, origin, (size_t[]){4 * side, side, 1},
                                                    0, 0, 4 * pitch, 0, out, NO_EVENTS));
            for (size_t i = 0; i < pitch * side; i++) EXPECT(out[i], i % pitch < side ? i / pitch * side + i % pitch : ~0u);
        }
    }
}

static atomic_int calls;

static void CL_CALLBACK count_call(cl_event event, cl_int status, void *data) {
    EXPECT(status_of(event), status);
    EXPECT(*(uint32_t *)data, 2);
    calls++;
}

static void progress_without_a_flush(void) {
    uint32_t word = 0;
    cl_kernel kernel = build(INCREMENT, NULL);
    cl_mem buffer = new_buffer(4, &word);
    cl_event ran, read;
    SET(kernel, 0, buffer);
    launch(queue, kernel, 1, NULL, &ran);
    while (status_of(ran) != CL_COMPLETE) {}
    launch(queue, kernel, 1, NULL, NULL);
    CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, 4, &word, 0, NULL, &read));
    CL(clSetEventCallback(read, CL_COMPLETE, count_call, &word));
    CL(clReleaseEvent(read));
    while (!calls) usleep(100);
    CL(clFinish(queue));
    EXPECT(calls, 1);
}

/* The third line goes to the file that `argument` names. */
static void prints_in_order(void) {
    cl_kernel kernel = build("kernel void k(int n) { printf(\"kernel %d\\n\", n); }", NULL);
    int saved = dup(1);
    for (int n = 1; n <= 3; n++) {
        if (n == 3) dup2(open(argument, O_WRONLY | O_CREAT | O_TRUNC, 0600), 1);
        SET(kernel, 0, n);
        launch(queue, kernel, 1, NULL, NULL);
        CL(clFinish(queue));
        say("host");
    }
    dup2(saved, 1);
}

/* Builds the source in `argument` with the options in the environment, and prints its `VALUE`. */
static void includes(void) {
    char *source;
    REQUIRE(asprintf(&source, "%s\nkernel void k(global uint *out) { *out = VALUE; }", argument) > 0);
    cl_kernel kernel = build(source, getenv("OPTIONS"));
    cl_mem buffer = new_buffer(4, NULL);
    SET(kernel, 0, buffer);
    launch(queue, kernel, 1, NULL, NULL);
    printf("%u\n", word_of(queue, buffer, 0));
}

static void CL_CALLBACK double_first(void *block) { **(uint32_t **)block *= 2; }

static void native_kernel(void) {
    uint32_t word = 20;
    cl_kernel kernel = build(INCREMENT, NULL);
    cl_mem buffer = new_buffer(4, &word), block = buffer;
    SET(kernel, 0, buffer);
    launch(queue, kernel, 1, NULL, NULL);
    CL(clEnqueueNativeKernel(queue, double_first, &block, sizeof block, 1, &buffer, &(const void *){&block}, NO_EVENTS));
    launch(queue, kernel, 1, NULL, NULL);
    EXPECT(word_of(queue, buffer, 0), 43);
}

static void svm_pointers_hold_on_both_sides(void) {
    cl_kernel kernel = build("kernel void k(global ulong *link) { *(global ulong *)link[0] += 1; link[1] = (ulong)link; }", NULL);
    cl_ulong *link = clSVMAlloc(context, CL_MEM_READ_WRITE, 16, 0), *target = clSVMAlloc(context, CL_MEM_READ_WRITE, 8, 0), value = 41;
    REQUIRE(link && target);
    CL(clEnqueueSVMMemcpy(queue, CL_TRUE, target, &value, 8, NO_EVENTS));
    CL(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_WRITE, link, 16, NO_EVENTS));
    link[0] = (cl_ulong)target;
    CL(clEnqueueSVMUnmap(queue, link, NO_EVENTS));
    CL(clSetKernelArgSVMPointer(kernel, 0, link));
    CL(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof target, &target));
    launch(queue, kernel, 1, NULL, NULL);
    CL(clEnqueueSVMMemcpy(queue, CL_FALSE, &value, target, 8, NO_EVENTS));
    CL(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, link, 16, NO_EVENTS));
    EXPECT(value, 42);
    EXPECT(link[1], link);
}

static void svm_serves_as_host_memory(void) {
    uint32_t word = 9, *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 8, 0);
    cl_mem buffer = new_buffer(4, &word);
    CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, shared, NO_EVENTS));
    CL(clEnqueueSVMMemFill(queue, shared + 1, &(int){5}, 4, 4, NO_EVENTS));
    CL(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 4, shared + 1, NO_EVENTS));
    EXPECT(word_of(queue, buffer, 0), 5);
    CL(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, shared, 8, NO_EVENTS));
    EXPECT(shared[0]++, 9);
    CL(clEnqueueSVMMemcpy(queue, CL_TRUE, &word, shared, 4, NO_EVENTS));
    EXPECT(word, 10);
}

/* The client holds these back until the write is over, which must change nothing. */
static void commands_behind_a_large_write(void) {
    static char large[8 << 20];
    cl_command_queue timed = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_kernel kernel = build("kernel void k(global uint *word) { *word = V; }", "-DV=1");
    cl_kernel fussy = build("__attribute__((reqd_work_group_size(4, 1, 1))) kernel void k(void) {}", NULL);
    cl_mem buffer = new_buffer(sizeof large, NULL);
    cl_program program;
    cl_event events[2];
    cl_ulong queued[2];
    CL(clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    CL(clRetainProgram(program));
    SET(kernel, 0, buffer);
    CL(clEnqueueWriteBuffer(timed, buffer, CL_FALSE, 0, sizeof large, large, 0, NULL, &events[0]));
    launch(timed, kernel, 1, NULL, &events[1]);
    CL(clReleaseKernel(kernel));
    /* This is refused unless the launch has ended. */
    clBuildProgram(program, 0, NULL, "-DV=2", NULL, NULL);
    EXPECT(word_of(timed, buffer, 0), 1);
    for (int i = 0; i < 2; i++) CL(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_QUEUED, 8, &queued[i], NULL));
    REQUIRE(queued[0] <= queued[1]);
    CL(clEnqueueWriteBuffer(timed, buffer, CL_FALSE, 0, sizeof large, large, NO_EVENTS));
    EXPECT(clEnqueueNDRangeKernel(timed, fussy, 1, NULL, &(size_t){6}, NULL, NO_EVENTS), CL_INVALID_WORK_GROUP_SIZE);
    CL(clFinish(timed));
}

static atomic_int arrived;

static void CL_CALLBACK meet(void *block) {
    for (arrived++; arrived < 2;) usleep(1000);
}

static void native_kernels_of_two_queues_meet(void) {
    cl_command_queue queues[] = {queue, new_queue(0)};
    for (int i = 0; i < 2; i++) CL(clEnqueueNativeKernel(queues[i], meet, &i, sizeof i, 0, NULL, NULL, NO_EVENTS) | clFlush(queues[i]));
    for (int i = 0; i < 2; i++) CL(clFinish(queues[i]));
}

static void queued_time_is_that_of_the_call(void) {
    cl_command_queue timed = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_event gate = MADE(clCreateUserEvent(context, &error)), events[2];
    cl_ulong queued[2];
    CL(clEnqueueMarkerWithWaitList(timed, 1, &gate, &events[0]));
    CL(clEnqueueMarkerWithWaitList(new_queue(CL_QUEUE_PROFILING_ENABLE), 0, NULL, &events[1]));
    CL(clWaitForEvents(1, &events[1]));
    CL(clSetUserEventStatus(gate, CL_COMPLETE));
    CL(clFinish(timed));
    for (int i = 0; i < 2; i++) CL(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_QUEUED, 8, &queued[i], NULL));
    REQUIRE(queued[0] <= queued[1]);
}

/* A small read and then a large one go to the same place, by different connections. */
static void reads_land_in_order(void) {
    enum { SMALL = 1 << 20, LARGE = 2 << 20 };
    uint32_t *host = malloc(LARGE);
    cl_mem buffer = new_buffer(LARGE, NULL);
    for (uint32_t round = 1; round <= 20; round++) {
        CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, SMALL, host, NO_EVENTS));
        CL(clEnqueueFillBuffer(queue, buffer, &round, 4, 0, LARGE, NO_EVENTS));
        CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, LARGE, host, NO_EVENTS));
        for (size_t i = 0; i < LARGE / 4; i += 1024) EXPECT(host[i], round);
    }
}

static cl_kernel shared;

static void *count_alone(void *own_queue) {
    uint32_t words[2] = {0};
    cl_command_queue on = own_queue ? own_queue : queue;
    cl_kernel kernel = MADE(clCloneKernel(shared, &error));
    cl_mem buffer = new_buffer(sizeof words, words);
    SET(kernel, 0, buffer);
    for (uint32_t round = 1; round <= 100; round++) {
        CL(clEnqueueWriteBuffer(on, buffer, CL_TRUE, 4, 4, &round, NO_EVENTS));
        launch(on, kernel, 2, NULL, NULL);
        CL(clEnqueueReadBuffer(on, buffer, CL_TRUE, 0, sizeof words, words, NO_EVENTS));
        EXPECT(words[0], round);
        EXPECT(words[1], round + 1);
    }
    return NULL;
}

static void many_threads(void) {
    pthread_t threads[8];
    shared = build(INCREMENT, NULL);
    for (int i = 0; i < 8; i++) pthread_create(&threads[i], NULL, count_alone, i % 2 ? new_queue(0) : NULL);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {
        SCENARIO(arguments), SCENARIO(arguments_from_binary), SCENARIO(errors_are_immediate),
        SCENARIO(sources_filled_late), SCENARIO(user_events_never_deadlock), SCENARIO(out_of_order),
        SCENARIO(blocking_write_orders_other_queues), SCENARIO(maps_use_the_host_pointer),
        SCENARIO(padding_is_never_written), SCENARIO(progress_without_a_flush),
        SCENARIO(prints_in_order), SCENARIO(includes), SCENARIO(native_kernel),
        SCENARIO(svm_pointers_hold_on_both_sides), SCENARIO(many_threads),
        SCENARIO(queued_time_is_that_of_the_call), SCENARIO(reads_land_in_order),
        SCENARIO(svm_serves_as_host_memory), SCENARIO(commands_behind_a_large_write),
        SCENARIO(native_kernels_of_two_queues_meet), {0},
    };
    return play(all, argc, argv);
}
