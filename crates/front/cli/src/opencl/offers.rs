//! Lists this machine's OpenCL platforms for a provider.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use ldgpu_link::{Device, Platform};
use ldgpu_opencl_protocol::{API, DeviceDescription, PlatformDescription, cl, settings};

use super::WorkerLimits;

/// One platform, and how to start a worker for it.
pub(crate) struct Described {
    pub(crate) platform: Platform,
    pub(crate) worker_arguments: Vec<OsString>,
    /// What the drivers had loaded, which shows where they are installed.
    pub(crate) driver_files: Vec<PathBuf>,
}

type Survey = (Vec<PlatformDescription>, BTreeSet<PathBuf>);

/// The platforms with a device that matches `wanted`: some text, or `#` and a device's number.
pub(crate) fn describe(wanted: Option<&str>, limits: &WorkerLimits) -> Result<Vec<Described>> {
    let mut command = Command::new(std::env::current_exe()?);
    let output = command
        .arg("opencl-describe")
        .args(limits.arguments())
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(
        output.status.success(),
        "could not list this machine's OpenCL devices ({})",
        output.status
    );
    let (platforms, files): Survey =
        postcard::from_bytes(&output.stdout).context("could not read the list of devices")?;
    let wanted = wanted.unwrap_or_default().trim();
    let (mut numbers, mut described) = (0.., Vec::new());
    for (position, mut description) in platforms.into_iter().enumerate() {
        let mut worker_arguments = vec!["opencl-worker".to_owned(), position.to_string()];
        let mut devices = Vec::new();
        for ((position, device), number) in std::mem::take(&mut description.devices)
            .into_iter()
            .enumerate()
            .zip(&mut numbers)
        {
            let summary = summarize(&device);
            if wanted == format!("#{number}")
                || settings::picks(wanted, &summary.name, &summary.kind)
            {
                worker_arguments.push(position.to_string());
                description.devices.push(device);
                devices.push(summary);
            }
        }
        if !devices.is_empty() {
            let on_cpu = devices.iter().all(|device| device.kind == "CPU");
            worker_arguments.extend(on_cpu.then(|| "--on-cpu".to_owned()));
            let name = description.facts.text(cl::CL_PLATFORM_NAME);
            described.push(Described {
                platform: Platform {
                    api: API.to_owned(),
                    name,
                    devices,
                    description: description.encode()?,
                },
                worker_arguments: worker_arguments
                    .into_iter()
                    .chain(limits.arguments())
                    .map(OsString::from)
                    .collect(),
                driver_files: files.iter().cloned().collect(),
            });
        }
    }
    Ok(described)
}

/// The child's side of [`describe`]. What drivers print meanwhile goes to standard error.
pub(super) fn survey(limits: &WorkerLimits) -> Result<()> {
    let result = File::from(rustix::io::fcntl_dupfd_cloexec(std::io::stdout(), 0)?);
    rustix::stdio::dup2_stdout(std::io::stderr())?;
    let before = mapped_files()?;
    let platforms = ldgpu_opencl_worker::describe(limits.memory_limit)?;
    let survey: Survey = (platforms, &mapped_files()? - &before);
    Ok(std::io::Write::write_all(
        &mut &result,
        &postcard::to_stdvec(&survey)?,
    )?)
}

fn mapped_files() -> Result<BTreeSet<PathBuf>> {
    let maps = std::fs::read("/proc/self/maps")?;
    let path =
        |line: &str| Some(PathBuf::from(&line[line.find('/')?..])).filter(|path| path.is_file());
    Ok(String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(path)
        .collect())
}

fn summarize(device: &DeviceDescription) -> Device {
    let bits: u64 = device.facts.value(cl::CL_DEVICE_TYPE);
    let kinds = [
        (cl::CL_DEVICE_TYPE_GPU, "GPU"),
        (cl::CL_DEVICE_TYPE_CPU, "CPU"),
        (cl::CL_DEVICE_TYPE_ACCELERATOR, "accelerator"),
    ];
    Device {
        name: device.facts.text(cl::CL_DEVICE_NAME).trim().to_owned(),
        kind: kinds
            .iter()
            .find(|(bit, _)| bits & bit != 0)
            .map_or("custom", |(_, kind)| kind)
            .to_owned(),
        memory: device.facts.value(cl::CL_DEVICE_GLOBAL_MEM_SIZE),
    }
}

impl WorkerLimits {
    fn arguments(&self) -> Vec<String> {
        let memory = self
            .memory_limit
            .map(|bytes| format!("--memory-limit={bytes}"));
        [format!("--grace={}ms", self.grace.as_millis())]
            .into_iter()
            .chain(memory)
            .collect()
    }
}
