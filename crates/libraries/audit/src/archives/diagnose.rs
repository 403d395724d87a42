//! Turns a link's outcome into findings, each with its cause and what it breaks.

use std::collections::{BTreeMap, BTreeSet};

use super::line::Layout;
use super::link::Id;
use super::resolve::Resolved;
use super::supplier::Standing;
use super::{Dependency, string_abi};
use crate::input::object::Role;
use crate::{Finding, Item, Kind, Name, Severity};

/// nvcc leaves a call to this in each object with relocatable device code, for `nvlink` to define.
const DEVICE_LINK: &[u8] = b"__cudaRegisterLinkedBinary_";

/// The items of one finding, and the members that they stop from linking.
#[derive(Default)]
struct Tally {
    items: Vec<Item>,
    members: Vec<usize>,
}

struct Diagnosis<'r, 'a> {
    resolved: &'r Resolved<'a>,
    /// By archive.
    guesses: Vec<bool>,
    tallies: BTreeMap<Kind, Tally>,
}

pub(super) fn diagnose(
    resolved: &Resolved<'_>,
    layout: &Layout,
) -> (Vec<Finding>, Vec<Dependency>) {
    let is_guess = |archive| {
        let supplier = resolved
            .supplier_of_archive(archive)
            .map(|s| &resolved.suppliers[s]);
        supplier.is_some_and(|s| s.standing == Standing::Found && !resolved.is_part(&s.file))
    };
    let mut diagnosis = Diagnosis {
        resolved,
        guesses: (0..resolved.link.archives.len()).map(is_guess).collect(),
        tallies: BTreeMap::new(),
    };
    let dependencies = diagnosis.note_symbols();
    diagnosis.note_members();
    diagnosis.note_inputs(layout);
    let tallies = std::mem::take(&mut diagnosis.tallies).into_iter();
    let findings = tallies.filter_map(|(kind, tally)| diagnosis.finding(kind, tally));
    (findings.collect(), dependencies)
}

impl Diagnosis<'_, '_> {
    fn note(&mut self, kind: Kind, member: Option<usize>, item: Item) {
        if member.is_some_and(|member| self.is_guess(member)) {
            return;
        }
        let tally = self.tallies.entry(kind).or_default();
        tally.items.push(item);
        tally.members.extend(member);
    }

    /// Whether a member is in a library that the audit came upon. Its faults are not the archives'.
    fn is_guess(&self, member: usize) -> bool {
        self.guesses[self.resolved.link.members[member].archive]
    }

    /// Goes through every reference that leaves its archive.
    fn note_symbols(&mut self) -> Vec<Dependency> {
        let resolved = self.resolved;
        let link = &resolved.link;
        let used = resolved.lacking.iter().filter(|id| link.slot(**id).used);
        let counterparts = string_abi::counterparts(resolved, &Vec::from_iter(used.copied()));
        let verdicts: Vec<_> = (0..resolved.suppliers.len())
            .map(|s| self.verdict(s))
            .collect();
        let mut supplied = BTreeMap::<usize, BTreeSet<Id>>::new();
        for (index, member) in link.taken() {
            let own = resolved.supplier_of_archive(member.archive);
            for (id, symbol) in member.needs() {
                let item = || Item::new(symbol.key.name).needed_by(link.label(index));
                if let Some(supplier) = resolved.supplier_of(id).filter(|s| Some(*s) != own) {
                    supplied.entry(supplier).or_default().insert(id);
                    let shared = || {
                        let mut files = resolved.suppliers.iter().map(|supplier| &supplier.file);
                        files.any(|file| file.shared.is_some() && file.defines(symbol.key))
                    };
                    let path = resolved.suppliers[supplier].file.path.display();
                    match verdicts[supplier] {
                        Some(Kind::StaticOnly) if own.is_some() => {}
                        Some(Kind::StaticOnly) if symbol.hidden && shared() => {
                            let detail = "declared hidden, so no shared library can supply it";
                            self.note(Kind::UndefinedSymbol, Some(index), item().detail(detail));
                        }
                        Some(Kind::StaticOnly) if shared() => {}
                        Some(kind) => {
                            self.note(kind, Some(index), item().found_in(path.to_string()))
                        }
                        None => {}
                    }
                } else if link.slot(id).definer().is_none() && resolved.lacking.contains(&id) {
                    let (kind, item) = match counterparts.get(&id) {
                        Some(counterpart) => (Kind::StringAbi, counterpart.describe(item())),
                        None if symbol.key.name.starts_with(DEVICE_LINK) => {
                            (Kind::DeviceLink, item())
                        }
                        None => (Kind::UndefinedSymbol, item()),
                    };
                    self.note(kind, Some(index), item);
                }
            }
        }
        supplied.retain(|supplier, _| resolved.suppliers[*supplier].standing != Standing::Implicit);
        let dependency = |(supplier, ids): (usize, BTreeSet<Id>)| Dependency {
            path: resolved.suppliers[supplier].file.path.display().to_string(),
            symbols: ids.len(),
        };
        supplied.into_iter().map(dependency).collect()
    }

    /// What is wrong with needing a supplier, if anything.
    fn verdict(&self, index: usize) -> Option<Kind> {
        let resolved = self.resolved;
        let supplier = &resolved.suppliers[index];
        let is_part = supplier.file.shared.is_none() && resolved.is_part(&supplier.file);
        // A C program that follows a published link line gets no maths library unasked.
        let omitted_maths = || {
            let mut bound = resolved
                .bound
                .values()
                .map(|s| &resolved.suppliers[*s].file);
            resolved.request.published
                && supplier.file.stem == "m"
                && !resolved.request.libraries.iter().any(|name| name == "m")
                && !bound.any(|file| file.stem == "stdc++")
        };
        let is_sibling = || {
            let file = &supplier.file;
            file.shared.is_none()
                && !resolved.shelf.is_system(file)
                && !file.has_package()
                && resolved
                    .audited
                    .iter()
                    .any(|(own, ..)| own.folder() == file.folder())
        };
        match supplier.standing {
            Standing::Needed | Standing::Found if is_part => Some(Kind::SubLibrary),
            Standing::Needed if is_sibling() => Some(Kind::SiblingLibrary),
            Standing::Found => Some(Kind::UndeclaredLibrary),
            Standing::Language if omitted_maths() => Some(Kind::UndeclaredLibrary),
            _ => supplier.reserve.then_some(Kind::StaticOnly),
        }
    }

    fn note_members(&mut self) {
        let resolved = self.resolved;
        let link = &resolved.link;
        for (id, first, second) in &link.state.duplicates {
            if self.is_guess(*first) || self.is_guess(*second) {
                continue;
            }
            let item = Item::new(link.key(*id).name).found_in(link.label(*first));
            let item = item.detail(format!("again in {}", link.label(*second)));
            self.note(Kind::DuplicateDefinition, None, item);
        }
        let clashes = resolved.storage_clashes();
        for (index, member) in link.taken().filter(|_| !clashes.is_empty()) {
            for (_, symbol) in member.symbols().filter(|(id, _)| clashes.contains(id)) {
                let detail = match symbol.thread_local {
                    Some(true) => "thread-local here",
                    _ => "not thread-local here",
                };
                let item = Item::new(symbol.key.name).found_in(link.label(index));
                self.note(Kind::ThreadLocalMismatch, Some(index), item.detail(detail));
            }
        }
        for (index, _) in link.taken().filter(|_| !resolved.fully_static) {
            if let Some(relocation) = resolved.fixed_address(index) {
                let item = Item::new(link.label(index)).detail(relocation);
                self.note(Kind::NotPositionIndependent, Some(index), item);
            }
        }
        for (index, member) in resolved.audited_members().iter().enumerate() {
            if let Some(format) = member.file.stray {
                let item = Item::new(link.label(index)).detail(format.name());
                self.note(Kind::NotAnObject, None, item);
            }
        }
    }

    fn note_inputs(&mut self, layout: &Layout) {
        let resolved = self.resolved;
        let name = |archive: usize| {
            let path = &resolved.link.archives[archive].path;
            path.file_name().unwrap_or_default().display().to_string()
        };
        for member in resolved.unindexed() {
            self.note(Kind::BadIndex, None, Item::new(name(member.archive)));
        }
        for library in &resolved.absent {
            self.note(
                Kind::LibraryNotFound,
                None,
                Item::new(format!("-l{library}")),
            );
        }
        for (first, second) in &layout.needs {
            if let (Some((_, from, _)), Some((_, _, until))) =
                (resolved.audited.get(*first), resolved.audited.get(*second))
                && !resolved.request.reaches(*from, *until)
            {
                self.note(
                    Kind::LinkOrder,
                    None,
                    Item::new(name(*second)).needed_by(name(*first)),
                );
            }
        }
    }

    fn finding(&self, kind: Kind, tally: Tally) -> Option<Finding> {
        let request = self.resolved.request;
        let (summary, hint) = match kind {
            Kind::SubLibrary => (
                "symbols that are in separate archives of the same library",
                "merge those into the archive, or name them in its pkg-config and CMake files",
            ),
            Kind::SiblingLibrary => (
                "symbols from sibling archives, which only the shared library names",
                "tell static users to link those too, in the pkg-config and CMake files",
            ),
            Kind::UndeclaredLibrary if request.published => (
                "symbols from libraries that the pkg-config file does not name",
                "add those libraries to Libs.private or Requires.private",
            ),
            Kind::UndeclaredLibrary => (
                "symbols from libraries that nothing names as dependencies",
                "link those libraries too, and declare them here with -l or --shared",
            ),
            Kind::DeviceLink => (
                "symbols that only a CUDA device link defines",
                "link with nvcc, or add the object that `nvcc -dlink` makes; \
                 in CMake, set CUDA_RESOLVE_DEVICE_SYMBOLS",
            ),
            Kind::StringAbi => (
                "symbols that are defined only for the other std::string",
                string_abi::HINT,
            ),
            Kind::DuplicateDefinition => (
                "symbols that two members of one link define",
                "remove one definition, or make it static or inline",
            ),
            Kind::ThreadLocalMismatch => (
                "symbols that are thread-local in one file and not in another",
                "declare each in one header, and include that everywhere",
            ),
            Kind::NotPositionIndependent if request.pic => (
                "members that cannot go into a shared library",
                "compile them with -fPIC",
            ),
            Kind::NotPositionIndependent => (
                "members that cannot go into a position-independent program",
                "compile them with -fPIC, or link with -no-pie",
            ),
            Kind::BadIndex => (
                "archives whose index leaves out members, which GNU ld then cannot find",
                "run ranlib on them, or for LTO objects gcc-ranlib or llvm-ranlib",
            ),
            Kind::LibraryNotFound => (
                "libraries that are named and that no folder has",
                "install or ship them, name their folder with -L, or stop naming them",
            ),
            Kind::LinkOrder => (
                "archives that are listed before one that needs them",
                "list each archive before those that it needs, as the link line does",
            ),
            Kind::StaticOnly => (
                "symbols that a dependency has in its archive and not in its shared library",
                "link the archive of that dependency too, as the link line does",
            ),
            Kind::NotAnObject => (
                "members that are not objects, which the linker does not look into",
                "to merge archives, use an `ar -M` script with ADDLIB",
            ),
            _ => (
                "symbols that nothing defines",
                "add the objects that define them, or name their library with -l and -L",
            ),
        };
        let mut finding = Finding::fault(kind, summary, hint, tally.items)?;
        let is_warning = match kind {
            Kind::LinkOrder => !request.published,
            // `-l` and `-static` may stand for an archive. The twin's own dependencies may not.
            Kind::StaticOnly => !self.resolved.loaded.iter().any(|supplier| {
                let supplier = &self.resolved.suppliers[*supplier];
                supplier.reserve
                    && !self.resolved.fully_static
                    && matches!(supplier.standing, Standing::Given | Standing::Needed)
            }),
            other => matches!(other, Kind::NotAnObject | Kind::SiblingLibrary),
        };
        if is_warning {
            finding.severity = Severity::Warning;
        } else {
            finding.breaks = self.broken_by(tally.members);
        }
        finding.cause = self.cause(kind, &finding.items);
        Some(finding)
    }

    fn cause(&self, kind: Kind, items: &[Item]) -> Option<String> {
        let resolved = self.resolved;
        match kind {
            Kind::SubLibrary => Some(
                "the library is built in parts that were not merged; a shared library records \
                 the parts that it needs, and an archive cannot"
                    .into(),
            ),
            Kind::UndefinedSymbol if !resolved.twins.is_empty() => {
                let twins = resolved.twins.iter().flat_map(|twin| &twin.shared);
                let imports: foldhash::HashSet<_> =
                    twins.flat_map(|t| t.imports()).map(|i| i.name).collect();
                let imported = items
                    .iter()
                    .filter(|item| imports.contains(item.name.raw()))
                    .count();
                let unloadable = Vec::from_iter(resolved.unloadable.iter().cloned()).join(", ");
                Some(match imported {
                    0 => "the shared library does not import them: it has objects that the archives lack".into(),
                    _ if !unloadable.is_empty() => format!("the shared library needs {unloadable}, which this machine lacks"),
                    all if all == items.len() => "the shared library leaves them to the program too".into(),
                    _ => return None,
                })
            }
            _ => None,
        }
    }

    /// The public symbols of these members, and of all members that need them.
    fn broken_by(&self, mut members: Vec<usize>) -> Vec<Name> {
        if members.is_empty() {
            return Vec::new();
        }
        let link = &self.resolved.link;
        let mut users = vec![Vec::new(); link.members.len()];
        for (index, member) in link.taken() {
            for definer in member.needs().filter_map(|(id, _)| link.slot(id).definer()) {
                users[definer].push(index);
            }
        }
        let mut broken = vec![false; link.members.len()];
        while let Some(member) = members.pop() {
            if !std::mem::replace(&mut broken[member], true) {
                members.append(&mut users[member]);
            }
        }
        let mut names = Vec::new();
        for (index, member) in link.taken().filter(|(index, _)| broken[*index]) {
            for (id, symbol) in member.definitions() {
                let slot = link.slot(id);
                // Programs have their own copies of templates, and of the compiler's helpers.
                let is_copy = symbol.role == Role::Mergeable
                    && (symbol.hidden || symbol.key.name.starts_with(b"_Z"));
                if slot.public && slot.definer() == Some(index) && !is_copy {
                    names.push(symbol.key.name);
                }
            }
        }
        names.sort_unstable();
        names.into_iter().map(Name::from).collect()
    }
}
