//! Joins OpenCL to the pool commands: what a provider offers, and what `run` sets up for a program.

mod client;
mod offers;
mod reports;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use ldgpu_opencl_worker::Settings;

pub(crate) use client::ClientOptions;
pub(crate) use ldgpu_opencl_protocol::API;
pub(crate) use offers::{Described, describe};

const GRACE: &str = "30s";

/// The terms of every session on a provider.
#[derive(Clone, clap::Args)]
pub(crate) struct WorkerLimits {
    /// How long a session outlives a broken connection
    #[arg(long, value_name = "DURATION", default_value = GRACE, value_parser = seconds_or_duration)]
    grace: Duration,
    /// The most device memory for one session, such as 8GiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_limit: Option<usize>,
}

impl Default for WorkerLimits {
    fn default() -> Self {
        Self {
            grace: seconds_or_duration(GRACE).unwrap_or_default(),
            memory_limit: None,
        }
    }
}

fn seconds_or_duration(text: &str) -> Result<Duration> {
    let grace = text
        .trim()
        .parse()
        .map(Duration::from_secs)
        .or_else(|_| humantime::parse_duration(text))?;
    anyhow::ensure!(
        grace >= Duration::from_secs(1),
        "it must be at least a second"
    );
    Ok(grace)
}

fn size(text: &str) -> Result<usize> {
    let size: bytesize::ByteSize = text.trim().parse().map_err(anyhow::Error::msg)?;
    anyhow::ensure!(size.0 >= 1 << 20, "it must be at least 1MiB");
    Ok(size.0.try_into()?)
}

/// What a provider runs in child processes, so that it never loads a driver itself.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(hide = true)]
    OpenclDescribe(WorkerLimits),
    #[command(hide = true)]
    OpenclWorker {
        #[command(flatten)]
        limits: WorkerLimits,
        #[arg(long)]
        on_cpu: bool,
        platform: usize,
        devices: Vec<usize>,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::OpenclDescribe(limits) => offers::survey(&limits)?,
            Self::OpenclWorker {
                limits:
                    WorkerLimits {
                        grace,
                        memory_limit,
                    },
                on_cpu,
                platform,
                devices,
            } => {
                ldgpu_opencl_worker::serve(Settings {
                    platform,
                    devices,
                    on_cpu,
                    grace,
                    memory_limit,
                })?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
