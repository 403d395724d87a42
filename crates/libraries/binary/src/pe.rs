//! The import, export and version tables of a PE file.

use object::pe::{self, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{DataDirectories, ExportTable, ExportTarget, ImageNtHeaders, SectionTable};
use object::{LittleEndian as LE, ReadRef};

use crate::binary::Header;
use crate::{Architecture, Error, Export, ExportKind, Format, Import, Kind, Machine};

/// The headers of either class.
struct Image<'a> {
    data: &'a [u8],
    file: &'a pe::ImageFileHeader,
    directories: DataDirectories<'a>,
    sections: SectionTable<'a>,
}

pub(crate) fn read(data: &[u8]) -> Result<Header, Error> {
    // Linkers pad the headers to the file alignment, which is at least this.
    Error::check_length(data, 512, None)?;
    let magic = object::read::pe::optional_header_magic(data).map_err(|_| Error::OtherFormat)?;
    let wide = magic == pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC;
    let image = Image::parse(data, wide)?;
    let machine = Machine {
        format: Format::Pe,
        architecture: match image.file.machine.get(LE) {
            pe::IMAGE_FILE_MACHINE_AMD64 => Architecture::X86_64,
            pe::IMAGE_FILE_MACHINE_I386 => Architecture::X86,
            pe::IMAGE_FILE_MACHINE_ARM64 => Architecture::Aarch64,
            pe::IMAGE_FILE_MACHINE_ARMNT => Architecture::Arm,
            other => Architecture::Other(other.0),
        },
        wide,
    };
    Error::check_length(
        data,
        image.sections.max_section_file_offset(),
        Some(machine),
    )?;
    let mut needed = Vec::new();
    if let Some(table) = image.directories.import_table(data, &image.sections)? {
        for descriptor in table.descriptors()? {
            let name = table.name(descriptor?.name.get(LE))?;
            needed.push(String::from_utf8_lossy(name).into_owned());
        }
    }
    let soname = image
        .exports()
        .and_then(|table| table.name_from_pointer(table.directory().name.get(LE)).ok());
    let is_library = image.file.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 != 0;
    Ok(Header {
        machine,
        kind: if is_library {
            Kind::Library
        } else {
            Kind::Program
        },
        soname: soname.map(|name| String::from_utf8_lossy(name).into_owned()),
        needed,
        rpath: None,
        runpath: None,
        interpreter: None,
        skips_default_folders: false,
    })
}

pub(crate) fn imports(data: &[u8], machine: Machine) -> Vec<Import<'_>> {
    fn collect<'a, Pe: ImageNtHeaders>(
        data: &'a [u8],
        imports: &mut Vec<Import<'a>>,
    ) -> Option<()> {
        let image = Image::parse_class::<Pe>(data).ok()?;
        let table = image
            .directories
            .import_table(data, &image.sections)
            .ok()??;
        for descriptor in table.descriptors().ok()?.map_while(Result::ok) {
            let library = str::from_utf8(table.name(descriptor.name.get(LE)).ok()?).ok();
            let lookups = match descriptor.original_first_thunk.get(LE) {
                0 => descriptor.first_thunk.get(LE),
                address => address,
            };
            let mut thunks = table.thunks(lookups).ok()?;
            while let Some(thunk) = thunks.next::<Pe>().ok()? {
                if let Ok(object::read::pe::Import::Name(_, name)) = table.import::<Pe>(thunk)
                    && let Ok(name) = str::from_utf8(name)
                {
                    imports.push(Import {
                        name,
                        version: None,
                        library,
                        weak: false,
                    });
                }
            }
        }
        Some(())
    }
    let mut imports = Vec::new();
    if machine.wide {
        collect::<ImageNtHeaders64>(data, &mut imports);
    } else {
        collect::<ImageNtHeaders32>(data, &mut imports);
    }
    imports
}

pub(crate) fn exports(data: &[u8], machine: Machine) -> Vec<Export<'_>> {
    let Ok(image) = Image::parse(data, machine.wide) else {
        return Vec::new();
    };
    let is_data =
        |target| match target {
            ExportTarget::Address(address) => image
                .sections
                .section_containing(address)
                .is_some_and(|section| {
                    section.characteristics.get(LE).0 & pe::IMAGE_SCN_MEM_EXECUTE.0 == 0
                }),
            _ => false,
        };
    let exports = image
        .exports()
        .and_then(|table| table.exports().ok())
        .unwrap_or_default();
    let named = exports.into_iter().filter_map(|export| {
        Some(Export {
            name: str::from_utf8(export.name?).ok()?,
            version: None,
            default: true,
            weak: false,
            kind: if is_data(export.target) {
                ExportKind::Data
            } else {
                ExportKind::Function
            },
        })
    });
    named.collect()
}

pub(crate) fn defines(data: &[u8], machine: Machine, name: &str) -> bool {
    let table = Image::parse(data, machine.wide)
        .ok()
        .and_then(|image| image.exports());
    table.is_some_and(|table| {
        let name_at = |pointer: &object::U32<LE>| {
            table.name_from_pointer(pointer.get(LE)).unwrap_or_default()
        };
        table
            .name_pointers()
            .binary_search_by_key(&name.as_bytes(), name_at)
            .is_ok()
    })
}

pub(crate) fn section<'a>(data: &'a [u8], machine: Machine, name: &str) -> Option<&'a [u8]> {
    let mut sections = Image::parse(data, machine.wide).ok()?.sections.iter();
    let section = sections.find(|section| section.raw_name() == name.as_bytes())?;
    section.pe_data(data).ok()
}

pub(crate) fn file_version(data: &[u8], machine: Machine) -> Option<[u16; 4]> {
    let image = Image::parse(data, machine.wide).ok()?;
    let resources = image
        .directories
        .resource_directory(data, &image.sections)
        .ok()??;
    let types = resources.root().ok()?.entries;
    let mut entry = types
        .iter()
        .find(|entry| entry.name_or_id().id() == Some(pe::RT_VERSION))?;
    // Below the type come the resource's name and its language.
    for _ in 0..2 {
        entry = entry.data(resources).ok()?.table()?.entries.first()?;
    }
    let address = entry.data(resources).ok()?.data()?.offset_to_data.get(LE);
    // `VS_FIXEDFILEINFO` follows three numbers, the key `VS_VERSION_INFO` and padding.
    let fixed: &[object::U16<LE>] = image
        .sections
        .pe_data_at(data, address)?
        .read_slice_at(40, 8)
        .ok()?;
    let half = |index: usize| fixed[index].get(LE);
    ([half(1), half(0)] == [0xfeef, 0x04bd]).then(|| [half(5), half(4), half(7), half(6)])
}

impl<'a> Image<'a> {
    fn parse(data: &'a [u8], wide: bool) -> object::Result<Self> {
        if wide {
            Self::parse_class::<ImageNtHeaders64>(data)
        } else {
            Self::parse_class::<ImageNtHeaders32>(data)
        }
    }

    fn parse_class<Pe: ImageNtHeaders>(data: &'a [u8]) -> object::Result<Self> {
        let mut offset = ImageDosHeader::parse(data)?.nt_headers_offset().into();
        let (headers, directories) = Pe::parse(data, &mut offset)?;
        let sections = headers.sections(data, offset)?;
        Ok(Self {
            data,
            file: headers.file_header(),
            directories,
            sections,
        })
    }

    fn exports(&self) -> Option<ExportTable<'a>> {
        self.directories
            .export_table(self.data, &self.sections)
            .ok()?
    }
}
