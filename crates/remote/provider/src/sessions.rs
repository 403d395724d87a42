//! The sessions that run and those that wait their turn. Every change is reported to the hub.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use ldgpu_link::address::Address;
use ldgpu_link::handover::Handover;
use ldgpu_link::keys::{PublicKey, Secret, Token};
use ldgpu_link::message::{FromProvider, Order, Registration, Session, Terms};
use ldgpu_link::text::printable;
use ldgpu_link::{Refusal, Route, lock};
use ldgpu_service::{Capacity, Endings, Tenancy};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};

use crate::Shared;
use crate::usage::Meter;
use crate::worker::Worker;

/// How long a session that will not queue still waits. When programs run one after another, the
/// last one's worker may not quite have exited.
const COURTESY: Duration = Duration::from_secs(1);

/// How long a client has to make its first connection.
const NO_SHOW: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Sessions {
    running: HashMap<Token, Running>,
    queue: VecDeque<Queued>,
    endings: Endings,
    hub: Option<mpsc::UnboundedSender<FromProvider>>,
    /// An admin has asked for no new sessions.
    drained: bool,
    stopping: bool,
}

struct Queued {
    order: Order,
    since: Instant,
}

struct Running {
    terms: Terms,
    owner: PublicKey,
    worker_key: PublicKey,
    pid: u32,
    began: Instant,
    route: Option<Route>,
    handover: Handover,
    meter: Meter,
    /// Takes the reason for which the worker is to be killed.
    end: Option<oneshot::Sender<String>>,
}

impl Sessions {
    /// The state of things for a new connection to the hub, and every change from now on.
    pub(crate) fn register(
        &mut self,
        shared: &Shared,
        addresses: Vec<Address>,
    ) -> (Registration, mpsc::UnboundedReceiver<FromProvider>) {
        let (sender, news) = mpsc::unbounded_channel();
        self.hub = Some(sender);
        let config = &shared.config;
        let registration = Registration {
            name: config.name.clone(),
            instance: shared.instance,
            addresses,
            platforms: config
                .platforms
                .iter()
                .map(|o| o.platform.clone())
                .collect(),
            session_limit: config.session_limit,
            draining: self.draining(),
            sessions: self.running.values().map(Running::describe).collect(),
            ended: self.endings.to_vec(),
        };
        (registration, news)
    }

    /// The hub is lost, and with it the clients that queue.
    pub(crate) fn disconnect(&mut self) {
        self.hub = None;
        self.queue.clear();
    }

    pub(crate) fn open(&mut self, shared: &Arc<Shared>, order: Order) {
        let token = order.terms.token;
        if let Some(running) = self.running.get(&token) {
            return self.tell(FromProvider::Opened(running.describe(), running.worker_key));
        }
        if self
            .queue
            .iter()
            .any(|queued| queued.order.terms.token == token)
        {
            return;
        }
        let (wait, since) = (order.terms.wait, Instant::now());
        self.queue.push_back(Queued { order, since });
        self.advance(shared);
        if !wait && !self.queue.is_empty() {
            let shared = shared.clone();
            tokio::spawn(async move {
                sleep(COURTESY).await;
                lock(&shared.sessions).advance(&shared);
            });
        }
    }

    /// Kills the worker of `token`, or takes it out of the queue.
    pub(crate) fn end(&mut self, shared: &Arc<Shared>, token: Token, reason: String) {
        if let Some(running) = self.running.get_mut(&token) {
            running.end(reason);
        } else {
            self.queue
                .retain(|queued| queued.order.terms.token != token);
            self.advance(shared);
        }
    }

    pub(crate) fn end_all(&mut self, reason: &str) {
        for running in self.running.values_mut() {
            running.end(reason.to_owned());
        }
    }

    pub(crate) fn drain(&mut self, shared: &Arc<Shared>, drained: bool) {
        self.drained = drained;
        tracing::info!(drained, "an admin has set whether to refuse new sessions");
        self.tell(FromProvider::Draining(self.draining()));
        self.advance(shared);
    }

    /// Drains for good, and returns how many sessions still run.
    pub(crate) fn stop(&mut self, shared: &Arc<Shared>) -> usize {
        self.stopping = true;
        self.tell(FromProvider::Draining(true));
        self.advance(shared);
        self.running.len()
    }

    /// Tells the hub what each session uses.
    pub(crate) fn report(&mut self) {
        let usages = self.running.iter_mut().map(|(token, running)| {
            let device_memory = running.handover.device_memory();
            (*token, running.meter.read(running.pid, device_memory))
        });
        let pong = FromProvider::Pong(usages.collect());
        self.tell(pong);
    }

    /// Why `token` names no running session, unless it does.
    pub(crate) fn gone(&self, shared: &Shared, token: Token) -> Option<String> {
        let explain = || self.endings.explain(token, &shared.config.name);
        (!self.running.contains_key(&token)).then(explain)
    }

    /// Passes a connection to the worker of `token`. If that fails, the client dials again.
    pub(crate) fn deliver(&mut self, token: Token, socket: &TcpStream, route: Route) {
        let Some(running) = self.running.get_mut(&token) else {
            return;
        };
        if running.handover.send_connection(socket, route).is_ok() {
            running.meter.watch(socket);
            if running.route.replace(route) != Some(route) {
                self.tell(FromProvider::Routed(token, route));
            }
        }
    }

    fn draining(&self) -> bool {
        self.drained || self.stopping
    }

    fn tell(&self, news: FromProvider) {
        if let Some(hub) = &self.hub {
            let _ = hub.send(news);
        }
    }

    /// Starts or refuses what waits. Nobody overtakes a session that they would hold up further.
    fn advance(&mut self, shared: &Arc<Shared>) {
        let config = &shared.config;
        let capacity = Capacity {
            provider: &config.name,
            limit: config.session_limit,
            draining: self.draining(),
        };
        for queued in std::mem::take(&mut self.queue) {
            let terms = &queued.order.terms;
            let (token, wanted) = (terms.token, tenancy(terms));
            let running = self.running.values().map(|running| tenancy(&running.terms));
            let obstacle = capacity.obstacle(running, wanted).or_else(|| {
                let mut ahead = self.queue.iter().map(|queued| tenancy(&queued.order.terms));
                let behind = ahead.any(|other| other.excludes(wanted));
                behind.then(|| Refusal::InUse(config.name.clone()))
            });
            let patient = terms.wait || queued.since.elapsed() < COURTESY;
            match obstacle {
                Some(_) if patient && !capacity.draining => self.queue.push_back(queued),
                Some(refusal) => self.tell(FromProvider::Refused(token, refusal)),
                None => {
                    if let Err(error) = self.start(shared, queued) {
                        tracing::error!(session = %token, "cannot start a worker: {error}");
                        let refusal =
                            Refusal::ProviderFailed(config.name.clone(), error.to_string());
                        self.tell(FromProvider::Refused(token, refusal));
                    }
                }
            }
        }
        if self.stopping && self.running.is_empty() {
            shared.finished.send_replace(true);
        }
    }

    fn start(&mut self, shared: &Arc<Shared>, Queued { order, since }: Queued) -> io::Result<()> {
        let Order {
            terms,
            owner,
            owner_name,
            lifetime,
        } = order;
        let secret = Secret::generate()?;
        let worker_key = secret.public_key()?;
        let tenant = if shared.config.private {
            String::new()
        } else {
            owner.to_string()
        };
        let (worker, handover) = shared.workers.take(terms.platform, &tenant)?;
        handover.send_keys(secret, terms.client_key)?;
        let (token, owner_name) = (terms.token, printable(&owner_name));
        tracing::info!(session = %token, owner = owner_name, pid = worker.pid, "a session began");
        let (end, ended) = oneshot::channel();
        let running = Running {
            terms,
            owner,
            worker_key,
            pid: worker.pid,
            began: Instant::now(),
            route: None,
            handover,
            meter: Meter::default(),
            end: Some(end),
        };
        self.tell(FromProvider::Opened(running.describe(), worker_key));
        self.running.insert(token, running);
        // The provider keeps the time itself, so that a ticket expires even while the hub is down.
        let lifetime = lifetime.map_or(Duration::MAX, Duration::from_secs);
        let expiry = sleep(lifetime.saturating_sub(since.elapsed()));
        let verdict = async move {
            tokio::select! {
                Ok(reason) = ended => reason,
                () = expiry => Refusal::Expired(owner_name).sentence(),
            }
        };
        tokio::spawn(supervise(shared.clone(), token, worker, verdict));
        Ok(())
    }
}

/// Waits for the worker to exit, or for a `verdict` against it, and then ends the session.
async fn supervise(
    shared: Arc<Shared>,
    token: Token,
    mut worker: Worker,
    verdict: impl Future<Output = String>,
) {
    let housekeeping = async {
        if !shared.config.private {
            shared.workers.replenish_soon().await;
        }
        sleep(NO_SHOW).await;
        let unused = |running: &Running| running.route.is_none();
        if !lock(&shared.sessions)
            .running
            .get(&token)
            .is_some_and(unused)
        {
            std::future::pending::<()>().await;
        }
    };
    let reason = tokio::select! {
        fate = worker.exit() => format!("the worker on provider {} {fate}", shared.config.name),
        reason = verdict => reason,
        () = housekeeping => "its client never connected".to_owned(),
    };
    worker.kill().await;
    tracing::info!(session = %token, reason = printable(&reason), "a session ended");
    let mut sessions = lock(&shared.sessions);
    sessions.running.remove(&token);
    sessions.endings.record(token, &reason);
    sessions.tell(FromProvider::Ended(token, reason));
    sessions.advance(&shared);
    if !shared.config.private && !sessions.stopping {
        shared.workers.replenish();
    }
}

impl Running {
    fn describe(&self) -> Session {
        Session {
            token: self.terms.token,
            owner: self.owner,
            platform: self.terms.platform,
            exclusive: self.terms.exclusive,
            pid: self.pid,
            age: self.began.elapsed().as_secs(),
            route: self.route,
        }
    }

    fn end(&mut self, reason: String) {
        if let Some(end) = self.end.take() {
            let _ = end.send(reason);
        }
    }
}

fn tenancy(terms: &Terms) -> Tenancy {
    Tenancy {
        platform: terms.platform,
        exclusive: terms.exclusive,
    }
}
