//! The worker's end of a session: gives each connection to its lane, and decides when the client
//! has gone.
//!
//! A client is never judged by its silence, since it may be sitting in a debugger. Only a main lane
//! without a connection starts the grace period.

use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use ldgpu_link::{Acceptor, Connection};

use crate::frame::Kind;
use crate::wire::Wire;
use crate::{LANE_LIMIT, Lane, Lost};

const TICK: Duration = Duration::from_secs(1);

/// The lanes from one client.
pub struct Server {
    version: u64,
    grace: Duration,
    lanes: [OnceLock<Arc<Lane>>; LANE_LIMIT],
    serve: Box<dyn Fn(usize, Arc<Lane>) + Send + Sync>,
    keeper: Sender<()>,
    /// When the provider first passed on a connection. A spare worker waits for that without limit.
    assigned: OnceLock<Instant>,
    dismissed: OnceLock<()>,
}

/// Why a session is over.
#[derive(Debug)]
pub enum Ending {
    /// The client exited.
    Left,
    /// The client did not come back within the grace period.
    Vanished,
    /// The provider ended the session, or has gone.
    Dismissed,
    /// The client broke the protocol.
    Failed(Lost),
}

impl Server {
    /// Serves one session to its end. `serve` is run on a new thread for each lane, with its number.
    /// `device_memory` is asked about once a second.
    pub fn run(
        acceptor: Acceptor,
        version: u64,
        grace: Duration,
        device_memory: impl Fn() -> u64,
        serve: impl Fn(usize, Arc<Lane>) + Send + Sync + 'static,
    ) -> io::Result<Ending> {
        let (keeper, alarms) = mpsc::channel();
        let server = Arc::new(Self {
            version,
            grace,
            lanes: Default::default(),
            serve: Box::new(serve),
            keeper,
            assigned: OnceLock::new(),
            dismissed: OnceLock::new(),
        });
        let acceptor = Arc::new(acceptor);
        let accepting = (server.clone(), acceptor.clone());
        thread::Builder::new().spawn(move || accepting.0.accept(&accepting.1))?;
        Ok(server.keep(&alarms, || acceptor.report_device_memory(device_memory())))
    }

    fn accept(self: Arc<Self>, acceptor: &Acceptor) {
        while let Ok(Some(incoming)) = acceptor.accept() {
            self.assigned.get_or_init(Instant::now);
            let server = self.clone();
            // A connection that cannot be taken is dropped, and the client dials again.
            let _ = thread::Builder::new().spawn(move || server.greet(incoming.handshake().ok()?));
        }
        self.dismissed.get_or_init(|| ());
        let _ = self.keeper.send(());
    }

    fn greet(&self, connection: Connection) -> Option<()> {
        let mut wire = Wire::new(connection);
        let version = wire.greeting(Kind::Version)?;
        wire.frame(Kind::Version, self.version);
        if version != self.version {
            // The client names both versions and hangs up. Closing first could reset the answer away.
            wire.transmit(&mut 0).ok()?;
            thread::sleep(TICK);
            return None;
        }
        wire.frame(
            Kind::Grace,
            u64::try_from(self.grace.as_millis()).unwrap_or(u64::MAX),
        );
        let purpose = wire.greeting(Kind::Lane)?;
        let number = usize::from(purpose.to_le_bytes()[0]);
        let new = Arc::new(Lane::new(number == 0, false, self.version, self.keeper.clone()).ok()?);
        let lane = self.lanes.get(number)?.get_or_init(|| new.clone());
        lane.with_state(|state| state.attach(wire, purpose >> 8));
        if Arc::ptr_eq(lane, &new) {
            (self.serve)(number, new);
        }
        Some(())
    }

    fn keep(&self, alarms: &Receiver<()>, report: impl Fn()) -> Ending {
        let mut heard = [0; LANE_LIMIT];
        // The main lane's last connection, and when it was found to be gone.
        let mut absent: Option<(u64, Instant)> = None;
        loop {
            let _ = alarms.recv_timeout(TICK);
            if self.dismissed.get().is_some() {
                return Ending::Dismissed;
            }
            report();
            let mut unconnected = self.assigned.get().map(|_| 0);
            for (number, lane) in self.lanes.iter().enumerate() {
                let Some(lane) = lane.get() else { continue };
                let ending = lane.with_state(|state| {
                    // This answers pings while the reader is in the driver, or they queue behind data.
                    state.pump(&mut &mut [][..], |_, _| false);
                    if std::mem::replace(&mut heard[number], state.received) != state.received {
                        state.signal(Kind::Acknowledge);
                    }
                    if number == 0 {
                        unconnected = state.wire.is_none().then_some(state.attempt);
                    }
                    let left = state.leaving && state.wire.is_none();
                    state
                        .lost
                        .clone()
                        .map(Ending::Failed)
                        .or(left.then_some(Ending::Left))
                });
                if let Some(ending) = ending {
                    return ending;
                }
            }
            absent = unconnected.map(|attempt| {
                absent
                    .filter(|(last, _)| *last == attempt)
                    .unwrap_or((attempt, Instant::now()))
            });
            if absent.is_some_and(|(_, since)| since.elapsed() >= self.grace) {
                return Ending::Vanished;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use ldgpu_link::keys::Secret;
    use ldgpu_link::{Route, tls};

    use super::*;
    use crate::Payload;

    fn established(mut socket: TcpStream, mut tls: rustls::Connection) -> Connection {
        tls.complete_io(&mut socket).unwrap();
        Connection {
            socket,
            tls,
            route: Route::Direct,
        }
    }

    /// What a client of this version hears from a worker of version 2 that echoes one number.
    fn exchange(version: u64) -> Result<(u32, usize), Lost> {
        let (secret, (keeper, _alarms)) = (Secret::generate().unwrap(), mpsc::channel());
        let key = secret.public_key().unwrap();
        let echo = |_, lane: Arc<Lane>| {
            let (number, _): (u32, _) = lane.claim().receive().unwrap();
            lane.send(&number, Payload::NONE);
            lane.flush();
        };
        let (lanes, assigned, dismissed) = Default::default();
        let server = Server {
            version: 2,
            grace: TICK,
            lanes,
            serve: Box::new(echo),
            keeper: keeper.clone(),
            assigned,
            dismissed,
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        thread::scope(|scope| {
            let tls =
                rustls::ServerConnection::new(tls::server(&secret, Some(key)).unwrap()).unwrap();
            scope.spawn(|| server.greet(established(listener.accept().unwrap().0, tls.into())));
            let tls =
                rustls::ClientConnection::new(tls::client(&secret, key).unwrap(), tls::no_name())
                    .unwrap();
            let mut wire = Wire::new(established(socket, tls.into()));
            wire.frame(Kind::Version, version);
            wire.frame(Kind::Lane, 1 << 8);
            let lane = Lane::new(true, true, version, keeper).unwrap();
            lane.with_state(|state| state.attach(wire, 1));
            lane.send(&7u32, Payload::NONE);
            lane.claim().receive()
        })
    }

    #[test]
    fn a_mismatch_names_both_versions() {
        assert_eq!(exchange(2).unwrap(), (7, 0));
        let message = exchange(1).unwrap_err().0;
        assert!(
            message.starts_with(
                "the client speaks protocol version 1 and the provider speaks version 2"
            )
        );
    }
}
