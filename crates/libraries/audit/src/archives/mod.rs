//! Would these archives link, and do they offer all that their shared twin does?
//!
//! The audit models one link: a position-independent program, made by the machine's C compiler and
//! GNU ld, that uses every export of the twin. Without a twin, it uses all that the archives define.

mod diagnose;
mod discover;
mod exports;
mod line;
mod link;
mod published;
mod registration;
mod resolve;
mod search;
mod string_abi;
mod supplier;
pub(crate) mod toolchain;

use std::path::PathBuf;

use serde::Serialize;

use self::resolve::Resolved;
use self::supplier::Shelf;
use crate::input::Files;
use crate::{Error, Finding};

/// What to audit.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Archives, objects and linker scripts, in the order of a link line.
    pub archives: Vec<PathBuf>,
    /// The shared libraries whose exports the archives must offer.
    pub shared: Vec<PathBuf>,
    /// The libraries that the archives may depend on, as `-l` names them.
    pub libraries: Vec<String>,
    /// Folders to search ahead of the compiler's.
    pub folders: Vec<PathBuf>,
    /// Whether the archives must also be fit to go into a shared library.
    pub pic: bool,
    /// Whether `archives` and `libraries` are a published link line, which must work as it stands.
    /// The libraries that the twin loads are then not taken for granted.
    pub published: bool,
    /// How a published line links each of `archives`. Empty if all are linked in the plain way.
    pub placements: Vec<Placement>,
}

/// The linker options that are in force where an archive is named.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement {
    /// A number for the `--start-group` that it is in.
    pub group: Option<usize>,
    /// Whether `--whole-archive` is on.
    pub whole: bool,
}

impl Request {
    /// Whether the archive at one place can use what the archive at another place defines.
    fn reaches(&self, user: usize, definer: usize) -> bool {
        let at = |place| self.placements.get(place).copied().unwrap_or_default();
        let (from, to): (Placement, Placement) = (at(user), at(definer));
        user <= definer || to.whole || (to.group.is_some() && to.group == from.group)
    }
}

/// The outcome of one audit.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The file name of the first archive, which names its section in a baseline.
    pub subject: String,
    /// The archives, as they were given.
    pub archives: Vec<String>,
    /// The shared twins, as they were given.
    pub shared: Vec<String>,
    /// How many members the archives have.
    pub members: usize,
    /// How many symbols were forced into the link.
    pub public_symbols: usize,
    /// What is wrong, faults first.
    pub findings: Vec<Finding>,
    /// The other libraries that the link draws on, apart from the C runtime.
    pub dependencies: Vec<Dependency>,
    /// Arguments for the C compiler that link all that the archives define, if there are any.
    pub link_line: Option<Vec<String>>,
}

/// A library that defines symbols which the archives need.
#[derive(Debug, Serialize)]
pub struct Dependency {
    /// Its file.
    pub path: String,
    /// How many symbols it supplies.
    pub symbols: usize,
}

/// Audits archives with this machine's toolchain. It remembers the libraries that it has seen, so
/// make a new one when the disk may have changed.
pub struct Auditor {
    shelf: Shelf,
}

impl Auditor {
    /// Asks the C compiler, `$CC` or `cc`, where it looks for libraries.
    pub fn new() -> Result<Self, Error> {
        Shelf::new().map(|shelf| Self { shelf })
    }

    /// Makes one audit.
    pub fn audit(&self, request: &Request) -> Result<Report, Error> {
        let files = Files::default();
        let mut resolved = Resolved::new(&self.shelf, &files, request)?;
        let layout = line::Layout::new(&resolved);
        let (mut findings, dependencies) = diagnose::diagnose(&resolved, &layout);
        findings.extend(exports::missing(&resolved));
        let registering = registration::members(&resolved);
        findings.extend(registration::finding(&resolved, &registering));
        findings.sort_by_key(|finding| (finding.severity, finding.kind));
        let public = resolved.link.state.slots.iter().filter(|slot| slot.public);
        let public_symbols = public.count();
        let link_line = if resolved.links() {
            let whole = registration::take_whole(&mut resolved, &registering)?;
            let layout = if whole.is_empty() {
                layout
            } else {
                line::Layout::new(&resolved)
            };
            Some(layout.arguments(&resolved, &whole))
        } else {
            None
        };
        let text = |paths: &[PathBuf]| paths.iter().map(|p| p.display().to_string()).collect();
        let first = request.archives.first().and_then(|path| path.file_name());
        Ok(Report {
            subject: first.unwrap_or_default().display().to_string(),
            archives: text(&request.archives),
            shared: text(&request.shared),
            members: resolved.audited_members().len(),
            public_symbols,
            findings,
            dependencies,
            link_line,
        })
    }
}
