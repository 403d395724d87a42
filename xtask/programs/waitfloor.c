/* The limit for clbench's small cases on these cores. Each runs natively in a server, for its data and
 * one byte each way over bare TCP: no TLS, no protocol and no arguments. Both ends poll, as ldgpu's do.
 *
 *   waitfloor [relay]    With `relay`, a third process that sleeps passes the bytes on.
 */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <sched.h>
/* A worker gives way to the driver's threads before it waits for them. */
#define clFinish(queue) (sched_yield(), clFinish(queue))
#define clWaitForEvents(count, events) (sched_yield(), clWaitForEvents(count, events))
#include "cases.h"
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>

#define CASE(name, bytes) {#name, name, bytes}
static const struct { const char *name; double (*run)(void); size_t bytes; } SMALL[] = {
    CASE(launch_wait, 0), CASE(launch_read, 0), CASE(launch_burst, 0), CASE(solver_step, 4 * SMALL_WORDS),
    CASE(temporaries, 40 * SMALL_WORDS), CASE(timed_event, 0), CASE(fresh_write, FRESH_BYTES),
};

static int wire;
/* The first byte is the number of the case. */
static unsigned char message[64 << 10];

/* Forks, with a connection between the two processes in `wire`. */
static int fork_connected(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    REQUIRE(!bind(listener, (void *)&address, size) && !listen(listener, 1));
    REQUIRE(!getsockname(listener, (void *)&address, &size));
    int child = fork();
    wire = child ? socket(AF_INET, SOCK_STREAM, 0) : accept(listener, NULL, NULL);
    REQUIRE(!child || !connect(wire, (void *)&address, size));
    REQUIRE(!setsockopt(wire, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on));
    return child;
}

/* Returns how many bytes have come, which is none once the other end has gone. */
static size_t await_bytes(size_t from) {
    ssize_t length;
    while ((length = recv(wire, message + from, sizeof message - from, MSG_DONTWAIT)) < 0) sched_yield();
    return length;
}

static void serve(void) {
    static uint32_t blank[SMALL_WORDS];
    /* The driver's threads are batch threads, as in a worker. */
    REQUIRE(!sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}));
    open_device("");
    REQUIRE(!sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0}));
    total = new_buffer(sizeof blank, blank);
    zeros = new_buffer(sizeof blank, blank);
    input = new_buffer(sizeof blank, blank);
    for (size_t got; (got = await_bytes(0));) {
        while (got <= SMALL[*message].bytes) got += await_bytes(got);
        SMALL[*message].run();
        REQUIRE(write(wire, message, 1) == 1);
    }
    exit(0);
}

static void relay(int near, int far) {
    for (struct pollfd ends[] = {{near, POLLIN}, {far, POLLIN}}; poll(ends, 2, -1) > 0;) {
        int from = !ends[0].revents;
        ssize_t length = read(ends[from].fd, message, sizeof message);
        if (length < 1) break;
        REQUIRE(write(ends[!from].fd, message, length) == length);
    }
    exit(0);
}

static double call(void) {
    double start = now();
    REQUIRE(write(wire, message, 1 + SMALL[*message].bytes) > 0 && await_bytes(0));
    return now() - start;
}

int main(int argc, char **argv) {
    static double samples[MAX_SAMPLES];
    if (!fork_connected()) {
        int near = wire;
        if (argc > 1 && fork_connected()) relay(near, wire);
        serve();
    }
    for (; *message < COUNT(SMALL); ++*message) {
        size_t n = 0;
        call();
        for (double end = now() + 0.3; n < MAX_SAMPLES && now() < end;) samples[n++] = call();
        qsort(samples, n, sizeof *samples, ascending);
        double each = samples[n / 2] / (SMALL[*message].run == launch_burst ? BURST : 1);
        printf("%s %.2f us\n", SMALL[*message].name, each * 1e6);
    }
    return 0;
}
