//! What can go wrong between a member and its hub. Each error is a sentence and a next step.

use std::io;

use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::preamble::{Mismatch, ReplyError};
use crate::text::{NAME_LIMIT, printable};
use crate::ticket::{Role, TicketError};

/// Why a pool could not be used.
#[derive(Debug, thiserror::Error)]
pub enum PoolError {
    /// No client ticket is given or saved.
    #[error(
        "there is no client ticket on this machine\nhint: run `ldgpu ticket new NAME --role client` on the hub's machine, then `ldgpu join TICKET` here"
    )]
    NoTicket,
    /// No ticket of another role is given or saved.
    #[error(
        "there is no {0} ticket on this machine\nhint: run `ldgpu ticket new NAME --role {0}` on the hub's machine, then `ldgpu join TICKET` here"
    )]
    NoTicketFor(Role),
    /// The named place cannot be read.
    #[error(
        "cannot read a ticket from {0}: {1}\nhint: check the path and its permissions, or save a ticket with `ldgpu join`"
    )]
    UnreadableTicket(String, io::Error),
    /// The named place holds something else.
    #[error(
        "the ticket in {0} is not valid: {1}\nhint: copy the whole line that `ldgpu ticket new` printed"
    )]
    BadTicket(String, TicketError),
    /// A variable holds nonsense.
    #[error("{name} cannot be {value:?}\nhint: set it to {expected}")]
    BadSetting {
        /// The variable.
        name: &'static str,
        /// What it holds.
        value: String,
        /// What it should hold.
        expected: &'static str,
    },
    /// The hub did not answer.
    #[error(
        "cannot reach the hub at {0}: {1}\nhint: check that `ldgpu hub` runs there and its port is open; LDGPU_HUB=HOST:PORT names another way to it"
    )]
    Unreachable(Address, io::Error),
    /// Something else answered.
    #[error(
        "what answers at {0} is not an ldgpu hub\nhint: check the port; LDGPU_HUB=HOST:PORT names another"
    )]
    NotAHub(Address),
    /// A hub with another key answered.
    #[error(
        "the hub at {0} is not the one that made this ticket\nhint: check the address, or get a ticket from this hub with `ldgpu ticket new`"
    )]
    WrongHub(Address),
    /// The hub runs another protocol.
    #[error("the hub at {0} {1}\nhint: install the same release of ldgpu on both machines")]
    Version(Address, Mismatch),
    /// The hub or a provider said no.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Only the direct route is allowed, and the named provider has none.
    #[error(
        "provider {0} takes no direct connections\nhint: use `--route auto`, or start the provider without `--no-direct`"
    )]
    NoDirectRoute(String),
    /// This machine could not make a key.
    #[error("cannot make a key: {0}\nhint: check that this process may call getrandom")]
    Key(io::Error),
}

impl PoolError {
    /// Explains a failure to talk to the hub at `hub`.
    pub fn from_io(hub: &Address, error: io::Error) -> Self {
        let hub = hub.clone();
        let cause = error.get_ref();
        if let Some(rustls::Error::InvalidCertificate(_)) = cause.and_then(|e| e.downcast_ref()) {
            return Self::WrongHub(hub);
        }
        match cause.and_then(|cause| cause.downcast_ref()) {
            Some(ReplyError::Foreign) => Self::NotAHub(hub),
            Some(ReplyError::Version(mismatch)) => Self::Version(hub, *mismatch),
            None if error.kind() == io::ErrorKind::UnexpectedEof => {
                let closed = io::Error::new(error.kind(), "the connection was closed");
                Self::Unreachable(hub, closed)
            }
            None => Self::Unreachable(hub, error),
        }
    }
}

/// Why the hub, or a provider through it, turned a request down.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The hub has no record of the key.
    #[error(
        "the hub does not know this ticket\nhint: get another with `ldgpu ticket new` on the hub's machine"
    )]
    UnknownTicket,
    /// The named ticket was revoked.
    #[error("ticket {} was revoked\nhint: get another with `ldgpu ticket new` on the hub's machine", printable(.0))]
    Revoked(String),
    /// The named ticket is past its time.
    #[error("ticket {} has expired\nhint: get another with `ldgpu ticket new` on the hub's machine", printable(.0))]
    Expired(String),
    /// The ticket is for something else.
    #[error(
        "this needs a ticket with the {needed} role, and the one in use has the {held} role\nhint: get one with `ldgpu ticket new NAME --role {needed}`"
    )]
    WrongRole {
        /// The ticket's role.
        held: Role,
        /// The role that the request needs.
        needed: Role,
    },
    /// The text cannot be a name.
    #[error(
        "{0:?} cannot be a name\nhint: use 1 to {NAME_LIMIT} visible characters, with no space at either end"
    )]
    BadName(String),
    /// A valid ticket has this name.
    #[error("there is already a ticket named {}\nhint: choose another name, or revoke that ticket first", printable(.0))]
    TicketExists(String),
    /// No ticket has this name.
    #[error("there is no ticket named {}\nhint: `ldgpu ticket list` shows them all", printable(.0))]
    NoSuchTicket(String),
    /// A connected provider has this name.
    #[error("the pool already has a provider named {}\nhint: choose another name with `--name`", printable(.0))]
    ProviderExists(String),
    /// The named provider is not connected.
    #[error("the pool has no provider named {}\nhint: `ldgpu status` shows those that are connected", printable(.0))]
    NoSuchProvider(String),
    /// No session has this label.
    #[error("there is no session {}\nhint: `ldgpu status` shows them all", printable(.0))]
    NoSuchSession(String),
    /// The named provider takes no new sessions.
    #[error("provider {} is draining and takes no new sessions\nhint: `ldgpu devices` shows the others", printable(.0))]
    Draining(String),
    /// The named provider is at its cap.
    #[error("provider {} is at its limit of {} sessions\nhint: queue with `ldgpu run --wait`, or choose another from `ldgpu devices`", printable(.0), .1)]
    Full(String, u32),
    /// The platform cannot be shared, and is in use.
    #[error("the platform on provider {} is in use and cannot be shared\nhint: queue with `ldgpu run --wait`, or choose another from `ldgpu devices`", printable(.0))]
    InUse(String),
    /// The named provider could not do it, for the given reason.
    #[error("provider {} could not open a session: {}\nhint: see that provider's log", printable(.0), printable(.1))]
    ProviderFailed(String, String),
    /// The hub could not do it, or will not.
    #[error("the hub could not do that: {}\nhint: see the hub's log", printable(.0))]
    HubFailed(String),
}

impl Refusal {
    /// The sentence without its hint.
    pub fn sentence(&self) -> String {
        let text = self.to_string();
        text.lines().next().unwrap_or_default().to_owned()
    }
}
