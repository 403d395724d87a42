//! The shared libraries, with the versions of CUDA in which each file name occurs.

use super::products::*;
use super::{Entry, Kind, Names, Product};
use crate::Majors;

/// A library whose names differ only in one number.
macro_rules! numbered {
    ($name:literal, $product:ident, $($number:literal $majors:ident),*) => {
        library(
            $name,
            &$product,
            &[$((concat!("lib", $name, ".so.", $number), $majors)),*],
            &[$((concat!($name, "64_", $number, ".dll"), $majors)),*],
        )
    };
}

/// Some of NPP's DLLs for CUDA 13 have the minor version in their names.
macro_rules! npp {
    ($name:literal) => {
        Entry {
            windows: &[
                (concat!($name, "64_13*.dll"), V13),
                (concat!($name, "64_12.dll"), V12),
                (concat!($name, "64_11.dll"), V11),
            ],
            ..numbered!($name, NPP, 13 V13, 12 V12, 11 V11)
        }
    };
}

#[rustfmt::skip]
pub(super) static LIBRARIES: &[Entry] = &[
    // The driver
    library("cuda", &DRIVER, &[("libcuda.so.1", ANY), ("libcuda.so.*", ANY)], &[("nvcuda.dll", ANY)])
        .opening(&["nvidia-ptxjitcompiler"]),
    library("nvml", &DRIVER, &[("libnvidia-ml.so.1", ANY), ("libnvidia-ml.so.*", ANY)], &[("nvml.dll", ANY)]),
    library("nvcudla", &DRIVER, &[("libnvcudla.so", ANY)], &[]),
    // The toolkit
    library("cudart", &RUNTIME,
        &[("libcudart.so.13", V13), ("libcudart.so.12", V12), ("libcudart.so.11.0", V11)],
        &[("cudart64_13.dll", V13), ("cudart64_12.dll", V12), ("cudart64_110.dll", V11)]),
    library("nvrtc", &NVRTC,
        &[("libnvrtc.so.13", V13), ("libnvrtc.so.12", V12), ("libnvrtc.so.11.2", V11), ("libnvrtc.so.11.1", V11), ("libnvrtc.so.11.0", V11)],
        &[("nvrtc64_130_0.dll", V13), ("nvrtc64_120_0.dll", V12), ("nvrtc64_11*_0.dll", V11)])
        .opening(&["nvrtc-builtins"]),
    library("nvvm", &NVVM,
        &[("libnvvm.so.4", ANY), ("libnvvm.so.3", V11)],
        &[("nvvm70.dll", ANY), ("nvvm64_40_0.dll", ANY), ("nvvm64.dll", ANY), ("nvvm64_33_0.dll", V11)])
        .within(&["nvvm/lib64", "nvvm/bin/x64", "nvvm/bin"]),
    library("nvJitLink", &NVJITLINK,
        &[("libnvJitLink.so.13", V13), ("libnvJitLink.so.12", V12)],
        &[("nvJitLink_130_0.dll", V13), ("nvJitLink_120_0.dll", V12)]),
    library("nvfatbin", &NVFATBIN,
        &[("libnvfatbin.so.13", V13), ("libnvfatbin.so.12", V12)],
        &[("nvfatbin_130_0.dll", V13), ("nvfatbin_120_0.dll", V12)]),
    numbered!("cublas", CUBLAS, 13 V13, 12 V12, 11 V11).using(&["cublasLt"]),
    numbered!("cublasLt", CUBLAS, 13 V13, 12 V12, 11 V11),
    numbered!("nvblas", CUBLAS, 13 V13, 12 V12, 11 V11).using(&["cublasLt", "cublas"]),
    numbered!("cufft", CUFFT, 12 V13, 11 V12, 10 V11).using(&["nvJitLink"]),
    numbered!("cufftw", CUFFT, 12 V13, 11 V12, 10 V11).using(&["cufft"]),
    numbered!("curand", CURAND, 11 ANY, 10 ANY),
    numbered!("cusparse", CUSPARSE, 12 V12_13, 11 V11).using(&["nvJitLink"]),
    numbered!("cusolver", CUSOLVER, 12 V13, 11 V11_12, 10 V11).using(&["nvJitLink", "cusparse", "cublasLt", "cublas"]),
    numbered!("cusolverMg", CUSOLVER, 12 V13, 11 V11_12, 10 V11).using(&["nvJitLink", "cusparse", "cublasLt", "cublas"]),
    numbered!("nvjpeg", NVJPEG, 13 V13, 12 V12, 11 V11),
    npp!("nppc"),
    npp!("nppial").using(&["nppc"]),
    npp!("nppicc").using(&["nppc"]),
    npp!("nppidei").using(&["nppc"]),
    npp!("nppif").using(&["nppc"]),
    npp!("nppig").using(&["nppc"]),
    npp!("nppim").using(&["nppc"]),
    npp!("nppist").using(&["nppc"]),
    npp!("nppisu").using(&["nppc"]),
    npp!("nppitc").using(&["nppc"]),
    npp!("npps").using(&["nppc"]),
    library("cufile", &CUFILE, &[("libcufile.so.0", ANY)], &[]),
    library("cudla", &CUDLA, &[("libcudla.so.1", ANY)], &[("cudla.dll", ANY)]),
    library("cupti", &CUPTI,
        &[("libcupti.so.13", V13), ("libcupti.so.12", V12), ("libcupti.so.11.*", V11)],
        &[("cupti64_13.dll", V13), ("cupti64_20*.dll", ANY)])
        .within(&["extras/CUPTI/lib/x64", "extras/CUPTI/lib/arm64", "extras/CUPTI/lib64"]),
    // Built on the toolkit
    numbered!("cudnn", CUDNN, 9 ANY, 8 ANY).within(&["bin/1*/x64", "bin/1*"]).using(&["cublasLt", "nvrtc"]).opening(&[
        "cudnn_graph", "cudnn_ops", "cudnn_cnn", "cudnn_adv", "cudnn_ext", "cudnn_heuristic",
        "cudnn_engines_precompiled", "cudnn_engines_runtime_compiled", "cudnn_engines_tensor_ir",
        "cudnn_ops_infer", "cudnn_ops_train", "cudnn_cnn_infer", "cudnn_cnn_train", "cudnn_adv_infer", "cudnn_adv_train",
    ]),
    library("cublasmp", &CUBLASMP, &[("libcublasmp.so.0", ANY)], &[]).using(&["cublasLt", "cublas"]),
    Entry {
        deep_bind: true,
        ..library("cufftMp", &CUFFTMP, &[("libcufftMp.so.12", ANY), ("libcufftMp.so.11", ANY)], &[]).using(&["nvshmem_host"])
    },
    library("cusolverMp", &CUSOLVERMP, &[("libcusolverMp.so.0", ANY)], &[]).using(&["cudart", "cublas", "cusolver", "nccl"]),
    library("mathdx", &MATHDX, &[("libmathdx.so.0", ANY)], &[("mathdx64_0.dll", ANY)]).using(&["nvrtc"]),
    numbered!("cudss", CUDSS, 1 ANY, 0 ANY).using(&["cublasLt", "cublas", "nvrtc"]),
    library("cusparseLt", &CUSPARSELT, &[("libcusparseLt.so.0", ANY)], &[("cusparseLt_13.dll", V13), ("cusparseLt.dll", ANY)]),
    library("cutensor", &CUTENSOR, &[("libcutensor.so.2", ANY)], &[("cutensor.dll", ANY)]).using(&["cublasLt"]),
    library("cutensorMg", &CUTENSOR, &[("libcutensorMg.so.2", ANY)], &[("cutensorMg.dll", ANY)]).using(&["cublasLt", "cutensor"]),
    library("cutensorMp", &CUTENSOR, &[("libcutensorMp.so.2", ANY)], &[]).using(&["cudart", "cublasLt", "cutensor", "nccl"]),
    library("cudensitymat", &CUDENSITYMAT, &[("libcudensitymat.so.0", ANY)], &[])
        .using(&["nvJitLink", "cublasLt", "cublas", "curand", "cusparse", "cusolver", "cutensor", "cutensornet"]),
    library("cupauliprop", &CUPAULIPROP, &[("libcupauliprop.so.0", ANY)], &[]),
    library("custabilizer", &CUSTABILIZER, &[("libcustabilizer.so.0", ANY)], &[]),
    library("custatevec", &CUSTATEVEC, &[("libcustatevec.so.1", ANY)], &[]).using(&["cublasLt", "cublas"]),
    library("cutensornet", &CUTENSORNET, &[("libcutensornet.so.2", ANY)], &[]).using(&["cublas", "cusolver", "cutensor"]),
    library("nccl", &NCCL, &[("libnccl.so.2", ANY)], &[]).within(&["build/lib"]),
    library("nvshmem_host", &NVSHMEM, &[("libnvshmem_host.so.3", ANY)], &[]),
    // Without CUDA
    library("nvpl_fftw", &NVPL, &[("libnvpl_fftw.so.0", ANY)], &[]),
    library("amdhip64", &ROCM,
        &[("libamdhip64.so.7", ANY), ("libamdhip64.so.6", ANY), ("libamdhip64.so.5", ANY)],
        &[("amdhip64_7.dll", ANY), ("amdhip64_6.dll", ANY), ("amdhip64.dll", ANY)]),
    library("hiprtc", &ROCM, &[("libhiprtc.so.7", ANY), ("libhiprtc.so.6", ANY), ("libhiprtc.so.5", ANY)], &[("hiprtc0*.dll", ANY)]),
    library("OpenCL", &OPENCL, &[("libOpenCL.so.1", ANY)], &[("OpenCL.dll", ANY)]),
    library("nvidia-opencl", &OPENCL, &[("libnvidia-opencl.so.1", ANY)], &[("nvopencl64.dll", ANY)]),
    library("amdocl64", &OPENCL, &[("libamdocl64.so", ANY)], &[("amdocl64.dll", ANY)]),
    library("igdrcl", &OPENCL, &[("libigdrcl.so", ANY)], &[("igdrcl64.dll", ANY)]),
    library("intelocl", &OPENCL, &[("libintelocl.so", ANY)], &[("intelocl64.dll", ANY)]),
    library("pocl", &OPENCL, &[("libpocl.so.2", ANY)], &[("pocl.dll", ANY)]),
    library("RusticlOpenCL", &OPENCL, &[("libRusticlOpenCL.so.1", ANY)], &[]),
];

const ANY: Majors = Majors::ANY;
const V11: Majors = Majors::only(11);
const V12: Majors = Majors::only(12);
const V13: Majors = Majors::only(13);
const V11_12: Majors = Majors::between(11, 12);
const V12_13: Majors = Majors::between(12, 13);

const fn library(
    name: &'static str,
    product: &'static Product,
    linux: Names,
    windows: Names,
) -> Entry {
    Entry::new(Kind::Library, name, product, linux, windows)
}
