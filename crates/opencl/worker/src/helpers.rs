//! Threads for work that blocks: waits and builds. A job never queues behind another.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use ldgpu_link::lock;

type Job = Box<dyn FnOnce() + Send>;

/// The jobs that idle threads have been woken for, and how many more threads are idle.
static POOL: Mutex<(VecDeque<Job>, usize)> = Mutex::new((VecDeque::new(), 0));
static WORK: Condvar = Condvar::new();

/// Compilers recurse deeply, and are written for the main thread's stack.
const STACK: usize = 16 << 20;

pub(crate) fn run(job: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let mut pool = lock(&POOL);
    if pool.1 == 0 {
        std::thread::Builder::new().stack_size(STACK).spawn(work)?;
    } else {
        pool.1 -= 1;
        WORK.notify_one();
    }
    pool.0.push_back(Box::new(job));
    Ok(())
}

fn work() {
    let mut pool = lock(&POOL);
    loop {
        if let Some(job) = pool.0.pop_front() {
            drop(pool);
            job();
            pool = lock(&POOL);
            pool.1 += 1;
        } else {
            pool = WORK.wait(pool).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
