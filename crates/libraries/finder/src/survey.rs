//! Every file that could be an entry, and what each shows when it is read by itself.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ldgpu_binary::{Binary, Error, Format, Origin};

use crate::catalogue::{self, Entry, Family};
use crate::disk::{file_name, parent, real, tidy};
use crate::places::Layout;
use crate::{Finder, Kind, Majors, Place, Reason, Source};

pub(crate) struct Survey {
    pub(crate) files: Vec<File>,
    pub(crate) places: Vec<Place>,
}

#[derive(Clone)]
pub(crate) struct File {
    pub(crate) path: PathBuf,
    /// The path with links followed.
    pub(crate) real: PathBuf,
    pub(crate) source: Source,
    /// The best [`precedence`] among the sources that lead to it.
    pub(crate) precedence: u8,
    pub(crate) majors: Majors,
    /// The tables of a shared library.
    pub(crate) binary: Option<Arc<Binary>>,
    /// What rules it out whatever else is chosen.
    pub(crate) fault: Option<Reason>,
}

/// A file, or a folder that could not be searched.
type Hit = Result<PathBuf, (PathBuf, Error)>;

impl Finder {
    pub(crate) fn survey(&self, entry: &'static Entry) -> Arc<Survey> {
        if let Some(survey) = self.surveys.borrow().get(&(entry.kind, entry.name)) {
            return survey.clone();
        }
        let places = self.places(entry);
        let loaded = self
            .loaded()
            .filter(|(loaded, _)| std::ptr::eq(*loaded, entry));
        let mut hits: Vec<(Hit, Source)> = loaded
            .map(|(_, binary)| (Ok(binary.path().to_owned()), Source::Loaded))
            .collect();
        for place in places.iter().filter(|place| place.problem.is_none()) {
            hits.extend(
                self.files_at(entry, place)
                    .into_iter()
                    .map(|hit| (hit, place.source)),
            );
        }
        if entry.kind == Kind::Library && entry.family() == Family::OpenCl {
            let listed = self
                .opencl_vendors()
                .into_iter()
                .map(|vendor| PathBuf::from(vendor.library));
            let own = listed
                .filter(|path| path.is_absolute() && entry.majors_of(file_name(path)).is_some());
            hits.extend(own.map(|path| (Ok(path), Source::OpenClVendors)));
        }
        let mut files: Vec<File> = Vec::new();
        for (hit, source) in hits {
            let (Ok(path) | Err((path, _))) = &hit;
            let real = real(path);
            if let Some(known) = files.iter_mut().find(|file| file.real == real) {
                known.precedence = known.precedence.min(precedence(source));
            } else {
                files.push(match hit {
                    Ok(path) => self.inspect(entry, path, real, source),
                    Err((path, error)) => {
                        File::new(path, real, source, Some(Reason::Unusable { error }))
                    }
                });
            }
        }
        let survey = Arc::new(Survey { files, places });
        self.surveys
            .borrow_mut()
            .insert((entry.kind, entry.name), survey.clone());
        survey
    }

    pub(crate) fn files_at(&self, entry: &Entry, place: &Place) -> Vec<Hit> {
        let machine = self.environment.machine;
        match place.layout {
            Layout::Site => {
                let wheels = entry
                    .product
                    .wheels
                    .iter()
                    .flat_map(|wheel| self.disk.expand(&place.path, wheel));
                wheels
                    .flat_map(|prefix| self.files_below(entry, &prefix))
                    .collect()
            }
            Layout::Prefix => self.files_below(entry, &place.path),
            // These folders are long, and the installers that fill them make the links.
            Layout::Folder if place.source == Source::System(Origin::Default) => {
                self.exact_files_in(entry, &place.path)
            }
            Layout::Folder => self.files_in(entry, &place.path),
            Layout::Cache => {
                let first = entry.file_names(machine.format).next().unwrap_or_default();
                let stem = first.split_inclusive(".so").next().unwrap_or_default();
                let mut paths = self.loader.cached(stem, machine);
                let rank = |path: &PathBuf| Some(entry.rank(machine.format, file_name(path))?.0);
                paths.retain(|path| rank(path).is_some());
                paths.sort_by_key(rank);
                paths.into_iter().map(Ok).collect()
            }
        }
    }

    pub(crate) fn files_below(&self, entry: &Entry, prefix: &Path) -> Vec<Hit> {
        match fs::metadata(prefix).map_err(|error| Error::from_io(prefix, &error)) {
            Ok(_) => {
                let patterns = entry.folders(self.environment.machine);
                let folders = patterns.flat_map(|pattern| self.disk.expand(prefix, pattern));
                folders
                    .flat_map(|folder| self.files_in(entry, &folder))
                    .collect()
            }
            Err(Error::Absent) => Vec::new(),
            Err(error) => vec![Err((prefix.to_owned(), error))],
        }
    }

    pub(crate) fn files_in(&self, entry: &Entry, folder: &Path) -> Vec<Hit> {
        if entry.kind != Kind::Library {
            return self.exact_files_in(entry, folder);
        }
        let names = match self.disk.list(folder) {
            Ok(names) => names,
            Err(Error::Absent) => return Vec::new(),
            // A folder may be closed to listing and still let its files be opened.
            Err(Error::Denied) => return self.exact_files_in(entry, folder),
            Err(error) => return vec![Err((folder.to_owned(), error))],
        };
        let format = self.environment.machine.format;
        let ranked = names
            .iter()
            .filter_map(|name| Some((entry.rank(format, name)?.0, name)));
        let mut ranked: Vec<_> = ranked.collect();
        let version = |name: &str| crate::disk::version_in(name.rsplit('_').next().unwrap_or(name));
        ranked.sort_by_cached_key(|(rank, name)| (*rank, std::cmp::Reverse(version(name)), *name));
        ranked
            .into_iter()
            .map(|(_, name)| Ok(folder.join(name)))
            .collect()
    }

    fn exact_files_in(&self, entry: &Entry, folder: &Path) -> Vec<Hit> {
        let names = entry.file_names(self.environment.machine.format);
        let look = |name| {
            let path = tidy(&folder.join(name));
            match path.symlink_metadata() {
                Ok(_) => Some(Ok(path)),
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    None
                }
                Err(error) => Some(Err((folder.to_owned(), Error::from_io(folder, &error)))),
            }
        };
        names.filter_map(look).collect()
    }

    pub(crate) fn inspect(
        &self,
        entry: &'static Entry,
        path: PathBuf,
        real: PathBuf,
        source: Source,
    ) -> File {
        let mut file = File::new(path, real, source, None);
        let unusable = |error| Reason::Unusable { error };
        file.fault = if entry.kind == Kind::Library {
            match self
                .loader
                .open_library(&file.path, self.environment.machine)
            {
                Ok(binary) => {
                    let fault = library_fault(entry, &binary, &file.real);
                    file.binary = Some(binary);
                    fault
                }
                Err(error) => Some(unusable(error)),
            }
        } else {
            self.check_plain(entry.kind, &file.path).err().map(unusable)
        };
        if file.fault.is_none() && entry.follows_cuda() {
            file.majors = self.majors_of(entry, &file);
        }
        file
    }
}

fn library_fault(entry: &Entry, binary: &Binary, real: &Path) -> Option<Reason> {
    if catalogue::is_stub_at(binary, real) {
        return Some(Reason::Stub);
    }
    // A link named for one version may lead to another, or to one that the catalogue lacks.
    let name = link_name(binary);
    let foreign = entry.majors_of(name).is_none() && entry.family() != Family::OpenCl;
    foreign.then(|| Reason::OtherLibrary {
        soname: name.to_owned(),
    })
}

/// The name that other files ask for a library by.
pub(crate) fn link_name(binary: &Binary) -> &str {
    let soname = binary.soname().filter(|soname| binary.answers_to(soname));
    soname.unwrap_or(file_name(binary.path()))
}

impl File {
    fn new(path: PathBuf, real: PathBuf, source: Source, fault: Option<Reason>) -> Self {
        Self {
            path,
            real,
            source,
            precedence: precedence(source),
            majors: Majors::ANY,
            binary: None,
            fault,
        }
    }

    /// Whether nothing in the file itself keeps it out of a set of that version.
    pub(crate) fn suits(&self, major: Option<u32>) -> bool {
        self.fault.is_none() && major.is_none_or(|major| self.majors.contains(major))
    }
}

/// What is given as the answer: the file, or the folder that a header is included from.
pub(crate) fn answer<'a>(entry: &Entry, path: &'a Path) -> &'a Path {
    let header = entry
        .file_names(Format::Elf)
        .find(|name| path.ends_with(name));
    match header.filter(|_| entry.kind == Kind::Headers) {
        Some(header) => header.split('/').fold(path, |path, _| parent(path)),
        None => path,
    }
}

/// Which source decides the version. This is the order of the search, except that a toolkit named
/// by a variable was chosen by someone, while the system's is only there.
fn precedence(source: Source) -> u8 {
    match source {
        Source::Loaded | Source::SitePackages => 0,
        Source::Conda => 1,
        Source::Variable(_) => 2,
        Source::System(Origin::Cache | Origin::Default) => 4,
        Source::System(_) => 3,
        _ => 5,
    }
}
