//! The hub's key and its record of tickets, in one file that is replaced whole or not at all.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use ldgpu_link::address::Address;
use ldgpu_link::keys::{PublicKey, Secret};
use ldgpu_link::message::{Answer, NewTicket, Request, Response, TicketRecord};
use ldgpu_link::ticket::{Role, Ticket};
use ldgpu_link::{Refusal, home, text};
use serde::{Deserialize, Serialize};

use crate::Error;

pub(crate) const FORMAT: u32 = 1;
const FILE: &str = "state.json";

/// What the hub calls whoever proves its own key, by reading its folder.
const OWN_NAME: &str = "(hub)";

/// The state of one hub. While it exists, no other process can change that state.
#[derive(Debug)]
pub struct Store {
    state: State,
    positions: HashMap<PublicKey, usize>,
    /// The state's file, and the lock on its folder.
    file: Option<(PathBuf, File)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct State {
    format: u32,
    secret: Secret,
    key: PublicKey,
    advertised: Address,
    local: Address,
    tickets: Vec<TicketRecord>,
}

/// An admin ticket for the hub that keeps its state in `folder`, if one has ever run from there.
pub fn own_ticket(folder: &Path) -> Result<Option<Ticket>, Error> {
    Ok(load(&folder.join(FILE))?.as_ref().map(State::own_ticket))
}

impl Store {
    /// The state in `folder`, if a hub has run from there and none does now.
    pub fn stopped(folder: &Path) -> Result<Option<Self>, Error> {
        let path = folder.join(FILE);
        if !path.exists() {
            return Ok(None);
        }
        let Some(lock) = try_lock(folder)? else {
            return Ok(None);
        };
        Ok(load(&path)?.map(|state| Self::new(state, Some((path, lock)))))
    }

    pub(crate) fn start(
        folder: Option<&Path>,
        advertised: Address,
        local: Address,
    ) -> Result<Self, Error> {
        let file = folder.map(|folder| Ok((folder.join(FILE), wait_for_lock(folder)?)));
        let file = file.transpose()?;
        let saved = file.as_ref().map_or(Ok(None), |(path, _)| load(path))?;
        let (secret, tickets) = match saved {
            Some(state) => (state.secret, state.tickets),
            None => (Secret::generate().map_err(Error::Key)?, Vec::new()),
        };
        let state = State {
            format: FORMAT,
            key: secret.public_key().map_err(Error::Key)?,
            secret,
            advertised,
            local,
            tickets,
        };
        let store = Self::new(state, file);
        store.save(&store.state)?;
        Ok(store)
    }

    fn new(state: State, file: Option<(PathBuf, File)>) -> Self {
        let keys = state.tickets.iter().map(|record| record.key);
        Self {
            positions: keys.zip(0..).collect(),
            state,
            file,
        }
    }

    /// Answers a request about tickets, and no other.
    pub fn answer(&mut self, request: &Request) -> Option<Answer> {
        Some(match request {
            Request::AddTicket(ticket) => self.add(ticket),
            Request::Tickets => Ok(Response::Tickets(self.state.tickets.clone())),
            Request::Revoke(name) => self.revoke(name),
            _ => return None,
        })
    }

    pub(crate) fn own_ticket(&self) -> Ticket {
        self.state.own_ticket()
    }

    pub(crate) fn advertised(&self) -> &Address {
        &self.state.advertised
    }

    /// The ticket that has `key`, if it works now.
    pub(crate) fn check(&self, key: &PublicKey) -> Result<TicketRecord, Refusal> {
        if *key == self.state.key {
            return Ok(TicketRecord {
                name: OWN_NAME.to_owned(),
                role: Role::Admin,
                key: *key,
                created: 0,
                expires: None,
                revoked: None,
            });
        }
        let record = self.record(key).ok_or(Refusal::UnknownTicket)?;
        record.check(now()).map(|()| record.clone())
    }

    /// The name of the ticket that has `key`, whether or not it still works.
    pub(crate) fn name(&self, key: &PublicKey) -> String {
        let unlisted = if *key == self.state.key {
            OWN_NAME
        } else {
            "(unknown)"
        };
        self.record(key)
            .map_or(unlisted, |record| &record.name)
            .to_owned()
    }

    fn record(&self, key: &PublicKey) -> Option<&TicketRecord> {
        self.state.tickets.get(*self.positions.get(key)?)
    }

    pub(crate) fn add(&mut self, ticket: &NewTicket) -> Answer {
        let (name, created) = (ticket.name.clone(), now());
        if !text::is_name(&name) {
            return Err(Refusal::BadName(name));
        }
        let granted = Ok(Response::Address(self.state.advertised.clone()));
        match self.record(&ticket.key) {
            // The first answer was lost, and the request is being repeated.
            Some(known) if (&known.name, known.role) == (&name, ticket.role) => return granted,
            Some(known) => return Err(Refusal::TicketExists(known.name.clone())),
            None => {}
        }
        let clashes = |other: &TicketRecord| other.name == name && other.check(created).is_ok();
        if name == OWN_NAME || self.state.tickets.iter().any(clashes) {
            return Err(Refusal::TicketExists(name));
        }
        let record = TicketRecord {
            name,
            role: ticket.role,
            key: ticket.key,
            created,
            // The clock is read in whole seconds, and a ticket must last no less than was asked.
            expires: ticket
                .lifetime
                .map(|seconds| seconds.saturating_add(created + 1)),
            revoked: None,
        };
        self.change(|tickets| tickets.push(record))?;
        self.positions
            .insert(ticket.key, self.state.tickets.len() - 1);
        granted
    }

    fn revoke(&mut self, name: &str) -> Answer {
        if !self.state.tickets.iter().any(|record| record.name == name) {
            return Err(Refusal::NoSuchTicket(name.to_owned()));
        }
        self.change(|tickets| {
            for record in tickets.iter_mut().filter(|record| record.name == name) {
                record.revoked.get_or_insert_with(now);
            }
        })?;
        Ok(Response::Done)
    }

    /// A change takes effect only once it is on disk.
    fn change(&mut self, edit: impl FnOnce(&mut Vec<TicketRecord>)) -> Result<(), Refusal> {
        let mut state = self.state.clone();
        edit(&mut state.tickets);
        if let Err(error) = self.save(&state) {
            tracing::error!("{error}");
            return Err(Refusal::HubFailed("it cannot save its state".into()));
        }
        self.state = state;
        Ok(())
    }

    fn save(&self, state: &State) -> Result<(), Error> {
        let Some((path, _)) = &self.file else {
            return Ok(());
        };
        let text = serde_json::to_vec_pretty(state).map_err(io::Error::from);
        text.and_then(|text| home::write_private(path, &text))
            .map_err(|error| Error::State(path.clone(), error))
    }
}

impl State {
    fn own_ticket(&self) -> Ticket {
        Ticket {
            hub: self.local.clone(),
            hub_key: self.key,
            role: Role::Admin,
            secret: self.secret.clone(),
        }
    }
}

/// Seconds since 1970.
pub(crate) fn now() -> u64 {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed();
    elapsed.unwrap_or_default().as_secs()
}

fn load(path: &Path) -> Result<Option<State>, Error> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let text = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        outcome => outcome.map_err(|error| Error::State(path.to_owned(), error))?,
    };
    let damaged = |error| Error::Damaged(path.to_owned(), error);
    match serde_json::from_slice(&text).map_err(damaged)? {
        Versioned { format: FORMAT } => serde_json::from_slice(&text).map_err(damaged),
        Versioned { format } => Err(Error::Format(path.to_owned(), format)),
    }
}

/// A `ticket` command holds the lock for a moment when it finds the hub stopped.
fn wait_for_lock(folder: &Path) -> Result<File, Error> {
    for _ in 0..100 {
        match try_lock(folder)? {
            Some(lock) => return Ok(lock),
            None => thread::sleep(Duration::from_millis(20)),
        }
    }
    Err(Error::Running(folder.to_owned()))
}

fn try_lock(folder: &Path) -> Result<Option<File>, Error> {
    let attempt = || {
        home::create_private(folder)?;
        let mut options = File::options();
        let lock = options
            .append(true)
            .create(true)
            .mode(0o600)
            .open(folder.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    };
    attempt().map_err(|error| Error::State(folder.to_owned(), error))
}
