//! What a linker needs to know of one relocatable ELF object.

use object::read::elf::{Crel, FileHeader, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{Endianness, SectionIndex, elf};

use super::relocation::{self, Class};
use super::{Key, gcc_lto};
use crate::Problem;

#[derive(Default)]
pub(crate) struct Object<'a> {
    /// The symbols that other objects can see.
    pub(crate) symbols: Vec<Symbol<'a>>,
    /// The processor, and whether addresses have 64 bits. `None` for LLVM bitcode,
    /// which is not machine code yet.
    pub(crate) machine: Option<(elf::Machine, bool)>,
    /// The name of its source file, or nothing.
    pub(crate) source: &'a [u8],
    /// Whether it has code that runs before `main`.
    pub(crate) has_initializer: bool,
    /// A relocation that holds only at a fixed address.
    pub(crate) absolute: Option<&'static str>,
    /// A relocation that holds only in a program's own thread-local storage.
    pub(crate) local_exec: Option<&'static str>,
}

pub(crate) struct Symbol<'a> {
    pub(crate) key: Key<'a>,
    pub(crate) role: Role,
    pub(crate) function: bool,
    /// Whether it is thread-local. The linker does not compare this for an LTO object.
    pub(crate) thread_local: Option<bool>,
    /// Whether it must be defined within the file being linked.
    pub(crate) hidden: bool,
    /// Whether a relocation uses it. An undefined symbol that none uses fails no link.
    pub(crate) used: bool,
    /// Whether read-only code reaches it by distance, and so not through a table.
    pub(crate) relative: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// A definition that clashes with another of its kind.
    Strong,
    /// A weak, common, unique or COMDAT definition, of which the linker keeps one.
    Mergeable,
    /// A reference that makes the linker look for a definition.
    Needed,
    /// A weak reference.
    Optional,
}

impl Symbol<'_> {
    pub(crate) fn is_defined(&self) -> bool {
        matches!(self.role, Role::Strong | Role::Mergeable)
    }
}

impl<'a> Object<'a> {
    pub(super) fn parse_elf(data: &'a [u8]) -> Result<Self, Problem> {
        if data.get(4) == Some(&1) {
            parse::<elf::FileHeader32<Endianness>>(data)
        } else {
            parse::<elf::FileHeader64<Endianness>>(data)
        }
    }
}

fn parse<'a, Elf: FileHeader<Endian = Endianness>>(data: &'a [u8]) -> Result<Object<'a>, Problem> {
    let header = Elf::parse(data)?;
    let endian = header.endian()?;
    let sections = header.sections(endian, data)?;
    let table = sections.symbols(endian, data, elf::SHT_SYMTAB)?;
    let mut reader = Reader {
        data,
        endian,
        header,
        uses: vec![Use::default(); table.len()],
        in_comdat: vec![false; sections.len()],
        sections,
        table,
        object: Object {
            machine: Some((header.e_machine(endian), header.is_type_64())),
            ..Object::default()
        },
    };
    reader.read_sections()?;
    reader.read_symbols()?;
    Ok(reader.object)
}

/// The source files of a linked file that has not been stripped.
pub(crate) fn sources(data: &[u8]) -> Vec<&[u8]> {
    fn read<Elf: FileHeader<Endian = Endianness>>(data: &[u8]) -> object::Result<Vec<&[u8]>> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        let table = sections.symbols(endian, data, elf::SHT_SYMTAB)?;
        let files = table.iter().filter(|s| s.st_type() == elf::STT_FILE);
        files.map(|file| table.symbol_name(endian, file)).collect()
    }
    read::<elf::FileHeader64<Endianness>>(data)
        .or_else(|_| read::<elf::FileHeader32<Endianness>>(data))
        .unwrap_or_default()
}

/// Whether an object has a section of that name.
pub(crate) fn has_section(data: &[u8], name: &[u8]) -> bool {
    fn look<Elf: FileHeader<Endian = Endianness>>(
        data: &[u8],
        name: &[u8],
    ) -> object::Result<bool> {
        let header = Elf::parse(data)?;
        let endian = header.endian()?;
        let sections = header.sections(endian, data)?;
        Ok(sections.section_by_name(endian, name).is_some())
    }
    look::<elf::FileHeader64<Endianness>>(data, name)
        .or_else(|_| look::<elf::FileHeader32<Endianness>>(data, name))
        .unwrap_or_default()
}

#[derive(Clone, Copy, Default)]
struct Use {
    used: bool,
    relative: bool,
}

struct Reader<'a, Elf: FileHeader> {
    data: &'a [u8],
    endian: Endianness,
    header: &'a Elf,
    sections: SectionTable<'a, Elf>,
    table: SymbolTable<'a, Elf>,
    /// By symbol index.
    uses: Vec<Use>,
    /// By section index.
    in_comdat: Vec<bool>,
    object: Object<'a>,
}

impl<'a, Elf: FileHeader<Endian = Endianness>> Reader<'a, Elf> {
    fn read_sections(&mut self) -> Result<(), Problem> {
        let (endian, data) = (self.endian, self.data);
        // Sections that overlap could make a small file take quadratic time.
        let mut unread = data.len() as u64;
        for section in self.sections.iter() {
            match section.sh_type(endian) {
                elf::SHT_INIT_ARRAY | elf::SHT_PREINIT_ARRAY => {
                    self.object.has_initializer = true;
                    continue;
                }
                elf::SHT_GROUP => {
                    if let Some((elf::GRP_COMDAT, members)) = section.group(endian, data)? {
                        for member in members {
                            if let Some(flag) = self.in_comdat.get_mut(member.get(endian) as usize)
                            {
                                *flag = true;
                            }
                        }
                    }
                }
                elf::SHT_RELA | elf::SHT_REL | elf::SHT_CREL => self.read_relocations(section)?,
                _ => continue,
            }
            unread = unread
                .checked_sub(section.sh_size(endian).into())
                .ok_or(Problem::Damaged("its sections exceed its size".into()))?;
        }
        Ok(())
    }

    fn read_relocations(&mut self, section: &Elf::SectionHeader) -> Result<(), Problem> {
        let (endian, data) = (self.endian, self.data);
        let target = SectionIndex(section.sh_info(endian) as usize);
        let flags = self.sections.section(target)?.sh_flags(endian);
        // Debugging information has most of the relocations, and no bearing on the link.
        if !flags.contains(elf::SHF_ALLOC) {
            return Ok(());
        }
        let writable = flags.contains(elf::SHF_WRITE);
        if let Some((entries, _)) = section.rela(endian, data)? {
            let mips = self.header.is_mips64el(endian);
            for entry in entries {
                self.note(Crel::from_rela(entry, endian, mips), writable);
            }
        } else if let Some((entries, _)) = section.rel(endian, data)? {
            for entry in entries {
                self.note(Crel::from_rel(entry, endian), writable);
            }
        } else if let Some((entries, _)) = section.crel(endian, data)? {
            for entry in entries {
                self.note(entry?, writable);
            }
        }
        Ok(())
    }

    #[inline]
    fn note(&mut self, entry: Crel, writable: bool) {
        let Some(symbol) = self.uses.get_mut(entry.r_sym as usize) else {
            return;
        };
        symbol.used = true;
        if !Elf::is_type_64_sized() {
            return;
        }
        match relocation::classify(self.header.e_machine(self.endian), entry.r_type) {
            Class::Absolute(name) => self.object.absolute = Some(name),
            Class::LocalExec(name) => self.object.local_exec = Some(name),
            Class::Relative => symbol.relative |= !writable,
            Class::Independent => {}
        }
    }

    fn read_symbols(&mut self) -> Result<(), Problem> {
        let endian = self.endian;
        let globals = self.table.iter().filter(|s| !s.is_local()).count();
        self.object.symbols.reserve_exact(globals);
        let mut names = super::NameBudget::new(self.data);
        // Few objects have versioned names, and one search of all names is faster than one of each.
        let strings = self.sections.section(self.table.string_section());
        let strings = strings.and_then(|section| section.data(endian, self.data));
        let versioned = memchr::memchr(b'@', strings.unwrap_or_default()).is_some();
        for (index, symbol) in self.table.enumerate() {
            if symbol.is_local() {
                if symbol.st_type() == elf::STT_FILE && self.object.source.is_empty() {
                    self.object.source = self.table.symbol_name(endian, symbol)?;
                }
                continue;
            }
            let name = names.spend(self.table.symbol_name(endian, symbol)?)?;
            if name == gcc_lto::SLIM_MARKER {
                return self.read_slim_symbols();
            }
            let role = if symbol.is_undefined(endian) {
                if symbol.is_weak() {
                    Role::Optional
                } else {
                    Role::Needed
                }
            } else {
                match self.table.symbol_section(endian, symbol, index)? {
                    _ if symbol.st_bind() != elf::STB_GLOBAL => Role::Mergeable,
                    Some(section) if self.in_comdat.get(section.0) != Some(&true) => Role::Strong,
                    // Common and absolute symbols have no section.
                    _ => Role::Mergeable,
                }
            };
            let Use { used, relative } = self.uses[index.0];
            self.object.symbols.push(Symbol {
                key: if versioned {
                    Key::defined(name)
                } else {
                    Key::new(name)
                },
                role,
                function: [elf::STT_FUNC, elf::STT_GNU_IFUNC].contains(&symbol.st_type()),
                thread_local: Some(symbol.st_type() == elf::STT_TLS),
                hidden: symbol.st_visibility() != elf::STV_DEFAULT,
                used,
                relative,
            });
        }
        Ok(())
    }

    /// A slim object has no code yet, and keeps its symbols in sections of GCC's own.
    fn read_slim_symbols(&mut self) -> Result<(), Problem> {
        self.object.symbols.clear();
        let mut found = false;
        for section in self.sections.iter() {
            let name = self.sections.section_name(self.endian, section)?;
            if name.starts_with(gcc_lto::SYMBOL_SECTION) {
                found = true;
                let table = section.data(self.endian, self.data)?;
                gcc_lto::read_symbols(table, &mut self.object.symbols)?;
            }
        }
        found
            .then_some(())
            .ok_or(Problem::OpaqueLto("a GCC LTO object"))
    }
}
