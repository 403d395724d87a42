//! Puts the libraries of a link in an order that works, and spells them as a compiler's arguments.

use std::collections::BTreeSet;
use std::path::Path;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::resolve::Resolved;
use super::supplier::{File, Standing};
use crate::input::library::{self, Linkage};

pub(super) struct Layout {
    /// Pairs of archives, of which the first needs the second.
    pub(super) needs: BTreeSet<(usize, usize)>,
}

impl Layout {
    pub(super) fn new(resolved: &Resolved<'_>) -> Self {
        let link = &resolved.link;
        let archive_of = |member: usize| link.members[member].archive;
        let mut needs = BTreeSet::new();
        for (_, member) in link.taken() {
            let own = member.archive;
            for (id, _) in member.needs() {
                if let Some(other) = link.slot(id).definer().map(archive_of)
                    && other != own
                    && !link.archives[other].is_object
                    && !needs.contains(&(own, other))
                    && !link.definers(id).any(|definer| archive_of(definer) == own)
                {
                    needs.insert((own, other));
                }
            }
        }
        Self { needs }
    }

    pub(super) fn arguments(
        &self,
        resolved: &Resolved<'_>,
        whole: &BTreeSet<usize>,
    ) -> Vec<String> {
        let link = &resolved.link;
        let mut line = Vec::new();
        if resolved.fully_static {
            line.push("-static".into());
        } else if link
            .taken()
            .any(|(m, _)| resolved.fixed_address(m).is_some())
        {
            line.push("-no-pie".into());
        }
        let is_listed = |archive: &usize| {
            resolved
                .supplier_of_archive(*archive)
                .is_none_or(|supplier| {
                    let mut members = link.archives[*archive].members.clone();
                    resolved.suppliers[supplier].standing != Standing::Implicit
                        && members.any(|member| link.state.taken[member])
                })
        };
        for mut group in self.groups(link.archives.len()) {
            group.retain(is_listed);
            let cyclic = group.len() > 1;
            line.extend(cyclic.then(|| "-Wl,--start-group".into()));
            for archive in group {
                let is_whole = whole.contains(&archive);
                line.extend(is_whole.then(|| "-Wl,--whole-archive".into()));
                line.push(operand(&link.archives[archive].path));
                line.extend(is_whole.then(|| "-Wl,--no-whole-archive".into()));
            }
            line.extend(cyclic.then(|| "-Wl,--end-group".into()));
        }
        let mut shared = Vec::from_iter(BTreeSet::from_iter(resolved.bound.values().copied()));
        shared.retain(|supplier| resolved.suppliers[*supplier].standing != Standing::Implicit);
        shared.sort_by_key(|supplier| resolved.suppliers[*supplier].standing == Standing::Language);
        let mut folders = BTreeSet::new();
        for file in shared
            .iter()
            .map(|supplier| &resolved.suppliers[*supplier].file)
        {
            line.push(shared_operand(resolved, file));
            if !resolved.shelf.is_system(file) {
                folders.insert(file.folder().display().to_string());
            }
        }
        for folder in folders {
            // `-Wl,` would split the path at a comma.
            match folder.contains(',') {
                true => line.extend(["-Xlinker".into(), format!("-rpath={folder}")]),
                false => line.push(format!("-Wl,-rpath,{folder}")),
            }
        }
        line
    }

    /// The archives in link order, with those that need each other together.
    fn groups(&self, count: usize) -> Vec<Vec<usize>> {
        if self.needs.iter().all(|(first, second)| first < second) {
            return (0..count).map(|archive| vec![archive]).collect();
        }
        let mut graph = DiGraph::<(), (), usize>::default();
        (0..count).for_each(|_| _ = graph.add_node(()));
        graph.extend_with_edges(&self.needs);
        let sorted = |group: Vec<NodeIndex<usize>>| {
            Vec::from_iter(BTreeSet::from_iter(group.into_iter().map(NodeIndex::index)))
        };
        kosaraju_scc(&graph).into_iter().rev().map(sorted).collect()
    }
}

/// `-lNAME` where that leads to this file.
fn shared_operand(resolved: &Resolved<'_>, file: &File) -> String {
    let (shelf, stem) = (resolved.shelf, &file.stem);
    let path = library::find(stem, &shelf.system, &[Linkage::Shared, Linkage::Static]);
    let mut files = path
        .iter()
        .flat_map(|path| shelf.open(path, &shelf.system))
        .flatten();
    match files.any(|found| found.is(file)) {
        true => format!("-l{stem}"),
        false => operand(&file.path),
    }
}

/// A path that the compiler cannot take for an option or a response file.
fn operand(path: &Path) -> String {
    match path.display().to_string() {
        text if text.starts_with(['-', '@']) => format!("./{text}"),
        text => text,
    }
}
