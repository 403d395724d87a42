//! `cargo xtask bench-find`: a whole `ldgpu find` beside a Python process that uses cuda-pathfinder.

use std::ffi::OsString;
use std::fs::{self, File};

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{areas, install};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How many times each program runs for each question
    #[arg(long, default_value_t = 31, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

type Variable = (&'static str, OsString);

pub(crate) fn run(shell: &Shell, options: &Options) -> Result<()> {
    areas::finder::prepare(shell, true)?;
    cmd!(shell, "cargo build --release --package ldgpu-cli").run()?;
    let ldgpu = crate::target().join("release/ldgpu");
    let cache = |name: &str| install::cache().join(format!("finder-{name}"));

    let scratch = tempfile::tempdir_in(install::cache())?;
    let venv = scratch.path().join("venv");
    cmd!(shell, "python3 -m venv --without-pip {venv}")
        .quiet()
        .run()?;
    let site = fs::read_dir(venv.join("lib"))?
        .next()
        .context("the environment is empty")??
        .path()
        .join("site-packages");
    let wheels = ["peer", "wheels-13", "maths-13"].map(|name| cache(name).join("."));
    cmd!(shell, "cp --archive --link --force {wheels...} {site}")
        .quiet()
        .run()?;

    let toolkit = scratch.path().join("toolkit");
    let conda = cache("conda-13");
    cmd!(shell, "cp --archive --link {conda} {toolkit}")
        .quiet()
        .run()?;
    std::os::unix::fs::symlink("targets/x86_64-linux/include", toolkit.join("include"))?;

    let in_wheels: Variable = ("VIRTUAL_ENV", venv.clone().into());
    let in_conda: Variable = ("CONDA_PREFIX", cache("conda-12").into());
    let by_canary: Variable = (
        "LD_LIBRARY_PATH",
        toolkit.join("targets/x86_64-linux/lib").into(),
    );
    println!(
        "{:24}{:>12}{:>14}{:>8}",
        "median wall time", "ldgpu", "pathfinder", "ratio"
    );
    for (layout, variable, name, call) in [
        (
            "wheels",
            &in_wheels,
            "cudart",
            "load_nvidia_dynamic_lib('cudart')",
        ),
        (
            "wheels",
            &in_wheels,
            "nvrtc",
            "load_nvidia_dynamic_lib('nvrtc')",
        ),
        (
            "wheels",
            &in_wheels,
            "cusolver",
            "load_nvidia_dynamic_lib('cusolver')",
        ),
        (
            "wheels",
            &in_wheels,
            "cudnn",
            "load_nvidia_dynamic_lib('cudnn')",
        ),
        (
            "wheels",
            &in_wheels,
            "libdevice",
            "find_bitcode_lib('device')",
        ),
        (
            "conda",
            &in_conda,
            "cudart",
            "load_nvidia_dynamic_lib('cudart')",
        ),
        (
            "canary",
            &by_canary,
            "nvvm",
            "load_nvidia_dynamic_lib('nvvm')",
        ),
        (
            "canary",
            &by_canary,
            "cuda_runtime.h",
            "find_nvidia_header_directory('cudart')",
        ),
    ] {
        let mut ours = command(&ldgpu, variable, &["find", name]);
        let python = if layout == "wheels" {
            venv.clone()
        } else {
            cache("pip")
        }
        .join("bin/python3");
        let mut theirs = command(
            &python,
            variable,
            &[
                "-c",
                &format!("from cuda import pathfinder; assert pathfinder.{call}"),
            ],
        );
        theirs.env("PYTHONPATH", cache("peer"));
        let rounds = (0..options.rounds).map(|_| Ok((time(&mut ours)?, time(&mut theirs)?)));
        let (ours, theirs) = rounds.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let (ours, theirs) = (super::median(ours), super::median(theirs));
        println!(
            "{layout:8}{name:16}{ours:9.2} ms{theirs:11.1} ms{:7.0}x",
            theirs / ours
        );
    }
    cold_read(
        command(&ldgpu, &in_wheels, &["find", "cublasLt"]),
        site.join("nvidia/cu13/lib/libcublasLt.so.13"),
    )
}

/// How much is read from the disk to check a library that is not in the page cache.
fn cold_read(mut find: Command, library: PathBuf) -> Result<()> {
    // The kernel adds what a child has read to its parent's count.
    let read_so_far = || -> Result<u64> {
        let text = fs::read_to_string("/proc/self/io")?;
        Ok(text
            .lines()
            .find_map(|line| line.strip_prefix("read_bytes: "))
            .context("no read_bytes")?
            .parse()?)
    };
    time(&mut find)?;
    let file = File::open(&library)?;
    file.sync_all()?;
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    let before = read_so_far()?;
    time(&mut find)?;
    let (read, size) = (read_so_far()? - before, file.metadata()?.len());
    ensure!(
        read > 0,
        "{} could not be dropped from the page cache",
        library.display()
    );
    println!(
        "checking cuBLASLt ({} MB) from a cold disk read {} kB",
        size / 1_000_000,
        read / 1000
    );
    Ok(())
}

fn command(program: &Path, (name, value): &Variable, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .env(name, value)
        .stdout(Stdio::null());
    command
}

/// In milliseconds.
fn time(command: &mut Command) -> Result<f64> {
    let started = Instant::now();
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(started.elapsed().as_secs_f64() * 1e3)
}
