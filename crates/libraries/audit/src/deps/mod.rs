//! What programs, libraries and wheels need at load time, and whether they would get it.
//!
//! Each file is resolved as the first of a process of its own, in the caller's environment.

mod collect;
mod faults;
mod gpu;
mod wheel;

use std::path::PathBuf;

use ldgpu_binary::{Import, Loader, Origin, Resolution};
use rayon::prelude::*;
use serde::Serialize;

use self::collect::{Collection, Subject};
pub use self::gpu::megabytes;
use crate::{Error, Finding, Item};

/// The outcome for one ELF file.
#[derive(Debug, Serialize)]
pub struct Report {
    /// Its file name, which names its section in a baseline.
    pub subject: String,
    /// Its path. A wheel counts as a folder.
    pub path: String,
    /// What is wrong, faults first.
    pub findings: Vec<Finding>,
    /// The libraries that it needs, directly or not, in the order in which they would load.
    pub libraries: Vec<Library>,
    /// The imports that none of them defines, as `ldd -r` lists them.
    pub unresolved: Vec<Item>,
    /// The GPU libraries among them.
    pub gpu_libraries: Vec<GpuLibrary>,
    /// The size of those that bundling would add: not the driver, and not those bundled already.
    pub bundle_bytes: u64,
}

/// A library that a file needs.
#[derive(Debug, Serialize)]
pub struct Library {
    /// The name that it is asked for by.
    pub name: String,
    /// The file that asks first.
    pub needed_by: String,
    /// The file that would load, if any would.
    pub path: Option<String>,
    /// How the loader comes to that file.
    pub origin: Option<Origin>,
    /// Other files of that name, further along the search.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<String>,
}

/// A GPU library without which a file cannot load.
#[derive(Debug, Serialize)]
pub struct GpuLibrary {
    /// The name that it is asked for by.
    pub name: String,
    /// Its size, if the loader finds it.
    pub bytes: Option<u64>,
    /// Whether it is part of a driver, and so must come from the user's machine.
    pub driver: bool,
    /// Whether it is shipped with the file.
    pub bundled: bool,
}

/// Audits files, folders and wheels. Wheels are laid out together, as one `pip install` does it.
pub fn audit(inputs: &[PathBuf]) -> Vec<Result<Report, Error>> {
    let loader = Loader::from_environment();
    let (collection, errors) = Collection::gather(&loader, inputs);
    let resolve = |subject| Load::new(&loader, subject);
    let loads: Vec<_> = collection.subjects.par_iter().map(resolve).collect();
    // A library that is shipped for another file's sake may count on that file's RPATH or exports.
    let sound = loads.iter().filter(|load| load.is_sound());
    let carried = sound.flat_map(|load| &load.resolution.objects[1..]);
    let carried: foldhash::HashSet<_> = carried.map(|object| object.binary.path()).collect();
    let carried: foldhash::HashSet<_> = carried.iter().flat_map(std::fs::canonicalize).collect();
    let report = |load: &Load<'_>| {
        let is_carried = load.subject.shipped_in.is_some() && carried.contains(&load.subject.real);
        Ok(load.report(&collection, is_carried))
    };
    let mut outcomes: Vec<_> = errors.into_iter().map(Err).collect();
    outcomes.par_extend(loads.par_iter().map(report));
    outcomes
}

/// What the loader would do with one file.
struct Load<'a> {
    loader: &'a Loader,
    subject: &'a Subject,
    resolution: Resolution,
    undefined: Vec<Undefined>,
}

struct Undefined {
    object: usize,
    name: String,
    version: Option<String>,
    /// The library that a version ties it to.
    library: Option<String>,
    /// Whether the program that opens the library has it.
    hosted: bool,
}

impl<'a> Load<'a> {
    fn new(loader: &'a Loader, subject: &'a Subject) -> Self {
        let resolution = loader.resolve_in(subject.binary.clone(), &Default::default());
        let is_library = subject.binary.kind() == ldgpu_binary::Kind::Library;
        // Every program has the C library, and an interpreter has its interface for extensions.
        let is_hosted = |import: Import<'_>| {
            let libc = || {
                loader
                    .search("libc.so.6", subject.binary.machine(), &[])
                    .0?
                    .binary
                    .ok()
            };
            let mut prefixes = ["Py", "_Py", "napi_", "node_api_"].into_iter();
            prefixes.any(|prefix| import.name.starts_with(prefix))
                || (resolution.provider("libc.so.6").is_none()
                    && libc().is_some_and(|libc| libc.defines(import.name, import.version)))
        };
        let own = |undefined: ldgpu_binary::Undefined<'_>| Undefined {
            object: undefined.object,
            name: undefined.import.name.into(),
            version: undefined.import.version.map(Into::into),
            library: undefined.import.library.map(Into::into),
            hosted: is_library && is_hosted(undefined.import),
        };
        Self {
            loader,
            subject,
            undefined: resolution.undefined().into_iter().map(own).collect(),
            resolution,
        }
    }

    fn is_sound(&self) -> bool {
        self.resolution.missing.is_empty()
            && self.lacking().next().is_none()
            && self.resolution.missing_versions().is_empty()
    }

    fn lacking(&self) -> impl Iterator<Item = &Undefined> {
        self.undefined.iter().filter(|undefined| !undefined.hosted)
    }

    /// An object's file name.
    fn name(&self, object: usize) -> String {
        let name = self.resolution.objects[object].binary.path().file_name();
        name.unwrap_or_default().display().to_string()
    }

    fn item(&self, undefined: &Undefined) -> Item {
        let name = match &undefined.version {
            Some(version) => format!("{}@{version}", undefined.name),
            None => undefined.name.clone(),
        };
        Item::new(name).needed_by(self.name(undefined.object))
    }

    fn report(&self, collection: &Collection, is_carried: bool) -> Report {
        let resolution = &self.resolution;
        let objects = 0..resolution.objects.len();
        let shadowed: Vec<_> = objects
            .map(|o| self.loader.shadowed(resolution, o))
            .collect();
        let mut libraries = Vec::new();
        for (object, shadowed) in resolution.objects.iter().zip(&shadowed).skip(1) {
            libraries.push(Library {
                name: object.name.clone(),
                needed_by: self.name(object.needed_by.unwrap_or_default()),
                path: Some(collection.show(object.binary.path())),
                origin: Some(object.origin),
                shadows: shadowed
                    .iter()
                    .map(|other| collection.show(&other.path))
                    .collect(),
            });
        }
        libraries.extend(resolution.missing.iter().map(|missing| Library {
            name: missing.name.clone(),
            needed_by: self.name(missing.needed_by),
            path: None,
            origin: None,
            shadows: Vec::new(),
        }));
        let gpu = gpu::Survey::new(self, collection);
        let mut findings = gpu.findings;
        if !is_carried {
            findings.extend(faults::find(self, collection, &shadowed));
        }
        findings.sort_by_key(|finding| (finding.severity, finding.kind));
        let to_bundle = gpu.libraries.iter().filter(|l| !l.driver && !l.bundled);
        Report {
            subject: self.name(0),
            path: collection.show(self.subject.binary.path()),
            findings,
            libraries,
            unresolved: self.undefined.iter().map(|u| self.item(u)).collect(),
            bundle_bytes: to_bundle.filter_map(|library| library.bytes).sum(),
            gpu_libraries: gpu.libraries,
        }
    }
}
