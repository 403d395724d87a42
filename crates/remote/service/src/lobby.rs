//! Where connections wait until they have shown who they are.
//!
//! Seats are limited in number and in time. When all are taken the longest waiter loses its own,
//! so that idle connections cannot keep members out.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ldgpu_link::address::Address;
use ldgpu_link::lock;
use ldgpu_link::preamble::{self, GREETING, Preamble, Reply};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use crate::frames::within;

/// The most connections to one port that may be unauthenticated at once.
pub const LOBBY_LIMIT: usize = 2048;

/// How long a connection may stay unauthenticated.
const STAY: Duration = Duration::from_secs(10);

/// Listens at `address`, with room for a crowd that arrives at once.
pub async fn listen(address: &Address) -> io::Result<TcpListener> {
    let found = tokio::net::lookup_host(address.parts()).await?;
    let address = found.min_by_key(SocketAddr::is_ipv6);
    let address = address.ok_or_else(|| io::Error::other("the name has no address"))?;
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// A listening port and its unauthenticated connections.
#[derive(Debug)]
pub struct Lobby {
    listener: TcpListener,
    seats: Arc<Mutex<Seats>>,
    arrivals: u64,
}

/// Dropping a sender evicts its seat's holder.
type Seats = BTreeMap<u64, watch::Sender<()>>;

/// A new connection.
#[derive(Debug)]
pub struct Visitor {
    /// The connection.
    pub socket: TcpStream,
    /// To be dropped once the connection is authenticated.
    pub seat: Seat,
}

/// One connection's place in the lobby.
#[derive(Debug)]
pub struct Seat {
    number: u64,
    seats: Arc<Mutex<Seats>>,
    evicted: watch::Receiver<()>,
    until: Instant,
}

impl Lobby {
    /// Guards `listener`.
    pub fn new(listener: TcpListener) -> Self {
        Self {
            listener,
            seats: Arc::default(),
            arrivals: 0,
        }
    }

    /// Waits for the next connection.
    pub async fn accept(&mut self) -> Visitor {
        loop {
            match self.listener.accept().await {
                Ok((socket, _)) if ldgpu_link::socket::tune(&socket).is_ok() => {
                    let seat = self.seat();
                    return Visitor { socket, seat };
                }
                Ok(_) => {}
                // Descriptors have run out, which a lower limit on them can bring about early.
                Err(_) if lock(&self.seats).pop_first().is_some() => {
                    sleep(Duration::from_millis(1)).await;
                }
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_millis(500)).await;
                }
            }
        }
    }

    fn seat(&mut self) -> Seat {
        self.arrivals += 1;
        let (sender, evicted) = watch::channel(());
        let mut seats = lock(&self.seats);
        seats.insert(self.arrivals, sender);
        if seats.len() > LOBBY_LIMIT {
            seats.pop_first();
        }
        Seat {
            number: self.arrivals,
            seats: self.seats.clone(),
            evicted,
            until: Instant::now() + STAY,
        }
    }
}

impl Visitor {
    /// Reads the preamble and not a byte more. A connection that has none is told why it is closed.
    pub async fn preamble(&mut self) -> Option<Preamble> {
        let read = async {
            let mut greeting = [0; GREETING];
            self.socket.read_exact(&mut greeting).await?;
            preamble::check_greeting(&greeting)?;
            let mut body = [0; Preamble::BODY];
            self.socket.read_exact(&mut body).await?;
            Preamble::decode(&body).ok_or_else(|| preamble::ReplyError::Foreign.into())
        };
        let error = match self.seat.hold(read).await {
            Ok(preamble) => return Some(preamble),
            Err(error) => error,
        };
        tracing::debug!("closing a connection: {error}");
        // The reply starts with this side's version, which is what another release needs to see.
        let reply = Reply::Busy(error.to_string());
        let _ = self.socket.try_write(&reply.encode());
        let _ = self.seat.hold(linger(&mut self.socket)).await;
        None
    }

    /// Sends a reply after which the connection closes.
    pub async fn turn_away(mut self, reply: &Reply) {
        let _ = self.seat.hold(turn_away(&mut self.socket, reply)).await;
    }
}

/// Sends `reply` and waits briefly for the caller to hang up.
pub async fn turn_away(socket: &mut TcpStream, reply: &Reply) -> io::Result<()> {
    socket.write_all(&reply.encode()).await?;
    linger(socket).await
}

/// Closing a socket with unread bytes resets it, and the reset can overtake the reply.
async fn linger(socket: &mut TcpStream) -> io::Result<()> {
    socket.shutdown().await?;
    let (mut unread, mut nowhere) = (socket.take(64 << 10), tokio::io::sink());
    let discard = tokio::io::copy(&mut unread, &mut nowhere);
    within(Duration::from_secs(1), discard).await.map(drop)
}

impl Seat {
    /// The outcome of `work`, unless the seat is lost first.
    pub async fn hold<T>(&mut self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            _ = self.evicted.changed() => Err(io::Error::other(format!(
                "it has too many unauthenticated connections (the limit is {LOBBY_LIMIT})"
            ))),
            () = sleep_until(self.until) => Err(io::Error::other(format!(
                "the connection was not authenticated within {} seconds", STAY.as_secs()
            ))),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        lock(&self.seats).remove(&self.number);
    }
}
