//! The needs of the audit tests.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

pub(super) const AREA: super::Area = super::Area {
    name: "audit",
    tests: &[
        "--package=ldgpu-audit",
        "--package=ldgpu-cli",
        "--lib",
        "--test=audit",
    ],
    prepare,
    check,
};

const TOOLS: &str = "g++ clang-15 llvm-15 pkg-config zip unzip python3-pip";

/// The packages with known faults or false alarms, then others that bring the pairs to over 100.
const PAIRS: &str = "libbpfcc-dev libpq-dev libzstd-dev libunwind-dev libssl-dev zlib1g-dev \
    libxml2-dev libxss-dev libgoogle-perftools-dev libcrypt-dev libnuma-dev libicu-dev \
    libncurses-dev librocksdb-dev \
    libxmlsec1-dev libgnutls28-dev libnspr4-dev libbrotli-dev libreadline-dev libpng-dev \
    libexpat1-dev uuid-dev tk8.6-dev libyaml-dev libxt-dev libxfixes-dev libxcomposite-dev \
    libsqlite3-dev libmagic-dev liblzma-dev libjpeg62-turbo-dev libffi-dev libelf-dev libbz2-dev";

const CONDA: &[&str] = &[
    "--no-deps",
    "cuda-cudart-static_linux-64=12.9.79",
    "cuda-driver-dev_linux-64=12.9.79",
    "cuda-nvrtc-dev=12.9.86",
    "cuda-nvrtc-static=12.9.86",
];

/// A cuSPARSE, an nvJitLink that is too old for it, and one that is not.
const WHEELS: [&str; 3] = [
    "nvidia-cusparse-cu12==12.3.1.170",
    "nvidia-nvjitlink-cu12==12.1.105",
    "nvidia-nvjitlink-cu12==12.4.127",
];

fn prepare(shell: &Shell, _slow: bool) -> Result<()> {
    let packages = TOOLS.split_whitespace().chain(PAIRS.split_whitespace());
    install::debian(shell, &Vec::from_iter(packages))?;
    if cfg!(not(target_arch = "x86_64")) {
        return Ok(());
    }
    install::conda(shell, "audit-conda", CONDA)?;
    install::cached(shell, "audit-wheels", &WHEELS, |folder| {
        let (clash, cure) = WHEELS.split_at(2);
        let pip = [
            "python3",
            "-m",
            "pip",
            "--quiet",
            "--disable-pip-version-check",
        ];
        cmd!(
            shell,
            "env {pip...} download --no-deps --dest {folder} {clash...}"
        )
        .run()?;
        cmd!(shell, "unzip -qo {folder}/*.whl -d {folder}/site").run()?;
        Ok(cmd!(
            shell,
            "env {pip...} install --no-deps --target {folder}/new {cure...}"
        )
        .run()?)
    })?;
    Ok(())
}

/// ldgpu's own static library must link, and offer all that its shared one does.
fn check(shell: &Shell, _slow: bool) -> Result<()> {
    let built = crate::target().join("debug");
    Ok(cmd!(
        shell,
        "{built}/ldgpu audit static {built}/libldgpu.a --shared {built}/libldgpu.so --pic"
    )
    .run()?)
}
