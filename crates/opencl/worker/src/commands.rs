//! Puts the client's commands into the driver's queues.

use std::sync::Arc;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    Area, Argument, Command, Followers, Launch, Operation, Outcome, Place, Reply, Target, cl,
    require,
};
use ldgpu_stream::{Lost, Payload, Reader};

use crate::driver::{Block, Enqueue, Event, Spot, Value};
use crate::memory::{Contents, Memory};
use crate::objects::{Context, Objects, Queue};
use crate::reports::{Entry, Wait};
use crate::session::Session;

/// A place on the device, with the object that it is in.
pub(crate) struct Site(pub(crate) Option<Arc<Memory>>);

impl Site {
    /// Checks that `area` is what it says it is, where the driver would not.
    pub(crate) fn of(objects: &Objects, context: &Context, area: &Area) -> Outcome<Self> {
        let memory = area
            .place
            .target
            .memory()
            .map(|id| objects.memories.get(id).cloned())
            .transpose()?;
        let element = memory.as_ref().and_then(|memory| memory.pixel).unwrap_or(1);
        let is_line = matches!(area.place.target, Target::Buffer(_) | Target::Svm);
        require(
            area.element == element && (!is_line || area.region[1..] == [1, 1]),
            cl::CL_INVALID_VALUE,
        )?;
        if memory.is_none() {
            context.check_svm(area.place.origin[0], area.region[0])?;
        }
        Ok(Self(memory))
    }

    pub(crate) fn spot(&self, place: Place) -> Spot<'_> {
        match (&self.0, place.target) {
            (Some(memory), Target::Rectangle(_, pitches)) => {
                Spot::Rectangle(&memory.handle, place.origin, pitches)
            }
            (Some(memory), Target::Image(_)) => Spot::Image(&memory.handle, place.origin),
            (Some(memory), _) => Spot::Buffer(&memory.handle, place.origin[0]),
            (None, _) => Spot::Svm(place.origin[0]),
        }
    }
}

/// A command whose dependencies are being gathered.
pub(crate) struct Draft<'a> {
    pub(crate) objects: &'a Objects,
    pub(crate) queue: &'a Arc<Queue>,
    pub(crate) waits: Vec<Arc<Event>>,
    reported: bool,
    /// A new object that the command overwrites.
    pub(crate) defines: Option<Arc<Memory>>,
}

impl Session {
    /// Fails only if the session has. A command that was `asked` leaves no trace when it fails.
    pub(crate) fn enqueue(
        &'static self,
        objects: &mut Objects,
        command: &Command,
        asked: bool,
        (reader, length): (&mut Reader, usize),
    ) -> Result<Outcome, Lost> {
        let queue = objects
            .queues
            .get(command.queue)
            .map_err(|code| Lost(format!("a queue could not be made (error {code})")))?
            .clone();
        if let Some(leader) = objects.leader.take() {
            self.dispatch(objects, false)?;
            // A failure is reported in its place in the queue.
            let _ = leader.outcome();
        }
        let mut block = None;
        match &command.operation {
            Operation::Write(area) | Operation::EarlyWrite(area)
                if area.bytes() == Some(length) =>
            {
                match block.insert(queue.context.staging.take(length)) {
                    Ok(block) => reader.read(block)?,
                    Err(_) => reader.skip(length)?,
                }
            }
            _ if length > 0 => return Err(Lost::violation("a payload of the wrong size")),
            Operation::Read(area) => {
                block = Some(
                    queue
                        .context
                        .staging
                        .take(area.bytes().unwrap_or(usize::MAX)),
                )
            }
            _ => {}
        }
        let mut draft = Draft {
            objects,
            queue: &queue,
            waits: Vec::new(),
            reported: command.event.is_some(),
            defines: None,
        };
        let gathered = self.gather(&mut draft, command);
        let outcome = match &command.operation {
            Operation::BulkRead(area, followers) | Operation::BulkWrite(area, followers) => {
                let transfer = self.open_transfer(draft, command, area, gathered)?;
                objects.leader = (*followers == Followers::Sent).then_some(transfer);
                Ok(())
            }
            _ => {
                let entry = gathered.and_then(|()| draft.submit(command, block.transpose()?));
                self.record(&queue, command, entry, asked)?
            }
        };
        objects.touch(&queue);
        self.throttle(objects, &queue)?;
        Ok(outcome)
    }

    fn gather(&self, draft: &mut Draft, command: &Command) -> Outcome {
        let queue = draft.queue;
        for id in &command.waits {
            if let Some(known) = self.ledger.find(*id) {
                self.expect(queue, Entry::new(None, Wait::Report(*id)));
                draft
                    .waits
                    .extend(known.map_err(|_| cl::CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)?);
            }
        }
        lock(&queue.context.fences).retain(|(source, fence)| {
            let binds = *source != queue.id && fence.status() != Ok(cl::CL_COMPLETE);
            draft.waits.extend(binds.then(|| fence.clone()));
            binds || *source == queue.id
        });
        Ok(())
    }

    fn record(
        &self,
        queue: &Queue,
        command: &Command,
        entry: Outcome<Option<Entry>>,
        asked: bool,
    ) -> Result<Outcome, Lost> {
        match entry {
            Ok(entry) => entry
                .into_iter()
                .for_each(|entry| self.expect(queue, entry)),
            Err(code) if asked => return Ok(Err(code)),
            Err(code) => {
                if let Operation::EarlyWrite(_) = command.operation {
                    self.lane()?
                        .send(&Reply::Spoiled(queue.context.id, code), Payload::NONE);
                }
                self.expect(
                    queue,
                    Entry::new(command.event, Wait::Ended(Err(code), None)),
                );
            }
        }
        Ok(Ok(()))
    }

    /// Stops reading while the device is far behind. All that it waits for completes by itself.
    fn throttle(&'static self, objects: &mut Objects, queue: &Queue) -> Result<(), Lost> {
        if let Some(checkpoint) = queue.line.count(std::mem::take(&mut objects.released), || {
            queue.handle.plainly().with_event().marker().ok()?
        }) {
            self.dispatch(objects, false)?;
            let _ = checkpoint.wait();
        }
        if self.ledger.is_over_staged() {
            for queue in objects.queues.all().cloned().collect::<Vec<_>>() {
                queue.line.hurry();
                objects.touch(&queue);
            }
            self.dispatch(objects, false)?;
            self.ledger.wait_for_staging();
        }
        Ok(())
    }
}

impl Draft<'_> {
    /// Resolves an area that the command reads, or `overwrites`.
    pub(crate) fn site(&mut self, area: &Area, overwrites: bool) -> Outcome<Site> {
        let site = Site::of(self.objects, &self.queue.context, area)?;
        if let Some(memory) = &site.0
            && memory.prepare(self.queue, overwrites.then_some(area), &mut self.waits)?
        {
            self.defines = Some(memory.clone());
        }
        Ok(site)
    }

    fn ready(&self) -> Enqueue<'_> {
        if !self.waits.is_empty() {
            // A command may wait on another queue's only once that queue has been flushed.
            let others = self
                .objects
                .touched
                .iter()
                .filter(|other| other.id != self.queue.id);
            others.for_each(|other| _ = other.handle.flush());
        }
        Enqueue {
            queue: &self.queue.handle,
            waits: &self.waits,
            event: self.reported || self.defines.is_some(),
        }
    }

    fn submit(mut self, command: &Command, block: Option<Block>) -> Outcome<Option<Entry>> {
        let staged = || block.as_ref().ok_or(cl::CL_INVALID_VALUE);
        let event = match &command.operation {
            Operation::Launch(launch) => self.launch(launch)?,
            Operation::Read(area) => {
                let site = self.site(area, false)?;
                self.ready()
                    .read(site.spot(area.place), area.region, staged()?)?
            }
            Operation::Write(area) | Operation::EarlyWrite(area) => {
                let site = self.site(area, true)?;
                self.ready()
                    .write(site.spot(area.place), area.region, staged()?)?
            }
            Operation::Copy(from, to) => {
                require(from.bytes() == to.bytes(), cl::CL_INVALID_VALUE)?;
                let (source, destination) = (self.site(from, false)?, self.site(to, true)?);
                // Between a buffer and an image, the region is the image's.
                let region = if let Target::Image(_) = to.place.target {
                    to.region
                } else {
                    from.region
                };
                self.ready()
                    .copy(source.spot(from.place), destination.spot(to.place), region)?
            }
            Operation::Fill(area, pattern) => {
                let site = self.site(area, true)?;
                self.ready()
                    .fill(site.spot(area.place), area.region, pattern)?
            }
            Operation::Migrate(ids, flags) => {
                let memories: Vec<_> = ids
                    .iter()
                    .map(|id| self.objects.memories.get(*id))
                    .collect::<Outcome<_>>()?;
                for memory in &memories {
                    memory.prepare(self.queue, None, &mut self.waits)?;
                }
                // Undefined contents could be another session's.
                let flags = flags & !cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
                self.ready().migrate(
                    &memories
                        .iter()
                        .map(|memory| &memory.handle)
                        .collect::<Vec<_>>(),
                    flags,
                )?
            }
            Operation::Barrier => self.ready().barrier()?,
            Operation::Finish if self.waits.is_empty() => {
                return Ok(Some(Entry::new(command.event, Wait::Queue)));
            }
            Operation::Finish => {
                self.ready().marker()?;
                return Ok(Some(Entry::new(command.event, Wait::Queue)));
            }
            Operation::Marker => self.ready().marker()?,
            Operation::BulkRead(..) | Operation::BulkWrite(..) => return Err(cl::CL_INVALID_VALUE),
        };
        let Some(event) = event else { return Ok(None) };
        if let Some(memory) = &self.defines {
            memory.define(Contents::Coming(event.clone(), self.queue.id));
        }
        if let Operation::EarlyWrite(_) = command.operation {
            let mut fences = lock(&self.queue.context.fences);
            fences.retain(|(source, _)| *source != self.queue.id);
            fences.push((self.queue.id, event.clone()));
        }
        let returns = matches!(command.operation, Operation::Read(_));
        let needed = self.reported || block.is_some();
        Ok(needed.then_some(Entry {
            report: command.event,
            wait: Wait::Event(event),
            block,
            returns,
        }))
    }

    fn launch(&mut self, launch: &Launch) -> Outcome<Option<Arc<Event>>> {
        let function = self.objects.function(launch.function)?;
        let loaded = &mut *lock(&function.kernel);
        require(
            launch.arguments.len() == loaded.arguments.len(),
            cl::CL_INVALID_KERNEL_ARGS,
        )?;
        for ((argument, last), index) in launch.arguments.iter().zip(&mut loaded.arguments).zip(0..)
        {
            if let Argument::Memory(id) = argument {
                self.objects
                    .memories
                    .get(*id)?
                    .prepare(self.queue, None, &mut self.waits)?;
            }
            // Ids are never used twice, but addresses are.
            if last.as_ref() != Some(argument) || matches!(argument, Argument::Svm(_)) {
                *last = None;
                with_value(self.objects, argument, |value| {
                    loaded.kernel.set(index, value)
                })?;
                *last = Some(argument.clone());
            }
        }
        if !launch.indirect.is_empty() {
            loaded.kernel.reach(&launch.indirect)?;
        }
        self.ready().launch(&mut loaded.kernel, launch)
    }
}

pub(crate) fn with_value(
    objects: &Objects,
    argument: &Argument,
    set: impl FnOnce(Value) -> Outcome,
) -> Outcome {
    match argument {
        Argument::Small(value, size) => set(Value::Bytes(
            bytemuck::bytes_of(value)
                .get(..usize::from(*size))
                .ok_or(cl::CL_INVALID_ARG_SIZE)?,
        )),
        Argument::Large(bytes) => set(Value::Bytes(bytes)),
        Argument::Local(size) => set(Value::Size(*size)),
        Argument::Null => set(Value::Size(size_of::<usize>())),
        Argument::Memory(id) => set(Value::Memory(&objects.memories.get(*id)?.handle)),
        Argument::Sampler(id) => set(Value::Sampler(objects.samplers.get(*id)?)),
        Argument::Queue(id) => set(Value::Queue(&objects.queues.get(*id)?.handle)),
        Argument::Svm(address) => set(Value::Svm(*address)),
    }
}
