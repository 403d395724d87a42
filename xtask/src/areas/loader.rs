//! The needs of the loader tests.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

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

/// Builds and checks wheels, and holds the peer.
pub(crate) fn python(shell: &Shell) -> Result<PathBuf> {
    let packages = [
        "auditwheel==6.*",
        "cuda-pathfinder==1.10.2",
        "maturin==1.*",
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
        MATHS_12.install(shell)?;
    }
    Ok(())
}

fn check(_shell: &Shell, _slow: bool) -> Result<()> {
    Ok(())
}
