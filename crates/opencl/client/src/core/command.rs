//! A command, from the program's order to the message that carries it.

use std::any::Any;
use std::sync::Arc;

use ldgpu_opencl_protocol::{Area, CHUNK, Followers, Operation, Outcome};

use super::{Event, Job, Queue};
use crate::host::Region;

/// A longer write always has an event, and so is sent from the program's memory instead of a copy.
const COPY_LIMIT: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    /// The worker has the command and will keep later ones in order, or it has ended.
    Passed,
    Ended,
}

pub(super) struct Command {
    pub(super) queue: Arc<Queue>,
    pub(super) event: Option<Arc<Event>>,
    /// The program's wait list. If one of them fails, so does the command.
    pub(super) waits: Vec<Arc<Event>>,
    /// What may still hold the command here.
    pub(super) blockers: Vec<(Arc<Event>, Stage)>,
    pub(super) work: Work,
    pub(super) keep: Keep,
    pub(super) early: bool,
    /// The program could tell that it has not ended yet.
    pub(super) visible: bool,
    pub(super) gated: bool,
}

impl Command {
    pub(super) fn new(queue: Arc<Queue>, work: Work) -> Self {
        let (waits, blockers, keep) = Default::default();
        Self {
            queue,
            event: None,
            waits,
            blockers,
            work,
            keep,
            early: false,
            visible: false,
            gated: false,
        }
    }
}

/// The objects that a command uses.
pub(crate) type Keep = Vec<Arc<dyn Any + Send + Sync>>;

pub(crate) enum Work {
    Device(Operation),
    Read(Area, Arc<Region>),
    Write(Area, Arc<Region>),
    /// Runs in this process, once all of its wait list has ended.
    Host(Job),
}

impl Work {
    pub(super) fn is_bulk(&self) -> bool {
        self.bulk_bytes().is_some()
    }

    pub(super) fn bulk_bytes(&self) -> Option<usize> {
        self.bytes().filter(|bytes| *bytes > CHUNK)
    }

    pub(super) fn bytes(&self) -> Option<usize> {
        match self {
            Self::Read(_, region) | Self::Write(_, region) => Some(region.bytes()),
            _ => None,
        }
    }

    /// Whether it leaves whole on the main lane.
    pub(super) fn is_direct(&self) -> bool {
        !self.is_bulk() && !matches!(self, Self::Host(_))
    }

    /// Whether this process has to learn of its end, even if the program does not ask.
    pub(super) fn needs_report(&self) -> bool {
        match self {
            Self::Device(_) => false,
            Self::Write(_, region) => region.bytes() > COPY_LIMIT,
            Self::Read(..) | Self::Host(_) => true,
        }
    }

    /// What the worker is to do and the host memory that it uses meanwhile, or else the job.
    pub(super) fn into_operation(
        self,
        early: bool,
        followers: Followers,
    ) -> Result<(Operation, Option<Arc<Region>>), Job> {
        let bulk = self.is_bulk();
        Ok(match self {
            Self::Host(job) => return Err(job),
            Self::Device(operation) => (operation, None),
            Self::Read(area, region) if bulk => {
                (Operation::BulkRead(area, followers), Some(region))
            }
            Self::Read(area, region) => (Operation::Read(area), Some(region)),
            Self::Write(area, region) if bulk => {
                (Operation::BulkWrite(area, followers), Some(region))
            }
            Self::Write(area, region) if early => (Operation::EarlyWrite(area), Some(region)),
            Self::Write(area, region) => (Operation::Write(area), Some(region)),
        })
    }
}

/// How the program wants a command run.
#[derive(Default)]
pub(crate) struct Order {
    /// The `cl_command_type`.
    pub(crate) kind: u32,
    pub(crate) waits: Vec<Arc<Event>>,
    pub(crate) wants_event: bool,
    pub(crate) blocking: bool,
    pub(crate) keep: Keep,
    /// Only the driver can judge it. Holds the verdict for when the driver cannot be asked yet.
    pub(crate) doubt: Option<Outcome>,
    /// It may print, or fail for lack of memory, so the program can tell whether it has run.
    pub(crate) observable: bool,
    /// The name of the kernel that it launches, while a trace is being made.
    pub(crate) kernel: Option<String>,
}
