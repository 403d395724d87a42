//! The needs of the OpenCL tests, and the outside suites that run after them.

use anyhow::Result;
use xshell::Shell;

use crate::conformance::{self, Options, Suite};
use crate::install;
use crate::pool::Driver;

pub(super) const AREA: super::Area = super::Area {
    name: "opencl",
    tests: &[
        "--package=ldgpu-stream",
        "--package=ldgpu-opencl-*",
        "--package=ldgpu-cli",
        "--lib",
        "--test=opencl",
    ],
    prepare,
    check,
};

fn prepare(shell: &Shell, _: bool) -> Result<()> {
    install::debian(
        shell,
        &[
            "binutils",
            "clinfo",
            "gcc",
            "ocl-icd-opencl-dev",
            "pocl-opencl-icd",
        ],
    )
}

fn check(shell: &Shell, slow: bool) -> Result<()> {
    let usual = || Options {
        driver: Driver::Pocl,
        suite: Vec::new(),
        cts: None,
        only: Vec::new(),
        all: slow,
        repeat: if slow { 2 } else { 1 },
        lazy: true,
        ldgpu: (!slow).then(|| crate::target().join("debug/ldgpu")),
    };
    conformance::run(shell, &usual())?;
    if slow {
        for target in ["worker", "client"] {
            crate::fuzz::run(shell, "crates/opencl/protocol/fuzz", target)?;
        }
        let suite = vec![Suite::Programs];
        conformance::run(shell, &Options { suite, ..usual() })?;
    }
    Ok(())
}
