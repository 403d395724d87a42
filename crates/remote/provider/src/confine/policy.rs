//! Which files a worker may reach: the system's programs and libraries, its driver's, and devices.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Confinement;
use crate::Error;

/// What loaders, compilers and drivers read to learn about the machine.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "/etc/OpenCL", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/localtime",
    "/etc/os-release", "/nix/store", "/proc/cpuinfo", "/proc/devices", "/proc/driver/nvidia",
    "/proc/filesystems", "/proc/meminfo", "/proc/modules", "/proc/self", "/proc/stat",
    "/proc/sys/vm", "/sys/bus", "/sys/class", "/sys/dev", "/sys/devices", "/sys/fs/cgroup",
    "/sys/kernel/mm", "/sys/module", "/usr/share",
];

/// NVIDIA's driver will not start unless it can write its threads' names here.
pub(super) const OWN_THREADS: &str = "/proc/self/task";

/// The names in `/dev` of plain devices, and the starts of those of accelerators.
const PLAIN_DEVICES: &[&str] = &["null", "random", "urandom", "zero"];
const ACCELERATORS: &[&str] = &[
    "accel", "dri", "dxg", "kfd", "mali", "nvhost", "nvidia", "nvmap",
];

/// The folders of an install prefix that hold only software.
const SOFTWARE: &[&str] = &[
    "amdgcn", "bin", "include", "lib", "lib64", "libexec", "llvm", "nvvm",
];

/// What may be done with a file, or with everything in a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub(super) enum Grant {
    List = b'l',
    Read = b'r',
    /// Read and write what is there, and make nothing.
    Use = b'u',
    Write = b'w',
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Policy(pub(super) BTreeSet<(Grant, PathBuf)>);

impl Confinement {
    /// The policy for workers that are made of `program` and use `driver_files`.
    pub(crate) fn policy(
        &self,
        program: &Path,
        driver_files: &[PathBuf],
        cache: &Path,
    ) -> Result<Policy, Error> {
        let mut policy = Policy::default();
        policy.grant(Grant::Read, SYSTEM.iter().map(PathBuf::from));
        policy.grant(Grant::Read, [program.to_owned()]);
        policy.grant(Grant::Use, [OWN_THREADS.into()]);
        policy.prefix(Path::new("/"));
        policy.prefix(Path::new("/usr"));
        let is_device = |name: &str| {
            PLAIN_DEVICES.contains(&name)
                || ACCELERATORS.iter().any(|start| name.starts_with(start))
        };
        policy.grant(Grant::Use, entries(Path::new("/dev"), is_device));
        for file in driver_files {
            policy.driver_file(file);
        }
        for path in self
            .allowed
            .iter()
            .filter_map(|path| path.canonicalize().ok())
        {
            let grant = if path.starts_with("/dev") {
                Grant::Use
            } else {
                Grant::Read
            };
            policy.grant(grant, [path]);
        }
        let secrets = self.secrets.iter().map(PathBuf::as_path).chain([cache]);
        for secret in secrets.filter_map(|secret| secret.canonicalize().ok()) {
            let readable = policy.0.iter().filter(|(grant, _)| *grant != Grant::List);
            let mut readable = readable.filter_map(|(_, path)| path.canonicalize().ok());
            if let Some(path) =
                readable.find(|path| secret.starts_with(path) || path.starts_with(&secret))
            {
                return Err(Error::Exposed(secret, path));
            }
        }
        Ok(policy)
    }
}

impl Policy {
    /// The policy as arguments, with the right to write in `room` added.
    pub(super) fn arguments(&self, room: &Path) -> Vec<OsString> {
        let grants = self.0.iter().map(|(grant, path)| (*grant, path.as_path()));
        let spell = |(grant, path): (Grant, &Path)| {
            let bytes = [&[grant as u8, b':'], path.as_os_str().as_bytes()].concat();
            OsStr::from_bytes(&bytes).to_owned()
        };
        grants.chain([(Grant::Write, room)]).map(spell).collect()
    }

    pub(super) fn parse(arguments: &[OsString]) -> io::Result<Self> {
        let parse = |argument: &OsString| {
            let ([letter, b':'], path) = argument.as_bytes().split_first_chunk()? else {
                return None;
            };
            let grants = [Grant::List, Grant::Read, Grant::Use, Grant::Write];
            let grant = grants.into_iter().find(|grant| *grant as u8 == *letter)?;
            Some((grant, OsStr::from_bytes(path).into()))
        };
        let grants = arguments.iter().map(parse).collect::<Option<_>>();
        Ok(Self(grants.ok_or(io::ErrorKind::InvalidInput)?))
    }

    fn grant(&mut self, grant: Grant, paths: impl IntoIterator<Item = PathBuf>) {
        self.0.extend(paths.into_iter().map(|path| (grant, path)));
    }

    /// Allows `file`, and what a driver needs later from where it is installed: more libraries, a
    /// linker, headers. The prefix may be somebody's home, so it is not allowed as a whole.
    fn driver_file(&mut self, file: &Path) {
        let Ok(file) = file.canonicalize() else {
            return;
        };
        let Some((folder, name)) = file.parent().zip(file.file_name()) else {
            return;
        };
        let name = name.to_string_lossy();
        let is_library = |name: &str| name.ends_with(".so") || name.contains(".so.");
        let holds_libraries = |folder: &&Path| folder.ends_with("lib") || folder.ends_with("lib64");
        if file.is_dir() {
            return self.grant(Grant::List, [file]);
        } else if !is_library(&name) {
            return self.grant(Grant::Read, [file]);
        } else if let Some(prefix) = folder
            .ancestors()
            .find(holds_libraries)
            .and_then(Path::parent)
            && prefix != Path::new("/var")
        {
            self.prefix(prefix);
            let stem = name.trim_start_matches("lib").split(['.', '-']).next();
            let stem = stem.filter(|stem| !stem.is_empty());
            let data = stem.map(|stem| prefix.join("share").join(stem));
            self.grant(Grant::Read, data.filter(|data| data.is_dir()));
        } else {
            self.grant(Grant::Read, entries(folder, is_library));
        }
        self.grant(Grant::Read, [file.clone()]);
    }

    fn prefix(&mut self, prefix: &Path) {
        // A toolchain keeps its system root under its target's name.
        let holds_software = |name: &str| SOFTWARE.contains(&name) || name.ends_with("-linux-gnu");
        self.grant(Grant::Read, entries(prefix, holds_software));
    }
}

fn entries(folder: &Path, wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(move |entry| wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
}
