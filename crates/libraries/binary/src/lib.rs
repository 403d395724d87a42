//! Reads programs and shared libraries, and says what the system loader would do with them.
//!
//! [`Binary`] maps one ELF or PE file and touches only its tables. [`Loader`] is the model of the
//! loader's search, and a [`Resolution`] is its answer for one file. Nothing is ever run or loaded.
//!
//! ```no_run
//! use ldgpu_binary::Loader;
//!
//! let resolution = Loader::from_environment().resolve("/bin/ls".as_ref())?;
//! for object in &resolution.objects {
//!     println!("{}", object.binary.path().display());
//! }
//! assert!(resolution.missing.is_empty() && resolution.undefined().is_empty());
//! # Ok::<(), ldgpu_binary::Error>(())
//! ```

mod binary;
mod elf;
mod loader;
mod machine;
mod pe;

pub use binary::{Binary, Error, Export, ExportKind, Import, Kind, NeededVersion};
pub use loader::{
    Candidate, Loader, Missing, MissingVersion, Object, Origin, Process, Resolution, Settings,
    Undefined,
};
pub use machine::{Architecture, Format, Machine};
