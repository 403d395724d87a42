//! TCP sockets with deadlines, set up the same way at every member.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};

/// Sends small writes at once, and fails an idle connection five seconds after its peer's kernel
/// falls silent. A peer that is only stopped, or is not reading, is never judged dead.
pub fn tune(socket: impl AsFd) -> io::Result<()> {
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(2))?;
    sockopt::set_tcp_keepintvl(&socket, Duration::from_secs(1))?;
    sockopt::set_tcp_keepcnt(&socket, 3)?;
    Ok(sockopt::set_socket_keepalive(&socket, true)?)
}

/// A non-blocking socket that has begun to connect. It turns writable when that is settled.
pub(crate) fn begin_connect(address: SocketAddr) -> io::Result<TcpStream> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::INET,
        SocketAddr::V6(_) => AddressFamily::INET6,
    };
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    tune(&socket)?;
    match rustix::net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
        Err(error) => Err(error.into()),
    }
}

/// Connects to all `addresses` at once, and returns the first to answer, non-blocking.
pub(crate) fn connect_any(addresses: &[SocketAddr], deadline: Instant) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("the name has no address");
    let mut pending = Vec::new();
    for &address in addresses {
        match begin_connect(address) {
            Ok(socket) => pending.push(socket),
            Err(error) => failure = error,
        }
    }
    while !pending.is_empty() {
        let settled = wait(pending.iter().map(|s| (s, PollFlags::OUT)), deadline)?;
        let socket = pending.remove(settled.ok_or_else(timed_out)?);
        match socket.take_error()? {
            None => return Ok(socket),
            Some(error) => failure = error,
        }
    }
    Err(failure)
}

/// The position of the first of `sockets` that is ready, or `None` at `deadline`.
pub(crate) fn wait<'a>(
    sockets: impl IntoIterator<Item = (&'a TcpStream, PollFlags)>,
    deadline: Instant,
) -> io::Result<Option<usize>> {
    let watch = |(socket, flags)| PollFd::new(socket, flags);
    let mut watched: Vec<_> = sockets.into_iter().map(watch).collect();
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        match rustix::event::poll(&mut watched, Timespec::try_from(left).ok().as_ref()) {
            Ok(_) => return Ok(watched.iter().position(|fd| !fd.revents().is_empty())),
            Err(Errno::INTR) => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// The moment `timeout` from now, or one that never comes.
pub(crate) fn deadline(timeout: Duration) -> Instant {
    const DECADE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    Instant::now() + timeout.min(DECADE)
}

/// The error for a peer that stays silent.
pub fn timed_out() -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, "no answer in time")
}

/// Reads and writes a non-blocking socket as if it blocked, until a deadline.
///
/// It has no vectored write, because the standard library's can raise `SIGPIPE`.
pub(crate) struct Timed<'a>(pub(crate) &'a TcpStream, pub(crate) Instant);

impl Timed<'_> {
    fn retry(
        &self,
        flags: PollFlags,
        mut call: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match call(self.0) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    wait([(self.0, flags)], self.1)?.ok_or_else(timed_out)?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return outcome,
            }
        }
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry(PollFlags::IN, |mut socket| socket.read(buffer))
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::OUT, |mut socket| socket.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
