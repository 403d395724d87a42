//! The one file that stands for an entry in the set of one version of CUDA.
//!
//! The choice never depends on who asks, so two libraries that need a third get the same copy.

use std::sync::Arc;

use ldgpu_binary::Binary;

use crate::catalogue::{Entry, Family, identify, library};
use crate::survey::{File, answer, link_name};
use crate::{Candidate, Finder, Load, Reason, Source, Verdict};

#[derive(Default)]
pub(crate) struct Choice {
    pub(crate) chosen: Option<Chosen>,
    pub(crate) candidates: Vec<Candidate>,
}

pub(crate) struct Chosen {
    pub(crate) file: File,
    pub(crate) load_order: Vec<Load>,
    pub(crate) warnings: Vec<String>,
}

/// What has to be loaded ahead of a library, so far.
#[derive(Default)]
pub(crate) struct Ahead {
    pub(crate) order: Vec<Load>,
    pub(crate) warnings: Vec<String>,
}

impl Finder {
    pub(crate) fn choose(&self, entry: &'static Entry, cuda: Option<u32>) -> Arc<Choice> {
        let cuda = cuda.filter(|_| entry.follows_cuda());
        let key = ((entry.kind, entry.name), cuda);
        if let Some(choice) = self.choices.borrow().get(&key) {
            return choice.clone();
        }
        // Libraries that need each other meet this empty choice, which ends the recursion.
        self.choices.borrow_mut().insert(key, Arc::default());
        let choice = Arc::new(self.decide(entry, cuda));
        self.choices.borrow_mut().insert(key, choice.clone());
        choice
    }

    fn decide(&self, entry: &'static Entry, cuda: Option<u32>) -> Choice {
        let mut files = self.survey(entry).files.clone();
        let users = self.users(entry, cuda, &mut files);
        let mut verdicts: Vec<Verdict> = files
            .iter()
            .map(|file| {
                self.objection(entry, file, &files, cuda)
                    .map_or(Verdict::Later, Verdict::Rejected)
            })
            .collect();
        let open: Vec<usize> = (0..files.len())
            .filter(|index| matches!(verdicts[*index], Verdict::Later))
            .collect();
        let mut ranked: Vec<_> = open
            .iter()
            .map(|index| {
                (
                    self.fit(entry, &files[*index], &files, &users, cuda),
                    *index,
                )
            })
            .collect();
        ranked.sort_by_key(|((cost, _), index)| {
            (files[*index].source != Source::Loaded, *cost, *index)
        });

        let mut chosen: Option<Chosen> = None;
        for ((_, misfit), index) in ranked {
            match &chosen {
                None => match self.prepare(entry, &files[index], cuda) {
                    Ok(ready) => {
                        verdicts[index] = Verdict::Chosen;
                        chosen = Some(ready);
                    }
                    Err(reason) => verdicts[index] = Verdict::Rejected(reason),
                },
                Some(_) => verdicts[index] = misfit.map_or(Verdict::Later, Verdict::Rejected),
            }
        }
        let candidate = |(file, verdict): (&File, Verdict)| Candidate {
            path: answer(entry, &file.path).to_owned(),
            source: file.source,
            cuda: file.majors,
            verdict,
        };
        Choice {
            chosen,
            candidates: files.iter().zip(verdicts).map(candidate).collect(),
        }
    }

    /// What rules a file out before its imports are looked at.
    fn objection(
        &self,
        entry: &Entry,
        file: &File,
        all: &[File],
        cuda: Option<u32>,
    ) -> Option<Reason> {
        if file.fault.is_some() {
            return file.fault.clone();
        }
        if let Some(wanted) = cuda.filter(|_| !file.suits(cuda)) {
            return Some(Reason::OtherCuda {
                found: file.majors,
                wanted,
            });
        }
        let binary = file
            .binary
            .as_ref()
            .filter(|_| file.source != Source::Loaded)?;
        let answers = |other: &&File| {
            other
                .binary
                .as_ref()
                .is_some_and(|other| other.answers_to(link_name(binary)))
        };
        if let Some(loaded) = all
            .iter()
            .filter(|other| other.source == Source::Loaded)
            .find(answers)
        {
            return Some(Reason::Displaced {
                loaded: loaded.path.clone(),
            });
        }
        if entry.family() == Family::Driver {
            return self.driver_objection(file, all);
        }
        let needs = cuda.filter(|major| !self.driver_runs(*major))?;
        let driver = self.driver()?;
        Some(Reason::DriverTooOld {
            needs,
            supports: driver.cuda?,
            driver: driver.path,
        })
    }

    /// Checks that a file would load, and lists what must be loaded for it.
    fn prepare(
        &self,
        entry: &'static Entry,
        file: &File,
        cuda: Option<u32>,
    ) -> Result<Chosen, Reason> {
        let mut ahead = Ahead::default();
        if let Some(binary) = &file.binary {
            if entry.follows_cuda() {
                self.put_driver_ahead(&mut ahead);
            }
            self.put_libraries_ahead(entry, binary, cuda, &mut ahead);
            self.put_parts_ahead(entry, file, binary, cuda, &mut ahead)?;
            if file.source != Source::Loaded {
                self.check(binary, cuda, &ahead)?;
            }
            if entry.name == "cuda" {
                self.driver_cuda(file)?;
            }
            ahead.push(Load::new(entry, binary, file.source));
        }
        Ok(Chosen {
            file: file.clone(),
            load_order: ahead.order,
            warnings: ahead.warnings,
        })
    }

    /// The libraries that a file links, and those that it may open by name. Any that cannot be had
    /// is left out here: whether the file can do without it is for [`Self::check`] to say.
    pub(crate) fn put_libraries_ahead(
        &self,
        entry: &Entry,
        binary: &Binary,
        cuda: Option<u32>,
        ahead: &mut Ahead,
    ) {
        let linked = binary
            .needed()
            .iter()
            .filter_map(|name| Some(identify(name)?.0));
        let used = entry.uses.iter().map(|name| library(name));
        for other in used.chain(linked).filter(|other| other.name != entry.name) {
            if let Some(chosen) = &self.choose(other, cuda).chosen {
                ahead.extend(chosen);
            }
        }
    }

    /// The libraries open the driver by name, which must not lead them to a stub or to nothing.
    fn put_driver_ahead(&self, ahead: &mut Ahead) {
        if let Some(driver) = &self.choose(library("cuda"), None).chosen
            && let Some(binary) = &driver.file.binary
            && !self.is_reached_by_name(binary)
        {
            ahead.extend(driver);
        }
    }
}

impl Ahead {
    pub(crate) fn push(&mut self, load: Load) {
        if self.order.iter().all(|known| known.path != load.path) {
            self.order.push(load);
        }
    }

    fn extend(&mut self, chosen: &Chosen) {
        for load in &chosen.load_order {
            self.push(load.clone());
        }
    }
}
