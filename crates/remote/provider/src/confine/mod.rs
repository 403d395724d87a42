//! Confines a worker before its driver loads, because on a CPU device a kernel is native code.
//!
//! Landlock limits files, and seccomp everything that Landlock's ABI 2 leaves open: sockets,
//! signals, other processes and files' attributes. The provider starts its own program with a
//! policy for arguments; that calls [`launch`], which confines itself and executes the worker.

mod calls;
mod files;
mod policy;

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::process::{Resource, Rlimit, Signal};
use rustix::thread::{CapabilitySet, CapabilitySets};

use crate::{Error, Launcher};
pub(crate) use policy::Policy;

/// The variables that drivers are tuned by start with one of these.
#[rustfmt::skip]
const DRIVER_VARIABLES: &[&str] = &[
    "AMD_", "CL_CONFIG_", "CLVK_", "CUDA_", "GPU_", "HIP_", "HSA_", "HWLOC_", "LANG", "LC_",
    "LD_LIBRARY_PATH", "LDGPU_LANDLOCK_ABI", "LDGPU_LOG", "LP_NUM_THREADS", "MESA_", "NEO_",
    "NVIDIA_VISIBLE_DEVICES", "OCL_", "OCLGRIND_", "OMP_", "OPENCL_", "PATH", "POCL_", "ROCM_",
    "ROCR_", "RUSTICL_", "RUST_BACKTRACE", "VK_", "ZE_",
];

/// These would give every ticket the same compile cache.
const CACHE_VARIABLES: &[&str] = &[
    "CUDA_CACHE_PATH",
    "MESA_SHADER_CACHE_DIR",
    "NEO_CACHE_DIR",
    "POCL_CACHE_DIR",
];

/// The owner's additions to what workers may reach.
#[derive(Clone, Debug, Default)]
pub struct Confinement {
    /// Files and folders that they may also read and run, and devices that they may also use.
    pub allowed: Vec<PathBuf>,
    /// Variables that they also get.
    pub variables: Vec<OsString>,
    /// Files and folders that must be out of their reach, or the provider does not start.
    pub secrets: Vec<PathBuf>,
}

impl Launcher {
    /// Checks that this kernel can confine a worker, by confining a process.
    pub fn check(&self) -> Result<(), Error> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .arg("check")
            .stdin(Stdio::null());
        match command.output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => {
                let cause = String::from_utf8_lossy(&output.stderr);
                let cause = cause.trim().trim_start_matches("ldgpu: ");
                Err(Error::Unconfined(cause.to_owned()))
            }
            Err(error) => Err(Error::Unconfined(error.to_string())),
        }
    }
}

/// What [`launch`] needs to start `worker` under `policy`, with `room` to write in.
pub(crate) fn arguments(
    policy: Option<&Policy>,
    room: &Path,
    worker: &[OsString],
) -> Vec<OsString> {
    let grants = policy.into_iter().flat_map(|policy| policy.arguments(room));
    grants
        .chain(["run".into()])
        .chain(worker.iter().cloned())
        .collect()
}

/// The part of the provider's environment that a worker gets.
pub(crate) fn environment(
    confinement: Option<&Confinement>,
) -> impl Iterator<Item = (OsString, OsString)> {
    let passes = move |name: &OsStr| {
        let text = name.to_string_lossy();
        let tunes = DRIVER_VARIABLES.iter().any(|start| text.starts_with(start));
        let wanted = confinement.is_none_or(|c| tunes || c.variables.iter().any(|v| v == name));
        let mut withheld = CACHE_VARIABLES.iter().chain(&ldgpu_link::home::VARIABLES);
        wanted && !withheld.any(|withheld| *withheld == text)
    };
    std::env::vars_os().filter(move |(name, _)| passes(name))
}

/// Confines this process as `arguments` say, and makes it a worker by executing its program again.
/// It must have only one thread. It returns `Ok` only for [`Launcher::check`].
pub fn launch(arguments: &[OsString]) -> io::Result<()> {
    if arguments == ["check"] {
        return restrict(&Policy::default());
    }
    let split = arguments.iter().position(|argument| argument == "run");
    let (grants, worker) = arguments.split_at(split.ok_or(io::ErrorKind::InvalidInput)?);
    let program = std::env::current_exe()?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // A crash would otherwise leave a client's data on this machine's disk.
    let nothing = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    rustix::process::setrlimit(Resource::Core, nothing)?;
    if !grants.is_empty() {
        restrict(&Policy::parse(grants)?)?;
    }
    Err(Command::new(program).args(&worker[1..]).exec())
}

fn restrict(policy: &Policy) -> io::Result<()> {
    close_inherited()?;
    files::restrict(policy)?;
    // With no_new_privs, which Landlock has set, not even root gets these back by executing.
    let none = CapabilitySet::empty();
    let sets = CapabilitySets {
        effective: none,
        permitted: none,
        inheritable: none,
    };
    rustix::thread::set_capabilities(None, sets)?;
    calls::restrict()
}

/// Whoever started the provider may have left descriptors open.
fn close_inherited() -> io::Result<()> {
    let (first, last) = (3_u32, u32::MAX);
    // SAFETY: this only marks descriptors, so none that is owned elsewhere becomes invalid.
    match unsafe {
        libc::syscall(
            libc::SYS_close_range,
            first,
            last,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::other(format!(
            "close_range: {}",
            io::Error::last_os_error()
        ))),
    }
}
