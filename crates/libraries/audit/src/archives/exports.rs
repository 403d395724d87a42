//! The interface that the archives must offer, and why some of it is lacking.

use std::collections::BTreeMap;

use super::resolve::Resolved;
use super::supplier::Standing;
use super::{string_abi, toolchain};
use crate::input::{Key, object};
use crate::{Finding, Item, Kind};

/// Forces the twins' exports into the link, or without a twin all that the archives define.
pub(super) fn publish(resolved: &mut Resolved<'_>) {
    if resolved.twins.is_empty() {
        let members = resolved.audited_members().iter();
        let ids: Vec<_> = members
            .flat_map(|m| m.definitions().map(|(id, _)| id))
            .collect();
        ids.into_iter().for_each(|id| resolved.link.publish(id));
    }
    for twin in resolved.twins.iter().flat_map(|twin| &twin.shared) {
        for export in resolved.files.keep(twin.clone()).exports() {
            let name = export.name.as_bytes();
            let made = toolchain::provides(name) || toolchain::bounded_section(name).is_some();
            if !export.default || made {
                continue;
            }
            // A program makes its own copy of a template or an inline function, and has no claim
            // to what a library marks as private.
            let optional = (export.weak && name.starts_with(b"_Z"))
                || export.version.is_some_and(|v| v.contains("PRIVATE"));
            let id = resolved.link.id(Key::new(name));
            if !optional || resolved.link.definers(id).next().is_some() {
                resolved.link.publish(id);
            }
        }
    }
}

pub(super) fn missing(resolved: &Resolved<'_>) -> Vec<Finding> {
    let link = &resolved.link;
    let (mut nowhere, mut in_siblings, mut in_dependencies) = (Vec::new(), Vec::new(), Vec::new());
    for id in (0..)
        .zip(&link.state.slots)
        .filter_map(|(id, s)| s.public.then_some(id))
    {
        let item = || Item::new(link.key(id).name);
        match resolved.supplier_of(id).map(|s| &resolved.suppliers[s]) {
            Some(supplier) => {
                let undeclared = supplier.standing == Standing::Found
                    || (supplier.standing == Standing::Needed && resolved.is_part(&supplier.file));
                let list = if undeclared {
                    &mut in_siblings
                } else {
                    &mut in_dependencies
                };
                list.push(item().found_in(supplier.file.path.display().to_string()));
            }
            None if resolved.lacking.contains(&id) => nowhere.push(id),
            None => {}
        }
    }
    let others = string_abi::counterparts(resolved, &nowhere);
    let (mut other_abi, mut lacking) = (Vec::new(), Vec::new());
    for id in nowhere {
        let item = Item::new(link.key(id).name);
        match others.get(&id) {
            Some(counterpart) => other_abi.push(counterpart.describe(item)),
            None => lacking.push(item),
        }
    }
    let findings = [
        Finding::fault(
            Kind::MissingExport,
            "exports of the shared library that the archives lack",
            "build both from the same objects, or accept the difference in a baseline",
            lacking,
        )
        .map(|finding| finding.because(left_out(resolved))),
        Finding::fault(
            Kind::MissingExport,
            "exports of the shared library that only other libraries have",
            "merge those into the archive, or name them in its pkg-config and CMake files",
            in_siblings,
        )
        .map(|finding| {
            finding.because("the shared library contains its parts, and the archive does not")
        }),
        Finding::fault(
            Kind::StringAbi,
            "exports that the archives define only for the other std::string",
            string_abi::HINT,
            other_abi,
        ),
        Finding::warning(
            Kind::MissingExport,
            "exports of the shared library that a static link takes from a dependency",
            "check that the dependency's definition does the same",
            in_dependencies,
        ),
    ];
    findings.into_iter().flatten().collect()
}

/// An unstripped twin names its source files, which shows the objects that the archives lack.
fn left_out(resolved: &Resolved<'_>) -> String {
    let mut counts = BTreeMap::<&[u8], (usize, usize)>::new();
    for twin in resolved
        .twins
        .iter()
        .flat_map(|twin| resolved.files.map(&twin.path))
    {
        for source in object::sources(twin) {
            counts.entry(source).or_default().0 += 1;
        }
    }
    let sources = resolved.link.members.iter().map(|m| m.file.object.source);
    let mut named = false;
    for source in sources.filter(|source| !source.is_empty()) {
        named = true;
        counts.entry(source).or_default().1 += 1;
    }
    counts.retain(|source, (shared, archived)| {
        named && shared > archived && !source.is_empty() && *source != b"crtstuff.c"
    });
    let list = |replaced: bool| {
        let sources = counts
            .iter()
            .filter(|(_, (_, archived))| (*archived > 0) == replaced);
        let names: Vec<_> = sources
            .map(|(source, _)| String::from_utf8_lossy(source))
            .collect();
        let more = if names.len() > 8 { ", …" } else { "" };
        (!names.is_empty()).then(|| names[..names.len().min(8)].join(", ") + more)
    };
    let causes = [
        list(false).map(|names| format!("objects were left out of the archive: {names}")),
        list(true).map(|names| {
            format!("a member was lost to another of the same name, as `ar r` does it: {names}")
        }),
    ];
    match Vec::from_iter(causes.into_iter().flatten()).join("; ") {
        none if none.is_empty() => "objects were left out, or built with other options".into(),
        causes => causes,
    }
}
