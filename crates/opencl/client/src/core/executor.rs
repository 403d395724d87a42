//! Runs the program's own functions: off the network's threads, in order, and with no lock held.

use std::cell::Cell;
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, OnceLock};

use ldgpu_link::lock;

use crate::host::{self, Process};

pub(crate) type Job = Box<dyn FnOnce() + Send>;

/// A thread that is started when it is first needed.
#[derive(Default)]
pub(crate) struct Executor(OnceLock<Sender<Job>>);

impl Executor {
    pub(crate) fn run(&self, job: Job) {
        let start = || {
            let (sender, jobs) = mpsc::channel::<Job>();
            if let Err(error) = host::spawn(
                "ldgpu-callback",
                Box::new(|| jobs.into_iter().for_each(|job| job())),
            ) {
                host::warn(format_args!("cannot start a thread for callbacks: {error}"));
            }
            sender
        };
        let _ = self.0.get_or_init(start).send(job);
    }
}

thread_local! {
    /// This thread is in one of the program's release calls, and holds no lock.
    static RELEASING: Cell<bool> = const { Cell::new(false) };
}

/// Callbacks that run, last first, when their object is destroyed.
#[derive(Default)]
pub(crate) struct Destructors(Mutex<Vec<Job>>);

impl Destructors {
    pub(crate) fn add(&self, job: Job) {
        lock(&self.0).push(job);
    }

    /// Programs expect the callbacks of what `release` destroys to have run when it returns.
    pub(crate) fn inline<T>(release: impl FnOnce() -> T) -> T {
        let outer = RELEASING.replace(true);
        let outcome = release();
        RELEASING.set(outer);
        outcome
    }
}

impl Drop for Destructors {
    fn drop(&mut self) {
        let jobs = std::mem::take(&mut *lock(&self.0));
        for job in jobs.into_iter().rev() {
            if RELEASING.replace(false) {
                job();
                RELEASING.set(true);
            } else {
                Process::current().callbacks.run(job);
            }
        }
    }
}
