//! The commands that make a pool, look after it and run programs on it.

mod admin;
mod child;
mod clara;
mod devices;
mod hub;
mod private;
mod provide;
mod report;
mod run;
mod status;
mod ticket;
mod top;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

pub(crate) use clara::translate;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a program that sees the pool's OpenCL devices and no others
    Run(run::Options),
    /// Run a hub, which introduces clients to providers and relays between them
    Hub(hub::Options),
    /// Make, list and revoke the tickets that let machines into the pool
    #[command(subcommand)]
    Ticket(ticket::Command),
    /// Check a ticket and save it on this machine
    Join(ticket::Join),
    /// Offer this machine's devices to the pool
    Provide(provide::Options),
    /// List the pool's devices
    Devices(report::Format),
    /// Show the pool's providers and who is using them
    Status(report::Format),
    /// Watch the pool's providers and sessions
    Top,
    /// Make a provider refuse new sessions
    Drain(admin::Drain),
    /// End a session
    End(admin::End),
    /// Confine this process and become a worker
    #[command(hide = true)]
    Confine {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(options) => return options.run(),
            Self::Devices(format) => return devices::run(format),
            Self::Hub(options) => options.run()?,
            Self::Ticket(command) => command.run()?,
            Self::Join(join) => join.run()?,
            Self::Provide(options) => options.run()?,
            Self::Status(format) => status::run(format)?,
            Self::Top => top::run()?,
            Self::Drain(drain) => drain.run()?,
            Self::End(end) => end.run()?,
            Self::Confine { arguments } => ldgpu_provider::confine::launch(&arguments)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
