//! Which files load with a file, and whether their imports resolve: what `ldd -r` shows.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::{Candidate, Loader, Origin};
use crate::{Binary, Error, Format, Import};

/// What loading one file brings with it. Objects refer to each other by index.
#[derive(Debug)]
pub struct Resolution {
    /// The file itself, then its libraries breadth first, which is the order of symbol lookup.
    pub objects: Vec<Object>,
    /// The libraries that would not load.
    pub missing: Vec<Missing>,
    /// The object that answers to each name.
    names: HashMap<String, usize>,
    program: Option<Arc<Binary>>,
    global: Vec<Arc<Binary>>,
}

/// A file that would be in the process.
#[derive(Debug)]
pub struct Object {
    /// The file.
    pub binary: Arc<Binary>,
    /// The name that it was first asked for by. Empty for the first object.
    pub name: String,
    /// How the loader came to it.
    pub origin: Origin,
    /// The object that first asked for it.
    pub needed_by: Option<usize>,
}

/// A library that would not load.
#[derive(Debug)]
pub struct Missing {
    /// The name asked for.
    pub name: String,
    /// The object that asks for it.
    pub needed_by: usize,
    /// The damaged file at which the loader would give up, if the name is not simply absent.
    pub blocked_by: Option<Candidate>,
    /// The files of that name that the loader would pass, such as those for another processor.
    pub passed: Vec<Candidate>,
}

/// A symbol version that the library which would load does not define.
#[derive(Debug, PartialEq, Eq)]
pub struct MissingVersion<'a> {
    /// The object that requires it.
    pub object: usize,
    /// The object that lacks it.
    pub library: usize,
    /// The version.
    pub version: &'a str,
}

/// An import that nothing defines.
#[derive(Debug, PartialEq, Eq)]
pub struct Undefined<'a> {
    /// The object that imports it.
    pub object: usize,
    /// The import.
    pub import: Import<'a>,
}

/// The process into which a library is opened.
#[derive(Clone, Debug, Default)]
pub struct Process {
    /// The program. Its `DT_RPATH` takes part in the search, and its exports satisfy imports.
    pub program: Option<Arc<Binary>>,
    /// Libraries that are loaded already. Each answers to its name ahead of any search.
    pub loaded: Vec<Arc<Binary>>,
    /// Libraries whose exports satisfy imports even where nothing names them as needed.
    pub global: Vec<Arc<Binary>>,
}

impl Loader {
    /// What would load with the file at `path`, in a process of its own.
    pub fn resolve(&self, path: &Path) -> Result<Resolution, Error> {
        Ok(self.resolve_in(self.open(path)?, &Process::default()))
    }

    /// What would load with `binary`, were it opened in `process`.
    pub fn resolve_in(&self, binary: Arc<Binary>, process: &Process) -> Resolution {
        let machine = binary.machine();
        let interpreter = binary
            .interpreter()
            .map(|path| (path, self.open_library(path, machine)));
        let mut resolution = Resolution {
            objects: Vec::new(),
            missing: Vec::new(),
            names: HashMap::new(),
            program: process.program.clone(),
            global: process.global.clone(),
        };
        let mut loaded: Vec<&Arc<Binary>> = process.loaded.iter().chain(&process.global).collect();
        match &interpreter {
            Some((_, Ok(interpreter))) => loaded.push(interpreter),
            Some((path, Err(_))) => resolution.missing.push(Missing {
                name: path.display().to_string(),
                needed_by: 0,
                blocked_by: None,
                passed: Vec::new(),
            }),
            None => {}
        }
        resolution.add(binary.clone(), "", Origin::Named, None);
        if machine.format == Format::Elf && !binary.needed().is_empty() {
            // The loader only warns about a preload that it cannot open.
            for name in &self.settings.preload {
                self.require(&mut resolution, &loaded, name, 0).ok();
            }
        }
        let mut next = 0;
        while let Some(object) = resolution.objects.get(next) {
            for name in object.binary.clone().needed() {
                if let Err(missing) = self.require(&mut resolution, &loaded, name, next) {
                    resolution.missing.push(*missing);
                }
            }
            next += 1;
        }
        resolution
    }

    /// The other sound files of that name that lie further along the search than an object does.
    pub fn shadowed(&self, resolution: &Resolution, object: usize) -> Vec<Candidate> {
        let Object {
            binary,
            name,
            needed_by: Some(needed_by),
            ..
        } = &resolution.objects[object]
        else {
            return Vec::new();
        };
        let mut seen = vec![binary.clone()];
        let mut candidates =
            self.candidates(name, binary.machine(), &resolution.requesters(*needed_by));
        candidates.retain(|candidate| match &candidate.binary {
            Ok(other) if !seen.iter().any(|seen| seen.same_file(other)) => {
                seen.push(other.clone());
                true
            }
            _ => false,
        });
        candidates
    }

    fn require(
        &self,
        resolution: &mut Resolution,
        loaded: &[&Arc<Binary>],
        name: &str,
        needed_by: usize,
    ) -> Result<(), Box<Missing>> {
        let machine = resolution.objects[0].binary.machine();
        if resolution.provider(name).is_some() || (machine.format == Format::Pe && is_api_set(name))
        {
            return Ok(());
        }
        if let Some(binary) = loaded.iter().find(|binary| binary.answers_to(name)) {
            resolution.add(Arc::clone(binary), name, Origin::Loaded, Some(needed_by));
            return Ok(());
        }
        match self.search(name, machine, &resolution.requesters(needed_by)) {
            (
                Some(Candidate {
                    binary: Ok(binary),
                    origin,
                    ..
                }),
                _,
            ) => {
                resolution.add(binary, name, origin, Some(needed_by));
                Ok(())
            }
            (blocked_by, passed) => Err(Box::new(Missing {
                name: name.to_owned(),
                needed_by,
                blocked_by,
                passed,
            })),
        }
    }
}

impl Resolution {
    /// The object that a needed name stands for.
    pub fn provider(&self, name: &str) -> Option<usize> {
        self.names.get(&self.key(name)).copied()
    }

    /// An object, the one that asked for it, and so on up: the `requesters` of a search.
    pub fn requesters(&self, object: usize) -> Vec<&Binary> {
        let chain = std::iter::successors(Some(object), |object| self.objects[*object].needed_by);
        chain
            .map(|object| &*self.objects[object].binary)
            .chain(self.program.as_deref())
            .collect()
    }

    /// The symbol versions that are required and not defined. Each stops the load.
    pub fn missing_versions(&self) -> Vec<MissingVersion<'_>> {
        let mut missing = Vec::new();
        for (object, Object { binary, .. }) in self.objects.iter().enumerate() {
            for needed in binary.needed_versions().filter(|needed| !needed.weak) {
                let Some(library) = self.provider(&needed.library) else {
                    continue;
                };
                // A library with no versions at all earns only a warning.
                let mut defined = self.objects[library].binary.defined_versions().peekable();
                let versioned = defined.peek().is_some();
                let is_base = self.objects[library].binary.soname() == Some(&needed.version);
                if versioned && !is_base && !defined.any(|version| version == needed.version) {
                    missing.push(MissingVersion {
                        object,
                        library,
                        version: &needed.version,
                    });
                }
            }
        }
        missing
    }

    /// The imports, of all objects, that nothing defines. Weak ones are left out.
    pub fn undefined(&self) -> Vec<Undefined<'_>> {
        (0..self.objects.len())
            .flat_map(|object| self.undefined_in(object))
            .collect()
    }

    /// The imports of one object that nothing defines.
    pub fn undefined_in(&self, object: usize) -> Vec<Undefined<'_>> {
        let importer = &self.objects[object].binary;
        let defined = |import: &Import<'_>| {
            let defines = |binary: &Arc<Binary>| binary.defines(import.name, import.version);
            let expected = import.library.and_then(|library| self.provider(library));
            let expected = expected.map(|library| defines(&self.objects[library].binary));
            if importer.machine().format == Format::Pe {
                // A DLL that is missing has been reported whole.
                return expected.unwrap_or(true);
            }
            let scope = self
                .objects
                .iter()
                .map(|object| &object.binary)
                .chain(&self.program)
                .chain(&self.global);
            // A copied variable is defined in its importer, which does not count.
            expected == Some(true)
                || scope
                    .filter(|binary| !binary.same_file(importer))
                    .any(defines)
        };
        let imports = importer
            .imports()
            .into_iter()
            .filter(|import| !import.weak && !defined(import));
        imports.map(|import| Undefined { object, import }).collect()
    }

    fn add(&mut self, binary: Arc<Binary>, name: &str, origin: Origin, needed_by: Option<usize>) {
        let known = self
            .objects
            .iter()
            .position(|object| object.binary.same_file(&binary));
        let index = known.unwrap_or(self.objects.len());
        if known.is_none() {
            self.objects.push(Object {
                binary: binary.clone(),
                name: name.to_owned(),
                origin,
                needed_by,
            });
        }
        let own = match binary.machine().format {
            Format::Elf => binary.soname(),
            Format::Pe => binary.path().file_name().and_then(|name| name.to_str()),
        };
        for name in own.into_iter().chain([name]) {
            self.names.entry(self.key(name)).or_insert(index);
        }
    }

    fn key(&self, name: &str) -> String {
        match self.objects[0].binary.machine().format {
            Format::Elf => name.to_owned(),
            Format::Pe => name.to_ascii_lowercase(),
        }
    }
}

/// Windows maps these names to its own DLLs without a file.
fn is_api_set(name: &str) -> bool {
    let start = name.get(..7).unwrap_or_default();
    start.eq_ignore_ascii_case("api-ms-") || start.eq_ignore_ascii_case("ext-ms-")
}
