//! The kernel's statistics for a TCP connection, by `sock_diag(7)`.
//!
//! A connection is named by its addresses, because a copy of its descriptor would keep it open
//! after its user has closed it.

use std::io;
use std::net::{IpAddr, SocketAddr};

use rustix::net::{
    AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, socket_with,
};
use tokio::net::TcpStream;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const INET_DIAG_INFO: u8 = 2;
/// The sizes of `nlmsghdr` with `inet_diag_req_v2`, and with `inet_diag_msg`.
const REQUEST: u32 = 16 + 56;
const REPLY_HEAD: usize = 16 + 72;
/// Offsets in `tcp_info`.
const BYTES_ACKED: usize = 120;
const BYTES_RECEIVED: usize = 128;
const MIN_RTT: usize = 148;

/// The two ends of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ends {
    local: SocketAddr,
    peer: SocketAddr,
}

/// What the kernel has counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Statistics {
    /// The shortest recent round trip in microseconds. The average includes delayed acknowledgements.
    pub round_trip_us: u32,
    /// Bytes that the peer has acknowledged.
    pub sent: u64,
    /// Bytes from the peer.
    pub received: u64,
}

impl Ends {
    /// The ends of `socket`.
    pub fn of(socket: &TcpStream) -> io::Result<Self> {
        let (local, peer) = (socket.local_addr()?, socket.peer_addr()?);
        Ok(Self { local, peer })
    }

    /// The connection's statistics, unless it has closed.
    pub fn statistics(self) -> Option<Statistics> {
        let (family, protocol) = (AddressFamily::NETLINK, Some(netlink::SOCK_DIAG));
        let socket = socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
        rustix::net::send(&socket, &self.request(), SendFlags::empty()).ok()?;
        let mut reply = [0; 1024];
        let (length, _) = rustix::net::recv(&socket, &mut reply, RecvFlags::DONTWAIT).ok()?;
        self.parse(&reply[..length])
    }

    fn request(self) -> Vec<u8> {
        let octets = |address: SocketAddr| match address.ip() {
            IpAddr::V4(ip) => [&ip.octets()[..], &[0; 12]].concat(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        let family = if self.local.is_ipv4() { 2 } else { 10 };
        let parts: [&[u8]; 12] = [
            &REQUEST.to_ne_bytes(),
            &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
            &NLM_F_REQUEST.to_ne_bytes(),
            &[0; 8],
            // The protocol is TCP, and then come the wanted attributes and states.
            &[family, 6, 1 << (INET_DIAG_INFO - 1), 0],
            &[0xff; 4],
            &self.local.port().to_be_bytes(),
            &self.peer.port().to_be_bytes(),
            &octets(self.local),
            &octets(self.peer),
            // Any interface, and no cookie.
            &[0; 4],
            &[0xff; 8],
        ];
        parts.concat()
    }

    fn parse(self, reply: &[u8]) -> Option<Statistics> {
        // Once the connection has gone, the lookup finds the listener, which has no peer.
        if u16::from_ne_bytes(field(reply, 4)?) != SOCK_DIAG_BY_FAMILY
            || u16::from_be_bytes(field(reply, 22)?) != self.peer.port()
        {
            return None;
        }
        let mut attributes = reply.get(REPLY_HEAD..)?;
        while u16::from_ne_bytes(field(attributes, 2)?) != u16::from(INET_DIAG_INFO) {
            let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
            attributes = attributes.get(length.max(4).next_multiple_of(4)..)?;
        }
        let info = attributes.get(4..)?;
        Some(Statistics {
            round_trip_us: u32::from_ne_bytes(field(info, MIN_RTT)?),
            sent: u64::from_ne_bytes(field(info, BYTES_ACKED)?),
            received: u64::from_ne_bytes(field(info, BYTES_RECEIVED)?),
        })
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}
