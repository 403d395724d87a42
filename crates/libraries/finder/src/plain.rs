//! What can be seen to be wrong with a header, program, static library or file of bitcode.

use std::fs::{self, File};
use std::path::Path;

use ldgpu_binary::{Architecture, Error, Format, Machine};
use object::read::archive::ArchiveFile;
use object::{ReadCache, ReadRef};

use crate::{Finder, Kind};

impl Finder {
    pub(crate) fn check_plain(&self, kind: Kind, path: &Path) -> Result<(), Error> {
        let failed = |error| Error::from_io(path, &error);
        let metadata = fs::metadata(path).map_err(failed)?;
        if !metadata.is_file() {
            return Err(Error::NotAFile);
        }
        let file = ReadCache::new(File::open(path).map_err(failed)?);
        let (size, machine) = (metadata.len(), self.environment.machine);
        reaches(size, 1)?;
        match kind {
            Kind::Static => check_archive(&file, size, machine),
            Kind::Bitcode => check_bitcode(&file, size),
            Kind::Program if !self.environment.is_windows() => {
                #[cfg(unix)]
                if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 == 0 {
                    return Err(Error::Unreadable("not executable".into()));
                }
                match self.loader.open(path) {
                    Ok(binary) if binary.machine() != machine => {
                        Err(Error::OtherMachine(binary.machine()))
                    }
                    Err(error @ Error::Truncated { .. }) => Err(error),
                    // Some of the tools are scripts.
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

/// Reads the start of each member, and nothing else of it.
fn check_archive(file: &ReadCache<File>, size: u64, machine: Machine) -> Result<(), Error> {
    let damaged = |error: object::Error| Error::Malformed(error.to_string());
    for member in ArchiveFile::parse(file).map_err(damaged)?.members() {
        let (start, length) = member.map_err(damaged)?.file_range();
        reaches(size, start.saturating_add(length))?;
        // An ELF header ends its first 20 bytes with the processor's number.
        let architecture = match file.read_bytes_at(start, 20) {
            Ok([0x7f, b'E', b'L', b'F', .., 62, 0]) => Architecture::X86_64,
            Ok([0x7f, b'E', b'L', b'F', .., 183, 0]) => Architecture::Aarch64,
            _ => continue,
        };
        if architecture != machine.architecture {
            return Err(Error::OtherMachine(Machine {
                format: Format::Elf,
                architecture,
                wide: true,
            }));
        }
    }
    Ok(())
}

/// After its magic number, LLVM's bitstream is a row of blocks. Each starts with a word whose two
/// lowest bits are 1, then its length in words.
fn check_bitcode(file: &ReadCache<File>, size: u64) -> Result<(), Error> {
    if file.read_bytes_at(0, 4) != Ok(b"BC\xc0\xde") {
        return Err(Error::Malformed("not LLVM bitcode".into()));
    }
    let mut end = 4;
    while let Ok(&[first, _, _, _, a, b, c, d]) = file.read_bytes_at(end, 8)
        && first & 3 == 1
    {
        end += 8 + 4 * u64::from(u32::from_le_bytes([a, b, c, d]));
    }
    reaches(size, end)
}

fn reaches(size: u64, needed: u64) -> Result<(), Error> {
    if size < needed {
        return Err(Error::Truncated {
            machine: None,
            size,
            needed,
        });
    }
    Ok(())
}
