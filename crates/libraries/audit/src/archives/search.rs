//! Looks for what a link lacks among the siblings of its archives and the system's libraries.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::resolve::Resolved;
use super::supplier::Standing;
use crate::input::library::{self, Linkage};

impl Resolved<'_> {
    /// Looks through the folders for what is lacking, and says whether it found anything.
    pub(super) fn search(&mut self) -> bool {
        if self.lacking.is_empty() {
            return false;
        }
        let inputs = self.audited.iter().map(|a| &a.0).chain(&self.twins);
        let near = inputs.map(|file| file.folder().to_owned());
        let named = self.request.folders.iter().flat_map(fs::canonicalize);
        let mut folders: BTreeSet<_> = near.chain(named).collect();
        let any_used = self.lacking.iter().any(|id| self.link.slot(*id).used);
        if any_used {
            folders.extend(self.shelf.system.iter().cloned());
        }
        let machine = self.suppliers.iter().find_map(|s| s.file.shared.as_ref());
        let machine = machine.map(|library| library.machine());
        let lacking = self.names(self.lacking.iter().copied());
        let mut offers = Vec::new();
        for folder in &folders {
            let eligible = |path: &Path| any_used || self.could_be_sibling(path, folder);
            for file in self.shelf.folder(folder, eligible) {
                let usable = file.shared.as_ref().is_none_or(|binary| {
                    !self.fully_static
                        && Some(binary.machine()) == machine
                        && binary.kind() == ldgpu_binary::Kind::Library
                });
                // What a system library keeps out of its shared twin is not meant for others.
                let private = file.shared.is_none()
                    && !self.prefers_archive(&file)
                    && library::twin(&file.path, Linkage::Shared).is_some();
                if !usable || private || self.is_known(&file) {
                    continue;
                }
                // That a stranger has a lacking export says nothing: no member needs it from there.
                let sibling = file.shared.is_none() && self.prefers_archive(&file);
                let mut ids = file.among(&lacking);
                ids.retain(|id| sibling || self.link.slot(*id).used);
                if !ids.is_empty() {
                    offers.push((file, ids));
                }
            }
        }
        offers.sort_by_cached_key(|(file, ids)| {
            let preferred = file.shared.is_none() == self.prefers_archive(file);
            let size = fs::metadata(&file.real).map_or(0, |metadata| metadata.len());
            let near = self.prefers_archive(file);
            let name = if near { file.path.as_os_str().len() } else { 0 };
            (!near, Reverse(ids.len()), !preferred, name, size)
        });
        let mut unclaimed = self.lacking.clone();
        let before = self.suppliers.len();
        for (file, ids) in offers {
            if ids.iter().filter(|id| unclaimed.remove(id)).count() > 0 {
                self.offer(file, Standing::Found);
            }
        }
        self.suppliers.len() > before
    }

    fn could_be_sibling(&self, path: &Path, folder: &PathBuf) -> bool {
        let stem = library::stem(path);
        !self.shelf.system.contains(folder) || self.own.iter().any(|own| stem.starts_with(own))
    }
}
