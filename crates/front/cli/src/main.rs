//! The `ldgpu` command. Each module parses its arguments, calls a library and prints the result.

mod audit;
mod find;
mod manual;
mod opencl;
mod output;
mod pool;
mod stub;

use std::process::ExitCode;

use clap::Parser;

/// A linker for GPUs: connects a program to the GPU software it needs
#[derive(Parser)]
#[command(name = "ldgpu", version, after_long_help = MANUAL)]
enum Command {
    #[command(flatten)]
    Pool(pool::Command),
    #[command(flatten)]
    OpenCl(opencl::Command),
    #[command(flatten)]
    Find(find::Command),
    #[command(flatten)]
    Stub(stub::Command),
    #[command(flatten)]
    Audit(audit::Command),
    #[command(flatten)]
    Manual(manual::Command),
}

const MANUAL: &str = "To lend this machine's GPU to another:
  here:   ldgpu hub &
          ldgpu ticket new gpu --role provider | ldgpu join
          ldgpu provide &
          ldgpu ticket new me --role client
  there:  ldgpu join TICKET
          ldgpu run -- PROGRAM

Tickets are saved in ~/.config/ldgpu. The packages put the manual in share/doc/ldgpu.";

/// The exit status of a command that could not do its job.
const FAILED: u8 = 2;

fn main() -> ExitCode {
    let command = Command::try_parse_from(pool::translate(std::env::args_os().collect()))
        .unwrap_or_else(|error| output::exit_with_usage(&error));
    output::start_log();
    let outcome = match command {
        Command::Pool(command) => command.run(),
        Command::OpenCl(command) => command.run(),
        Command::Find(command) => command.run(),
        Command::Stub(command) => command.run(),
        Command::Audit(command) => command.run(),
        Command::Manual(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        output::fail(&error);
        ExitCode::from(FAILED)
    })
}
