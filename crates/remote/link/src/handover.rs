//! The Unix socket over which a provider gives its worker the session's keys, then connections.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::fs::MemfdFlags;
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::{Deserialize, Serialize};

use crate::keys::{PublicKey, Secret};
use crate::{Route, message, preamble};

/// The provider's end. Sending never blocks, and of what the worker writes only one number is read.
#[derive(Debug)]
pub struct Handover {
    socket: OwnedFd,
    /// Where the worker keeps the count of its device memory. It travels with the keys.
    gauge: File,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Parcel {
    Keys { worker: Secret, client: PublicKey },
    Connection(Route),
}

impl Handover {
    /// The provider's end, and the worker's standard input.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (kind, flags) = (SocketType::SEQPACKET, SocketFlags::CLOEXEC);
        let (ours, theirs) = rustix::net::socketpair(AddressFamily::UNIX, kind, flags, None)?;
        // Otherwise the worker could park descriptors in the provider's queue.
        rustix::net::shutdown(&ours, rustix::net::Shutdown::Read)?;
        let gauge = rustix::fs::memfd_create("gauge", MemfdFlags::CLOEXEC)?.into();
        Ok((
            Self {
                socket: ours,
                gauge,
            },
            theirs,
        ))
    }

    /// Gives the worker its own secret, and the key that its client will prove.
    pub fn send_keys(&self, worker: Secret, client: PublicKey) -> io::Result<()> {
        self.send(&Parcel::Keys { worker, client }, self.gauge.as_fd())
    }

    /// The bytes of device memory that the worker last said it holds.
    pub fn device_memory(&self) -> u64 {
        let mut bytes = [0; 8];
        let read = self.gauge.read_exact_at(&mut bytes, 0);
        read.map_or(0, |()| u64::from_le_bytes(bytes))
    }

    /// Gives the worker a connection whose preamble has been read and answered.
    pub fn send_connection(&self, socket: impl AsFd, route: Route) -> io::Result<()> {
        self.send(&Parcel::Connection(route), socket.as_fd())
    }

    fn send(&self, parcel: &Parcel, descriptor: BorrowedFd<'_>) -> io::Result<()> {
        // The program on disk can be upgraded under a running provider, hence the version.
        let greeting = preamble::greeting().to_vec();
        let bytes = postcard::to_extend(parcel, greeting).map_err(io::Error::other)?;
        let descriptors = [descriptor];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        rustix::net::sendmsg(&self.socket, &[IoSlice::new(&bytes)], &mut ancillary, flags)?;
        Ok(())
    }
}

/// Waits for the next parcel at the worker's end. `None` means that the provider has closed it.
pub(crate) fn receive(socket: &OwnedFd) -> io::Result<Option<(Parcel, Option<OwnedFd>)>> {
    let mut bytes = [0; 128];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received = retry_on_intr(|| {
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        rustix::net::recvmsg(socket, buffers, &mut ancillary, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptor = ancillary.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let Some((greeting, body)) = bytes[..received.bytes].split_first_chunk() else {
        return Ok(None);
    };
    preamble::check_greeting(greeting)
        .map_err(|cause| io::Error::other(format!("the provider must be restarted: {cause}")))?;
    Ok(Some((message::decode(body)?, descriptor)))
}
