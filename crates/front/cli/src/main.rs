//! The `ldgpu` command. Each module parses its arguments, calls a library and prints the result.

mod audit;
mod find;
mod manual;
mod opencl;
mod pool;
mod stub;

use std::process::ExitCode;

use clap::Parser;
use tracing_subscriber::EnvFilter;

/// A linker for GPUs: connects a program to the GPU software it needs
#[derive(Parser)]
#[command(name = "ldgpu", version)]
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

/// The exit status of a command that could not do its job.
const FAILED: u8 = 2;

fn main() -> ExitCode {
    let command = Command::parse_from(pool::translate(std::env::args_os().collect()));
    start_log();
    let outcome = match command {
        Command::Pool(command) => command.run(),
        Command::OpenCl(command) => command.run(),
        Command::Find(command) => command.run(),
        Command::Stub(command) => command.run(),
        Command::Audit(command) => command.run(),
        Command::Manual(command) => command.run(),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("ldgpu: {error:#}");
        ExitCode::from(FAILED)
    })
}

/// Logs to standard error: what `LDGPU_LOG` selects, as JSON if `LDGPU_LOG_FORMAT` says so.
fn start_log() {
    let filter = EnvFilter::builder()
        .with_env_var("LDGPU_LOG")
        .with_default_directive(tracing_subscriber::filter::LevelFilter::INFO.into())
        .from_env_lossy();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(std::io::stderr);
    if std::env::var("LDGPU_LOG_FORMAT").is_ok_and(|format| format.eq_ignore_ascii_case("json")) {
        log.json().flatten_event(true).init();
    } else {
        log.init();
    }
}
