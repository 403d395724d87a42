//! Members that do their work by being linked, and that nothing makes the linker take.

use std::collections::BTreeSet;

use super::link::Member;
use super::resolve::Resolved;
use super::toolchain;
use crate::input::object::{Role, has_section};
use crate::{Error, Finding, Item, Kind};

/// The members that have start-up code or an entry in a table, and no other way into a program.
pub(super) fn members(resolved: &Resolved<'_>) -> Vec<usize> {
    let link = &resolved.link;
    let needs = link.taken().flat_map(|(_, member)| member.needs());
    let tables: BTreeSet<_> = needs
        .filter_map(|(_, symbol)| toolchain::bounded_section(symbol.key.name))
        .collect();
    let registers = |index: usize, member: &Member<'_>| {
        let acts = (member.file.object.has_initializer && reaches_out(member))
            || tables
                .iter()
                .any(|table| has_section(member.file.data, table));
        let reached = || {
            member.definitions().any(|(id, symbol)| {
                let slot = link.slot(id);
                let is_way_in =
                    slot.used || (slot.public && symbol.function && symbol.role == Role::Strong);
                slot.definer() == Some(index) && is_way_in
            })
        };
        acts && !link.archives[member.archive].is_object && !reached()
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
