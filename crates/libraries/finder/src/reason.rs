//! Why a candidate is passed over, and what would mend it.

use std::fmt;
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use crate::catalogue::identify;
use crate::disk::{file_name, lossy, lossy_option};
use crate::{Candidate, Majors, ProbeError, Version, answer, driver};

/// Why a candidate was passed over. The text reads on from its path and a colon.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Reason {
    /// It cannot be read, is damaged, or is for another processor.
    Unusable {
        /// What is wrong.
        error: ldgpu_binary::Error,
    },
    /// It is a stand-in for linking, and does nothing.
    Stub,
    /// Its file name hides another library, or a version that the catalogue lacks.
    OtherLibrary {
        /// What it calls itself.
        soname: String,
    },
    /// It belongs to another version of CUDA than the set.
    OtherCuda {
        /// Its version.
        found: Majors,
        /// The set's.
        wanted: u32,
    },
    /// The driver cannot run its version of CUDA.
    DriverTooOld {
        /// Its version.
        needs: u32,
        /// The newest that the driver supports.
        supports: Version,
        /// The driver.
        #[serde(serialize_with = "lossy")]
        driver: PathBuf,
    },
    /// It is a driver library that does not work on the kernel's module.
    OtherKernel {
        /// Its version.
        version: Version,
        /// The module's.
        kernel: Version,
        /// Whether it is a forward-compatibility driver.
        compat: bool,
    },
    /// Another file has its soname in this process.
    Displaced {
        /// That file.
        #[serde(serialize_with = "lossy")]
        loaded: PathBuf,
    },
    /// It links a library that cannot be had.
    Needs {
        /// That library's soname.
        name: String,
        /// The copies of it that there are.
        candidates: Vec<Candidate>,
    },
    /// Some of its imports would not resolve.
    Lacks {
        /// The imports.
        symbols: Vec<String>,
        /// The file that should have defined them.
        #[serde(serialize_with = "lossy_option")]
        library: Option<PathBuf>,
        /// Whether the process has loaded that file already.
        loaded: bool,
    },
    /// Another copy goes better with a library of the set.
    Unfit {
        /// That library.
        #[serde(serialize_with = "lossy")]
        user: PathBuf,
        /// The imports that this copy lacks. With none, it is only of another installation.
        symbols: Vec<String>,
    },
    /// It is an NVRTC without its builtins.
    Builtins {
        /// The file that it would open.
        wanted: String,
        /// The builtins that there are instead.
        others: Vec<String>,
    },
    /// One of the parts that it opens is of another release.
    Stranger {
        /// That part.
        #[serde(serialize_with = "lossy")]
        part: PathBuf,
        /// The part's version.
        version: Version,
        /// That of the rest.
        expected: Version,
    },
    /// One of the parts that it opens would not load.
    Part {
        /// That part.
        #[serde(serialize_with = "lossy")]
        part: PathBuf,
        /// Why not.
        reason: Box<Reason>,
    },
    /// It failed when a child process loaded it.
    Probe {
        /// How.
        error: ProbeError,
    },
}

impl Reason {
    /// How far a candidate was from being chosen.
    pub(crate) fn distance(&self) -> u8 {
        match self {
            Self::Displaced { .. } | Self::Unfit { .. } => 4,
            Self::Stub
            | Self::OtherLibrary { .. }
            | Self::Unusable {
                error: ldgpu_binary::Error::OtherMachine(_),
            } => 3,
            Self::OtherCuda { .. } => 2,
            Self::Unusable { .. } => 1,
            _ => 0,
        }
    }

    /// Whether it only shows the file to be meant for something else.
    pub(crate) fn is_harmless(&self) -> bool {
        match self {
            Self::Unfit { symbols, .. } => symbols.is_empty(),
            Self::OtherCuda { .. } | Self::OtherLibrary { .. } | Self::Displaced { .. } => true,
            _ => false,
        }
    }

    /// What to do about it. `install` says how to get another copy.
    pub(crate) fn fix(&self, install: &str) -> String {
        match self {
            Self::Unusable { error: ldgpu_binary::Error::Denied } => "give this user the right to read it".into(),
            Self::Unusable { .. } | Self::Probe { .. } => format!("remove or replace that copy: {install}"),
            Self::Stub => format!("keep folders of stubs for the linker, and off LD_LIBRARY_PATH; {install}"),
            Self::OtherLibrary { .. } => install.to_owned(),
            Self::OtherCuda { found, wanted } => format!("ask for CUDA {found}, or get it for CUDA {wanted}: {install}"),
            Self::DriverTooOld { needs, supports, .. } => {
                let branch = driver::first_branch(*needs).unwrap_or_default();
                format!("update the driver to {branch} or later, or install the libraries of CUDA {}", supports.major())
            }
            Self::OtherKernel { compat: true, .. } => "take that folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d, so that the host's driver is used".into(),
            Self::OtherKernel { kernel, .. } => format!("restart the machine if the driver was just updated; otherwise install the libraries of driver {kernel}"),
            Self::Displaced { loaded } | Self::Lacks { library: Some(loaded), loaded: true, .. } => {
                format!("update {}, or load this library before whatever loads that file", loaded.display())
            }
            Self::Needs { name, candidates } => {
                let install = identify(name).map(|(entry, majors)| answer::install(entry, majors.single()));
                let install = install.unwrap_or_else(|| format!("install the system package that has {name}"));
                let nearest = candidates.iter().filter_map(Candidate::reason).min_by_key(|reason| reason.distance());
                match nearest {
                    Some(reason) if reason.distance() < 2 => reason.fix(&install),
                    _ => install,
                }
            }
            Self::Lacks { library: Some(library), .. } => {
                let package = identify(file_name(library)).and_then(|(entry, majors)| entry.package(majors.single()?));
                let how = package.map(|package| format!(", as by `pip install --upgrade {package}`"));
                format!("replace {} with a newer release{}", library.display(), how.unwrap_or_default())
            }
            Self::Unfit { user, .. } => format!("install the release that goes with {}", user.display()),
            Self::Lacks { .. } | Self::Builtins { .. } | Self::Stranger { .. } => {
                format!("remove it and install it again, so that all its files are of one release: {install}")
            }
            Self::Part { reason, .. } => reason.fix(install),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unusable { error } => error.fmt(f),
            Self::Stub => f.write_str("a link stub, which does nothing when it is run"),
            Self::OtherLibrary { soname } => write!(f, "it is really {soname}"),
            Self::OtherCuda { found, wanted } => {
                write!(f, "it is for CUDA {found}, and CUDA {wanted} is needed")
            }
            Self::DriverTooOld {
                needs,
                supports,
                driver,
            } => {
                write!(
                    f,
                    "it is for CUDA {needs}, and the driver {} supports up to {supports}",
                    driver.display()
                )
            }
            Self::OtherKernel {
                version,
                kernel,
                compat: true,
            } => {
                write!(
                    f,
                    "a compat driver of version {version}, which does not work on the host's {kernel}"
                )
            }
            Self::OtherKernel {
                version, kernel, ..
            } => write!(
                f,
                "it is version {version}, and the kernel's module is {kernel}"
            ),
            Self::Displaced { loaded } => {
                write!(f, "{} is already loaded under that name", loaded.display())
            }
            Self::Needs { name, candidates } if candidates.is_empty() => {
                write!(f, "it needs {name}, which is nowhere to be found")
            }
            Self::Needs { name, candidates } => {
                write!(f, "it needs {name}, and no copy will do")?;
                candidates.iter().try_for_each(|candidate| {
                    write!(f, "\n    {}", candidate.to_string().replace('\n', "\n  "))
                })
            }
            Self::Lacks {
                symbols,
                library: None,
                ..
            } => write!(f, "nothing defines {}", list(symbols)),
            Self::Lacks {
                symbols,
                library: Some(library),
                loaded,
            } => {
                let loaded = if *loaded {
                    ", which is already loaded,"
                } else {
                    ""
                };
                write!(f, "{}{loaded} lacks {}", library.display(), list(symbols))
            }
            Self::Unfit { user, symbols } if symbols.is_empty() => {
                write!(f, "it was not installed together with {}", user.display())
            }
            Self::Unfit { user, symbols } => write!(
                f,
                "{} needs what it lacks: {}",
                user.display(),
                list(symbols)
            ),
            Self::Builtins { wanted, others } if others.is_empty() => {
                write!(f, "it cannot compile without {wanted}, which is missing")
            }
            Self::Builtins { wanted, others } => write!(
                f,
                "it cannot compile without {wanted}, and there is only {}",
                list(others)
            ),
            Self::Stranger {
                part,
                version,
                expected,
            } => {
                write!(
                    f,
                    "its part {} is version {version}, and the rest is {expected}",
                    part.display()
                )
            }
            Self::Part { part, reason } => write!(f, "its part {}: {reason}", part.display()),
            Self::Probe { error } => write!(f, "it {error}"),
        }
    }
}

fn list(names: &[String]) -> String {
    const SHOWN: usize = 10;
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// The fields of a reason, and its text beside them.
pub(crate) fn with_text<S: Serializer>(reason: &Reason, serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Told<'a> {
        #[serde(flatten)]
        reason: &'a Reason,
        text: String,
    }
    Told {
        reason,
        text: reason.to_string(),
    }
    .serialize(serializer)
}
