//! One process's use of one platform: sending requests, and waiting for what they bring.

use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    Budget, ByteBuf, CallId, ContextId, Envelope, FIRST_ID, Object, Outcome, Query, Request,
    VERSION, cl, require, settings,
};
use ldgpu_stream::{Client, Lane, Lost, Payload, Reader};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::schedule::Schedule;
use super::statistics::Tally;
use super::{Context, Platform};
use crate::host;

/// The error of every call that needs a session which has been lost.
pub(crate) const LOST: i32 = cl::CL_OUT_OF_RESOURCES;

/// Sessions are never freed: objects and threads refer to them until the process ends.
pub(crate) struct Session {
    pub(crate) platform: &'static Platform,
    pub(crate) client: Arc<Client>,
    pub(crate) lane: Arc<Lane>,
    pub(crate) strict: bool,
    pub(super) schedule: Mutex<Schedule>,
    pub(super) contexts: Mutex<FxHashMap<ContextId, Weak<Context>>>,
    pub(super) bulk: OnceLock<Vec<Arc<Lane>>>,
    pub(super) lost: AtomicBool,
    pub(super) tally: Tally,
    /// How many queues there are.
    pub(super) queues: AtomicUsize,
    /// How many user events have yet to be set.
    pub(super) user_events: AtomicUsize,
    next_id: AtomicU64,
    pub(super) budget: Budget,
}

/// Where an answer will be put.
pub(super) type Slot = Arc<OnceLock<Outcome<ByteBuf>>>;

/// The driver's answers that do not change.
pub(crate) struct Memo<K, V = ()>(Mutex<FxHashMap<K, V>>);

impl Session {
    pub(super) fn open(
        platform: &'static Platform,
    ) -> Result<&'static Self, Box<dyn std::error::Error>> {
        let provider = &platform.offer.provider;
        let notify = move |silent| match silent {
            true => host::warn(format_args!(
                "{provider} has not answered for 5 seconds; still trying"
            )),
            false => host::warn(format_args!("{provider} answers again")),
        };
        let (client, lane) = Client::connect(
            platform.pool.open(&platform.offer)?,
            VERSION,
            host::spawn,
            notify,
        )?;
        let session = &*Box::leak(Box::new(Self {
            platform,
            client,
            lane,
            strict: std::env::var(settings::STRICT).is_ok_and(|value| value.trim() == "1"),
            schedule: Mutex::default(),
            contexts: Mutex::default(),
            bulk: OnceLock::new(),
            lost: AtomicBool::new(false),
            tally: Tally::default(),
            queues: AtomicUsize::new(0),
            user_events: AtomicUsize::new(0),
            next_id: AtomicU64::new(FIRST_ID),
            budget: Budget::new(platform.memory_limit),
        }));
        host::spawn("ldgpu-reader", Box::new(|| session.stand_by()))?;
        session.start_statistics()?;
        Ok(session)
    }

    pub(crate) fn check(&self) -> Outcome {
        require(!self.lost.load(Ordering::Acquire), LOST)
    }

    /// A number that names nothing yet.
    pub(crate) fn name(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Never blocks, so it may be called under any lock but the lane's.
    pub(crate) fn release(&self, object: impl Into<Object>) {
        self.post(Request::Release(object.into()));
    }

    pub(crate) fn post(&self, request: Request) {
        self.lane.send(
            &Envelope {
                call: None,
                request,
            },
            Payload::NONE,
        );
    }

    /// Sends a request that has been validated here, and waits for the driver only when `in_doubt`.
    pub(crate) fn tell(
        &'static self,
        request: Request,
        payload: Payload,
        in_doubt: bool,
    ) -> Outcome {
        if in_doubt || self.strict {
            return self.ask_with(request, payload);
        }
        self.check()?;
        let has_room = self.lane.send(
            &Envelope {
                call: None,
                request,
            },
            payload,
        );
        self.make_room(has_room)
    }

    pub(super) fn make_room(&self, has_room: bool) -> Outcome {
        if has_room {
            Ok(())
        } else {
            self.lane.wait_for_room().map_err(|_| LOST)
        }
    }

    pub(crate) fn ask<T: DeserializeOwned>(&'static self, request: Request) -> Outcome<T> {
        self.ask_with(request, Payload::NONE)
    }

    pub(crate) fn query(&'static self, query: Query) -> Outcome<ByteBuf> {
        self.ask(Request::Query(query))
    }

    fn ask_with<T: DeserializeOwned>(
        &'static self,
        request: Request,
        payload: Payload,
    ) -> Outcome<T> {
        let (call, slot) = self.expect_answer(&mut lock(&self.schedule))?;
        self.lane.send(
            &Envelope {
                call: Some(call),
                request,
            },
            payload,
        );
        self.await_answer(call, &slot)
    }

    pub(super) fn expect_answer(&self, schedule: &mut Schedule) -> Outcome<(CallId, Slot)> {
        self.check()?;
        let call = CallId(self.name());
        Ok((call, schedule.calls.entry(call).or_default().clone()))
    }

    pub(super) fn await_answer<T: DeserializeOwned>(
        &'static self,
        call: CallId,
        slot: &Slot,
    ) -> Outcome<T> {
        let began = Instant::now();
        self.wait(call.0, || slot.get().is_some());
        self.tally.count(began, true);
        let bytes = slot.get().ok_or(LOST)?.as_ref().map_err(|code| *code)?;
        postcard::from_bytes(bytes).map_err(|_| LOST)
    }

    /// Blocks until `done`, which must come true by a change to the event or call of this `name`.
    /// The waiting thread reads the socket itself if it can.
    pub(super) fn wait(&'static self, name: u64, done: impl Fn() -> bool) {
        while !done() {
            match self.lane.try_claim() {
                Some(reader) => match self.read_until(reader, &done) {
                    Ok(()) => return,
                    Err(lost) => self.fail(&lost),
                },
                None => self.lane.flush(),
            }
            let mut schedule = lock(&self.schedule);
            if !done() {
                let alarm = schedule.sleepers.alarm(name);
                drop(schedule);
                alarm.wait();
            }
        }
    }

    fn read_until(&'static self, mut reader: Reader, done: impl Fn() -> bool) -> Result<(), Lost> {
        while !done() {
            reader.wait_for_input()?;
            self.read_replies(&mut reader)?;
        }
        let schedule = lock(&self.schedule);
        if schedule.expects_nothing() {
            reader.rest();
        }
        Ok(())
    }

    /// Changes the schedule, and wakes those who have waited for the change.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let mut schedule = lock(&self.schedule);
        let outcome = change(&mut schedule);
        let due = schedule.sleepers.take_due();
        drop(schedule);
        due.ring();
        outcome
    }

    /// As [`Self::update`], from a thread that is not reading the main lane.
    pub(super) fn update_from_aside<T>(&self, change: impl FnOnce(&mut Schedule) -> T) -> T {
        let outcome = self.update(change);
        self.lane.flush();
        self.lane.nudge();
        outcome
    }

    pub(crate) fn prepare_for_exit(&self) {
        self.client.announce_exit();
        self.save_statistics();
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    pub(crate) fn recall(&self, key: &K) -> Option<V> {
        lock(&self.0).get(key).cloned()
    }

    pub(crate) fn remember(&self, key: K, value: V) {
        lock(&self.0).insert(key, value);
    }

    /// Failures are not remembered, since resources may have been short.
    pub(crate) fn ask_once(&self, key: K, ask: impl FnOnce() -> Outcome<V>) -> Outcome<V> {
        self.recall(&key).map_or_else(
            || ask().inspect(|value| self.remember(key, value.clone())),
            Ok,
        )
    }
}
