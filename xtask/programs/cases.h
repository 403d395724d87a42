/* clbench's cases and helpers, and the one more case that is timed both through ldgpu and behind bare TCP. */
#define main clbench_main
#include "../../crates/front/cli/tests/programs/clbench.c"
#undef main

enum { FRESH_BYTES = 12 << 10 };

/* What CLBlast's tests do before most of their waits, at their mean size. */
static double fresh_write(void) {
    static char bytes[FRESH_BYTES];
    double start = now();
    cl_mem fresh = new_buffer(sizeof bytes, NULL);
    CL(clEnqueueWriteBuffer(queue, fresh, CL_FALSE, 0, sizeof bytes, bytes, 0, NULL, NULL));
    CL(clFinish(queue));
    CL(clReleaseMemObject(fresh));
    return now() - start;
}
