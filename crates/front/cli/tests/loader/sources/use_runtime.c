/* Prints what the runtime's calls return: some are the same in CUDA 12 and 13, and some are not. */

#include <cuda_runtime_api.h>
#include <ldgpu.h>
#include <stdio.h>

int main(void) {
    int version = 0;
    int status = cudaRuntimeGetVersion(&version);
    printf("version %d: %d\n", status, version / 1000);
    struct cudaChannelFormatDesc format = cudaCreateChannelDesc(8, 0, 0, 0, cudaChannelFormatKindFloat);
    printf("format %d %d\n", format.x, format.f);

    struct cudaDeviceProp properties;
    printf("properties %d\n", cudaGetDeviceProperties(&properties, 0));
#if CUDART_VERSION < 13000
    printf("prefetch %d\n", cudaMemPrefetchAsync(&version, 4, 0, 0));
#else
    struct cudaMemLocation location = {cudaMemLocationTypeHost, {0}};
    printf("prefetch %d\n", cudaMemPrefetchAsync(&version, 4, location, 0, 0));
#endif
    /* CUDA 13 exports this under another name. */
    printf("signal %d\n", cudaSignalExternalSemaphoresAsync(NULL, NULL, 0, 0));
    printf("reason: %s\n", ldgpu_last_error() ? ldgpu_last_error() : "none");
    return 0;
}
