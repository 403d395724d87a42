/* A library with every way of passing arguments. Built with -DSECOND, it is a later release. */

#include "sample.h"
#include <stdarg.h>

int counter = 7;

double mixed(int a, double b, long c, float d, char e, double f, short g, double h, long i,
             double j, long k, double l, long m, double n, long o, double p, long q, double r) {
    double values[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r}, sum = 0;
    for (int place = 0; place < 18; place++)
        sum = 2 * sum + values[place];
    return sum;
}

double variadic(int count, ...) {
    va_list rest;
    double sum = 0;
    va_start(rest, count);
    while (count--)
        sum = 10 * sum + va_arg(rest, double);
    va_end(rest);
    return sum;
}

struct large doubled(struct large value) {
    for (int place = 0; place < 5; place++)
        value.numbers[place] *= 2;
    return value;
}

WIDE double lanes(vector value) {
    return value[0] + 10 * value[sizeof value / sizeof value[0] - 1];
}

/* Loading must not disturb the arguments of the call that caused it. */
__attribute__((constructor)) static void clobber(void) {
#ifdef __x86_64__
    if (HAS_WIDE)
        __asm__ volatile("vzeroall");
#else
    __asm__ volatile("movi v0.2d, #0; movi v7.2d, #0; mov x8, #0" ::: "v0", "v7", "x8");
#endif
}

#ifdef SECOND
int old_answer(void) { return 1; }
int new_answer(void) { return 2; }
int added(void) { return 3; }
__asm__(".symver old_answer, answer@SAMPLE_1\n.symver new_answer, answer@@SAMPLE_2");
#else
int answer(void) { return 1; }
#endif
