//! Lets many threads share one stream.
//!
//! No thread belongs to the socket. Whoever needs progress makes it, and sleeps in `poll` when
//! there is none to make, so an answer wakes only the thread that waits for it. One thread at a time
//! is the [`Reader`]; while there is none, input wakes the thread in [`Lane::stand_by`].

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ldgpu_link::lock;
use rustix::event::epoll::EventFlags;
use rustix::event::{EventfdFlags, PollFd, PollFlags};

use crate::Lost;
use crate::duty::Duty;
use crate::frame::STRIDE;
use crate::ledger::Outbox;
use crate::spin::Spin;
use crate::state::State;

/// A client's bytes leave within this time, even if nobody flushes.
const LINGER: Duration = Duration::from_micros(200);
/// A batch of this size leaves at once.
const BATCH: usize = 8 << 10;

/// An ordered stream of bytes in each direction, which survives the loss of its connection.
pub struct Lane {
    shared: Mutex<Shared>,
    changed: Condvar,
    /// Interrupts the thread that is in `poll`.
    poke: OwnedFd,
    /// Only the main lane is ever without a reader.
    duty: Option<Duty>,
    /// A client cannot count on its program to flush. A worker always does.
    lingers: bool,
    keeper: Sender<()>,
    descriptor: AtomicI32,
}

#[derive(Default)]
struct Shared {
    state: State,
    spin: Spin,
    /// Giving way has a record of its own, since a long kernel on a CPU also keeps the core.
    courtesy: Spin,
    claimed: bool,
    nudged: bool,
    polling: Option<PollFlags>,
    sleepers: u32,
    timer_set: bool,
    /// No input is expected, so watching for it can wait for a flush or for the timer.
    quiet: bool,
    /// What the standby thread watches the socket for, and which connection that socket is.
    watched: Option<(EventFlags, u64)>,
    changes_told: u64,
}

type Guard<'a> = MutexGuard<'a, Shared>;

/// The sole right to read a lane.
pub struct Reader<'a> {
    lane: &'a Lane,
    pub(crate) scratch: Vec<u8>,
}

impl Lane {
    pub(crate) fn new(
        main: bool,
        lingers: bool,
        version: u64,
        keeper: Sender<()>,
    ) -> io::Result<Self> {
        let mut shared = Shared::default();
        shared.state.version = version;
        Ok(Self {
            shared: Mutex::new(shared),
            changed: Condvar::new(),
            poke: rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            duty: main.then(Duty::new).transpose()?,
            lingers,
            keeper,
            descriptor: AtomicI32::new(-1),
        })
    }

    /// Appends to the stream without blocking. Returns false if it is time to [`Self::wait_for_room`].
    pub(crate) fn append(&self, write: impl FnOnce(&mut Outbox)) -> bool {
        let mut shared = lock(&self.shared);
        if shared.state.lost.is_some() {
            return true;
        }
        write(&mut shared.state.outbox);
        match &self.duty {
            // The lane's own thread encrypts, so that several lanes work side by side.
            None => shared.state.changes += 1,
            Some(_) if shared.state.outbox.unsent() >= BATCH && !shared.state.is_blocked() => {
                if shared.state.outbox.unsent() > STRIDE {
                    self.stop_timer(&mut shared);
                }
                shared.state.push();
            }
            Some(duty) => {
                if self.lingers && !std::mem::replace(&mut shared.timer_set, true) {
                    duty.wake_after(LINGER);
                }
            }
        }
        self.tell_others(&mut shared);
        shared.state.outbox.has_room()
    }

    /// Sends what can be sent now. The rest follows by itself.
    pub fn flush(&self) {
        let mut shared = lock(&self.shared);
        shared.quiet = false;
        shared.state.push();
        self.tell_others(&mut shared);
    }

    /// Blocks while the peer is a whole window behind.
    pub fn wait_for_room(&self) -> Result<(), Lost> {
        let has_room = |state: &State, _: &[u8]| state.outbox.has_room();
        self.wait(&mut &mut [][..], Waiter::Writer, has_room)
            .map(drop)
    }

    /// Blocks until the socket has taken all that has been appended.
    pub fn wait_until_sent(&self) -> Result<(), Lost> {
        let sent = |state: &State, _: &[u8]| state.outbox.unsent() == 0 && !state.is_blocked();
        self.wait(&mut &mut [][..], Waiter::Writer, sent).map(drop)
    }

    /// Becomes the reader, unless another thread is.
    pub fn try_claim(&self) -> Option<Reader<'_>> {
        let mut shared = lock(&self.shared);
        (!shared.claimed).then(|| self.take_over(&mut shared))
    }

    /// Becomes the reader as soon as no other thread is.
    pub fn claim(&self) -> Reader<'_> {
        let mut shared = lock(&self.shared);
        while shared.claimed {
            shared = self.sleep(shared);
        }
        self.take_over(&mut shared)
    }

    /// Becomes the reader when input arrives that nobody is reading. Meanwhile this thread sends
    /// what writers have left behind.
    pub fn stand_by(&self) -> Result<Reader<'_>, Lost> {
        let Some(duty) = &self.duty else {
            return Ok(self.claim());
        };
        loop {
            duty.sleep();
            let mut shared = lock(&self.shared);
            if duty.timer_fired() {
                shared.timer_set = false;
            }
            if shared.claimed {
                shared.state.push();
            } else {
                shared.watched = None;
                shared
                    .state
                    .pump(&mut &mut [][..], |state, _| !state.inbox.is_empty());
                if !shared.state.inbox.is_empty() {
                    return Ok(self.take_over(&mut shared));
                }
            }
            self.tell_others(&mut shared);
            if let Some(lost) = &shared.state.lost {
                return Err(lost.clone());
            }
        }
    }

    /// Makes the reader's current or next [`Reader::wait_for_input`] return.
    pub fn nudge(&self) {
        let mut shared = lock(&self.shared);
        if shared.claimed {
            shared.nudged = true;
            shared.state.changes += 1;
            self.tell_others(&mut shared);
        }
    }

    /// Ends the lane, and with it the session. No lent byte is read after this returns.
    pub fn lose(&self, lost: Lost) {
        self.with_state(|state| state.lose(lost));
    }

    /// The current socket. This takes no lock, so that a forked child can close its copy.
    pub(crate) fn descriptor(&self) -> Option<RawFd> {
        Some(self.descriptor.load(Ordering::Relaxed)).filter(|descriptor| *descriptor >= 0)
    }

    pub(crate) fn with_state<T>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        let mut shared = lock(&self.shared);
        let outcome = work(&mut shared.state);
        self.tell_others(&mut shared);
        outcome
    }

    fn take_over(&self, shared: &mut Shared) -> Reader<'_> {
        shared.claimed = true;
        shared.nudged = false;
        shared.quiet = false;
        self.tell_others(shared);
        Reader {
            lane: self,
            scratch: Vec::new(),
        }
    }

    /// Pumps until `done` holds. Returns false if a nudge came first.
    fn wait(
        &self,
        destination: &mut &mut [u8],
        waiter: Waiter,
        done: impl Fn(&State, &[u8]) -> bool,
    ) -> Result<bool, Lost> {
        let mut shared = lock(&self.shared);
        shared.state.inbox.read(destination);
        if done(&shared.state, destination) && !shared.state.inbox.owes_credit(false) {
            return Ok(true);
        }
        shared.state.push();
        if destination.len() > STRIDE {
            self.stop_timer(&mut shared);
        }
        if let Some(duty) = &self.duty
            && waiter == Waiter::Reader
            && shared.timer_set
        {
            // In a quick exchange the timer then never fires, and the next batch finds it running.
            duty.wake_after(LINGER);
        }
        let (mut spin_until, mut heard) = (None, None);
        loop {
            shared.state.pump(destination, &done);
            self.tell_others(&mut shared);
            let finished = done(&shared.state, destination);
            // Each part of a long message may be followed as quickly as the first.
            let news = heard.replace(shared.state.received) != Some(shared.state.received);
            if waiter != Waiter::Writer && (news || spin_until.is_some()) {
                let (now, answered) = (Instant::now(), finished || news);
                if let Some(deadline) = spin_until.take_if(|deadline| answered || now > *deadline) {
                    shared.spin.end(deadline, now, answered);
                }
                if news && !finished {
                    spin_until = shared.spin.begin(now);
                }
            }
            if finished {
                return Ok(true);
            }
            if let Some(lost) = &shared.state.lost {
                return Err(lost.clone());
            }
            if waiter == Waiter::Reader && std::mem::take(&mut shared.nudged) {
                return Ok(false);
            }
            shared = if spin_until.is_some() {
                drop(shared);
                std::thread::yield_now();
                lock(&self.shared)
            } else if shared.polling.is_some() {
                self.sleep(shared)
            } else {
                self.poll(shared)
            };
        }
    }

    /// For a thread that sends all there is, and then keeps the lane for long. The timer would only
    /// wake another to wait for the lock.
    fn stop_timer(&self, shared: &mut Shared) {
        if let Some(duty) = &self.duty
            && std::mem::take(&mut shared.timer_set)
        {
            duty.stop_timer();
            // It may have been set for input that nobody is reading.
            shared.state.changes += 1;
        }
    }

    fn sleep<'a>(&self, mut shared: Guard<'a>) -> Guard<'a> {
        shared.sleepers += 1;
        shared = self
            .changed
            .wait(shared)
            .unwrap_or_else(PoisonError::into_inner);
        shared.sleepers -= 1;
        shared
    }

    fn poll<'a>(&'a self, mut shared: Guard<'a>) -> Guard<'a> {
        let mut interest = PollFlags::IN;
        interest.set(PollFlags::OUT, shared.state.is_blocked());
        shared.polling = Some(interest);
        let socket = shared.state.wire.as_ref().map(|wire| wire.socket.clone());
        drop(shared);
        let mut watched = [
            PollFd::new(&self.poke, PollFlags::IN),
            match &socket {
                Some(socket) => PollFd::from_borrowed_fd(socket.as_fd(), interest),
                None => PollFd::new(&self.poke, PollFlags::IN),
            },
        ];
        let _ = rustix::event::poll(&mut watched, None);
        if !watched[0].revents().is_empty() {
            let _ = rustix::io::read(&self.poke, &mut [0; 8]);
        }
        shared = lock(&self.shared);
        shared.polling = None;
        // A sleeper may have to take this thread's place.
        shared.state.changes += 1;
        shared
    }

    /// Brings every other thread's sleep into line with the state.
    fn tell_others(&self, shared: &mut Shared) {
        let state = &mut shared.state;
        let changed = std::mem::replace(&mut shared.changes_told, state.changes) != state.changes;
        if changed {
            let socket = state.wire.as_ref().map(|wire| wire.socket.as_raw_fd());
            self.descriptor
                .store(socket.unwrap_or(-1), Ordering::Relaxed);
            if shared.sleepers > 0 {
                self.changed.notify_all();
            }
        }
        let blocked = state.is_blocked();
        if (shared.polling)
            .is_some_and(|flags| changed || blocked && !flags.contains(PollFlags::OUT))
        {
            let _ = rustix::io::write(&self.poke, &1u64.to_ne_bytes());
        }
        if std::mem::take(&mut state.broke) {
            let _ = self.keeper.send(());
        }
        let Some(duty) = &self.duty else { return };
        if changed && (state.lost.is_some() || !shared.claimed && state.has_input()) {
            shared.timer_set = true;
            duty.wake_after(Duration::ZERO);
        }
        let mut interest = EventFlags::empty();
        let deferred = shared.quiet && shared.timer_set;
        interest.set(EventFlags::IN, !shared.claimed && !deferred);
        interest.set(EventFlags::OUT, !shared.claimed && blocked);
        let wanted = Some((interest, state.attempt));
        if let Some(wire) = state.wire.as_ref().filter(|_| shared.watched != wanted) {
            duty.watch(&wire.socket, interest);
            shared.watched = wanted;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiter {
    Writer,
    /// A reader between messages, which a nudge interrupts.
    Reader,
    /// A reader in the middle of a message.
    Filler,
}

impl Reader<'_> {
    /// Flushes, and waits until there is something to read. Returns false after a [`Lane::nudge`].
    pub fn wait_for_input(&mut self) -> Result<bool, Lost> {
        (self.lane).wait(&mut &mut [][..], Waiter::Reader, |state, _| {
            !state.inbox.is_empty()
        })
    }

    /// Gives up the lane when no answer is outstanding, which saves a quick exchange two system calls.
    pub fn rest(self) {
        lock(&self.lane.shared).quiet = true;
    }

    /// Gives up the lane, and for a moment the core too, unless other programs would take that.
    pub fn give_way(self) {
        let (lane, now) = (self.lane, Instant::now());
        let mut shared = lock(&lane.shared);
        let deadline = shared.spin.pays(now).then(|| shared.courtesy.begin(now));
        drop(shared);
        drop(self);
        if let Some(deadline) = deadline.flatten() {
            std::thread::yield_now();
            lock(&lane.shared)
                .courtesy
                .end(deadline, Instant::now(), true);
        }
    }

    /// Whether input has already been taken off the socket.
    pub fn has_input(&mut self) -> bool {
        let mut shared = lock(&self.lane.shared);
        if shared.state.inbox.is_empty() && shared.state.has_input() {
            (shared.state).pump(&mut &mut [][..], |state, _| {
                !state.inbox.is_empty() || !state.has_input()
            });
            self.lane.tell_others(&mut shared);
        }
        !shared.state.inbox.is_empty()
    }

    /// Fills `destination` with the next bytes of the stream.
    pub fn read(&mut self, mut destination: &mut [u8]) -> Result<(), Lost> {
        let full = |_: &State, unfilled: &[u8]| unfilled.is_empty();
        self.lane
            .wait(&mut destination, Waiter::Filler, full)
            .map(drop)
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let mut shared = lock(&self.lane.shared);
        shared.claimed = false;
        shared.state.changes += 1;
        self.lane.tell_others(&mut shared);
    }
}
