//! Results on standard output, and failures on standard error.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use ldgpu_link::ticket::conceal;

pub(crate) fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    stream(|out| out.write_all(bytes.as_ref()))
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> Result<()> {
    stream(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// A reader that has seen enough, as `head` has, is no failure.
pub(crate) fn stream(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Logs to standard error: what `LDGPU_LOG` selects, as JSON if `LDGPU_LOG_FORMAT` says so.
pub(crate) fn start_log() {
    let filter = tracing_subscriber::EnvFilter::builder()
        .with_env_var("LDGPU_LOG")
        .with_default_directive(tracing_subscriber::filter::LevelFilter::INFO.into())
        .from_env_lossy();
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_writer(io::stderr);
    if logs_json() {
        log.json().flatten_event(true).init();
    } else {
        log.init();
    }
}

/// Says why the command could not do its job.
pub(crate) fn fail(error: &anyhow::Error) {
    let message = conceal(&format!("{error:#}"));
    if logs_json() {
        tracing::error!("{message}");
    } else {
        eprintln!("ldgpu: {message}");
    }
}

/// Exits as clap does, but does not repeat a ticket that was typed in the wrong place.
pub(crate) fn exit_with_usage(error: &clap::Error) -> ! {
    let message = conceal(&error.to_string());
    if message == error.to_string() {
        error.exit();
    }
    eprintln!("{message}hint: a ticket is given to `ldgpu join`");
    std::process::exit(error.exit_code())
}

fn logs_json() -> bool {
    std::env::var("LDGPU_LOG_FORMAT").is_ok_and(|format| format.eq_ignore_ascii_case("json"))
}
