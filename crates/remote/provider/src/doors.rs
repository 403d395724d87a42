//! The two ways in for a client's connection: the provider's own port, and a call from the hub.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use ldgpu_link::address::Address;
use ldgpu_link::keys::Token;
use ldgpu_link::preamble::{Preamble, Progress, Reply};
use ldgpu_link::{Route, lock, socket};
use ldgpu_service::frames::within;
use ldgpu_service::{Lobby, SILENCE, Visitor};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::{Direct, Error, Shared};

/// The port for direct connections. It closes when this is dropped.
pub(crate) struct Door {
    pub(crate) advertised: Address,
    bound: SocketAddr,
    task: JoinHandle<()>,
}

impl Door {
    /// Makes sure that `door` is open, now that the hub is reached from the address `local`.
    pub(crate) async fn open(
        door: &mut Option<Self>,
        shared: &Arc<Shared>,
        direct: &Direct,
        local: IpAddr,
    ) -> Result<(), Error> {
        let serves = |door: &Self| direct.listen.is_some() || door.bound.ip() == local;
        let mut open = match door.take().filter(serves) {
            Some(open) => open,
            None => {
                let port = direct.advertise.as_ref().map_or(0, Address::port);
                let default = || SocketAddr::new(local, port).into();
                Self::listen(shared, direct.listen.clone().unwrap_or_else(default)).await?
            }
        };
        let port = open.bound.port();
        open.advertised = match direct.advertise.clone() {
            Some(given) if given.port() == 0 => given.with_port(port),
            Some(given) => given,
            None if open.bound.ip().is_unspecified() => SocketAddr::new(local, port).into(),
            None => open.bound.into(),
        };
        *door = Some(open);
        Ok(())
    }

    async fn listen(shared: &Arc<Shared>, address: Address) -> Result<Self, Error> {
        let failed = |error| Error::Listen(address.clone(), error);
        let listener = ldgpu_service::listen(&address).await.map_err(failed)?;
        let bound = listener.local_addr().map_err(failed)?;
        let (shared, mut lobby) = (shared.clone(), Lobby::new(listener));
        let task = tokio::spawn(async move {
            loop {
                let visitor = lobby.accept().await;
                tokio::spawn(greet(shared.clone(), visitor));
            }
        });
        Ok(Self {
            advertised: bound.into(),
            bound,
            task,
        })
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn greet(shared: Arc<Shared>, mut visitor: Visitor) {
    let token = match visitor.preamble().await {
        None => return,
        Some(Preamble::Session(provider, token)) if provider == shared.id => token,
        Some(_) => return visitor.turn_away(&Reply::Absent).await,
    };
    let gone = lock(&shared.sessions).gone(&shared, token);
    if let Some(reason) = gone {
        return visitor.turn_away(&Reply::Gone(reason)).await;
    }
    if visitor
        .socket
        .write_all(&Reply::Accepted.encode())
        .await
        .is_ok()
    {
        lock(&shared.sessions).deliver(token, &visitor.socket, Route::Direct);
    }
}

/// Dials the hub, which joins this connection to the client's.
pub(crate) async fn answer(shared: Arc<Shared>, hub: SocketAddr, call: Token, session: Token) {
    let dial = async {
        let mut socket = TcpStream::connect(hub).await?;
        announce(&mut socket, Preamble::Answer(call))
            .await
            .map(|()| socket)
    };
    match within(SILENCE, dial).await {
        Ok(socket) => lock(&shared.sessions).deliver(session, &socket, Route::Relay),
        Err(error) => tracing::debug!(%session, "cannot answer the hub's call: {error}"),
    }
}

/// Tells the hub what a new connection is for, and reads its consent and nothing after that.
pub(crate) async fn announce(socket: &mut TcpStream, preamble: Preamble) -> io::Result<()> {
    socket::tune(&*socket)?;
    socket.write_all(&preamble.encode()).await?;
    let mut received = Vec::new();
    loop {
        match Reply::decode(&received)? {
            Progress::Done(reply) => return reply.admit(),
            Progress::Needs(more) => {
                if socket.take(more as u64).read_buf(&mut received).await? == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
        }
    }
}
