//! What a search gives back.

use std::fmt;
use std::path::PathBuf;

use ldgpu_binary::{Binary, Machine};
use serde::Serialize;

use crate::catalogue::{self, Entry, Family};
use crate::disk::lossy;
use crate::survey::link_name;
use crate::{CUDA_MAJORS, Kind, Majors, Place, Reason, Source};

/// A file that was found.
#[derive(Clone, Debug, Serialize)]
pub struct Found {
    /// Its name in the catalogue.
    pub name: &'static str,
    /// Its kind.
    pub kind: Kind,
    /// Its absolute path, with links not followed. For headers, the folder to include them from.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// How it was found. [`Source::Loaded`] means that the process has it already.
    pub source: Source,
    /// The major version of the set that it belongs to, if it is built for one and that is known.
    pub cuda: Option<u32>,
    /// For a shared library, the files to load by path, in order. The last is the library itself.
    pub load_order: Vec<Load>,
    /// What may yet go wrong with it.
    pub warnings: Vec<String>,
    /// Why it is this file.
    pub explanation: Explanation,
}

/// One step of loading a library.
#[derive(Clone, Debug, Serialize)]
pub struct Load {
    /// The library in the catalogue that this file is, or is a part of.
    pub name: &'static str,
    /// The name that other files ask for it by.
    pub soname: String,
    /// The file.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// How it was found. [`Source::Loaded`] means that the process has it already.
    pub source: Source,
    /// Whether it must be opened with `RTLD_DEEPBIND`.
    pub deep_bind: bool,
}

/// How a search went. Its text is a list of the candidates.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// What was looked for.
    pub name: &'static str,
    /// Its kind.
    pub kind: Kind,
    /// The major version of CUDA that it had to suit.
    pub cuda: Option<u32>,
    /// Why that version.
    pub basis: Option<Basis>,
    /// Every file of that name, in the order of the search.
    pub candidates: Vec<Candidate>,
    /// Every place that was searched.
    pub places: Vec<Place>,
}

/// Why the set is of one version of CUDA.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "why", rename_all = "snake_case")]
pub enum Basis {
    /// The caller asked for it.
    Asked,
    /// The process has loaded a library of that version.
    Loaded {
        /// That library.
        #[serde(serialize_with = "lossy")]
        file: PathBuf,
    },
    /// It is the first that is installed, and the fullest of those that lie side by side.
    Installed {
        /// The library that stands for it.
        #[serde(serialize_with = "lossy")]
        file: PathBuf,
    },
    /// The usual version cannot supply what was asked for.
    Fallback {
        /// The version that other questions get.
        usual: u32,
    },
}

/// A file that has the right name, or a folder that could not be searched.
#[derive(Clone, Debug, Serialize)]
pub struct Candidate {
    /// Its path.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// How the search came to it.
    pub source: Source,
    /// The versions of CUDA that it may belong to.
    pub cuda: Majors,
    /// What became of it.
    #[serde(flatten)]
    pub verdict: Verdict,
}

/// What became of a candidate.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "verdict", content = "reason", rename_all = "snake_case")]
pub enum Verdict {
    /// It is the answer.
    Chosen,
    /// It was passed over.
    Rejected(#[serde(serialize_with = "crate::reason::with_text")] Reason),
    /// An earlier one was good.
    Later,
}

/// Why there is no answer. The text ends in a hint.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The catalogue has no such name.
    #[error("there is no {kind} called {name:?} in the catalogue\nhint: the names are {}", names(*kind))]
    Unknown {
        /// The kind asked for.
        kind: Kind,
        /// The name asked for.
        name: String,
    },
    /// It is not made for this platform.
    #[error("{name} is not made for {machine}\nhint: it needs Linux, which may be WSL")]
    Unavailable {
        /// Its name.
        name: &'static str,
        /// The platform.
        machine: Machine,
    },
    /// The catalogue does not describe the version asked for.
    #[error("CUDA {0} is not in the catalogue\nhint: the major versions are {CUDA_MAJORS:?}")]
    UnknownCuda(u32),
    /// The process has loaded another version than the one asked for.
    #[error(
        "CUDA {asked} is needed, but this process has loaded {}, which is CUDA {loaded}\nhint: use CUDA {loaded}, or find what loads that file and give it a build for CUDA {asked}",
        file.display()
    )]
    Conflict {
        /// The version asked for.
        asked: u32,
        /// The version that is loaded.
        loaded: u32,
        /// A loaded file of that version.
        file: PathBuf,
    },
    /// No file will do.
    #[error("{}\n{}hint: {}", .0.headline(), .0, .0.hint())]
    NotFound(Box<Explanation>),
}

fn names(kind: Kind) -> String {
    let names: Vec<&str> = catalogue::entries(kind)
        .iter()
        .map(|entry| entry.name)
        .collect();
    names.join(", ")
}

impl Load {
    pub(crate) fn new(entry: &Entry, binary: &Binary, source: Source) -> Self {
        Self {
            name: entry.name,
            soname: link_name(binary).to_owned(),
            path: binary.path().to_owned(),
            source,
            deep_bind: entry.deep_bind,
        }
    }
}

impl Candidate {
    /// Why it was passed over, if it was.
    pub fn reason(&self) -> Option<&Reason> {
        match &self.verdict {
            Verdict::Rejected(reason) => Some(reason),
            Verdict::Chosen | Verdict::Later => None,
        }
    }

    pub(crate) fn unusable(reached: &ldgpu_binary::Candidate) -> Option<Self> {
        Some(Self {
            path: reached.path.clone(),
            source: Source::System(reached.origin),
            cuda: Majors::ANY,
            verdict: Verdict::Rejected(Reason::Unusable {
                error: reached.binary.clone().err()?,
            }),
        })
    }
}

impl Explanation {
    pub(crate) fn reasons(&self) -> impl Iterator<Item = &Reason> {
        self.candidates.iter().filter_map(Candidate::reason)
    }

    /// The rejected candidate that came nearest to being chosen.
    pub(crate) fn nearest(&self) -> Option<(&Candidate, &Reason)> {
        let rejected = self
            .candidates
            .iter()
            .filter_map(|candidate| Some((candidate, candidate.reason()?)));
        rejected.min_by_key(|(_, reason)| reason.distance())
    }

    fn headline(&self) -> String {
        let what = match self.kind {
            Kind::Library => self.name.to_owned(),
            kind => format!("the {kind} {}", self.name),
        };
        let version = self
            .cuda
            .map(|cuda| format!(" with CUDA {cuda}"))
            .unwrap_or_default();
        if self.candidates.is_empty() {
            format!("cannot find {what}")
        } else {
            format!("{what} exists, but no copy can be used{version}")
        }
    }

    /// What to do when nothing was chosen.
    pub fn hint(&self) -> String {
        let entry = catalogue::entry(self.kind, self.name);
        let install = entry
            .map(|entry| install(entry, self.cuda))
            .unwrap_or_default();
        match self.nearest() {
            Some((_, reason)) => reason.fix(&install),
            None => install,
        }
    }
}

/// How to get an entry.
pub(crate) fn install(entry: &Entry, cuda: Option<u32>) -> String {
    let major = cuda.unwrap_or(CUDA_MAJORS[0]);
    let variable = entry.product.variables.first().unwrap_or(&"CUDA_HOME");
    match (entry.family(), entry.package(major)) {
        (Family::Driver, _) => "install NVIDIA's driver; a container must be started with the host's GPUs, as by `--gpus all`".into(),
        (Family::OpenCl, _) => "install your system's OpenCL loader, and the driver for your device".into(),
        (_, Some(package)) => format!("run `pip install {package}`, or set {variable} to a folder where it is installed"),
        (_, None) => format!("install it, and set {variable} to the folder where it is installed"),
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((cuda, basis)) = self.cuda.zip(self.basis.as_ref()) {
            writeln!(f, "  the set is CUDA {cuda}: {basis}")?;
        }
        for candidate in &self.candidates {
            writeln!(f, "  {candidate}")?;
        }
        for place in &self.places {
            match &place.problem {
                Some(problem) => writeln!(
                    f,
                    "  not searched: {} ({}): {problem}",
                    place.path.display(),
                    place.source
                )?,
                None if self.candidates.is_empty() => {
                    writeln!(f, "  not in {} ({})", place.path.display(), place.source)?
                }
                None => {}
            }
        }
        Ok(())
    }
}

impl fmt::Display for Candidate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): ", self.path.display(), self.source)?;
        match &self.verdict {
            Verdict::Chosen => f.write_str("chosen"),
            Verdict::Rejected(reason) => reason.fmt(f),
            Verdict::Later => f.write_str("comes after the chosen one"),
        }
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked => f.write_str("that was asked for"),
            Self::Loaded { file } => write!(f, "{} is already loaded", file.display()),
            Self::Installed { file } => write!(f, "that is the version of {}", file.display()),
            Self::Fallback { usual } => write!(
                f,
                "the usual set here, CUDA {usual}, cannot supply what was asked for"
            ),
        }
    }
}
