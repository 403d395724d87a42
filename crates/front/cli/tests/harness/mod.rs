//! A hub and providers as real processes on loopback, each with a home of its own.
//!
//! ```ignore
//! let pool = Pool::with_provider();
//! let output = pool.run(&["--route", "relay"]).arg("clinfo").output().unwrap();
//! ```
//!
//! Everything is killed when it is dropped, and its log is shown if the test has failed.

#![allow(dead_code, reason = "each test program uses its own part")]
#![allow(clippy::unwrap_used, reason = "a failure here is the test's")]

mod files;
mod host;

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

pub(crate) use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

#[allow(unused_imports, reason = "each test program uses its own part")]
pub(crate) use {files::*, host::*};

/// Only a test that is failing waits this long, even on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A running hub with a client ticket named `client`.
pub(crate) struct Pool {
    /// The provider that [`Pool::with_provider`] started, named `gpu`.
    pub(crate) provider: Option<Daemon>,
    pub(crate) hub: Daemon,
    pub(crate) address: SocketAddr,
    pub(crate) client_ticket: String,
    hub_options: Vec<String>,
    folder: TempDir,
}

/// A process in the background, with both of its output streams in one log.
pub(crate) struct Daemon {
    child: Child,
    log: NamedTempFile,
}

impl Pool {
    /// A hub and one provider of this machine's OpenCL platforms.
    pub(crate) fn with_provider() -> Self {
        let mut pool = Self::new(&[]);
        pool.provider = Some(pool.provide("gpu", &[]));
        pool
    }

    /// A hub with these further `options`, and no provider.
    pub(crate) fn new(options: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let hub_options: Vec<_> = options.iter().map(ToString::to_string).collect();
        // At an address of its own, no other test can take the hub's port while it restarts.
        let [a, b, c, ..] = RandomState::new()
            .hash_one(0)
            .to_le_bytes()
            .map(|n| n % 250 + 2);
        let any_port = (Ipv4Addr::new(127, a, b, c), 0).into();
        let (hub, address) = start_hub(folder.path(), any_port, &hub_options);
        let mut pool = Self {
            provider: None,
            hub,
            address,
            client_ticket: String::new(),
            hub_options,
            folder,
        };
        pool.client_ticket = pool.ticket("client", "client");
        pool
    }

    /// `ldgpu run OPTIONS --` with the client's ticket. Add the program and its arguments.
    pub(crate) fn run(&self, options: &[&str]) -> Command {
        let mut command = self.client();
        command.arg("run").args(options).arg("--");
        command
    }

    /// `ldgpu` with the client's ticket.
    pub(crate) fn client(&self) -> Command {
        let mut command = self.machine("client");
        command.env("LDGPU_TICKET", &self.client_ticket);
        command
    }

    /// `ldgpu` on the hub's machine, where it needs no ticket.
    pub(crate) fn admin(&self) -> Command {
        self.machine("hub")
    }

    /// `ldgpu` with the home called `name`, and no ticket but those that are saved there.
    pub(crate) fn machine(&self, name: &str) -> Command {
        ldgpu(&self.home(name))
    }

    pub(crate) fn home(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a ticket.
    pub(crate) fn ticket(&self, name: &str, role: &str) -> String {
        let printed = succeed(self.admin().args(["ticket", "new", name, "--role", role]));
        printed.trim_end().to_owned()
    }

    /// Starts a provider, with a ticket of the same name, and waits until it has joined.
    pub(crate) fn provide(&self, name: &str, options: &[&str]) -> Daemon {
        Daemon::provider(self.provider_command(name).args(options))
    }

    /// The command of [`Pool::provide`], to be changed and given to [`Daemon::provider`].
    pub(crate) fn provider_command(&self, name: &str) -> Command {
        let home = format!("provider-{}", name.replace('/', "_"));
        if !self.home(&home).exists() {
            succeed(
                self.machine(&home)
                    .arg("join")
                    .arg(self.ticket(name, "provider")),
            );
        }
        let mut command = self.machine(&home);
        command.args(["provide", "--name", name]);
        command
    }

    /// Kills the hub, if it still runs, and starts it again at the same address.
    pub(crate) fn restart_hub(&mut self) {
        self.hub.kill();
        (self.hub, _) = start_hub(self.folder.path(), self.address, &self.hub_options);
    }

    /// The providers in `ldgpu status --json`.
    pub(crate) fn status(&self) -> Vec<Value> {
        serde_json::from_str(&succeed(self.admin().args(["status", "--json"]))).unwrap()
    }

    /// The sessions of all providers. Each has an `id`, and the `pid` of its worker.
    pub(crate) fn sessions(&self) -> Vec<Value> {
        let sessions = |provider: &Value| provider["sessions"].as_array().unwrap().clone();
        self.status().iter().flat_map(sessions).collect()
    }
}

fn start_hub(folder: &Path, address: SocketAddr, options: &[String]) -> (Daemon, SocketAddr) {
    let mut command = ldgpu(&folder.join("hub"));
    command
        .args(["hub", "--listen", &address.to_string()])
        .args(options);
    let mut hub = Daemon::start(command.args(["--metrics", "127.0.0.1:0"]));
    let rest = hub.wait_for("listening on ");
    (hub, rest.split(',').next().unwrap().parse().unwrap())
}

impl Daemon {
    pub(crate) fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let stream = || File::options().append(true).open(log.path()).unwrap();
        let child = command.stdout(stream()).stderr(stream()).spawn().unwrap();
        Self { child, log }
    }

    /// Starts `ldgpu provide` and waits until it has joined.
    pub(crate) fn provider(command: &mut Command) -> Self {
        let mut provider = Self::start(command);
        provider.wait_for("has joined the hub");
        provider
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap()).into_owned()
    }

    /// Waits for a line of the log that holds `text`, and returns what follows that in the line.
    pub(crate) fn wait_for(&mut self, text: &str) -> String {
        eventually(&format!("the log has {text:?}"), || {
            let exited = self.child.try_wait().unwrap();
            let log = self.log();
            let rest = log
                .split_once(text)
                .and_then(|(_, rest)| rest.split_once('\n'));
            assert!(
                rest.is_some() || exited.is_none(),
                "it exited before {text:?}"
            );
            rest.map(|(line, _)| line.to_owned())
        })
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub(crate) fn close_input(&mut self) {
        self.child.stdin.take();
    }

    /// Waits for it to exit by itself. Its standard input is closed first, if that is a pipe.
    pub(crate) fn wait(&mut self) -> ExitStatus {
        self.close_input();
        eventually("the process exits", || self.child.try_wait().unwrap())
    }

    /// Sends `SIGKILL` and reaps it.
    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- the log of process {}\n{}", self.pid(), self.log());
        }
    }
}

/// The program, with its state in `home` and none of the developer's own settings.
pub(crate) fn ldgpu(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ldgpu"));
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("AGENT_") || text.starts_with("LDGPU_") && text != "LDGPU_TEST_CACHE" {
            command.env_remove(name);
        }
    }
    command.env("LDGPU_HOME", home).stdin(Stdio::null());
    command
}

/// The standard output of `command`, which must succeed.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    let (stdout, stderr) = (
        String::from_utf8_lossy(&stdout),
        String::from_utf8_lossy(&stderr),
    );
    assert!(
        status.success(),
        "{:?}: {status}\n{stdout}\n{stderr}",
        command.get_args()
    );
    stdout.into_owned()
}

/// Polls until `attempt` gives something.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10) + began.elapsed() / 20);
    }
}

/// `outer`, with the program and arguments of `inner` appended, and the environment of `inner`.
pub(crate) fn wrapped(mut outer: Command, inner: &Command) -> Command {
    outer.arg(inner.get_program()).args(inner.get_args());
    for (name, value) in inner.get_envs() {
        match value {
            Some(value) => outer.env(name, value),
            None => outer.env_remove(name),
        };
    }
    outer.stdin(Stdio::null());
    outer
}
