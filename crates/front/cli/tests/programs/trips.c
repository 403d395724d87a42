/* Runs one of clbench's cases, or a variation, a given number of times: trips CASE COUNT */
#define main clbench_main
#include "clbench.c"
#undef main

static double changing_size(void) {
    static size_t items, one = 1;
    items = items % SMALL_WORDS + 1;
    launch(zeros, 0, 0, NULL);
    CL(clEnqueueNDRangeKernel(queue, add, 1, NULL, &items, items % 2 ? &one : NULL, 0, NULL, NULL));
    CL(clFinish(queue));
    return 0;
}

static double fresh_kernel(void) {
    cl_program program;
    cl_kernel last = add;
    cl_int error;
    CL(clGetKernelInfo(last, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    add = clCreateKernel(program, "add", &error);
    CL(error);
    CL(clReleaseKernel(last));
    return launch_read();
}

static double finished_event(void) {
    cl_event event;
    launch(zeros, 0, 5, &event);
    CL(clFinish(queue));
    return clReleaseEvent(event);
}

int main(int argc, char **argv) {
    static uint32_t blank[SMALL_WORDS];
    REQUIRE(argc == 3);
    double (*run)(void) = NULL;
    for (size_t i = 0; i < COUNT(CASES); i++)
        if (!strcmp(argv[1], CASES[i].name)) run = CASES[i].run;
    if (!strcmp(argv[1], "changing_size")) run = changing_size;
    if (!strcmp(argv[1], "fresh_kernel")) run = fresh_kernel;
    if (!strcmp(argv[1], "finished_event")) run = finished_event;
    REQUIRE(run);
    open_device("");
    total = new_buffer(sizeof blank, blank);
    zeros = new_buffer(sizeof blank, blank);
    input = new_buffer(sizeof blank, blank);
    for (int left = atoi(argv[2]); left > 0; left--) run();
    check_total();
    return 0;
}
