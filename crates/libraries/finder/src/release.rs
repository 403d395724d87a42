//! Which version of CUDA a file belongs to.
//!
//! Names alone do not say: `libnvvm.so.4` and `libcusparse.so.12` are in several. The evidence is
//! taken from the strongest to the weakest, and only until one version is left.

use std::path::Path;

use ldgpu_binary::Binary;

use crate::catalogue::{Entry, Family, identify, library};
use crate::disk::{file_name, parent, strip_end};
use crate::survey::{File, answer, link_name};
use crate::{CUDA_MAJORS, Finder, Kind, Majors, Version};

/// Libraries whose names are enough to date the folder that they are in.
const DATED: [&str; 4] = ["cudart", "nvJitLink", "cublasLt", "nvrtc"];

impl Finder {
    pub(crate) fn majors_of(&self, entry: &Entry, file: &File) -> Majors {
        let own = file
            .binary
            .as_ref()
            .map_or(Majors::ANY, |binary| from_contents(entry, binary));
        [&file.real, &file.path]
            .into_iter()
            .fold(own, |majors, path| {
                let folder = match entry.kind {
                    Kind::Headers => answer(entry, path),
                    _ => parent(path),
                };
                let prefix = || self.prefix_of(entry, folder);
                let in_toolkit = entry.family() == Family::Toolkit;
                majors
                    .narrow(|| self.wheel_majors(entry, prefix()?))
                    .narrow(|| Some(Majors::only(self.conda_version(prefix()?)?.major())))
                    .narrow(|| in_toolkit.then(|| self.neighbours(folder, prefix()))?)
            })
    }

    fn wheel_majors(&self, entry: &Entry, prefix: &Path) -> Option<Majors> {
        let format = self.environment.machine.format;
        let mut wheels = entry.product.wheels.iter();
        let site = wheels.find_map(|wheel| strip_end(prefix, wheel, format))?;
        if let Some(major) = file_name(prefix)
            .strip_prefix("cu")
            .and_then(|number| number.parse().ok())
        {
            return Some(Majors::only(major));
        }
        // The wheels of several versions share this folder, so the installer's record must tell.
        let before_13 = (entry.family() == Family::Toolkit).then(|| Majors::between(11, 12));
        let installed = |major: &u32| {
            let record = |package: String| format!("{}-*.dist-info", package.replace('-', "_"));
            before_13.is_none_or(|majors| majors.contains(*major))
                && entry
                    .package(*major)
                    .is_some_and(|package| !self.disk.matching(site, &record(package)).is_empty())
        };
        span(CUDA_MAJORS.into_iter().filter(installed)).or(before_13)
    }

    /// The version of CUDA that a conda environment is pinned to.
    pub(crate) fn conda_version(&self, prefix: &Path) -> Option<Version> {
        let home = if prefix.ends_with("Library") {
            parent(prefix)
        } else {
            prefix
        };
        let records = home.join("conda-meta");
        ["cuda-version-", "cudatoolkit-"].iter().find_map(|start| {
            let names = self.disk.matching(&records, &format!("{start}*"));
            names
                .iter()
                .find_map(|name| Version::parse(name.strip_prefix(start)?))
        })
    }

    fn neighbours(&self, folder: &Path, prefix: Option<&Path>) -> Option<Majors> {
        let dated = DATED.map(library);
        let major = |path: std::path::PathBuf| identify(file_name(&path))?.1.single();
        let beside = dated.iter().flat_map(|entry| self.files_in(entry, folder));
        span(beside.flatten().filter_map(major)).or_else(|| {
            let prefix = prefix?;
            let below = dated
                .iter()
                .flat_map(|entry| self.files_below(entry, prefix));
            span(below.flatten().filter_map(major))
        })
    }
}

fn from_contents(entry: &Entry, binary: &Binary) -> Majors {
    let named = entry.majors_of(link_name(binary)).unwrap_or(Majors::ANY);
    let linked = |majors: Majors, name: &String| majors.narrow(|| Some(identify(name)?.1));
    binary.needed().iter().fold(named, linked).narrow(|| {
        // NVVM names its release at the head of the PTX that it writes.
        let text = (entry.name == "nvvm").then(|| text_after(binary, "tools, release "))??;
        Some(Majors::only(Version::parse(text)?.major()))
    })
}

/// The rest of the first string constant that has a digit straight after `marker`. This reads more
/// than the tables, so it is kept for the two compilers, whose tables do not date them.
pub(crate) fn text_after<'a>(binary: &'a Binary, marker: &str) -> Option<&'a str> {
    let constants = binary
        .section(".rodata")
        .or_else(|| binary.section(".rdata"))?;
    let mut rests =
        memchr::memmem::find_iter(constants, marker).map(|at| &constants[at + marker.len()..]);
    let rest = rests.find(|rest| rest.first().is_some_and(u8::is_ascii_digit))?;
    str::from_utf8(rest.split(|byte| !byte.is_ascii_graphic()).next()?).ok()
}

fn span(majors: impl Iterator<Item = u32>) -> Option<Majors> {
    let (first, last) = majors.fold((u32::MAX, 0), |(first, last), major| {
        (first.min(major), last.max(major))
    });
    (first <= last).then(|| Majors::between(first, last))
}
