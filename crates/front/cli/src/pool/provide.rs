//! `ldgpu provide`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use ldgpu_link::address::Address;
use ldgpu_link::message::SESSION_LIMIT;
use ldgpu_link::ticket::Role;
use ldgpu_link::{Refusal, home};
use ldgpu_provider::confine::Confinement;
use ldgpu_provider::{Config, Direct, Launcher, Offered, Provider, Stopper};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::admin;
use super::report::{self, Table};
use crate::opencl::{self, WorkerLimits};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// This provider's name in the pool [default: the host name]
    #[arg(long)]
    name: Option<String>,
    /// The way to the hub [default: the address in the ticket]
    #[arg(long, value_name = "HOST:PORT")]
    hub: Option<Address>,
    /// List this machine's devices, and offer none
    #[arg(long)]
    list: bool,
    /// Offer only the devices whose name contains this; `#N` is number N of `--list`
    #[arg(long, value_name = "TEXT")]
    device: Option<String>,
    /// Where to take direct connections [default: any port at the address that reaches the hub]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,
    /// The address that clients should dial, where it differs
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// Open no port: clients come through the hub's relay
    #[arg(long, conflicts_with_all = ["listen", "advertise"])]
    no_direct: bool,
    /// The most sessions to run at once
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=i64::from(SESSION_LIMIT)))]
    max_sessions: u32,
    #[command(flatten)]
    limits: WorkerLimits,
    /// Let workers also read this file or folder, or use this device
    #[arg(long, value_name = "PATH")]
    allow: Vec<PathBuf>,
    /// Let workers also see this environment variable
    #[arg(long, value_name = "NAME")]
    pass_env: Vec<OsString>,
    /// Do not confine workers: every client can then run code as this user
    #[arg(long, conflicts_with_all = ["allow", "pass_env"])]
    no_sandbox: bool,
}

impl Options {
    pub(super) fn run(self) -> Result<()> {
        if self.list {
            return list(&self.limits);
        }
        let mut ticket = home::ticket(Role::Provider)?;
        ticket.hub = self.hub.unwrap_or(ticket.hub);
        // Drivers are slow to load, so a bad ticket is found first.
        let (held, needed) = (admin::identify(&ticket)?.role, Role::Provider);
        ensure!(held == needed, Refusal::WrongRole { held, needed });
        for path in &self.allow {
            path.metadata()
                .with_context(|| format!("cannot allow {}", path.display()))?;
        }
        let mut launcher = launcher(self.allow, self.pass_env)?;
        if self.no_sandbox {
            tracing::warn!("workers are not confined: every client can run code as this user");
            launcher.confinement = None;
        } else {
            launcher.check()?;
        }
        let direct = Direct {
            listen: self.listen,
            advertise: self.advertise,
        };
        let config = Config {
            ticket,
            name: self.name.unwrap_or_else(host_name),
            platforms: platforms(self.device.as_deref(), &self.limits)?,
            direct: (!self.no_direct).then_some(direct),
            session_limit: self.max_sessions,
            launcher,
            cache: home::cache()?,
            private: false,
        };
        ldgpu_service::raise_descriptor_limit()?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(serve(config))
    }
}

fn list(limits: &WorkerLimits) -> Result<()> {
    let mut table = Table::new(&["NUMBER", "DEVICE", "KIND", "MEMORY", "PLATFORM"]);
    let mut number = 0;
    for Offered { platform, .. } in platforms(None, limits)? {
        for device in &platform.devices {
            let memory = report::bytes(device.memory);
            table.row(&[&number, &device.name, &device.kind, &memory, &platform.name]);
            number += 1;
        }
    }
    crate::output::print(table.finish()?)
}

async fn serve(config: Config) -> Result<()> {
    let signals = Signals::new([SIGINT, SIGTERM])?;
    let provider = Provider::start(config.clone()).await?;
    for platform in config.platforms.iter().map(|offered| &offered.platform) {
        for device in &platform.devices {
            tracing::info!("offering {} ({})", device.name, platform.name);
        }
    }
    let way = match provider.addresses().first() {
        Some(address) => format!("and takes direct connections at {address}"),
        None => "and is reached only through it".to_owned(),
    };
    tracing::info!(
        "provider {} has joined the hub at {}, {way}",
        config.name,
        config.ticket.hub
    );
    sd_notify::notify(&[sd_notify::NotifyState::Ready])?;
    let stopper = provider.stopper();
    thread::spawn(move || obey(signals, &stopper));
    Ok(provider.serve().await?)
}

fn obey(mut signals: Signals, stopper: &Stopper) {
    let mut signals = signals.forever();
    signals.next();
    let sessions = stopper.drain();
    if sessions > 0 {
        tracing::info!(
            sessions,
            "stopping once the running sessions end; signal again to end them"
        );
    }
    signals.next();
    stopper.halt();
}

pub(super) fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// Starts confined workers from this program.
pub(super) fn launcher(allowed: Vec<PathBuf>, variables: Vec<OsString>) -> Result<Launcher> {
    let ticket_file = env::var_os("LDGPU_TICKET_FILE").map(PathBuf::from);
    let secrets = [home::tickets().ok(), home::hub().ok(), ticket_file];
    Ok(Launcher {
        program: env::current_exe()?,
        arguments: vec!["confine".into()],
        confinement: Some(Confinement {
            allowed,
            variables,
            secrets: secrets.into_iter().flatten().collect(),
        }),
    })
}

/// This machine's platforms, with only the devices that match `device`.
pub(super) fn platforms(device: Option<&str>, limits: &WorkerLimits) -> Result<Vec<Offered>> {
    let offer = |described: opencl::Described| Offered {
        platform: described.platform,
        worker_arguments: described.worker_arguments,
        driver_files: [described.driver_files, vendor_files()].concat(),
    };
    let platforms: Vec<_> = opencl::describe(device, limits)?
        .into_iter()
        .map(offer)
        .collect();
    ensure!(
        !platforms.is_empty(),
        "this machine has no OpenCL device{}\nhint: `clinfo -l` lists the devices; without a GPU, install PoCL (pocl-opencl-icd)",
        device
            .map(|text| format!(" that matches {text:?}"))
            .unwrap_or_default()
    );
    Ok(platforms)
}

/// Where the ICD loader finds drivers' names, if that is not the system's folder.
fn vendor_files() -> Vec<PathBuf> {
    let named =
        ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].map(|name| env::var_os(name).map(PathBuf::from));
    // conda-forge's loader looks in its own prefix.
    let conda =
        env::var_os("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("etc/OpenCL/vendors"));
    let mut files: Vec<_> = named.into_iter().chain([conda]).flatten().collect();
    let entries = files
        .iter()
        .flat_map(fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let listed: Vec<_> = entries
        .filter(|file| file.extension() == Some("icd".as_ref()))
        .collect();
    files.extend(listed);
    files
}
