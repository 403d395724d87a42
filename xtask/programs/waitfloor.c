/* The limit for clbench's small cases on these cores. Each runs natively in a server, for one byte
 * each way over bare TCP: no TLS, no protocol and no arguments. Both ends poll, as ldgpu's do.
 *
 *   waitfloor [relay]    With `relay`, a third process that sleeps passes the bytes on.
 */
#define main clbench_main
#include "../../crates/front/cli/tests/programs/clbench.c"
#undef main
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>

static int wire;
static char chosen;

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

/* Returns false once the other end has gone. */
static int await_byte(char *byte) {
    ssize_t length;
    while ((length = recv(wire, byte, 1, MSG_DONTWAIT)) < 0) sched_yield();
    return length;
}

static void serve(void) {
    static uint32_t blank[SMALL_WORDS];
    open_device("");
    total = new_buffer(sizeof blank, blank);
    zeros = new_buffer(sizeof blank, blank);
    input = new_buffer(sizeof blank, blank);
    while (await_byte(&chosen)) {
        CASES[(int)chosen].run();
        REQUIRE(write(wire, &chosen, 1) == 1);
    }
    exit(0);
}

static void relay(int near, int far) {
    for (struct pollfd ends[] = {{near, POLLIN}, {far, POLLIN}}; poll(ends, 2, -1) > 0;) {
        int from = !ends[0].revents;
        if (read(ends[from].fd, &chosen, 1) < 1) break;
        REQUIRE(write(ends[!from].fd, &chosen, 1) == 1);
    }
    exit(0);
}

static double call(void) {
    double start = now();
    REQUIRE(write(wire, &chosen, 1) == 1 && await_byte(&chosen));
    return now() - start;
}

int main(int argc, char **argv) {
    static double samples[MAX_SAMPLES];
    if (!fork_connected()) {
        int near = wire;
        if (argc > 1 && fork_connected()) relay(near, wire);
        serve();
    }
    for (; !CASES[(int)chosen].bulk; chosen++) {
        size_t n = 0;
        call();
        for (double end = now() + 0.3; n < MAX_SAMPLES && now() < end;) samples[n++] = call();
        qsort(samples, n, sizeof *samples, ascending);
        double each = samples[n / 2] / (CASES[(int)chosen].run == launch_burst ? BURST : 1);
        printf("%s %.2f us\n", CASES[(int)chosen].name, each * 1e6);
    }
    return 0;
}
