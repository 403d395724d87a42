//! Runs a job in a fork of this process, and outlives whatever happens to it.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::ProbeError;

pub(super) fn run<T: Serialize + DeserializeOwned>(
    limit: Duration,
    job: impl Fn() -> Result<T, ProbeError>,
) -> Result<T, ProbeError> {
    let attempt = || {
        for patience in [100, 400, 1600, 6400].map(Duration::from_millis) {
            match attempt(patience, limit, &job) {
                Ok(Some(outcome)) => return outcome,
                Ok(None) => {}
                Err(error) => return Err(ProbeError::NotRun(error.to_string())),
            }
        }
        Err(ProbeError::NotRun(
            "another thread keeps the system loader locked".into(),
        ))
    };
    match attempt() {
        // Another thread may have been halfway through loading a library at the fork.
        Err(ProbeError::Crashed(_)) => attempt(),
        outcome => outcome,
    }
}

/// A child that is born with the loader locked by a thread that it lacks can load nothing. It has
/// `patience` to show that it is not, and failing that the result is `None`.
fn attempt<T: Serialize + DeserializeOwned>(
    patience: Duration,
    limit: Duration,
    job: impl Fn() -> Result<T, ProbeError>,
) -> io::Result<Option<Result<T, ProbeError>>> {
    let (mut ours, theirs) = UnixStream::pair()?;
    // Another fork may hold the far end open, so the end of the stream cannot be waited for.
    ours.set_read_timeout(Some(Duration::from_millis(20)))?;
    // A copy is numbered above the standard streams, which the child replaces.
    let theirs = { theirs }.try_clone()?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: the child never returns from here. The C library hands over the allocator's locks at a
    // fork, and any other lock that the child meets only makes it time out.
    let child = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => answer(theirs, &null, limit, job),
        child => child,
    };
    drop(theirs);

    let started = Instant::now();
    let (mut line, mut ended) = (Vec::new(), None);
    while !line.ends_with(b"\n")
        && started.elapsed() < if line.is_empty() { patience } else { limit }
    {
        let mut chunk = [0; 4096];
        match ours.read(&mut chunk) {
            Ok(length @ 1..) => line.extend_from_slice(&chunk[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            _ if ended.is_some() => break,
            outcome => {
                ended = reap(child);
                if outcome.is_ok() {
                    std::thread::sleep(PAUSE);
                }
            }
        }
    }
    if ended.is_none() {
        end(child);
    }
    if line.is_empty() {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&line).unwrap_or_else(|_| {
        Err(match ended {
            Some(how) => ProbeError::Crashed(how),
            None => ProbeError::Hung(u64::try_from(limit.as_millis()).unwrap_or(u64::MAX)),
        })
    })))
}

const PAUSE: Duration = Duration::from_micros(100);

/// The child's side. It keeps away from the caller's streams, signal handlers and exit handlers.
fn answer<T: Serialize>(
    mut stream: UnixStream,
    null: &File,
    limit: Duration,
    job: impl Fn() -> T,
) -> ! {
    // SAFETY: these calls change only this child's own streams, limits and signals.
    unsafe {
        for standard in 0..3 {
            libc::dup2(null.as_raw_fd(), standard);
        }
        for signal in 1..libc::SIGSYS {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::setrlimit(
            libc::RLIMIT_CORE,
            &libc::rlimit {
                rlim_cur: 0,
                rlim_max: 0,
            },
        );
        // The caller may be killed first, and a hung child must still end.
        libc::alarm(u32::try_from(limit.as_secs().saturating_add(2)).unwrap_or(0));
    }
    let sent = catch_unwind(AssertUnwindSafe(|| {
        crate::process::loaded_libraries();
        stream.write_all(b" ")?;
        let mut line = serde_json::to_vec(&job())?;
        line.push(b'\n');
        stream.write_all(&line)
    }));
    // SAFETY: `_exit` runs none of the caller's handlers.
    unsafe { libc::_exit(i32::from(!matches!(sent, Ok(Ok(()))))) }
}

/// How the child ended, if it has.
fn reap(child: libc::pid_t) -> Option<String> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    match unsafe { libc::waitpid(child, &raw mut status, libc::WNOHANG) } {
        0 => None,
        // A program that ignores `SIGCHLD`, or reaps every child itself, leaves nothing to ask.
        -1 => Some("it ended without an answer".into()),
        _ => Some(ExitStatus::from_raw(status).to_string()),
    }
}

/// A child that is stuck inside the kernel's driver cannot die, so it is not waited for long.
fn end(child: libc::pid_t) {
    if reap(child).is_some() {
        return;
    }
    // SAFETY: the child has not been reaped, so the number is still its own.
    unsafe { libc::kill(child, libc::SIGKILL) };
    let started = Instant::now();
    while reap(child).is_none() && started.elapsed() < Duration::from_secs(5) {
        std::thread::sleep(PAUSE);
    }
}
