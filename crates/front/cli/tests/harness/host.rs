//! Hosts of the tests' own, as network namespaces.

use std::process::{Command, Stdio};

use super::{Daemon, succeed, wrapped};

/// A network namespace, with only its loopback interface up.
pub(crate) struct Host(Daemon);

impl Host {
    pub(crate) fn new() -> Self {
        Self::start(unshare())
    }

    /// Another, which can be wired to this one.
    pub(crate) fn neighbour(&self) -> Self {
        Self::start(self.enter(&Command::new("unshare")))
    }

    fn start(mut unshare: Command) -> Self {
        unshare.args(["--net", "sh", "-c", "echo ready; exec cat"]);
        let mut host = Self(Daemon::start(unshare.stdin(Stdio::piped())));
        host.0.wait_for("ready");
        host.shell("ip link set lo up");
        host
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.pid()
    }

    /// `command`, to be run on this host.
    pub(crate) fn enter(&self, command: &Command) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--net", "--target", &self.pid().to_string()]);
        if !is_root() {
            nsenter.args(["--user", "--preserve-credentials"]);
        }
        wrapped(nsenter, command)
    }

    #[track_caller]
    pub(crate) fn shell(&self, script: &str) -> String {
        let script = format!("PATH=$PATH:/usr/sbin; {script}");
        succeed(&mut self.enter(Command::new("sh").args(["-ec", &script])))
    }
}

/// `unshare`, with the rights to make namespaces.
pub(crate) fn unshare() -> Command {
    let mut unshare = Command::new("unshare");
    unshare.args((!is_root()).then_some("--map-root-user"));
    unshare
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
