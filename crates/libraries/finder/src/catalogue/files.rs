//! Headers, programs, static libraries and bitcode.

use super::products::*;
use super::{Entry, Kind};
use crate::Majors;

/// An entry with its file names on Linux and on Windows. One list alone serves both.
macro_rules! file {
    ($kind:ident $name:literal $product:ident $names:tt) => {
        file!($kind $name $product $names $names)
    };
    ($kind:ident $name:literal $product:ident [$($linux:expr),*] [$($windows:expr),*]) => {
        Entry::new(Kind::$kind, $name, &$product, &[$(($linux, Majors::ANY)),*], &[$(($windows, Majors::ANY)),*])
    };
}

macro_rules! program {
    ($name:literal $product:ident) => {
        file!(Program $name $product [$name] [concat!($name, ".bat"), concat!($name, ".exe")])
    };
}

/// A set of headers is known by one of them.
#[rustfmt::skip]
pub(super) static HEADERS: &[Entry] = &[
    file!(Headers "cccl" CCCL ["cuda/std/version"])
        .within(&["include/cccl", "targets/*/include/cccl", "include/targets/x64/cccl", "include/targets/x64"]),
    file!(Headers "cublas" CUBLAS ["cublas.h"]),
    file!(Headers "cudart" RUNTIME ["cuda_runtime.h"]),
    file!(Headers "cudla" CUDLA ["cudla.h"] []),
    file!(Headers "cufft" CUFFT ["cufft.h"]),
    file!(Headers "cufile" CUFILE ["cufile.h"] []),
    file!(Headers "cupti" CUPTI ["cupti.h"]).within(&["extras/CUPTI/include"]),
    file!(Headers "curand" CURAND ["curand.h"]),
    file!(Headers "cusolver" CUSOLVER ["cusolverDn.h"]),
    file!(Headers "cusparse" CUSPARSE ["cusparse.h"]),
    file!(Headers "npp" NPP ["npp.h"]),
    file!(Headers "nvcc" NVCC ["fatbinary_section.h"]),
    file!(Headers "nvfatbin" NVFATBIN ["nvFatbin.h"]),
    file!(Headers "nvjitlink" NVJITLINK ["nvJitLink.h"]),
    file!(Headers "nvjpeg" NVJPEG ["nvjpeg.h"]),
    file!(Headers "nvrtc" NVRTC ["nvrtc.h"]),
    file!(Headers "nvvm" NVVM ["nvvm.h"]).within(&["nvvm/include"]),
    file!(Headers "profiler" PROFILER ["cuda_profiler_api.h"]),
    file!(Headers "cudensitymat" CUDENSITYMAT ["cudensitymat.h"] []),
    file!(Headers "cudnn" CUDNN ["cudnn.h"]).within(&["include/1*"]),
    file!(Headers "cupauliprop" CUPAULIPROP ["cupauliprop.h"] []),
    file!(Headers "cusolverMp" CUSOLVERMP ["cusolverMp.h"] []),
    file!(Headers "cusparseLt" CUSPARSELT ["cusparseLt.h"]),
    file!(Headers "custabilizer" CUSTABILIZER ["custabilizer.h"] []),
    file!(Headers "custatevec" CUSTATEVEC ["custatevec.h"] []),
    file!(Headers "cutensor" CUTENSOR ["cutensor.h"]),
    file!(Headers "cutensornet" CUTENSORNET ["cutensornet.h"] []),
    file!(Headers "mathdx" MATHDX ["libmathdx.h"]),
    file!(Headers "nccl" NCCL ["nccl.h"] []).within(&["build/include"]),
    file!(Headers "nvshmem" NVSHMEM ["nvshmem.h"] []).within(&["include/nvshmem_*"]),
    file!(Headers "cute" CUTLASS ["cute/tensor.hpp"]),
    file!(Headers "cutlass" CUTLASS ["cutlass/cutlass.h"]),
    file!(Headers "hip" ROCM ["hip/hip_runtime.h"]),
    file!(Headers "OpenCL" OPENCL ["CL/cl.h"]),
];

#[rustfmt::skip]
pub(super) static PROGRAMS: &[Entry] = &[
    program!("nvcc" NVCC),
    program!("ptxas" NVCC),
    program!("bin2c" NVCC),
    program!("fatbinary" NVCC),
    program!("nvlink" NVCC),
    program!("compute-sanitizer" TOOLS).within(&["bin", "compute-sanitizer"]),
    program!("cuda-gdb" TOOLS),
    program!("cuda-gdbserver" TOOLS),
    program!("cuobjdump" TOOLS),
    program!("nvdisasm" TOOLS),
    program!("nvprof" TOOLS),
    program!("nvprune" TOOLS),
    program!("ncu" NSIGHT_COMPUTE).within(&["", "target/windows-desktop-*"]),
    program!("nsight-compute" NSIGHT_COMPUTE),
    program!("nsys" NSIGHT_SYSTEMS).within(&["target-windows-*"]),
    program!("nsight-sys" NSIGHT_SYSTEMS),
    program!("hipcc" ROCM),
];

#[rustfmt::skip]
pub(super) static STATIC: &[Entry] = &[
    file!(Static "cudadevrt" RUNTIME ["libcudadevrt.a"] ["cudadevrt.lib"]),
    file!(Static "cudart_static" RUNTIME ["libcudart_static.a"] ["cudart_static.lib"]),
    file!(Static "cufft_static" CUFFT ["libcufft_static.a"] []),
];

#[rustfmt::skip]
pub(super) static BITCODE: &[Entry] = &[
    file!(Bitcode "device" NVVM ["libdevice.10.bc"]).within(&["nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice"]),
    file!(Bitcode "nccl_device" NCCL ["libnccl_device.bc"] []),
    file!(Bitcode "nvshmem_device" NVSHMEM ["libnvshmem_device.bc"] []),
];
