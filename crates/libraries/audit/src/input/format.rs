//! Tells formats apart by their first bytes, so that a refusal can name what it was given.

use std::io::Read;
use std::path::Path;

use crate::Problem;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Archive,
    /// A relocatable ELF object.
    Object,
    Bitcode,
    /// Any other ELF file: a program or a shared library.
    Linked,
    Zip,
    /// Code for another system.
    Foreign(&'static str),
    Text,
    Other(&'static str),
}

impl Format {
    /// The number of bytes that [`Self::of`] looks at.
    pub(crate) const HEAD: usize = 20;

    pub(crate) fn of_file(path: &Path) -> Result<Self, Problem> {
        let mut head = Vec::with_capacity(Self::HEAD);
        let mut file = super::open(path)?.take(Self::HEAD as u64);
        file.read_to_end(&mut head)
            .map_err(|error| Problem::io(path, &error))?;
        Ok(Self::of(&head))
    }

    pub(crate) fn of(data: &[u8]) -> Self {
        let head = &data[..data.len().min(Self::HEAD)];
        match head {
            [] => Self::Other("an empty file"),
            [0x7f, b'E', b'L', b'F', ..] => match head.get(16..18) {
                Some([1, 0] | [0, 1]) => Self::Object,
                _ => Self::Linked,
            },
            _ if head.starts_with(b"!<arch>\n") || head.starts_with(b"!<thin>\n") => Self::Archive,
            _ if head.starts_with(super::bitcode::MAGIC) => Self::Bitcode,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [b'M', b'Z', ..] => Self::Foreign("a Windows PE file"),
            [0x64, 0x86 | 0xaa, ..] | [0x4c, 0x01, ..] | [0, 0, 0xff, 0xff, ..] => {
                Self::Foreign("a Windows COFF object")
            }
            [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
            | [0xca, 0xfe, 0xba, 0xbe | 0xbf, 0, 0, 0, ..0x2d, ..]
            | [0xde, 0xc0, 0x17, 0x0b, ..] => Self::Foreign("a Mach-O file"),
            [0, b'a', b's', b'm', ..] => Self::Foreign("WebAssembly"),
            _ if head.starts_with(b"<bigaf>\n") => Self::Foreign("an AIX archive"),
            [0x1f, 0x8b, ..] => Self::Other("compressed with gzip"),
            _ if head.iter().all(|b| *b >= b' ' || b.is_ascii_whitespace()) => Self::Text,
            _ => Self::Other("data of an unknown format"),
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Archive => "an archive",
            Self::Object => "an object file",
            Self::Bitcode => "LLVM bitcode",
            Self::Linked => "a program or shared library",
            Self::Zip => "a zip file",
            Self::Text => "text",
            Self::Foreign(name) | Self::Other(name) => name,
        }
    }
}
