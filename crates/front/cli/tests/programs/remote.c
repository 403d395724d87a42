/* What only a remote device promises: its conduct as a guest, under faults, and within limits. */
#include "scenario.h"
#include <dlfcn.h>
#include <poll.h>
#include <signal.h>

static cl_kernel counter;
static cl_mem counted;

static void start_counting(void) {
    counter = build(INCREMENT, NULL);
    counted = new_buffer(4, NULL);
    SET(counter, 0, counted);
}

static uint32_t count(void) {
    launch(queue, counter, 1, NULL, NULL);
    return word_of(queue, counted, 0);
}

/* Loads no vendor's driver, handles no signal, and can be reached through `dlopen`. */
static void is_a_guest(void) {
    char line[1024];
    start_counting();
    EXPECT(count(), 1);
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        REQUIRE(!strstr(line, "libpocl") && !strstr(line, "libnvidia") && !strstr(line, "LLVM"));
    struct sigaction action;
    for (int number = 1; number < 32; number++)
        REQUIRE(!sigaction(number, NULL, &action) && (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN));
    void *library = dlopen(argument, RTLD_NOW);
    cl_int (*finish)(cl_command_queue) = dlsym(library, "clFinish");
    REQUIRE(library && finish);
    CL(finish(queue));
    dlclose(library);
    EXPECT(count(), 2);
}

static void count_at_exit(void) {
    if (counter) printf("at exit: %u\n", count());
}

static void forks(void) {
    start_counting();
    EXPECT(count(), 1);
    int status;
    if (!fork()) {
        EXPECT(clFinish(queue), CL_INVALID_COMMAND_QUEUE);
        open_device();
        start_counting();
        EXPECT(count(), 1);
        exit(0);
    }
    REQUIRE(wait(&status) > 0 && status == 0);
    EXPECT(count(), 2);
}

/* Every round changes every word in a way that a repeat or a gap would show. Runs until standard
 * input closes, or for `argument` rounds. */
static void exactly_once(void) {
    enum { WORDS = 5 << 16 };
    static uint32_t wanted[WORDS], added[WORDS], got[WORDS];
    cl_kernel mix = build("kernel void k(global uint *to, global uint *from, uint n) {"
                          "  size_t i = get_global_id(0); to[i] = to[i] * 31 + from[i] + n; }", NULL);
    cl_mem state = new_buffer(sizeof wanted, NULL), input = new_buffer(sizeof wanted, NULL);
    SET(mix, 0, state);
    SET(mix, 1, input);
    say("ready");
    for (uint32_t round = 1; *argument ? round <= atoi(argument) : !poll(&(struct pollfd){0, POLLIN}, 1, 0); round++) {
        size_t words = (size_t[]){WORDS, 64, 1 << 14, 64}[round % 4];
        for (size_t i = 0; i < words; i++) added[i] = rand() ^ getpid();
        CL(clEnqueueWriteBuffer(queue, input, round % 3 == 0, 0, 4 * words, added, NO_EVENTS));
        for (uint32_t n = 0; n < (words == 64 ? 100 : 1); n++) {
            SET(mix, 2, n);
            launch(queue, mix, words, NULL, NULL);
            for (size_t i = 0; i < words; i++) wanted[i] = wanted[i] * 31 + added[i] + n;
        }
        CL(clEnqueueReadBuffer(queue, state, CL_TRUE, 0, 4 * words, got, NO_EVENTS));
        REQUIRE(!memcmp(got, wanted, 4 * words));
    }
}

/* Writes and reads back more than a window holds, until standard input closes. */
static void echoes_much(void) {
    static uint32_t sent[3 << 20], got[3 << 20];
    cl_mem buffer = new_buffer(sizeof sent, NULL);
    say("ready");
    for (uint32_t round = 1; !poll(&(struct pollfd){0, POLLIN}, 1, 0); round++) {
        for (uint32_t i = 0; i < sizeof sent / 4; i++) sent[i] = (i + round) * 2654435761u;
        CL(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof sent, sent, NO_EVENTS));
        CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof got, got, NO_EVENTS));
        CL(clEnqueueFillBuffer(queue, buffer, &round, 4, 0, sizeof got, NO_EVENTS));
        CL(clFinish(queue));
        REQUIRE(!memcmp(got, sent, sizeof got));
    }
}

/* Queues seeded mixes of small and large transfers, kernels and fills, over overlapping memory on both
 * sides. After a wait for the last one alone, the host's memory must be as a model says. */
static void keeps_order(void) {
    enum { WORDS = 3 << 19 };
    static uint32_t host[WORDS], host_model[WORDS], device_model[WORDS];
    cl_kernel increment = build(INCREMENT, NULL);
    cl_mem buffer = new_buffer(sizeof host, NULL);
    SET(increment, 0, buffer);
    for (uint32_t i = 0; i < WORDS; i++) host[i] = host_model[i] = i * 2654435761u;
    say("ready");
    for (int round = 0; round < 50 || !poll(&(struct pollfd){0, POLLIN}, 1, 0); round++) {
        cl_event last = NULL;
        for (int left = rand() % 8; left >= 0; left--) {
            uint32_t words = (uint32_t[]){16, 1 << 15, 300000, 1200000}[rand() % 4], value = rand();
            size_t here = rand() % (WORDS - words), there = rand() % (WORDS - words);
            cl_event before = last, *waits = before && rand() % 2 ? &before : NULL;
#define AFTER waits != NULL, waits, &last
            switch (rand() % 7) {
            case 0: case 1:
                CL(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 4 * there, 4 * words, host + here, AFTER));
                memcpy(device_model + there, host_model + here, 4 * words);
                break;
            case 2: case 3:
                CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 4 * there, 4 * words, host + here, AFTER));
                memcpy(host_model + here, device_model + there, 4 * words);
                break;
            case 4:
                launch(queue, increment, 1 << 19, waits, &last);
                for (size_t i = 0; i < 1 << 19; i++) device_model[i]++;
                break;
            case 5:
                CL(clEnqueueFillBuffer(queue, buffer, &value, 4, 4 * there, 4 * words, AFTER));
                while (words--) device_model[there++] = value;
                break;
            default:
                CL(clEnqueueMarkerWithWaitList(queue, AFTER));
            }
            if (before) CL(clReleaseEvent(before));
        }
        CL(round % 2 ? clFinish(queue) : clWaitForEvents(1, &last));
        REQUIRE(!memcmp(host, host_model, sizeof host));
        CL(clReleaseEvent(last));
    }
}

/* The driver refuses the copy at once, while the kernel before it has long to run. */
static void finishes_behind_a_refusal(void) {
    cl_kernel kernel = build("kernel void k(global volatile uint *word) {"
                             "  for (int i = 0; i < 1 << 26; i++) *word = *word * 3 + 1;"
                             "  printf(\"ended\\n\"); }", NULL);
    cl_mem buffer = new_buffer(4, NULL);
    cl_event copy;
    SET(kernel, 0, buffer);
    launch(queue, kernel, 1, NULL, NULL);
    CL(clEnqueueCopyBuffer(queue, new_buffer(4, NULL), new_buffer(4, NULL), 0, 0, 4, 0, NULL, &copy));
    EXPECT(clFinish(queue), CL_MEM_OBJECT_ALLOCATION_FAILURE);
    say("finished");
}

/* Runs while the link is silent, so a command is submitted only if it needs no answer first. */
static void sends_ahead(void) {
    static uint32_t sent[1 << 19] = {41}, got[2][1 << 19];
    cl_event reads[2];
    cl_kernel increment = build(INCREMENT, NULL);
    cl_mem buffer = new_buffer(sizeof sent, NULL);
    SET(increment, 0, buffer);
    pause_for_test("ready");
    for (int i = 0; i < 3; i++) CL(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof sent, sent, NO_EVENTS));
    launch(queue, increment, 1, NULL, NULL);
    for (int i = 0; i < 2; i++) CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof sent, got[i], 0, NULL, &reads[i]));
    EXPECT(status_of(reads[0]), CL_SUBMITTED);
    /* The first read is behind a kernel, for which the worker must not be made to stop. */
    EXPECT(status_of(reads[1]), CL_QUEUED);
    say("queued");
    CL(clFinish(queue));
    EXPECT(got[0][0] + got[1][0], 84);
}

/* Writes and reads back 32 MiB, in transfers of `argument` KiB. One word in fifty is not zero. */
static void echoes_sparse(void) {
    static uint32_t sent[1 << 20], got[1 << 20];
    size_t bytes = atoi(argument) << 10;
    cl_mem buffer = new_buffer(bytes, NULL);
    for (size_t moved = 0; moved < 32 << 20; moved += bytes) {
        for (size_t i = 0; i < bytes / 4; i++) sent[i] = rand() % 50 ? 0 : rand();
        CL(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, bytes, sent, NO_EVENTS));
        CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, got, NO_EVENTS));
        REQUIRE(!memcmp(got, sent, bytes));
    }
}

static void exits_in_a_hurry(void) {
    static char bytes[1 << 20];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = rand();
    cl_mem buffer = new_buffer(sizeof bytes, NULL);
    for (int i = 0; i < 7; i++) CL(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, sizeof bytes, bytes, NO_EVENTS));
}

static atomic_int failures;

static void CL_CALLBACK count_failure(cl_event event, cl_int status, void *data) {
    REQUIRE(status < 0);
    failures++;
}

static void *wait_in_vain(void *event) {
    EXPECT(clWaitForEvents(1, event), CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    return NULL;
}

/* Waits in every way for a kernel that never ends, until the test takes the worker away. */
static void loses_its_worker(void) {
    static char large[4 << 20];
    cl_ulong for_ever = -1;
    cl_kernel kernel = build(SLOW, NULL);
    cl_mem buffer = new_buffer(sizeof large, NULL);
    cl_event events[3];
    pthread_t threads[3];
    SET(kernel, 0, buffer);
    SET(kernel, 1, for_ever);
    launch(queue, kernel, 1, NULL, &events[0]);
    CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof large, large, 0, NULL, &events[1]));
    launch(queue, kernel, 1, NULL, &events[2]);
    for (int i = 0; i < 3; i++) {
        CL(clSetEventCallback(events[i], CL_COMPLETE, count_failure, NULL));
        pthread_create(&threads[i], NULL, wait_in_vain, &events[i]);
    }
    say("ready");
    REQUIRE(clFinish(queue) < 0);
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
        REQUIRE(status_of(events[i]) < 0);
    }
    REQUIRE(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, large, NO_EVENTS) < 0);
    REQUIRE(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 4, large, NO_EVENTS) < 0);
    REQUIRE(clFinish(queue) < 0);
    while (failures < 3) usleep(1000);
    usleep(50000);
    EXPECT(failures, 3);
}

/* NVIDIA's driver marks such a kernel complete. On a CPU it takes the worker down. */
static void faults(void) {
    cl_kernel kernel = build("kernel void k(global uint *words) { words[1L << 44] = 1; }", NULL);
    cl_mem buffer = new_buffer(4, NULL);
    cl_event event;
    SET(kernel, 0, buffer);
    launch(queue, kernel, 1, NULL, &event);
    wait_in_vain(&event);
    REQUIRE(status_of(event) < 0);
    REQUIRE(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, 4, &(int){0}, NO_EVENTS) < 0);
}

static void holds(void) {
    start_counting();
    EXPECT(count(), 1);
    pause_for_test("ready");
    EXPECT(count(), 2);
}

/* Runs one kernel for at least `argument` seconds. */
static void runs_long(void) {
    cl_kernel kernel = build(SLOW, NULL);
    cl_mem buffer = new_buffer(8, NULL);
    SET(kernel, 0, buffer);
    cl_ulong rounds = 1 << 20;
    for (uint32_t runs = 1;; runs++) {
        struct timespec began, ended;
        SET(kernel, 1, rounds);
        clock_gettime(CLOCK_MONOTONIC, &began);
        launch(queue, kernel, 1, NULL, NULL);
        EXPECT(word_of(queue, buffer, 0), runs);
        clock_gettime(CLOCK_MONOTONIC, &ended);
        double took = ended.tv_sec - began.tv_sec + (ended.tv_nsec - began.tv_nsec) * 1e-9;
        if (took >= atoi(argument) && runs > 1) return;
        rounds *= took < 0.5 || runs == 1 ? 4 : 1.3 * atoi(argument) / took;
    }
}

static void reads_as_zeros(void) {
    for (size_t bytes = 1 << 10; bytes <= 4 << 20; bytes *= 64) {
        uint32_t *host = malloc(bytes);
        for (int use = 0; use < 4; use++) {
            memset(host, 0xab, bytes);
            cl_mem secret = new_buffer(bytes, host);
            word_of(queue, secret, 0);
            CL(clReleaseMemObject(secret));
            cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
            cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 256, bytes / 1024};
            cl_mem fresh = use == 3 ? MADE(clCreateImage(context, 0, &format, &shape, NULL, &error)) : new_buffer(bytes, NULL);
            cl_command_queue other = new_queue(0);
            if (use == 1) CL(clEnqueueWriteBuffer(other, fresh, CL_TRUE, 0, bytes / 2, calloc(1, bytes), NO_EVENTS));
            if (use == 2) {
                cl_mem part = MADE(clCreateSubBuffer(fresh, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 4}, &error));
                CL(clEnqueueWriteBuffer(other, part, CL_TRUE, 0, 4, &(int){0}, NO_EVENTS));
            }
            CL(use == 3 ? clEnqueueReadImage(queue, fresh, CL_TRUE, (size_t[3]){0}, (size_t[]){256, bytes / 1024, 1}, 0, 0, host, NO_EVENTS)
                        : clEnqueueReadBuffer(queue, fresh, CL_TRUE, 0, bytes, host, NO_EVENTS));
            for (size_t i = 0; i < bytes / 4; i++) EXPECT(host[i], 0);
        }
    }
}

/* The provider allows 8 MiB. */
static void keeps_to_the_cap(void) {
    cl_ulong total, largest;
    CL(clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, 8, &total, NULL));
    CL(clGetDeviceInfo(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 8, &largest, NULL));
    EXPECT(total, 8 << 20);
    EXPECT(largest, 8 << 20);
    REQUIRE(!clCreateBuffer(context, 0, total + 1, NULL, &error) && error == CL_INVALID_BUFFER_SIZE);
    for (int round = 0; round < 20; round++) {
        cl_mem held = new_buffer(5 << 20, NULL);
        REQUIRE(!clCreateBuffer(context, 0, 5 << 20, NULL, &error) && error == CL_MEM_OBJECT_ALLOCATION_FAILURE);
        REQUIRE(!clSVMAlloc(context, CL_MEM_READ_WRITE, 5 << 20, 0));
        EXPECT(word_of(queue, held, 9), 0);
        CL(clReleaseMemObject(held));
    }
}

static void passes_the_program_limit(void) {
    size_t length = (256 << 20) + 1;
    const char *source = memset(malloc(length), ' ', length);
    REQUIRE(!clCreateProgramWithSource(context, 1, &source, &length, &error) && error == CL_OUT_OF_RESOURCES);
    start_counting();
    EXPECT(count(), 1);
}

/* Makes samplers until the session ends. */
static void passes_the_object_limit(void) {
    long made = 0;
    while (clCreateSampler(context, 0, CL_ADDRESS_NONE, CL_FILTER_NEAREST, &error)) REQUIRE(++made < 6 << 20);
    EXPECT(error, CL_OUT_OF_RESOURCES);
    REQUIRE(made > (1 << 22) - 10);
}

static void holds_memory(void) {
    cl_mem released = new_buffer(1 << 20, NULL);
    new_buffer(3 << 20, NULL);
    word_of(queue, released, 0);
    CL(clReleaseMemObject(released));
    pause_for_test("ready");
}

/* Moves `argument` MiB each way, whole and then in small writes that never wait. */
static void moves_much(void) {
    size_t bytes = (size_t)atoi(argument) << 20;
    char *host = malloc(bytes);
    memset(host, 1, bytes);
    say("ready");
    getchar();
    cl_mem buffer = new_buffer(bytes, host);
    memset(host, 2, bytes);
    CL(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, bytes / 4, host, NO_EVENTS));
    for (size_t at = 0; at < bytes / 2; at += 16 << 10) CL(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, at, 16 << 10, host, NO_EVENTS));
    CL(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, host, NO_EVENTS));
    for (size_t at = 0; at < bytes; at += 4096) EXPECT(host[at], at < bytes / 2 ? 2 : 1);
    pause_for_test("moved");
}

/* Makes and releases `argument` objects, after a warm-up. */
static void churns(void) {
    start_counting();
    for (int phase = 0; phase < 2; phase++) {
        for (int made = 0; made < (phase ? atoi(argument) : 6000); made += 3) {
            cl_event event;
            cl_mem buffer = new_buffer(256, NULL);
            cl_kernel kernel = MADE(clCloneKernel(counter, &error));
            SET(kernel, 0, buffer);
            launch(queue, kernel, 1, NULL, &event);
            CL(clReleaseEvent(event) | clReleaseKernel(kernel) | clReleaseMemObject(buffer));
            if (made % 3000 == 0) CL(clFinish(queue));
        }
        CL(clFinish(queue));
        say(phase ? "moved" : "ready");
        getchar();
    }
}

static cl_mem start_endless_kernel(size_t bytes) {
    cl_ulong for_ever = -1;
    cl_kernel kernel = build(SLOW, NULL);
    cl_mem buffer = new_buffer(bytes, NULL);
    SET(kernel, 0, buffer);
    SET(kernel, 1, for_ever);
    launch(queue, kernel, 1, NULL, NULL);
    return buffer;
}

static void loses_its_worker_unawaited(void) {
    cl_event event;
    start_endless_kernel(8);
    CL(clEnqueueMarkerWithWaitList(queue, 0, NULL, &event));
    CL(clSetEventCallback(event, CL_COMPLETE, count_failure, NULL));
    say("ready");
    while (!failures) usleep(1000);
    REQUIRE(status_of(event) < 0);
}

static void passes_the_limit_behind_a_user_event(void) {
    cl_event gate = MADE(clCreateUserEvent(context, &error));
    long made = 0;
    while (!(error = clEnqueueMarkerWithWaitList(queue, 1, &gate, NULL))) REQUIRE(++made <= 1 << 18);
    EXPECT(error, CL_OUT_OF_HOST_MEMORY);
    EXPECT(made, 1 << 18);
}

static void queues_are_independent(void) {
    static char stuck[2 << 20], unstuck[2 << 20];
    cl_command_queue other = new_queue(0);
    CL(clEnqueueReadBuffer(queue, start_endless_kernel(sizeof stuck), CL_FALSE, 0, sizeof stuck, stuck, NO_EVENTS));
    CL(clFlush(queue));
    CL(clEnqueueReadBuffer(other, new_buffer(sizeof unstuck, unstuck), CL_TRUE, 0, sizeof unstuck, unstuck, NO_EVENTS));
}

static void *report_soon(void *count) {
    /* Waits for the flood to stop, or to pass anything that a bound would allow. */
    for (int last = 0; *(atomic_int *)count != last || !last; sleep(1))
        if ((last = *(atomic_int *)count) > atoi(argument + 1)) _exit(1);
    say("passed");
    _exit(0);
}

/* Enqueues without end behind a kernel that never ends. The argument is a letter and the most
 * commands to expect: with `t` there is a transfer in between, and with `b` each has a new buffer. */
static void floods(void) {
    static char large[2 << 20];
    static atomic_int count;
    cl_mem buffer = start_endless_kernel(sizeof large);
    MADE(clCreateUserEvent(context, &error));
    if (*argument == 't') CL(clEnqueueReadBuffer(queue, buffer, CL_FALSE, 0, sizeof large, large, NO_EVENTS));
    pthread_create(&(pthread_t){0}, NULL, report_soon, &count);
    for (;; count++) {
        if (*argument == 'b') buffer = new_buffer(1 << 20, large);
        CL(clEnqueueFillBuffer(queue, buffer, large, 4, 0, 4, NO_EVENTS));
        if (*argument == 'b') CL(clReleaseMemObject(buffer));
    }
}

/* The argument names what the worker will do wrong. */
static void is_lied_to(void) {
    static char host[4 << 20];
    size_t size = strcmp(argument, "stray-chunk") ? 16 : 2 << 20;
    cl_int read = clEnqueueReadBuffer(queue, new_buffer(size, NULL), CL_TRUE, 0, size, host + 64, NO_EVENTS);
    EXPECT(read == CL_SUCCESS, !strcmp(argument, "after-the-end"));
    if (read == CL_SUCCESS) memset(host + 64, 0, size);
    REQUIRE(clEnqueueMarkerWithWaitList(queue, NO_EVENTS) < 0 || clFinish(queue) < 0);
    for (size_t i = 0; i < sizeof host; i++) EXPECT(host[i], 0);
}

int main(int argc, char **argv) {
    static const struct scenario all[] = {
        SCENARIO(is_a_guest), SCENARIO(forks), SCENARIO(exactly_once), SCENARIO(loses_its_worker),
        SCENARIO(faults), SCENARIO(holds), SCENARIO(runs_long), SCENARIO(reads_as_zeros),
        SCENARIO(keeps_to_the_cap), SCENARIO(moves_much), SCENARIO(churns),
        SCENARIO(queues_are_independent), SCENARIO(floods), SCENARIO(is_lied_to),
        SCENARIO(passes_the_program_limit), SCENARIO(passes_the_object_limit), SCENARIO(holds_memory),
        SCENARIO(echoes_much), SCENARIO(exits_in_a_hurry), SCENARIO(loses_its_worker_unawaited),
        SCENARIO(passes_the_limit_behind_a_user_event), SCENARIO(echoes_sparse),
        SCENARIO(keeps_order), SCENARIO(sends_ahead), SCENARIO(finishes_behind_a_refusal), {0},
    };
    /* Registered before the library is loaded, this runs after the library's own handler. */
    if (argc > 1 && !strcmp(argv[1], "forks")) atexit(count_at_exit);
    return play(all, argc, argv);
}
