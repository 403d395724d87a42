//! Connects a client to its worker, by whichever route works.
//!
//! The favoured route gets a head start, and the others join the race when it fails or is slow,
//! since firewalls drop packets without a word. The whole race runs on the caller's thread.

use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustls::ClientConfig;

use crate::address::Address;
use crate::control::read_reply;
use crate::keys::{ProviderId, Token};
use crate::preamble::{Preamble, Reply};
use crate::socket::{self, Timed};
use crate::{Connection, DialError, Route, RouteChoice, tls};

/// The favoured route's head start, while nothing on it has answered.
const HEAD_START: Duration = Duration::from_millis(100);
/// Its head start once something has taken the connection.
const HEAD_START_CONNECTED: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
const RACE_TIMEOUT: Duration = Duration::from_secs(3);
/// The worker may still be starting.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// Makes connections to the worker of one session.
#[derive(Debug)]
pub struct Dialer {
    target: Target,
    memory: Mutex<Memory>,
}

/// How to reach a session's worker, and to know it.
#[derive(Debug)]
pub(crate) struct Target {
    pub(crate) provider: String,
    pub(crate) provider_id: ProviderId,
    pub(crate) token: Token,
    pub(crate) config: Arc<ClientConfig>,
    pub(crate) addresses: Vec<Address>,
    pub(crate) hub: Address,
    pub(crate) hub_last_seen: Option<SocketAddr>,
    pub(crate) choice: RouteChoice,
}

/// What earlier races showed.
#[derive(Clone, Copy, Debug, Default)]
struct Memory {
    winner: Option<(Errand, SocketAddr)>,
    /// Where the provider has taken a connection. A refusal anywhere else may be a firewall's.
    open_port: Option<SocketAddr>,
}

/// What one connection of a race is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Errand {
    Travel(Route),
    /// Ask the hub about the session, where the relay is not to be used.
    Inquire,
    /// See whether the provider's port is open, where it is not to be used. Nothing is sent.
    Knock,
}

impl Dialer {
    pub(crate) fn new(target: Target) -> Self {
        let memory = Mutex::default();
        Self { target, memory }
    }

    /// The session's label in `ldgpu status` and in logs.
    pub fn session(&self) -> String {
        self.target.token.to_string()
    }

    /// Makes one more connection to the worker, in two round trips. Many threads may call it at
    /// once. It gives up after 3 seconds of silence, or 8 if the provider answers for its worker.
    pub fn dial(&self) -> Result<Connection, DialError> {
        let memory = *self.memory();
        let mut race = Race {
            target: &self.target,
            memory,
            began: Instant::now(),
            runners: Vec::new(),
            failures: Vec::new(),
            port_refused: false,
            hub_lost_provider: false,
        };
        let outcome = race.run();
        let mut memory = self.memory();
        memory.winner = memory.winner.or(race.memory.winner);
        memory.open_port = race.memory.open_port.or(memory.open_port);
        outcome
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        crate::lock(&self.memory)
    }
}

struct Race<'a> {
    target: &'a Target,
    memory: Memory,
    began: Instant,
    runners: Vec<Runner>,
    failures: Vec<String>,
    port_refused: bool,
    hub_lost_provider: bool,
}

struct Runner {
    errand: Errand,
    address: SocketAddr,
    socket: TcpStream,
    /// Present once the socket has connected and the first bytes have left.
    tls: Option<rustls::Connection>,
    received: Vec<u8>,
}

impl Race<'_> {
    fn run(&mut self) -> Result<Connection, DialError> {
        let deadline = self.began + RACE_TIMEOUT;
        let entered = self.enter_favourites();
        let mut all_entered = false;
        loop {
            if self.port_refused && self.hub_lost_provider {
                let provider = &self.target.provider;
                return Err(DialError::Gone(format!("provider {provider} has stopped")));
            }
            let others_due = self.others_due();
            if !all_entered && Instant::now() >= others_due {
                self.enter_others(entered.clone());
                all_entered = true;
                continue;
            }
            // A knock is worth waiting for only when its refusal would settle the matter.
            let useful = |runner: &Runner| {
                runner.errand != Errand::Knock || self.memory.open_port == Some(runner.address)
            };
            if all_entered && !self.runners.iter().any(useful) {
                return Err(self.unreachable());
            }
            let watched = self.runners.iter().map(|runner| match runner.tls {
                None => (&runner.socket, PollFlags::OUT),
                Some(_) => (&runner.socket, PollFlags::IN),
            });
            match socket::wait(watched, if all_entered { deadline } else { others_due }) {
                Ok(Some(ready)) => {
                    if let Some(connection) = self.advance(ready, deadline)? {
                        return Ok(connection);
                    }
                }
                Ok(None) if all_entered => return Err(self.unreachable()),
                Ok(None) => {}
                Err(error) => return Err(DialError::Unreachable(error.to_string())),
            }
        }
    }

    fn enter_favourites(&mut self) -> Vec<(Errand, SocketAddr)> {
        let favourites = match (self.memory.winner, self.target.choice) {
            (Some(winner), _) => vec![winner],
            (None, RouteChoice::Relay) => {
                let hub = self.target.hub_last_seen;
                let relay = hub.map(|hub| (Errand::Travel(Route::Relay), hub));
                self.at_provider().into_iter().chain(relay).collect()
            }
            (None, _) => self.at_provider(),
        };
        favourites.iter().for_each(|&entry| self.enter(entry));
        favourites
    }

    fn others_due(&self) -> Instant {
        let travellers = self.runners.iter().filter(|r| r.errand != Errand::Knock);
        let head_start = travellers.map(|runner| match runner.tls {
            None => HEAD_START,
            Some(_) => HEAD_START_CONNECTED,
        });
        self.began + head_start.max().unwrap_or_default()
    }

    fn enter_others(&mut self, mut entered: Vec<(Errand, SocketAddr)>) {
        let errand = match self.target.choice {
            RouteChoice::Direct => Errand::Inquire,
            _ => Errand::Travel(Route::Relay),
        };
        let mut others = Vec::new();
        if self.memory.winner.is_some() {
            others = self.at_provider();
        }
        // A hub that has moved is looked up again, but a first connection need not wait for that.
        let mut hubs = Vec::from_iter(self.target.hub_last_seen);
        if self.memory.winner.is_some() || hubs.is_empty() {
            hubs.extend(self.resolve(&self.target.hub));
        }
        others.extend(hubs.into_iter().map(|hub| (errand, hub)));
        for entry in others {
            if !entered.contains(&entry) {
                entered.push(entry);
                self.enter(entry);
            }
        }
    }

    fn at_provider(&mut self) -> Vec<(Errand, SocketAddr)> {
        let errand = match self.target.choice {
            RouteChoice::Relay => Errand::Knock,
            _ => Errand::Travel(Route::Direct),
        };
        let addresses = self.target.addresses.iter();
        let resolved = addresses.flat_map(|address| self.resolve(address));
        resolved.map(|address| (errand, address)).collect()
    }

    fn resolve(&mut self, address: &Address) -> Vec<SocketAddr> {
        let deadline = socket::deadline(LOOKUP_TIMEOUT).min(self.began + RACE_TIMEOUT);
        address.resolve(deadline).unwrap_or_else(|error| {
            self.failures.push(format!("{address}: {error}"));
            Vec::new()
        })
    }

    fn enter(&mut self, (errand, address): (Errand, SocketAddr)) {
        match socket::begin_connect(address) {
            Ok(socket) => self.runners.push(Runner {
                errand,
                address,
                socket,
                tls: None,
                received: Vec::new(),
            }),
            Err(error) => self.fail(errand, address, &error),
        }
    }

    /// Takes the runner at `index` one step further.
    fn advance(
        &mut self,
        index: usize,
        deadline: Instant,
    ) -> Result<Option<Connection>, DialError> {
        let mut runner = self.runners.remove(index);
        let (errand, address) = (runner.errand, runner.address);
        let failure = match (runner.step(self.target, deadline), errand) {
            (Ok(None), Errand::Knock) => {
                self.memory.open_port = Some(address);
                return Ok(None);
            }
            (Ok(None), _) => {
                self.runners.insert(index, runner);
                return Ok(None);
            }
            (Ok(Some(Reply::Gone(reason))), _) => return Err(DialError::Gone(reason)),
            (Ok(Some(Reply::Accepted)), Errand::Travel(route)) => match runner.finish(route) {
                Ok(connection) => {
                    self.memory.winner = Some((errand, address));
                    if route == Route::Direct {
                        self.memory.open_port = Some(address);
                    }
                    return Ok(Some(connection));
                }
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                    // Every route leads to the same worker.
                    let provider = &self.target.provider;
                    let cause = format!("the worker on provider {provider} does not answer");
                    return Err(DialError::Unreachable(cause));
                }
                Err(error) => error,
            },
            (Ok(Some(Reply::Accepted)), _) => return Ok(None),
            (Ok(Some(Reply::Absent)), Errand::Travel(Route::Direct)) => {
                io::Error::new(io::ErrorKind::ConnectionRefused, "another provider answers")
            }
            (Ok(Some(Reply::Absent)), _) => {
                self.hub_lost_provider = true;
                io::Error::other("the provider is not connected to it")
            }
            (Ok(Some(Reply::Busy(reason))), _) => io::Error::other(reason),
            (Err(error), _) => error,
        };
        self.fail(errand, address, &failure);
        Ok(None)
    }

    fn fail(&mut self, errand: Errand, address: SocketAddr, error: &io::Error) {
        self.port_refused |= self.memory.open_port == Some(address)
            && error.kind() == io::ErrorKind::ConnectionRefused;
        match errand {
            Errand::Knock => {}
            Errand::Travel(Route::Direct) => self.failures.push(format!("at {address}: {error}")),
            _ => self.failures.push(format!("hub at {address}: {error}")),
        }
    }

    fn unreachable(&mut self) -> DialError {
        for runner in std::mem::take(&mut self.runners) {
            self.fail(runner.errand, runner.address, &socket::timed_out());
        }
        let (provider, failures) = (&self.target.provider, self.failures.join("; "));
        DialError::Unreachable(format!("cannot reach provider {provider} ({failures})"))
    }
}

impl Runner {
    /// Does what the socket is ready for. Returns the reply once it is whole.
    fn step(&mut self, target: &Target, deadline: Instant) -> io::Result<Option<Reply>> {
        if self.tls.is_some() {
            return match read_reply(&mut &self.socket, &mut self.received) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
                outcome => outcome.map(Some),
            };
        }
        if let Some(error) = self.socket.take_error()? {
            return Err(error);
        }
        let preamble = match self.errand {
            Errand::Knock => return Ok(None),
            Errand::Inquire => Preamble::Inquiry(target.provider_id, target.token),
            Errand::Travel(_) => Preamble::Session(target.provider_id, target.token),
        };
        let (tls, flight) = tls::start(&target.config, preamble)?;
        Timed(&self.socket, deadline).write_all(&flight)?;
        self.tls = Some(tls);
        Ok(None)
    }

    fn finish(self, route: Route) -> io::Result<Connection> {
        let tls = self.tls.ok_or(io::ErrorKind::NotConnected)?;
        Connection::establish(self.socket, tls, route, HANDSHAKE_TIMEOUT)
    }
}
