//! Runs libFuzzer on a crate that stands apart from the workspace.

use anyhow::Result;
use xshell::{Shell, cmd};

/// Runs the program `target` of the crate in `folder` for ten minutes.
pub(crate) fn run(shell: &Shell, folder: &str, target: &str) -> Result<()> {
    crate::install::debian(shell, &["g++"])?;
    let coverage = "--cfg=fuzzing -Cpasses=sancov-module \
        -Cllvm-args=-sanitizer-coverage-level=4 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
        -Cllvm-args=-sanitizer-coverage-pc-table \
        -Cllvm-args=-sanitizer-coverage-trace-compares";
    let work = shell.create_dir(crate::target().join("fuzz"))?;
    // With a target named, the flags stay away from build scripts.
    cmd!(shell, "cargo run --release --target host-tuple --target-dir {work} --manifest-path {folder}/Cargo.toml --bin {target} -- -max_total_time=600 -artifact_prefix={work}/")
        .env("RUSTFLAGS", coverage)
        .run()?;
    Ok(())
}
