//! The needs of the tests of the packages and of the manual's examples.

use anyhow::Result;
use xshell::Shell;

use super::{audit, loader};
use crate::{dist, install, test};

pub(super) const AREA: super::Area = super::Area {
    name: "install",
    tests: &["--package=ldgpu-cli", "--test=install"],
    prepare,
    check: |_, _| Ok(()),
};

fn prepare(shell: &Shell, slow: bool) -> Result<()> {
    let opencl = ["clinfo", "ocl-icd-opencl-dev", "pocl-opencl-icd"];
    install::debian(shell, &[&opencl[..], &["groff-base", "iproute2"]].concat())?;
    (audit::AREA.prepare)(shell, false)?;
    (loader::AREA.prepare)(shell, false)?;
    let packages = crate::target().join("tmp/dist");
    if slow {
        install::debian(shell, &["debootstrap", "git", "systemd-container"])?;
        dist::release(shell, &packages)
    } else {
        test::build(shell)?;
        dist::pack(shell, &crate::target().join("debug"), &packages)
    }
}
