//! An OpenCL program to run, tools from the test cache, and network namespaces.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::harness::*;

/// The program of `squares.c`.
pub(crate) fn squares() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("squares");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pool/squares.c");
        let fresh = program.with_extension(std::process::id().to_string());
        succeed(
            Command::new("cc")
                .args([source, "-lOpenCL", "-o"])
                .arg(&fresh),
        );
        std::fs::rename(fresh, &program).unwrap();
        program
    })
}

/// Starts a program that has a session, and keeps it until [`Daemon::wait`] lets it go on.
pub(crate) fn hold(run: &mut Command) -> Daemon {
    let mut program = start_holding(run);
    program.wait_for("right on ");
    program
}

/// The same, without waiting for its first result.
pub(crate) fn start_holding(run: &mut Command) -> Daemon {
    Daemon::start(run.arg(squares()).arg("hold").stdin(Stdio::piped()))
}

/// Lets a holding program go on, and checks that it ends well.
#[track_caller]
pub(crate) fn finishes(mut program: Daemon) {
    assert!(program.wait().success() && program.log().contains("right again"));
}

/// Lets a holding program go on, and checks that it fails and is told `why`.
#[track_caller]
pub(crate) fn is_lost(mut program: Daemon, why: &str) {
    assert_eq!(program.wait().code(), Some(1));
    assert!(program.log().contains(why) && !program.log().contains("right again"));
}

/// Something that `cargo xtask test` has installed.
pub(crate) fn cached(path: &str) -> PathBuf {
    let default = || Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("test-cache");
    let cache = std::env::var_os("LDGPU_TEST_CACHE").map_or_else(default, PathBuf::from);
    let path = cache.join(path);
    assert!(
        path.exists(),
        "{} is missing; `cargo xtask test` installs it",
        path.display()
    );
    path
}

/// A network namespace, with only its loopback interface up.
pub(crate) struct Host(Daemon);

impl Host {
    pub(crate) fn new() -> Self {
        let mut unshare = Command::new("unshare");
        unshare.args((!is_root()).then_some("--map-root-user"));
        Self::start(unshare)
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

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
