//! A hub and a provider on loopback that last for one program, on a thread of `ldgpu run`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use ldgpu_hub::Hub;
use ldgpu_link::home;
use ldgpu_link::message::SESSION_LIMIT;
use ldgpu_link::ticket::{Role, Ticket};
use ldgpu_provider::{Config, Direct, Provider, Stopper};
use tracing::subscriber::NoSubscriber;

use super::provide;
use crate::opencl::WorkerLimits;

/// Stops when it is dropped.
pub(super) struct PrivatePool {
    /// The program's way in.
    pub(super) ticket: Ticket,
    stopper: Stopper,
    thread: Option<JoinHandle<()>>,
}

impl PrivatePool {
    pub(super) fn start() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (report, started) = mpsc::channel();
        let thread = thread::spawn(move || {
            // Standard error is the program's, unless a log is asked for.
            let quiet = std::env::var_os("LDGPU_LOG").is_none();
            let _quiet = quiet.then(|| tracing::subscriber::set_default(NoSubscriber::new()));
            match runtime.block_on(assemble()) {
                Ok((ticket, provider)) => {
                    let _ = report.send(Ok((ticket, provider.stopper())));
                    let _ = runtime.block_on(provider.serve());
                }
                Err(error) => drop(report.send(Err(error))),
            }
        });
        let (ticket, stopper) = started.recv().context("the private pool did not start")??;
        Ok(Self {
            ticket,
            stopper,
            thread: Some(thread),
        })
    }
}

impl Drop for PrivatePool {
    fn drop(&mut self) {
        self.stopper.halt();
        self.thread.take().map(JoinHandle::join);
    }
}

async fn assemble() -> Result<(Ticket, Provider)> {
    let hub = Hub::bind(ldgpu_hub::Config {
        folder: None,
        listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into(),
        advertise: None,
        exclusive: false,
    })
    .await?;
    let (client, provider) = (
        hub.issue("you", Role::Client)?,
        hub.issue("local", Role::Provider)?,
    );
    tokio::spawn(hub.serve());
    let mut launcher = provide::launcher(Vec::new(), Vec::new())?;
    // The only client is the user's own program, which can already do all that a worker could.
    if launcher.check().is_err() {
        launcher.confinement = None;
    }
    let config = Config {
        ticket: provider,
        name: "local".to_owned(),
        platforms: provide::platforms(None, &WorkerLimits::default())?,
        direct: Some(Direct::default()),
        session_limit: SESSION_LIMIT,
        launcher,
        cache: home::cache()?,
        private: true,
    };
    Ok((client, Provider::start(config).await?))
}
