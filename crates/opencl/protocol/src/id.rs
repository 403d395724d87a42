//! The client's names for objects. One counter serves all kinds, and no number is used twice.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($name:ident $kind:ident,)*) => {
        $(
            #[doc = concat!("Names one `", stringify!($kind), "` of a session.")]
            #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
            pub struct $name(pub u64);

            impl From<$name> for Object {
                fn from(id: $name) -> Self {
                    Self::$kind(id)
                }
            }
        )*

        /// Anything that a worker keeps until it is told to let go.
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        pub enum Object {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $kind($name),)*
        }
    };
}

ids! {
    DeviceId Device,
    ContextId Context,
    QueueId Queue,
    MemoryId Memory,
    SamplerId Sampler,
    ProgramId Program,
}

/// Names a command whose end is to be reported. The worker forgets it with the report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EventId(pub u64);

/// A platform's own devices are numbered from zero, in order. All other numbers start here.
pub const FIRST_ID: u64 = 1 << 10;

/// Pairs an answer with its question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(pub u64);

/// A kernel function. Kernel objects exist only in the client.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FunctionId {
    /// The program that holds it.
    pub program: ProgramId,
    /// Its position in that program's [`crate::Built::functions`].
    pub index: usize,
}
