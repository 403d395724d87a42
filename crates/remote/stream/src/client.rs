//! The client's end of a session: dials each lane, dials again when it breaks, and decides when
//! the worker is lost.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ldgpu_link::{DialError, Dialer, Route};

use crate::frame::Kind;
use crate::state::State;
use crate::wire::Wire;
use crate::{LANE_LIMIT, Lane, Lost};

const TICK: Duration = Duration::from_secs(1);
/// After this much silence the user is told, and another connection is tried.
const PATIENCE: Duration = Duration::from_secs(5);
/// Holds until the worker has named its own.
const FIRST_GRACE: Duration = Duration::from_secs(10);
/// The most that an exit is held up.
const FAREWELL: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Starts a thread in the way that suits the program around this library.
type Spawn = fn(&str, Box<dyn FnOnce() + Send>) -> std::io::Result<()>;

/// The lanes to one worker.
pub struct Client {
    dialer: Dialer,
    version: u64,
    lanes: [OnceLock<Slot>; LANE_LIMIT],
    attempts: AtomicU64,
    keeper: Sender<()>,
    spawn: Spawn,
}

struct Slot {
    lane: Arc<Lane>,
    dialling: AtomicBool,
}

/// What a session has put on the network.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Bytes to the worker, TLS included.
    pub sent: u64,
    /// Bytes from the worker.
    pub received: u64,
    /// Connections made, first ones included.
    pub connections: u64,
    /// The main lane's route, while it has a connection.
    pub route: Option<Route>,
}

impl Client {
    /// Connects the main lane and returns it. `notify` hears when the worker falls silent (true)
    /// and when it answers again (false).
    pub fn connect(
        dialer: Dialer,
        version: u64,
        spawn: Spawn,
        notify: impl Fn(bool) + Send + 'static,
    ) -> Result<(Arc<Self>, Arc<Lane>), Lost> {
        let (keeper, alarms) = mpsc::channel();
        let lanes = Default::default();
        let attempts = AtomicU64::new(0);
        let client = Arc::new(Self {
            dialer,
            version,
            lanes,
            attempts,
            keeper,
            spawn,
        });
        let main = client.lane(0)?;
        // The worker has only just been promised, so a quick failure is a cut, and worth another try.
        let began = Instant::now();
        for tries in 1.. {
            match client.dial(0, &main) {
                Ok(()) => break,
                Err(DialError::Unreachable(_)) if tries < 10 && began.elapsed() < TICK => {}
                Err(error) => return Err(Lost(error.to_string())),
            }
        }
        let kept = client.clone();
        spawn("ldgpu-keeper", Box::new(move || kept.keep(&alarms, notify)))
            .map_err(no_resources)?;
        Ok((client, main))
    }

    /// The lane with this number. It can be written at once, and is dialled in the background.
    pub fn lane(&self, number: usize) -> Result<Arc<Lane>, Lost> {
        let lane = Lane::new(number == 0, true, self.version, self.keeper.clone())
            .map_err(no_resources)?;
        let (lane, dialling) = (Arc::new(lane), AtomicBool::new(false));
        let slot = self.lanes[number].get_or_init(|| Slot { lane, dialling });
        let _ = self.keeper.send(());
        Ok(slot.lane.clone())
    }

    /// Ends every lane.
    pub fn lose(&self, lost: &Lost) {
        self.slots()
            .for_each(|(_, slot)| slot.lane.lose(lost.clone()));
    }

    /// Tells the worker to exit as soon as this process has. The session can still be used.
    ///
    /// This waits for the worker's echo, since an exit can discard what the kernel has yet to send.
    pub fn announce_exit(&self) {
        let Some((_, Slot { lane, .. })) = self.slots().next() else {
            return;
        };
        lane.with_state(State::leave);
        let settled = |state: &mut State| {
            state.pump(&mut &mut [][..], |_, _| false);
            state.leaving || state.wire.is_none()
        };
        let began = Instant::now();
        while !lane.with_state(settled) && began.elapsed() < FAREWELL {
            std::thread::sleep(began.elapsed() / 8);
        }
    }

    /// The sum over all lanes.
    pub fn traffic(&self) -> Traffic {
        let connections = self.attempts.load(Ordering::Relaxed);
        let mut traffic = Traffic {
            connections,
            ..Traffic::default()
        };
        for (_, slot) in self.slots() {
            slot.lane.with_state(|state| {
                traffic.sent += state.sent;
                traffic.received += state.received;
                traffic.route = traffic.route.or(state.wire.as_ref().map(|wire| wire.route));
            });
        }
        traffic
    }

    /// The open sockets. This takes no lock, so that a forked child can close its copies.
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.slots().filter_map(|(_, slot)| slot.lane.descriptor())
    }

    fn slots(&self) -> impl Iterator<Item = (usize, &Slot)> {
        let numbered = self.lanes.iter().enumerate();
        numbered.filter_map(|(number, slot)| Some((number, slot.get()?)))
    }

    fn dial(&self, number: usize, lane: &Lane) -> Result<(), DialError> {
        let mut wire = Wire::new(self.dialer.dial()?);
        let attempt = self.attempts.fetch_add(1, Ordering::Relaxed) + 1;
        wire.frame(Kind::Version, self.version);
        wire.frame(Kind::Lane, attempt << 8 | number as u64);
        lane.with_state(|state| state.attach(wire, attempt));
        Ok(())
    }

    /// Dials on a thread of its own, so that a slow attempt holds up no other lane.
    fn redial(self: &Arc<Self>, number: usize, slot: &Slot) {
        if slot.dialling.swap(true, Ordering::AcqRel) {
            return;
        }
        let (client, lane) = (self.clone(), slot.lane.clone());
        let work = move || {
            let mut pause = Duration::from_millis(5);
            while lane.with_state(|state| state.lost.is_none()) {
                match client.dial(number, &lane) {
                    Ok(()) => break,
                    Err(DialError::Gone(cause)) => client.lose(&Lost(cause)),
                    // A connection that was only silent is tried again at the keeper's pace.
                    Err(_) if lane.with_state(|state| state.wire.is_some()) => break,
                    Err(DialError::Unreachable(_)) => std::thread::sleep(pause),
                }
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            if let Some(slot) = client.lanes[number].get() {
                slot.dialling.store(false, Ordering::Release);
            }
            // The new connection may have broken before the flag was cleared.
            if lane.with_state(|state| state.wire.is_none()) {
                let _ = client.keeper.send(());
            }
        };
        if (self.spawn)("ldgpu-dial", Box::new(work)).is_err() {
            slot.dialling.store(false, Ordering::Release);
        }
    }

    /// Runs until the session is lost.
    fn keep(self: Arc<Self>, alarms: &Receiver<()>, notify: impl Fn(bool)) {
        // Silence is counted in ticks, not by the clock, so that time spent stopped is not counted.
        let mut silences = [(0, Duration::ZERO); LANE_LIMIT];
        let (mut last_tick, mut noticed, mut grace) = (Instant::now(), false, FIRST_GRACE);
        loop {
            let _ = alarms.recv_timeout(TICK.saturating_sub(last_tick.elapsed()));
            let ticked = last_tick.elapsed() >= TICK;
            if ticked {
                last_tick = Instant::now();
            }
            for (number, slot) in self.slots() {
                let (heard, silence) = &mut silences[number];
                let connected = slot.lane.with_state(|state| {
                    if ticked {
                        state.pump(&mut &mut [][..], |_, _| false);
                        state.signal(Kind::Ping);
                        let quiet = std::mem::replace(heard, state.received) == state.received;
                        *silence = if quiet {
                            *silence + TICK
                        } else {
                            Duration::ZERO
                        };
                    }
                    grace = state.grace.unwrap_or(grace);
                    state.lost.clone().map_or(Ok(state.wire.is_some()), Err)
                });
                match connected {
                    Err(lost) => return self.lose(&lost),
                    Ok(true) if !ticked || *silence < PATIENCE.min(grace / 2).max(2 * TICK) => {}
                    Ok(_) => self.redial(number, slot),
                }
            }
            let longest = silences
                .iter()
                .map(|(_, silence)| *silence)
                .max()
                .unwrap_or_default();
            if longest >= grace.max(2 * TICK) {
                let seconds = longest.as_secs();
                return self.lose(&Lost(format!("it has not answered for {seconds} seconds")));
            }
            if noticed != (longest >= PATIENCE) {
                noticed = !noticed;
                notify(noticed);
            }
        }
    }
}

fn no_resources(error: std::io::Error) -> Lost {
    Lost(format!(
        "this process is out of descriptors or threads: {error}"
    ))
}
