//! Reads the main lane.
//!
//! The thread that has read a command also waits for it and reports it, so that an answer costs no
//! hand-over. While it waits, a second thread stands by to read whatever else arrives.

use std::convert::Infallible;
use std::ffi::CStr;
use std::sync::{Arc, Mutex, OnceLock};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    Budget, ByteBuf, CHUNK, CallId, ContextId, DeviceId, Envelope, OBJECT_LIMIT, Outcome, Reply,
    Request, cl,
};
use ldgpu_stream::{Lane, Lost, Payload, Reader};

use crate::driver::{Device, Platform};
use crate::helpers;
use crate::objects::{Objects, Queue};
use crate::output::Output;
use crate::parameters::Manner;
use crate::reports::Ledger;
use crate::transfers::Transfers;

/// While requests keep coming, queues are flushed and reported on after this many.
const BATCH: usize = 256;

/// A worker serves one session in its life.
static SESSION: OnceLock<Session> = OnceLock::new();

pub(crate) struct Session {
    pub(crate) platform: Platform,
    pub(crate) manner: Manner,
    pub(crate) budget: Budget,
    pub(crate) objects: Mutex<Objects>,
    pub(crate) ledger: Ledger,
    pub(crate) transfers: Transfers,
    pub(crate) output: Output,
    lane: OnceLock<Arc<Lane>>,
}

/// Passes on what the driver has told a context's callback.
pub(crate) fn notice(context: ContextId, text: &CStr) {
    if let Some(lane) = SESSION.get().and_then(|session| session.lane.get()) {
        lane.send(
            &Reply::Notice(context, ByteBuf::from(text.to_bytes())),
            Payload::NONE,
        );
        lane.flush();
    }
}

pub(crate) fn encode(answer: &impl serde::Serialize) -> Outcome<ByteBuf> {
    postcard::to_stdvec(answer)
        .map(ByteBuf::from)
        .map_err(|_| cl::CL_OUT_OF_HOST_MEMORY)
}

impl Session {
    pub(crate) fn start(
        platform: Platform,
        devices: Vec<Device>,
        memory_limit: Option<usize>,
        output: Output,
    ) -> &'static Self {
        let mut objects = Objects::default();
        for (device, number) in devices.into_iter().zip(0..) {
            let _ = objects.devices.put(DeviceId(number), Ok(Arc::new(device)));
        }
        SESSION.get_or_init(|| Self {
            manner: Manner::of(&platform.info(cl::CL_PLATFORM_NAME).unwrap_or_default()),
            platform,
            budget: Budget::new(memory_limit),
            objects: Mutex::new(objects),
            ledger: Ledger::default(),
            transfers: Transfers::default(),
            output,
            lane: OnceLock::new(),
        })
    }

    pub(crate) fn lane(&self) -> Result<&Lane, Lost> {
        self.lane
            .get()
            .map(|lane| &**lane)
            .ok_or_else(|| Lost::violation("it has no main lane"))
    }

    pub(crate) fn serve(&'static self, lane: &Arc<Lane>) -> Result<Infallible, Lost> {
        let lane = self.lane.get_or_init(|| lane.clone());
        self.elsewhere(|| self.output.follow(lane))?;
        self.elsewhere(|| {
            loop {
                self.read_batch(&mut lane.stand_by()?, false)?;
            }
        })?;
        loop {
            let mut reader = lane.claim();
            let queue = loop {
                if reader.wait_for_input()?
                    && let Some(queue) = self.read_batch(&mut reader, true)?
                {
                    break queue;
                }
            };
            // A driver's own threads end a short command sooner when they have nobody to wake.
            reader.give_way();
            self.drain(&queue)?;
        }
    }

    /// Handles what has arrived. If the caller `will_drain`, it may be left one queue to drain.
    fn read_batch(
        &'static self,
        reader: &mut Reader,
        will_drain: bool,
    ) -> Result<Option<Arc<Queue>>, Lost> {
        let objects = &mut *lock(&self.objects);
        for count in 1.. {
            self.handle(objects, reader)?;
            if !reader.has_input() {
                break;
            }
            if count % BATCH == 0 {
                self.dispatch(objects, false)?;
            }
        }
        self.dispatch(objects, will_drain)
    }

    fn handle(&'static self, objects: &mut Objects, reader: &mut Reader) -> Result<(), Lost> {
        let (Envelope { call, request }, length) = reader.receive()?;
        let answer = match request {
            Request::Enqueue(command) => self
                .enqueue(objects, &command, call.is_some(), (reader, length))?
                .map(|()| ByteBuf::new()),
            _ if length > CHUNK => return Err(Lost::violation("a payload of more than a chunk")),
            Request::Build(build) if length == 0 => return self.start_build(objects, call, build),
            request => {
                let mut payload = vec![0; length];
                reader.read(&mut payload)?;
                self.carry_out(objects, request, &payload)
            }
        };
        if objects.are_too_many() {
            return Err(Lost(format!(
                "it made more than the limit of {OBJECT_LIMIT} objects"
            )));
        }
        self.answer(call, answer)
    }

    pub(crate) fn answer(
        &self,
        call: Option<CallId>,
        answer: Outcome<ByteBuf>,
    ) -> Result<(), Lost> {
        let lane = self.lane()?;
        if call.is_some_and(|call| !lane.send(&Reply::Answer(call, answer), Payload::NONE)) {
            lane.wait_for_room()?;
        }
        Ok(())
    }

    /// Sends the answers so far, starts the touched queues, and sees that each has a thread to report
    /// on it. If the caller `will_drain`, one of them is returned for it.
    pub(crate) fn dispatch(
        &'static self,
        objects: &mut Objects,
        will_drain: bool,
    ) -> Result<Option<Arc<Queue>>, Lost> {
        self.lane()?.flush();
        let mut kept = None;
        for queue in objects.touched.drain(..) {
            // A failure shows again in the next wait.
            let _ = queue.handle.flush();
            match queue.line.claim() {
                true if will_drain && kept.is_none() => kept = Some(queue),
                true => self.drain_elsewhere(queue)?,
                false => {}
            }
        }
        Ok(kept)
    }

    pub(crate) fn drain_elsewhere(&'static self, queue: Arc<Queue>) -> Result<(), Lost> {
        self.elsewhere(move || self.drain(&queue))
    }

    fn elsewhere(
        &'static self,
        job: impl FnOnce() -> Result<(), Lost> + Send + 'static,
    ) -> Result<(), Lost> {
        let run = move || {
            if let (Err(lost), Ok(lane)) = (job(), self.lane()) {
                lane.lose(lost);
            }
        };
        helpers::run(run)
            .map_err(|error| Lost(format!("the worker cannot start a thread: {error}")))
    }
}
