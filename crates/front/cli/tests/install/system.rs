//! The Debian package on a new system, booted with systemd in a container that has no network.

use std::path::Path;
use std::process::Command;

use crate::harness::*;
use crate::manual::blocks;
use crate::support::*;

/// A booted container. It is powered off when dropped.
struct System(Daemon);

impl System {
    fn install(root: &Path) {
        let format = "$(CODENAME) $(REPO_URI)";
        let wanted = ["indextargets", "--format", format, "Label: Debian"];
        let mirrors = succeed(Command::new("apt-get").args(wanted));
        let mut mirrors = mirrors.lines().filter_map(|line| line.split_once(' '));
        let (release, mirror) = mirrors.find(|(release, _)| !release.contains('-')).unwrap();
        let mut bootstrap = Command::new("debootstrap");
        bootstrap.args(["--variant=minbase", "--include=dbus,sudo,systemd", release]);
        succeed(bootstrap.arg(root).arg(mirror));
        std::fs::copy(package(".deb"), root.join("root/ldgpu.deb")).unwrap();
        let script = "apt-get update
            apt-get install --yes --no-install-recommends pocl-opencl-icd
            apt-get install --yes /root/ldgpu.deb
            useradd --create-home user; echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user";
        succeed(Command::new("chroot").arg(root).args(["sh", "-ec", script]));
    }

    fn boot(root: &Path) -> Self {
        let mut spawn = Command::new("systemd-nspawn");
        spawn.args([
            "--boot",
            "--private-network",
            "--register=no",
            "--keep-unit",
        ]);
        spawn.args([
            "--system-call-filter=landlock_add_rule landlock_create_ruleset landlock_restrict_self",
            "--machine=test",
            "--directory",
        ]);
        let mut system = Self(Daemon::start(spawn.arg(root)));
        system.0.wait_for("Multi-User System");
        system
    }

    /// A shell of the ordinary user's.
    fn shell(&self, script: &str) -> Command {
        let spawner = self.0.pid();
        let init = std::fs::read_to_string(format!("/proc/{spawner}/task/{spawner}/children"));
        let mut enter = Command::new("nsenter");
        enter.args(["--all", "--target", init.unwrap().trim()]);
        enter.args([
            "/usr/sbin/runuser",
            "--login",
            "user",
            "--shell=/bin/bash",
            "--command",
        ]);
        enter.arg(format!("set -eo pipefail; {script}"));
        enter
    }
}

impl Drop for System {
    fn drop(&mut self) {
        self.0.signal(Signal::TERM);
        self.0.wait();
    }
}

#[test]
#[ignore = "slow: installs and boots Debian, and needs root"]
fn an_ordinary_user_runs_a_pool_under_systemd() {
    let root = tempfile::tempdir().unwrap();
    System::install(root.path());
    let system = System::boot(root.path());
    let platforms = || {
        succeed(&mut system.shell("clinfo -l"))
            .matches("Platform #")
            .count()
    };
    assert_eq!(platforms(), 1);
    assert!(succeed(&mut system.shell("ldgpu run -- clinfo")).contains("(ldgpu: local)"));

    let mut examples = blocks("docs/installing.md")
        .into_iter()
        .map(|(_, text)| text);
    let example = examples.find(|text| text.contains("systemctl")).unwrap();
    succeed(&mut system.shell(&example));
    assert_eq!(platforms(), 2);
    let mut compile = Command::new("cc");
    compile.arg(repository("crates/front/cli/tests/pool/squares.c"));
    succeed(
        compile
            .args(["-lOpenCL", "-o"])
            .arg(root.path().join("usr/bin/squares")),
    );
    assert!(succeed(&mut system.shell("ldgpu run -- squares")).contains("right on "));

    succeed(&mut system.shell("sudo dpkg --install /root/ldgpu.deb"));
    eventually("the pool is back after an upgrade", || {
        (platforms() == 2).then_some(())
    });
    succeed(&mut system.shell("sudo systemctl stop ldgpu-hub"));
    assert_eq!(platforms(), 1);
    succeed(&mut system.shell("sudo dpkg --purge ldgpu"));
    assert_eq!(platforms(), 1);
}
