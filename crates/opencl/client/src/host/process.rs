//! The library's state in one process, and what becomes of it at a fork and at exit.
//!
//! The state is never torn down, since programs call OpenCL from their exit handlers. A forked child
//! forgets it, locks and all, and starts afresh when it needs to.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, Once};
use std::{fmt, io, ptr};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use crate::core::{Executor, Registry, Session, Trace};

static CURRENT: AtomicPtr<Process> = AtomicPtr::new(ptr::null_mut());

#[derive(Default)]
pub(crate) struct Process {
    pub(crate) registry: Registry,
    /// Every session so far, lost ones included.
    pub(crate) sessions: Mutex<Vec<&'static Session>>,
    /// Held while a session is opened, so that threads do not open one each.
    pub(crate) opening: Mutex<()>,
    pub(crate) callbacks: Executor,
    pub(crate) trace: Trace,
}

impl Process {
    pub(crate) fn current() -> &'static Self {
        Self::existing().unwrap_or_else(|| {
            static HOOKS: Once = Once::new();
            // SAFETY: the handlers are in a library that is never unloaded.
            HOOKS.call_once(|| unsafe {
                libc::pthread_atfork(None, None, Some(forked));
                libc::atexit(exiting);
            });
            let new = Box::into_raw(Box::default());
            let _ =
                CURRENT.compare_exchange(ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
            Self::current()
        })
    }

    fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from a box that is never freed.
        unsafe { CURRENT.load(Ordering::Acquire).as_ref() }
    }
}

/// A child that kept the sockets open would hide its parent's death from the worker.
extern "C" fn forked() {
    let parent = Process::existing();
    CURRENT.store(ptr::null_mut(), Ordering::Release);
    if let Some(sessions) = parent.and_then(|parent| parent.sessions.try_lock().ok()) {
        for descriptor in sessions
            .iter()
            .flat_map(|session| session.client.descriptors())
        {
            // SAFETY: the socket's owner has just been forgotten, and has no thread in this process.
            unsafe { libc::close(descriptor) };
        }
    }
}

extern "C" fn exiting() {
    if let Some(process) = Process::existing() {
        let sessions = ldgpu_link::lock(&process.sessions).clone();
        sessions.into_iter().for_each(Session::prepare_for_exit);
    }
}

/// Starts a thread that takes none of the program's signals.
pub(crate) fn spawn(name: &str, work: Box<dyn FnOnce() + Send>) -> io::Result<()> {
    // Callbacks and native kernels are C code, written for a full-sized stack.
    let builder = std::thread::Builder::new()
        .name(name.to_owned())
        .stack_size(8 << 20);
    // SAFETY: the sets are live, and zeros are a valid `sigset_t`. The new thread inherits the mask.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        // A fault in a callback must still reach the program's own handler.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
        let started = builder.spawn(work);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        started.map(drop)
    }
}

/// Writes to descriptor 1 as it is now.
pub(crate) fn print(mut bytes: &[u8]) {
    let output = rustix::stdio::stdout();
    while !bytes.is_empty() {
        match rustix::io::write(output, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::AGAIN | Errno::INTR) => drop(rustix::event::poll(
                &mut [PollFd::new(&output, PollFlags::OUT)],
                None,
            )),
            Err(_) => return,
        }
    }
}

/// Tells the user something, in one write and with no lock that a fork could have copied.
pub(crate) fn warn(message: impl fmt::Display) {
    let _ = rustix::io::write(
        rustix::stdio::stderr(),
        ldgpu_link::ticket::conceal(&format!("ldgpu: {message}\n")).as_bytes(),
    );
}
