//! Programs and their builds.

use std::sync::{Arc, Mutex};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    Build, Built, ByteBuf, DeviceId, Facts, FunctionId, Includes, Loaded, Origin, Outcome,
    ProgramId, Query, Request, Step, cl, require,
};
use ldgpu_stream::{MESSAGE_LIMIT, Payload};
use rustc_hash::FxHashMap;

use super::handle::handle;
use super::kernel::Function;
use super::{Context, Device, Header};
use crate::includes;

#[repr(C)]
pub(crate) struct Program {
    header: Header,
    pub(crate) id: ProgramId,
    pub(crate) devices: Vec<Arc<Device>>,
    pub(crate) source: Source,
    state: Mutex<State>,
    pub(crate) context: Arc<Context>,
}
handle!(Program, CL_INVALID_PROGRAM);

pub(crate) enum Source {
    Text(Vec<u8>),
    Intermediate(Vec<u8>),
    /// Binaries, built-in kernels or a link.
    Other,
}

struct State {
    building: bool,
    /// The options and the results of each device's last build.
    builds: FxHashMap<DeviceId, (Vec<u8>, Facts)>,
    functions: Outcome<Vec<Arc<Function>>>,
    binaries: Option<Arc<[ByteBuf]>>,
    /// Something that went into it mentions `printf`.
    prints: bool,
}

fn mentions_printf(bytes: &[u8]) -> bool {
    bytes.windows(6).any(|word| word == b"printf")
}

fn ids(devices: &[Arc<Device>]) -> Vec<DeviceId> {
    devices.iter().map(|device| device.id).collect()
}

/// Leaves room in a message for the rest of a request.
fn check_size(bytes: usize) -> Outcome {
    require(bytes <= MESSAGE_LIMIT / 2, cl::CL_OUT_OF_RESOURCES).inspect_err(|_| {
        crate::host::warn(format_args!(
            "a program of {bytes} bytes is over the limit of {}",
            MESSAGE_LIMIT / 2
        ))
    })
}

impl Program {
    fn new(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        source: Source,
        prints: bool,
    ) -> Arc<Self> {
        let functions = Err(cl::CL_INVALID_PROGRAM_EXECUTABLE);
        let state = State {
            building: false,
            builds: FxHashMap::default(),
            functions,
            binaries: None,
            prints,
        };
        let id = ProgramId(context.session.name());
        Arc::new(Self {
            header: Header::default(),
            id,
            devices,
            source,
            state: Mutex::new(state),
            context,
        })
    }

    fn create(&self, origin: Origin) -> Request {
        Request::CreateProgram(self.id, self.context.id, origin)
    }

    pub(crate) fn from_text(context: Arc<Context>, text: Vec<u8>) -> Outcome<Arc<Self>> {
        check_size(text.len())?;
        let (devices, prints, origin) = (
            context.devices.clone(),
            mentions_printf(&text),
            Origin::Source(text.clone().into()),
        );
        let program = Self::new(context, devices, Source::Text(text), prints);
        program
            .context
            .session
            .tell(program.create(origin), Payload::NONE, false)
            .map(|()| program)
    }

    pub(crate) fn from_intermediate(context: Arc<Context>, code: &[u8]) -> Outcome<Arc<Self>> {
        check_size(code.len())?;
        // SPIR-V calls `printf` by number.
        let program = Self::new(
            context.clone(),
            context.devices.clone(),
            Source::Intermediate(code.to_vec()),
            true,
        );
        context
            .session
            .ask(program.create(Origin::Intermediate(ByteBuf::from(code))))
            .map(|()| program)
    }

    /// Also returns the driver's verdict on each binary.
    pub(crate) fn from_binaries(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        binaries: &[&[u8]],
    ) -> Outcome<(Outcome<Arc<Self>>, Vec<i32>)> {
        check_size(binaries.iter().map(|binary| binary.len()).sum())?;
        let pairs = ids(&devices)
            .into_iter()
            .zip(binaries.iter().map(|binary| ByteBuf::from(*binary)))
            .collect();
        let program = Self::new(
            context,
            devices,
            Source::Other,
            binaries.iter().any(|binary| mentions_printf(binary)),
        );
        let Loaded { outcome, statuses } = program
            .context
            .session
            .ask(program.create(Origin::Binaries(pairs)))?;
        Ok((outcome.map(|()| program), statuses))
    }

    pub(crate) fn built_in(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        names: &[u8],
    ) -> Outcome<Arc<Self>> {
        let origin = Origin::BuiltIn(ids(&devices), ByteBuf::from(names));
        let program = Self::new(context, devices, Source::Other, false);
        let built = program.context.session.ask(program.create(origin))?;
        program.absorb(built, &[], None).map(|()| program)
    }

    /// A link that fails may still give a program, for its log.
    pub(crate) fn link(
        context: Arc<Context>,
        devices: Vec<Arc<Device>>,
        options: Option<&[u8]>,
        inputs: &[Arc<Self>],
    ) -> Outcome<(Arc<Self>, Outcome)> {
        let step = Step::Link(context.id, inputs.iter().map(|input| input.id).collect());
        let all = if devices.is_empty() {
            context.devices.clone()
        } else {
            devices.clone()
        };
        let program = Self::new(
            context,
            all,
            Source::Other,
            inputs.iter().any(|input| input.prints()),
        );
        let build = Build {
            program: program.id,
            devices: ids(&devices),
            options: options.map(ByteBuf::from),
            includes: Includes::default(),
            step,
        };
        let built = program
            .context
            .session
            .ask(Request::Build(Box::new(build)))?;
        let outcome = program.absorb(built, &[], options);
        Ok((program, outcome))
    }

    /// Builds, or compiles if there is a list of embedded `headers`.
    pub(crate) fn build(
        &self,
        devices: &[Arc<Device>],
        options: Option<&[u8]>,
        headers: Option<Vec<(&[u8], &[u8])>>,
    ) -> Outcome {
        let text = if let Source::Text(text) = &self.source {
            text.as_slice()
        } else {
            &[]
        };
        let found = includes::gather(
            text,
            options.unwrap_or_default(),
            headers.as_deref().unwrap_or_default(),
        );
        let named = found.includes.files.iter().chain(&found.headers);
        check_size(
            text.len()
                + named
                    .clone()
                    .map(|(_, contents)| contents.len())
                    .sum::<usize>(),
        )?;
        let mut state = lock(&self.state);
        // Only kernels hold functions, apart from the program itself.
        let has_kernels = state
            .functions
            .iter()
            .flatten()
            .any(|function| Arc::strong_count(function) > 1);
        require(!state.building && !has_kernels, cl::CL_INVALID_OPERATION)?;
        state.building = true;
        state.prints |= named.clone().any(|(_, contents)| mentions_printf(contents))
            || mentions_printf(&found.options);
        drop(state);
        let build = Build {
            program: self.id,
            devices: ids(devices),
            options: options.map(|_| found.options.into()),
            includes: found.includes,
            step: headers.map_or(Step::Whole, |_| Step::Compile(found.headers)),
        };
        let built = self.context.session.ask(Request::Build(Box::new(build)));
        built
            .inspect_err(|_| lock(&self.state).building = false)
            .and_then(|built| self.absorb(built, devices, options))
    }

    fn absorb(&self, built: Built, devices: &[Arc<Device>], options: Option<&[u8]>) -> Outcome {
        let mut state = lock(&self.state);
        for (id, facts) in built.devices {
            let build = state.builds.entry(id).or_default();
            build.1 = facts;
            if devices.is_empty() || devices.iter().any(|device| device.id == id) {
                build.0 = options.unwrap_or_default().to_vec();
            }
        }
        let function = |(index, described)| {
            Function::new(
                FunctionId {
                    program: self.id,
                    index,
                },
                described,
                state.prints,
            )
        };
        state.functions = built
            .functions
            .map(|functions| functions.into_iter().enumerate().map(function).collect());
        (state.building, state.binaries) = (false, None);
        built.outcome
    }

    fn prints(&self) -> bool {
        lock(&self.state).prints
    }

    pub(crate) fn functions(&self) -> Outcome<Vec<Arc<Function>>> {
        let state = lock(&self.state);
        require(!state.building, cl::CL_INVALID_PROGRAM_EXECUTABLE).and(state.functions.clone())
    }

    pub(crate) fn function(&self, name: &[u8]) -> Outcome<Arc<Function>> {
        let state = lock(&self.state);
        require(!state.building, cl::CL_INVALID_PROGRAM_EXECUTABLE)?;
        let mut functions = state.functions.as_ref().map_err(|code| *code)?.iter();
        functions
            .find(|function| function.described.name.as_bytes() == name)
            .cloned()
            .ok_or(cl::CL_INVALID_KERNEL_NAME)
    }

    /// One for each device. They are fetched once, so that their sizes and contents agree.
    pub(crate) fn binaries(&self) -> Outcome<Arc<[ByteBuf]>> {
        if let Some(binaries) = &lock(&self.state).binaries {
            return Ok(binaries.clone());
        }
        let fetch = |device: &Arc<Device>| {
            self.context
                .session
                .query(Query::Binary(self.id, device.id))
        };
        let binaries = self.devices.iter().map(fetch).collect::<Outcome<_>>()?;
        Ok(lock(&self.state).binaries.insert(binaries).clone())
    }

    pub(crate) fn build_info(&self, device: &Device, name: u32) -> Outcome<Vec<u8>> {
        let own = self
            .devices
            .iter()
            .find(|own| device.is_within(own))
            .ok_or(cl::CL_INVALID_DEVICE)?;
        let state = lock(&self.state);
        match (name, state.builds.get(&own.id)) {
            (cl::CL_PROGRAM_BUILD_STATUS, _) if state.building => {
                return Ok(cl::CL_BUILD_IN_PROGRESS.to_le_bytes().to_vec());
            }
            (cl::CL_PROGRAM_BUILD_OPTIONS, Some((options, _))) => {
                return Ok([options, &[0][..]].concat());
            }
            (_, Some((_, facts))) if facts.0.contains_key(&name) => {
                return facts.get(name).map(<[u8]>::to_vec);
            }
            _ => drop(state),
        }
        self.context
            .session
            .query(Query::BuildInfo(self.id, own.id, name))
            .map(ByteBuf::into_vec)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.context.session.release(self.id);
    }
}
