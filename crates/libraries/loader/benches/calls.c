/* Prints the nanoseconds that a warm call takes. `cargo xtask bench-load` links it both ways. */

#include <math.h>
#include <nvrtc.h>
#include <stdio.h>
#include <time.h>

enum { CALLS = 100000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void) {
    double best = INFINITY;
    for (int batch = 0; batch < 200; batch++) {
        int major, minor;
        double start = now();
        for (int call = 0; call < CALLS; call++)
            if (nvrtcVersion(&major, &minor) != NVRTC_SUCCESS)
                return 1;
        best = fmin(best, (now() - start) / CALLS);
    }
    printf("%f\n", best);
    return 0;
}
