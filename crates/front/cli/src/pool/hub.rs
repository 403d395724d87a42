//! `ldgpu hub`.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use ldgpu_hub::{Config, Hub};
use ldgpu_link::address::{Address, DEFAULT_PORT};
use ldgpu_link::home;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Where to take connections from clients and providers
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:52428")]
    listen: Address,
    /// The address to put in new tickets [default: this machine's own]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,
    /// Give every session its platform to itself
    #[arg(long)]
    exclusive: bool,
    /// Where to serve /metrics and /health over HTTP [default: 127.0.0.1:52429, if it is free]
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<Address>,
}

impl Options {
    pub(super) fn run(self) -> Result<()> {
        ldgpu_service::raise_descriptor_limit()?;
        // The first process of a container ignores the signals that it does not handle.
        let mut signals = Signals::new([SIGINT, SIGTERM])?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .build()?;
        runtime.spawn(runtime.block_on(self.start())?.serve());
        signals.forever().next();
        tracing::info!("the hub is stopping");
        runtime.shutdown_background();
        Ok(())
    }

    async fn start(self) -> Result<Hub> {
        let hub = Hub::bind(Config {
            folder: Some(home::hub()?),
            listen: self.listen,
            advertise: self.advertise,
            exclusive: self.exclusive,
        })
        .await?;
        let default = SocketAddr::from((Ipv4Addr::LOCALHOST, DEFAULT_PORT + 1)).into();
        match hub
            .serve_metrics(self.metrics.as_ref().unwrap_or(&default))
            .await
        {
            Ok(address) => tracing::info!("metrics are at http://{address}/metrics"),
            Err(error) if self.metrics.is_some() => return Err(error.into()),
            Err(error) => tracing::warn!("no metrics: {}", error.to_string().replace('\n', "; ")),
        }
        let (address, advertised) = (hub.address(), hub.advertised());
        tracing::info!("the hub is listening on {address}, and new tickets name {advertised}");
        tracing::info!("let machines in with `ldgpu ticket new NAME --role client|provider`");
        sd_notify::notify(&[sd_notify::NotifyState::Ready])?;
        Ok(hub)
    }
}
