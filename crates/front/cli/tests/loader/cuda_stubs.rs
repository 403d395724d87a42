//! Stand-ins for NVIDIA's libraries, in programs that were not written for them.

use crate::support::{Cuda, Project, built, cached, driver_folder, headers, run};

/// The runtime's own status when there is no driver, which its stand-ins also give without it.
const NO_DRIVER: &str = "35";
const NOT_SUPPORTED: &str = "801";

fn compiles_with_either_version_and_explains_neither(program: &std::path::Path) {
    for (cuda, version) in [(Cuda::V12, "NVRTC 12.9"), (Cuda::V13, "NVRTC 13.5")] {
        let outcome = run(&mut cuda.command(program)).succeeds();
        outcome.says(&[version, "bytes for sm_75", "no GPU"]);
    }
    let outcome = run(&mut Cuda::None.command(program)).exits(1);
    outcome.says(&["nvrtcVersion", "hint:", "nvidia-cuda-nvrtc"]);

    let mut with_driver = Cuda::V13.command(program);
    let outcome = run(with_driver.env("LD_LIBRARY_PATH", driver_folder())).succeeds();
    let said = outcome.stdout.to_lowercase();
    assert!(
        said.contains("no cuda-capable device") || said.contains("no_device"),
        "{said}"
    );
}

#[test]
fn the_rust_example_serves_any_cuda() {
    compiles_with_either_version_and_explains_neither(&built("cuda-rust"));
}

#[test]
#[ignore = "slow: builds the example and the standard library for Windows"]
fn the_rust_example_serves_any_cuda_under_wine() {
    let project = Project::new();
    let wine = |wheels: &str| {
        project.shell(&format!(
            r#"export WINEPREFIX="$PWD/wine" WINEDEBUG=-all PYTHONPATH="Z:$CACHE/{wheels}"
            trap 'wineserver --wait' EXIT
            wine $CACHE/loader-cross-build/x86_64-win7-windows-gnu/debug/cuda-rust.exe"#
        ))
    };
    wine("loader-windows12")
        .succeeds()
        .says(&["NVRTC 12.9 compiled"]);
    wine("loader-windows13")
        .succeeds()
        .says(&["NVRTC 13.5 compiled"]);
    wine("nothing").exits(1).says(&["nvrtcVersion", "hint:"]);
}

#[test]
fn the_c_example_serves_any_cuda() {
    let project = Project::new();
    let script = "cmake -S $EXAMPLES/cuda-c -B . \
            -DCUDA_HEADERS=$CACHE/loader-cuda13/nvidia/cu13/include
        cmake --build .";
    project.shell(script).succeeds();
    compiles_with_either_version_and_explains_neither(&project.path("cuda-c"));
}

#[test]
fn only_calls_that_differ_fail_in_the_other_version() {
    let project = Project::new();
    project.shell("ldgpu stub cudart -o .").succeeds();
    for (major, own, other) in [(12, Cuda::V12, Cuda::V13), (13, Cuda::V13, Cuda::V12)] {
        let build = format!("cc {} use_runtime.c cudart_stubs.c $LDGPU", headers(major));
        project.shell(&build).succeeds();
        let lines = |version, differing| {
            format!(
                "version 0: {version}\nformat 8 2\nproperties {differing}\n\
                 prefetch {differing}\nsignal {NO_DRIVER}\nreason: "
            )
        };
        for cuda in [own, Cuda::Both] {
            let outcome = project.run(cuda, "a.out").succeeds();
            assert_eq!(outcome.stdout, lines(major, NO_DRIVER) + "none\n");
        }
        project.run(other, "a.out").succeeds().says(&[
            &lines(25 - major, NOT_SUPPORTED),
            &format!(
                "cannot use cudaMemPrefetchAsync of cudart: this form belongs to CUDA {major}"
            ),
        ]);
        let outcome = project.run(Cuda::None, "a.out").succeeds();
        outcome.says(&["version 35: 0\nformat 0 0\nproperties 35\n", "hint:"]);
    }
}

#[test]
fn stand_ins_that_do_not_know_their_version_never_guess() {
    let project = Project::new();
    let script = format!(
        "ldgpu stub cudart -o .; cc -c cudart_stubs.c
         cc {} use_runtime.c cudart_stubs.o $LDGPU",
        headers(12)
    );
    project.shell(&script).succeeds();
    let outcome = project.run(Cuda::V13, "a.out").succeeds();
    outcome.says(&["version 0: 13", "prefetch 801", "--cuda"]);
}

#[test]
fn stand_ins_made_from_a_path_take_only_that_version() {
    let project = Project::new();
    let script = format!(
        "ldgpu stub $CACHE/loader-cuda12/nvidia/cuda_runtime/lib/libcudart.so.12 -o .
         cc {} use_runtime.c cudart_stubs.c $LDGPU",
        headers(12)
    );
    project.shell(&script).succeeds();
    project
        .run(Cuda::Both, "a.out")
        .succeeds()
        .says(&["version 0: 12", "reason: none"]);
    project
        .run(Cuda::V13, "a.out")
        .succeeds()
        .says(&["version 35: 0\nformat 0 0"]);
}

#[test]
fn every_table_compiles_cleanly_into_one_program() {
    let script = "ldgpu stub cuda nvml cudart nvrtc nvvm nvJitLink cublas cublasLt cusparse cusolver \
            cufft curand nccl -o out
        test -f out/nvidia-ml_stubs.c
        printf '%s\\n' 'int cublasCreate_v2(void **), nvmlInit_v2(void), cuInit(int);' \
            'int main(void) { void *h; return cublasCreate_v2(&h) + nvmlInit_v2() + cuInit(0); }' > all.c
        cc -std=c99 -Wall -Wextra -pedantic -Werror all.c out/*.c $LDGPU
        ./a.out";
    Project::new().shell(script).exits(1 + 12 + 34);
}

#[test]
fn a_library_may_be_named_as_the_linker_names_it() {
    let script = "ldgpu stub nvml -o catalogue; ldgpu stub nvidia-ml -o linker
        cmp catalogue/nvidia-ml_stubs.c linker/nvidia-ml_stubs.c";
    Project::new().shell(script).succeeds();
}

#[test]
#[ignore = "slow: needs cuFFT, cuRAND and NCCL"]
fn libraries_without_bindings_serve_both_versions() {
    let project = Project::new();
    let script = r#"ldgpu stub cufft curand nccl --cuda 12 -o .
        echo 'int cufftGetVersion(int *), curandGetVersion(int *), ncclGetVersion(int *);
            int printf(const char *, ...);
            int main(void) { int v, fft = cufftGetVersion(&v), random = curandGetVersion(&v);
                             printf("%d %d %d", fft, random, ncclGetVersion(&v)); }' > three.c
        cc three.c *_stubs.c $LDGPU"#;
    project.shell(script).succeeds();
    for (wheels, statuses) in [("12", "0 0 0"), ("13", "0 0 0"), ("none", "7 203 2")] {
        let script = format!("PYTHONPATH=$CACHE/loader-others{wheels} ./a.out");
        assert_eq!(project.shell(&script).succeeds().stdout, statuses);
    }
}

#[test]
fn a_catalogue_library_without_a_table_is_read_from_its_file() {
    let project = Project::new();
    let script = r#"echo 'int nvjpegGetProperty(void) { return 0; }' > fake.c
        mkdir -p site/nvidia/cu13/lib
        cc -shared fake.c -Wl,-soname,libnvjpeg.so.13 -o site/nvidia/cu13/lib/libnvjpeg.so.13
        PYTHONPATH=site ldgpu stub nvjpeg --status 6 -o .
        echo 'int nvjpegGetProperty(void); int main(void) { return nvjpegGetProperty(); }' > use.c
        cc use.c nvjpeg_stubs.c $LDGPU
        PYTHONPATH=site ./a.out"#;
    project.shell(script).succeeds();
    project.run(Cuda::None, "a.out").exits(6);
    project
        .shell("ldgpu stub nvjpeg -o .")
        .exits(2)
        .says(&["cannot find nvjpeg", "hint:"]);
}

#[test]
fn nvcc_programs_start_with_cudart_stubbed_or_static() {
    let project = Project::new();
    let script = r#"cuda=$CACHE/loader-cuda13/nvidia/cu13
        ldgpu stub cuda cudart -o .
        $cuda/bin/nvcc -c kernel.cu
        cc -I$cuda/include -c cuda_stubs.c cudart_stubs.c
        c++ kernel.o cuda_stubs.o cudart_stubs.o $LDGPU -o stubbed
        c++ kernel.o cuda_stubs.o $cuda/lib/libcudart_static.a $LDGPU -ldl -lrt -pthread -o static"#;
    project.shell(script).succeeds();
    let absent = project.run(Cuda::None, "stubbed").succeeds();
    absent.says(&["runtime 0, status 35", "hint:", "driver 34"]);
    let native = "status 35, result 0\nCUDA driver version is insufficient";
    for (cuda, program, runtime) in [
        (Cuda::V12, "stubbed", "runtime 12"),
        (Cuda::V13, "stubbed", "runtime 13"),
        (Cuda::None, "static", "runtime 13"),
    ] {
        project
            .run(cuda, program)
            .succeeds()
            .says(&[runtime, native, "driver 34"]);
    }
    let mut with_driver = Cuda::None.command(project.path("static"));
    let outcome = run(with_driver.env("LD_LIBRARY_PATH", driver_folder())).succeeds();
    outcome.says(&["status 100", "driver 100"]);
}

#[test]
fn static_runtimes_of_two_versions_share_a_process() {
    let script = format!(
        r#"echo '#include <cuda_runtime_api.h>
            int NAME(void) {{ int v; cudaRuntimeGetVersion(&v); return v / 1000; }}' > part.c
        old=$CACHE/loader-cuda12/nvidia/cuda_runtime/lib new=$CACHE/loader-cuda13/nvidia/cu13/lib
        cc {} -DNAME=old -shared -fPIC part.c $old/libcudart_static.a -o libold.so
        cc {} -DNAME=new -shared -fPIC part.c $new/libcudart_static.a -o libnew.so
        echo 'int old(void), new(void), nvrtcVersion(int *, int *), printf(const char *, ...);
            int main(void) {{ int a = old(), b = new(), c, d; nvrtcVersion(&c, &d);
                              printf("%d %d %d", a, b, c); }}' > both.c
        ldgpu stub nvrtc -o .
        cc both.c nvrtc_stubs.c -L. -lold -lnew -Wl,-rpath,'$ORIGIN' $LDGPU"#,
        headers(12),
        headers(13)
    );
    let project = Project::new();
    project.shell(&script).succeeds();
    assert_eq!(
        project.run(Cuda::V12, "a.out").succeeds().stdout,
        "12 13 12"
    );
}

#[test]
fn the_example_wheel_is_small_and_imports_without_cuda() {
    let project = Project::new();
    let script = "PATH=$CACHE/loader-python/bin:$PATH
        pip wheel --quiet --no-index --no-build-isolation --no-deps $EXAMPLES/cuda-wheel \
            --config-settings cmake.define.CUDA_HEADERS=$CACHE/loader-cuda13/nvidia/cu13/include
        auditwheel repair cuda_wheel-*.whl
        python -m zipfile --extract wheelhouse/*.whl site-packages";
    project.shell(script).succeeds();
    let size = project
        .shell("cat wheelhouse/*.whl | wc -c")
        .succeeds()
        .stdout;
    println!("the repaired wheel has {size} bytes");
    assert!(size.trim().parse::<u32>().unwrap() < 2_000_000);
    let python = || {
        let mut python = Cuda::None.command(cached("loader-python/bin/python"));
        let program = "import cuda_wheel; print('imported'); print(cuda_wheel.versions())";
        run(python
            .args(["-c", program])
            .current_dir(project.path("site-packages")))
    };
    python()
        .exits(1)
        .says(&["imported", "RuntimeError: cannot use cublasGetProperty"]);
    // No variable names the wheels: they are found for lying beside the module.
    project
        .shell("ln -s $CACHE/loader-cuda13/nvidia site-packages")
        .succeeds();
    python()
        .succeeds()
        .says(&["{'cublas': 13, 'cusparse': 12, 'cusolver': 12}"]);
}
