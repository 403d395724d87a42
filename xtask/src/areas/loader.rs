//! The needs of the loader tests.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{dist, generate, install};

pub(super) const AREA: super::Area = super::Area {
    name: "loader",
    tests: &["--package=ldgpu-cli", "--test=loader"],
    prepare,
    check,
};

/// NVIDIA's wheels, unpacked into one folder of the cache.
pub(crate) struct Wheels {
    folder: &'static str,
    packages: &'static [&'static str],
}

pub(crate) const CUDA_12: Wheels = Wheels {
    folder: "loader-cuda12",
    packages: &[
        "nvidia-cuda-runtime-cu12==12.9.79",
        "nvidia-cuda-nvrtc-cu12==12.9.86",
        "nvidia-cuda-nvcc-cu12==12.9.86",
    ],
};

pub(crate) const MATHS_12: Wheels = Wheels {
    folder: "loader-maths12",
    packages: &[
        "nvidia-nvjitlink-cu12==12.9.86",
        "nvidia-nvml-dev-cu12==12.9.79",
        "nvidia-cublas-cu12==12.9.1.4",
        "nvidia-cusparse-cu12==12.5.10.65",
        "nvidia-cusolver-cu12==11.7.5.82",
    ],
};

pub(crate) const CUDA_13: Wheels = Wheels {
    folder: "loader-cuda13",
    packages: &[
        "nvidia-cuda-runtime==13.5.76",
        "nvidia-cuda-nvrtc==13.5.79",
        "nvidia-cuda-crt==13.5.79",
        "nvidia-cuda-nvcc==13.5.79.post1",
        "nvidia-nvvm==13.5.79",
        "nvidia-nvjitlink==13.5.79",
        "nvidia-nvml-dev==13.5.79",
        "nvidia-cublas==13.11.0.59",
        "nvidia-cusparse==12.9.8.2",
        "nvidia-cusolver==12.4.2.4",
        "nvidia-cuda-cccl==13.3.5.0.6",
    ],
};

impl Wheels {
    pub(crate) fn install(&self, shell: &Shell) -> Result<PathBuf> {
        let (python, packages) = (python(shell)?, self.packages);
        install::cached(shell, self.folder, packages, |folder| {
            Ok(cmd!(shell, "{python}/bin/pip install --quiet --no-deps --no-compile --target {folder} {packages...}").run()?)
        })
    }
}

/// The libraries that have stub tables and no bindings.
pub(crate) const OTHERS_12: Wheels = Wheels {
    folder: "loader-others12",
    packages: &[
        "nvidia-cufft-cu12==11.4.1.4",
        "nvidia-curand-cu12==10.3.10.19",
        "nvidia-nccl-cu12==2.32.7",
    ],
};

pub(crate) const OTHERS_13: Wheels = Wheels {
    folder: "loader-others13",
    packages: &[
        "nvidia-cufft==12.5.0.65",
        "nvidia-curand==10.4.5.76",
        "nvidia-nccl-cu13==2.32.7",
    ],
};

const WINDOWS_12: Wheels = Wheels {
    folder: "loader-windows12",
    packages: &["--platform=win_amd64", "nvidia-cuda-nvrtc-cu12==12.9.86"],
};

const WINDOWS_13: Wheels = Wheels {
    folder: "loader-windows13",
    packages: &["--platform=win_amd64", "nvidia-cuda-nvrtc==13.5.79"],
};

const PEER: &str = "cuda-pathfinder==1.10.2";

/// Builds and checks wheels, and holds the peer.
fn python(shell: &Shell) -> Result<PathBuf> {
    let packages = [
        "auditwheel==6.*",
        PEER,
        "mypy==1.*",
        "patchelf",
        "pytest",
        "scikit-build-core",
    ];
    install::python(shell, "loader-python", &packages)
}

fn prepare(shell: &Shell, slow: bool) -> Result<()> {
    install::debian(
        shell,
        &["cmake", "g++", "make", "pkg-config", "python3-dev"],
    )?;
    CUDA_12.install(shell)?;
    CUDA_13.install(shell)?;
    install::conda(shell, "loader-driver", &["cuda-compat=13.2.0"])?;
    if slow {
        for wheels in [MATHS_12, OTHERS_12, OTHERS_13, WINDOWS_12, WINDOWS_13] {
            wheels.install(shell)?;
        }
        cross_build(shell)?;
    }
    Ok(())
}

fn check(shell: &Shell, slow: bool) -> Result<()> {
    check_python(shell)?;
    check_windows_types(shell)?;
    if slow {
        generate::run(shell, &generate::Options { check: true })?;
        let scratch = tempfile::tempdir()?;
        let prefix = wheel_environment(shell, scratch.path())?;
        cmd!(shell, "{prefix}/bin/pip install --quiet pytest").run()?;
        cmd!(
            shell,
            "{prefix}/bin/pytest --quiet crates/front/python/tests"
        )
        .run()?;
    }
    Ok(())
}

/// Puts the package together from the debug build, as a wheel would take a build of its own.
fn check_python(shell: &Shell) -> Result<()> {
    let (python, scratch) = (python(shell)?, tempfile::tempdir()?);
    let folder = scratch.path();
    cmd!(shell, "cp -r crates/front/python/python/ldgpu {folder}").run()?;
    let built = crate::target().join("debug/libldgpu_native.so");
    shell.copy_file(built, folder.join("ldgpu/_native.abi3.so"))?;
    cmd!(shell, "{python}/bin/mypy").run()?;
    let _package = shell.push_env("PYTHONPATH", folder);
    cmd!(shell, "{python}/bin/stubtest ldgpu._native").run()?;
    Ok(cmd!(
        shell,
        "{python}/bin/pytest --quiet crates/front/python/tests"
    )
    .run()?)
}

/// A new virtual environment in `scratch`, with the wheel and the peer installed.
pub(crate) fn wheel_environment(shell: &Shell, scratch: &Path) -> Result<PathBuf> {
    let prefix = scratch.join("environment");
    dist::wheel(shell, &scratch.join("wheels"))?;
    let wheel = shell.read_dir(scratch.join("wheels"))?;
    cmd!(shell, "python3 -m venv {prefix}").run()?;
    cmd!(shell, "{prefix}/bin/pip install --quiet {wheel...} {PEER}").run()?;
    Ok(prefix)
}

fn rust_version(shell: &Shell) -> Result<String> {
    let line = cmd!(shell, "rustc --version").read()?;
    Ok(line
        .split(' ')
        .nth(1)
        .context("rustc gave no version")?
        .to_owned())
}

fn check_windows_types(shell: &Shell) -> Result<()> {
    let target = "x86_64-pc-windows-msvc";
    let library = format!("rust-std-{target}={}", rust_version(shell)?);
    let sysroot = install::conda(shell, "loader-windows-std", &[&library])?;
    // With --target, these flags leave build scripts and macros alone.
    cmd!(shell, "cargo check --locked --target {target} --package ldgpu --package ldgpu-c --package ldgpu-python --package ldgpu-example")
        .env("CARGO_ENCODED_RUSTFLAGS", format!("--sysroot={}", sysroot.display()))
        .run()?;
    Ok(())
}

/// Builds libldgpu for AArch64 and the Rust example for Windows. Neither Debian nor conda-forge has
/// this Rust's standard library for them, so that is built too.
fn cross_build(shell: &Shell) -> Result<()> {
    let arm = [
        "gcc-aarch64-linux-gnu",
        "libc6-dev-arm64-cross",
        "qemu-user",
    ];
    let windows = ["gcc-mingw-w64-x86-64-win32", "wine", "wine64"];
    install::debian(shell, &[arm, windows].concat())?;
    let version = rust_version(shell)?;
    let packages = ["rust", "rust-src"].map(|name| format!("{name}={version}"));
    let rust = install::conda(shell, "loader-rust", &[&packages[0], &packages[1]])?;
    let build = install::cache().join("loader-cross-build");
    let _settings = [
        shell.push_env("RUSTC", rust.join("bin/rustc")),
        // `cargo run` puts its own compiler's libraries there.
        shell.push_env("LD_LIBRARY_PATH", ""),
        shell.push_env("RUSTC_BOOTSTRAP", "1"),
        shell.push_env("CARGO_TARGET_DIR", &build),
        shell.push_env(
            "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER",
            "aarch64-linux-gnu-gcc",
        ),
    ];
    cmd!(
        shell,
        "{rust}/bin/cargo build -Zbuild-std --target aarch64-unknown-linux-gnu --package ldgpu-c"
    )
    .run()?;

    // Debian's Wine lacks a DLL that the usual target's standard library imports.
    let target = "x86_64-win7-windows-gnu";
    // Cargo does not build the two objects that begin and end every program of this target.
    let objects = rust.join("lib/rustlib").join(target).join("lib");
    shell.create_dir(&objects)?;
    for name in ["rsbegin", "rsend"] {
        cmd!(shell, "{rust}/bin/rustc --target {target} --emit obj -o {objects}/{name}.o {rust}/lib/rustlib/src/rust/library/rtstartup/{name}.rs").run()?;
    }
    Ok(cmd!(
        shell,
        "{rust}/bin/cargo build -Zbuild-std --target {target} --package ldgpu-example"
    )
    .run()?)
}
