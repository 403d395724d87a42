//! What each area of the product needs for its tests, and what it checks beyond `cargo test`.

mod audit;
pub(crate) mod finder;
mod install;
pub(crate) mod loader;
mod opencl;
mod pool;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use xshell::Shell;

/// One step of a test run. The flag is `--slow`.
type Step = fn(&Shell, bool) -> Result<()>;

pub(crate) struct Area {
    pub(crate) name: &'static str,
    /// The arguments that select the area's tests for `cargo test`.
    pub(crate) tests: &'static [&'static str],
    /// Installs what the tests need.
    pub(crate) prepare: Step,
    /// Runs after `cargo test`.
    pub(crate) check: Step,
}

pub(crate) const ALL: &[Area] = &[
    pool::AREA,
    opencl::AREA,
    finder::AREA,
    loader::AREA,
    audit::AREA,
    install::AREA,
];

pub(crate) fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(ALL.iter().map(|area| area.name))
}
