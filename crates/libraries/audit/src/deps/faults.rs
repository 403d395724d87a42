//! Why a file would not load, and which file further along the search would have done.

use std::collections::BTreeSet;

use ldgpu_binary::{Binary, Candidate, Missing, Origin};

use super::collect::Collection;
use super::{Load, gpu};
use crate::{Finding, Item, Kind};

pub(super) fn find(
    load: &Load<'_>,
    collection: &Collection,
    shadowed: &[Vec<Candidate>],
) -> Vec<Finding> {
    let resolution = &load.resolution;
    let path = |object: usize| collection.show(resolution.objects[object].binary.path());
    let versions = resolution.missing_versions();
    let versions = versions.iter().map(|missing| {
        let item = Item::new(missing.version.to_owned()).needed_by(load.name(missing.object));
        item.detail(format!("not in {}", path(missing.library)))
    });
    // While a library is missing, an import that is not tied to another may well be its.
    let (mut undefined, mut mismatched) = (Vec::new(), BTreeSet::new());
    for import in load.lacking() {
        let library = import
            .library
            .as_ref()
            .and_then(|name| resolution.provider(name));
        if library.is_some() || resolution.missing.is_empty() {
            undefined.push(load.item(import));
            mismatched.extend(library.map(path));
        }
    }
    let undefined = Finding::fault(
        Kind::UndefinedSymbol,
        "imports that no loaded library defines",
        match mismatched.is_empty() {
            true => {
                "link the library that defines them; if the program that opens this file does, accept them in a baseline"
            }
            false => {
                "install the release of that library which the file was built against, or a later one"
            }
        },
        undefined,
    );
    let undefined = undefined.map(|finding| match Vec::from_iter(mismatched).join(", ") {
        none if none.is_empty() => finding,
        files => finding.because(format!(
            "they are expected in {files}, which is of another release"
        )),
    });
    let missing = resolution
        .missing
        .iter()
        .map(|m| not_found(load, collection, m));
    let (needed, older) = shadows(load, collection, shadowed);
    const SHADOW_HINT: &str = "remove the first file, or take its folder out of the search";
    let findings = [
        Finding::fault(
            Kind::LibraryNotFound,
            "libraries that would not load",
            "install them, or lead the loader to them with a RUNPATH or LD_LIBRARY_PATH; \
             audit a wheel together with those that it depends on",
            missing.collect(),
        ),
        Finding::fault(
            Kind::MissingVersion,
            "symbol versions that the loaded library lacks",
            "install a later release of that library, or build against an earlier one",
            versions.collect(),
        ),
        undefined,
        Finding::fault(
            Kind::Shadowed,
            "libraries of which a file that fails hides one that works",
            SHADOW_HINT,
            needed,
        ),
        Finding::warning(
            Kind::Shadowed,
            "libraries of which LD_LIBRARY_PATH hides a more complete file",
            SHADOW_HINT,
            older,
        ),
    ];
    findings.into_iter().flatten().collect()
}

fn not_found(load: &Load<'_>, collection: &Collection, missing: &Missing) -> Item {
    let item = Item::new(missing.name.clone()).needed_by(load.name(missing.needed_by));
    let mut unusable = missing.blocked_by.iter().chain(&missing.passed);
    if let Some((path, error)) = unusable.find_map(|c| Some((&c.path, c.binary.as_ref().err()?))) {
        return item.detail(format!("{}: {error}", collection.show(path)));
    }
    match collection.named(&missing.name) {
        Some(subject) => {
            let path = collection.show(subject.binary.path());
            item.detail(format!("the search does not lead to {path}"))
        }
        None => item,
    }
}

/// The libraries whose first file fails where a later one works, and those where it only has less.
fn shadows(
    load: &Load<'_>,
    collection: &Collection,
    shadowed: &[Vec<Candidate>],
) -> (Vec<Item>, Vec<Item>) {
    let resolution = &load.resolution;
    let item = |name: &str, first: &std::path::Path, origin: Origin, later: &Candidate| {
        let (first, hidden) = (collection.show(first), collection.show(&later.path));
        Item::new(name.to_owned()).detail(format!(
            "{first} ({origin}) hides {hidden} ({})",
            later.origin
        ))
    };
    let versions = resolution.missing_versions();
    let (mut needed, mut older) = (Vec::new(), Vec::new());
    for (index, (object, later)) in resolution.objects.iter().zip(shadowed).enumerate() {
        let works = |other: &Binary| {
            let mut versions = versions.iter().filter(|missing| missing.library == index);
            let has_version = |version| other.defined_versions().any(|defined| defined == version);
            (gpu::is_stub(&object.binary) && !gpu::is_stub(other))
                || versions.any(|missing| has_version(missing.version))
                || load
                    .lacking()
                    .any(|import| other.defines(&import.name, import.version.as_deref()))
        };
        let has_more = |other: &Binary| {
            let exports = object.binary.exports();
            exports.len() < other.exports().len()
                && exports
                    .iter()
                    .all(|export| other.defines(export.name, export.version))
                && !gpu::is_stub(other)
        };
        let first = |test: &dyn Fn(&Binary) -> bool| {
            let later = later.iter().find(|c| c.binary.as_deref().is_ok_and(test))?;
            Some(item(
                &object.name,
                object.binary.path(),
                object.origin,
                later,
            ))
        };
        match first(&works) {
            Some(item) => needed.push(item),
            None if object.origin == Origin::LibraryPath => older.extend(first(&has_more)),
            None => {}
        }
    }
    for missing in &resolution.missing {
        if let Some(damaged) = &missing.blocked_by {
            let requesters = resolution.requesters(missing.needed_by);
            let all =
                load.loader
                    .candidates(&missing.name, load.subject.binary.machine(), &requesters);
            let later = all.iter().find(|candidate| candidate.binary.is_ok());
            needed.extend(
                later.map(|later| item(&missing.name, &damaged.path, damaged.origin, later)),
            );
        }
    }
    (needed, older)
}
