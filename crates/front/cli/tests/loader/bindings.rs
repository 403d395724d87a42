//! The Rust bindings. What is loaded stays loaded, so each case runs in a process of its own.

#![allow(
    clippy::undocumented_unsafe_blocks,
    reason = "each block is a CUDA call with pointers to the test's own variables"
)]

use std::ffi::CStr;
use std::process::Command;
use std::ptr::{null, null_mut};
use std::sync::Barrier;

use ldgpu::cuda::runtime::{MAJOR_VERSION, cudaRuntimeGetVersion, v12, v13};
use ldgpu::cuda::{cublas, cublaslt, cusolver, cusparse, driver, nvjitlink, nvml, nvrtc, nvvm};
use ldgpu::{ErrorKind, Library};

use crate::support::{Cuda, driver_folder, run};

/// Runs the calling test again under each command, and there runs `body` with the command's index.
fn in_processes<const N: usize>(commands: impl FnOnce() -> [Command; N], body: impl Fn(usize)) {
    if let Ok(index) = std::env::var("CASE") {
        return body(index.parse().unwrap());
    }
    let test = std::thread::current();
    for (index, mut command) in commands().into_iter().enumerate() {
        command.args(["--exact", "--include-ignored", test.name().unwrap()]);
        let outcome = run(command.env("CASE", index.to_string()));
        outcome.succeeds().says(&["1 passed"]);
    }
}

fn again(cuda: Cuda) -> Command {
    cuda.command(std::env::current_exe().unwrap())
}

fn is_mapped(file: &str) -> bool {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.contains(file)
}

fn runtime_major() -> ldgpu::Result<i32> {
    let mut version = 0;
    unsafe { cudaRuntimeGetVersion(&mut version) }?;
    Ok(version / 1000)
}

#[test]
fn a_missing_library_fails_only_its_own_calls() {
    in_processes(
        || [again(Cuda::V12)],
        |_| {
            let error = unsafe { nvml::nvmlInit() }.unwrap_err();
            assert!(matches!(error.kind(), ErrorKind::NotFound(_)), "{error}");
            assert_eq!(
                (error.library(), error.symbol()),
                ("nvml", Some("nvmlInit"))
            );
            assert!(unsafe { cublas::cublasCreate(&mut null_mut()) }.is_err());
            assert_eq!(runtime_major().unwrap(), 12);
        },
    );
}

#[test]
fn nothing_loads_before_its_first_call() {
    in_processes(
        || [again(Cuda::V13)],
        |_| {
            assert!(!is_mapped("libcublas"));
            let mut major = 0;
            unsafe { cublas::cublasGetProperty(MAJOR_VERSION, &mut major) }.unwrap();
            assert_eq!(major, 13);
            assert!(is_mapped("libcublas.so"));
            for other in ["libcusolver", "libcusparse", "libcudart"] {
                assert!(!is_mapped(other), "{other}");
            }
        },
    );
}

#[test]
fn a_function_is_never_called_with_the_other_versions_signature() {
    in_processes(
        || [again(Cuda::V12), again(Cuda::V13)],
        |case| {
            assert_eq!(size_of::<v12::cudaDeviceProp>(), 1032);
            assert_eq!(size_of::<v13::cudaDeviceProp>(), 1008);
            let old = unsafe { v12::cudaGetDeviceProperties(&mut Default::default(), 0) };
            let new = unsafe { v13::cudaGetDeviceProperties(&mut Default::default(), 0) };
            let (called, refused) = if case == 0 { (old, new) } else { (new, old) };
            assert_eq!(
                called.unwrap_err().to_string(),
                "cudaGetDeviceProperties failed with cudaErrorInsufficientDriver (35)"
            );
            assert!(matches!(
                refused.unwrap_err().kind(),
                ErrorKind::OtherVersion { .. }
            ));
            let renamed =
                unsafe { v12::cudaSignalExternalSemaphoresAsync(null(), null(), 0, null_mut()) };
            assert_eq!(renamed.unwrap_err().status(), Some(35));
        },
    );
}

#[test]
fn threads_that_race_to_be_first_settle_on_one_version() {
    in_processes(
        || [(); 4].map(|()| again(Cuda::Both)),
        |_| {
            let start = Barrier::new(12);
            let first_call = |index: usize| {
                start.wait();
                let (mut major, mut minor) = (0, 0);
                // These two each prefer a version of their own.
                let _ = match index % 3 {
                    0 => unsafe { v12::cudaThreadSynchronize() },
                    1 => unsafe { nvrtc::v13::nvrtcGetTileIRSize(null_mut(), &mut 0) },
                    _ => Ok(()),
                };
                unsafe { nvrtc::nvrtcVersion(&mut major, &mut minor) }.unwrap();
                assert_eq!(runtime_major().unwrap(), major);
            };
            std::thread::scope(|scope| {
                for index in 0..12 {
                    scope.spawn(move || first_call(index));
                }
            });
            assert!(is_mapped("loader-cuda12") != is_mapped("loader-cuda13"));
        },
    );
}

#[test]
fn the_driver_gives_each_form_that_it_has() {
    let with_driver = || {
        let mut command = again(Cuda::None);
        command.env("LD_LIBRARY_PATH", driver_folder());
        [command]
    };
    in_processes(with_driver, |_| unsafe {
        let not_initialised = Some(driver::CUDA_ERROR_NOT_INITIALIZED.0);
        let old = driver::v12::cuCtxCreate(&mut null_mut(), 0, 0);
        let new = driver::v13::cuCtxCreate(&mut null_mut(), null_mut(), 0, 0);
        assert_eq!(old.unwrap_err().status(), not_initialised);
        assert_eq!(new.unwrap_err().status(), not_initialised);

        let too_new = driver::v13::cuLogicalEndpointDestroy(0).unwrap_err();
        assert!(too_new.to_string().contains("is for 13.2"), "{too_new}");
        let mut name = null();
        driver::cuGetErrorName(driver::CUDA_ERROR_NO_DEVICE, &mut name).unwrap();
        assert_eq!(CStr::from_ptr(name), c"CUDA_ERROR_NO_DEVICE");
    });
}

fn every_toolkit_library_works(major: u32) {
    let (mut number, mut other) = (0, 0);
    unsafe {
        cusolver::cusolverGetProperty(MAJOR_VERSION, &mut number).unwrap();
        assert_eq!(number.cast_unsigned(), major - 1);
        cusparse::cusparseGetProperty(MAJOR_VERSION, &mut number).unwrap();
        assert_eq!(cusparse::library().unwrap().cuda(), Some(major));
        assert_eq!(
            cublaslt::cublasLtGetVersion().unwrap() / 10000,
            major as usize
        );
        nvvm::nvvmVersion(&mut number, &mut other).unwrap();
        assert_eq!(nvvm::library().unwrap().cuda(), Some(major));

        let ptx = c".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry k() { ret; }\n";
        let (mut linker, mut size, kind) = (null_mut(), 0, nvjitlink::NVJITLINK_INPUT_PTX);
        let (text, length) = (ptx.as_ptr().cast(), ptx.count_bytes() + 1);
        nvjitlink::nvJitLinkCreate(&mut linker, 1, &c"-arch=sm_75".as_ptr()).unwrap();
        nvjitlink::nvJitLinkAddData(linker, kind, text, length, c"k".as_ptr()).unwrap();
        nvjitlink::nvJitLinkComplete(linker).unwrap();
        nvjitlink::nvJitLinkGetLinkedCubinSize(linker, &mut size).unwrap();
        assert!(size > 0);
    }
}

#[test]
fn every_library_of_cuda_13_works() {
    in_processes(|| [again(Cuda::V13)], |_| every_toolkit_library_works(13));
}

#[test]
#[ignore = "slow: needs CUDA 12's maths libraries"]
fn every_library_of_cuda_12_works() {
    in_processes(
        || [again(Cuda::Whole12)],
        |_| every_toolkit_library_works(12),
    );
}

#[test]
fn any_library_gives_typed_symbols_and_clear_errors() {
    let library = unsafe { Library::open("libm.so.6") }.unwrap();
    let root = unsafe { library.symbol::<extern "C" fn(f64) -> f64>("cbrt") }.unwrap();
    assert_eq!(root(8.), 2.);
    let error = unsafe { library.symbol::<extern "C" fn()>("nothing") }.unwrap_err();
    let text = error.to_string();
    assert!(
        text.starts_with("cannot use nothing of libm.so.6: "),
        "{text}"
    );
    assert!(text.ends_with("undefined symbol: nothing"), "{text}");
    let text = unsafe { Library::open("/no/such.so") }
        .unwrap_err()
        .to_string();
    assert!(
        text.contains("cannot load /no/such.so") && text.contains("No such file"),
        "{text}"
    );
}

/// The manual's example, word for word.
fn example() -> Result<(), ldgpu::Error> {
    use ldgpu::cuda::runtime::{self, v12};

    let mut count = 0;
    unsafe { runtime::cudaGetDeviceCount(&mut count)? };
    if runtime::library()?.cuda() == Some(12) {
        let mut properties = v12::cudaDeviceProp::default();
        unsafe { v12::cudaGetDeviceProperties(&mut properties, 0)? };
    }
    Ok(())
}

#[test]
fn the_manual_s_example_gives_an_error_without_cuda() {
    let test = std::env::current_exe().unwrap();
    in_processes(
        || [Cuda::None.command(&test)],
        |_| assert!(example().unwrap_err().to_string().contains("cudart")),
    );
}
