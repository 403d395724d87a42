//! What this crate hands to the two ends of a session.

use std::net::TcpStream;
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::socket::{self, Timed};

/// One TCP connection between a client and its worker, with mutual TLS established end to end.
///
/// The socket is blocking, has no timeouts, and has `TCP_NODELAY` and keepalive set.
#[derive(Debug)]
pub struct Connection {
    /// Carries the TLS records. Its `write_vectored`, which rustls's `write_tls` calls, can raise
    /// `SIGPIPE`; its `write` cannot.
    pub socket: TcpStream,
    /// The state of TLS after the handshake. Nothing beyond the handshake has been read.
    pub tls: rustls::Connection,
    /// How the connection travels.
    pub route: Route,
}

impl Connection {
    /// Completes the handshake on a non-blocking `socket`, and makes it blocking.
    pub(crate) fn establish(
        socket: TcpStream,
        mut tls: rustls::Connection,
        route: Route,
        timeout: Duration,
    ) -> io::Result<Self> {
        crate::tls::finish(&mut tls, &mut Timed(&socket, socket::deadline(timeout)))?;
        socket.set_nonblocking(false)?;
        Ok(Self { socket, tls, route })
    }
}

/// The path that a connection takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    /// Straight to the provider.
    Direct,
    /// Through the hub, which sees only ciphertext.
    Relay,
}

impl Route {
    /// The route's name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Relay => "relay",
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Why a client got no connection to its worker. Each variant holds a sentence for the user.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DialError {
    /// The worker is known to be gone, so trying again is pointless.
    #[error("{0}")]
    Gone(String),
    /// Nobody answered; a later attempt may succeed.
    #[error("{0}")]
    Unreachable(String),
}
