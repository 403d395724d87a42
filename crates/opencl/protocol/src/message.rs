//! The messages on the main lane and on the bulk lanes.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    Area, Argument, Build, CallId, ContextId, DeviceId, EventId, FunctionId, ImageShape, MemoryId,
    Object, Origin, Outcome, ProgramId, QueueId, SamplerId,
};

/// What the client sends on the main lane.
#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope {
    /// Asks for a [`Reply::Answer`]. Any request can be asked; without this, its failure comes late.
    pub call: Option<CallId>,
    /// What to do.
    pub request: Request,
}

/// Something for the worker to do. The answer is `()` unless a request says otherwise.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Queues a command.
    Enqueue(Command),
    /// Lets go of an object.
    Release(Object),
    /// Partitions a device, naming its parts with as many of the ids as are needed. Answered with
    /// the number of parts and a [`crate::DeviceDescription`] for each that was named.
    CreateSubDevices(DeviceId, Vec<isize>, Vec<DeviceId>),
    /// Makes a context from devices and from properties other than the platform.
    CreateContext(ContextId, Vec<DeviceId>, Vec<isize>),
    /// Makes a queue with these properties.
    CreateQueue(QueueId, ContextId, DeviceId, Vec<u64>),
    /// Makes a queue on a device its default one.
    SetDefaultQueue(QueueId),
    /// Makes a memory object with these flags. The payload, if any, is its contents.
    CreateMemory(MemoryId, ContextId, u64, Shape),
    /// Makes a sampler from its normalisation, addressing mode and filter mode.
    CreateSampler(SamplerId, ContextId, [u32; 3]),
    /// Allocates shared virtual memory by flags, size and alignment. Answered with an address whose
    /// pages hold no other allocation.
    AllocateSvm(ContextId, u64, usize, u32),
    /// Frees shared virtual memory.
    FreeSvm(ContextId, usize),
    /// Makes a program.
    CreateProgram(ProgramId, ContextId, Origin),
    /// Sets a specialisation constant.
    Specialize(ProgramId, u32, ByteBuf),
    /// Builds a program.
    Build(Box<Build>),
    /// Asks whether a parameter takes an argument.
    TryArgument(FunctionId, u32, Argument),
    /// Answered with the driver's bytes.
    Query(Query),
}

/// The kinds of memory object.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Shape {
    /// A buffer of this size.
    Buffer(usize),
    /// A buffer over shared virtual memory: its address and size.
    OverSvm(usize, usize),
    /// Part of a buffer: the offset and size.
    Part(MemoryId, usize, usize),
    /// An image.
    Image(ImageShape),
    /// A pipe: the size and number of its packets.
    Pipe(u32, u32),
}

/// A question that only the driver can answer.
#[derive(Debug, Serialize, Deserialize)]
pub enum Query {
    /// `clGetSupportedImageFormats`, by flags and image type.
    ImageFormats(ContextId, u64, u32),
    /// `clGetCommandQueueInfo`.
    Queue(QueueId, u32),
    /// `clGetProgramInfo`.
    Program(ProgramId, u32),
    /// The binary for one device.
    Binary(ProgramId, DeviceId),
    /// `clGetProgramBuildInfo`.
    BuildInfo(ProgramId, DeviceId, u32),
    /// `clGetKernelArgInfo`, by position and name.
    Parameter(FunctionId, u32, u32),
    /// `clGetKernelWorkGroupInfo`, with these sizes for the parameters in local memory.
    WorkGroup(FunctionId, DeviceId, u32, Vec<(u32, usize)>),
    /// `clGetKernelSubGroupInfo`, by name, input and size of the result.
    SubGroup(FunctionId, DeviceId, u32, Option<ByteBuf>, usize),
    /// `clGetDeviceAndHostTimer`, or `clGetHostTimer` when false.
    Timers(DeviceId, bool),
}

/// One entry of a queue.
#[derive(Debug, Serialize, Deserialize)]
pub struct Command {
    /// Its queue.
    pub queue: QueueId,
    /// Asks for a [`Reply::Completed`].
    pub event: Option<EventId>,
    /// Commands to wait for. One that the worker has reported is not waited for.
    pub waits: Vec<EventId>,
    /// What it does.
    pub operation: Operation,
}

/// What a command does.
#[derive(Debug, Serialize, Deserialize)]
pub enum Operation {
    /// Runs a kernel.
    Launch(Launch),
    /// Reads at most a chunk, which returns as the payload of the completion.
    Read(Area),
    /// Writes the payload, which is at most a chunk.
    Write(Area),
    /// A write that the program already believes to be complete, as is all before it in its queue.
    /// Later commands of every queue wait for it.
    EarlyWrite(Area),
    /// Opens a transfer whose chunks are asked for on the bulk lanes. The command's event names it.
    BulkRead(Area, Followers),
    /// Likewise, for chunks that are sent on the bulk lanes.
    BulkWrite(Area, Followers),
    /// Copies one area to another of the same size.
    Copy(Area, Area),
    /// Fills an area with a pattern or a colour.
    Fill(Area, ByteBuf),
    /// Migrates memory objects with these flags.
    Migrate(Vec<MemoryId>, u64),
    /// A marker.
    Marker,
    /// A barrier.
    Barrier,
    /// Completes when all before it has, and has no times.
    Finish,
}

/// Which end makes later commands wait for a bulk transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Followers {
    /// The client sends nothing that must follow it until it has completed.
    Held,
    /// The client goes on sending, and the worker takes no more commands until it has completed.
    Sent,
}

/// A kernel's run, with all of its arguments.
#[derive(Debug, Serialize, Deserialize)]
pub struct Launch {
    /// What to run.
    pub function: FunctionId,
    /// One for each parameter.
    pub arguments: Vec<Argument>,
    /// Shared virtual memory that the kernel reaches by other ways.
    pub indirect: Vec<usize>,
    /// How many of the three dimensions are in use.
    pub dimensions: u32,
    /// The global offset.
    pub offset: Option<[usize; 3]>,
    /// The global size.
    pub global: Option<[usize; 3]>,
    /// The local size.
    pub local: Option<[usize; 3]>,
}

/// When a command was queued, submitted, started, ended and complete, by the device's clock.
pub type Times = [Outcome<u64>; 5];

/// What the worker sends on the main lane.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The answer to a call, in postcard.
    Answer(CallId, Outcome<ByteBuf>),
    /// A command has ended with this status. All that it waited for has been reported before.
    Completed(EventId, i32, Option<Box<Times>>),
    /// A command of this queue failed with this code, so what follows it cannot be trusted.
    Failed(ContextId, QueueId, i32),
    /// An early write failed with this code, so nothing in its context can be trusted again.
    Spoiled(ContextId, i32),
    /// A message for a context's callback.
    Notice(ContextId, ByteBuf),
    /// What kernels printed.
    Output(ByteBuf),
}

/// The head of every message on a bulk lane. The payload is the chunk; it is absent in a request
/// to read, and in the reply to one that failed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Chunk {
    /// The transfer.
    pub transfer: EventId,
    /// See [`Area::chunk`].
    pub index: usize,
}
