//! Command queues: the order among commands, and when a call has to wait.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    EventId, Followers, Operation, Outcome, QueueId, Request, cl, require,
};
use ldgpu_stream::Payload;

use super::command::{Command, Stage};
use super::handle::handle;
use super::schedule::Schedule;
use super::trace::Subject;
use super::{Context, Device, Event, Executor, Header, Job, Order, Work};
use crate::host::{self, Process};

/// Past this many held commands, a program waits for its queue.
const HELD_LIMIT: usize = 1 << 14;
/// Behind a user event it cannot wait, and past this many its commands are refused.
const GATED_LIMIT: usize = 1 << 18;
/// A worker may be made to wait for this many bytes of bulk transfers, and answers nothing meanwhile.
/// Smaller writes can hold up a call for as long, by filling the main lane's window.
const LEAD_LIMIT: usize = 8 << 20;

#[repr(C)]
pub(crate) struct Queue {
    header: Header,
    pub(crate) id: QueueId,
    pub(crate) context: Arc<Context>,
    pub(crate) device: Arc<Device>,
    pub(crate) bits: u64,
    /// The list that the program gave, with its terminator.
    pub(crate) properties: Vec<u64>,
    pub(crate) in_order: bool,
    pub(super) line: Mutex<Line>,
    /// Runs its native kernels, for which a callback or another queue's may wait.
    pub(super) tasks: Executor,
}
handle!(Queue, CL_INVALID_COMMAND_QUEUE);

/// A queue's progress. Commands are numbered as they leave for the worker.
#[derive(Default)]
pub(super) struct Line {
    /// The commands that have not passed, and the last barrier among them.
    pub(super) open: BTreeMap<EventId, Arc<Event>>,
    barrier: Option<EventId>,
    /// In an in-order queue, the event of the newest command, if that has one.
    tail: Weak<Event>,
    pub(super) issued: u64,
    /// All up to here have ended.
    settled: u64,
    /// The last one whose progress the program could observe.
    visible: u64,
    /// The last one that may keep the device for any length of time.
    computing: u64,
    /// The bytes of the unsettled transfers whose followers have been sent.
    leading: usize,
    /// The last one that the program has waited for.
    pub(super) awaited: u64,
}

pub(crate) struct Queued {
    pub(crate) event: Option<Arc<Event>>,
    /// The driver has accepted it.
    pub(crate) confirmed: bool,
}

impl Line {
    pub(super) fn issue(&mut self, operation: &Operation, visible: bool) -> u64 {
        self.issued += 1;
        if let Operation::Launch(_) = operation {
            self.computing = self.issued;
        }
        if visible {
            self.visible = self.issued;
        }
        self.issued
    }

    fn check_room(&self) -> Outcome {
        require(self.open.len() < GATED_LIMIT, cl::CL_OUT_OF_HOST_MEMORY).inspect_err(|_| {
            host::warn(format_args!(
                "a queue has reached the limit of {GATED_LIMIT} commands behind a user event"
            ));
        })
    }

    /// Makes later commands follow one that does not pass at once.
    fn hold(&mut self, command: &Command) {
        let Some(event) = &command.event else { return };
        let blockers = command.blockers.iter().map(|(blocker, _)| blocker);
        event.follows(blockers.chain(&command.waits));
        self.open.insert(event.id, event.clone());
        if event.kind == cl::CL_COMMAND_BARRIER {
            self.barrier = Some(event.id);
        }
    }

    /// The command to wait for when too many are held, if it will pass by itself.
    fn oldest_of_too_many(&self) -> Option<Arc<Event>> {
        let oldest = self.open.values().next()?;
        (self.open.len() > HELD_LIMIT && oldest.comes_unaided()).then(|| oldest.clone())
    }

    pub(super) fn is_settled(&self) -> bool {
        self.settled == self.issued
    }

    pub(super) fn settle(&mut self, sequence: u64) {
        self.settled = self.settled.max(sequence);
    }
}

impl Queue {
    /// `properties` are pairs with no terminator; `listed` is what a query is to return.
    pub(crate) fn new(
        context: &Arc<Context>,
        device: Arc<Device>,
        properties: &[u64],
        listed: Vec<u64>,
    ) -> Outcome<Arc<Self>> {
        require(
            context.devices.iter().any(|own| device.is_within(own)),
            cl::CL_INVALID_DEVICE,
        )?;
        let is_bits = |pair: &&[u64]| pair[0] == u64::from(cl::CL_QUEUE_PROPERTIES);
        let bits = properties
            .chunks_exact(2)
            .find(is_bits)
            .map_or(0, |pair| pair[1]);
        let known = [
            cl::CL_QUEUE_PROPERTIES.into(),
            cl::CL_QUEUE_SIZE.into(),
            cl::CL_QUEUE_PRIORITY_KHR,
            cl::CL_QUEUE_THROTTLE_KHR,
        ];
        require(
            properties.chunks(2).all(|pair| known.contains(&pair[0])),
            cl::CL_INVALID_VALUE,
        )?;
        let is_default =
            bits & cl::CL_QUEUE_ON_DEVICE_DEFAULT != 0 && bits & cl::CL_QUEUE_ON_DEVICE != 0;
        if let Some(existing) = context.default_queue(&device).filter(|_| is_default) {
            return Ok(existing);
        }
        let plain = properties.chunks(2).all(|pair| is_bits(&pair)) && properties.len() <= 2;
        let in_doubt = !plain
            || bits
                & !device
                    .facts
                    .value::<u64>(cl::CL_DEVICE_QUEUE_ON_HOST_PROPERTIES)
                != 0;
        let id = QueueId(context.session.name());
        context.session.queues.fetch_add(1, Ordering::Relaxed);
        let queue = Arc::new(Self {
            header: Header::default(),
            id,
            context: context.clone(),
            device,
            bits,
            properties: listed,
            in_order: bits & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
            line: Mutex::default(),
            tasks: Executor::default(),
        });
        let timed = [
            cl::CL_QUEUE_PROPERTIES.into(),
            bits | cl::CL_QUEUE_PROFILING_ENABLE,
        ];
        let sent = if Process::current().trace.is_on() && !in_doubt {
            &timed
        } else {
            properties
        };
        context.session.tell(
            Request::CreateQueue(id, context.id, queue.device.id, sent.to_vec()),
            Payload::NONE,
            in_doubt,
        )?;
        if is_default {
            context.set_default_queue(&queue);
        }
        Ok(queue)
    }

    pub(crate) fn enqueue(self: &Arc<Self>, mut order: Order, work: Work) -> Outcome<Queued> {
        let session = self.context.session;
        if order.doubt == Some(Ok(())) || session.strict {
            self.await_turn(&order.waits);
        }
        let mut schedule = lock(&session.schedule);
        self.context.check()?;
        let mut line = lock(&self.line);
        line.check_room()?;
        let mut command = self.command(&line, &mut order, work);
        let blocker = schedule.blocker(&mut command);
        let sound = command.waits.iter().all(|wait| wait.status() >= 0);
        let direct = blocker.is_none() && command.work.is_direct() && sound;
        let asked = direct && (order.doubt.is_some() || session.strict);
        if !asked {
            order.doubt.unwrap_or(Ok(()))?;
        }
        let free = command.waits.is_empty();
        let unseen =
            free && self.in_order && line.settled >= line.visible && !schedule.has_failure(self.id);
        let writes = matches!(command.work, Work::Write(..));
        let early = order.blocking && writes && direct && unseen && !asked && !order.observable;
        let awaited = order.wants_event || order.blocking || command.work.needs_report();
        let watched = !early && (awaited || !free || blocker.is_some());
        let traced = Process::current().trace.is_on();
        let event = (watched || order.wants_event || traced)
            .then(|| Event::of_command(self, order.kind, early));
        if let Some(event) = event.as_ref().filter(|_| traced) {
            let (kernel, bytes) = (order.kernel.take(), command.work.bytes());
            event.describe(Subject { kernel, bytes });
        }
        (command.early, command.visible) = (early, watched || order.observable);
        command.event.clone_from(&event);
        line.tail =
            (event.as_ref().filter(|_| self.in_order)).map_or_else(Weak::new, Arc::downgrade);
        if !direct {
            line.hold(&command);
        }
        let oldest = line.oldest_of_too_many();
        drop(line);
        let call = asked
            .then(|| session.expect_answer(&mut schedule))
            .transpose()?;
        let starts_late = blocker.is_some() || command.work.is_bulk();
        if let Some(event) = &event
            && starts_late
            && order.wants_event
            && self.is_profiled()
        {
            event.queued_with(self.stamp(&mut schedule));
        }
        let has_room = match blocker {
            Some(blocker) => {
                schedule.park(blocker, command);
                true
            }
            None => schedule.start(session, command, call.as_ref().map(|(call, _)| *call)),
        };
        drop(schedule);
        if let Some(Err(code)) = call.map(|(call, slot)| session.await_answer::<()>(call, &slot)) {
            event.inspect(|event| {
                session.update_from_aside(|schedule| schedule.conclude(session, event, code))
            });
            return Err(code);
        }
        oldest.inspect(|oldest| session.wait(oldest.id.0, || oldest.has_reached(Stage::Passed)));
        match &event {
            Some(event) if order.blocking && !early => {
                Event::wait_for_all(std::slice::from_ref(event))?
            }
            _ => session.make_room(has_room)?,
        }
        Ok(Queued {
            event,
            confirmed: asked,
        })
    }

    /// Waits until the driver can be asked about a new command, unless that is up to a user event.
    fn await_turn(&self, waits: &[Arc<Event>]) {
        let held: Vec<_> = self
            .predecessors(&lock(&self.line), false)
            .cloned()
            .collect();
        for event in held
            .iter()
            .chain(waits)
            .filter(|event| event.comes_unaided())
        {
            let session = self.context.session;
            session.wait(event.id.0, || event.has_reached(Stage::Passed));
        }
    }

    /// A command that follows its wait list, and what this queue still holds.
    fn command(self: &Arc<Self>, line: &Line, order: &mut Order, work: Work) -> Command {
        let mut waits = std::mem::take(&mut order.waits);
        let sweeps = waits.is_empty()
            && matches!(order.kind, cl::CL_COMMAND_MARKER | cl::CL_COMMAND_BARRIER);
        waits.retain(|wait| wait.status() != cl::CL_COMPLETE);
        let stage = match work {
            Work::Host(_) => Stage::Ended,
            _ => Stage::Passed,
        };
        let listed = waits.iter().map(|wait| (wait.clone(), stage));
        let held = self.predecessors(line, sweeps);
        Command {
            blockers: listed
                .chain(held.map(|event| (event.clone(), Stage::Passed)))
                .collect(),
            waits,
            keep: std::mem::take(&mut order.keep),
            ..Command::new(self.clone(), work)
        }
    }

    /// Whether no other queue could be held up by this one's commands.
    pub(super) fn is_alone(&self) -> bool {
        self.in_order && self.context.session.queues.load(Ordering::Relaxed) == 1
    }

    /// Sending what follows a bulk transfer saves a round trip, but stops the worker until that
    /// transfer has ended. So it is done only where the stop is short.
    pub(super) fn followers(self: &Arc<Self>, bytes: usize, waits: &[Arc<Event>]) -> Followers {
        let is_own = |wait: &Arc<Event>| {
            wait.queue
                .as_ref()
                .is_some_and(|queue| Arc::ptr_eq(queue, self))
        };
        let free = self.is_alone()
            && waits
                .iter()
                .all(|wait| wait.status() <= cl::CL_COMPLETE || is_own(wait));
        let mut line = lock(&self.line);
        let leading = bytes.saturating_add(if line.is_settled() { 0 } else { line.leading });
        let leads = free && line.settled >= line.computing && leading <= LEAD_LIMIT;
        line.leading = if leads { leading } else { 0 };
        if leads {
            Followers::Sent
        } else {
            Followers::Held
        }
    }

    pub(super) fn is_profiled(&self) -> bool {
        self.bits & cl::CL_QUEUE_PROFILING_ENABLE != 0
    }

    /// A marker that overtakes the held commands, and so shows the device's clock and progress.
    pub(super) fn stamp(self: &Arc<Self>, schedule: &mut Schedule) -> Arc<Event> {
        let event = Event::of_command(self, cl::CL_COMMAND_MARKER, false);
        let mut marker = Command::new(self.clone(), Work::Device(Operation::Marker));
        marker.event = Some(event.clone());
        schedule.start(self.context.session, marker, None);
        event
    }

    /// The commands of this queue that are still here and that a new one has to follow.
    fn predecessors<'a>(
        &self,
        line: &'a Line,
        sweeps: bool,
    ) -> impl Iterator<Item = &'a Arc<Event>> {
        let all = (sweeps && !self.in_order).then(|| line.open.values());
        let last = match self.in_order {
            true => line.open.values().next_back(),
            false => line.barrier.and_then(|barrier| line.open.get(&barrier)),
        };
        all.into_iter().flatten().chain(last)
    }

    /// Runs `job` in this process, in its place in the queue.
    pub(crate) fn enqueue_on_host(self: &Arc<Self>, mut order: Order, job: Job) -> Outcome<Queued> {
        let before = self.step(
            std::mem::take(&mut order.waits),
            Work::Device(Operation::Marker),
        )?;
        let during = self.step(before, Work::Host(job))?;
        // The last step is the program's event, and gives it times by the device's clock.
        self.enqueue(
            Order {
                waits: during,
                ..order
            },
            Work::Device(Operation::Marker),
        )
    }

    /// Enqueues one part of a command that has several. Returns the wait list for the next part.
    pub(crate) fn step(
        self: &Arc<Self>,
        waits: Vec<Arc<Event>>,
        work: Work,
    ) -> Outcome<Vec<Arc<Event>>> {
        let queued = self.enqueue(
            Order {
                waits,
                wants_event: true,
                ..Order::default()
            },
            work,
        )?;
        Ok(queued.event.into_iter().collect())
    }

    pub(crate) fn flush(&self) -> Outcome {
        self.context.session.lane.flush();
        self.context.check()
    }

    pub(crate) fn finish(self: &Arc<Self>) -> Outcome {
        let (session, began) = (self.context.session, Instant::now());
        // A report that is coming anyway vouches for all before it, and saves asking for another.
        let tail = lock(&self.line).tail.upgrade();
        let vouched = tail.and_then(|tail| {
            session.wait(tail.id.0, || tail.status() <= cl::CL_COMPLETE);
            (tail.status() == cl::CL_COMPLETE).then(|| tail.sequence())
        });
        let mut schedule = lock(&session.schedule);
        let mut line = lock(&self.line);
        let idle = line.open.is_empty() && line.is_settled();
        if let Some(ended) = idle.then_some(line.issued).or(vouched) {
            let travelled = line.awaited < ended;
            line.awaited = line.awaited.max(ended);
            drop(line);
            let failure = schedule.tell_failure(self);
            drop(schedule);
            session.tally.count(began, travelled);
            return failure.map_or_else(|| self.context.check(), Err);
        }
        drop(line);
        drop(schedule);
        let order = Order {
            kind: cl::CL_COMMAND_MARKER,
            blocking: true,
            ..Order::default()
        };
        self.enqueue(order, Work::Device(Operation::Finish))
            .map(drop)
    }
}

impl Context {
    /// Fails once the session is lost, or a write that was reported early has failed.
    pub(crate) fn check(&self) -> Outcome {
        let spoiled = self.spoiled.load(Ordering::Acquire);
        self.session
            .check()
            .and(require(spoiled == cl::CL_SUCCESS, spoiled))
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.context.session.queues.fetch_sub(1, Ordering::Relaxed);
        self.context.session.release(self.id);
    }
}
