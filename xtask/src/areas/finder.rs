//! The needs of the finder tests.

use std::path::PathBuf;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

pub(super) const AREA: super::Area = super::Area {
    name: "finder",
    tests: &[
        "--package=ldgpu-binary",
        "--package=ldgpu-finder",
        "--package=ldgpu-cli",
        "--test=finder",
        "--test=ld_so",
    ],
    prepare,
    check: |_, _| Ok(()),
};

/// Installs NVIDIA's real files and the peer. `slow` adds those that take gigabytes.
pub(crate) fn prepare(shell: &Shell, slow: bool) -> Result<()> {
    install::debian(
        shell,
        &["gcc", "libc6-dev", "pocl-opencl-icd", "ocl-icd-libopencl1"],
    )?;
    let wheels = |name, packages: &[&str]| wheels(shell, name, packages);
    wheels("finder-peer", &["cuda-pathfinder==1.10.2"])?;
    wheels(
        "finder-wheels-12",
        &[
            "nvidia-cuda-cccl-cu12==12.9.27",
            "nvidia-cuda-nvcc-cu12==12.9.86",
            "nvidia-cuda-nvrtc-cu12==12.9.86",
            "nvidia-cuda-runtime-cu12==12.9.79",
            "nvidia-cusparse-cu12==12.3.1.170",
            "nvidia-nvjitlink-cu12==12.9.86",
        ],
    )?;
    wheels(
        "finder-wheels-13",
        &[
            "nvidia-cuda-cccl==13.0.85",
            // This NVRTC has no RUNPATH to its builtins.
            "nvidia-cuda-nvrtc==13.0.88",
            "nvidia-cuda-runtime==13.0.88",
            "nvidia-nvjitlink==13.0.88",
            "nvidia-nvvm==13.0.88",
        ],
    )?;
    wheels("finder-old-jit", &["nvidia-nvjitlink-cu12==12.1.105"])?;
    wheels("finder-wheels-11", &["nvidia-cuda-runtime-cu11==11.8.89"])?;
    for (name, platform) in [
        ("finder-windows", "--platform=win_amd64"),
        ("finder-arm", "--platform=manylinux2014_aarch64"),
    ] {
        wheels(
            name,
            &[
                platform,
                "nvidia-cuda-runtime-cu12==12.9.79",
                "nvidia-cuda-runtime==13.0.88",
            ],
        )?;
    }
    let toolkit = [
        "cuda-cudart-dev",
        "cuda-nvrtc",
        "cuda-nvvm-impl",
        "cuda-nvvm-tools",
    ];
    install::conda(
        shell,
        "finder-conda-12",
        &[&toolkit[..], &["cuda-version=12.9"]].concat(),
    )?;
    let with_driver = ["cuda-version=13.2", "cuda-driver-dev", "cuda-compat=13.2.0"];
    install::conda(
        shell,
        "finder-conda-13",
        &[&toolkit[..], &with_driver].concat(),
    )?;
    if slow {
        wheels(
            "finder-maths-13",
            &[
                "nvidia-cublas==13.0.2.14",
                "nvidia-cuda-cupti==13.0.85",
                "nvidia-cudnn-cu13==9.29.0.40",
                "nvidia-cufft==12.0.0.61",
                "nvidia-curand==10.4.0.35",
                "nvidia-cusolver==12.0.4.66",
                "nvidia-cusparse==12.6.3.3",
            ],
        )?;
        wheels("finder-old-cudnn", &["nvidia-cudnn-cu13==9.13.0.50"])?;
    }
    Ok(())
}

fn wheels(shell: &Shell, name: &str, packages: &[&str]) -> Result<PathBuf> {
    let python = install::python(shell, "finder-pip", &["pip"])?;
    install::cached(shell, name, packages, |folder| {
        Ok(cmd!(
            shell,
            "{python}/bin/pip install --quiet --no-deps --target {folder} {packages...}"
        )
        .run()?)
    })
}
