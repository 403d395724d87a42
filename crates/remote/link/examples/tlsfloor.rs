//! The yardstick for transfers: a plain rustls stream on loopback, with no protocol and no device.
//! `cargo xtask bench` runs this.

use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use ldgpu_link::keys::Secret;
use ldgpu_link::{socket, tls};
use rustls::{ClientConnection, ServerConnection, StreamOwned};

/// Each size is sent this many times, and answered with one byte.
const CASES: [(&str, usize, usize); 3] = [
    ("tls_256k", 256 << 10, 501),
    ("tls_16m", 16 << 20, 21),
    ("tls_128m", 128 << 20, 5),
];

/// rustls asks for 4 KiB at a time.
struct Buffered(BufReader<TcpStream>);

fn main() -> io::Result<()> {
    let (secret, listener) = (Secret::generate()?, TcpListener::bind("127.0.0.1:0")?);
    let client = ClientConnection::new(tls::client(&secret, secret.public_key()?)?, tls::no_name());
    let server = ServerConnection::new(tls::server(&secret, None)?);
    let near = Buffered::new(TcpStream::connect(listener.local_addr()?)?)?;
    let far = Buffered::new(listener.accept()?.0)?;
    let mut near = StreamOwned::new(client.map_err(io::Error::other)?, near);
    let mut far = StreamOwned::new(server.map_err(io::Error::other)?, far);
    thread::spawn(move || {
        for (_, length, times) in CASES {
            let mut bytes = vec![1; length];
            for _ in 0..times {
                far.read_exact(&mut bytes)?;
                far.write_all(&[0])?;
            }
        }
        io::Result::Ok(())
    });
    for (name, length, times) in CASES {
        let (bytes, mut samples) = (vec![1; length], Vec::new());
        for _ in 0..times {
            let began = Instant::now();
            near.write_all(&bytes)?;
            near.read_exact(&mut [0])?;
            samples.push(began.elapsed());
        }
        samples.sort();
        let rate = length as f64 / samples[times / 2].as_secs_f64();
        println!("{name} {:.3} GB/s", rate / 1e9);
    }
    Ok(())
}

impl Buffered {
    fn new(stream: TcpStream) -> io::Result<Self> {
        socket::tune(&stream)?;
        Ok(Self(BufReader::with_capacity(256 << 10, stream)))
    }
}

impl Read for Buffered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Buffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.get_mut().write(bytes)
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice]) -> io::Result<usize> {
        self.0.get_mut().write_vectored(parts)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
