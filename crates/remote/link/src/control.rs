//! A member's blocking connection to its hub: three round trips to the first answer, then one each.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use crate::address::Address;
use crate::message::{self, ANSWER_LIMIT, Answer, Request, Response};
use crate::preamble::{Preamble, Progress, Reply};
use crate::socket::{self, Timed};
use crate::ticket::{Role, Ticket};
use crate::{PoolError, Refusal, tls};

/// How long a command waits for a hub before it says so.
pub const PATIENCE: Duration = Duration::from_millis(2500);

const CUTS: [io::ErrorKind; 3] = [
    io::ErrorKind::BrokenPipe,
    io::ErrorKind::ConnectionReset,
    io::ErrorKind::UnexpectedEof,
];

/// An authenticated connection to a hub.
#[derive(Debug)]
pub struct Control {
    hub: Address,
    socket: TcpStream,
    tls: rustls::Connection,
}

impl Control {
    /// Connects to the hub of `ticket`, which must prove its key by `deadline`.
    pub fn connect(ticket: &Ticket, deadline: Instant) -> Result<Self, PoolError> {
        let config = tls::client(&ticket.secret, ticket.hub_key).map_err(PoolError::Key)?;
        let connect = || {
            let socket = socket::connect_any(&ticket.hub.resolve(deadline)?, deadline)?;
            let mut timed = Timed(&socket, deadline);
            let (mut tls, flight) = tls::start(&config, Preamble::Control)?;
            timed.write_all(&flight)?;
            read_reply(&mut timed, &mut Vec::new())?.admit()?;
            tls::finish(&mut tls, &mut timed)?;
            let hub = ticket.hub.clone();
            Ok(Self { hub, socket, tls })
        };
        connect().map_err(|error| PoolError::from_io(&ticket.hub, error))
    }

    /// Connects and asks one thing, within [`PATIENCE`] for each.
    pub fn ask_once(ticket: &Ticket, request: &Request) -> Result<Response, PoolError> {
        let soon = || socket::deadline(PATIENCE);
        Ok(Self::connect_and_ask(ticket, request, soon(), soon)?.1)
    }

    /// Starts over if the connection is cut, unless the hub might then do something twice.
    /// `answer_by` is asked once the hub has been reached.
    pub(crate) fn connect_and_ask(
        ticket: &Ticket,
        request: &Request,
        connect_by: Instant,
        answer_by: impl Fn() -> Instant,
    ) -> Result<(Self, Response), PoolError> {
        let attempt = || {
            let mut control = Self::connect(ticket, connect_by)?;
            let response = control.ask(request, answer_by())?;
            Ok((control, response))
        };
        let repeats = if request.role() == Some(Role::Admin) {
            0
        } else {
            5
        };
        for _ in 0..repeats {
            match attempt() {
                Err(PoolError::Unreachable(_, cause))
                    if CUTS.contains(&cause.kind()) && Instant::now() < connect_by => {}
                outcome => return outcome,
            }
        }
        attempt()
    }

    /// Sends `request` and waits for its answer until `deadline`.
    pub fn ask(&mut self, request: &Request, deadline: Instant) -> Result<Response, PoolError> {
        let answer = message::encode(request).and_then(|frame| self.exchange(&frame, deadline));
        Ok(answer.map_err(|error| PoolError::from_io(&self.hub, error))??)
    }

    /// Sends the bytes of `frame` as they are, and reads one answer.
    pub fn exchange(&mut self, frame: &[u8], deadline: Instant) -> io::Result<Answer> {
        let mut records = Vec::new();
        self.tls.set_buffer_limit(None);
        self.tls.writer().write_all(frame)?;
        tls::drain(&mut self.tls, &mut records)?;
        Timed(&self.socket, deadline).write_all(&records)?;
        let header = self.receive(4, deadline)?;
        let header = header.try_into().unwrap_or_default();
        let length = message::body_length(header, ANSWER_LIMIT)?;
        message::decode(&self.receive(length, deadline)?)
    }

    /// The address at which the hub answered.
    pub(crate) fn peer(&self) -> Option<SocketAddr> {
        self.socket.peer_addr().ok()
    }

    fn receive(&mut self, length: usize, deadline: Instant) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        loop {
            let missing = (length - bytes.len()) as u64;
            match self.tls.reader().take(missing).read_to_end(&mut bytes) {
                Ok(_) if bytes.len() == length => return Ok(bytes),
                Ok(_) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.tls.read_tls(&mut Timed(&self.socket, deadline))?;
                    self.tls.process_new_packets().map_err(io::Error::other)?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

/// The error for a response that belongs to another kind of request.
pub fn unexpected() -> PoolError {
    Refusal::HubFailed("it answered another question".into()).into()
}

/// Reads the rest of a reply, of which `received` has come. After `WouldBlock` it can be called again.
pub(crate) fn read_reply(socket: &mut impl Read, received: &mut Vec<u8>) -> io::Result<Reply> {
    loop {
        match Reply::decode(received)? {
            Progress::Done(reply) => return Ok(reply),
            Progress::Needs(more) => {
                if socket.take(more as u64).read_to_end(received)? == 0 {
                    let cause = "the connection was closed";
                    return Err(io::Error::new(io::ErrorKind::UnexpectedEof, cause));
                }
            }
        }
    }
}
