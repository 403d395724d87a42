//! Moves bytes between two sockets inside the kernel.
//!
//! A pipe is borrowed only while bytes are on their way, so that an idle relay costs two
//! descriptors and no buffer.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use ldgpu_link::lock;
use ldgpu_service::SILENCE;
use ldgpu_service::frames::within;
use rustix::net::Shutdown;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;

const PIPE_SIZE: usize = 1 << 20;
const IDLE_PIPES: usize = 16;

/// Empty pipes, each as its reading and its writing end.
#[derive(Default)]
pub(crate) struct Pipes {
    idle: Mutex<Vec<(OwnedFd, OwnedFd)>>,
    moved: AtomicU64,
}

impl Pipes {
    /// Moves bytes both ways, until both sides have finished or one has failed.
    pub(crate) async fn join(&self, client: &TcpStream, worker: &TcpStream) -> io::Result<()> {
        let (mut up, mut down) = (
            pin!(self.pump(client, worker)),
            pin!(self.pump(worker, client)),
        );
        tokio::select! {
            outcome = &mut up => {
                outcome?;
                down.await
            }
            outcome = &mut down => {
                outcome?;
                // A worker gives up on a client that has vanished long before TCP does.
                within(SILENCE, up).await
            }
        }
    }

    /// How many bytes have been moved in all.
    pub(crate) fn moved(&self) -> u64 {
        self.moved.load(Ordering::Relaxed)
    }

    async fn pump(&self, from: &TcpStream, to: &TcpStream) -> io::Result<()> {
        let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
        loop {
            let fill = || {
                let pipe = self.borrow()?;
                match splice(from, None, &pipe.1, None, PIPE_SIZE, flags) {
                    Ok(length) => Ok((pipe, length)),
                    Err(error) => {
                        self.give_back(pipe);
                        Err(error.into())
                    }
                }
            };
            let (pipe, length) = from.async_io(Interest::READABLE, fill).await?;
            let mut left = length;
            while left > 0 {
                let empty = || Ok(splice(&pipe.0, None, to, None, left, flags)?);
                match to.async_io(Interest::WRITABLE, empty).await {
                    Ok(sent) => left -= sent,
                    // The other direction delivers what `to` said last, and then fails too.
                    Err(_) => return Ok(()),
                }
            }
            self.give_back(pipe);
            self.moved.fetch_add(length as u64, Ordering::Relaxed);
            if length == 0 {
                return Ok(rustix::net::shutdown(to, Shutdown::Write)?);
            }
        }
    }

    fn borrow(&self) -> io::Result<(OwnedFd, OwnedFd)> {
        if let Some(pipe) = lock(&self.idle).pop() {
            return Ok(pipe);
        }
        let pipe = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        // Past the user's allowance of pipe memory this fails, and a small pipe is only slower.
        let _ = fcntl_setpipe_size(&pipe.1, PIPE_SIZE);
        Ok(pipe)
    }

    fn give_back(&self, pipe: (OwnedFd, OwnedFd)) {
        let mut idle = lock(&self.idle);
        if idle.len() < IDLE_PIPES {
            idle.push(pipe);
        }
    }
}
