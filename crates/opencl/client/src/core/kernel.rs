//! Kernel objects and their arguments. The worker has neither: each launch carries all it needs.

use std::any::Any;
use std::sync::{Arc, Mutex, Weak};

use ldgpu_link::lock;
use ldgpu_opencl_protocol::{
    self as protocol, Argument, ByteBuf, FunctionId, Outcome, Parameter, Query, Request, cl,
    require,
};

use super::handle::handle;
use super::launch::Doubt;
use super::session::Memo;
use super::{Device, Header, Memory, Program, Queue, Sampler, find};

const HANDLE: usize = size_of::<usize>();

/// What is known of a kernel function. Answers are kept here, and not by kernel object.
pub(crate) struct Function {
    pub(super) id: FunctionId,
    pub(crate) described: protocol::Function,
    pub(super) prints: bool,
    pub(super) launches: Memo<Doubt>,
    arguments: Memo<(u32, Class)>,
    /// By the query's encoding.
    answers: Memo<Vec<u8>, Outcome<ByteBuf>>,
}

/// All that a driver's verdict on an argument can depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    Bytes(usize),
    Null,
    /// A type of memory object, and its flags.
    Memory(u32, u64),
    Sampler,
    Queue,
    Svm,
}

#[repr(C)]
pub(crate) struct Kernel {
    header: Header,
    pub(crate) function: Arc<Function>,
    pub(super) settings: Mutex<Settings>,
    pub(crate) program: Arc<Program>,
}
handle!(Kernel, CL_INVALID_KERNEL);

#[derive(Clone)]
pub(super) struct Settings {
    /// A kernel does not keep its arguments alive.
    pub(super) arguments: Vec<Option<(Argument, Option<Used>)>>,
    pub(super) indirect: Vec<usize>,
}

type Used = Weak<dyn Any + Send + Sync>;

impl Function {
    pub(super) fn new(id: FunctionId, described: protocol::Function, prints: bool) -> Arc<Self> {
        Arc::new(Self {
            id,
            described,
            prints,
            launches: Memo::default(),
            arguments: Memo::default(),
            answers: Memo::default(),
        })
    }
}

impl Kernel {
    pub(crate) fn new(program: Arc<Program>, function: Arc<Function>) -> Outcome<Arc<Self>> {
        let count = function
            .described
            .parameters
            .as_ref()
            .map_err(|code| *code)?
            .len();
        let settings = Mutex::new(Settings {
            arguments: vec![None; count],
            indirect: Vec::new(),
        });
        Ok(Arc::new(Self {
            header: Header::default(),
            function,
            settings,
            program,
        }))
    }

    pub(crate) fn duplicate(&self) -> Arc<Self> {
        let settings = Mutex::new(lock(&self.settings).clone());
        Arc::new(Self {
            header: Header::default(),
            function: self.function.clone(),
            settings,
            program: self.program.clone(),
        })
    }

    fn parameter(&self, index: u32) -> Outcome<Parameter> {
        let parameters = self
            .function
            .described
            .parameters
            .as_deref()
            .unwrap_or_default();
        parameters
            .get(index as usize)
            .copied()
            .ok_or(cl::CL_INVALID_ARG_INDEX)
    }

    pub(crate) fn set(&self, index: u32, size: usize, value: Option<&[u8]>) -> Outcome {
        let parameter = self.parameter(index)?;
        let handle = value
            .and_then(|bytes| bytes.try_into().ok())
            .map(usize::from_le_bytes);
        // Eight bytes are a handle only where the parameter takes one: a `ulong` may hold any value.
        let object = handle
            .filter(|_| !matches!(parameter, Parameter::Value(_) | Parameter::Local))
            .and_then(|handle| self.object(handle));
        let (argument, used, class) = match (parameter, value, object) {
            (Parameter::Local, Some(_), _) | (Parameter::Value(_), None, _) => {
                return Err(cl::CL_INVALID_ARG_VALUE);
            }
            (_, _, _) if size == 0 => return Err(cl::CL_INVALID_ARG_SIZE),
            (Parameter::Local, None, _) => (Argument::Local(size), None, None),
            (Parameter::Value(sizes), Some(bytes), _) => {
                let known = size.is_power_of_two() && sizes & size != 0;
                (plain(bytes)?, None, (!known).then_some(Class::Bytes(size)))
            }
            _ if size != HANDLE => return Err(cl::CL_INVALID_ARG_SIZE),
            (Parameter::Pointer, _, None) if handle.unwrap_or(0) == 0 => {
                (Argument::Null, None, None)
            }
            (
                Parameter::Pointer,
                _,
                Some((argument, used, Class::Memory(cl::CL_MEM_OBJECT_BUFFER, _))),
            ) => (argument, Some(used), None),
            (Parameter::Pointer, _, None) => return Err(cl::CL_INVALID_MEM_OBJECT),
            (
                Parameter::Unknown,
                Some(bytes),
                None | Some((_, _, Class::Memory(cl::CL_MEM_OBJECT_BUFFER, _))),
            ) => (plain(bytes)?, None, None),
            (_, _, Some((argument, used, class))) => (argument, Some(used), Some(class)),
            (_, None, None) => (Argument::Null, None, Some(Class::Null)),
            // The driver's complaint about zeros names the kind of handle that it wanted.
            (_, Some(_), None) => {
                return self
                    .try_argument(index, &Argument::Small(0, 8))
                    .and(Err(cl::CL_INVALID_MEM_OBJECT));
            }
        };
        self.store(index, argument, used, class)
    }

    /// The live object of this kernel's context that has this handle.
    fn object(&self, handle: usize) -> Option<(Argument, Used, Class)> {
        let (handle, context) = (handle as *mut (), &self.program.context);
        if let Ok(memory) = find::<Memory, _>(handle) {
            memory.context.same(context).ok()?;
            return Some((
                Argument::Memory(memory.id),
                Arc::<Memory>::downgrade(&memory),
                Class::Memory(memory.kind.code(), memory.flags),
            ));
        }
        if let Ok(sampler) = find::<Sampler, _>(handle) {
            sampler.context.same(context).ok()?;
            return Some((
                Argument::Sampler(sampler.id),
                Arc::<Sampler>::downgrade(&sampler),
                Class::Sampler,
            ));
        }
        let queue = find::<Queue, _>(handle)
            .ok()
            .filter(|queue| queue.bits & cl::CL_QUEUE_ON_DEVICE != 0)?;
        queue.context.same(context).ok()?;
        Some((
            Argument::Queue(queue.id),
            Arc::<Queue>::downgrade(&queue),
            Class::Queue,
        ))
    }

    pub(crate) fn set_svm(&self, index: u32, address: usize) -> Outcome {
        self.parameter(index)?;
        self.store(index, Argument::Svm(address), None, Some(Class::Svm))
    }

    pub(crate) fn set_indirect(&self, addresses: Vec<usize>) {
        lock(&self.settings).indirect = addresses;
    }

    /// An argument that has a class is first put to the driver, once for the class.
    fn store(
        &self,
        index: u32,
        argument: Argument,
        used: Option<Used>,
        class: Option<Class>,
    ) -> Outcome {
        match class {
            _ if self.program.context.session.strict => self.try_argument(index, &argument)?,
            Some(class) => self
                .function
                .arguments
                .ask_once((index, class), || self.try_argument(index, &argument))?,
            None => {}
        }
        lock(&self.settings).arguments[index as usize] = Some((argument, used));
        Ok(())
    }

    fn try_argument(&self, index: u32, argument: &Argument) -> Outcome {
        self.program.context.session.ask(Request::TryArgument(
            self.function.id,
            index,
            argument.clone(),
        ))
    }

    /// The device that a query is about. The program may leave it out if there is only one.
    pub(crate) fn device(&self, named: Option<Arc<Device>>) -> Outcome<Arc<Device>> {
        match (named, self.program.devices.as_slice()) {
            (None, [only]) => Ok(only.clone()),
            (Some(device), own) if own.iter().any(|own| device.is_within(own)) => Ok(device),
            _ => Err(cl::CL_INVALID_DEVICE),
        }
    }

    pub(crate) fn work_group_info(&self, device: &Device, name: u32) -> Outcome<ByteBuf> {
        let mut locals = Vec::new();
        for (argument, index) in lock(&self.settings).arguments.iter().zip(0..) {
            if let (cl::CL_KERNEL_LOCAL_MEM_SIZE, Some((Argument::Local(size), _))) =
                (name, argument)
            {
                locals.push((index, *size));
            }
        }
        match self.function.on(device) {
            Some(facts) if locals.is_empty() && facts.0.contains_key(&name) => {
                facts.get(name).map(ByteBuf::from)
            }
            _ => self.query(Query::WorkGroup(self.function.id, device.id, name, locals)),
        }
    }

    pub(crate) fn parameter_info(&self, index: u32, name: u32) -> Outcome<ByteBuf> {
        self.parameter(index)?;
        self.query(Query::Parameter(self.function.id, index, name))
    }

    pub(crate) fn sub_group_info(
        &self,
        device: &Device,
        name: u32,
        input: Option<&[u8]>,
        size: usize,
    ) -> Outcome<ByteBuf> {
        self.query(Query::SubGroup(
            self.function.id,
            device.id,
            name,
            input.map(ByteBuf::from),
            size,
        ))
    }

    fn query(&self, query: Query) -> Outcome<ByteBuf> {
        let key = postcard::to_stdvec(&query).map_err(|_| cl::CL_OUT_OF_HOST_MEMORY)?;
        self.function
            .answers
            .ask_once(key, || Ok(self.program.context.session.query(query)))?
    }
}

fn plain(bytes: &[u8]) -> Outcome<Argument> {
    // No device takes anything near this much, and it keeps a wild size from being read.
    require(bytes.len() <= 1 << 20, cl::CL_INVALID_ARG_SIZE)?;
    let mut word = [0; 8];
    Ok(
        match (word.get_mut(..bytes.len()), u8::try_from(bytes.len())) {
            (Some(start), Ok(size)) => {
                start.copy_from_slice(bytes);
                Argument::Small(u64::from_le_bytes(word), size)
            }
            _ => Argument::Large(ByteBuf::from(bytes)),
        },
    )
}
