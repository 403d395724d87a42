//! Starts the parts of a pool, and talks to the echo worker.

use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ldgpu_hub::Hub;
use ldgpu_link::control::Control;
use ldgpu_link::keys::Secret;
use ldgpu_link::message::{NewTicket, ProviderStatus, Request, Response};
use ldgpu_link::ticket::{Role, Ticket};
use ldgpu_link::{Device, DialError, Dialer, Offer, Platform, Pool, PoolError, Route, RouteChoice};
use ldgpu_provider::confine::Confinement;
use ldgpu_provider::{Config, Direct, Error, Launcher, Offered, Provider, Stopper};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

/// Only a test that is failing waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const ROUTES: [RouteChoice; 2] = [RouteChoice::Direct, RouteChoice::Relay];

pub(crate) struct Rig {
    pub(crate) address: SocketAddr,
    pub(crate) metrics: SocketAddr,
    pub(crate) folder: TempDir,
    hub: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    exclusive: bool,
}

pub(crate) struct Running {
    pub(crate) stopper: Stopper,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self::with_mode(false)
    }

    pub(crate) fn with_mode(exclusive: bool) -> Self {
        ldgpu_service::raise_descriptor_limit().unwrap();
        // At an address of its own, no other test can take the hub's port while it restarts.
        let [a, b, c, ..] = RandomState::new()
            .hash_one(0)
            .to_le_bytes()
            .map(|n| n % 250 + 2);
        let address = (Ipv4Addr::new(127, a, b, c), 0).into();
        let folder = TempDir::new().unwrap();
        let mut rig = Self {
            address,
            metrics: address,
            folder,
            hub: None,
            exclusive,
        };
        rig.start_hub();
        rig
    }

    pub(crate) fn start_hub(&mut self) {
        let config = ldgpu_hub::Config {
            folder: Some(self.folder.path().join("hub")),
            listen: self.address.into(),
            advertise: None,
            exclusive: self.exclusive,
        };
        let runtime = runtime();
        // Another test's new child holds a copy of the old port until it executes its program.
        let hub = eventually("the hub starts", || {
            runtime.block_on(Hub::bind(config.clone())).ok()
        });
        self.address = hub.address();
        let any_port = SocketAddr::new(self.address.ip(), 0).into();
        self.metrics = runtime.block_on(hub.serve_metrics(&any_port)).unwrap();
        runtime.spawn(hub.serve());
        let (stop, stopped) = oneshot::channel();
        self.hub = Some((stop, thread::spawn(move || drop(runtime.block_on(stopped)))));
    }

    pub(crate) fn stop_hub(&mut self) {
        let (stop, thread) = self.hub.take().unwrap();
        drop(stop);
        thread.join().unwrap();
    }

    pub(crate) fn admin(&self) -> Ticket {
        ldgpu_hub::own_ticket(&self.folder.path().join("hub"))
            .unwrap()
            .unwrap()
    }

    pub(crate) fn ask(&self, request: &Request) -> Result<Response, PoolError> {
        ask(&self.admin(), request)
    }

    pub(crate) fn ticket(&self, name: &str, role: Role, lifetime: Option<u64>) -> Ticket {
        let secret = Secret::generate().unwrap();
        let (name, key) = (name.to_owned(), secret.public_key().unwrap());
        self.ask(&Request::AddTicket(NewTicket {
            name,
            role,
            key,
            lifetime,
        }))
        .unwrap();
        Ticket {
            role,
            secret,
            ..self.admin()
        }
    }

    pub(crate) fn client(&self, name: &str, route: RouteChoice) -> Pool {
        let mut pool = Pool::new(self.ticket(name, Role::Client, None));
        pool.route = route;
        pool
    }

    /// A provider's settings, with a new ticket of the same name.
    pub(crate) fn config(&self, name: &str) -> Config {
        let device = Device {
            name: "mirror".into(),
            kind: "GPU".into(),
            memory: 1 << 30,
        };
        let platform = Platform {
            api: "echo".into(),
            name: "Echo".into(),
            devices: vec![device],
            description: vec![7; 20_000],
        };
        Config {
            ticket: self.ticket(name, Role::Provider, None),
            name: name.to_owned(),
            platforms: vec![Offered {
                platform,
                worker_arguments: Vec::new(),
                driver_files: Vec::new(),
            }],
            direct: Some(Direct::default()),
            session_limit: 64,
            launcher: Launcher {
                program: env!("CARGO_BIN_EXE_ldgpu-echo-worker").into(),
                arguments: vec!["confine".into()],
                confinement: Some(Confinement::default()),
            },
            cache: self.folder.path().join("cache"),
            private: false,
        }
    }

    pub(crate) fn provide(&self, name: &str) -> Running {
        Running::start(self.config(name)).unwrap()
    }

    pub(crate) fn status(&self) -> Vec<ProviderStatus> {
        match self.ask(&Request::Status).unwrap() {
            Response::Status(providers) => providers,
            other => panic!("{other:?}"),
        }
    }

    pub(crate) fn session_count(&self) -> usize {
        self.status()
            .iter()
            .map(|provider| provider.sessions.len())
            .sum()
    }

    /// The body of the metrics port's answer for `path`.
    pub(crate) fn get(&self, path: &str) -> String {
        let (mut socket, mut answer) = (TcpStream::connect(self.metrics).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.1\r\nHost: hub\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }
}

impl Running {
    pub(crate) fn start(config: Config) -> Result<Self, Error> {
        let (report, started) = mpsc::channel();
        let thread = thread::spawn(move || {
            runtime().block_on(async {
                let provider = Provider::start(config).await?;
                report.send(provider.stopper()).unwrap();
                provider.serve().await
            })
        });
        match started.recv() {
            Ok(stopper) => Ok(Self {
                stopper,
                thread: Some(thread),
            }),
            Err(_) => Err(thread.join().unwrap().unwrap_err()),
        }
    }

    /// Waits for the provider to stop by itself.
    pub(crate) fn outcome(mut self) -> Result<(), Error> {
        let finished = || self.thread.as_ref()?.is_finished().then_some(());
        eventually("the provider stops", finished);
        self.thread.take().unwrap().join().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.stopper.halt();
            let _ = thread.join();
        }
    }
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) fn ask(ticket: &Ticket, request: &Request) -> Result<Response, PoolError> {
    let deadline = Instant::now() + PATIENCE;
    Control::connect(ticket, deadline)?.ask(request, deadline)
}

pub(crate) fn offers(pool: &Pool) -> Vec<Offer> {
    pool.offers("echo", PATIENCE).unwrap()
}

/// Opens a session on the best platform.
pub(crate) fn open(pool: &Pool) -> Dialer {
    pool.open(&offers(pool)[0]).unwrap()
}

/// A connection to the echo worker.
pub(crate) struct Talk {
    pub(crate) stream: rustls::StreamOwned<rustls::ClientConnection, TcpStream>,
    pub(crate) route: Route,
}

impl Talk {
    /// Connects, dialling again as a client does, and gives the worker its `order`.
    pub(crate) fn start(dialer: &Dialer, order: &str) -> Self {
        let connection = eventually("the worker answers", || match dialer.dial() {
            Err(DialError::Unreachable(_)) => None,
            outcome => Some(outcome.unwrap()),
        });
        let rustls::Connection::Client(tls) = connection.tls else {
            panic!("a client dialled as a server");
        };
        connection.socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let mut stream = rustls::StreamOwned::new(tls, connection.socket);
        stream.write_all(format!("{order}\n").as_bytes()).unwrap();
        Self {
            stream,
            route: connection.route,
        }
    }

    pub(crate) fn echo(dialer: &Dialer) -> Self {
        let mut talk = Self::start(dialer, "echo");
        talk.check(100);
        talk
    }

    /// Checks that `length` bytes come back as they were sent.
    pub(crate) fn check(&mut self, length: usize) {
        let sent: Vec<u8> = (0..length).map(|n| (n % 251).to_le_bytes()[0]).collect();
        for part in sent.chunks(48 << 10) {
            self.stream.write_all(part).unwrap();
            let mut received = vec![0; part.len()];
            self.stream.read_exact(&mut received).unwrap();
            assert!(received == part);
        }
    }

    /// Waits for the other side to close the connection.
    pub(crate) fn closed(mut self) {
        let outcome = self.stream.read(&mut [0]).map_err(|error| error.kind());
        assert!(
            !matches!(outcome, Ok(1) | Err(std::io::ErrorKind::WouldBlock)),
            "{outcome:?}"
        );
    }
}

/// What `script` prints when the worker runs it.
pub(crate) fn shell(dialer: &Dialer, script: &str) -> String {
    let mut output = String::new();
    Talk::start(dialer, script)
        .stream
        .read_to_string(&mut output)
        .unwrap();
    output
}

/// Ends the session as a client does, and waits until the provider has seen that.
pub(crate) fn leave(dialer: &Dialer) {
    Talk::start(dialer, "exit").closed();
    assert!(why_gone(dialer).ends_with("has finished"));
}

/// Dials until the session is known to have ended.
pub(crate) fn why_gone(dialer: &Dialer) -> String {
    eventually("the session is gone", || match dialer.dial() {
        Err(DialError::Gone(reason)) => Some(reason),
        _ => None,
    })
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(1) + began.elapsed() / 10);
    }
}
