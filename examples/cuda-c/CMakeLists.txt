cmake_minimum_required(VERSION 3.20)
project(cuda-c C)

find_package(ldgpu REQUIRED)
find_path(CUDA_HEADERS cublas_v2.h REQUIRED)

add_executable(cuda-c main.c)
target_include_directories(cuda-c PRIVATE ${CUDA_HEADERS})
ldgpu_add_stubs(cuda-c cuda nvrtc cublas cusolver)
