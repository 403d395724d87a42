//! Says whether static libraries will link, and whether programs, libraries and wheels will load.
//!
//! [`archives`] models the linker, and [`deps`] builds on the model of the loader. Both only read
//! the files that they audit, and both report [`Finding`]s, which a [`Baseline`] can accept.

pub mod archives;
mod baseline;
pub mod deps;
mod error;
mod finding;
mod input;
mod name;

pub use baseline::Baseline;
pub use error::{Error, Problem};
pub use finding::{Finding, Item, Kind, Severity};
pub use name::Name;
