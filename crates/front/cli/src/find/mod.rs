//! `find`, `doctor` and `env`.

mod doctor;
mod env;
mod search;

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print the path of a GPU library, program or header folder
    Find(search::Options),
    /// Show what is installed, try it, and say how to mend what is wrong
    Doctor(doctor::Options),
    /// Print shell settings that make any program load the chosen libraries
    Env(env::Options),
}

#[derive(clap::Args)]
struct Common {
    /// The major version of CUDA that is needed
    #[arg(long, value_name = "MAJOR", value_parser = major)]
    cuda: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Find(options) => search::run(&options),
            Self::Doctor(options) => doctor::run(&options),
            Self::Env(options) => env::run(&options),
        }
    }
}

fn major(text: &str) -> Result<u32, String> {
    let known = ldgpu_finder::CUDA_MAJORS;
    let major = text
        .trim()
        .parse()
        .ok()
        .filter(|major| known.contains(major));
    major.ok_or_else(|| format!("the major versions are {known:?}"))
}
