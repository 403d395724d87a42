//! `HOST:PORT` as people type it.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::mpsc;
use std::time::Instant;
use std::{fmt, io, thread};

use serde::{Deserialize, Serialize};

/// The hub's port, unless another is given.
pub const DEFAULT_PORT: u16 = 52428;

/// A host name or IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    host: String,
    port: u16,
}

/// Text that is not `HOST`, `HOST:PORT` or `[IPV6]:PORT`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0:?} is not HOST:PORT")]
pub struct BadAddress(String);

impl Address {
    /// The same host at another port.
    pub fn with_port(self, port: u16) -> Self {
        Self { port, ..self }
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The host, unless it is a name.
    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// The host and port in the form that the standard library and tokio resolve.
    pub fn parts(&self) -> (&str, u16) {
        (&self.host, self.port)
    }

    /// Looks the host up, giving up at `deadline`.
    pub(crate) fn resolve(&self, deadline: Instant) -> io::Result<Vec<SocketAddr>> {
        if let Some(ip) = self.ip() {
            return Ok(vec![SocketAddr::new(ip, self.port)]);
        }
        // The system's resolver takes no time limit, so it gets a thread that ends when it answers.
        let (sender, receiver) = mpsc::sync_channel(1);
        let address = self.clone();
        thread::Builder::new()
            .name("ldgpu-resolve".into())
            .spawn(move || sender.send(address.parts().to_socket_addrs().map(Vec::from_iter)))?;
        receiver
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "the name lookup timed out"))?
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_canonical().to_string(),
            port: address.port(),
        }
    }
}

impl FromStr for Address {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let text = text.trim();
        let bad = || BadAddress(text.to_owned());
        if let Ok(address) = text.parse::<SocketAddr>() {
            return Ok(address.into());
        }
        if let Ok(ip) = text.trim_matches(['[', ']']).parse() {
            return Ok(SocketAddr::new(ip, DEFAULT_PORT).into());
        }
        let (host, port) = match text.split_once(':') {
            Some((host, port)) => (host, port.parse().map_err(|_| bad())?),
            None => (text, DEFAULT_PORT),
        };
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if !(1..=253).contains(&host.len()) || !host.chars().all(allowed) {
            return Err(bad());
        }
        let host = host.to_owned();
        Ok(Self { host, port })
    }
}

impl TryFrom<String> for Address {
    type Error = BadAddress;

    fn try_from(text: String) -> Result<Self, BadAddress> {
        text.parse()
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip() {
            Some(ip) => SocketAddr::new(ip, self.port).fmt(f),
            None => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_type() {
        for (typed, meant) in [
            ("hub.example", "hub.example:52428"),
            (" hub:7\r\n", "hub:7"),
            ("127.0.0.1", "127.0.0.1:52428"),
            ("::1", "[::1]:52428"),
            ("[::1]", "[::1]:52428"),
            ("[::1]:0", "[::1]:0"),
        ] {
            assert_eq!(typed.parse::<Address>().unwrap().to_string(), meant);
        }
        for bad in ["", ":7", "hub:", "hub:65536", "a b:7", "http://hub:7"] {
            assert!(bad.parse::<Address>().is_err(), "{bad:?}");
        }
    }
}
