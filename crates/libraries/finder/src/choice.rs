//! The one file that stands for an entry in the set of one version of CUDA.
//!
//! The choice never depends on who asks, so two libraries that need a third get the same copy.

use std::collections::BTreeMap;
use std::sync::Arc;

use ldgpu_binary::{Binary, Format, Import, Origin, Process, Resolution};

use crate::catalogue::{Entry, Family, entries, identify, library, whole};
use crate::disk::{parent, real, tidy};
use crate::survey::{File, answer, link_name};
use crate::{Candidate, Finder, Kind, Load, Reason, Source, Verdict};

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
            .map(|index| (fit(&files[*index], &files, &users), *index))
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

    /// For each library that may link this one, the copies that do. Copies of this one that only
    /// their `RPATH` leads to, as under Spack and Nix, are added to `files`.
    fn users(&self, entry: &'static Entry, cuda: Option<u32>, files: &mut Vec<File>) -> Vec<Users> {
        let suited: Vec<Source> = files
            .iter()
            .filter(|file| file.suits(cuda))
            .map(|file| file.source)
            .collect();
        // An environment's only copy leaves nothing to weigh.
        let is_settled = matches!(
            suited[..],
            [Source::Loaded, ..] | [Source::SitePackages | Source::Conda]
        );
        if entry.kind != Kind::Library || is_settled {
            return Vec::new();
        }
        let mut all = Vec::new();
        for user in entries(Kind::Library)
            .iter()
            .filter(|user| user.uses.contains(&entry.name))
        {
            let mut copies = Vec::new();
            for copy in self
                .survey(user)
                .files
                .iter()
                .filter(|copy| copy.suits(cuda))
            {
                let Some(binary) = &copy.binary else { continue };
                let Some(name) = binary
                    .needed()
                    .iter()
                    .find(|name| entry.majors_of(name).is_some())
                else {
                    continue;
                };
                for reached in self.loader.candidates(name, binary.machine(), &[binary]) {
                    let real = real(&reached.path);
                    if files.iter().all(|file| file.real != real) {
                        files.push(self.inspect(
                            entry,
                            tidy(&reached.path),
                            real,
                            Source::System(reached.origin),
                        ));
                    }
                }
                copies.push((copy.clone(), name.clone()));
            }
            let released_together = user.product == entry.product;
            all.push(Users {
                copies,
                released_together,
            });
        }
        all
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

    /// Whether opening a library by its name alone gives this very file.
    pub(crate) fn is_reached_by_name(&self, binary: &Binary) -> bool {
        self.reached(link_name(binary), None)
            .is_some_and(|reached| {
                reached
                    .binary
                    .is_ok_and(|reached| reached.same_file(binary))
            })
    }

    /// The file at which the system loader would stop, were `asker` to open `name`.
    pub(crate) fn reached(
        &self,
        name: &str,
        asker: Option<&Binary>,
    ) -> Option<ldgpu_binary::Candidate> {
        let process = self.process();
        if let Some(loaded) = process.loaded.iter().find(|loaded| loaded.answers_to(name)) {
            return Some(ldgpu_binary::Candidate {
                path: loaded.path().to_owned(),
                origin: Origin::Loaded,
                binary: Ok(loaded.clone()),
            });
        }
        let requesters: Vec<&Binary> = asker
            .into_iter()
            .chain(process.program.as_deref())
            .collect();
        self.loader
            .search(name, self.environment.machine, &requesters)
            .0
    }

    /// Whether `binary` would load after the libraries ahead of it.
    pub(crate) fn check(
        &self,
        binary: &Arc<Binary>,
        cuda: Option<u32>,
        ahead: &Ahead,
    ) -> Result<(), Reason> {
        let resolution = self.resolve(binary, ahead);
        // Windows's own DLLs have needs that only Windows can meet.
        let judged = |object: usize| object == 0 || binary.machine().format == Format::Elf;
        let needs = |name: &str, blocked_by: Option<&ldgpu_binary::Candidate>| {
            let candidates = match whole(name) {
                Some(entry) => self.choose(entry, cuda).candidates.clone(),
                None => blocked_by
                    .and_then(Candidate::unusable)
                    .into_iter()
                    .collect(),
            };
            Reason::Needs {
                name: name.to_owned(),
                candidates,
            }
        };
        if let Some(missing) = resolution
            .missing
            .iter()
            .find(|missing| judged(missing.needed_by))
        {
            return Err(needs(&missing.name, missing.blocked_by.as_ref()));
        }
        // Where no copy was chosen, the system loader may still reach one that was rejected.
        for object in resolution
            .objects
            .iter()
            .skip(1)
            .filter(|object| object.origin != Origin::Loaded)
        {
            if let Some(entry) = whole(&object.name) {
                let path = object.binary.path();
                if !self
                    .inspect(
                        entry,
                        path.to_owned(),
                        real(path),
                        Source::System(object.origin),
                    )
                    .suits(cuda)
                {
                    return Err(needs(&object.name, None));
                }
            }
        }
        let mut lacking: BTreeMap<Option<usize>, Vec<String>> = BTreeMap::new();
        for missing in resolution.missing_versions() {
            lacking
                .entry(Some(missing.library))
                .or_default()
                .push(format!("version {}", missing.version));
        }
        if lacking.is_empty() {
            for undefined in resolution.undefined_in(0) {
                let provider = provider(&resolution, &undefined.import);
                lacking
                    .entry(provider)
                    .or_default()
                    .push(undefined.import.name.to_owned());
            }
        }
        let Some((provider, mut symbols)) = lacking.pop_last() else {
            return Ok(());
        };
        symbols.sort();
        symbols.dedup();
        let provider = provider.map(|provider| &resolution.objects[provider].binary);
        Err(Reason::Lacks {
            symbols,
            library: provider.map(|provider| provider.path().to_owned()),
            loaded: provider.is_some_and(|provider| {
                self.process()
                    .loaded
                    .iter()
                    .any(|loaded| loaded.same_file(provider))
            }),
        })
    }

    fn resolve(&self, binary: &Arc<Binary>, ahead: &Ahead) -> Resolution {
        let mut process: Process = self.process().clone();
        process.global.extend(
            ahead
                .order
                .iter()
                .filter_map(|load| self.loader.open(&load.path).ok()),
        );
        let resolution = self.loader.resolve_in(binary.clone(), &process);
        // The loader's last resort is the folder of its own C library, which under Nix is none of
        // the usual ones.
        let Some(libc) = process
            .loaded
            .iter()
            .find(|loaded| loaded.answers_to("libc.so.6"))
        else {
            return resolution;
        };
        let folder = parent(libc.path()).to_owned();
        let beside = resolution
            .missing
            .iter()
            .filter(|missing| missing.blocked_by.is_none() && identify(&missing.name).is_none());
        let beside = beside.filter_map(|missing| {
            self.loader
                .open_library(&folder.join(&missing.name), binary.machine())
                .ok()
        });
        let known = process.loaded.len();
        process.loaded.extend(beside);
        if process.loaded.len() == known {
            return resolution;
        }
        self.loader.resolve_in(binary.clone(), &process)
    }
}

/// The copies of one library that link the one being chosen, each with the name that it links.
struct Users {
    copies: Vec<(File, String)>,
    released_together: bool,
}

/// How badly a file serves the libraries that link it, and the first way in which it fails one.
/// The cost is the number of their copies that choosing it would rule out.
fn fit(file: &File, rivals: &[File], users: &[Users]) -> (usize, Option<Reason>) {
    let (mut cost, mut first) = (0, None);
    let Some(binary) = &file.binary else {
        return (cost, first);
    };
    for users in users {
        let misfit = |(copy, name): &(File, String)| {
            let is_ours = |import: &Import<'_>| match import.library {
                Some(library) => library == name,
                None => rivals
                    .iter()
                    .flat_map(|rival| &rival.binary)
                    .any(|rival| rival.defines(import.name, None)),
            };
            let imports = copy.binary.iter().flat_map(|binary| binary.imports());
            let lacking = imports.filter(|import| {
                !import.weak && is_ours(import) && !binary.defines(import.name, import.version)
            });
            let symbols: Vec<String> = lacking.map(|import| import.name.to_owned()).collect();
            let apart = users.released_together && parent(&copy.real) != parent(&file.real);
            (apart || !symbols.is_empty()).then(|| Reason::Unfit {
                user: copy.path.clone(),
                symbols,
            })
        };
        for reason in users.copies.iter().map_while(misfit) {
            cost += 1;
            first.get_or_insert(reason);
        }
    }
    (cost, first)
}

/// The object that an import should have come from. One without a version does not say, but is
/// safely blamed on the only GPU library that is linked.
fn provider(resolution: &Resolution, import: &Import<'_>) -> Option<usize> {
    let mut linked = resolution.objects[0]
        .binary
        .needed()
        .iter()
        .filter(|name| identify(name).is_some());
    let only = linked.next().filter(|_| linked.next().is_none());
    resolution.provider(import.library.or(only.map(String::as_str))?)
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
