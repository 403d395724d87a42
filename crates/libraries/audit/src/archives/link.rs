//! Which members a link takes, by the rule of GNU ld: an archive is gone through again and again,
//! and a member is taken when it defines a symbol that is needed and undefined at that moment.
//!
//! The archives count as one group. Their order, and shared libraries, are left to the callers.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hashbrown::HashTable;

use crate::Error;
use crate::input::archive::{self, Archive};
use crate::input::object::{Role, Symbol};
use crate::input::{Files, Key};

/// The index of a name. Members and archives are known by their indices too.
pub(super) type Id = u32;

#[derive(Default)]
pub(super) struct Link<'a> {
    pub(super) archives: Vec<Loaded>,
    pub(super) members: Vec<Member<'a>>,
    pub(super) state: State,
    names: Vec<Key<'a>>,
    /// By the hash of the name.
    ids: HashTable<(u64, Id)>,
    /// For each name, the start of its list in `definitions`.
    first_definition: Vec<Option<u32>>,
    /// A member, and the next entry for the same name.
    definitions: Vec<(u32, Option<u32>)>,
}

pub(super) struct Loaded {
    pub(super) path: PathBuf,
    pub(super) members: Range<usize>,
    pub(super) is_object: bool,
}

pub(super) struct Member<'a> {
    pub(super) file: archive::Member<'a>,
    pub(super) archive: usize,
    /// The name of each of its symbols.
    ids: Vec<Id>,
}

/// How far a link has come.
#[derive(Clone, Default)]
pub(super) struct State {
    /// By name.
    pub(super) slots: Vec<Slot>,
    /// By member.
    pub(super) taken: Vec<bool>,
    /// A name, the member that defined it and the one that defined it again.
    pub(super) duplicates: Vec<(Id, usize, usize)>,
    /// The members that are worth a look, and the names that each was wanted for.
    pending: BTreeSet<usize>,
    wanted_for: Vec<Vec<Id>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    definer: Option<u32>,
    strong: bool,
    needed: bool,
    /// Whether a member that was taken fails to link without it.
    pub(super) used: bool,
    /// Whether a member that was taken keeps it within the file being linked.
    pub(super) hidden: bool,
    /// Whether members that were taken have it as an ordinary symbol, and as a thread-local one.
    pub(super) storage: [bool; 2],
    /// Whether it is part of the library's interface.
    pub(super) public: bool,
}

impl Slot {
    pub(super) fn definer(self) -> Option<usize> {
        self.definer.map(|member| member as usize)
    }
}

impl<'a> Member<'a> {
    pub(super) fn symbols(&self) -> impl Iterator<Item = (Id, &Symbol<'a>)> {
        self.ids.iter().copied().zip(&self.file.object.symbols)
    }

    /// The symbols that it does not link without.
    pub(super) fn needs(&self) -> impl Iterator<Item = (Id, &Symbol<'a>)> {
        self.symbols()
            .filter(|(_, symbol)| symbol.role == Role::Needed && symbol.used)
    }

    pub(super) fn definitions(&self) -> impl Iterator<Item = (Id, &Symbol<'a>)> {
        self.symbols().filter(|(_, symbol)| symbol.is_defined())
    }
}

impl<'a> Link<'a> {
    /// Adds archives in order. Each is read while the one before it is entered into the tables.
    pub(super) fn load(&mut self, files: &'a Files, paths: &[&Path]) -> Result<(), Error> {
        rayon::scope(|_| {
            let mut previous = None;
            for path in paths.iter().map(Some).chain([None]) {
                let add = || previous.take().map(|archive| self.add(archive));
                let read = || path.map(|path| Archive::read(files, path));
                let (_, next) = rayon::join(add, read);
                previous = next.transpose()?;
            }
            Ok(())
        })
    }

    fn add(&mut self, archive: Archive<'a>) {
        let start = self.members.len();
        for file in archive.members {
            let member = self.members.len();
            self.state.taken.push(false);
            self.state.wanted_for.push(Vec::new());
            let mut ids = Vec::with_capacity(file.object.symbols.len());
            for symbol in &file.object.symbols {
                let id = self.id(symbol.key);
                ids.push(id);
                if symbol.is_defined() {
                    let entry = narrow(self.definitions.len());
                    let next = self.first_definition[id as usize].replace(entry);
                    self.definitions.push((narrow(member), next));
                    if self.slot(id).needed {
                        self.state.want(member, id);
                    }
                }
            }
            self.members.push(Member {
                file,
                archive: self.archives.len(),
                ids,
            });
        }
        self.archives.push(Loaded {
            path: archive.path,
            members: start..self.members.len(),
            is_object: archive.is_object,
        });
        if archive.is_object {
            self.take(start);
        }
    }

    pub(super) fn id(&mut self, key: Key<'a>) -> Id {
        let entry = self
            .ids
            .entry(key.hash, |(hash, _)| *hash == key.hash, |(hash, _)| *hash);
        let add = || {
            self.names.push(key);
            self.first_definition.push(None);
            self.state.slots.push(Slot::default());
            (key.hash, narrow(self.names.len() - 1))
        };
        entry.or_insert_with(add).get().1
    }

    pub(super) fn key(&self, id: Id) -> Key<'a> {
        self.names[id as usize]
    }

    pub(super) fn slot(&self, id: Id) -> Slot {
        self.state.slots[id as usize]
    }

    /// Every member that defines a name, taken or not, the last first.
    pub(super) fn definers(&self, id: Id) -> impl Iterator<Item = usize> {
        let entry = |index: Option<u32>| Some(self.definitions[index? as usize]);
        let first = entry(self.first_definition[id as usize]);
        std::iter::successors(first, move |(_, next)| entry(*next)).map(|(m, _)| m as usize)
    }

    /// Forces a name into the link, as `-u` does.
    pub(super) fn publish(&mut self, id: Id) {
        self.state.slots[id as usize].public = true;
        self.need(id);
    }

    /// Takes members until none is wanted.
    pub(super) fn run(&mut self) {
        let mut at = 0;
        while let Some(member) = self.next_pending(at) {
            self.state.pending.remove(&member);
            let wanted_for = std::mem::take(&mut self.state.wanted_for[member]);
            if wanted_for.iter().any(|id| self.slot(*id).definer.is_none()) {
                self.take(member);
            }
            at = member;
        }
    }

    /// Takes a member, wanted or not.
    pub(super) fn take(&mut self, member: usize) {
        if std::mem::replace(&mut self.state.taken[member], true) {
            return;
        }
        for index in 0..self.members[member].ids.len() {
            let id = self.members[member].ids[index];
            let symbol = &self.members[member].file.object.symbols[index];
            let slot = &mut self.state.slots[id as usize];
            slot.hidden |= symbol.hidden;
            if let Some(thread_local) = symbol.thread_local {
                slot.storage[usize::from(thread_local)] = true;
            }
            match (symbol.role, slot.definer()) {
                (Role::Strong, Some(first)) if slot.strong && first != member => {
                    self.state.duplicates.push((id, first, member));
                }
                (Role::Strong, _) | (Role::Mergeable, None) => {
                    slot.definer = Some(narrow(member));
                    slot.strong = symbol.role == Role::Strong;
                }
                (Role::Needed, _) => {
                    slot.used |= symbol.used;
                    self.need(id);
                }
                (Role::Mergeable | Role::Optional, _) => {}
            }
        }
    }

    /// Goes back to an earlier state. Archives that were added since stay, with nothing taken.
    pub(super) fn restore(&mut self, state: State) {
        self.state = state;
        self.state.slots.resize(self.names.len(), Slot::default());
        self.state.taken.resize(self.members.len(), false);
        self.state.wanted_for.resize(self.members.len(), Vec::new());
    }

    /// The names that are public or used, and that no member defines.
    pub(super) fn open(&self) -> impl Iterator<Item = Id> {
        let slots = (0..).zip(&self.state.slots);
        slots.filter_map(|(id, s)| (s.definer.is_none() && (s.used || s.public)).then_some(id))
    }

    pub(super) fn taken(&self) -> impl Iterator<Item = (usize, &Member<'a>)> {
        let members = self.members.iter().enumerate();
        members.filter(|(index, _)| self.state.taken[*index])
    }

    /// `archive(member)`, without the archive's folder.
    pub(super) fn label(&self, member: usize) -> String {
        let member = &self.members[member];
        let name = self.archives[member.archive].path.file_name();
        archive::member_path(name.unwrap_or_default().as_ref(), member.file.name)
    }

    fn need(&mut self, id: Id) {
        let slot = &mut self.state.slots[id as usize];
        if std::mem::replace(&mut slot.needed, true) || slot.definer.is_some() {
            return;
        }
        let mut next = self.first_definition[id as usize];
        while let Some(entry) = next {
            let member;
            (member, next) = self.definitions[entry as usize];
            self.state.want(member as usize, id);
        }
    }

    /// The rest of the archive, then its start again, then the later archives, then the earlier.
    fn next_pending(&self, at: usize) -> Option<usize> {
        let own = &self.archives[self.members.get(at)?.archive].members;
        let pending = &self.state.pending;
        (pending.range(at..own.end).next())
            .or_else(|| pending.range(own.start..).next())
            .or_else(|| pending.first())
            .copied()
    }
}

impl State {
    fn want(&mut self, member: usize, id: Id) {
        if self.wanted_for[member].is_empty() {
            self.pending.insert(member);
        }
        self.wanted_for[member].push(id);
    }
}

/// Indices are stored in 32 bits, which keeps the tables in the processor's cache.
fn narrow(index: usize) -> u32 {
    u32::try_from(index).expect("memory runs out before 2^32 symbols are read")
}
