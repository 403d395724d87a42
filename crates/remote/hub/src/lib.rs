//! The hub of a pool: it keeps the tickets, lists the providers, introduces clients to them and
//! relays bytes for those who cannot meet directly.
//!
//! Only tickets are stored. Everything else is learnt again from the providers after a restart.

#![forbid(unsafe_code)]

mod directory;
mod member;
mod metrics;
mod placement;
mod provider;
mod relay;
mod splice;
mod store;

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use ldgpu_link::address::Address;
use ldgpu_link::keys::Secret;
use ldgpu_link::message::{NewTicket, ProviderStatus};
use ldgpu_link::preamble::Preamble;
use ldgpu_link::ticket::{Role, Ticket};
use ldgpu_link::{PoolError, lock, tls};
use ldgpu_service::{Lobby, Visitor};
use tokio_rustls::TlsAcceptor;

pub use store::{Store, own_ticket};

/// How a hub is to run.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where it keeps its key and tickets. Without one it keeps nothing.
    pub folder: Option<PathBuf>,
    /// Where it listens.
    pub listen: Address,
    /// The address that new tickets name. Port 0 stands for the port on which it listens.
    pub advertise: Option<Address>,
    /// Every session gets its platform to itself.
    pub exclusive: bool,
}

/// Why a hub cannot start, or its state cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The port cannot be had.
    #[error("cannot listen on {0}: {1}\nhint: choose another address with `{2} HOST:PORT`")]
    Listen(Address, io::Error, &'static str),
    /// A hub holds the named folder.
    #[error("another hub is running from {0}\nhint: stop it, or give this one its own LDGPU_HOME")]
    Running(PathBuf),
    /// The named file or folder cannot be read or written.
    #[error("cannot use {0}: {1}\nhint: check its owner and the free space, or set LDGPU_HOME")]
    State(PathBuf, io::Error),
    /// The named file holds something else.
    #[error(
        "{0} is damaged: {1}\nhint: restore it from a backup, or remove it to start a new pool with new tickets"
    )]
    Damaged(PathBuf, serde_json::Error),
    /// Another release wrote the named file.
    #[error(
        "{0} has format {1}, and this ldgpu reads format {format}\nhint: use the release of ldgpu that wrote it",
        format = store::FORMAT
    )]
    Format(PathBuf, u32),
    /// No key could be made.
    #[error("cannot make a key: {0}\nhint: check that this process may call getrandom")]
    Key(io::Error),
}

/// A hub that has its port and its state.
pub struct Hub {
    lobby: Lobby,
    address: SocketAddr,
    shared: Arc<Shared>,
}

/// What the tasks of a hub have in common. Whoever needs both locks takes the store's first.
struct Shared {
    store: Mutex<Store>,
    directory: Mutex<directory::Directory>,
    relay: relay::Relay,
    counters: metrics::Counters,
    acceptor: TlsAcceptor,
    exclusive: bool,
}

impl Hub {
    /// Takes the port, and loads the state or makes it.
    pub async fn bind(config: Config) -> Result<Self, Error> {
        let failed = |error| Error::Listen(config.listen.clone(), error, "--listen");
        let listener = ldgpu_service::listen(&config.listen).await;
        let listener = listener.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let advertised = match config.advertise {
            Some(given) if given.port() == 0 => given.with_port(address.port()),
            Some(given) => given,
            None if config.listen.ip().is_none() => config.listen.with_port(address.port()),
            None => specific(address, outward_ip).into(),
        };
        let local = specific(address, || None).into();
        let store = Store::start(config.folder.as_deref(), advertised, local)?;
        let tls = tls::server(&store.own_ticket().secret, None).map_err(Error::Key)?;
        let shared = Arc::new(Shared {
            store: Mutex::new(store),
            directory: Mutex::default(),
            relay: relay::Relay::default(),
            counters: metrics::Counters::default(),
            acceptor: tls.into(),
            exclusive: config.exclusive,
        });
        Ok(Self {
            lobby: Lobby::new(listener),
            address,
            shared,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address that new tickets name.
    pub fn advertised(&self) -> Address {
        lock(&self.shared.store).advertised().clone()
    }

    /// Makes a ticket that does not expire.
    pub fn issue(&self, name: &str, role: Role) -> Result<Ticket, PoolError> {
        let secret = Secret::generate().map_err(PoolError::Key)?;
        let key = secret.public_key().map_err(PoolError::Key)?;
        let mut store = lock(&self.shared.store);
        store.add(&NewTicket {
            name: name.to_owned(),
            role,
            key,
            lifetime: None,
        })?;
        let hub = store.advertised().clone();
        Ok(Ticket {
            hub,
            role,
            secret,
            ..store.own_ticket()
        })
    }

    /// Serves `/metrics` and `/health` over HTTP at `address`, and returns where that is.
    pub async fn serve_metrics(&self, address: &Address) -> Result<SocketAddr, Error> {
        let failed = |error| Error::Listen(address.clone(), error, "--metrics");
        let listener = ldgpu_service::listen(address).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        tokio::spawn(metrics::serve(self.shared.clone(), Lobby::new(listener)));
        Ok(address)
    }

    /// Serves the pool.
    pub async fn serve(mut self) -> Infallible {
        loop {
            tokio::spawn(greet(self.shared.clone(), self.lobby.accept().await));
        }
    }
}

async fn greet(hub: Arc<Shared>, mut visitor: Visitor) {
    let outcome = match visitor.preamble().await {
        None => return,
        Some(Preamble::Control) => member::serve(&hub, visitor).await,
        Some(Preamble::Session(provider, token)) => {
            relay::carry(&hub, visitor, provider, token).await
        }
        Some(Preamble::Inquiry(provider, token)) => {
            return relay::inquire(&hub, visitor, provider, token).await;
        }
        Some(Preamble::Answer(call)) => return hub.relay.answer(call, visitor.socket),
    };
    if let Err(error) = outcome {
        tracing::debug!("a connection ended: {error}");
    }
}

impl Shared {
    fn status(&self) -> Vec<ProviderStatus> {
        let store = lock(&self.store);
        lock(&self.directory).status(&store)
    }
}

/// `address`, or if that stands for every interface, `choose`'s or else the loopback address.
fn specific(mut address: SocketAddr, choose: fn() -> Option<IpAddr>) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(choose().unwrap_or(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        }));
    }
    address
}

/// The IPv4 address of the interface that has the default route, or else of any that leads out.
fn outward_ip() -> Option<IpAddr> {
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    let default = routes.lines().find_map(|line| {
        let (interface, rest) = line.split_once('\t')?;
        rest.starts_with("00000000\t").then_some(interface)
    });
    let interfaces = if_addrs::get_if_addrs().ok()?.into_iter();
    interfaces
        .filter(|interface| interface.ip().is_ipv4() && !interface.is_loopback())
        .min_by_key(|interface| Some(interface.name.as_str()) != default)
        .map(|interface| interface.ip())
}
