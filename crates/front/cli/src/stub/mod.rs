//! `ldgpu stub`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use ldgpu_stub::Stub;
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write stand-ins that load libraries at their first call, for C and C++ builds
    ///
    /// Compile each NAME_stubs.c into your program, and link with libldgpu in place of -lNAME.
    Stub(Options),
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A name such as cublas, or the path of any shared library
    #[arg(required = true, value_name = "LIBRARY")]
    libraries: Vec<PathBuf>,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// The CUDA version that the program is built for [default: that of its cuda.h]
    #[arg(long, value_name = "MAJOR")]
    cuda: Option<u32>,
    /// What a call returns when it cannot be made, for libraries whose codes ldgpu does not know
    /// [default: end the program, as the system loader would]
    #[arg(long, value_name = "CODE", allow_negative_numbers = true)]
    status: Option<i32>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

/// What was written for one library.
#[derive(Serialize)]
struct Written {
    source: String,
    /// The file that the functions were read from, unless ldgpu has them in a table.
    library: Option<String>,
    functions: usize,
    refused_variables: Vec<String>,
}

impl Command {
    pub(crate) fn run(self) -> Result<ExitCode> {
        let Self::Stub(options) = self;
        // Nothing is written unless everything can be.
        let mut planned: Vec<(PathBuf, String, Stub)> = Vec::new();
        for library in &options.libraries {
            let mut stub = Stub::new(library, options.cuda)?;
            if let Some(status) = options.status {
                stub.or_status(status);
            }
            let path = options.output.join(format!("{}_stubs.c", stub.name));
            let source = stub.source();
            match planned.iter().find(|earlier| earlier.0 == path) {
                Some(earlier) if earlier.1 == source => {}
                Some(_) => bail!(
                    "two libraries would both be written to {}\nhint: name only one of them",
                    path.display()
                ),
                None => {
                    check_replaceable(&path)?;
                    planned.push((path, source, stub));
                }
            }
        }
        fs::create_dir_all(&options.output)
            .with_context(|| format!("cannot make {}", options.output.display()))?;
        let mut written = Vec::new();
        for (path, source, stub) in planned {
            // A file that keeps its date is not compiled again.
            if !fs::read(&path).is_ok_and(|present| present == source.as_bytes()) {
                fs::write(&path, source)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            warn(&stub);
            let file = stub.file.as_ref().map(std::path::absolute).transpose()?;
            written.push(Written {
                source: path.display().to_string(),
                library: file.map(|file| file.display().to_string()),
                functions: stub.function_count(),
                refused_variables: stub.variables,
            });
        }
        if options.json {
            crate::output::print_json(&written)?;
        } else {
            for entry in written {
                crate::output::print(entry.source + "\n")?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn check_replaceable(path: &Path) -> Result<()> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot write {}", path.display())),
        Ok(present) if present.is_empty() || Stub::wrote(&present) => Ok(()),
        Ok(_) => bail!(
            "{} exists, and ldgpu did not write it\nhint: choose another folder with -o",
            path.display()
        ),
    }
}

fn warn(stub: &Stub) {
    let name = &stub.name;
    if let Some(first) = stub.variables.first() {
        eprintln!(
            "ldgpu: only functions get stand-ins, so a program that uses a variable of lib{name}, \
             such as {first}, will not link"
        );
    }
    if !stub.has_statuses() {
        eprintln!(
            "ldgpu: the error codes of lib{name} are not known, so a call that cannot be made \
             will end the program\nhint: --status CODE makes it return that code"
        );
    }
}
