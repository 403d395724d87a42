//! The connected providers and their sessions, as the providers have reported them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use ldgpu_link::keys::{ProviderId, PublicKey, Token};
use ldgpu_link::message::{
    Answer, FromProvider, ProviderStatus, Registration, Response, SESSION_LIMIT, Session,
    SessionStatus, ToProvider, Usage,
};
use ldgpu_link::preamble::Reply;
use ldgpu_link::{Refusal, Route};
use ldgpu_service::tcp::Ends;
use ldgpu_service::{Endings, Tenancy};
use tokio::sync::{mpsc, oneshot, watch};

use crate::Store;
use crate::placement::Claim;

#[derive(Default)]
pub(crate) struct Directory {
    pub(crate) providers: HashMap<ProviderId, Provider>,
    pub(crate) claims: Vec<Claim>,
    /// These outlast their provider's connection, so that its last words reach its clients.
    endings: Endings,
}

pub(crate) struct Provider {
    /// Its lists of sessions are moved out.
    pub(crate) details: Registration,
    pub(crate) ticket_name: String,
    /// Also tells this connection from the provider's earlier ones.
    pub(crate) outbox: mpsc::Sender<ToProvider>,
    pub(crate) sessions: HashMap<Token, Running>,
    pub(crate) opening: HashMap<Token, Opening>,
}

pub(crate) struct Running {
    pub(crate) session: Session,
    reported: Instant,
    usage: Usage,
    /// Each relay holds a receiver, and is cut when this turns true.
    pub(crate) over: watch::Sender<bool>,
    /// The client's half of the latest relay.
    pub(crate) client: Option<Ends>,
}

/// A session that a client has asked for, and the provider has not yet started.
pub(crate) struct Opening {
    pub(crate) tenancy: Tenancy,
    pub(crate) owner: PublicKey,
    pub(crate) answer: oneshot::Sender<Answer>,
    /// Tells this request from a repeat of it.
    pub(crate) request: Arc<()>,
}

impl Directory {
    /// Lists a provider, in place of an earlier connection of the same process.
    pub(crate) fn register(
        &mut self,
        id: ProviderId,
        mut details: Registration,
        ticket_name: String,
        outbox: mpsc::Sender<ToProvider>,
    ) {
        for (token, reason) in std::mem::take(&mut details.ended) {
            self.endings.record(token, &reason);
        }
        let sessions = std::mem::take(&mut details.sessions).into_iter();
        let provider = Provider {
            sessions: sessions.map(|s| (s.token, Running::new(s))).collect(),
            opening: HashMap::new(),
            details,
            ticket_name,
            outbox,
        };
        self.providers.insert(id, provider);
    }

    pub(crate) fn named(&mut self, name: &str) -> Option<(ProviderId, &mut Provider)> {
        let mut providers = self.providers.iter_mut();
        let (id, provider) = providers.find(|(_, provider)| provider.details.name == name)?;
        Some((*id, provider))
    }

    /// Takes in what provider `id` has said.
    pub(crate) fn update(&mut self, id: ProviderId, news: FromProvider) {
        let Some(provider) = self.providers.get_mut(&id) else {
            return;
        };
        match news {
            FromProvider::Opened(session, worker_key) => provider.opened(session, worker_key),
            FromProvider::Refused(token, refusal) => {
                if let Some(opening) = provider.opening.remove(&token) {
                    let _ = opening.answer.send(Err(refusal));
                }
            }
            FromProvider::Routed(token, route) => {
                if let Some(running) = provider.sessions.get_mut(&token) {
                    running.session.route = Some(route);
                }
            }
            FromProvider::Ended(token, reason) => {
                if let Some(running) = provider.sessions.remove(&token) {
                    running.over.send_replace(true);
                    self.endings.record(token, &reason);
                }
            }
            FromProvider::Draining(draining) => provider.details.draining = draining,
            FromProvider::Pong(usages) => {
                for (token, usage) in usages {
                    if let Some(running) = provider.sessions.get_mut(&token) {
                        running.usage = usage;
                    }
                }
            }
        }
    }

    /// Ends all sessions of provider `id`, without waiting to hear from it.
    pub(crate) fn end_all(&mut self, id: ProviderId, reason: &str) {
        let provider = self.providers.get(&id).into_iter();
        let tokens: Vec<_> = provider.flat_map(|p| p.sessions.keys().copied()).collect();
        for token in tokens {
            self.update(id, FromProvider::Ended(token, reason.to_owned()));
        }
    }

    /// A live session and the way to its provider, or what to tell the client instead.
    pub(crate) fn session(
        &mut self,
        id: ProviderId,
        token: Token,
    ) -> Result<(&mut Running, &mpsc::Sender<ToProvider>), Reply> {
        let Some(provider) = self.providers.get_mut(&id) else {
            return Err(self
                .endings
                .reason(token)
                .map_or(Reply::Absent, Reply::Gone));
        };
        match provider.sessions.get_mut(&token) {
            Some(running) => Ok((running, &provider.outbox)),
            None => Err(Reply::Gone(
                self.endings.explain(token, &provider.details.name),
            )),
        }
    }

    /// Asks for the end of the session that has `label`.
    pub(crate) fn end(&self, label: &str, reason: String) -> Answer {
        for provider in self.providers.values() {
            let mut tokens = provider.sessions.keys();
            if let Some(token) = tokens.find(|t| t.to_string().eq_ignore_ascii_case(label)) {
                return provider
                    .tell(ToProvider::End(*token, reason))
                    .map(|()| Response::Done);
            }
        }
        Err(Refusal::NoSuchSession(label.to_owned()))
    }

    /// The providers, by name.
    pub(crate) fn status(&self, store: &Store) -> Vec<ProviderStatus> {
        let mut all: Vec<_> = self.providers.values().map(|p| p.status(store)).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all
    }
}

impl Provider {
    pub(crate) fn tell(&self, message: ToProvider) -> Result<(), Refusal> {
        let sent = self.outbox.try_send(message);
        sent.map_err(|_| self.failed("it is not keeping up with the hub"))
    }

    pub(crate) fn failed(&self, cause: &str) -> Refusal {
        Refusal::ProviderFailed(self.details.name.clone(), cause.to_owned())
    }

    fn opened(&mut self, session: Session, worker_key: PublicKey) {
        let token = session.token;
        let addresses = self.details.addresses.clone();
        let opened = Ok(Response::Opened {
            worker_key,
            addresses,
        });
        let opening = self.opening.remove(&token);
        if self.sessions.len() < SESSION_LIMIT as usize {
            self.sessions
                .entry(token)
                .or_insert_with(|| Running::new(session));
        }
        if opening.is_none_or(|opening| opening.answer.send(opened).is_err()) {
            let _ = self.tell(ToProvider::End(token, "its client has gone".into()));
        }
    }

    fn status(&self, store: &Store) -> ProviderStatus {
        let mut running: Vec<_> = self.sessions.values().collect();
        running.sort_by_cached_key(|r| (std::cmp::Reverse(r.age()), r.session.pid));
        let platforms = self.details.platforms.iter();
        ProviderStatus {
            name: self.details.name.clone(),
            ticket: self.ticket_name.clone(),
            addresses: self.details.addresses.clone(),
            draining: self.details.draining,
            session_limit: self.details.session_limit,
            platforms: platforms.map(|platform| platform.devices.clone()).collect(),
            sessions: running
                .iter()
                .map(|running| running.status(store))
                .collect(),
            queued: self.opening.len(),
        }
    }
}

impl Running {
    fn new(session: Session) -> Self {
        Self {
            session,
            reported: Instant::now(),
            usage: Usage::default(),
            over: watch::Sender::new(false),
            client: None,
        }
    }

    pub(crate) fn tenancy(&self) -> Tenancy {
        Tenancy {
            platform: self.session.platform,
            exclusive: self.session.exclusive,
        }
    }

    fn age(&self) -> u64 {
        self.session
            .age
            .saturating_add(self.reported.elapsed().as_secs())
    }

    fn status(&self, store: &Store) -> SessionStatus {
        let mut usage = self.usage;
        if self.session.route == Some(Route::Relay) {
            // The provider has measured only its own half of the way.
            let near = self.client.and_then(Ends::statistics);
            let halves = usage.round_trip_us.zip(near);
            usage.round_trip_us = halves.map(|(far, near)| far.saturating_add(near.round_trip_us));
        }
        SessionStatus {
            id: self.session.token.to_string(),
            owner: store.name(&self.session.owner),
            platform: self.session.platform,
            exclusive: self.session.exclusive,
            pid: self.session.pid,
            age: self.age(),
            route: self.session.route,
            usage,
        }
    }
}
