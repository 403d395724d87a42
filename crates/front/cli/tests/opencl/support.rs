//! The test programs, and the ways to run them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use crate::harness::*;

pub(crate) const ROUTES: [&str; 2] = ["direct", "relay"];

pub(crate) fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/programs/{name}.c"))
}

pub(crate) fn program(name: &'static str) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<&str, PathBuf>>> = LazyLock::new(Mutex::default);
    let build = || {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let fresh = program.with_extension(std::process::id().to_string());
        succeed(
            Command::new("cc")
                .args(["-O1", "-pthread"])
                .arg(source(name))
                .args(["-lOpenCL", "-o"])
                .arg(&fresh),
        );
        std::fs::rename(fresh, &program).unwrap();
        program
    };
    BUILT
        .lock()
        .unwrap()
        .entry(name)
        .or_insert_with(build)
        .clone()
}

pub(crate) fn library() -> PathBuf {
    env!("CARGO_BIN_EXE_libldgpu_opencl").into()
}

/// `run`, made to start a scenario of `remote.c`. A hang ends as a failure.
pub(crate) fn scenario(mut run: Command, arguments: &[impl AsRef<OsStr>]) -> Command {
    run.args(["timeout", "--foreground", "900"])
        .arg(program("remote"))
        .args(arguments);
    run
}

/// Starts a scenario, with its standard input open, and waits until it is ready.
pub(crate) fn start(command: &mut Command) -> Daemon {
    let mut program = Daemon::start(command.stdin(Stdio::piped()));
    program.wait_for("ready");
    program
}

/// Lets a scenario go on, and returns its output once it has passed.
#[track_caller]
pub(crate) fn passes(mut program: Daemon) -> String {
    assert!(program.wait().success() && program.log().contains("passed"));
    program.log()
}

/// A figure that `run --stats` has printed.
pub(crate) fn statistic(output: &str, name: &str) -> u64 {
    let line = output
        .lines()
        .find_map(|line| line.trim().strip_prefix(name));
    line.and_then(|rest| rest.split_whitespace().next()?.parse().ok())
        .unwrap_or_else(|| panic!("no {name} in {output}"))
}

/// The process of the pool's only session.
pub(crate) fn worker(pool: &Pool) -> u32 {
    eventually("the hub knows the session", || {
        pool.sessions().first()?["pid"].as_u64()?.try_into().ok()
    })
}

pub(crate) fn signal(process: u32, signal: Signal) {
    let process = rustix::process::Pid::from_raw(process.try_into().unwrap()).unwrap();
    rustix::process::kill_process(process, signal).unwrap();
}

/// The program that `run` has started, behind any wrappers.
pub(crate) fn descendant(process: u32) -> u32 {
    let children =
        std::fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap();
    children
        .split_whitespace()
        .next()
        .map_or(process, |child| descendant(child.parse().unwrap()))
}
