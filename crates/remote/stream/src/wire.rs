//! One TLS connection, used without ever blocking.

use std::io::{self, BufRead, IoSlice, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ldgpu_link::{Connection, Route};
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags};

use crate::Lost;
use crate::compression::Gauge;
use crate::frame::{self, Item, Kind, Parser};

/// The plaintext of a full TLS record. Shorter writes are gathered, to fill their records.
const RECORD: usize = 16 << 10;
const READ_BUFFER: usize = 256 << 10;
const GREETING_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) enum Fault {
    /// The connection is of no more use, but another may take over.
    Broken,
    Fatal(Lost),
}

impl From<io::Error> for Fault {
    fn from(_: io::Error) -> Self {
        Self::Broken
    }
}

impl From<Lost> for Fault {
    fn from(lost: Lost) -> Self {
        Self::Fatal(lost)
    }
}

pub(crate) struct Wire {
    /// Shared with a thread that sleeps in `poll`, so that the descriptor stays this socket's.
    pub(crate) socket: Arc<TcpStream>,
    pub(crate) route: Route,
    tls: rustls::Connection,
    parser: Parser,
    gathered: Vec<u8>,
    ciphertext: Vec<u8>,
    undecrypted: Range<usize>,
    /// Plaintext may be waiting that no readiness of the socket will announce.
    fresh: bool,
    gauge: Gauge,
}

impl Wire {
    pub(crate) fn new(connection: Connection) -> Self {
        let Connection {
            socket,
            mut tls,
            route,
        } = connection;
        tls.set_buffer_limit(None);
        Self {
            socket: Arc::new(socket),
            route,
            tls,
            parser: Parser::default(),
            gathered: Vec::new(),
            ciphertext: vec![0; READ_BUFFER],
            undecrypted: 0..0,
            fresh: true,
            gauge: Gauge::default(),
        }
    }

    /// Blocks for one of the frames by which a worker learns what a connection is for.
    pub(crate) fn greeting(&mut self, expected: Kind) -> Option<u64> {
        self.socket.set_read_timeout(Some(GREETING_TIMEOUT)).ok()?;
        let (mut header, mut filled) = ([0; frame::HEADER], 0);
        while filled < header.len() {
            match self.tls.reader().read(&mut header[filled..]) {
                Ok(length @ 1..) => filled += length,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.tls.read_tls(&mut &*self.socket).ok()?;
                    self.tls.process_new_packets().ok()?;
                }
                _ => return None,
            }
        }
        let (kind, value) = frame::parse(header).ok()?;
        (kind == expected).then_some(value)
    }

    pub(crate) fn frame(&mut self, kind: Kind, value: u64) {
        self.write(&frame::header(kind, value));
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) {
        if bytes.len() < RECORD {
            self.gathered.extend_from_slice(bytes);
        } else {
            self.encrypt(bytes);
        }
    }

    fn encrypt(&mut self, bytes: &[u8]) {
        let parts = [IoSlice::new(&self.gathered), IoSlice::new(bytes)];
        // With no buffer limit, rustls takes everything and reports no error.
        let _ = self.tls.writer().write_vectored(&parts);
        self.gathered.clear();
    }

    /// Hands the socket what it will take, adding to `total`. Returns whether that was everything.
    pub(crate) fn transmit(&mut self, total: &mut u64) -> io::Result<bool> {
        if !self.gathered.is_empty() {
            self.encrypt(&[]);
        }
        while self.tls.wants_write() {
            match self.tls.write_tls(&mut Quiet(&self.socket)) {
                Ok(length) => *total += length as u64,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    pub(crate) fn is_blocked(&self) -> bool {
        self.tls.wants_write()
    }

    pub(crate) fn has_leftovers(&self) -> bool {
        self.fresh || !self.undecrypted.is_empty()
    }

    /// Decrypts a little more and passes it to `take`. Returns false once the socket is empty.
    pub(crate) fn receive(
        &mut self,
        total: &mut u64,
        mut take: impl FnMut(Item) -> Result<(), Lost>,
    ) -> Result<bool, Fault> {
        if !self.has_leftovers() {
            match rustix::net::recv(&*self.socket, &mut self.ciphertext[..], RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
                Err(_) | Ok((0, _)) => return Err(Fault::Broken),
                Ok((length, _)) => {
                    *total += length as u64;
                    self.undecrypted = 0..length;
                    self.gauge_link(length);
                }
            }
        }
        if !std::mem::take(&mut self.fresh) {
            let length = self
                .tls
                .read_tls(&mut &self.ciphertext[self.undecrypted.clone()])?;
            self.undecrypted.start += length;
            if length == 0 || self.tls.process_new_packets().is_err() {
                return Err(Fault::Broken);
            }
        }
        let mut reader = self.tls.reader();
        while let Ok(plaintext @ [_, ..]) = reader.fill_buf() {
            let length = plaintext.len();
            self.parser.feed(plaintext, &mut take)?;
            reader.consume(length);
        }
        Ok(true)
    }

    fn gauge_link(&mut self, length: usize) {
        self.gauge.count(length, self.parser.is_promised_more());
        // A peer that reads nothing must not make the warnings pile up.
        if length < READ_BUFFER && self.gauge.judge(Instant::now()) && !self.is_blocked() {
            self.frame(Kind::Slow, 0);
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        // This wakes a thread that is polling the socket.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

/// Writes without blocking and without `SIGPIPE`.
struct Quiet<'a>(&'a TcpStream);

impl Write for Quiet<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice]) -> io::Result<usize> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        Ok(rustix::net::sendmsg(
            self.0,
            parts,
            &mut SendAncillaryBuffer::default(),
            flags,
        )?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
