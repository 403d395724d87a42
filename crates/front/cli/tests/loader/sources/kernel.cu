/* nvcc's output registers this kernel and variable with cudart before main. */

#include <cstdio>
#include <cuda.h>

__device__ int result;
__global__ void kernel() { result = 42; }

int main() {
    int version = 0, found = 0;
    cudaRuntimeGetVersion(&version);
    kernel<<<1, 1>>>();
    cudaError_t status = cudaMemcpyFromSymbol(&found, result, sizeof found);
    std::printf("runtime %d, status %d, result %d\n", version / 1000, status, found);
    std::printf("%s\ndriver %d\n", cudaGetErrorString(status), cuInit(0));
}
