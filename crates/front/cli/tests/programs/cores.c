/* Preloaded, this makes a process count eight cores, so that it uses four bulk lanes. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <string.h>

int sched_getaffinity(pid_t process, size_t size, cpu_set_t *set) {
    memset(set, 0, size);
    for (int core = 0; core < 8; core++) CPU_SET_S(core, size, set);
    return 0;
}

/* Rust's count also heeds the quota of the process's control group. */
int open64(const char *path, int flags, int mode) {
    int (*next)(const char *, int, ...) = dlsym(RTLD_NEXT, "open64");
    return next(strcmp(path, "/proc/self/cgroup") ? path : "", flags, mode);
}
