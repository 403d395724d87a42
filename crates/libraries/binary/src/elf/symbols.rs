//! Dynamic symbols, bound by the rules of glibc's `check_match` (`elf/dl-lookup.c`).
//!
//! The `object` crate's lookup needs section headers and a stricter match of versions than the
//! loader's, so the hash chains are walked here.

use std::ops::Range;

use object::read::elf::{GnuHashTable, HashTable, Sym};
use object::{Endianness, ReadRef, U16, U32, U64, elf};

use super::{Narrow, Tables, VERSION_INDEX, Wide};
use crate::{Architecture, Export, ExportKind, Import};

/// A symbol of either class.
struct Symbol {
    name: u32,
    bind: elf::SymbolBind,
    kind: elf::SymbolType,
    visibility: elf::SymbolVisibility,
    section: elf::SymbolSection,
    address: u64,
    size: u64,
}

impl Tables {
    pub(crate) fn imports<'a>(&'a self, data: &'a [u8]) -> Vec<Import<'a>> {
        let copy = match self.machine.architecture {
            Architecture::X86_64 => Some(elf::R_X86_64_COPY.0),
            Architecture::X86 => Some(elf::R_386_COPY.0),
            Architecture::Aarch64 => Some(elf::R_AARCH64_COPY.0),
            Architecture::Arm => Some(elf::R_ARM_COPY.0),
            Architecture::Other(_) => None,
        };
        let entries = self
            .relocations
            .iter()
            .flat_map(|(table, size)| data[table.clone()].chunks_exact(*size));
        let mut referred: Vec<(u32, bool)> = entries
            .filter_map(|entry| self.relocation(entry))
            .map(|(index, kind)| (index, Some(kind) == copy))
            .collect();
        referred.sort_unstable();
        referred.dedup();
        let import = |(index, copied): (u32, bool)| {
            let symbol = self.symbol(data, index)?;
            if symbol.bind == elf::STB_LOCAL || (symbol.section != elf::SHN_UNDEF && !copied) {
                return None;
            }
            let needed = self.needed.get(&self.version(data, index).0);
            Some(Import {
                name: self.text(data, symbol.name)?,
                version: needed.map(|needed| needed.version.as_str()),
                library: needed.map(|needed| needed.library.as_str()),
                weak: symbol.bind == elf::STB_WEAK,
            })
        };
        referred.into_iter().filter_map(import).collect()
    }

    pub(crate) fn exports<'a>(&'a self, data: &'a [u8]) -> Vec<Export<'a>> {
        let (gnu, classic) = (&data[self.gnu_hash.clone()], &data[self.hash.clone()]);
        let count = if gnu.is_empty() {
            HashTable::<Wide>::parse(self.endian, classic)
                .ok()
                .map(|table| table.symbol_table_length())
        } else if self.machine.wide {
            GnuHashTable::<Wide>::parse(self.endian, gnu)
                .ok()
                .and_then(|table| table.symbol_table_length(self.endian))
        } else {
            GnuHashTable::<Narrow>::parse(self.endian, gnu)
                .ok()
                .and_then(|table| table.symbol_table_length(self.endian))
        };
        let export = |(index, symbol): (u32, Symbol)| {
            let name = self.text(data, symbol.name)?;
            let (version, hidden) = self.version(data, index);
            let version = self.defined.get(&version).map(String::as_str);
            let marks_a_version = symbol.section == elf::SHN_ABS && version == Some(name);
            (!marks_a_version).then_some(Export {
                name,
                version,
                default: !hidden,
                weak: [elf::STB_WEAK, elf::STB_GNU_UNIQUE].contains(&symbol.bind),
                kind: symbol.exported_as()?,
            })
        };
        let symbols =
            (0..count.unwrap_or(0)).map_while(|index| Some((index, self.symbol(data, index)?)));
        symbols.filter_map(export).collect()
    }

    pub(crate) fn defines(&self, data: &[u8], name: &str, version: Option<&str>) -> bool {
        self.find(data, name, |index| self.version_binds(data, index, version))
            .is_some()
    }

    pub(crate) fn offers(&self, data: &[u8], name: &str) -> Option<ExportKind> {
        let index = self.find(data, name, |index| !self.version(data, index).1)?;
        self.symbol(data, index)?.exported_as()
    }

    pub(crate) fn variable<'a>(&self, data: &'a [u8], name: &str) -> Option<&'a [u8]> {
        let symbol = self.symbol(data, self.find(data, name, |_| true)?)?;
        self.segments.iter().find_map(|(address, range)| {
            let into = symbol.address.checked_sub(*address)?;
            let segment = data.get(range.clone())?;
            segment.read_bytes_at(into, symbol.size).ok()
        })
    }

    /// The index of the first export of that name that is `accepted`.
    fn find(&self, data: &[u8], name: &str, accepted: impl Fn(u32) -> bool) -> Option<u32> {
        let binds = |index| {
            let named = self.symbol(data, index).is_some_and(|symbol| {
                symbol.exported_as().is_some()
                    && self.bytes(data, symbol.name as usize) == Some(name.as_bytes())
            });
            named && accepted(index)
        };
        if self.gnu_hash.is_empty() {
            self.search_classic(data, name, binds)
        } else {
            self.search_gnu(data, name, binds)
        }
    }

    fn version_binds(&self, data: &[u8], index: u32, wanted: Option<&str>) -> bool {
        let (version, hidden) = self.version(data, index);
        // A variable that a program has copied carries the version that the program needs.
        let copied = || self.needed.get(&version).map(|needed| &needed.version);
        match (wanted, self.defined.get(&version).or_else(copied)) {
            (Some(wanted), Some(defined)) => wanted == defined,
            (Some(_), None) => !hidden,
            // A reference from before the library had versions gets the oldest, index 2.
            (None, _) => version <= 2 || !hidden,
        }
    }

    fn search_gnu(&self, data: &[u8], name: &str, binds: impl Fn(u32) -> bool) -> Option<u32> {
        let word = |index| self.word(data, &self.gnu_hash, index);
        let hash = elf::gnu_hash(name.as_bytes());
        let (buckets, base) = (word(0)?, word(1)?);
        let first_bucket = 4 + (u64::from(word(2)?) << u8::from(self.machine.wide));
        let first_hash = first_bucket + u64::from(buckets);
        let start = word(first_bucket + u64::from(hash.checked_rem(buckets)?))
            .filter(|start| *start != 0)?;
        for index in start..u32::MAX {
            let entry = word(first_hash + u64::from(index.checked_sub(base)?))?;
            if entry | 1 == hash | 1 && binds(index) {
                return Some(index);
            }
            if entry & 1 == 1 {
                break;
            }
        }
        None
    }

    fn search_classic(&self, data: &[u8], name: &str, binds: impl Fn(u32) -> bool) -> Option<u32> {
        let word = |index| self.word(data, &self.hash, index);
        let buckets = word(0)?;
        let start = word(2 + u64::from(elf::hash(name.as_bytes()).checked_rem(buckets)?));
        std::iter::successors(start, |index| {
            word(2 + u64::from(buckets) + u64::from(*index))
        })
        .take_while(|index| *index != 0)
        // A damaged chain may be a loop.
        .take((word(1)? as usize).min(self.hash.len()))
        .find(|index| binds(*index))
    }

    fn word(&self, data: &[u8], table: &Range<usize>, index: u64) -> Option<u32> {
        Some(
            data[table.clone()]
                .read_at::<U32<_>>(index * 4)
                .ok()?
                .get(self.endian),
        )
    }

    /// The symbol and the type of a relocation.
    fn relocation(&self, entry: &[u8]) -> Option<(u32, u32)> {
        if self.machine.wide {
            let info = entry.read_at::<U64<_>>(8).ok()?.get(self.endian);
            Some((
                u32::try_from(info >> 32).ok()?,
                u32::try_from(info & 0xffff_ffff).ok()?,
            ))
        } else {
            let info = entry.read_at::<U32<_>>(4).ok()?.get(self.endian);
            Some((info >> 8, info & 0xff))
        }
    }

    /// A symbol's version index, and whether it is hidden from new links.
    fn version(&self, data: &[u8], index: u32) -> (u16, bool) {
        let entry = data[self.symbol_versions.clone()].read_at::<U16<_>>(u64::from(index) * 2);
        let entry = entry.map_or(elf::VER_NDX_GLOBAL.0, |entry| entry.get(self.endian));
        (entry & VERSION_INDEX, entry > VERSION_INDEX)
    }

    fn symbol(&self, data: &[u8], index: u32) -> Option<Symbol> {
        let table = &data[self.symbols.clone()];
        if self.machine.wide {
            Symbol::read::<elf::Sym64<_>>(table, index, self.endian)
        } else {
            Symbol::read::<elf::Sym32<_>>(table, index, self.endian)
        }
    }
}

impl Symbol {
    fn read<S: Sym<Endian = Endianness>>(
        table: &[u8],
        index: u32,
        endian: Endianness,
    ) -> Option<Self> {
        let symbol: &S = table
            .read_at(u64::from(index) * size_of::<S>() as u64)
            .ok()?;
        Some(Self {
            name: symbol.st_name(endian),
            bind: symbol.st_bind(),
            kind: symbol.st_type(),
            visibility: symbol.st_visibility(),
            section: symbol.st_shndx(endian),
            address: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
        })
    }

    /// What it is, if other files can bind to it.
    fn exported_as(&self) -> Option<ExportKind> {
        let visible = [elf::STV_DEFAULT, elf::STV_PROTECTED].contains(&self.visibility);
        if self.section == elf::SHN_UNDEF || self.bind == elf::STB_LOCAL || !visible {
            return None;
        }
        match self.kind {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => Some(ExportKind::Function),
            elf::STT_OBJECT | elf::STT_COMMON => Some(ExportKind::Data),
            elf::STT_TLS => Some(ExportKind::ThreadLocal),
            elf::STT_NOTYPE => Some(ExportKind::Untyped),
            _ => None,
        }
    }
}
