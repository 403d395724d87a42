//! What this crate hands to the two ends of a session.

use std::net::TcpStream;

/// One TCP connection between a client and its worker, with mutual TLS established end to end.
///
/// The socket is blocking, has no timeouts, and has `TCP_NODELAY` and keepalive set.
#[derive(Debug)]
pub struct Connection {
    /// Carries the TLS records.
    pub socket: TcpStream,
    /// The state of TLS after the handshake. It may already hold plaintext.
    pub tls: rustls::Connection,
    /// How the connection travels.
    pub route: Route,
}

/// The path that a connection takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Straight to the provider.
    Direct,
    /// Through the hub, which sees only ciphertext.
    Relay,
}

/// Why a client got no connection to its worker. Each variant holds a sentence for the user.
#[derive(Clone, Debug)]
pub enum DialError {
    /// The worker is known to be gone, so trying again is pointless.
    Gone(String),
    /// Nobody answered; a later attempt may succeed.
    Unreachable(String),
}
