//! Where each product is installed.

use super::{Family, Product};

/// CUDA 13's wheels share one prefix. Earlier ones have a prefix for each component.
macro_rules! toolkit {
    ($($name:ident $package:literal $component:literal;)*) => {
        $(pub(super) static $name: Product =
            product(Family::Toolkit, $package, &["nvidia/cu13", concat!("nvidia/", $component)]);)*
    };
}

toolkit! {
    CCCL "nvidia-cuda-cccl" "cuda_cccl";
    CUBLAS "nvidia-cublas" "cublas";
    CUDLA "nvidia-cudla" "cudla";
    CUFFT "nvidia-cufft" "cufft";
    CUFILE "nvidia-cufile" "cufile";
    CUPTI "nvidia-cuda-cupti" "cuda_cupti";
    CURAND "nvidia-curand" "curand";
    CUSOLVER "nvidia-cusolver" "cusolver";
    CUSPARSE "nvidia-cusparse" "cusparse";
    NPP "nvidia-npp" "npp";
    NVCC "nvidia-cuda-nvcc" "cuda_nvcc";
    NVFATBIN "nvidia-nvfatbin" "nvfatbin";
    NVJITLINK "nvidia-nvjitlink" "nvjitlink";
    NVJPEG "nvidia-nvjpeg" "nvjpeg";
    NVRTC "nvidia-cuda-nvrtc" "cuda_nvrtc";
    NVVM "nvidia-nvvm" "cuda_nvcc";
    PROFILER "nvidia-cuda-profiler-api" "cuda_profiler_api";
    RUNTIME "nvidia-cuda-runtime" "cuda_runtime";
    TOOLS "" "cuda_nvcc";
}

macro_rules! products {
    ($($name:ident $family:ident $package:literal $wheels:tt $([$($variable:literal),*] $installs:tt)?;)*) => {
        $(pub(super) static $name: Product = Product {
            $(variables: &[$($variable),*], installs: &$installs,)?
            ..product(Family::$family, $package, &$wheels)
        };)*
    };
}

// Name, family, package, prefixes in wheels; then variables and install folders, if it has its own.
products! {
    CUBLASMP AddOn "nvidia-cublasmp" ["nvidia/cublasmp/cu13", "nvidia/cublasmp/cu12"];
    CUDENSITYMAT AddOn "cudensitymat" ["cuquantum"];
    CUDNN AddOn "nvidia-cudnn" ["nvidia/cudnn"] ["CUDNN_PATH"] ["NVIDIA/CUDNN/v*"];
    CUDSS AddOn "nvidia-cudss" ["nvidia/cu13", "nvidia/cu12"];
    CUFFTMP AddOn "nvidia-cufftmp" ["nvidia/cufftmp/cu13", "nvidia/cufftmp/cu12"];
    CUPAULIPROP AddOn "cupauliprop" ["cuquantum"];
    CUSOLVERMP AddOn "nvidia-cusolvermp" ["nvidia/cu13", "nvidia/cu12"];
    CUSPARSELT AddOn "nvidia-cusparselt" ["nvidia/cu13", "nvidia/cusparselt", "cusparselt"];
    CUSTABILIZER AddOn "custabilizer" ["cuquantum"];
    CUSTATEVEC AddOn "custatevec" ["cuquantum"];
    CUTENSOR AddOn "cutensor" ["cutensor"];
    CUTENSORNET AddOn "cutensornet" ["cuquantum"];
    MATHDX AddOn "nvidia-libmathdx" ["nvidia/cu13", "nvidia/cu12"];
    NCCL AddOn "nvidia-nccl" ["nvidia/nccl"] ["NCCL_HOME"] [];
    NVSHMEM AddOn "nvidia-nvshmem" ["nvidia/nvshmem"];
    CUTLASS Other "nvidia-cutlass" ["cutlass_library/source"];
    NVPL Other "nvpl-fft" ["nvpl"];
    NSIGHT_COMPUTE Other "" ["nvidia/nsight_compute"] [] ["opt/nvidia/nsight-compute/*", "NVIDIA Corporation/Nsight Compute *"];
    NSIGHT_SYSTEMS Other "" ["nvidia/nsight_systems"] [] ["opt/nvidia/nsight-systems/*", "NVIDIA Corporation/Nsight Systems *"];
    ROCM Other "" ["_rocm_sdk_core"] ["ROCM_PATH", "HIP_PATH"] ["opt/rocm", "opt/rocm-*", "AMD/ROCm/*"];
    DRIVER Driver "" [];
    OPENCL OpenCl "" ["nvidia/cu13", "nvidia/cuda_opencl"] ["ROCM_PATH"] ["opt/rocm", "run/opengl-driver", "usr/local/nvidia"];
}

const fn product(
    family: Family,
    package: &'static str,
    wheels: &'static [&'static str],
) -> Product {
    Product {
        family,
        package,
        wheels,
        variables: &[],
        installs: &[],
    }
}
