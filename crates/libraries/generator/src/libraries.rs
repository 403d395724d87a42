//! The libraries that have bindings or stub tables, and every fact about them that their headers do not give.

/// How a library's functions are tied to a CUDA version.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    /// Part of the toolkit, in the file whose name starts so. A name may change its meaning with
    /// the major version.
    Toolkit(&'static str),
    /// The driver, which gives out each function at the version asked for.
    ProcAddress,
    /// Comes with the driver, and keeps the meaning of every name that it ever exported.
    Export,
}

/// One way to compile against a library.
pub(crate) struct Variant {
    pub(crate) defines: &'static [&'static str],
    pub(crate) includes: &'static [&'static str],
}

pub(crate) struct Library {
    /// Its name in the finder's catalogue.
    pub(crate) name: &'static str,
    /// Its Rust module and cargo feature, unless it has only stubs.
    pub(crate) module: Option<&'static str>,
    pub(crate) binding: Binding,
    /// The first is what Rust gets. Stubs serve them all.
    pub(crate) variants: &'static [Variant],
    /// Headers that are its own, though no variant names them.
    pub(crate) also_owns: &'static [&'static str],
    /// The type that its functions return, in which zero is success.
    pub(crate) status: &'static str,
    /// The status that a stub gives when the library is absent.
    pub(crate) absent: &'static str,
    /// The status that a stub gives when only the function is.
    pub(crate) unsupported: &'static str,
}

const fn plain(includes: &'static [&'static str]) -> Variant {
    Variant {
        defines: &[],
        includes,
    }
}

const PER_THREAD: &[&str] = &["CUDA_API_PER_THREAD_DEFAULT_STREAM"];
const DRIVER_HEADERS: &[&str] = &["cuda.h", "cudaGL.h", "cudaEGL.h", "vdpau.h", "cudaVDPAU.h"];
const RUNTIME_HEADERS: &[&str] = &[
    "cuda_runtime_api.h",
    "cuda_gl_interop.h",
    "cuda_egl_interop.h",
    "cuda_vdpau_interop.h",
];

pub(crate) const LIBRARIES: &[Library] = &[
    Library {
        name: "cuda",
        module: Some("driver"),
        binding: Binding::ProcAddress,
        variants: &[
            plain(&["cuda.h"]),
            plain(DRIVER_HEADERS),
            Variant {
                defines: PER_THREAD,
                includes: DRIVER_HEADERS,
            },
            // Declares every older name as well.
            Variant {
                defines: &["__CUDA_API_VERSION_INTERNAL"],
                includes: &["cuda.h"],
            },
        ],
        also_owns: &[],
        status: "CUresult",
        absent: "CUDA_ERROR_STUB_LIBRARY",
        unsupported: "CUDA_ERROR_NOT_SUPPORTED",
    },
    Library {
        name: "nvml",
        module: Some("nvml"),
        binding: Binding::Export,
        variants: &[
            plain(&["nvml.h"]),
            Variant {
                defines: &["NVML_NO_UNVERSIONED_FUNC_DEFS"],
                includes: &["nvml.h"],
            },
        ],
        also_owns: &[],
        status: "nvmlReturn_t",
        absent: "NVML_ERROR_LIBRARY_NOT_FOUND",
        unsupported: "NVML_ERROR_FUNCTION_NOT_FOUND",
    },
    Library {
        name: "cudart",
        module: Some("runtime"),
        binding: Binding::Toolkit("libcudart.so"),
        variants: &[
            plain(&["cuda_runtime_api.h", "library_types.h"]),
            plain(RUNTIME_HEADERS),
            Variant {
                defines: PER_THREAD,
                includes: RUNTIME_HEADERS,
            },
        ],
        also_owns: &["driver_types.h", "surface_types.h", "texture_types.h"],
        status: "cudaError_t",
        absent: "cudaErrorInsufficientDriver",
        unsupported: "cudaErrorNotSupported",
    },
    Library {
        name: "nvrtc",
        module: Some("nvrtc"),
        binding: Binding::Toolkit("libnvrtc.so"),
        variants: &[plain(&["nvrtc.h"])],
        also_owns: &[],
        status: "nvrtcResult",
        absent: "NVRTC_ERROR_INTERNAL_ERROR",
        unsupported: "NVRTC_ERROR_INTERNAL_ERROR",
    },
    Library {
        name: "nvvm",
        module: Some("nvvm"),
        binding: Binding::Toolkit("libnvvm.so"),
        variants: &[plain(&["nvvm.h"])],
        also_owns: &[],
        status: "nvvmResult",
        absent: "NVVM_ERROR_PROGRAM_CREATION_FAILURE",
        unsupported: "NVVM_ERROR_INVALID_INPUT",
    },
    Library {
        name: "nvJitLink",
        module: Some("nvjitlink"),
        binding: Binding::Toolkit("libnvJitLink.so"),
        variants: &[Variant {
            defines: &["NVJITLINK_NO_INLINE"],
            includes: &["nvJitLink.h"],
        }],
        also_owns: &[],
        status: "nvJitLinkResult",
        absent: "NVJITLINK_ERROR_INTERNAL",
        unsupported: "NVJITLINK_ERROR_INTERNAL",
    },
    Library {
        name: "cublas",
        module: Some("cublas"),
        binding: Binding::Toolkit("libcublas.so"),
        variants: &[plain(&["cublas_v2.h", "cublasXt.h"]), plain(&["cublas.h"])],
        also_owns: &["cublas_api.h"],
        status: "cublasStatus_t",
        absent: "CUBLAS_STATUS_NOT_INITIALIZED",
        unsupported: "CUBLAS_STATUS_NOT_SUPPORTED",
    },
    Library {
        name: "cublasLt",
        module: Some("cublaslt"),
        binding: Binding::Toolkit("libcublasLt.so"),
        variants: &[plain(&["cublasLt.h"])],
        also_owns: &[],
        status: "cublasStatus_t",
        absent: "CUBLAS_STATUS_NOT_INITIALIZED",
        unsupported: "CUBLAS_STATUS_NOT_SUPPORTED",
    },
    Library {
        name: "cusparse",
        module: Some("cusparse"),
        binding: Binding::Toolkit("libcusparse.so"),
        variants: &[plain(&["cusparse.h"])],
        also_owns: &[],
        status: "cusparseStatus_t",
        absent: "CUSPARSE_STATUS_NOT_INITIALIZED",
        unsupported: "CUSPARSE_STATUS_NOT_SUPPORTED",
    },
    Library {
        name: "cusolver",
        module: Some("cusolver"),
        binding: Binding::Toolkit("libcusolver.so"),
        variants: &[plain(&[
            "cusolverDn.h",
            "cusolverSp.h",
            "cusolverSp_LOWLEVEL_PREVIEW.h",
            "cusolverRf.h",
        ])],
        also_owns: &["cusolver_common.h"],
        status: "cusolverStatus_t",
        absent: "CUSOLVER_STATUS_NOT_INITIALIZED",
        unsupported: "CUSOLVER_STATUS_NOT_SUPPORTED",
    },
    Library {
        name: "cufft",
        module: None,
        binding: Binding::Toolkit("libcufft.so"),
        variants: &[plain(&["cufft.h", "cufftXt.h"])],
        also_owns: &[],
        status: "cufftResult",
        absent: "CUFFT_SETUP_FAILED",
        unsupported: "CUFFT_NOT_SUPPORTED",
    },
    Library {
        name: "curand",
        module: None,
        binding: Binding::Toolkit("libcurand.so"),
        variants: &[plain(&["curand.h"])],
        also_owns: &[],
        status: "curandStatus_t",
        absent: "CURAND_STATUS_INITIALIZATION_FAILED",
        unsupported: "CURAND_STATUS_VERSION_MISMATCH",
    },
    Library {
        name: "nccl",
        module: None,
        binding: Binding::Toolkit("libnccl.so"),
        variants: &[plain(&["nccl.h"])],
        also_owns: &[],
        status: "ncclResult_t",
        absent: "ncclSystemError",
        unsupported: "ncclInvalidUsage",
    },
];

/// Headers that are replaced. The first four define C++ classes, of which the interfaces use at
/// most the layout. The others belong to window systems, and only their types' names matter.
pub(crate) const REPLACED_HEADERS: &[(&str, &str)] = &[
    ("cuda_fp16.h", "struct __half { unsigned short bits; };"),
    (
        "cuda_bf16.h",
        "struct __nv_bfloat16 { unsigned short bits; };",
    ),
    ("cuda_fp8.h", ""),
    (
        "cuda_runtime.h",
        "#include <cuda_runtime_api.h>\n#include <library_types.h>",
    ),
    ("GL/gl.h", "typedef unsigned GLuint, GLenum;"),
    ("EGL/egl.h", "typedef int EGLint;"),
    (
        "EGL/eglext.h",
        "typedef void *EGLImageKHR, *EGLStreamKHR, *EGLSyncKHR;",
    ),
    ("vdpau/vdpau.h", "#include <vdpau.h>"),
    (
        "vdpau.h",
        "typedef unsigned VdpDevice, VdpVideoSurface, VdpOutputSurface;
         typedef int VdpGetProcAddress(VdpDevice, unsigned, void **);",
    ),
];

/// Records that grow between versions without harm: the library either allocates them, or is told
/// their size by the `…Init_internal` function that fills them.
pub(crate) fn is_sized_by_its_caller(record: &str) -> bool {
    record.starts_with("cublasLt") && record.ends_with("Opaque_t")
}

/// What a function gives back, as far as a stub must know.
#[derive(Clone, Copy)]
pub(crate) enum Returns {
    Status,
    Zero,
    Text,
    /// A status, and text through its second argument.
    TextArgument,
    /// A record of this many bytes, through a hidden pointer.
    Memory(usize),
}

/// Functions that no header above declares, or not so that their result can be told. They mean the
/// same in both versions. Most are what nvcc's output calls.
pub(crate) const EXCEPTIONS: &[(&str, &str, Returns)] = &[
    ("cuda", "cuGetErrorName", Returns::TextArgument),
    ("cuda", "cuGetErrorString", Returns::TextArgument),
    ("cuda", "cuProfilerInitialize", Returns::Status),
    ("cuda", "cuProfilerStart", Returns::Status),
    ("cuda", "cuProfilerStop", Returns::Status),
    ("cudart", "__cudaGetKernel", Returns::Status),
    ("cudart", "__cudaInitModule", Returns::Zero),
    ("cudart", "__cudaLaunchKernel", Returns::Status),
    ("cudart", "__cudaLaunchKernel_ptsz", Returns::Status),
    ("cudart", "__cudaPopCallConfiguration", Returns::Status),
    ("cudart", "__cudaPushCallConfiguration", Returns::Status),
    ("cudart", "__cudaRegisterFatBinary", Returns::Zero),
    ("cudart", "__cudaRegisterFatBinaryEnd", Returns::Zero),
    ("cudart", "__cudaRegisterFunction", Returns::Zero),
    ("cudart", "__cudaRegisterHostVar", Returns::Zero),
    ("cudart", "__cudaRegisterManagedVar", Returns::Zero),
    ("cudart", "__cudaRegisterUnifiedTable", Returns::Zero),
    ("cudart", "__cudaRegisterVar", Returns::Zero),
    ("cudart", "__cudaUnregisterFatBinary", Returns::Zero),
    ("cudart", "cudaProfilerStart", Returns::Status),
    ("cudart", "cudaProfilerStop", Returns::Status),
];

/// nvJitLink exports each function once for every minor version, as `__name_12_4`. Gives `name`.
pub(crate) fn without_minor_version(symbol: &str) -> Option<&str> {
    let (name, _) = symbol.strip_prefix("__")?.split_once('_')?;
    name.starts_with("nvJitLink").then_some(name)
}
