//! Carries a link through: loads the archives, and finds a library for each symbol that they leave.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use ldgpu_binary::{Architecture, Binary, ExportKind, Loader, Machine, Settings};
use object::elf;

use super::link::{Id, Link, Member};
use super::supplier::{File, Names, Shelf, Standing, Supplier};
use super::{Request, exports, toolchain};
use crate::input::archive;
use crate::input::library::{self, Linkage};
use crate::input::{Files, object::has_section};
use crate::{Error, Problem};

pub(super) struct Resolved<'a> {
    pub(super) request: &'a Request,
    pub(super) shelf: &'a Shelf,
    pub(super) files: &'a Files,
    /// Where `-l` looks.
    pub(super) folders: Vec<PathBuf>,
    pub(super) link: Link<'a>,
    /// The link's first archives, each with the first and last place at which it was given.
    pub(super) audited: Vec<(Rc<File>, usize, usize)>,
    pub(super) twins: Vec<Rc<File>>,
    /// In order of preference.
    pub(super) suppliers: Vec<Supplier>,
    /// The supplier behind each of the link's other archives.
    pub(super) loaded: Vec<usize>,
    /// The shared supplier of each name that has one.
    pub(super) bound: HashMap<Id, usize>,
    /// The names that nothing defines.
    pub(super) lacking: HashSet<Id>,
    /// The `-l` names that no folder has.
    pub(super) absent: Vec<&'a str>,
    /// The libraries that a twin loads and this machine lacks.
    pub(super) unloadable: BTreeSet<String>,
    /// Whether the C library is linked from its archive, which rules out all shared libraries.
    pub(super) fully_static: bool,
    /// The names of the libraries under audit, which must not supply themselves.
    pub(super) own: Vec<String>,
}

impl<'a> Resolved<'a> {
    pub(super) fn new(
        shelf: &'a Shelf,
        files: &'a Files,
        request: &'a Request,
    ) -> Result<Self, Error> {
        let mut this = Self {
            request,
            shelf,
            files,
            folders: [&request.folders[..], &shelf.system].concat(),
            link: Link::default(),
            audited: Vec::new(),
            twins: Vec::new(),
            suppliers: Vec::new(),
            loaded: Vec::new(),
            bound: HashMap::default(),
            lacking: HashSet::default(),
            absent: Vec::new(),
            unloadable: BTreeSet::new(),
            fully_static: false,
            own: Vec::new(),
        };
        let companions = this.open_inputs()?;
        this.offer_runtime(&["c", "gcc_s", "gcc", "gcc_eh"], Standing::Implicit)?;
        this.check_machines()?;
        this.offer_runtime(&["stdc++", "m"], Standing::Language)?;
        this.offer_declared(companions)?;
        exports::publish(&mut this);
        this.settle()?;
        while this.search() {
            this.settle()?;
        }
        Ok(this)
    }

    pub(super) fn audited_members(&self) -> &[Member<'a>] {
        let last = self.link.archives[..self.audited.len()].last();
        &self.link.members[..last.map_or(0, |archive| archive.members.end)]
    }

    /// The supplier that one of the link's archives came from. An audited one has none.
    pub(super) fn supplier_of_archive(&self, archive: usize) -> Option<usize> {
        Some(self.loaded[archive.checked_sub(self.audited.len())?])
    }

    /// The supplier that defines a name in this link.
    pub(super) fn supplier_of(&self, id: Id) -> Option<usize> {
        match self.link.slot(id).definer() {
            Some(member) => self.supplier_of_archive(self.link.members[member].archive),
            None => self.bound.get(&id).copied(),
        }
    }

    /// Whether a library's name makes it a part of one under audit, as `foo_gemm` is of `foo`.
    pub(super) fn is_part(&self, file: &File) -> bool {
        let mut rests = self
            .own
            .iter()
            .filter_map(|own| file.stem.strip_prefix(own));
        rests.any(|rest| rest.starts_with(['_', '-'])) && !file.has_package()
    }

    /// Whether the members that were taken link.
    pub(super) fn links(&self) -> bool {
        self.link.state.duplicates.is_empty()
            && !self.lacking.iter().any(|id| self.link.slot(*id).used)
            && self.storage_clashes().is_empty()
            && self.unindexed().next().is_none()
            && !(self.request.pic
                && self
                    .link
                    .taken()
                    .any(|(m, _)| self.fixed_address(m).is_some()))
    }

    /// The names that are thread-local in one file of the link and not in another.
    pub(super) fn storage_clashes(&self) -> HashSet<Id> {
        let slots = (0..).zip(&self.link.state.slots);
        let among_members = slots.filter(|(_, slot)| slot.storage == [true; 2]);
        let with_shared = self.bound.keys().copied().filter(|id| {
            let thread_local = self.shared_kind(*id) == Some(ExportKind::ThreadLocal);
            self.link.slot(*id).storage[usize::from(!thread_local)]
        });
        among_members.map(|(id, _)| id).chain(with_shared).collect()
    }

    fn shared_kind(&self, id: Id) -> Option<ExportKind> {
        let binary = self.suppliers[*self.bound.get(&id)?].file.shared.as_ref()?;
        binary.offers(str::from_utf8(self.link.key(id).name).ok()?)
    }

    /// The members that the link needs and that their archive's index does not lead to.
    pub(super) fn unindexed(&self) -> impl Iterator<Item = &Member<'a>> {
        let taken = self.link.taken().map(|(_, member)| member);
        taken.filter(|member| !member.file.indexed && member.definitions().next().is_some())
    }

    /// The relocation that keeps a member out of a position-independent file.
    pub(super) fn fixed_address(&self, member: usize) -> Option<String> {
        let member = &self.link.members[member];
        let object = &member.file.object;
        let pic = self.request.pic;
        if let Some(relocation) = object.absolute.or(object.local_exec.filter(|_| pic)) {
            return Some(relocation.to_owned());
        }
        let mut relative = member.symbols().filter(|(_, s)| s.relative && !s.hidden);
        let (_, symbol) = relative.find(|(id, _)| match pic {
            true => !self.link.slot(*id).hidden,
            false => self.shared_kind(*id) == Some(ExportKind::Function),
        })?;
        let name = crate::Name::from(symbol.key.name).readable();
        Some(format!("a PC-relative reference to {name}"))
    }

    /// Takes members and loads archives until every name has a definition or no supplier.
    pub(super) fn settle(&mut self) -> Result<(), Error> {
        loop {
            self.link.run();
            let wanted = self.bind();
            if wanted.is_empty() {
                return Ok(());
            }
            let files = wanted
                .iter()
                .map(|supplier| &self.suppliers[*supplier].file);
            self.fully_static |= files.clone().any(|file| file.stem == "c");
            self.link.load(
                self.files,
                &Vec::from_iter(files.map(|file| file.path.as_path())),
            )?;
            self.loaded.extend(wanted);
        }
    }

    /// Sorts the open names into bound and lacking, and returns the archives that have the rest.
    pub(super) fn bind(&mut self) -> BTreeSet<usize> {
        self.bound.clear();
        let mut wanted = BTreeSet::new();
        let mut open = self.names(
            self.link
                .open()
                .filter(|id| !made_by_linker(&self.link, *id)),
        );
        let mut order: Vec<_> = self.suppliers.iter().enumerate().collect();
        order.retain(|(index, _)| !self.loaded.contains(index));
        order.sort_by_key(|(_, supplier)| supplier.reserve);
        for (index, supplier) in order {
            let is_shared = supplier.file.shared.is_some();
            let suits = |id: &Id| match self.link.slot(*id) {
                slot if is_shared => !slot.hidden && !self.fully_static,
                slot => slot.used || !supplier.reserve,
            };
            // An archive's index is read only if it could matter.
            if !open.values().any(|(_, id)| suits(id)) {
                continue;
            }
            for id in supplier.file.among(&open).into_iter().filter(suits) {
                open.remove(&self.link.key(id).hash);
                if is_shared {
                    self.bound.insert(id, index);
                } else {
                    wanted.insert(index);
                }
            }
        }
        self.lacking = open.values().map(|(_, id)| *id).collect();
        wanted
    }

    pub(super) fn names(&self, ids: impl Iterator<Item = Id>) -> Names<'a> {
        let entries = ids.map(|id| (self.link.key(id), id));
        entries.map(|entry| (entry.0.hash, entry)).collect()
    }

    /// Reads the archives and opens the twins. Returns the other libraries among them.
    fn open_inputs(&mut self) -> Result<Vec<(Rc<File>, Standing)>, Error> {
        let mut companions = Vec::new();
        for (place, path) in self.request.archives.iter().enumerate() {
            let files = self.shelf.open(path, &self.folders)?;
            let stem = library::stem(path).to_owned();
            if files.first().is_none_or(|file| file.shared.is_none()) {
                self.own.push(stem);
            } else if place == 0 || self.own.contains(&stem) {
                return Err(misplaced(path, "a program or shared library", "an archive"));
            }
            for file in files {
                if file.shared.is_some() {
                    companions.push((file, Standing::Given));
                } else if let Some(known) = self.audited.iter_mut().find(|a| a.0.is(&file)) {
                    known.2 = place;
                } else {
                    self.audited.push((file, place, place));
                }
            }
        }
        let paths = self.audited.iter().map(|(file, ..)| file.path.as_path());
        self.link.load(self.files, &Vec::from_iter(paths))?;
        for path in &self.request.shared {
            let mut files = self.shelf.open(path, &self.folders)?;
            let twin = files.iter().position(|file| file.shared.is_some());
            let twin = twin.ok_or_else(|| misplaced(path, "an archive", "a shared library"))?;
            self.twins.push(files.remove(twin));
            companions.extend(files.into_iter().map(|file| (file, Standing::Needed)));
        }
        let twins = self.twins.iter().map(|twin| twin.stem.clone());
        self.own.extend(twins);
        self.fully_static = self.own.iter().any(|own| own == "c");
        Ok(companions)
    }

    /// All members and twins must be for one processor, and the toolchain must be too.
    fn check_machines(&self) -> Result<(), Error> {
        let members = self.link.members.iter().filter_map(|member| {
            let path =
                || archive::member_path(&self.link.archives[member.archive].path, member.file.name);
            let (number, wide) = member.file.object.machine?;
            // CUDA's device objects lie among the host's, and are for another linker.
            (number != elf::EM_CUDA).then(|| (machine(number, wide), path))
        });
        let mut first: Option<(Machine, String)> = None;
        let mut check = |machine, path: &dyn Fn() -> String| match first
            .get_or_insert_with(|| (machine, path()))
        {
            (expected, _) if *expected == machine => Ok(()),
            (_, other) => Err(Problem::OtherMachine(other.clone()).at(path().as_ref())),
        };
        for (machine, path) in members {
            check(machine, &path)?;
        }
        for twin in self.twins.iter().filter_map(|twin| twin.shared.as_ref()) {
            check(twin.machine(), &|| twin.path().display().to_string())?;
        }
        let mut runtime = self.suppliers.iter().filter_map(|s| s.file.shared.as_ref());
        match first {
            Some((machine, path)) if !runtime.any(|library| library.machine() == machine) => {
                let reason =
                    format!("it is for {machine}, and the compiler has no C library for that");
                Err(Problem::Toolchain(reason).at(path.as_ref()))
            }
            _ => Ok(()),
        }
    }

    fn offer_runtime(&mut self, names: &[&str], standing: Standing) -> Result<(), Error> {
        for name in names {
            let linkages = [Linkage::Shared, Linkage::Static];
            let Some(path) = library::find(name, &self.shelf.system, &linkages) else {
                continue;
            };
            for file in self.shelf.open(&path, &self.folders)? {
                if !self.own.iter().any(|own| own == name) {
                    self.offer(file, standing);
                }
            }
        }
        Ok(())
    }

    fn offer_declared(&mut self, companions: Vec<(Rc<File>, Standing)>) -> Result<(), Error> {
        for (file, _) in companions
            .iter()
            .filter(|(_, standing)| *standing == Standing::Given)
        {
            self.offer(file.clone(), Standing::Given);
        }
        for name in &self.request.libraries {
            match library::find(name, &self.folders, &[Linkage::Shared, Linkage::Static]) {
                Some(path) => {
                    for file in self.shelf.open(&path, &self.folders)? {
                        self.offer(file, Standing::Named);
                    }
                }
                None => self.absent.push(name),
            }
        }
        for (file, standing) in companions {
            self.offer(file, standing);
        }
        let standing = match self.request.published {
            true => Standing::Found,
            false => Standing::Needed,
        };
        for twin in self.twins.clone().iter().flat_map(|twin| &twin.shared) {
            let resolution = self
                .loader(twin)
                .resolve_in(twin.clone(), &Default::default());
            let missing = resolution.missing.into_iter().map(|missing| missing.name);
            self.unloadable.extend(missing);
            for object in &resolution.objects[1..] {
                for file in self.shelf.open(object.binary.path(), &self.folders)? {
                    self.offer(file, standing);
                }
            }
        }
        Ok(())
    }

    /// The loader of a program that was told where the libraries of this build are.
    fn loader(&self, twin: &Binary) -> Loader {
        let own = twin
            .path()
            .parent()
            .filter(|folder| *folder != Path::new(""));
        let own = own.unwrap_or(Path::new(".")).to_owned();
        let inherited = env::var_os("LD_LIBRARY_PATH");
        let inherited = inherited.iter().flat_map(env::split_paths);
        let folders = self
            .request
            .folders
            .iter()
            .cloned()
            .chain([own])
            .chain(inherited);
        Loader::new(Settings {
            library_path: env::join_paths(folders).unwrap_or_default(),
            ..Settings::clean()
        })
    }

    /// Adds a supplier, and with a shared one its archive. The system's libraries stay shared.
    pub(super) fn offer(&mut self, file: Rc<File>, standing: Standing) {
        let in_runtime = |supplier: &Supplier| {
            matches!(supplier.standing, Standing::Implicit | Standing::Language)
                && supplier.file.stem == file.stem
        };
        if self.is_known(&file) || self.suppliers.iter().any(in_runtime) {
            return;
        }
        let twin = (file.shared.as_ref()).and_then(|_| library::twin(&file.path, Linkage::Static));
        let archives = twin.and_then(|path| self.shelf.open(&path, &self.folders).ok());
        let reserve = standing == Standing::Given || !self.prefers_archive(&file);
        for archive in archives.into_iter().flatten() {
            if archive.shared.is_none() && !self.is_known(&archive) {
                self.suppliers.push(Supplier {
                    file: archive,
                    standing,
                    reserve,
                });
            }
        }
        self.suppliers.push(Supplier {
            file,
            standing,
            reserve: false,
        });
    }

    pub(super) fn prefers_archive(&self, file: &File) -> bool {
        self.is_part(file) || !self.shelf.is_system(file)
    }

    pub(super) fn is_known(&self, file: &File) -> bool {
        let audited = self.audited.iter().map(|audited| &audited.0);
        let suppliers = self.suppliers.iter().map(|supplier| &supplier.file);
        self.own.contains(&file.stem)
            || (audited.chain(&self.twins).chain(suppliers)).any(|known| known.is(file))
    }
}

fn made_by_linker(link: &Link<'_>, id: Id) -> bool {
    let name = link.key(id).name;
    let exists = |section| link.taken().any(|(_, m)| has_section(m.file.data, section));
    toolchain::provides(name) || toolchain::bounded_section(name).is_some_and(exists)
}

fn misplaced(path: &Path, found: &'static str, expected: &'static str) -> Error {
    Problem::Misplaced { found, expected }.at(path)
}

fn machine(number: elf::Machine, wide: bool) -> Machine {
    Machine {
        format: ldgpu_binary::Format::Elf,
        architecture: match number {
            elf::EM_X86_64 => Architecture::X86_64,
            elf::EM_386 => Architecture::X86,
            elf::EM_AARCH64 => Architecture::Aarch64,
            elf::EM_ARM => Architecture::Arm,
            other => Architecture::Other(other.0),
        },
        wide,
    }
}
