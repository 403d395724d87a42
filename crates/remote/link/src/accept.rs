//! A worker's side of a session. It opens no socket: its provider passes it every connection.

use std::fs::File;
use std::io;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rustix::net::{SocketType, sockopt};
use rustls::{ServerConfig, ServerConnection};

use crate::handover::{self, Parcel};
use crate::{Connection, Route, tls};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Receives a session's connections from the provider that started this process.
#[derive(Debug)]
pub struct Acceptor {
    socket: OwnedFd,
    config: OnceLock<Arc<ServerConfig>>,
    gauge: OnceLock<File>,
}

/// A connection that named the session's token, and has not yet proved the client's key.
#[derive(Debug)]
pub struct Incoming {
    socket: TcpStream,
    route: Route,
    config: Arc<ServerConfig>,
}

impl Acceptor {
    /// Takes over the socket on standard input, and leaves `/dev/null` there, so that programs
    /// started by a driver do not inherit it.
    pub fn inherited() -> io::Result<Self> {
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        if sockopt::socket_type(&socket) != Ok(SocketType::SEQPACKET) {
            let cause = "a worker cannot be started by hand\nhint: `ldgpu provide` starts workers";
            return Err(io::Error::other(cause));
        }
        rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
        let (config, gauge) = Default::default();
        Ok(Self {
            socket,
            config,
            gauge,
        })
    }

    /// Tells the provider how many bytes of device memory the session holds.
    pub fn report_device_memory(&self, bytes: u64) {
        if let Some(gauge) = self.gauge.get() {
            let _ = gauge.write_all_at(&bytes.to_le_bytes(), 0);
        }
    }

    /// Waits for the next connection. `None` means that the provider has gone, or has ended the
    /// session, and that the worker must exit.
    pub fn accept(&self) -> io::Result<Option<Incoming>> {
        while let Some(parcel) = handover::receive(&self.socket)? {
            match (parcel, self.config.get()) {
                ((Parcel::Keys { worker, client }, Some(gauge)), None) => {
                    self.gauge.get_or_init(|| gauge.into());
                    let config = tls::server(&worker, Some(client))?;
                    self.config.get_or_init(|| config);
                }
                ((Parcel::Connection(route), Some(socket)), Some(config)) => {
                    return Ok(Some(Incoming {
                        socket: socket.into(),
                        route,
                        config: config.clone(),
                    }));
                }
                // The kernel drops the descriptor when this process has too many. The client dials again.
                ((Parcel::Connection(_), None), Some(_)) => {}
                _ => return Err(io::Error::other("the provider spoke out of turn")),
            }
        }
        Ok(None)
    }
}

impl Incoming {
    /// Runs mutual TLS, for at most 10 seconds. A failure is no harm to the session: clients
    /// abandon the losers of a race.
    pub fn handshake(self) -> io::Result<Connection> {
        let tls = ServerConnection::new(self.config).map_err(io::Error::other)?;
        self.socket.set_nonblocking(true)?;
        Connection::establish(self.socket, tls.into(), self.route, HANDSHAKE_TIMEOUT)
    }
}
