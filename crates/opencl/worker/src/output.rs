//! Carries what kernels print to the client.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{ByteBuf, Reply};
use ldgpu_stream::{Lane, Lost, Payload};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::pipe::PipeFlags;

pub(crate) struct Output {
    pipe: OwnedFd,
    /// Held from a read until its bytes are in the lane, so that no report overtakes them.
    buffer: Mutex<Vec<u8>>,
}

impl Output {
    /// Points this process's standard output at a pipe.
    pub(crate) fn capture() -> io::Result<Self> {
        let (pipe, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        rustix::fs::fcntl_setfl(&pipe, OFlags::NONBLOCK)?;
        rustix::stdio::dup2_stdout(writer)?;
        Ok(Self {
            pipe,
            buffer: Mutex::new(vec![0; 64 << 10]),
        })
    }

    /// Sends all that has been printed so far.
    pub(crate) fn catch_up(&self, lane: &Lane) -> Result<(), Lost> {
        crate::driver::flush_output();
        self.forward(lane)
    }

    /// Keeps the pipe from filling while a kernel runs.
    pub(crate) fn follow(&self, lane: &Lane) -> Result<(), Lost> {
        loop {
            let _ = rustix::event::poll(&mut [PollFd::new(&self.pipe, PollFlags::IN)], None);
            self.forward(lane)?;
            lane.flush();
        }
    }

    fn forward(&self, lane: &Lane) -> Result<(), Lost> {
        let mut buffer = lock(&self.buffer);
        while let Ok(length @ 1..) = rustix::io::read(&self.pipe, &mut buffer[..]) {
            if !lane.send(
                &Reply::Output(ByteBuf::from(&buffer[..length])),
                Payload::NONE,
            ) {
                lane.wait_for_room()?;
            }
        }
        Ok(())
    }
}
