cmake_minimum_required(VERSION 3.20)
project(cuda_wheel C)

find_package(ldgpu REQUIRED)
find_package(Python REQUIRED COMPONENTS Development.Module)
find_path(CUDA_HEADERS cublas_v2.h REQUIRED)

python_add_library(cuda_wheel MODULE WITH_SOABI cuda_wheel.c)
target_include_directories(cuda_wheel PRIVATE ${CUDA_HEADERS})
ldgpu_add_stubs(cuda_wheel cublas cusparse cusolver)
install(TARGETS cuda_wheel DESTINATION .)
