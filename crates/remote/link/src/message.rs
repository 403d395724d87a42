//! What members and the hub say to each other inside TLS.
//!
//! A frame is a 32-bit big-endian length and a postcard encoding. A member sends [`Request`]s and
//! gets one [`Answer`] for each. Once [`Request::Provide`] is granted, the connection carries
//! [`ToProvider`] and [`FromProvider`] instead.

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::address::Address;
use crate::keys::{ProviderId, PublicKey, Token};
use crate::ticket::Role;
use crate::{Refusal, Route};

/// The most bytes in a frame from a client or an admin, or from the hub to a provider.
pub const REQUEST_LIMIT: usize = 16 << 10;
/// The most bytes in a frame from a provider, which describes all its platforms in one.
pub const PROVIDER_LIMIT: usize = 4 << 20;
/// The most bytes in an answer, which may describe every platform of a pool.
pub const ANSWER_LIMIT: usize = 256 << 20;
/// The most sessions that one provider can hold, and the most that can queue for it.
pub const SESSION_LIMIT: u32 = 4096;

/// A set of devices that one driver offers through one API.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// The API, such as `opencl`.
    pub api: String,
    /// The driver's name for the platform.
    pub name: String,
    /// A summary of each device.
    pub devices: Vec<Device>,
    /// Whatever the API's client needs to answer queries without a session. Pools do not read it.
    #[serde(with = "serde_bytes")]
    pub description: Vec<u8>,
}

/// A device, as listings show it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    /// The driver's name for the device.
    pub name: String,
    /// `GPU`, `CPU` and so on.
    pub kind: String,
    /// Its memory in bytes.
    pub memory: u64,
}

/// One platform of one provider.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    /// The provider's name.
    pub provider: String,
    /// The platform's position among the provider's.
    pub index: u32,
    /// The platform.
    pub platform: Platform,
    /// How many sessions use the platform or queue for it.
    pub sessions: u32,
    /// Why a session could not start at once, when the offer was made.
    pub obstacle: Option<Refusal>,
    /// The provider takes direct connections.
    pub direct: bool,
    /// The provider's identity.
    pub provider_id: ProviderId,
}

/// What a member asks of the hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// Which ticket is this? Answered by [`Response::Ticket`].
    Identify,
    /// The platforms that take sessions, the best placed first. Answered by [`Response::Offers`].
    Offers {
        /// Only those of this API.
        api: Option<String>,
        /// The client wants a platform to itself.
        exclusive: bool,
        /// The client is about to choose one, and is not only looking.
        choosing: bool,
    },
    /// Start a session. Answered by [`Response::Opened`].
    Open {
        /// The provider's name.
        provider: String,
        /// Its identity, in case another has taken the name.
        provider_id: ProviderId,
        /// The session.
        terms: Terms,
    },
    /// Providers and their sessions. Answered by [`Response::Status`].
    Status,
    /// Admit a key. Answered by [`Response::Address`], which belongs in the new ticket.
    AddTicket(NewTicket),
    /// Answered by [`Response::Tickets`].
    Tickets,
    /// Revoke the ticket of this name.
    Revoke(String),
    /// Make the named provider refuse new sessions, or take them again.
    Drain(String, bool),
    /// End the session with this label.
    End(String),
    /// Offer platforms for as long as this connection lasts.
    Provide(Registration),
}

impl Request {
    /// The role that may ask this, unless every role may.
    pub fn role(&self) -> Option<Role> {
        match self {
            Self::Identify => None,
            Self::Offers { .. } | Self::Open { .. } | Self::Status => Some(Role::Client),
            Self::Provide(_) => Some(Role::Provider),
            Self::AddTicket(_)
            | Self::Tickets
            | Self::Revoke(_)
            | Self::Drain(..)
            | Self::End(_) => Some(Role::Admin),
        }
    }
}

/// The hub's answer to a request.
pub type Answer = Result<Response, Refusal>;

/// What a granted request returns.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is described by its request")]
pub enum Response {
    Done,
    Ticket(TicketRecord),
    Offers(Vec<Offer>),
    Opened {
        worker_key: PublicKey,
        addresses: Vec<Address>,
    },
    Status(Vec<ProviderStatus>),
    Address(Address),
    Tickets(Vec<TicketRecord>),
}

/// The session that a client asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    /// The client names the session, so that asking twice opens one.
    pub token: Token,
    /// The platform's position among the provider's.
    pub platform: u32,
    /// The key that the client will prove to the worker.
    pub client_key: PublicKey,
    /// No other session may use the platform meanwhile.
    pub exclusive: bool,
    /// Queue for as long as it takes.
    pub wait: bool,
}

/// A ticket that the hub is asked to admit. The secret stays with whoever made it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewTicket {
    /// Its name.
    pub name: String,
    /// Its role.
    pub role: Role,
    /// The key that derives from its secret.
    pub key: PublicKey,
    /// Seconds until it expires.
    pub lifetime: Option<u64>,
}

/// What the hub knows of a ticket. Times are seconds since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TicketRecord {
    /// Its name.
    pub name: String,
    /// Its role.
    pub role: Role,
    /// The key that derives from its secret.
    pub key: PublicKey,
    /// When it was made.
    pub created: u64,
    /// When it stops working.
    pub expires: Option<u64>,
    /// When it was revoked.
    pub revoked: Option<u64>,
}

impl TicketRecord {
    /// Whether the ticket works at the time `now`.
    pub fn check(&self, now: u64) -> Result<(), Refusal> {
        if self.revoked.is_some() {
            Err(Refusal::Revoked(self.name.clone()))
        } else if self.expires.is_some_and(|expires| expires <= now) {
            Err(Refusal::Expired(self.name.clone()))
        } else {
            Ok(())
        }
    }
}

/// All that a hub needs to know of a provider, so that a restarted hub starts from nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registration {
    /// The provider's name.
    pub name: String,
    /// Differs with each start of the provider.
    pub instance: Token,
    /// Where it takes direct connections.
    pub addresses: Vec<Address>,
    /// What it offers.
    pub platforms: Vec<Platform>,
    /// The most sessions that it runs at once.
    pub session_limit: u32,
    /// It takes no new sessions.
    pub draining: bool,
    /// The sessions that it runs.
    pub sessions: Vec<Session>,
    /// Sessions that ended lately, and why.
    pub ended: Vec<(Token, String)>,
}

/// A running session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    /// Its name.
    pub token: Token,
    /// The key of the ticket that opened it.
    pub owner: PublicKey,
    /// The platform's position among the provider's.
    pub platform: u32,
    /// It has the platform to itself.
    pub exclusive: bool,
    /// The worker's process on the provider's machine.
    pub pid: u32,
    /// Its age in seconds when this was sent.
    pub age: u64,
    /// The route of its latest connection.
    pub route: Option<Route>,
}

/// What the hub tells a provider.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToProvider {
    /// Start a session. Answered by [`FromProvider::Opened`] or [`FromProvider::Refused`].
    Open(Order),
    /// Dial the hub, name `call`, and give the connection to the worker of `session`.
    Call {
        /// Names the client's waiting connection.
        call: Token,
        /// The session.
        session: Token,
    },
    /// End this session, or drop it from the queue, for this reason.
    End(Token, String),
    /// Refuse new sessions, or take them again.
    Drain(bool),
    /// Answered by [`FromProvider::Pong`].
    Ping,
    /// The provider's own ticket no longer works.
    Dismissed(Refusal),
}

/// A session that the hub asks a provider to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    /// The session.
    pub terms: Terms,
    /// The key of the client's ticket.
    pub owner: PublicKey,
    /// That ticket's name.
    pub owner_name: String,
    /// When that ticket expires, in seconds from now.
    pub lifetime: Option<u64>,
}

/// What a provider tells the hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FromProvider {
    /// A session has started, and its worker will prove this key.
    Opened(Session, PublicKey),
    /// A session will not start.
    Refused(Token, Refusal),
    /// A session's connections now take this route.
    Routed(Token, Route),
    /// A session has ended, for this reason.
    Ended(Token, String),
    /// Whether it now refuses new sessions.
    Draining(bool),
    /// It is alive, and this is what its sessions use.
    Pong(Vec<(Token, Usage)>),
}

/// What a session uses.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// The round-trip time between client and worker, in microseconds, while they are connected.
    pub round_trip_us: Option<u32>,
    /// The worker's resident memory on the provider's machine, in bytes.
    pub memory: u64,
    /// The bytes of its buffers and other objects on the device, by the worker's own count.
    pub device_memory: u64,
    /// Bytes from the client to the worker.
    pub uploaded: u64,
    /// Bytes from the worker to the client.
    pub downloaded: u64,
}

/// A provider, as `ldgpu status` shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProviderStatus {
    /// Its name.
    pub name: String,
    /// The name of its ticket.
    pub ticket: String,
    /// Where it takes direct connections.
    pub addresses: Vec<Address>,
    /// It takes no new sessions.
    pub draining: bool,
    /// The most sessions that it runs at once.
    pub session_limit: u32,
    /// The devices of each platform.
    pub platforms: Vec<Vec<Device>>,
    /// Its sessions, oldest first.
    pub sessions: Vec<SessionStatus>,
    /// How many sessions queue for it.
    pub queued: usize,
}

/// A session, as `ldgpu status` shows it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionStatus {
    /// Its label, for `ldgpu end` and in logs.
    pub id: String,
    /// The name of the ticket that opened it.
    pub owner: String,
    /// The platform's position among the provider's.
    pub platform: u32,
    /// It has the platform to itself.
    pub exclusive: bool,
    /// The worker's process on the provider's machine.
    pub pid: u32,
    /// Its age in seconds.
    pub age: u64,
    /// The route of its latest connection.
    pub route: Option<Route>,
    /// What it uses.
    pub usage: Usage,
}

/// The frame that carries `message`.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

/// The length of the body that follows `header`, if it is within `limit`.
pub fn body_length(header: [u8; 4], limit: usize) -> io::Result<usize> {
    let length = u32::from_be_bytes(header);
    let within = usize::try_from(length).ok().filter(|&n| n <= limit);
    within.ok_or_else(|| {
        let cause = format!("a message of {length} bytes is over the limit of {limit}");
        io::Error::new(io::ErrorKind::InvalidData, cause)
    })
}

/// The message in the `body` of a frame.
pub fn decode<T: DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "a message is malformed",
        )),
    }
}
