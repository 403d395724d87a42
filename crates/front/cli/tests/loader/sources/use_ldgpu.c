/* Valid as C and as C++. */

#include <ldgpu.h>
#include <stdio.h>
#include <string.h>

static void show(const char *what, char *path) {
    printf("%s: %s\n", what, path ? path : ldgpu_last_error());
    ldgpu_free(path);
}

int main(void) {
    if (ldgpu_last_error())
        return 1;
    show("headers", ldgpu_find(LDGPU_HEADERS, "nvrtc", 13));
    show("bitcode", ldgpu_find(LDGPU_BITCODE, "device", 12));
    show("null", ldgpu_find(LDGPU_LIBRARY, NULL, LDGPU_ANY_CUDA));

    const ldgpu_library *nvrtc = ldgpu_load("nvrtc", 12);
    void *address = ldgpu_symbol(nvrtc, "nvrtcVersion");
    if (!address) {
        puts(ldgpu_last_error());
        return 3;
    }
    int (*version)(int *, int *), major, minor;
    memcpy(&version, &address, sizeof version);
    version(&major, &minor);
    printf("NVRTC %d of CUDA %u\n", major, ldgpu_library_cuda(nvrtc));
    show("loaded", ldgpu_library_path(nvrtc));
    show("then", ldgpu_find(LDGPU_LIBRARY, "cudart", LDGPU_ANY_CUDA));
    if (!ldgpu_symbol(nvrtc, "nothing"))
        puts(ldgpu_last_error());
    if (!ldgpu_symbol(ldgpu_open("libnothing.so"), "cos"))
        puts(ldgpu_last_error());
    return !ldgpu_symbol(ldgpu_open("libm.so.6"), "cos");
}
