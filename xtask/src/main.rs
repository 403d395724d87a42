//! `cargo xtask`: the project's own chores.

mod areas;
mod bench;
mod conformance;
mod demo;
mod dist;
mod fuzz;
mod generate;
mod install;
mod pool;
mod test;

use std::path::{Path, PathBuf};

use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Start a pool on this machine, and run an OpenCL program through it
    Demo,
    /// Install what the tests need, then run the lints and the tests
    Test(test::Options),
    /// Build a tarball, a Debian package and a wheel into target/dist
    Dist,
    /// Run outside suites natively and through ldgpu, and compare them case by case
    Conformance(conformance::Options),
    /// Time remote OpenCL beside the native driver, PoCL-Remote and bare TCP
    Bench(bench::remote::Options),
    /// Time `ldgpu find` beside cuda-pathfinder
    BenchFind(bench::find::Options),
    /// Time the audits beside llvm-nm with comm, and beside ldd
    BenchAudit(bench::audit::Options),
    /// Write the command reference, and the CUDA bindings and stub tables from NVIDIA's headers
    Generate(generate::Options),
    /// Time lazy calls beside linked ones, and the Python package beside cuda-pathfinder
    BenchLoad,
}

fn main() -> anyhow::Result<()> {
    let task = Task::parse();
    let shell = Shell::new()?;
    shell.change_dir(root());
    match task {
        Task::Demo => demo::run(&shell),
        Task::Dist => dist::run(&shell),
        Task::Conformance(options) => conformance::run(&shell, &options),
        Task::Bench(options) => bench::remote::run(&shell, &options),
        Task::Test(options) => test::run(&shell, &options),
        Task::BenchFind(options) => bench::find::run(&shell, &options),
        Task::BenchAudit(options) => bench::audit::run(&shell, &options),
        Task::Generate(options) => generate::run(&shell, &options),
        Task::BenchLoad => bench::load::run(&shell),
    }
}

/// The top of the repository.
fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is a folder of the repository")
}

/// Where cargo puts what it builds.
fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}
