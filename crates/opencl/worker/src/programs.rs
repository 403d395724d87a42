//! Programs, their builds, and the one driver kernel that is kept for each function.

use std::ffi::CString;
use std::sync::{Arc, Mutex};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    self as protocol, Argument, Build, Built, ByteBuf, DeviceId, Outcome, Step, cl,
};

use crate::driver::{self, Device, Kernel};
use crate::includes::Mirror;
use crate::objects::{Context, Devices, plain};
use crate::parameters::{self, Manner};

pub(crate) struct Program {
    devices: Devices,
    handle: Mutex<Arc<driver::Program>>,
    /// The client's source, and the rewritten one from which `handle` was made, if any.
    source: Option<(ByteBuf, Mutex<Option<ByteBuf>>)>,
    functions: Mutex<Vec<Option<Arc<Function>>>>,
    context: Arc<Context>,
}

pub(crate) struct Function {
    name: CString,
    program: Arc<driver::Program>,
    pub(crate) kernel: Mutex<Loaded>,
}

/// A kernel and what it was last given, which the next launch need not give again.
pub(crate) struct Loaded {
    pub(crate) kernel: Kernel,
    pub(crate) arguments: Vec<Option<Argument>>,
}

pub(crate) fn c_string(bytes: &[u8]) -> Outcome<CString> {
    CString::new(bytes).map_err(|_| cl::CL_INVALID_VALUE)
}

impl Program {
    pub(crate) fn new(
        context: Arc<Context>,
        devices: Devices,
        handle: driver::Program,
        source: Option<ByteBuf>,
    ) -> Arc<Self> {
        Arc::new(Self {
            devices,
            handle: Mutex::new(Arc::new(handle)),
            source: source.map(|source| (source, Mutex::default())),
            functions: Mutex::default(),
            context,
        })
    }

    pub(crate) fn handle(&self) -> Arc<driver::Program> {
        lock(&self.handle).clone()
    }

    pub(crate) fn device(&self, id: DeviceId) -> Outcome<&Device> {
        let found = self.devices.iter().find(|(own, _)| *own == id);
        found
            .map(|(_, device)| &**device)
            .ok_or(cl::CL_INVALID_DEVICE)
    }

    pub(crate) fn function(&self, index: usize) -> Outcome<Arc<Function>> {
        lock(&self.functions)
            .get(index)
            .cloned()
            .flatten()
            .ok_or(cl::CL_INVALID_PROGRAM_EXECUTABLE)
    }

    /// Builds or compiles.
    pub(crate) fn build(&self, build: &Build, devices: &Devices, manner: Manner) -> Outcome<Built> {
        let context = &self.context.staging.context;
        let mirror = Mirror::lay_out(&build.includes).map_err(|_| cl::CL_OUT_OF_RESOURCES)?;
        let options = match (mirror.options(), &build.options) {
            (None, None) => None,
            (folders, own) => {
                let own = own.as_ref().map_or(&[][..], |own| own);
                Some(c_string(
                    &[folders.unwrap_or_default().as_bytes(), own].concat(),
                )?)
            }
        };
        // A driver refuses to build a program that has kernels.
        lock(&self.functions).clear();
        if let Some((source, rewritten)) = &self.source {
            let mut rewritten = lock(rewritten);
            if *rewritten != build.includes.source {
                rewritten.clone_from(&build.includes.source);
                let handle =
                    driver::Program::from_source(context, rewritten.as_ref().unwrap_or(source))?;
                *lock(&self.handle) = Arc::new(handle);
            }
        }
        let outcome = if let Step::Compile(headers) = &build.step {
            let names: Vec<_> = headers
                .iter()
                .map(|(name, _)| c_string(name))
                .collect::<Outcome<_>>()?;
            let headers: Vec<_> = (names.iter().zip(headers))
                .map(|(name, (_, text))| {
                    Ok((
                        name.as_c_str(),
                        driver::Program::from_source(context, text)?,
                    ))
                })
                .collect::<Outcome<_>>()?;
            self.handle()
                .compile(&plain(devices), options.as_deref(), &headers)
        } else {
            self.handle().build(&plain(devices), options.as_deref())
        };
        let mut built = self.survey(outcome, manner);
        for (_, facts) in built
            .devices
            .iter_mut()
            .filter(|_| mirror.options().is_some())
        {
            let log = mirror.translate(&facts.text(cl::CL_PROGRAM_BUILD_LOG));
            facts.amend(cl::CL_PROGRAM_BUILD_LOG, format!("{log}\0").as_bytes());
        }
        Ok(built)
    }

    /// Makes the program's kernels, and gathers what the client will want to know.
    pub(crate) fn survey(&self, outcome: Outcome, manner: Manner) -> Built {
        let handle = self.handle();
        let names = [
            cl::CL_PROGRAM_BUILD_STATUS,
            cl::CL_PROGRAM_BUILD_LOG,
            cl::CL_PROGRAM_BINARY_TYPE,
        ];
        let devices: Vec<_> = (self.devices.iter())
            .map(|(id, device)| {
                (
                    *id,
                    driver::facts(names, |name| handle.build_info(device, name)),
                )
            })
            .collect();
        let executable = |(_, facts): &(DeviceId, protocol::Facts)| {
            facts.value::<u32>(cl::CL_PROGRAM_BINARY_TYPE) == cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE
                || facts.value::<u32>(cl::CL_PROGRAM_BINARY_TYPE) == cl::CL_PROGRAM_BINARY_TYPE_NONE
                    && outcome.is_ok()
        };
        let names = protocol::require(
            devices.iter().any(executable),
            cl::CL_INVALID_PROGRAM_EXECUTABLE,
        )
        .and_then(|()| handle.info(cl::CL_PROGRAM_KERNEL_NAMES));
        let functions = names.map(|names| {
            let names = String::from_utf8_lossy(&names);
            let names = names.split([';', '\0']).filter(|name| !name.is_empty());
            let (described, functions) = names
                .map(|name| self.survey_function(&handle, name, manner))
                .unzip();
            *lock(&self.functions) = functions;
            described
        });
        Built {
            outcome,
            devices,
            functions,
        }
    }

    fn survey_function(
        &self,
        program: &Arc<driver::Program>,
        name: &str,
        manner: Manner,
    ) -> (protocol::Function, Option<Arc<Function>>) {
        let mut described = protocol::Function {
            name: name.to_owned(),
            facts: protocol::Facts::default(),
            parameters: Ok(Vec::new()),
            devices: Vec::new(),
        };
        let (mut kernel, name) =
            match c_string(name.as_bytes()).and_then(|name| Ok((program.kernel(&name)?, name))) {
                Ok(made) => made,
                Err(code) => {
                    return (
                        protocol::Function {
                            parameters: Err(code),
                            ..described
                        },
                        None,
                    );
                }
            };
        let names = [
            cl::CL_KERNEL_FUNCTION_NAME,
            cl::CL_KERNEL_NUM_ARGS,
            cl::CL_KERNEL_ATTRIBUTES,
        ];
        described.facts = driver::facts(names, |name| kernel.info(name));
        // This comes before the probes, which set sizes of local memory.
        let names = cl::CL_KERNEL_WORK_GROUP_SIZE..=cl::CL_KERNEL_PRIVATE_MEM_SIZE;
        described.devices = (self.devices.iter())
            .map(|(id, device)| {
                (
                    *id,
                    driver::facts(names.clone(), |name| kernel.work_group_info(device, name)),
                )
            })
            .collect();
        let count: u32 = described.facts.value(cl::CL_KERNEL_NUM_ARGS);
        described.parameters = Ok((0..count)
            .map(|index| parameters::probe(&mut kernel, index, manner))
            .collect());
        let kernel = Mutex::new(Loaded {
            kernel,
            arguments: vec![None; count as usize],
        });
        (
            described,
            Some(Arc::new(Function {
                name,
                program: program.clone(),
                kernel,
            })),
        )
    }
}

impl Function {
    /// A kernel with no arguments set, for questions whose answers depend on them.
    pub(crate) fn fresh(&self) -> Outcome<Kernel> {
        self.program.kernel(&self.name)
    }
}
