//! A report on the whole machine: what is installed, whether it works, and how to mend it.

mod inventory;
mod problems;
mod text;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::text::section;
use crate::catalogue::{Family, entries, library};
use crate::disk::{lossy, lossy_option};
use crate::{Basis, Driver, Error, Explanation, Finder, Found, Kind, Load, Source, Version};

/// What [`Finder::doctor`] saw. Its text is what `ldgpu doctor` prints.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// NVIDIA's driver library, if one can work.
    pub driver: Option<Driver>,
    /// The version of the kernel's module.
    pub kernel_driver: Option<Version>,
    /// The devices that the driver sees.
    pub devices: Vec<String>,
    /// The CUDA toolkits and conda environments.
    pub toolkits: Vec<Toolkit>,
    /// The wheels that hold GPU libraries.
    pub wheels: Vec<Wheel>,
    /// The registered OpenCL drivers.
    pub opencl: Vec<OpenClDriver>,
    /// The major version of the chosen set.
    pub cuda: Option<u32>,
    /// Why that version.
    pub basis: Option<Basis>,
    /// The chosen set.
    pub libraries: Vec<Found>,
    /// Whether a child process loaded the whole set. `None` if none could try.
    pub loads: Option<bool>,
    /// What is wrong.
    pub problems: Vec<Problem>,
    /// What is untidy, but stops nothing.
    pub notes: Vec<Problem>,
}

/// A prefix that holds CUDA.
#[derive(Clone, Debug, Serialize)]
pub struct Toolkit {
    /// The prefix.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// How it was found.
    pub source: Source,
    /// Its version, as far as its files' names say.
    pub version: Option<Version>,
}

/// An installed Python package.
#[derive(Clone, Debug, Serialize)]
pub struct Wheel {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The folder that it is installed in.
    #[serde(serialize_with = "lossy")]
    pub site: PathBuf,
}

/// A registered OpenCL driver.
#[derive(Clone, Debug, Serialize)]
pub struct OpenClDriver {
    /// The library, as it is registered.
    pub library: String,
    /// The `.icd` file that registers it.
    #[serde(serialize_with = "lossy_option")]
    pub registered_by: Option<PathBuf>,
    /// Its platforms.
    pub platforms: Vec<Platform>,
}

/// An OpenCL platform.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Platform {
    /// `CL_PLATFORM_NAME`.
    pub name: String,
    /// `CL_PLATFORM_VERSION`.
    pub version: String,
    /// The names of its devices.
    pub devices: Vec<String>,
}

/// Something that is wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// What goes wrong, and why.
    pub cause: String,
    /// The file or folder at fault.
    #[serde(serialize_with = "lossy_option")]
    pub file: Option<PathBuf>,
    /// What to do.
    pub fix: String,
}

impl Finder {
    /// Examines the machine, and tries the chosen set in child processes.
    pub fn doctor(&self, cuda: Option<u32>) -> Result<Report, Error> {
        let (libraries, failures) = self.whole_set(cuda)?;
        let (major, basis) = self.plan(cuda)?.swap_remove(0);
        let mut report = Report {
            driver: self.driver(),
            kernel_driver: self.kernel_driver(),
            devices: Vec::new(),
            toolkits: self.toolkits(),
            wheels: self.wheels(),
            opencl: Vec::new(),
            cuda: basis.as_ref().map(|_| major),
            basis,
            libraries,
            loads: None,
            problems: Vec::new(),
            notes: Vec::new(),
        };
        self.diagnose(&failures, &mut report);
        Ok(report)
    }

    /// Every library of which some copy exists, for the first version in the plan: those that can
    /// be used, and those that cannot.
    pub(crate) fn whole_set(
        &self,
        cuda: Option<u32>,
    ) -> Result<(Vec<Found>, Vec<Explanation>), Error> {
        let (major, basis) = self.plan(cuda)?.swap_remove(0);
        // OpenCL's loader opens its drivers as they are registered, not by a search.
        let searched = entries(Kind::Library)
            .iter()
            .filter(|entry| entry.family() != Family::OpenCl);
        let present = searched.filter(|entry| !self.survey(entry).files.is_empty());
        let (mut libraries, mut failures) = (Vec::new(), Vec::new());
        for entry in present {
            match self.answer(entry, Some(major), basis.as_ref()) {
                Ok(found) => libraries.push(found),
                Err(failure) => failures.push(*failure),
            }
        }
        // A version that was asked for is missed even if no file of any version is here.
        let follows = |name| library(name).follows_cuda();
        if cuda.is_some()
            && !libraries.iter().any(|found| follows(found.name))
            && !failures.iter().any(|failure| follows(failure.name))
            && let Err(failure) = self.answer(library("cudart"), cuda, basis.as_ref())
        {
            failures.push(*failure);
        }
        Ok((libraries, failures))
    }
}

/// The files of a set, each once, in an order in which they load.
pub(crate) fn loads(libraries: &[Found]) -> Vec<Load> {
    let mut all = crate::choice::Ahead::default();
    for load in libraries.iter().flat_map(|found| &found.load_order) {
        all.push(load.clone());
    }
    all.order
}
