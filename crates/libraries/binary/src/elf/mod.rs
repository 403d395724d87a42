//! Finds an ELF file's dynamic tables the way the loader does, through `PT_DYNAMIC`.

mod symbols;

use std::collections::BTreeMap;
use std::ffi::{CStr, OsString};
use std::ops::Range;

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, Pod, ReadRef, elf};

use crate::binary::Header;
use crate::{Architecture, Error, Format, Kind, Machine, NeededVersion};

type Narrow = elf::FileHeader32<Endianness>;
type Wide = elf::FileHeader64<Endianness>;

/// Where the tables lie in the file. One whose length is not recorded runs to its segment's end.
pub(crate) struct Tables {
    endian: Endianness,
    machine: Machine,
    /// The address at which each loaded range of the file starts.
    segments: Vec<(u64, Range<usize>)>,
    strings: Range<usize>,
    symbols: Range<usize>,
    gnu_hash: Range<usize>,
    hash: Range<usize>,
    symbol_versions: Range<usize>,
    /// The relocations that can name a symbol, each table with the size of its entries.
    relocations: Vec<(Range<usize>, usize)>,
    defined: BTreeMap<u16, String>,
    needed: BTreeMap<u16, NeededVersion>,
}

/// Version indices have 15 bits, which bounds every walk over a damaged version table.
const VERSION_INDEX: u16 = 0x7fff;

pub(crate) fn read(data: &[u8]) -> Result<(Header, Tables), Error> {
    Error::check_length(data, size_of::<Wide>() as u64, None)?;
    if data[4] == elf::ELFCLASS64.0 {
        read_class::<Wide>(data)
    } else {
        read_class::<Narrow>(data)
    }
}

fn read_class<Elf: FileHeader<Endian = Endianness>>(
    data: &[u8],
) -> Result<(Header, Tables), Error> {
    let file = Elf::parse(data)?;
    let endian = file.endian()?;
    let machine = Machine {
        format: Format::Elf,
        architecture: match file.e_machine(endian) {
            elf::EM_X86_64 => Architecture::X86_64,
            elf::EM_386 => Architecture::X86,
            elf::EM_AARCH64 => Architecture::Aarch64,
            elf::EM_ARM => Architecture::Arm,
            other => Architecture::Other(other.0),
        },
        wide: file.is_type_64(),
    };
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&file.e_type(endian)) {
        return Err(Error::OtherFormat);
    }
    let table = u64::from(file.e_phnum(endian)) * u64::from(file.e_phentsize(endian));
    Error::check_length(
        data,
        table.saturating_add(file.e_phoff(endian).into()),
        Some(machine),
    )?;
    let segments = file.program_headers(endian, data)?;
    let of_type = |wanted| {
        segments
            .iter()
            .filter(move |segment| segment.p_type(endian) == wanted)
    };
    let ends = of_type(elf::PT_LOAD).map(|segment| segment.file_range(endian));
    let end = ends
        .filter(|(_, size)| *size > 0)
        .map(|(offset, size)| offset.saturating_add(size))
        .max();
    Error::check_length(data, end.unwrap_or(0), Some(machine))?;

    let dynamic = match of_type(elf::PT_DYNAMIC).next() {
        Some(segment) => segment.dynamic(endian, data)?.unwrap_or_default(),
        None => &[],
    };
    let entries = dynamic
        .iter()
        .map(|entry| (entry.tag(endian), entry.val(endian)));
    let entries = entries.take_while(|(tag, _)| *tag != elf::DT_NULL);
    let value = |wanted| {
        entries
            .clone()
            .filter(|(tag, _)| *tag == wanted)
            .last()
            .map(|(_, value)| value)
    };
    let locate = |tag| -> Result<Range<usize>, Error> {
        let Some(address) = value(tag).filter(|address| *address != 0) else {
            return Ok(0..0);
        };
        of_type(elf::PT_LOAD)
            .find_map(|segment| {
                let (offset, size) = segment.file_range(endian);
                let into = address.checked_sub(segment.p_vaddr(endian).into())?;
                (size > 0 && into <= size).then(|| index(offset + into)..index(offset + size))
            })
            .ok_or_else(|| Error::Malformed("a dynamic table lies outside the file".into()))
    };
    let sized = |tag, size| {
        let table = locate(tag)?;
        let end = table.start.saturating_add(index(value(size).unwrap_or(0)));
        Ok::<_, Error>(table.start..end.min(table.end))
    };

    let (rel, rela) = (size_of::<Elf::Rel>(), size_of::<Elf::Rela>());
    let plt = if value(elf::DT_PLTREL) == u64::try_from(elf::DT_REL.0).ok() {
        rel
    } else {
        rela
    };
    let mut relocations = Vec::new();
    for (tag, size, relative, entry) in [
        (elf::DT_RELA, elf::DT_RELASZ, value(elf::DT_RELACOUNT), rela),
        (elf::DT_REL, elf::DT_RELSZ, value(elf::DT_RELCOUNT), rel),
        (elf::DT_JMPREL, elf::DT_PLTRELSZ, None, plt),
    ] {
        // Relative relocations come first and name no symbol. They can be megabytes long.
        let table = sized(tag, size)?;
        let skipped = index(relative.unwrap_or(0))
            .saturating_mul(entry)
            .min(table.len());
        relocations.push((table.start + skipped..table.end, entry));
    }
    let mut tables = Tables {
        endian,
        machine,
        segments: of_type(elf::PT_LOAD)
            .map(|segment| {
                let (offset, size) = segment.file_range(endian);
                let range = index(offset)..index(offset.saturating_add(size));
                (segment.p_vaddr(endian).into(), range)
            })
            .collect(),
        strings: sized(elf::DT_STRTAB, elf::DT_STRSZ)?,
        symbols: locate(elf::DT_SYMTAB)?,
        gnu_hash: locate(elf::DT_GNU_HASH)?,
        hash: locate(elf::DT_HASH)?,
        symbol_versions: locate(elf::DT_VERSYM)?,
        relocations,
        defined: BTreeMap::new(),
        needed: BTreeMap::new(),
    };
    tables
        .read_versions(
            data,
            &data[locate(elf::DT_VERDEF)?],
            &data[locate(elf::DT_VERNEED)?],
        )
        .ok_or_else(|| Error::Malformed("its symbol versions cannot be read".into()))?;

    let bytes = |offset| {
        let text = tables.bytes(data, index(offset));
        text.ok_or_else(|| Error::Malformed("a name lies outside the string table".into()))
    };
    let name = |offset| bytes(offset).map(|text| String::from_utf8_lossy(text).into_owned());
    let folders = |tag| {
        value(tag)
            .map(|offset| bytes(offset).map(os_string))
            .transpose()
    };
    let flag =
        |flag: elf::DynamicFlags1| value(elf::DT_FLAGS_1).is_some_and(|flags| flags & flag.0 != 0);
    let interpreter =
        of_type(elf::PT_INTERP).find_map(|segment| segment.interpreter(endian, data).ok()?);
    let is_program = file.e_type(endian) == elf::ET_EXEC || flag(elf::DF_1_PIE);
    let header = Header {
        machine,
        kind: if is_program {
            Kind::Program
        } else {
            Kind::Library
        },
        soname: value(elf::DT_SONAME).map(name).transpose()?,
        needed: entries
            .clone()
            .filter(|(tag, _)| [elf::DT_NEEDED, elf::DT_FILTER].contains(tag))
            .map(|(_, offset)| name(offset))
            .collect::<Result<_, _>>()?,
        rpath: folders(elf::DT_RPATH)?,
        runpath: folders(elf::DT_RUNPATH)?,
        interpreter: interpreter.map(|path| os_string(path).into()),
        skips_default_folders: flag(elf::DF_1_NODEFLIB),
    };
    Ok((header, tables))
}

impl Tables {
    pub(crate) fn defined_versions(&self) -> impl Iterator<Item = &str> {
        self.defined.values().map(String::as_str)
    }

    pub(crate) fn needed_versions(&self) -> impl Iterator<Item = &NeededVersion> {
        self.needed.values()
    }

    pub(crate) fn section<'a>(&self, data: &'a [u8], name: &str) -> Option<&'a [u8]> {
        fn find<'a, Elf: FileHeader>(data: &'a [u8], name: &str) -> Option<&'a [u8]> {
            let file = Elf::parse(data).ok()?;
            let endian = file.endian().ok()?;
            let sections = file.sections(endian, data).ok()?;
            let (_, section) = sections.section_by_name(endian, name.as_bytes())?;
            section.data(endian, data).ok()
        }
        if self.machine.wide {
            find::<Wide>(data, name)
        } else {
            find::<Narrow>(data, name)
        }
    }

    fn read_versions(&mut self, data: &[u8], definitions: &[u8], needs: &[u8]) -> Option<()> {
        let endian = self.endian;
        let mut budget = VERSION_INDEX;
        for (entry, rest) in chain(definitions, |entry: &elf::Verdef<_>| {
            entry.vd_next.get(endian)
        })? {
            if entry.vd_flags.get(endian).0 & elf::VER_FLG_BASE.0 == 0 {
                let first: &elf::Verdaux<_> = rest.read_at(entry.vd_aux.get(endian).into()).ok()?;
                let name = self.text(data, first.vda_name.get(endian))?.to_owned();
                self.defined
                    .insert(entry.vd_ndx.get(endian).0 & VERSION_INDEX, name);
            }
        }
        for (need, rest) in chain(needs, |need: &elf::Verneed<_>| need.vn_next.get(endian))? {
            let library = self.text(data, need.vn_file.get(endian))?;
            let versions = rest.get(need.vn_aux.get(endian) as usize..)?;
            for (entry, _) in chain(versions, |entry: &elf::Vernaux<_>| {
                entry.vna_next.get(endian)
            })? {
                budget = budget.checked_sub(1)?;
                let version = NeededVersion {
                    library: library.to_owned(),
                    version: self.text(data, entry.vna_name.get(endian))?.to_owned(),
                    weak: entry.vna_flags.get(endian).0 & elf::VER_FLG_WEAK.0 != 0,
                };
                self.needed
                    .insert(entry.vna_other.get(endian).0 & VERSION_INDEX, version);
            }
        }
        Some(())
    }

    fn bytes<'a>(&self, data: &'a [u8], offset: usize) -> Option<&'a [u8]> {
        let rest = data[self.strings.clone()].get(offset..)?;
        Some(CStr::from_bytes_until_nul(rest).ok()?.to_bytes())
    }

    fn text<'a>(&self, data: &'a [u8], offset: u32) -> Option<&'a str> {
        str::from_utf8(self.bytes(data, offset as usize)?).ok()
    }
}

/// The records of a list in which each gives the distance to the next, with the bytes from each on.
fn chain<T: Pod>(mut rest: &[u8], next: impl Fn(&T) -> u32) -> Option<Vec<(&T, &[u8])>> {
    let mut records = Vec::new();
    while !rest.is_empty() && records.len() < VERSION_INDEX.into() {
        let record = rest.read_at(0).ok()?;
        records.push((record, rest));
        match next(record) {
            0 => break,
            distance => rest = rest.get(distance as usize..)?,
        }
    }
    Some(records)
}

/// A number from the file as an index. One too large for this machine is out of every range.
fn index(number: u64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}

pub(crate) fn os_string(bytes: &[u8]) -> OsString {
    cfg_select! {
        unix => std::os::unix::ffi::OsStringExt::from_vec(bytes.to_vec()),
        _ => String::from_utf8_lossy(bytes).into_owned().into(),
    }
}
