//! `cargo xtask test`: everything that CI runs.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{areas, install};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Also run soaks, fuzzing and the tests that need gigabytes
    #[arg(long)]
    slow: bool,
    /// Test only this area's packages, and leave out the lints of the whole workspace
    #[arg(long, value_parser = areas::names())]
    area: Option<String>,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> Result<()> {
    shell.set_var("LDGPU_TEST_CACHE", install::cache());
    let chosen = |area: &&areas::Area| options.area.as_ref().is_none_or(|name| name == area.name);
    let areas: Vec<_> = areas::ALL.iter().filter(chosen).collect();
    if options.area.is_none() {
        lint(shell)?;
    }
    for area in &areas {
        (area.prepare)(shell, options.slow)?;
    }
    build(shell)?;
    let targets = if options.area.is_some() {
        areas[0].tests
    } else {
        &["--workspace"]
    };
    let ignored = options.slow.then_some("--include-ignored");
    cmd!(
        shell,
        "cargo test --locked --no-fail-fast {targets...} -- {ignored...}"
    )
    .run()?;
    for area in &areas {
        (area.check)(shell, options.slow)?;
    }
    Ok(())
}

/// Tests start the program and load the libraries, which `cargo test` alone does not build.
pub(crate) fn build(shell: &Shell) -> Result<()> {
    Ok(cmd!(shell, "cargo build --locked --workspace --exclude xtask").run()?)
}

fn lint(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(
        shell,
        "cargo clippy --locked --workspace --all-targets --all-features -- -D warnings"
    )
    .run()?;
    let deny = install::conda(shell, "cargo-deny", &["cargo-deny"])?;
    // The advisory database changes by the day, so it cannot gate a commit.
    cmd!(
        shell,
        "{deny}/bin/cargo-deny --locked check licenses bans sources"
    )
    .run()?;
    let python = install::python(shell, "python-lint", &["ruff"])?;
    cmd!(shell, "{python}/bin/ruff check").run()?;
    cmd!(shell, "{python}/bin/ruff format --check").run()?;
    Ok(())
}
