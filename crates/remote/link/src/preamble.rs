//! The few clear bytes that start every connection, ahead of TLS, and the reply to them.
//!
//! Both begin with the same name and version in every release, so that a mismatch can be named.
//! The caller does not wait for the reply before it starts its TLS handshake.

use std::io;

use crate::keys::{ProviderId, Token};
use crate::text::printable;

/// The version of the preamble, the hub's messages and the handover to workers.
pub const VERSION: u16 = 1;

const MAGIC: [u8; 6] = *b"ldgpu\0";

/// The length of the name and version.
pub const GREETING: usize = 8;

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preamble {
    /// Requests to the hub.
    Control,
    /// A client wants its worker: from the provider itself, or relayed by the hub.
    Session(ProviderId, Token),
    /// A client asks the hub whether its session lives, and wants no relay.
    Inquiry(ProviderId, Token),
    /// A provider answers the hub's call for one relayed connection.
    Answer(Token),
}

impl Preamble {
    /// The length of what follows the greeting.
    pub const BODY: usize = 33;

    /// The greeting and the body.
    pub fn encode(self) -> Vec<u8> {
        let (kind, provider, token) = match self {
            Self::Control => (0, ProviderId::default(), Token::default()),
            Self::Session(provider, token) => (1, provider, token),
            Self::Inquiry(provider, token) => (2, provider, token),
            Self::Answer(token) => (3, ProviderId::default(), token),
        };
        [&greeting()[..], &[kind], &provider.0, &token.0].concat()
    }

    /// Reads a body.
    pub fn decode(body: &[u8; Self::BODY]) -> Option<Self> {
        let [kind, rest @ ..] = body;
        let provider = ProviderId(*rest.first_chunk()?);
        let token = Token(*rest.last_chunk()?);
        match kind {
            0 => Some(Self::Control),
            1 => Some(Self::Session(provider, token)),
            2 => Some(Self::Inquiry(provider, token)),
            3 => Some(Self::Answer(token)),
            _ => None,
        }
    }
}

/// The answer to a preamble. After any but `Accepted`, the connection closes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    /// TLS follows; or, to an inquiry, the session lives.
    Accepted,
    /// The session has ended, for this reason.
    Gone(String),
    /// The provider is not connected to this hub, or is not the one at this address.
    Absent,
    /// Not now, for this reason.
    Busy(String),
}

impl Reply {
    /// The length of the greeting, the kind and the reason's length.
    const HEAD: usize = GREETING + 3;
    const REASON_LIMIT: usize = 1024;

    /// The whole reply.
    pub fn encode(&self) -> Vec<u8> {
        let (kind, reason) = match self {
            Self::Accepted => (0, ""),
            Self::Gone(reason) => (1, reason.as_str()),
            Self::Absent => (2, ""),
            Self::Busy(reason) => (3, reason.as_str()),
        };
        let reason = &reason[..reason.floor_char_boundary(Self::REASON_LIMIT)];
        let length = u16::try_from(reason.len()).unwrap_or_default();
        let parts: [&[u8]; 4] = [
            &greeting(),
            &[kind],
            &length.to_be_bytes(),
            reason.as_bytes(),
        ];
        parts.concat()
    }

    /// Reads a reply from the bytes `received` so far. The caller reads no more than it is asked
    /// to, so that the TLS records after the reply stay in the socket.
    pub fn decode(received: &[u8]) -> Result<Progress, ReplyError> {
        let Some((greeting, rest)) = received.split_first_chunk() else {
            return Ok(Progress::Needs(Self::HEAD - received.len()));
        };
        check_greeting(greeting)?;
        let Some((&[kind, high, low], reason)) = rest.split_first_chunk() else {
            return Ok(Progress::Needs(Self::HEAD - received.len()));
        };
        let length = usize::from(u16::from_be_bytes([high, low]));
        if length > Self::REASON_LIMIT {
            return Err(ReplyError::Foreign);
        }
        if reason.len() < length {
            return Ok(Progress::Needs(length - reason.len()));
        }
        let reason = printable(&String::from_utf8_lossy(reason));
        Ok(Progress::Done(match kind {
            0 => Self::Accepted,
            1 => Self::Gone(reason),
            2 => Self::Absent,
            3 => Self::Busy(reason),
            _ => return Err(ReplyError::Foreign),
        }))
    }

    /// Turns the reply to [`Preamble::Control`] into an error, unless TLS follows.
    pub fn admit(self) -> io::Result<()> {
        match self {
            Self::Accepted => Ok(()),
            Self::Busy(reason) => Err(io::Error::other(reason)),
            Self::Gone(_) | Self::Absent => Err(ReplyError::Foreign.into()),
        }
    }
}

/// How far a reply has been read.
#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    /// At least this many more bytes belong to it.
    Needs(usize),
    /// It is whole.
    Done(Reply),
}

/// Why the other side cannot be understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplyError {
    /// It is not ldgpu.
    #[error("it does not speak ldgpu's protocol")]
    Foreign,
    /// It is another release.
    #[error("it {0}")]
    Version(Mismatch),
}

impl From<ReplyError> for io::Error {
    fn from(error: ReplyError) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// The other side's version, which is not ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("speaks version {0} of the pool protocol, and this ldgpu speaks version {VERSION}")]
pub struct Mismatch(pub u16);

/// Checks the name and the version.
pub fn check_greeting(greeting: &[u8; GREETING]) -> Result<(), ReplyError> {
    let [magic @ .., high, low] = *greeting;
    match u16::from_be_bytes([high, low]) {
        _ if magic != MAGIC => Err(ReplyError::Foreign),
        VERSION => Ok(()),
        other => Err(ReplyError::Version(Mismatch(other))),
    }
}

pub(crate) fn greeting() -> [u8; GREETING] {
    let [a, b, c, d, e, f] = MAGIC;
    let [high, low] = VERSION.to_be_bytes();
    [a, b, c, d, e, f, high, low]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_never_asks_for_bytes_beyond_its_end() {
        for reply in [Reply::Accepted, Reply::Absent, Reply::Gone("é".into())] {
            let bytes = reply.encode();
            for cut in 0..bytes.len() {
                let Ok(Progress::Needs(more)) = Reply::decode(&bytes[..cut]) else {
                    panic!("{reply:?} was decoded from {cut} bytes");
                };
                assert!((1..=bytes.len() - cut).contains(&more));
            }
            assert_eq!(Reply::decode(&bytes), Ok(Progress::Done(reply)));
        }
    }

    #[test]
    fn a_long_reason_is_cut_between_characters() {
        let bytes = Reply::Busy("显".repeat(1000)).encode();
        let expected = Reply::Busy("显".repeat(341));
        assert_eq!(Reply::decode(&bytes), Ok(Progress::Done(expected)));
    }
}
