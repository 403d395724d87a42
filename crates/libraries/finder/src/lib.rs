//! Finds a set of GPU libraries that works together, and says why when there is none.
//!
//! Files are read, never loaded into the caller. The few questions that only running code can
//! answer are put to a child process with a time limit.
//!
//! ```no_run
//! use ldgpu_finder::{Finder, Kind};
//!
//! let found = Finder::for_this_process().find(Kind::Library, "cusolver", None)?;
//! for step in &found.load_order {
//!     println!("{}", step.path.display());
//! }
//! println!("{}", found.explanation);
//! # Ok::<(), ldgpu_finder::Error>(())
//! ```

mod answer;
pub mod catalogue;
mod choice;
mod disk;
pub mod doctor;
mod driver;
mod environment;
mod finder;
mod fit;
mod imports;
mod opencl;
mod parts;
mod places;
mod plain;
mod probe;
mod process;
mod python;
mod reason;
mod release;
mod settings;
mod survey;
mod version;

pub use answer::{Basis, Candidate, Error, Explanation, Found, Load, Verdict};
pub use catalogue::Kind;
pub use driver::Driver;
pub use environment::Environment;
pub use finder::Finder;
pub use ldgpu_binary::{Architecture, Format, Machine, Origin};
pub use places::{Place, Source};
pub use probe::ProbeError;
pub use reason::Reason;
pub use settings::Settings;
pub use version::{CUDA_MAJORS, Majors, Version};
