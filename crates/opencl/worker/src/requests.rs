//! Carries out the requests that make objects or ask questions.

use std::sync::Arc;

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    Build, Built, ByteBuf, CallId, ContextId, ImageShape, Loaded, Origin, Outcome, ProgramId,
    Query, Request, Shape, Step, cl,
};
use ldgpu_stream::Lost;

use crate::commands::with_value;
use crate::driver::{self, Value};
use crate::memory::Memory;
use crate::objects::{Context, Objects, Queue, plain};
use crate::programs::{Program, c_string};
use crate::session::{Session, encode};
use crate::{describe, helpers};

impl Session {
    /// Returns the answer. Commands and builds do not come here.
    pub(crate) fn carry_out(
        &'static self,
        objects: &mut Objects,
        request: Request,
        payload: &[u8],
    ) -> Outcome<ByteBuf> {
        match request {
            Request::Release(object) => objects.release(object),
            Request::CreateSubDevices(parent, properties, ids) => {
                let (total, parts) = objects
                    .devices
                    .get(parent)?
                    .partition(&properties, ids.len())?;
                let described: Vec<_> = parts
                    .iter()
                    .map(|part| describe::device(part, self.budget.limit()))
                    .collect();
                for (id, part) in ids.into_iter().zip(parts) {
                    objects.devices.put(id, Ok(Arc::new(part)))?;
                }
                return encode(&(total, described));
            }
            Request::CreateContext(id, devices, properties) => {
                let context = objects
                    .devices(&devices)
                    .and_then(|devices| Context::new(id, &self.platform, devices, &properties));
                objects.contexts.put(id, context.map(Arc::new))?;
            }
            Request::CreateQueue(id, context, device, properties) => {
                let (context, device) =
                    (objects.contexts.get(context)?, objects.devices.get(device)?);
                let queue = Queue::new(id, context.clone(), device.clone(), &properties);
                objects.queues.put(id, queue.map(Arc::new))?;
            }
            Request::SetDefaultQueue(id) => {
                let queue = objects.queues.get(id)?;
                queue
                    .handle
                    .make_default(&queue.context.staging.context, &queue.device)?;
            }
            Request::CreateMemory(id, context, flags, shape) => {
                let memory = self.with_room(objects, || {
                    self.create_memory(objects, context, flags, &shape, payload)
                });
                objects.memories.put(id, memory.map(Arc::new))?;
            }
            Request::CreateSampler(id, context, modes) => {
                let sampler = objects
                    .contexts
                    .get(context)?
                    .staging
                    .context
                    .sampler(modes);
                objects.samplers.put(id, sampler.map(Arc::new))?;
            }
            Request::AllocateSvm(context, flags, size, alignment) => {
                let context = objects.contexts.get(context)?;
                return encode(&self.with_room(objects, || {
                    context.allocate_svm(flags, size, alignment, &self.budget)
                })?);
            }
            Request::FreeSvm(context, address) => {
                objects.contexts.get(context)?.free_svm(address)?
            }
            Request::CreateProgram(id, context, origin) => {
                return self.create_program(objects, id, context, origin);
            }
            Request::Specialize(id, constant, value) => objects
                .programs
                .get(id)?
                .handle()
                .specialize(constant, &value)?,
            Request::TryArgument(function, index, argument) => {
                let mut kernel = objects.function(function)?.fresh()?;
                with_value(objects, &argument, |value| kernel.set(index, value))?;
            }
            Request::Query(query) => return encode(&answer(objects, query)?),
            Request::Enqueue(_) | Request::Build(_) => return Err(cl::CL_INVALID_VALUE),
        }
        encode(&())
    }

    /// Under a cap, released objects count until the driver has freed them. So an allocation that
    /// does not fit waits for the commands that may still be using some.
    fn with_room<T>(&self, objects: &Objects, allocate: impl Fn() -> Outcome<T>) -> Outcome<T> {
        for pause in [0, 1, 10, 100, 1000]
            .into_iter()
            .filter(|_| self.budget.limit().is_some())
        {
            match allocate() {
                Err(cl::CL_MEM_OBJECT_ALLOCATION_FAILURE) => {}
                outcome => return outcome,
            }
            objects
                .queues
                .all()
                .chain(&objects.touched)
                .for_each(|queue| _ = queue.handle.finish());
            // Drivers free on threads of their own.
            std::thread::sleep(std::time::Duration::from_millis(pause));
        }
        allocate()
    }

    fn create_memory(
        &'static self,
        objects: &Objects,
        context: ContextId,
        flags: u64,
        shape: &Shape,
        contents: &[u8],
    ) -> Outcome<Memory> {
        let parent = match shape {
            Shape::Part(id, ..)
            | Shape::Image(ImageShape {
                parent: Some((id, _)),
                ..
            }) => Some(objects.memories.get(*id)?.clone()),
            _ => None,
        };
        Memory::new(
            objects.contexts.get(context)?.clone(),
            flags,
            shape,
            parent,
            contents,
            &self.budget,
        )
    }

    fn create_program(
        &self,
        objects: &mut Objects,
        id: ProgramId,
        context: ContextId,
        origin: Origin,
    ) -> Outcome<ByteBuf> {
        let context = objects.contexts.get(context)?.clone();
        let driver = &context.staging.context;
        let wrap = |devices, handle: Outcome<_>, source| {
            handle.map(|handle| Program::new(context.clone(), devices, handle, source))
        };
        match origin {
            Origin::Source(source) => {
                let handle = driver::Program::from_source(driver, &source);
                encode(
                    &objects
                        .programs
                        .put(id, wrap(context.devices.clone(), handle, Some(source)))?,
                )
            }
            Origin::Intermediate(code) => {
                let handle = driver::Program::from_intermediate(driver, &code);
                encode(
                    &objects
                        .programs
                        .put(id, wrap(context.devices.clone(), handle, None))?,
                )
            }
            Origin::Binaries(binaries) => {
                let (ids, binaries): (Vec<_>, Vec<_>) = binaries
                    .iter()
                    .map(|(id, bytes)| (*id, bytes.as_slice()))
                    .unzip();
                let (devices, mut statuses) =
                    (objects.devices(&ids)?, vec![cl::CL_SUCCESS; ids.len()]);
                let handle = driver::Program::from_binaries(
                    driver,
                    &plain(&devices),
                    &binaries,
                    &mut statuses,
                );
                let outcome = objects.programs.put(id, wrap(devices, handle, None));
                encode(&Loaded { outcome, statuses })
            }
            Origin::BuiltIn(ids, names) => {
                let devices = objects.devices(&ids)?;
                let handle =
                    driver::Program::built_in(driver, &plain(&devices), &c_string(&names)?);
                objects.programs.put(id, wrap(devices, handle, None))?;
                encode(&objects.programs.get(id)?.survey(Ok(()), self.manner))
            }
        }
    }

    /// Builds on another thread, since the client's other threads have commands to run.
    pub(crate) fn start_build(
        &'static self,
        objects: &Objects,
        call: Option<CallId>,
        build: Box<Build>,
    ) -> Result<(), Lost> {
        let job = self.plan_build(objects, build);
        let run = move || {
            let _ = self.answer(call, job.and_then(|job| encode(&job()?)));
            self.lane().iter().for_each(|lane| lane.flush());
        };
        helpers::run(run).map_err(|error| Lost(error.to_string()))
    }

    fn plan_build(
        &'static self,
        objects: &Objects,
        build: Box<Build>,
    ) -> Outcome<Box<dyn FnOnce() -> Outcome<Built> + Send>> {
        let devices = objects.devices(&build.devices)?;
        let Step::Link(context, inputs) = &build.step else {
            let program = objects.programs.get(build.program)?.clone();
            return Ok(Box::new(move || {
                program.build(&build, &devices, self.manner)
            }));
        };
        let context = objects.contexts.get(*context)?.clone();
        let inputs: Vec<_> = inputs
            .iter()
            .map(|id| Ok(objects.programs.get(*id)?.handle()))
            .collect::<Outcome<_>>()?;
        Ok(Box::new(move || {
            let options = build
                .options
                .as_deref()
                .map(|options| c_string(options))
                .transpose()?;
            let inputs: Vec<_> = inputs.iter().map(|input| &**input).collect();
            let (linked, outcome) = driver::Program::link(
                &context.staging.context,
                &plain(&devices),
                options.as_deref(),
                &inputs,
            )?;
            let linked = linked.ok_or(outcome.err().unwrap_or(cl::CL_LINK_PROGRAM_FAILURE))?;
            let devices = if devices.is_empty() {
                context.devices.clone()
            } else {
                devices
            };
            let program = Program::new(context, devices, linked, None);
            let built = program.survey(outcome, self.manner);
            lock(&self.objects)
                .programs
                .put(build.program, Ok(program))?;
            Ok(built)
        }))
    }
}

fn answer(objects: &Objects, query: Query) -> Outcome<ByteBuf> {
    match query {
        Query::ImageFormats(context, flags, kind) => objects
            .contexts
            .get(context)?
            .staging
            .context
            .image_formats(flags, kind),
        Query::Queue(id, name) => objects.queues.get(id)?.handle.info(name),
        Query::Program(id, name) => objects.programs.get(id)?.handle().info(name),
        Query::Binary(id, device) => {
            let program = objects.programs.get(id)?;
            program.handle().binary(program.device(device)?)
        }
        Query::BuildInfo(id, device, name) => objects
            .programs
            .get(id)?
            .handle()
            .build_info(objects.devices.get(device)?, name),
        Query::Parameter(function, index, name) => lock(&objects.function(function)?.kernel)
            .kernel
            .parameter_info(index, name),
        Query::WorkGroup(function, device, name, locals) => {
            let mut kernel = objects.function(function)?.fresh()?;
            locals
                .into_iter()
                .try_for_each(|(index, size)| kernel.set(index, Value::Size(size)))?;
            kernel.work_group_info(objects.devices.get(device)?, name)
        }
        Query::SubGroup(function, device, name, input, size) => {
            let (function, input) = (
                objects.function(function)?,
                input.as_ref().map(|input| input.as_slice()),
            );
            lock(&function.kernel).kernel.sub_group_info(
                objects.devices.get(device)?,
                name,
                input,
                size,
            )
        }
        Query::Timers(device, both) => Ok(ByteBuf::from(bytemuck::bytes_of(
            &objects.devices.get(device)?.timers(both)?,
        ))),
    }
}
