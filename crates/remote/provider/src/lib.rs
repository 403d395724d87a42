//! Offers a machine's devices to a hub, and starts, confines and reaps a worker for each session.
//!
//! The provider holds the ticket and every listening or dialling socket. A worker gets a key for
//! its own session and that session's connections, and nothing else. Sessions outlive the
//! connection to the hub, which is dialled again for as long as it takes.

pub mod confine;

mod doors;
mod folders;
mod sessions;
mod uplink;
mod usage;
mod worker;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ldgpu_link::address::Address;
use ldgpu_link::keys::{ProviderId, Token};
use ldgpu_link::ticket::Ticket;
use ldgpu_link::{Platform, PoolError, lock};
use tokio::sync::watch;

use crate::sessions::Sessions;
use crate::uplink::{Connected, Uplink};

/// How a provider is to run.
#[derive(Clone, Debug)]
pub struct Config {
    /// Names the hub, and proves the provider to it.
    pub ticket: Ticket,
    /// The provider's name in the pool.
    pub name: String,
    /// What it offers.
    pub platforms: Vec<Offered>,
    /// Where it takes direct connections, if it does.
    pub direct: Option<Direct>,
    /// The most sessions that it runs at once.
    pub session_limit: u32,
    /// How it starts workers.
    pub launcher: Launcher,
    /// Holds the workers' folders and their compile caches.
    pub cache: PathBuf,
    /// The pool lasts for one program of one user: every ticket is theirs and has the same compile
    /// cache, and only the first session has a worker started ahead.
    pub private: bool,
}

/// A platform, and how to serve it.
#[derive(Clone, Debug)]
pub struct Offered {
    /// What clients see.
    pub platform: Platform,
    /// Make the launcher's program a worker for this platform.
    pub worker_arguments: Vec<OsString>,
    /// The driver's libraries, the files that name them, and the folders that are searched for those.
    pub driver_files: Vec<PathBuf>,
}

/// Where direct connections are taken.
#[derive(Clone, Debug, Default)]
pub struct Direct {
    /// By default, any port at the address by which the hub is reached.
    pub listen: Option<Address>,
    /// What clients are told, if that differs. Port 0 stands for the port that is listened on.
    pub advertise: Option<Address>,
}

/// The program that workers are made of.
#[derive(Clone, Debug)]
pub struct Launcher {
    /// Its path.
    pub program: PathBuf,
    /// Make it pass all further arguments to [`confine::launch`].
    pub arguments: Vec<OsString>,
    /// What workers may reach. Without one they can do all that the provider can.
    pub confinement: Option<confine::Confinement>,
}

/// Why a provider cannot start, or had to stop.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The hub cannot be reached at first, or will not have this provider.
    #[error(transparent)]
    Pool(#[from] PoolError),
    /// The port for direct connections cannot be had.
    #[error(
        "cannot listen on {0}: {1}\nhint: choose another address with `--listen HOST:PORT`, or use `--no-direct`"
    )]
    Listen(Address, io::Error),
    /// The cache cannot be written.
    #[error("cannot use {0}: {1}\nhint: check its owner and the free space, or set LDGPU_HOME")]
    Cache(PathBuf, io::Error),
    /// This kernel cannot confine workers, for the given reason.
    #[error(
        "cannot confine workers: {0}\nhint: use Linux 5.19 or later with Landlock enabled, or pass `--no-sandbox` to let every client run code as this user"
    )]
    Unconfined(String),
    /// The first folder holds secrets and lies in the second, which workers may read.
    #[error(
        "workers could read the secrets in {0}, because they may read {1}\nhint: move the secrets (LDGPU_HOME, LDGPU_TICKET_FILE), or narrow `--allow`"
    )]
    Exposed(PathBuf, PathBuf),
}

/// A provider that its hub has listed.
pub struct Provider {
    uplink: Uplink,
    connected: Connected,
}

/// Stops a provider from any thread.
#[derive(Clone)]
pub struct Stopper(Arc<Shared>);

/// What the tasks of a provider have in common.
struct Shared {
    config: Config,
    id: ProviderId,
    instance: Token,
    workers: worker::Nursery,
    sessions: Mutex<Sessions>,
    /// True once the provider is stopping and its last session has ended.
    finished: watch::Sender<bool>,
}

impl Provider {
    /// Starts the spare workers and joins the pool.
    ///
    /// Workers die with the thread that started them, so the runtime must have a single thread.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let key = config.ticket.secret.public_key().map_err(PoolError::Key)?;
        let shared = Arc::new(Shared {
            id: ProviderId::new(&key, &config.name),
            instance: Token::generate().map_err(PoolError::Key)?,
            workers: worker::Nursery::new(&config)?,
            sessions: Mutex::default(),
            finished: watch::Sender::new(false),
            config,
        });
        shared.workers.replenish();
        let mut uplink = Uplink::new(shared)?;
        let connected = uplink.connect().await?;
        Ok(Self { uplink, connected })
    }

    /// The addresses that clients are given.
    pub fn addresses(&self) -> Vec<Address> {
        self.uplink.addresses()
    }

    /// The means to make [`Provider::serve`] return.
    pub fn stopper(&self) -> Stopper {
        Stopper(self.uplink.shared.clone())
    }

    /// Serves sessions until it is stopped, or its ticket no longer works.
    pub async fn serve(mut self) -> Result<(), Error> {
        let stopper = self.stopper();
        let mut finished = stopper.0.finished.subscribe();
        let last_words = async {
            let _ = finished.wait_for(|finished| *finished).await;
            // A connected uplink returns sooner, as soon as the hub has heard everything.
            tokio::time::sleep(Duration::from_millis(500)).await;
        };
        let outcome = tokio::select! {
            outcome = self.uplink.keep(self.connected) => outcome,
            () = last_words => Ok(()),
        };
        stopper.halt();
        let _ = finished.wait_for(|finished| *finished).await;
        stopper.0.workers.dismiss().await;
        outcome
    }
}

impl Stopper {
    /// Takes no new sessions, and stops after the running ones. Returns how many those are.
    pub fn drain(&self) -> usize {
        lock(&self.0.sessions).stop(&self.0)
    }

    /// Ends every session and stops.
    pub fn halt(&self) {
        self.drain();
        let reason = format!("provider {} was stopped", self.0.config.name);
        lock(&self.0.sessions).end_all(&reason);
    }
}
