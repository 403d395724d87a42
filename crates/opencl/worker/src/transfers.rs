//! Serves the bulk lanes, whose chunks go through the queue of the command that opened their transfer.

use std::convert::Infallible;
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{Area, Chunk, Command, EventId, Operation, Outcome, Times, cl};
use ldgpu_stream::{Lane, Lost, Payload, Reader, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::commands::{Draft, Site};
use crate::driver::{Block, Enqueue, Event, Mapping, Spot};
use crate::memory::Contents;
use crate::objects::Queue;
use crate::reports::{Entry, Wait};
use crate::session::Session;

#[derive(Default)]
pub(crate) struct Transfers {
    open: Mutex<FxHashMap<EventId, Arc<Transfer>>>,
    opened: Condvar,
}

pub(crate) struct Transfer {
    area: Area,
    reads: bool,
    progress: Mutex<Progress>,
    ended: Condvar,
}

struct Progress {
    /// Taken when the last chunk is done, since a memory object may hold the transfer for longer.
    route: Option<Arc<Route>>,
    begun: FxHashSet<usize>,
    remaining: usize,
    outcome: Outcome,
    times: Option<Times>,
}

struct Route {
    site: Outcome<Site>,
    waits: Vec<Arc<Event>>,
    queue: Arc<Queue>,
    mapping: OnceLock<Option<Mapping>>,
}

impl Transfer {
    /// Waits for the end.
    pub(crate) fn outcome(&self) -> Outcome {
        let ended = self
            .ended
            .wait_while(lock(&self.progress), |progress| progress.remaining > 0);
        ended.unwrap_or_else(PoisonError::into_inner).outcome
    }
}

impl Session {
    /// A transfer that cannot run is still opened, so that its chunks are accounted for.
    pub(crate) fn open_transfer(
        &self,
        mut draft: Draft,
        command: &Command,
        area: &Area,
        gathered: Outcome,
    ) -> Result<Arc<Transfer>, Lost> {
        let id = command
            .event
            .filter(|_| area.chunks() > 0)
            .ok_or_else(|| Lost::violation("an empty transfer"))?;
        let reads = matches!(command.operation, Operation::BulkRead(..));
        let site = gathered.and_then(|()| draft.site(area, !reads));
        draft
            .objects
            .touched
            .iter()
            .for_each(|queue| _ = queue.handle.flush());
        let route = Some(Arc::new(Route {
            site,
            waits: draft.waits,
            queue: draft.queue.clone(),
            mapping: OnceLock::new(),
        }));
        let progress = Progress {
            route,
            begun: FxHashSet::default(),
            remaining: area.chunks(),
            outcome: Ok(()),
            times: None,
        };
        let transfer = Arc::new(Transfer {
            area: *area,
            reads,
            progress: Mutex::new(progress),
            ended: Condvar::new(),
        });
        if let Some(memory) = draft.defines {
            memory.define(Contents::Arriving(transfer.clone()));
        }
        lock(&self.transfers.open).insert(id, transfer.clone());
        self.transfers.opened.notify_all();
        Ok(transfer)
    }

    pub(crate) fn serve_bulk(&'static self, lane: &Lane) -> Result<Infallible, Lost> {
        let (mut reader, mut last) = (lane.claim(), None);
        loop {
            let (chunk, length) = reader.receive::<Chunk>()?;
            if last.replace(chunk.transfer) != Some(chunk.transfer) {
                // The next transfer may wait long for the device, and only this thread sends.
                lane.wait_until_sent()?;
            }
            // A chunk can overtake the command that opens its transfer.
            let open = (self.transfers.opened)
                .wait_while(lock(&self.transfers.open), |open| {
                    !open.contains_key(&chunk.transfer)
                })
                .unwrap_or_else(PoisonError::into_inner);
            let transfer = open[&chunk.transfer].clone();
            drop(open);
            self.serve_chunk(&transfer, chunk, lane, (&mut reader, length))?;
        }
    }

    fn serve_chunk(
        &'static self,
        transfer: &Transfer,
        chunk: Chunk,
        lane: &Lane,
        (reader, length): (&mut Reader, usize),
    ) -> Result<(), Lost> {
        let mut progress = lock(&transfer.progress);
        let route = progress
            .route
            .clone()
            .filter(|_| progress.begun.insert(chunk.index));
        drop(progress);
        let (route, (area, bytes)) = (route.zip(transfer.area.chunk(chunk.index)))
            .filter(|(_, (_, bytes))| length == if transfer.reads { 0 } else { bytes.len() })
            .ok_or_else(|| Lost::violation("a chunk that is not part of its transfer"))?;
        let (mut result, length) = (None::<Arc<dyn Source>>, bytes.len());
        let outcome = if let Some(mapping) = route.mapping(transfer) {
            match transfer.reads {
                true => result = Some(mapping.read(bytes)),
                false => mapping.write(bytes, |place| reader.read(place))?,
            }
            Ok(route.times(&mapping.event))
        } else {
            let mut block = route.queue.context.staging.take(length);
            match &mut block {
                _ if transfer.reads => {}
                Ok(block) => reader.read(block)?,
                Err(_) => reader.skip(length)?,
            }
            block.and_then(|block| {
                let times = route.run(&area, transfer.reads, &block)?;
                result = transfer.reads.then(|| Arc::new(block) as _);
                Ok(times)
            })
        };
        if transfer.reads {
            let lent = |source| Payload::Lent(source, 0..length);
            lane.send(&chunk, result.map_or(Payload::NONE, lent));
            lane.flush();
        }
        self.account(transfer, chunk.transfer, outcome)?;
        lane.wait_for_room()
    }

    fn account(
        &'static self,
        transfer: &Transfer,
        id: EventId,
        chunk: Outcome<Option<Times>>,
    ) -> Result<(), Lost> {
        let mut progress = lock(&transfer.progress);
        progress.add(chunk);
        progress.remaining -= 1;
        let done = progress.remaining == 0;
        let Some(route) = progress.route.take_if(|_| done) else {
            return Ok(());
        };
        progress.add(route.unmap());
        let entry = Entry::new(Some(id), Wait::Ended(progress.outcome, progress.times));
        // Its report has to be in line before that of any command which waits for it.
        self.expect(&route.queue, entry);
        drop(progress);
        transfer.ended.notify_all();
        lock(&self.transfers.open).remove(&id);
        if route.queue.line.claim() {
            self.drain_elsewhere(route.queue.clone())?;
        }
        Ok(())
    }
}

impl Progress {
    fn add(&mut self, step: Outcome<Option<Times>>) {
        self.outcome = self.outcome.and(step.map(drop));
        if let Ok(Some(times)) = step {
            // The whole began with its earliest step and ended with its latest.
            for (stage, (whole, part)) in self
                .times
                .get_or_insert(times)
                .iter_mut()
                .zip(times)
                .enumerate()
            {
                *whole = if stage < 3 {
                    part.min(*whole)
                } else {
                    part.max(*whole)
                };
            }
        }
    }
}

impl Route {
    fn command(&self) -> Enqueue<'_> {
        Enqueue {
            queue: &self.queue.handle,
            waits: &self.waits,
            event: true,
        }
    }

    fn times(&self, event: &Event) -> Option<Times> {
        self.queue.profiling.then(|| event.times())
    }

    /// On a CPU, a buffer needs no staging.
    fn mapping(&self, Transfer { area, reads, .. }: &Transfer) -> Option<&Mapping> {
        let map = || match self.site.as_ref().ok()?.spot(area.place) {
            Spot::Buffer(buffer, offset) if !self.queue.context.staging.pinned => {
                Mapping::new(self.command(), buffer, offset, area.region[0], *reads).ok()
            }
            _ => None,
        };
        self.mapping.get_or_init(map).as_ref()
    }

    fn unmap(&self) -> Outcome<Option<Times>> {
        let (Some(Some(mapping)), Ok(Site(Some(memory)))) = (self.mapping.get(), &self.site) else {
            return Ok(None);
        };
        let event = mapping.close(
            &self.queue.context.staging,
            &self.queue.handle,
            &memory.handle,
        )?;
        event.wait().map(|()| self.times(&event))
    }

    fn run(&self, area: &Area, reads: bool, block: &Block) -> Outcome<Option<Times>> {
        let spot = self.site.as_ref().map_err(|code| *code)?.spot(area.place);
        let command = self.command();
        let event = if reads {
            command.read(spot, area.region, block)
        } else {
            command.write(spot, area.region, block)
        };
        let event = event?.ok_or(cl::CL_OUT_OF_RESOURCES)?;
        self.queue.context.staging.wait(&event)?;
        Ok(self.times(&event))
    }
}
