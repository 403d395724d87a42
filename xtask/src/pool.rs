//! A hub and a provider on loopback, started with the commands that a user would type.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail};
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::install;

pub(crate) type Environment = Vec<(&'static str, OsString)>;

pub(crate) struct Pool {
    /// The hub's.
    pub(crate) address: String,
    ldgpu: PathBuf,
    ticket: String,
    daemons: Vec<Child>,
    folder: TempDir,
}

/// An OpenCL driver to put behind the provider.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Driver {
    /// Whatever this machine has
    System,
    /// Debian's PoCL
    Pocl,
    /// conda-forge's PoCL 7.1
    Pocl7,
    /// Debian's Oclgrind
    Oclgrind,
}

impl Driver {
    /// Installs the driver, and returns the variables that select it.
    pub(crate) fn install(self, shell: &Shell) -> Result<Environment> {
        let vendors = |name: &str, library: &str| -> Result<Environment> {
            let folder = install::cache().join(name);
            shell.write_file(folder.join("driver.icd"), library)?;
            Ok(vec![("OCL_ICD_VENDORS", folder.join("").into())])
        };
        match self {
            Self::System => Ok(Vec::new()),
            Self::Pocl => {
                install::debian(shell, &["pocl-opencl-icd"])?;
                vendors(
                    "vendors-pocl",
                    &shell.read_file("/etc/OpenCL/vendors/pocl.icd")?,
                )
            }
            Self::Pocl7 => {
                let prefix =
                    install::conda(shell, "pocl7", &["pocl=7.1", "pocl-cpu", "pocl-remote"])?;
                Ok(vec![
                    ("OCL_ICD_VENDORS", prefix.join("etc/OpenCL/vendors/").into()),
                    ("POCL_DEVICES", "cpu".into()),
                ])
            }
            Self::Oclgrind => {
                install::debian(shell, &["oclgrind"])?;
                vendors(
                    "vendors-oclgrind",
                    "/usr/lib/oclgrind/liboclgrind-rt-icd.so",
                )
            }
        }
    }
}

/// Builds the program and its client library, and returns the program.
pub(crate) fn build(shell: &Shell) -> Result<PathBuf> {
    cmd!(shell, "cargo build --release --package ldgpu-cli").run()?;
    Ok(crate::target().join("release/ldgpu"))
}

/// Compiles one of the project's C programs.
pub(crate) fn compile(shell: &Shell, source: &str) -> Result<PathBuf> {
    install::debian(shell, &["gcc", "libc6-dev", "ocl-icd-opencl-dev"])?;
    let program = shell
        .create_dir(crate::target().join("programs"))?
        .join(Path::new(source).file_stem().unwrap_or_default());
    cmd!(shell, "cc -O2 -pthread {source} -o {program} -lOpenCL -lm")
        .quiet()
        .run()?;
    Ok(program)
}

impl Pool {
    /// The provider gets these further `options`, and a mount namespace in which the `hidden` folders are empty.
    pub(crate) fn start(
        ldgpu: &Path,
        driver: &Environment,
        hidden: &[PathBuf],
        options: &[&str],
    ) -> Result<Self> {
        let mut pool = Self {
            address: String::new(),
            ldgpu: ldgpu.to_owned(),
            ticket: String::new(),
            daemons: Vec::new(),
            folder: TempDir::new()?,
        };
        let mut hub = pool.command(ldgpu, "hub");
        pool.address = pool.start_daemon(
            hub.args(["hub", "--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]),
            "listening on ",
        )?;
        pool.ticket = pool.new_ticket("client")?;
        let mut provider = pool.command(
            if hidden.is_empty() {
                ldgpu
            } else {
                Path::new("unshare")
            },
            "provider",
        );
        if !hidden.is_empty() {
            let script = r#"while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@""#;
            provider
                .args(install::unless_root("--map-root-user"))
                .args(["--mount", "sh", "-ec", script, "sh"])
                .args(hidden)
                .arg("--")
                .arg(ldgpu);
        }
        provider
            .args(["provide", "--name", "gpu"])
            .args(options)
            .envs(driver.clone())
            .env("LDGPU_TICKET", pool.new_ticket("provider")?);
        pool.start_daemon(&mut provider, "has joined the hub")?;
        Ok(pool)
    }

    /// `ldgpu` with a client's ticket.
    pub(crate) fn client(&self) -> Command {
        let mut command = self.command(&self.ldgpu, "client");
        command.env("LDGPU_TICKET", &self.ticket);
        command
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = u32> {
        self.daemons.iter().map(Child::id)
    }

    fn command(&self, program: &Path, home: &str) -> Command {
        let mut command = Command::new(program);
        for name in [
            "LDGPU_TICKET",
            "LDGPU_TICKET_FILE",
            "LDGPU_HUB",
            "LDGPU_LOG",
            "LDGPU_PROVIDER",
            "AGENT_ADDR",
        ] {
            command.env_remove(name);
        }
        command
            .env("LDGPU_HOME", self.folder.path().join(home))
            .stdin(Stdio::null());
        command
    }

    fn new_ticket(&self, role: &str) -> Result<String> {
        let output = self
            .command(&self.ldgpu, "hub")
            .args(["ticket", "new", role, "--role", role])
            .output()?;
        anyhow::ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    /// Returns once its log has said `ready`, with the words that follow.
    fn start_daemon(&mut self, command: &mut Command, ready: &str) -> Result<String> {
        let path = self
            .folder
            .path()
            .join(format!("{}.log", self.daemons.len()));
        let log = File::create(&path)?;
        let daemon = self
            .daemons
            .push_mut(command.stdout(log.try_clone()?).stderr(log).spawn()?);
        loop {
            let (exited, log) = (daemon.try_wait()?.is_some(), fs::read_to_string(&path)?);
            match log
                .split_once(ready)
                .and_then(|(_, rest)| rest.split_once([',', '\n']))
            {
                Some((words, _)) => return Ok(words.to_owned()),
                None if exited => bail!(log),
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            let _ = daemon.kill().and_then(|()| daemon.wait());
        }
    }
}
