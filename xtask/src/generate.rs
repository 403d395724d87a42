//! `cargo xtask generate`: writes the command reference, then fetches what the generator reads and runs it.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::areas::loader::{CUDA_12, CUDA_13, MATHS_12, OTHERS_12, OTHERS_13};
use crate::install;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Write nothing, and fail if the bindings or stub tables are out of date
    #[arg(long)]
    pub(crate) check: bool,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> Result<()> {
    if !options.check {
        let reference = cmd!(shell, "cargo run --quiet --package ldgpu-cli -- reference");
        shell.write_file("docs/commands.md", reference.read()? + "\n")?;
    }
    install::debian(shell, &["libclang1-14", "libclang-common-14-dev", "g++"])?;
    let old = [
        CUDA_12.install(shell)?,
        MATHS_12.install(shell)?,
        OTHERS_12.install(shell)?,
    ];
    let new = [CUDA_13.install(shell)?, OTHERS_13.install(shell)?];
    let check = options.check.then_some("--check");
    cmd!(
        shell,
        "cargo run --package ldgpu-generator -- --crates crates/libraries {check...} --cuda12 {old...} --cuda13 {new...}"
    )
    .run()?;
    Ok(())
}
