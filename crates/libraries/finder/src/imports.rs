//! What the system loader would make of a library in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use ldgpu_binary::{Binary, Format, Import, Origin, Process, Resolution};

use crate::catalogue::{identify, whole};
use crate::choice::Ahead;
use crate::disk::{parent, real};
use crate::survey::link_name;
use crate::{Candidate, Finder, Reason, Source};

impl Finder {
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
