//! The search as callers see it, and the choice of one version of CUDA for the whole set.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use ldgpu_binary::{Binary, Loader, Process};

use crate::catalogue::{self, Entry, library, whole};
use crate::choice::Choice;
use crate::disk::{Disk, parent, real};
use crate::survey::{File, Survey, answer, link_name};
use crate::{
    Basis, CUDA_MAJORS, Environment, Error, Explanation, Found, Kind, Place, Reason, Source,
};

/// Finds files for one [`Environment`].
///
/// It remembers what it has read, and does not notice libraries that are loaded after it was made.
/// Making one is cheap: make another after each load.
pub struct Finder {
    pub(crate) environment: Environment,
    pub(crate) loader: Loader,
    pub(crate) disk: Disk,
    pub(crate) sites: OnceCell<Vec<PathBuf>>,
    pub(crate) system: OnceCell<Vec<Place>>,
    pub(crate) surveys: RefCell<HashMap<Key, Arc<Survey>>>,
    pub(crate) choices: RefCell<HashMap<KeyInSet, Arc<Choice>>>,
    process: OnceCell<Process>,
    known: OnceCell<Vec<(&'static Entry, Arc<Binary>)>>,
}

type Key = (Kind, &'static str);
type KeyInSet = (Key, Option<u32>);

/// The libraries by which a version of CUDA counts as installed.
const CORE: [&str; 9] = [
    "cudart",
    "nvrtc",
    "nvJitLink",
    "nvvm",
    "cublas",
    "cusparse",
    "cusolver",
    "cufft",
    "curand",
];

impl Finder {
    /// A finder for `environment`. Nothing is read yet.
    pub fn new(environment: Environment) -> Self {
        Self {
            loader: environment.loader(),
            environment,
            disk: Disk::default(),
            sites: OnceCell::new(),
            system: OnceCell::new(),
            surveys: RefCell::default(),
            choices: RefCell::default(),
            process: OnceCell::new(),
            known: OnceCell::new(),
        }
    }

    /// A finder for this process, as it is now.
    pub fn for_this_process() -> Self {
        Self::new(Environment::current())
    }

    /// Finds one file. `cuda` is the major version that the caller needs, if it needs one.
    pub fn find(&self, kind: Kind, name: &str, cuda: Option<u32>) -> Result<Found, Error> {
        Ok(self.find_together(&[(kind, name)], cuda)?.remove(0))
    }

    /// Finds several files, all of one version of CUDA.
    pub fn find_together(
        &self,
        names: &[(Kind, &str)],
        cuda: Option<u32>,
    ) -> Result<Vec<Found>, Error> {
        let entries = names.iter().map(|(kind, name)| self.entry(*kind, name));
        let entries = entries.collect::<Result<Vec<_>, _>>()?;
        let attempt = |cuda: Option<u32>, basis: Option<&Basis>| {
            let answers = entries.iter().map(|entry| self.answer(entry, cuda, basis));
            answers.collect::<Result<Vec<_>, _>>()
        };
        if !entries.iter().any(|entry| entry.follows_cuda()) {
            return attempt(None, None).map_err(Error::NotFound);
        }
        let mut failures = Vec::new();
        for (major, basis) in self.plan(cuda)? {
            match attempt(Some(major), basis.as_ref()) {
                Ok(found) => return Ok(found),
                Err(failure) => failures.push(failure),
            }
        }
        // The attempt that came nearest says most.
        let is_near = |reason: &Reason| {
            !matches!(
                reason,
                Reason::OtherCuda { .. } | Reason::Unusable { .. } | Reason::Stub
            )
        };
        let nearest = failures
            .iter()
            .position(|failure| failure.reasons().any(is_near));
        Err(Error::NotFound(failures.swap_remove(nearest.unwrap_or(0))))
    }

    fn entry(&self, kind: Kind, name: &str) -> Result<&'static Entry, Error> {
        let entry = catalogue::entry(kind, name).ok_or_else(|| Error::Unknown {
            kind,
            name: name.to_owned(),
        })?;
        let machine = self.environment.machine;
        if entry.names(machine.format).is_empty() {
            return Err(Error::Unavailable {
                name: entry.name,
                machine,
            });
        }
        Ok(entry)
    }

    pub(crate) fn answer(
        &self,
        entry: &'static Entry,
        cuda: Option<u32>,
        basis: Option<&Basis>,
    ) -> Result<Found, Box<Explanation>> {
        let choice = self.choose(entry, cuda);
        let basis = basis.filter(|_| entry.follows_cuda());
        let dated = || choice.chosen.as_ref()?.file.majors.single();
        let explanation = Explanation {
            name: entry.name,
            kind: entry.kind,
            cuda: basis.and(cuda).or_else(dated),
            basis: basis.cloned(),
            candidates: choice.candidates.clone(),
            places: self.survey(entry).places.clone(),
        };
        let Some(chosen) = &choice.chosen else {
            return Err(Box::new(explanation));
        };
        Ok(Found {
            name: entry.name,
            kind: entry.kind,
            path: answer(entry, &chosen.file.path).to_owned(),
            source: chosen.file.source,
            cuda: explanation.cuda,
            load_order: chosen.load_order.clone(),
            warnings: chosen.warnings.clone(),
            explanation,
        })
    }

    /// The versions to try, in order. There is always one.
    ///
    /// The first does not depend on what is asked for, so that separate questions get answers that
    /// fit together.
    pub(crate) fn plan(&self, asked: Option<u32>) -> Result<Vec<(u32, Option<Basis>)>, Error> {
        let mut loaded: Vec<(u32, PathBuf)> = Vec::new();
        for (entry, binary) in self.loaded().filter(|(entry, _)| entry.follows_cuda()) {
            let file = self.inspect(
                entry,
                binary.path().to_owned(),
                real(binary.path()),
                Source::Loaded,
            );
            let new = |major: &u32| loaded.iter().all(|(known, _)| known != major);
            loaded.extend(
                file.majors
                    .single()
                    .filter(new)
                    .map(|major| (major, file.path)),
            );
        }
        if let Some(asked) = asked {
            return match loaded.first() {
                _ if !CUDA_MAJORS.contains(&asked) => Err(Error::UnknownCuda(asked)),
                Some((major, file)) if loaded.iter().all(|(major, _)| *major != asked) => {
                    Err(Error::Conflict {
                        asked,
                        loaded: *major,
                        file: file.clone(),
                    })
                }
                _ => Ok(vec![(asked, Some(Basis::Asked))]),
            };
        }
        if !loaded.is_empty() {
            return Ok(loaded
                .into_iter()
                .map(|(major, file)| (major, Some(Basis::Loaded { file })))
                .collect());
        }
        let mut majors = CUDA_MAJORS.to_vec();
        majors.sort_by_key(|major| !self.driver_runs(*major));
        let runnable = |major| self.driver_runs(major);
        let usual = (self.first_installed(&CORE[..1], runnable))
            .or_else(|| self.first_installed(&CORE, runnable))
            .or_else(|| self.first_installed(&CORE, |_| true));
        let Some((usual, file)) = usual else {
            return Ok(majors.into_iter().map(|major| (major, None)).collect());
        };
        // A stray library of another version is no set to fall back on.
        let runtimes = self.survey(library("cudart"));
        let has_runtime = |major| runtimes.files.iter().any(|file| file.suits(Some(major)));
        majors.retain(|major| *major != usual && (has_runtime(*major) || !has_runtime(usual)));
        let others = majors
            .into_iter()
            .map(|major| (major, Some(Basis::Fallback { usual })));
        Ok([(usual, Some(Basis::Installed { file }))]
            .into_iter()
            .chain(others)
            .collect())
    }

    /// The version of the first of these libraries. Where several versions lie side by side, that
    /// which has the most libraries there.
    fn first_installed(
        &self,
        names: &[&str],
        allowed: impl Fn(u32) -> bool,
    ) -> Option<(u32, PathBuf)> {
        let dated = |name: &&str| {
            let survey = self.survey(library(name));
            let dated = survey
                .files
                .iter()
                .filter_map(|file| Some((file.majors.single()?, file.clone())));
            dated
                .filter(|(major, _)| CUDA_MAJORS.contains(major) && allowed(*major))
                .collect::<Vec<_>>()
        };
        let files: Vec<(u32, File)> = names.iter().flat_map(dated).collect();
        let (major, first) = files.iter().min_by_key(|(_, file)| file.precedence)?;
        let alongside = |file: &File| {
            file.source == first.source
                && (file.source == Source::SitePackages
                    || parent(&file.path) == parent(&first.path))
        };
        let mut rivals = files.iter().filter(|(_, file)| alongside(file));
        if rivals.clone().all(|(rival, _)| rival == major) {
            return Some((*major, first.path.clone()));
        }
        let core: Vec<_> = CORE.iter().map(dated).collect();
        let count = |major: u32| {
            let has = |files: &&Vec<(u32, File)>| {
                files
                    .iter()
                    .any(|(own, file)| *own == major && alongside(file))
            };
            core.iter().filter(has).count()
        };
        let most = rivals.clone().map(|(major, _)| count(*major)).max()?;
        let (major, file) = rivals.find(|(major, _)| count(*major) == most)?;
        Some((*major, file.path.clone()))
    }

    pub(crate) fn process(&self) -> &Process {
        self.process.get_or_init(|| {
            let open = |path: &PathBuf| self.loader.open(path).ok();
            Process {
                program: self.environment.program.as_ref().and_then(open),
                loaded: self.environment.loaded.iter().filter_map(open).collect(),
                global: Vec::new(),
            }
        })
    }

    /// The loaded libraries that the catalogue knows.
    pub(crate) fn loaded(&self) -> impl Iterator<Item = (&'static Entry, &Arc<Binary>)> {
        let known = self.known.get_or_init(|| {
            let known = self
                .process()
                .loaded
                .iter()
                .filter_map(|binary| Some((whole(link_name(binary))?, binary.clone())));
            known.collect()
        });
        known.iter().map(|(entry, binary)| (*entry, binary))
    }
}
