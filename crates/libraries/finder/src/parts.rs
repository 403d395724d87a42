//! The files that a library opens by name while it runs. They must be of its own release, so the
//! ones that lie beside it are loaded first and leave the system loader nothing to search for.

use std::path::PathBuf;
use std::sync::Arc;

use ldgpu_binary::{Binary, Format, Origin};

use crate::catalogue::{Entry, Family, is_part};
use crate::choice::Ahead;
use crate::disk::{file_name, parent, real, suffix_version};
use crate::release::text_after;
use crate::survey::{File, link_name};
use crate::{Finder, Load, Reason, Source, Version};

impl Finder {
    pub(crate) fn put_parts_ahead(
        &self,
        entry: &Entry,
        file: &File,
        binary: &Binary,
        cuda: Option<u32>,
        ahead: &mut Ahead,
    ) -> Result<(), Reason> {
        if entry.name == "nvrtc" {
            let builtins = self.builtins(entry, file, binary)?;
            self.check(&builtins, cuda, ahead)?;
            ahead.push(self.load_part(entry, file, &builtins));
        } else if entry.family() == Family::Driver {
            // The driver's compilers are large and seldom used, so they are left to the system
            // loader wherever it would find the right ones.
            let own = |path: &PathBuf| suffix_version(&real(path)) == suffix_version(&file.real);
            for stem in entry.parts {
                let mut paths = self.parts_beside(file, stem).into_iter().filter(own);
                if let Some(part) =
                    paths.find_map(|path| self.loader.open_library(&path, binary.machine()).ok())
                    && !self.is_reached_by_name(&part)
                    && self.check(&part, cuda, ahead).is_ok()
                {
                    ahead.push(self.load_part(entry, file, &part));
                }
            }
        } else {
            self.put_numbered_parts_ahead(entry, file, binary, cuda, ahead)?;
        }
        Ok(())
    }

    /// NVRTC opens the builtins of its own minor version at its first compilation.
    fn builtins(&self, entry: &Entry, file: &File, nvrtc: &Binary) -> Result<Arc<Binary>, Reason> {
        let (start, end) = match nvrtc.machine().format {
            Format::Elf => ("libnvrtc-builtins.so.", ""),
            Format::Pe => ("nvrtc-builtins64_", ".dll"),
        };
        let full = suffix_version(&file.real).filter(|version| version.minor().is_some());
        // CUDA 11.2's soname is kept by the later 11s, so it says no more than the major version.
        let full = full.filter(|_| file_name(&file.real) != link_name(nvrtc));
        let version = full.and_then(|full| Some(Version::new(full.major(), full.minor()?)));
        let version =
            version.or_else(|| Version::parse(text_after(nvrtc, start.trim_start_matches("lib"))?));
        let wanted = match (&version, file.majors.single()) {
            (Some(version), _) => format!("{start}{version}{end}"),
            (None, Some(major)) => format!("{start}{major}*{end}"),
            (None, None) => format!("{start}*{end}"),
        };
        let fits = |name: &str| crate::disk::matches(&wanted, name, nvrtc.machine().format);
        let beside = self.parts_beside(file, entry.parts[0]);
        let reached = self.reached(&wanted, Some(nvrtc));
        let (loaded, searched): (Vec<_>, Vec<_>) = reached
            .into_iter()
            .partition(|reached| reached.origin == Origin::Loaded);
        let paths = loaded
            .into_iter()
            .map(|loaded| loaded.path)
            .chain(beside)
            .chain(searched.into_iter().map(|searched| searched.path));
        let mut others = Vec::new();
        for path in paths {
            match self.loader.open_library(&path, nvrtc.machine()) {
                Ok(part) if fits(link_name(&part)) => return Ok(part),
                Ok(part) => others.push(link_name(&part).to_owned()),
                Err(error) => others.push(format!("{} ({error})", file_name(&path))),
            }
        }
        others.dedup();
        Err(Reason::Builtins { wanted, others })
    }

    /// cuDNN's parts carry its major version in their names, and refuse each other at run time
    /// unless the rest agrees too. Which parts there are changes from release to release.
    fn put_numbered_parts_ahead(
        &self,
        entry: &Entry,
        file: &File,
        main: &Binary,
        cuda: Option<u32>,
        ahead: &mut Ahead,
    ) -> Result<(), Reason> {
        let mut release = release_of(main);
        for stem in entry.parts {
            let name = link_name(main).replacen(entry.name, stem, 1);
            let reached = self.reached(&name, Some(main));
            let same_name = |path: &PathBuf| {
                file_name(path)
                    .strip_prefix(&name)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            let beside = self.parts_beside(file, stem).into_iter().find(same_name);
            let path = match (&reached, &beside) {
                (Some(loaded), _) if loaded.origin == Origin::Loaded => &loaded.path,
                (_, Some(beside)) => beside,
                (Some(elsewhere), None) => &elsewhere.path,
                (None, None) => continue,
            };
            let broken = |reason| Reason::Part {
                part: path.clone(),
                reason: Box::new(reason),
            };
            let part = self.loader.open_library(path, main.machine());
            let version = part.as_deref().ok().and_then(release_of);
            let agrees = release
                .as_ref()
                .zip(version.as_ref())
                .map(|(release, version)| release.agrees_with(version));
            let Some(beside) = &beside else {
                // This release may be too old to ask for that part at all.
                if agrees != Some(true) {
                    let version = version
                        .map(|version| format!(" ({version})"))
                        .unwrap_or_default();
                    ahead.warnings.push(format!("{name} is not beside it, and the system loader would take the stranger {}{version}", path.display()));
                }
                continue;
            };
            let part = part.map_err(|error| broken(Reason::Unusable { error }))?;
            let own = self.loader.open(beside).ok();
            let expected = release.clone().or_else(|| release_of(own.as_deref()?));
            if let Some((expected, version)) = expected.zip(version.clone())
                && !expected.agrees_with(&version)
            {
                return Err(Reason::Stranger {
                    part: path.clone(),
                    version,
                    expected,
                });
            }
            release = release.or(version);
            self.put_libraries_ahead(entry, &part, cuda, ahead);
            self.check(&part, cuda, ahead).map_err(broken)?;
            ahead.push(self.load_part(entry, file, &part));
        }
        Ok(())
    }

    /// The files of a part in the library's folder, and in the one that its link leads to.
    fn parts_beside(&self, file: &File, stem: &str) -> Vec<PathBuf> {
        let mut folders = vec![parent(&file.path), parent(&file.real)];
        folders.dedup();
        let within = |folder: &&std::path::Path| {
            let names = self.disk.list(folder).unwrap_or_default();
            let mut paths: Vec<PathBuf> = names
                .iter()
                .filter(|name| is_part(stem, name))
                .map(|name| folder.join(name))
                .collect();
            paths.sort_by(|a, b| {
                (a.extension() == Some("so".as_ref()), a)
                    .cmp(&(b.extension() == Some("so".as_ref()), b))
            });
            paths
        };
        folders.iter().flat_map(within).collect()
    }

    fn load_part(&self, entry: &Entry, owner: &File, part: &Binary) -> Load {
        let is_loaded = self
            .process()
            .loaded
            .iter()
            .any(|loaded| loaded.same_file(part));
        let source = match owner.source {
            _ if is_loaded => Source::Loaded,
            Source::Loaded => Source::System(Origin::Beside),
            source => source,
        };
        Load::new(entry, part, source)
    }
}

/// A wheel's file names stop at the major version, but the larger parts export the whole of it.
fn release_of(binary: &Binary) -> Option<Version> {
    let stem = link_name(binary)
        .trim_start_matches("lib")
        .split('.')
        .next()?;
    let exported = ["_version", "_infer_version"].iter().find_map(|end| {
        match binary.variable(&format!("{stem}{end}"))? {
            [patch, minor, major @ 1..=255, 0] => {
                Version::parse(&format!("{major}.{minor}.{patch}"))
            }
            _ => None,
        }
    });
    exported.or_else(|| {
        suffix_version(&real(binary.path())).filter(|version| version.minor().is_some())
    })
}
