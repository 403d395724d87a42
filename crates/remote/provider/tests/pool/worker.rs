//! A worker that knows no GPU. The first line of each connection says what it is to do.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::process::{self, Command};
use std::{env, fs, thread};

use ldgpu_link::{Acceptor, Incoming};

fn main() -> io::Result<()> {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if let Some((_, arguments)) = arguments.split_first() {
        return ldgpu_provider::confine::launch(arguments);
    }
    let acceptor = Acceptor::inherited()?;
    while let Some(incoming) = acceptor.accept()? {
        thread::spawn(move || serve(incoming));
    }
    Ok(())
}

fn serve(incoming: Incoming) -> io::Result<()> {
    let connection = incoming.handshake()?;
    let rustls::Connection::Server(tls) = connection.tls else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let mut stream = BufReader::new(rustls::StreamOwned::new(tls, connection.socket));
    let mut line = String::new();
    stream.read_line(&mut line)?;
    match line.trim_end() {
        "exit" => process::exit(0),
        "crash" => process::abort(),
        "fail" => {
            eprintln!("ldgpu: no driver\nhint: install one");
            process::exit(2)
        }
        "start like NVIDIA" => {
            fs::write("/proc/thread-self/comm", "named")?;
            let name = format!("ldgpu-echo-worker-{}", process::id());
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
            stream.get_mut().write_all(b".")
        }
        "echo" => loop {
            let bytes = stream.fill_buf()?.to_vec();
            if bytes.is_empty() {
                return Ok(());
            }
            stream.consume(bytes.len());
            stream.get_mut().write_all(&bytes)?;
        },
        script => {
            let output = Command::new("/bin/sh").args(["-c", script]).output()?;
            let stream = stream.get_mut();
            stream.write_all(&[output.stdout, output.stderr].concat())?;
            stream.conn.send_close_notify();
            stream.flush()
        }
    }
}
