//! `ld.so.cache`, as glibc's `sysdeps/generic/dl-cache.h` lays it out.
//!
//! A missing or damaged cache is an empty one, as it is for the loader.

use std::ffi::CStr;
use std::path::{Path, PathBuf};

use super::folders;
use crate::elf::os_string;
use crate::{Architecture, Machine};

pub(super) struct Cache {
    /// From the header of the current format on. Offsets count from there.
    data: Vec<u8>,
}

const HEADER: usize = 48;
const ENTRY: usize = 24;

impl Cache {
    pub(super) fn read(path: &Path) -> Self {
        let mut data = std::fs::read(path).unwrap_or_default();
        // Before glibc 2.32 a table in the old format comes first.
        if data.starts_with(b"ld.so-1.7.0") {
            let old = 16 + 12 * number(&data, 12).unwrap_or(0);
            data.drain(..old.next_multiple_of(8).min(data.len()));
        }
        if !data.starts_with(b"glibc-ld.so.cache1.1") {
            data.clear();
        }
        Self { data }
    }

    /// The one path that the loader takes from the cache for `name`.
    pub(super) fn lookup(&self, name: &str, machine: Machine) -> Option<PathBuf> {
        let rank = |path: &Path| match level(path) {
            Some(level) => folders::levels()
                .iter()
                .position(|supported| *supported == level),
            None => Some(usize::MAX),
        };
        let paths = self
            .starting_with(&format!("{name}\0"), machine)
            .into_iter();
        let ranked = paths.filter_map(|path| Some((rank(&path)?, path)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, path)| path)
    }

    pub(super) fn starting_with(&self, prefix: &str, machine: Machine) -> Vec<PathBuf> {
        // The second byte of an entry's flags says which kind of process it is for.
        let wanted = match (machine.architecture, machine.wide) {
            (Architecture::X86_64, true) => Some(0x03),
            (Architecture::X86_64, false) => Some(0x08),
            (Architecture::Aarch64, _) => Some(0x0a),
            (Architecture::X86, _) => Some(0x00),
            (Architecture::Arm | Architecture::Other(_), _) => None,
        };
        let path = |entry: &[u8]| {
            let named = self
                .data
                .get(number(entry, 4)?..)?
                .starts_with(prefix.as_bytes());
            let kind = number(entry, 0)? >> 8;
            if !named || wanted.is_some_and(|wanted| wanted != kind) {
                return None;
            }
            let path = CStr::from_bytes_until_nul(self.data.get(number(entry, 8)?..)?).ok()?;
            Some(os_string(path.to_bytes()).into())
        };
        let entries = self
            .data
            .get(HEADER..)
            .unwrap_or_default()
            .chunks_exact(ENTRY);
        entries
            .take(number(&self.data, 20).unwrap_or(0))
            .filter_map(path)
            .collect()
    }
}

/// The name of the `glibc-hwcaps` subfolder that holds `path`.
pub(super) fn level(path: &Path) -> Option<&str> {
    let folder = path.parent()?;
    folder
        .parent()?
        .ends_with("glibc-hwcaps")
        .then(|| folder.file_name()?.to_str())?
}

fn number(data: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*data.get(offset..)?.first_chunk()?) as usize)
}
