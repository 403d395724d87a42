//! Decides when each command may leave for the worker, and what its end sets free.
//!
//! A command is held here while it depends on anything that only the host can bring about: a user
//! event, a native kernel, a bulk transfer, or a read that has yet to fill its source. So the worker
//! never waits for a later message, and flow control cannot deadlock. The exception is a short bulk
//! transfer in a program's only queue, whose chunks are on their way before any command that follows it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    self as protocol, Area, ByteBuf, CHUNK, CallId, Envelope, EventId, Followers, Operation,
    Outcome, QueueId, Request, Times, cl,
};
use ldgpu_stream::{Lost, Payload};
use rustc_hash::FxHashMap;

use super::command::{Command, Keep, Stage};
use super::session::{LOST, Slot};
use super::sleepers::{Alarm, Sleepers};
use super::{Event, Job, Queue, Session, Work};
use crate::host::Region;

/// A command whose end the worker will report.
struct Flight {
    event: Arc<Event>,
    waits: Vec<Arc<Event>>,
    region: Option<Arc<Region>>,
    /// What a read brings, and how many of its chunks are still to land.
    read: Option<(Area, usize)>,
    report: Option<Report>,
    /// Its success shows that all before it in its queue has ended.
    settles: bool,
    _keep: Keep,
}

type Report = (i32, Option<Box<Times>>);

/// A failure that fails every later report of its queue, up to where the program has been told.
struct Failure {
    code: i32,
    told_at: Option<u64>,
}

#[derive(Default)]
pub(super) struct Schedule {
    pub(super) calls: FxHashMap<CallId, Slot>,
    pub(super) sleepers: Sleepers,
    parked: FxHashMap<(EventId, Stage), Vec<Command>>,
    ready: VecDeque<Command>,
    flights: FxHashMap<EventId, Flight>,
    /// The end of each pending read's destination, by its start, and the longest of them.
    landings: BTreeMap<(usize, EventId), usize>,
    longest_landing: usize,
    failures: FxHashMap<QueueId, Failure>,
}

impl Schedule {
    /// The first thing that holds `command` back.
    pub(super) fn blocker(&self, command: &mut Command) -> Option<(EventId, Stage)> {
        while let Some((event, stage)) = command.blockers.last() {
            if !event.has_reached(*stage) {
                return Some((event.id, *stage));
            }
            command.blockers.pop();
        }
        // Small reads land in order by themselves, but a bulk lane can overtake them.
        let used = match &command.work {
            Work::Write(_, region) => region.addresses(),
            Work::Read(_, region) if command.work.is_bulk() => region.addresses(),
            _ => return None,
        };
        let near =
            (used.start.saturating_sub(self.longest_landing), EventId(0))..(used.end, EventId(0));
        let (&(_, read), _) = self
            .landings
            .range(near)
            .find(|(_, end)| **end > used.start)?;
        Some((read, Stage::Ended))
    }

    pub(super) fn park(&mut self, blocker: (EventId, Stage), command: Command) {
        self.parked.entry(blocker).or_default().push(command);
    }

    /// Starts a command that nothing holds back. Returns false if the lane is short of room.
    pub(super) fn start(
        &mut self,
        session: &'static Session,
        mut command: Command,
        call: Option<CallId>,
    ) -> bool {
        if let Some(blocker) = self.gate(&mut command) {
            self.park(blocker, command);
            return true;
        }
        let Command {
            queue,
            event,
            waits,
            work,
            keep,
            early,
            visible,
            ..
        } = command;
        if let Some((event, cause)) = event
            .as_ref()
            .zip(waits.iter().find(|wait| wait.status() < 0))
        {
            self.refuse(&queue, event, cause);
            return true;
        }
        let followers = work
            .bulk_bytes()
            .map_or(Followers::Sent, |bytes| queue.followers(bytes, &waits));
        let (operation, mut region) = match work.into_operation(early, followers) {
            Ok(parts) => parts,
            Err(job) => {
                run_on_host(&queue, job, event, keep);
                return true;
            }
        };
        let mut copy;
        let payload = match (&operation, &region) {
            (Operation::Write(_), Some(source)) if event.is_some() => {
                Payload::Lent(source.clone(), 0..source.bytes())
            }
            (Operation::Write(_) | Operation::EarlyWrite(_), _) => {
                copy = region
                    .take()
                    .map(|source| source.to_vec())
                    .unwrap_or_default();
                Payload::of(&mut copy)
            }
            _ => Payload::NONE,
        };
        let (read, chunks) = match operation {
            Operation::Read(area) => (Some((area, 0)), None),
            Operation::BulkRead(area, _) => (Some((area, area.chunks())), Some((area, None))),
            Operation::BulkWrite(area, _) => (None, Some((area, region.as_ref()))),
            _ => (None, None),
        };
        let sequence = lock(&queue.line).issue(&operation, visible);
        let settles = queue.in_order || matches!(operation, Operation::Finish);
        let pending = waits.iter().filter(|wait| wait.status() > 0);
        let request = Request::Enqueue(protocol::Command {
            queue: queue.id,
            event: event.as_ref().map(|event| event.id),
            waits: pending.map(|wait| wait.id).collect(),
            operation,
        });
        let has_room = session.lane.send(&Envelope { call, request }, payload);
        let Some(event) = event else { return has_room };
        event.submitted(sequence, followers == Followers::Sent);
        if let Some((area, source)) = chunks {
            session.lane.flush();
            session.start_chunks(event.id, &area, source);
        }
        if followers == Followers::Sent {
            self.pass(&event);
        }
        self.add_flight(Flight {
            event,
            waits,
            region,
            read,
            report: None,
            settles,
            _keep: keep,
        });
        has_room
    }

    fn add_flight(&mut self, flight: Flight) {
        let id = flight.event.id;
        if let Some(destination) = flight.read.and(flight.region.as_ref()) {
            let addresses = destination.addresses();
            self.longest_landing = self.longest_landing.max(addresses.len());
            self.landings.insert((addresses.start, id), addresses.end);
        }
        self.flights.insert(id, flight);
    }

    /// A bulk transfer occupies its lanes from the moment it leaves. Where another could be held up
    /// behind it, it stays here until the device is ready for it.
    fn gate(&mut self, command: &mut Command) -> Option<(EventId, Stage)> {
        let queue = &command.queue;
        if !command.work.is_bulk()
            || queue.is_alone()
            || std::mem::replace(&mut command.gated, true)
        {
            return None;
        }
        let busy = queue.in_order && !lock(&queue.line).is_settled();
        let awaited = command
            .waits
            .iter()
            .cloned()
            .chain(busy.then(|| queue.stamp(self)));
        command
            .blockers
            .extend(awaited.map(|event| (event, Stage::Ended)));
        self.blocker(command)
    }

    /// Ends a command that waited for a failed one. Unless the program asked for that, by a user
    /// event, its next wait hears of it.
    fn refuse(&mut self, queue: &Queue, event: &Arc<Event>, cause: &Event) {
        let code = cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
        if cause.aborted.load(Ordering::Relaxed) {
            event.aborted.store(true, Ordering::Relaxed);
        } else {
            self.fail_queue(queue.id, code);
        }
        self.end(event, (code, None));
    }

    pub(super) fn answer(&mut self, call: CallId, answer: Outcome<ByteBuf>) {
        self.calls.remove(&call).map(|slot| slot.set(answer));
        self.sleepers.changed(call.0);
    }

    pub(super) fn expects_nothing(&self) -> bool {
        self.calls.is_empty() && self.flights.is_empty()
    }

    /// Where the bytes of a pending read go.
    pub(super) fn destination(&self, id: EventId) -> Option<(Area, Arc<Region>)> {
        let flight = self.flights.get(&id)?;
        Some((flight.read?.0, flight.region.clone()?))
    }

    /// Returns what to wait for before acting on another report: a read whose followers have been
    /// sent must land before they end.
    pub(super) fn reported(
        &mut self,
        session: &'static Session,
        id: EventId,
        report: Report,
        with_bytes: bool,
    ) -> Result<Option<Alarm>, Lost> {
        let flight = self
            .flights
            .get_mut(&id)
            .ok_or_else(|| Lost::violation("a report on no command"))?;
        let inline = |(area, _): (Area, usize)| {
            area.bytes()
                .is_some_and(|bytes| (1..=CHUNK).contains(&bytes))
        };
        if report.0 == cl::CL_COMPLETE && flight.read.is_some_and(inline) != with_bytes {
            return Err(Lost::violation("a read without its bytes"));
        }
        flight.report = Some(report);
        let followed = flight.event.has_reached(Stage::Passed);
        let landed = self.land_if_whole(session, id);
        Ok((followed && !landed).then(|| self.sleepers.alarm(id.0)))
    }

    /// Counts a chunk. Returns whether that completed its read.
    pub(super) fn landed(&mut self, session: &'static Session, id: EventId) -> bool {
        if let Some((_, remaining)) = self
            .flights
            .get_mut(&id)
            .and_then(|flight| flight.read.as_mut())
        {
            *remaining = remaining.saturating_sub(1);
        }
        self.land_if_whole(session, id)
    }

    fn land_if_whole(&mut self, session: &'static Session, id: EventId) -> bool {
        let flight = self
            .flights
            .get_mut(&id)
            .filter(|flight| flight.read.is_none_or(|(_, remaining)| remaining == 0));
        let Some((mut status, times)) = flight.and_then(|flight| flight.report.take()) else {
            return false;
        };
        let Some(flight) = self.take_flight(id) else {
            return false;
        };
        if let Some(queue) = &flight.event.queue {
            let sequence = flight.event.sequence();
            // A command that the driver has refused is reported while earlier ones still run.
            if flight.settles && status == cl::CL_COMPLETE {
                lock(&queue.line).settle(sequence);
            }
            if flight.waits.iter().any(|wait| wait.status() < 0) {
                self.fail_queue(queue.id, cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            }
            let failure = self
                .failures
                .get(&queue.id)
                .filter(|failure| failure.told_at.is_none_or(|at| sequence <= at));
            if status == cl::CL_COMPLETE {
                status = failure.map_or(queue.context.spoiled.load(Ordering::Acquire), |failure| {
                    failure.code
                });
            }
        }
        // A destructor must not be able to run late because of this flight.
        let Flight { event, .. } = { flight };
        self.end(&event, (status, times));
        self.run_ready(session);
        true
    }

    /// After this, the command's host memory is the program's again.
    fn take_flight(&mut self, id: EventId) -> Option<Flight> {
        let flight = self.flights.remove(&id)?;
        if let Some(region) = &flight.region {
            region.close();
            self.landings.remove(&(region.addresses().start, id));
        }
        if self.landings.is_empty() {
            self.longest_landing = 0;
        }
        Some(flight)
    }

    /// Ends an event for a reason that arose in this process.
    pub(super) fn conclude(&mut self, session: &'static Session, event: &Arc<Event>, status: i32) {
        self.take_flight(event.id);
        self.end(event, (status, None));
        self.run_ready(session);
    }

    fn pass(&mut self, event: &Event) {
        self.sleepers.changed(event.id.0);
        if let Some(queue) = &event.queue {
            lock(&queue.line).open.remove(&event.id);
        }
        self.ready.extend(
            self.parked
                .remove(&(event.id, Stage::Passed))
                .into_iter()
                .flatten(),
        );
    }

    fn end(&mut self, event: &Arc<Event>, (status, times): Report) {
        event.end(status, times);
        self.pass(event);
        self.ready.extend(
            self.parked
                .remove(&(event.id, Stage::Ended))
                .into_iter()
                .flatten(),
        );
    }

    fn run_ready(&mut self, session: &'static Session) {
        while let Some(mut command) = self.ready.pop_front() {
            match self.blocker(&mut command) {
                Some(blocker) => self.park(blocker, command),
                None => drop(self.start(session, command, None)),
            }
        }
    }

    /// Returns whether this is news.
    pub(super) fn fail_queue(&mut self, queue: QueueId, code: i32) -> bool {
        let news = self
            .failures
            .get(&queue)
            .is_none_or(|failure| failure.told_at.is_some());
        if news {
            self.failures.insert(
                queue,
                Failure {
                    code,
                    told_at: None,
                },
            );
        }
        news
    }

    /// The queue's failure, unless the program has been told. Commands made from now on are spared.
    pub(super) fn tell_failure(&mut self, queue: &Queue) -> Option<i32> {
        let failure = self
            .failures
            .get_mut(&queue.id)
            .filter(|failure| failure.told_at.is_none())?;
        failure.told_at = Some(lock(&queue.line).issued);
        Some(failure.code)
    }

    pub(super) fn has_failure(&self, queue: QueueId) -> bool {
        self.failures
            .get(&queue)
            .is_some_and(|failure| failure.told_at.is_none())
    }

    /// Fails every call and command, for a session that has been lost.
    pub(super) fn abandon(&mut self, session: &'static Session) {
        for call in self.calls.keys().copied().collect::<Vec<_>>() {
            self.answer(call, Err(LOST));
        }
        let held: Vec<_> = self
            .parked
            .drain()
            .flat_map(|(_, commands)| commands)
            .filter_map(|command| command.event)
            .collect();
        let mut events: Vec<_> = self
            .flights
            .values()
            .map(|flight| flight.event.clone())
            .chain(held)
            .collect();
        events.sort_by_key(|event| event.id);
        events
            .iter()
            .for_each(|event| self.conclude(session, event, LOST));
    }
}

fn run_on_host(queue: &Queue, job: Job, event: Option<Arc<Event>>, keep: Keep) {
    let session = queue.context.session;
    queue.tasks.run(Box::new(move || {
        job();
        drop(keep);
        if let Some(event) = event {
            session
                .update_from_aside(|schedule| schedule.conclude(session, &event, cl::CL_COMPLETE));
        }
    }));
}
