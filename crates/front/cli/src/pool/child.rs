//! Runs a program so that whoever started `ldgpu run` sees the program, and not ldgpu.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode};

use anyhow::Result;
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

const FORWARDED: [i32; 7] = [SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

/// How the program ended.
pub(super) enum Ending {
    Status(u8),
    Signal(i32),
}

/// Runs `command` to its end, and passes on the signals that are sent to this process.
pub(super) fn supervise(mut command: Command) -> Result<Ending> {
    // A signal that is ignored, as under nohup, must still be ignored in the program.
    let caught = FORWARDED.into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(caught.chain([SIGCHLD]))?;
    let die_together = || {
        Ok(process::set_parent_process_death_signal(Some(
            Signal::KILL,
        ))?)
    };
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(die_together) };
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            let program = command.get_program().display();
            eprintln!(
                "ldgpu: cannot run {program}: {error}\nhint: check its name, PATH and its permissions"
            );
            // These are the shell's statuses for the same two failures.
            let missing = error.kind() == io::ErrorKind::NotFound;
            return Ok(Ending::Status(if missing { 127 } else { 126 }));
        }
    };
    let leads_session = leads_session();
    loop {
        if let Some(status) = child.try_wait()? {
            let code = status.code().and_then(|code| code.try_into().ok());
            return Ok(status
                .signal()
                .map_or(Ending::Status(code.unwrap_or(1)), Ending::Signal));
        }
        for info in signals.wait().filter(|info| info.si_signo != SIGCHLD) {
            // A terminal signals the whole group, except that only a session's leader hears it hang up.
            let hang_up = info.si_signo == SIGHUP && leads_session;
            if let Some(signal) = Signal::from_named_raw(info.si_signo)
                && (info.si_code != libc::SI_KERNEL || hang_up)
            {
                let _ = process::kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

impl Ending {
    /// Ends this process in the same way.
    pub(super) fn imitate(self) -> ExitCode {
        match self {
            Self::Status(code) => code.into(),
            Self::Signal(signal) => {
                // The program's core file is the one that matters.
                let nothing = Rlimit {
                    current: Some(0),
                    maximum: Some(0),
                };
                let _ = process::setrlimit(Resource::Core, nothing);
                let _ = signal_hook::low_level::emulate_default_handler(signal);
                u8::try_from(128 + signal).unwrap_or(u8::MAX).into()
            }
        }
    }
}

fn leads_session() -> bool {
    // In a container the leader may lie outside, and its id then reads 0, which rustix's `Pid` cannot hold.
    // SAFETY: the call takes no pointers.
    unsafe { libc::getsid(0) == libc::getpid() }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
