//! The order of the search.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fmt, fs};

use ldgpu_binary::{Error, Origin};
use serde::Serialize;

use crate::catalogue::{Entry, Family, library};
use crate::disk::{lossy, parent, real, strip_end, tidy};
use crate::{Finder, Kind, python};

/// The step of the search that leads to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The process has loaded it.
    Loaded,
    /// A Python wheel.
    SitePackages,
    /// The active conda environment.
    Conda,
    /// The system loader's search.
    System(Origin),
    /// The prefix that this variable names, such as `CUDA_HOME`.
    Variable(&'static str),
    /// The toolkit whose cudart the system loader would find.
    Canary,
    /// A folder that installers use.
    InstallFolder,
    /// The folder through which Windows lends its driver to Linux.
    Wsl,
    /// A forward-compatibility driver.
    Compat,
    /// The list of OpenCL's drivers.
    OpenClVendors,
}

/// A folder that was searched.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// The folder: a prefix, or one that holds the files themselves.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Why it was searched.
    pub source: Source,
    /// Why it cannot be used, if a variable names it and it cannot.
    pub problem: Option<Error>,
    #[serde(skip)]
    pub(crate) layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layout {
    /// Holds wheels, each a prefix.
    Site,
    /// Holds `lib`, `include` and so on.
    Prefix,
    /// Holds the files themselves.
    Folder,
    /// Stands for `ld.so.cache`.
    Cache,
}

const TOOLKIT_VARIABLES: [&str; 2] = ["CUDA_PATH", "CUDA_HOME"];

impl Finder {
    /// Where an entry is looked for, after the libraries that are loaded.
    pub(crate) fn places(&self, entry: &Entry) -> Vec<Place> {
        if entry.family() == Family::Driver {
            return self.driver_places();
        }
        let sites = self.sites().iter();
        let mut places: Vec<Place> = sites
            .map(|site| Place::new(site, Source::SitePackages, Layout::Site))
            .collect();
        places.extend(self.conda());
        if entry.kind == Kind::Library {
            places.extend_from_slice(self.system());
        }
        places.extend(
            entry
                .product
                .variables
                .iter()
                .filter_map(|name| self.named_by(name)),
        );
        places.extend(self.toolkit_places());
        let mut installs = entry.product.installs.to_vec();
        if !self.environment.is_windows() {
            // The libraries in `/usr` are the system loader's to find.
            installs.extend(["usr"].iter().filter(|_| entry.kind != Kind::Library));
            installs.push("usr/local");
        }
        places.extend(self.installed(&installs, Source::InstallFolder, Layout::Prefix));
        places
    }

    /// `CUDA_PATH` and `CUDA_HOME`, the canary, and the usual homes of a toolkit.
    pub(crate) fn toolkit_places(&self) -> Vec<Place> {
        let named = TOOLKIT_VARIABLES
            .iter()
            .filter_map(|name| self.named_by(name));
        let canary = self
            .canary()
            .into_iter()
            .map(|root| Place::new(&root, Source::Canary, Layout::Prefix));
        let usual: &[&str] = if self.environment.is_windows() {
            &["NVIDIA GPU Computing Toolkit/CUDA/v*"]
        } else {
            &[
                "usr/local/cuda",
                "usr/local/cuda-*",
                "opt/cuda",
                "opt/cuda-*",
                "usr/lib/cuda",
                "opt/nvidia/hpc_sdk/Linux_*/2*/cuda/1*",
                "opt/nvidia/hpc_sdk/Linux_*/2*/math_libs/1*",
            ]
        };
        named
            .chain(canary)
            .chain(self.installed(usual, Source::InstallFolder, Layout::Prefix))
            .collect()
    }

    /// The driver is never in a wheel or a toolkit's own folders.
    fn driver_places(&self) -> Vec<Place> {
        // Under WSL a Linux package's driver would load, and find no device.
        let mut places = self.installed(&["usr/lib/wsl/lib"], Source::Wsl, Layout::Folder);
        places.extend_from_slice(self.system());
        let unlisted = [
            "run/opengl-driver/lib",
            "usr/local/nvidia/lib64",
            "usr/local/nvidia/lib",
            "usr/lib64-nvidia",
            "NVIDIA Corporation/NVSMI",
        ];
        places.extend(self.installed(&unlisted, Source::InstallFolder, Layout::Folder));
        for prefix in self.conda().into_iter().chain(self.toolkit_places()) {
            let folders =
                ["compat", "compat/lib.real", "cuda-compat"].map(|name| prefix.path.join(name));
            let folders = folders.iter().filter(|folder| folder.is_dir());
            places.extend(folders.map(|folder| Place::new(folder, Source::Compat, Layout::Folder)));
        }
        places
    }

    pub(crate) fn sites(&self) -> &[PathBuf] {
        self.sites.get_or_init(|| {
            let given = self.environment.site_packages.clone();
            given.unwrap_or_else(|| python::site_packages(&self.environment, &self.disk))
        })
    }

    pub(crate) fn conda(&self) -> Option<Place> {
        let mut place = self.named_by("CONDA_PREFIX")?;
        place.source = Source::Conda;
        if self.environment.is_windows() {
            place.path.push("Library");
        }
        Some(place)
    }

    pub(crate) fn named_by(&self, variable: &'static str) -> Option<Place> {
        let mut place = Place::new(
            &self.environment.folder(variable)?,
            Source::Variable(variable),
            Layout::Prefix,
        );
        place.problem = match fs::metadata(&place.path) {
            Ok(metadata) if metadata.is_dir() => None,
            Ok(_) => Some(Error::Unreadable("not a folder".into())),
            Err(error) => Some(Error::from_io(&place.path, &error)),
        };
        Some(place)
    }

    fn installed(&self, patterns: &[&str], source: Source, layout: Layout) -> Vec<Place> {
        let base = if self.environment.is_windows() {
            ["ProgramW6432", "ProgramFiles"]
                .iter()
                .find_map(|name| self.environment.folder(name))
        } else {
            Some(self.environment.root.clone())
        };
        let Some(base) = base else {
            return Vec::new();
        };
        let paths = patterns
            .iter()
            .flat_map(|pattern| self.disk.expand(&base, pattern));
        let present = paths.filter(|path| path.symlink_metadata().is_ok());
        present
            .map(|path| Place::new(&path, source, layout))
            .collect()
    }

    fn system(&self) -> &[Place] {
        self.system.get_or_init(|| {
            let program = self.process().program.as_deref();
            let folders = self
                .loader
                .folders(self.environment.machine, program.as_slice());
            let place = |(folder, origin): (PathBuf, _)| {
                Place::new(&folder, Source::System(origin), Layout::Folder)
            };
            let mut places: Vec<Place> = folders.into_iter().map(place).collect();
            if !self.environment.is_windows() {
                let at =
                    places.partition_point(|place| place.source != Source::System(Origin::Default));
                let cache = self.environment.root.join("etc/ld.so.cache");
                places.insert(
                    at,
                    Place::new(&cache, Source::System(Origin::Cache), Layout::Cache),
                );
            }
            places
        })
    }

    /// The root of each toolkit whose cudart the system loader can reach. The model of the loader
    /// answers, so nothing is loaded and no process is started.
    fn canary(&self) -> Vec<PathBuf> {
        static KEPT: Mutex<BTreeMap<Vec<OsString>, Vec<PathBuf>>> = Mutex::new(BTreeMap::new());
        let (cudart, machine) = (library("cudart"), self.environment.machine);
        let folders = self.system().iter().map(|place| place.path.clone().into());
        let key: Vec<OsString> = folders.chain([machine.to_string().into()]).collect();
        let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(roots) = kept().get(&key) {
            return roots.clone();
        }
        let mut roots = Vec::new();
        for path in self
            .system()
            .iter()
            .flat_map(|place| self.files_at(cudart, place))
            .flatten()
        {
            if self.loader.open_library(&path, machine).is_ok() {
                let root = self
                    .prefix_of(cudart, parent(&real(&path)))
                    .map(Path::to_owned);
                roots.extend(root.filter(|root| !roots.contains(root)));
            }
        }
        kept().insert(key, roots.clone());
        roots
    }

    /// The prefix below which `folder` is one of an entry's usual folders.
    pub(crate) fn prefix_of<'a>(&self, entry: &Entry, folder: &'a Path) -> Option<&'a Path> {
        let machine = self.environment.machine;
        let patterns = entry
            .folders(machine)
            .chain(["lib/*-linux-gnu", "targets/*/lib64"]);
        let prefixes = patterns.filter_map(|pattern| strip_end(folder, pattern, machine.format));
        prefixes.min_by_key(|prefix| prefix.as_os_str().len())
    }
}

impl Place {
    fn new(path: &Path, source: Source, layout: Layout) -> Self {
        Self {
            path: tidy(path),
            source,
            problem: None,
            layout,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Loaded => "already loaded",
            Self::SitePackages => "site-packages",
            Self::Conda => "conda",
            Self::System(origin) => return origin.fmt(f),
            Self::Variable(name) => name,
            Self::Canary => "canary",
            Self::InstallFolder => "install folder",
            Self::Wsl => "WSL",
            Self::Compat => "compat",
            Self::OpenClVendors => "OpenCL vendors",
        })
    }
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
