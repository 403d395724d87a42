//! The messages about programs and their kernels.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{ContextId, DeviceId, Facts, MemoryId, Outcome, ProgramId, QueueId, SamplerId};

/// What an `#include` of an absolute path is rewritten to start with.
pub const MIRROR: &str = "ldgpu-client";

/// What a program is made from.
#[derive(Debug, Serialize, Deserialize)]
pub enum Origin {
    /// OpenCL C. Answered with nothing.
    Source(ByteBuf),
    /// An intermediate language. Answered with nothing.
    Intermediate(ByteBuf),
    /// One binary for each device. Answered with [`Loaded`].
    Binaries(Vec<(DeviceId, ByteBuf)>),
    /// Kernels that these devices have built in, by name. Answered with [`Built`].
    BuiltIn(Vec<DeviceId>, ByteBuf),
}

/// The result of loading binaries.
#[derive(Debug, Serialize, Deserialize)]
pub struct Loaded {
    /// Whether there is a program.
    pub outcome: Outcome,
    /// The driver's verdict on each binary.
    pub statuses: Vec<i32>,
}

/// Runs the compiler or the linker. Answered with [`Built`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Build {
    /// The program to build, or the name for the linked one.
    pub program: ProgramId,
    /// The devices to build for.
    pub devices: Vec<DeviceId>,
    /// The program's options, without their `-I`.
    pub options: Option<ByteBuf>,
    /// The client's files that the source names.
    pub includes: Includes,
    /// What to do.
    pub step: Step,
}

/// The three ways to build.
#[derive(Debug, Serialize, Deserialize)]
pub enum Step {
    /// `clBuildProgram`.
    Whole,
    /// `clCompileProgram`, with the name and text of each embedded header.
    Compile(Vec<(ByteBuf, ByteBuf)>),
    /// `clLinkProgram`.
    Link(ContextId, Vec<ProgramId>),
}

/// A copy of part of the client's disk. Paths are absolute there, and have no `.` or `..`.
#[derive(Debug, Default, Hash, Serialize, Deserialize)]
pub struct Includes {
    /// The folders to search, in order.
    pub folders: Vec<ByteBuf>,
    /// Each file's path and contents.
    pub files: Vec<(ByteBuf, ByteBuf)>,
    /// The folders that names leave again by `..`.
    pub waypoints: Vec<ByteBuf>,
    /// Each symbolic link on the way to a file, and where it leads.
    pub links: Vec<(ByteBuf, ByteBuf)>,
    /// The program's source, if its absolute includes had to be rewritten.
    pub source: Option<ByteBuf>,
}

/// All that programs commonly ask after a build, so that none of it costs a round trip.
#[derive(Debug, Serialize, Deserialize)]
pub struct Built {
    /// The build's result.
    pub outcome: Outcome,
    /// `clGetProgramBuildInfo` for each of the program's devices.
    pub devices: Vec<(DeviceId, Facts)>,
    /// The kernels, or the error that says why there are none to list.
    pub functions: Outcome<Vec<Function>>,
}

/// A kernel function.
#[derive(Debug, Serialize, Deserialize)]
pub struct Function {
    /// Its name, as `clCreateKernel` takes it.
    pub name: String,
    /// Its `clGetKernelInfo`, apart from handles and the reference count.
    pub facts: Facts,
    /// What each parameter takes, or why no kernel can be made.
    pub parameters: Outcome<Vec<Parameter>>,
    /// Its `clGetKernelWorkGroupInfo` for each device, before any argument is set.
    pub devices: Vec<(DeviceId, Facts)>,
}

/// What a kernel's parameter takes, as far as the driver shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Parameter {
    /// A buffer, a pointer into shared virtual memory, or null.
    Pointer,
    /// A size of local memory.
    Local,
    /// The handle of an image, sampler, pipe or queue.
    Object,
    /// Plain bytes. Holds the sum of those powers of two that the driver takes as their size.
    Value(usize),
    /// Either of the last two: the driver takes eight bytes and does not say what for.
    Unknown,
}

/// One argument of a launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Argument {
    /// A value of up to eight bytes, and its size.
    Small(u64, u8),
    /// A longer value.
    Large(ByteBuf),
    /// This much local memory.
    Local(usize),
    /// A null pointer.
    Null,
    /// A buffer, image or pipe.
    Memory(MemoryId),
    /// A sampler.
    Sampler(SamplerId),
    /// A queue on the device.
    Queue(QueueId),
    /// An address in shared virtual memory.
    Svm(usize),
}
