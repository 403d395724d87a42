/* Calls the function that argv[1] names, so that any of them can be the first. */

#include "sample.h"
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#ifdef OLD_ANSWER
__asm__(".symver answer, answer@SAMPLE_1");
#endif

WIDE static double call_lanes(void) {
    vector value = {1};
    value[sizeof value / sizeof value[0] - 1] = 4;
    return lanes(value);
}

static pthread_barrier_t start;

static void *race(void *result) {
    pthread_barrier_wait(&start);
    *(double *)result = variadic(2, 4., 2.);
    return NULL;
}

static double call_from_threads(void) {
    pthread_t threads[16];
    double results[16], sum = 0;
    pthread_barrier_init(&start, NULL, 16);
    for (int i = 0; i < 16; i++)
        pthread_create(&threads[i], NULL, race, &results[i]);
    for (int i = 0; i < 16; i++) {
        pthread_join(threads[i], NULL);
        sum += results[i];
    }
    return sum;
}

static double call(const char *name) {
    if (!strcmp(name, "mixed"))
        return mixed(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18);
    if (!strcmp(name, "variadic"))
        return variadic(9, 1., 2., 3., 4., 5., 6., 7., 8., 9.);
    if (!strcmp(name, "doubled"))
        return doubled((struct large){{1, 2, 3, 4, 5}}).numbers[4];
    if (!strcmp(name, "lanes"))
        return HAS_WIDE ? call_lanes() : 0;
    if (!strcmp(name, "threads"))
        return call_from_threads();
#ifdef SECOND
    if (!strcmp(name, "added"))
        return added();
#endif
    return answer();
}

int main(int count, char **names) {
    puts("started");
    fflush(stdout);
    for (int i = 1; i < count; i++)
        printf("%s %.0f\n", names[i], call(names[i]));
    return 0;
}
