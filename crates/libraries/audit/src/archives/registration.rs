//! Members that do their work by being linked, and that nothing makes the linker take.

use std::collections::BTreeSet;

use super::link::{Link, Member};
use super::resolve::Resolved;
use super::toolchain;
use crate::input::object::{Role, Symbol, has_section};
use crate::{Error, Finding, Item, Kind};

/// The members that have start-up code or an entry in a table, and no other way into a program.
pub(super) fn members(resolved: &Resolved<'_>) -> Vec<usize> {
    let link = &resolved.link;
    let needs = link.taken().flat_map(|(_, member)| member.needs());
    let tables: BTreeSet<_> = needs
        .filter_map(|(_, symbol)| toolchain::bounded_section(symbol.key.name))
        .collect();
    let registers = |index: usize, member: &Member<'_>| {
        let own = || {
            let definitions = member
                .definitions()
                .map(|(id, symbol)| (link.slot(id), symbol));
            definitions.filter(|(slot, _)| slot.definer() == Some(index))
        };
        let public = || own().filter(|(slot, symbol)| slot.public && symbol.role == Role::Strong);
        // Start-up code beside a global variable may do no more than give it its value.
        let starts = || match member.definitions().find(|(_, s)| s.role == Role::Strong) {
            Some(_) => reaches_another_member(link, index),
            None => reaches_out(member),
        };
        let is_reached = || {
            link.archives[member.archive].is_object
                || own().any(|(slot, _)| slot.used)
                || public().any(|(_, symbol)| symbol.function)
        };
        let in_table = || {
            tables
                .iter()
                .any(|table| has_section(member.file.data, table))
        };
        let has_initializer = member.file.object.has_initializer;
        (has_initializer || !tables.is_empty())
            && !is_reached()
            && ((has_initializer && starts()) || in_table())
    };
    let members = resolved.audited_members().iter().enumerate();
    members
        .filter_map(|(index, member)| registers(index, member).then_some(index))
        .collect()
}

/// Whether start-up code can have an effect outside its member. Until GCC 13, every file that
/// includes `<iostream>` has start-up code that does not.
fn reaches_out(member: &Member<'_>) -> bool {
    let mut shared = member
        .symbols()
        .filter(|(_, s)| s.used && s.role != Role::Strong);
    shared.any(|(_, symbol)| {
        let name = symbol.key.name;
        !(name.starts_with(b"_ZNSt8ios_base4Init")
            || matches!(name, b"__cxa_atexit" | b"__stack_chk_fail")
            || toolchain::provides(name))
    })
}

/// Whether a member calls another, or shares the static variable of an inline function with one.
fn reaches_another_member(link: &Link<'_>, member: usize) -> bool {
    // nvcc makes every object announce its own kernels and variables to the runtime.
    let is_cuda = |name: &[u8]| {
        name.strip_prefix(b"__")
            .unwrap_or(name)
            .starts_with(b"cuda")
    };
    let counts = |symbol: &Symbol<'_>| symbol.used && !is_cuda(symbol.key.name);
    let mut used = link.members[member].symbols().filter(|(_, s)| counts(s));
    used.any(|(id, symbol)| {
        let mut others = link.definers(id).filter(|other| *other != member);
        match symbol.role {
            Role::Needed => others.any(|other| {
                let mut definitions = link.members[other].definitions();
                definitions.any(|(defined, symbol)| defined == id && symbol.function)
            }),
            _ => symbol.key.name.starts_with(b"_ZZ") && others.next().is_some(),
        }
    })
}

pub(super) fn finding(resolved: &Resolved<'_>, members: &[usize]) -> Option<Finding> {
    Finding::warning(
        Kind::SelfRegistering,
        "members that only register themselves, which a plain link leaves out",
        "link their archive between -Wl,--whole-archive and -Wl,--no-whole-archive",
        members
            .iter()
            .map(|m| Item::new(resolved.link.label(*m)))
            .collect(),
    )
}

/// Takes the whole of the archives that hold these members, if that links. Returns those archives.
pub(super) fn take_whole(
    resolved: &mut Resolved<'_>,
    members: &[usize],
) -> Result<BTreeSet<usize>, Error> {
    let mut whole: BTreeSet<_> = members
        .iter()
        .map(|m| resolved.link.members[*m].archive)
        .collect();
    if whole.is_empty() {
        return Ok(whole);
    }
    let before = (resolved.link.state.clone(), resolved.fully_static);
    for archive in &whole {
        for member in resolved.link.archives[*archive].members.clone() {
            resolved.link.take(member);
        }
    }
    resolved.settle()?;
    let has_stray = resolved.link.taken().any(|(_, m)| m.file.stray.is_some());
    if has_stray || !resolved.links() {
        resolved.link.restore(before.0);
        resolved.fully_static = before.1;
        resolved.bind();
        whole.clear();
    }
    Ok(whole)
}
