//! The needs of the pool tests.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

pub(super) const AREA: super::Area = super::Area {
    name: "pool",
    tests: &[
        "--package=ldgpu-link",
        "--package=ldgpu-provider",
        "--package=ldgpu-cli",
        "--lib",
        "--test=pool",
        "--test=soak",
    ],
    prepare,
    check,
};

fn prepare(shell: &Shell, slow: bool) -> Result<()> {
    let opencl = ["gcc", "ocl-icd-opencl-dev", "pocl-opencl-icd"];
    install::debian(shell, &opencl)?;
    install::debian(shell, &["iproute2", "nftables", "tmux"])?;
    unpack(shell, "prometheus", &["prometheus"])?;
    if slow {
        let kubernetes = ["etcd", "kubernetes-client", "kubernetes-server", "openssl"];
        install::conda(shell, "kubernetes", &kubernetes)?;
        install::conda(shell, "pool-pocl", &["pocl-cpu"])?;
        install::debian(
            shell,
            &[
                "g++",
                "munge",
                "slurm-client",
                "slurmctld",
                "slurmd",
                "systemd",
            ],
        )?;
    }
    Ok(())
}

/// Puts Debian packages' files in the cache. Installing them would start their servers.
fn unpack(shell: &Shell, name: &str, packages: &[&str]) -> Result<()> {
    install::cached(shell, name, packages, |prefix| {
        let _in_prefix = shell.push_dir(shell.create_dir(prefix)?);
        let sudo = install::unless_root("sudo");
        cmd!(shell, "env {sudo...} apt-get update --quiet=2").run()?;
        cmd!(shell, "apt-get download --quiet=2 {packages...}").run()?;
        for archive in shell.read_dir(".")? {
            cmd!(shell, "dpkg --extract {archive} .").run()?;
            shell.remove_path(archive)?;
        }
        Ok(())
    })
    .map(drop)
}

fn check(shell: &Shell, slow: bool) -> Result<()> {
    if slow {
        crate::fuzz::run(shell, "crates/remote/link/fuzz", "ldgpu-link-fuzz")
    } else {
        Ok(())
    }
}
