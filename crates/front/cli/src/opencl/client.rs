//! Makes a program's ICD loader see ldgpu's driver and no other.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use ldgpu_link::Offer;
use ldgpu_opencl_protocol::settings;
use tempfile::TempDir;

use super::reports;

#[derive(clap::Args)]
pub(crate) struct ClientOptions {
    /// Use only this provider
    #[arg(long, value_name = "NAME", env = settings::PROVIDER)]
    provider: Option<String>,
    /// Use only devices with this in their name, or of this kind (GPU, CPU)
    #[arg(long, value_name = "TEXT", env = settings::DEVICE)]
    device: Option<String>,
    /// Afterwards, print round trips, bytes, the route and the calls that waited most
    #[arg(long)]
    stats: bool,
    /// Make every call wait for the driver's own answer
    #[arg(long)]
    strict: bool,
    /// Write a timeline of calls, waits and device time, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

/// The files that a running program needs, and those that it leaves.
pub(crate) struct Prepared {
    _vendors: TempDir,
    statistics: Option<TempDir>,
    trace: Option<(TempDir, File)>,
}

impl ClientOptions {
    pub(crate) fn matches(&self, offer: &Offer) -> bool {
        let [provider, device] =
            [&self.provider, &self.device].map(|text| text.as_deref().unwrap_or_default());
        settings::names(provider, &offer.provider)
            && offer
                .platform
                .devices
                .iter()
                .any(|own| settings::picks(device, &own.name, &own.kind))
    }

    pub(crate) fn prepare(&self, command: &mut Command) -> Result<Prepared> {
        let vendors = TempDir::with_prefix("ldgpu-")?;
        fs::write(
            vendors.path().join("ldgpu.icd"),
            [library()?.as_os_str().as_bytes(), b"\n"].concat(),
        )?;
        command
            // Both loaders take a folder only with its final slash.
            .env("OCL_ICD_VENDORS", vendors.path().join(""))
            .env_remove("OCL_ICD_FILENAMES")
            // The hub has put the least loaded platform first.
            .env("OCL_ICD_PLATFORM_SORT", "none")
            .env(
                settings::PROVIDER,
                self.provider.as_deref().unwrap_or_default(),
            )
            .env(settings::DEVICE, self.device.as_deref().unwrap_or_default())
            .envs(self.strict.then_some((settings::STRICT, "1")));
        let mut folder = |variable| {
            TempDir::with_prefix("ldgpu-")
                .inspect(|folder| _ = command.env(variable, folder.path()))
        };
        let statistics = self
            .stats
            .then(|| folder(settings::STATISTICS))
            .transpose()?;
        let trace = match &self.trace {
            Some(path) => Some((
                folder(settings::TRACE)?,
                File::create(path).with_context(|| format!("cannot write {}", path.display()))?,
            )),
            None => None,
        };
        Ok(Prepared {
            _vendors: vendors,
            statistics,
            trace,
        })
    }
}

impl Prepared {
    /// Reports on a program that has ended. Its exit status matters more than a failure here.
    pub(crate) fn finish(self) {
        let statistics = self
            .statistics
            .map(|folder| reports::print_statistics(folder.path()));
        let trace = self.trace.map(|(folder, file)| {
            reports::write_trace(folder.path(), file).context("cannot write the trace")
        });
        for error in [statistics, trace]
            .into_iter()
            .flatten()
            .filter_map(Result::err)
        {
            eprintln!("ldgpu: {error:#}");
        }
    }
}

/// The client library: beside the program where cargo or pip has put it, or else as packaged.
fn library() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    let mut places = ["libldgpu_opencl", "../lib/ldgpu/libldgpu_opencl.so"].into_iter();
    let found = places.find_map(|place| program.with_file_name(place).canonicalize().ok());
    found.with_context(|| {
        format!(
            "the client library, libldgpu_opencl, is not beside {}\nhint: the two are built and installed together; copy both",
            program.display()
        )
    })
}
