//! Worker processes: one spare for each platform, so that a session finds its driver loaded.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use ldgpu_link::handover::Handover;
use ldgpu_link::lock;
use ldgpu_link::text::printable;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use crate::confine::{self, Policy};
use crate::folders::{Folders, Room};
use crate::{Config, Error, Launcher};

/// Loading a driver is heavy, and the session that took the last spare is starting too.
const RESPITE: Duration = Duration::from_millis(250);

/// How much of a worker's standard error is logged.
const LINE_LIMIT: u64 = 1024;
const LINES_LIMIT: usize = 1000;
const LOG_PATIENCE: Duration = Duration::from_millis(200);

/// Makes workers.
pub(crate) struct Nursery {
    launcher: Launcher,
    recipes: Vec<Recipe>,
    spares: Mutex<Vec<Option<(Worker, Handover)>>>,
    folders: Folders,
}

struct Recipe {
    /// Tells this platform's compile caches from others'.
    cache_name: String,
    policy: Option<Policy>,
    arguments: Vec<OsString>,
}

/// A running worker. Dropping it kills it.
pub(crate) struct Worker {
    pub(crate) pid: u32,
    child: Child,
    /// Ends with the worker's last error message.
    complaint: Option<JoinHandle<String>>,
    /// Its process group, until that has been killed.
    group: Option<Pid>,
    room: Room,
}

impl Nursery {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        let failed = |error| Error::Cache(config.cache.clone(), error);
        let folders = Folders::open(&config.cache).map_err(failed)?;
        let launcher = config.launcher.clone();
        let mut recipes = Vec::new();
        for offered in &config.platforms {
            let mut files = offered.driver_files.clone();
            files.sort();
            let confinement = launcher.confinement.as_ref();
            let policy = confinement.map(|c| c.policy(&launcher.program, &files, &config.cache));
            recipes.push(Recipe {
                cache_name: format!("{}{files:?}", offered.platform.name),
                policy: policy.transpose()?,
                arguments: offered.worker_arguments.clone(),
            });
        }
        Ok(Self {
            spares: Mutex::new(recipes.iter().map(|_| None).collect()),
            launcher,
            recipes,
            folders,
        })
    }

    /// A worker for `platform` that has the compile cache of `tenant`.
    pub(crate) fn take(&self, platform: u32, tenant: &str) -> io::Result<(Worker, Handover)> {
        let index = platform as usize;
        let recipe = self.recipes.get(index);
        let recipe = recipe.ok_or_else(|| io::Error::other("it has no such platform"))?;
        let tenant = format!("{tenant}{}", recipe.cache_name);
        if let Some((mut worker, handover)) = lock(&self.spares)[index].take()
            && worker.child.try_wait()?.is_none()
        {
            worker.room.let_to(&tenant);
            return Ok((worker, handover));
        }
        let mut room = self.folders.room()?;
        room.let_to(&tenant);
        self.spawn(recipe, room)
    }

    /// Starts the spares that are missing.
    pub(crate) fn replenish(&self) {
        let mut spares = lock(&self.spares);
        for (spare, recipe) in spares.iter_mut().zip(&self.recipes) {
            if spare.is_none() {
                match self
                    .folders
                    .room()
                    .and_then(|room| self.spawn(recipe, room))
                {
                    Ok(started) => *spare = Some(started),
                    Err(error) => tracing::error!("cannot start a spare worker: {error}"),
                }
            }
        }
    }

    pub(crate) async fn replenish_soon(&self) {
        sleep(RESPITE).await;
        self.replenish();
    }

    /// Kills the spares, and starts no more.
    pub(crate) async fn dismiss(&self) {
        let spares = std::mem::take(&mut *lock(&self.spares));
        for (worker, _) in spares.into_iter().flatten() {
            worker.kill().await;
        }
    }

    fn spawn(&self, recipe: &Recipe, room: Room) -> io::Result<(Worker, Handover)> {
        let (handover, stdin) = Handover::pair()?;
        let mut command = Command::new(&self.launcher.program);
        command.args(&self.launcher.arguments);
        command.args(confine::arguments(
            recipe.policy.as_ref(),
            room.path(),
            &recipe.arguments,
        ));
        let confinement = self.launcher.confinement.as_ref();
        command.env_clear().envs(confine::environment(confinement));
        command.envs(room.environment());
        command
            .stdin(stdin)
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn()?;
        let pid = child.id().unwrap_or_default();
        let complaint = child
            .stderr
            .take()
            .map(|stderr| tokio::spawn(log(pid, stderr)));
        let group = i32::try_from(pid).ok().and_then(Pid::from_raw);
        Ok((
            Worker {
                pid,
                child,
                complaint,
                group,
                room,
            },
            handover,
        ))
    }
}

impl Worker {
    /// Waits for the worker to exit, and says how it did.
    pub(crate) async fn exit(&mut self) -> String {
        let status = match self.child.wait().await {
            Ok(status) => status,
            Err(error) => return format!("was lost ({error})"),
        };
        match status.signal() {
            None if status.success() => "has finished".to_owned(),
            None => match self.complaint().await {
                Some(complaint) => format!("failed ({status}): {complaint}"),
                None => format!("failed ({status})"),
            },
            Some(libc::SIGKILL | libc::SIGTERM) => format!("was killed ({status})"),
            Some(_) => format!("crashed ({status})"),
        }
    }

    /// Kills the worker and whatever it started, reaps it and clears its folder.
    pub(crate) async fn kill(mut self) {
        self.kill_group();
        let _ = self.child.wait().await;
        let _ = tokio::task::spawn_blocking(move || drop(self)).await;
    }

    async fn complaint(&mut self) -> Option<String> {
        // The log ends when nothing that the worker started holds its pipe.
        self.kill_group();
        let said = timeout(LOG_PATIENCE, self.complaint.take()?)
            .await
            .ok()?
            .ok()?;
        (!said.is_empty()).then_some(said)
    }

    fn kill_group(&mut self) {
        if let Some(group) = self.group.take() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill_group();
    }
}

/// Logs what a worker says as text, since its client may have chosen the words. Returns the last of
/// its own error messages.
async fn log(pid: u32, stderr: ChildStderr) -> String {
    let mut stderr = BufReader::new(stderr);
    let (mut line, mut complaint) = (Vec::new(), String::new());
    for _ in 0..LINES_LIMIT {
        line.clear();
        let Ok(1..) = (&mut stderr)
            .take(LINE_LIMIT)
            .read_until(b'\n', &mut line)
            .await
        else {
            return complaint;
        };
        let text = printable(String::from_utf8_lossy(&line).trim_end());
        tracing::info!(pid, "worker: {text}");
        if let Some(error) = text.strip_prefix("ldgpu: ") {
            complaint = error.to_owned();
        }
    }
    tracing::warn!(
        pid,
        "a worker has written {LINES_LIMIT} lines; the rest are not logged"
    );
    let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
    complaint
}
