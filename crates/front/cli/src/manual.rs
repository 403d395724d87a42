//! What is generated from the command line's own description: completions, man pages and the reference.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::print;

const INTRODUCTION: &str = "# Command reference

Results go to standard output, and all else to standard error. The exit status is 0 for success, 1 if something
was not found or faults were, and 2 if the job could not be done; `run` gives its program's.
This page is written by `cargo xtask generate`.
";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the script with which a shell completes ldgpu's commands
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Write a man page for each command
    #[command(hide = true)]
    ManPages { folder: PathBuf },
    /// Print the command reference
    #[command(hide = true)]
    Reference,
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let mut public = public();
        match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut public, "ldgpu", &mut script);
                print(script)?;
            }
            Self::ManPages { folder } => clap_mangen::generate_to(public, folder)?,
            Self::Reference => {
                let mut page = INTRODUCTION.to_owned();
                public.build();
                describe(&public, &mut page)?;
                print(page)?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The commands that users type. Completion scripts would list hidden ones too.
fn public() -> clap::Command {
    let all = crate::Command::command();
    let shown = all.get_subcommands().filter(|one| !one.is_hide_set());
    clap::Command::new("ldgpu")
        .about(all.get_about().cloned().unwrap_or_default())
        .after_long_help(crate::MANUAL)
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .disable_help_subcommand(true)
        .subcommands(shown.cloned())
}

fn describe(command: &clap::Command, page: &mut String) -> Result<()> {
    let name = command.get_bin_name().unwrap_or(command.get_name());
    let help = command.clone().render_help().to_string();
    let lines: Vec<_> = help.lines().map(str::trim_end).collect();
    write!(page, "\n## {name}\n\n```text\n{}\n```\n", lines.join("\n"))?;
    command
        .get_subcommands()
        .try_for_each(|inner| describe(inner, page))
}
