//! Events: their status, callbacks and times, and waiting for them.

use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{EventId, Outcome, Times, cl, require};

use super::command::Stage;
use super::handle::handle;
use super::trace::Subject;
use super::{Context, Header, Queue};
use crate::host::Process;

pub(crate) type Callback = Box<dyn FnOnce(&Arc<Event>, i32) + Send>;

#[repr(C)]
pub(crate) struct Event {
    header: Header,
    pub(crate) id: EventId,
    pub(crate) context: Arc<Context>,
    /// A user event has none.
    pub(crate) queue: Option<Arc<Queue>>,
    pub(crate) kind: u32,
    /// It failed because the program asked for that, by a user event.
    pub(super) aborted: AtomicBool,
    /// It is a user event, or was queued behind one that had not been set.
    on_user: AtomicBool,
    /// The program has been told that it is complete.
    early: bool,
    status: AtomicI32,
    sequence: AtomicU64,
    /// The worker has a driver event for it, or had one.
    on_worker: AtomicBool,
    details: Mutex<Details>,
}
handle!(Event, CL_INVALID_EVENT);

#[derive(Default)]
struct Details {
    times: Option<Box<Times>>,
    /// For a command that starts late, a marker that went in its place when it was queued.
    stamp: Option<Arc<Event>>,
    /// Only while a trace is being made.
    subject: Option<Box<Subject>>,
    /// Each with the status that it waits for.
    callbacks: Vec<(i32, Callback)>,
}

impl Event {
    pub(crate) fn of_user(context: Arc<Context>) -> Arc<Self> {
        context.session.user_events.fetch_add(1, Ordering::Relaxed);
        Self::new(context, None, cl::CL_COMMAND_USER, cl::CL_SUBMITTED, false)
    }

    pub(super) fn of_command(queue: &Arc<Queue>, kind: u32, early: bool) -> Arc<Self> {
        Self::new(
            queue.context.clone(),
            Some(queue.clone()),
            kind,
            cl::CL_QUEUED,
            early,
        )
    }

    fn new(
        context: Arc<Context>,
        queue: Option<Arc<Queue>>,
        kind: u32,
        status: i32,
        early: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            header: Header::default(),
            id: EventId(context.session.name()),
            context,
            on_user: AtomicBool::new(queue.is_none()),
            queue,
            kind,
            aborted: AtomicBool::new(false),
            early,
            status: AtomicI32::new(status),
            sequence: AtomicU64::new(0),
            on_worker: AtomicBool::new(false),
            details: Mutex::default(),
        })
    }

    pub(super) fn status(&self) -> i32 {
        self.status.load(Ordering::Acquire)
    }

    /// The status as the program is to see it.
    pub(crate) fn poll(self: &Arc<Self>) -> i32 {
        if self.early {
            let _ = Self::wait_for_all(std::slice::from_ref(self));
        } else if self.status() > cl::CL_COMPLETE {
            self.context.session.lane.flush();
            // A program that polls in a loop must leave a core for the thread that reads.
            std::thread::yield_now();
        }
        self.status()
    }

    pub(crate) fn time(self: &Arc<Self>, name: u32) -> Outcome<u64> {
        let profiled = self.queue.as_ref().is_some_and(|queue| queue.is_profiled());
        require(
            profiled && self.poll() == cl::CL_COMPLETE,
            cl::CL_PROFILING_INFO_NOT_AVAILABLE,
        )?;
        let stamp = lock(&self.details)
            .stamp
            .clone()
            .filter(|_| name == cl::CL_PROFILING_COMMAND_QUEUED);
        if let Some(Ok(queued)) = stamp.map(|stamp| stamp.time(name)) {
            return Ok(queued);
        }
        let details = lock(&self.details);
        let times = details
            .times
            .as_ref()
            .ok_or(cl::CL_PROFILING_INFO_NOT_AVAILABLE)?;
        *times
            .get(name.wrapping_sub(cl::CL_PROFILING_COMMAND_QUEUED) as usize)
            .ok_or(cl::CL_INVALID_VALUE)?
    }

    pub(super) fn follows<'a>(&self, mut others: impl Iterator<Item = &'a Arc<Self>>) {
        let holds = |other: &Arc<Self>| {
            other.on_user.load(Ordering::Relaxed) && !other.has_reached(Stage::Passed)
        };
        self.on_user.store(others.any(holds), Ordering::Relaxed);
    }

    /// Whether it passes without the program setting a user event, so that waiting for it is safe.
    pub(super) fn comes_unaided(&self) -> bool {
        !self.on_user.load(Ordering::Relaxed)
            || self.context.session.user_events.load(Ordering::Relaxed) == 0
    }

    pub(super) fn queued_with(&self, stamp: Arc<Self>) {
        lock(&self.details).stamp = Some(stamp);
    }

    pub(super) fn describe(&self, subject: Subject) {
        lock(&self.details).subject = Some(Box::new(subject));
    }

    /// Its number in its queue, or zero if it has not gone to the worker.
    pub(super) fn sequence(&self) -> u64 {
        self.sequence.load(Ordering::Relaxed)
    }

    pub(super) fn has_reached(&self, stage: Stage) -> bool {
        self.status() <= cl::CL_COMPLETE
            || stage == Stage::Passed && self.on_worker.load(Ordering::Relaxed)
    }

    pub(super) fn submitted(self: &Arc<Self>, sequence: u64, on_worker: bool) {
        self.sequence.store(sequence, Ordering::Relaxed);
        self.on_worker.store(on_worker, Ordering::Relaxed);
        self.advance(&mut lock(&self.details), cl::CL_SUBMITTED);
    }

    pub(super) fn end(self: &Arc<Self>, status: i32, times: Option<Box<Times>>) {
        let mut details = lock(&self.details);
        if self.status() > cl::CL_COMPLETE {
            if let (Some(subject), Some(times)) = (details.subject.take(), &times) {
                Process::current().trace.device(self, *subject, times);
            }
            details.times = times;
            self.advance(&mut details, status);
        }
    }

    fn advance(self: &Arc<Self>, details: &mut Details, status: i32) {
        self.status.store(status, Ordering::Release);
        details.callbacks.sort_by_key(|(awaited, _)| -awaited);
        for (awaited, callback) in details
            .callbacks
            .extract_if(.., |(awaited, _)| status <= *awaited)
        {
            let (event, status) = (self.clone(), if status < 0 { status } else { awaited });
            Process::current()
                .callbacks
                .run(Box::new(move || callback(&event, status)));
        }
    }

    /// Runs `callback` exactly once, when the status is `awaited` or beyond.
    pub(crate) fn on(self: &Arc<Self>, awaited: i32, callback: Callback) {
        self.poll();
        let mut details = lock(&self.details);
        let status = self.status();
        if status > awaited {
            return details.callbacks.push((awaited, callback));
        }
        drop(details);
        callback(self, if status < 0 { status } else { awaited });
    }

    pub(crate) fn set_by_user(self: &Arc<Self>, status: i32) -> Outcome {
        require(self.queue.is_none(), cl::CL_INVALID_EVENT)?;
        require(status <= cl::CL_COMPLETE, cl::CL_INVALID_VALUE)?;
        let session = self.context.session;
        session.update_from_aside(|schedule| {
            require(self.status() > cl::CL_COMPLETE, cl::CL_INVALID_OPERATION)?;
            session.user_events.fetch_sub(1, Ordering::Relaxed);
            self.aborted.store(status < 0, Ordering::Relaxed);
            schedule.conclude(session, self, status);
            Ok(())
        })
    }

    /// Waits for events of one context. Fails with the status of the first that failed.
    pub(crate) fn wait_for_all(events: &[Arc<Self>]) -> Outcome {
        let Some(session) = events.first().map(|event| event.context.session) else {
            return Ok(());
        };
        let (began, mut travelled, mut outcome) = (Instant::now(), false, Ok(()));
        for event in events {
            session.wait(event.id.0, || event.status() <= cl::CL_COMPLETE);
            if let Some(queue) = &event.queue {
                // Counting by position, not by whether the report had come, keeps the clock out of it.
                let mut line = lock(&queue.line);
                travelled |= event.sequence() > line.awaited;
                line.awaited = line.awaited.max(event.sequence());
                drop(line);
                if event.status() < 0 && event.sequence() > 0 {
                    lock(&session.schedule).tell_failure(queue);
                }
            }
            outcome = outcome.and(require(event.status() == cl::CL_COMPLETE, event.status()));
        }
        session.tally.count(began, travelled);
        outcome
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if self.queue.is_none() && self.status() > cl::CL_COMPLETE {
            self.context
                .session
                .user_events
                .fetch_sub(1, Ordering::Relaxed);
        }
    }
}
