//! One mapped file, seen the same way whatever its format.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{fmt, io};

use memmap2::Mmap;
use serde::Serialize;

use crate::{Machine, elf, pe};

/// A program or shared library. Only the pages that hold its tables are ever read.
///
/// ELF files are read through their segments, as the loader reads them, so they need no section
/// headers. Symbols whose names are not UTF-8 are left out.
pub struct Binary {
    path: PathBuf,
    identity: Identity,
    map: Mmap,
    header: Header,
    tables: Tables,
}

/// What is read when a file is opened.
pub(crate) struct Header {
    pub(crate) machine: Machine,
    pub(crate) kind: Kind,
    pub(crate) soname: Option<String>,
    pub(crate) needed: Vec<String>,
    pub(crate) rpath: Option<OsString>,
    pub(crate) runpath: Option<OsString>,
    pub(crate) interpreter: Option<PathBuf>,
    pub(crate) skips_default_folders: bool,
}

enum Tables {
    Elf(Box<elf::Tables>),
    Pe,
}

#[cfg(unix)]
type Identity = (u64, u64);
#[cfg(not(unix))]
type Identity = PathBuf;

/// What a file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A program, position-independent or not. The loader refuses one as a library.
    Program,
    /// A shared library.
    Library,
}

/// A symbol that the loader must find for a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Import<'a> {
    /// Its name, not demangled.
    pub name: &'a str,
    /// The symbol version asked for.
    pub version: Option<&'a str>,
    /// The library it is expected in: always known for PE, and for ELF when it has a version.
    pub library: Option<&'a str>,
    /// Whether it may stay undefined.
    pub weak: bool,
}

/// A symbol that a file offers. The markers of version definitions are not among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Export<'a> {
    /// Its name, not demangled.
    pub name: &'a str,
    /// Its symbol version.
    pub version: Option<&'a str>,
    /// Whether a new link gets this definition: false for `name@VERSION`.
    pub default: bool,
    /// Whether it is weak, or unique as the static variables of inline functions are.
    pub weak: bool,
    /// What it names.
    pub kind: ExportKind,
}

/// What an export names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExportKind {
    /// Code, indirect functions included.
    Function,
    /// A variable.
    Data,
    /// A thread-local variable.
    ThreadLocal,
    /// A bare label, such as `_end`.
    Untyped,
}

/// A symbol version that a file requires of one of its libraries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NeededVersion {
    /// The library, as named in [`Binary::needed`].
    pub library: String,
    /// The version.
    pub version: String,
    /// Whether the loader goes on without it.
    pub weak: bool,
}

/// Why a file cannot be used. The text reads on from the file's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing has that name.
    #[error("no such file")]
    Absent,
    /// A symbolic link leads nowhere.
    #[error("a link to {}, which does not exist", .0.display())]
    DanglingLink(PathBuf),
    /// Symbolic links lead back to themselves.
    #[error("a loop of symbolic links")]
    LinkLoop,
    /// The file, or a folder above it, may not be read.
    #[error("permission denied")]
    Denied,
    /// Another failure of the file system.
    #[error("{0}")]
    Unreadable(String),
    /// A folder, device or pipe.
    #[error("not a regular file")]
    NotAFile,
    /// Neither ELF nor PE, or an ELF object or core file.
    #[error("not a program or shared library")]
    OtherFormat,
    /// The file ends before its segments do. Loading it kills the process with `SIGBUS`.
    #[error("truncated: it has {size} bytes and needs at least {needed}")]
    Truncated {
        /// What it was built for, if that much is left.
        machine: Option<Machine>,
        /// Its length.
        size: u64,
        /// Where its headers say that it ends.
        needed: u64,
    },
    /// Its tables contradict themselves.
    #[error("damaged: {0}")]
    Malformed(String),
    /// Sound, but for another machine than the process. Only a search says this.
    #[error("built for {0}")]
    OtherMachine(Machine),
    /// A program where a library is needed. Only a search says this.
    #[error("a program, not a shared library")]
    NotALibrary,
}

impl Binary {
    /// Maps a file and reads its headers.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let failed = |error| Error::from_io(path, &error);
        // Opening a pipe would block, so the type is looked at first.
        let metadata = fs::metadata(path).map_err(failed)?;
        if !metadata.is_file() {
            return Err(Error::NotAFile);
        }
        if metadata.len() == 0 {
            return Err(Error::Truncated {
                machine: None,
                size: 0,
                needed: 64,
            });
        }
        let file = File::open(path).map_err(failed)?;
        // SAFETY: every read of the map is bounds-checked. Like the system loader, this relies on
        // nobody rewriting the file in place meanwhile.
        let map = unsafe { Mmap::map(&file) }.map_err(failed)?;
        // Read-ahead would fetch megabytes around each table of a file that is not yet cached.
        #[cfg(unix)]
        map.advise(memmap2::Advice::Random).map_err(failed)?;
        let (header, tables) = if map.starts_with(b"\x7fELF") {
            let (header, tables) = elf::read(&map)?;
            (header, Tables::Elf(Box::new(tables)))
        } else if map.starts_with(b"MZ") {
            (pe::read(&map)?, Tables::Pe)
        } else {
            return Err(Error::OtherFormat);
        };
        #[cfg(unix)]
        let identity = {
            use std::os::unix::fs::MetadataExt;
            (metadata.dev(), metadata.ino())
        };
        #[cfg(not(unix))]
        let identity = fs::canonicalize(path).map_err(failed)?;
        Ok(Self {
            path: path.to_owned(),
            identity,
            map,
            header,
            tables,
        })
    }

    /// The path it was opened by, with links not followed.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether both are one file, under whatever names.
    pub fn same_file(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.map.len() as u64
    }

    /// What it was built for.
    pub fn machine(&self) -> Machine {
        self.header.machine
    }

    /// Whether it is a program or a library.
    pub fn kind(&self) -> Kind {
        self.header.kind
    }

    /// `DT_SONAME`, or the name in a PE file's export table.
    pub fn soname(&self) -> Option<&str> {
        self.header.soname.as_deref()
    }

    /// Whether, once loaded, it satisfies a request for `name` with no search.
    pub fn answers_to(&self, name: &str) -> bool {
        match self.tables {
            Tables::Elf(_) => self.soname() == Some(name),
            Tables::Pe => self
                .path
                .file_name()
                .is_some_and(|own| own.eq_ignore_ascii_case(name)),
        }
    }

    /// The libraries that must load with it, in order. Delay-loaded DLLs are not among them.
    pub fn needed(&self) -> &[String] {
        &self.header.needed
    }

    /// `DT_RPATH`, as written.
    pub fn rpath(&self) -> Option<&OsStr> {
        self.header.rpath.as_deref()
    }

    /// `DT_RUNPATH`, as written.
    pub fn runpath(&self) -> Option<&OsStr> {
        self.header.runpath.as_deref()
    }

    /// The loader that a program names.
    pub fn interpreter(&self) -> Option<&Path> {
        self.header.interpreter.as_deref()
    }

    pub(crate) fn skips_default_folders(&self) -> bool {
        self.header.skips_default_folders
    }

    /// The symbols that the loader looks up for it: those that a relocation refers to and that the
    /// file does not define, and the variables that a program copies. Ordinals are left out.
    pub fn imports(&self) -> Vec<Import<'_>> {
        match &self.tables {
            Tables::Elf(tables) => tables.imports(&self.map),
            Tables::Pe => pe::imports(&self.map, self.machine()),
        }
    }

    /// The symbols that it offers.
    pub fn exports(&self) -> Vec<Export<'_>> {
        match &self.tables {
            Tables::Elf(tables) => tables.exports(&self.map),
            Tables::Pe => pe::exports(&self.map, self.machine()),
        }
    }

    /// Whether the loader would bind such an import to this file. One hash lookup.
    pub fn defines(&self, name: &str, version: Option<&str>) -> bool {
        match &self.tables {
            Tables::Elf(tables) => tables.defines(&self.map, name, version),
            Tables::Pe => pe::defines(&self.map, self.machine(), name),
        }
    }

    /// What a new link gets for a plain `name`: unlike the loader, it never takes an old version.
    pub fn offers(&self, name: &str) -> Option<ExportKind> {
        match &self.tables {
            Tables::Elf(tables) => tables.offers(&self.map, name),
            Tables::Pe => self.defines(name, None).then_some(ExportKind::Untyped),
        }
    }

    /// The symbol versions that it defines, without the one that stands for the file itself.
    pub fn defined_versions(&self) -> impl Iterator<Item = &str> {
        self.elf()
            .into_iter()
            .flat_map(elf::Tables::defined_versions)
    }

    /// The symbol versions that it requires.
    pub fn needed_versions(&self) -> impl Iterator<Item = &NeededVersion> {
        self.elf()
            .into_iter()
            .flat_map(elf::Tables::needed_versions)
    }

    /// The contents of a section. Only the pages that the caller touches are read.
    pub fn section(&self, name: &str) -> Option<&[u8]> {
        match &self.tables {
            Tables::Elf(tables) => tables.section(&self.map, name),
            Tables::Pe => pe::section(&self.map, self.machine(), name),
        }
    }

    /// The bytes that a variable exported by an ELF file starts out with.
    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.elf()?.variable(&self.map, name)
    }

    /// The four numbers of a PE file's version resource.
    pub fn file_version(&self) -> Option<[u16; 4]> {
        match self.tables {
            Tables::Elf(_) => None,
            Tables::Pe => pe::file_version(&self.map, self.machine()),
        }
    }

    fn elf(&self) -> Option<&elf::Tables> {
        match &self.tables {
            Tables::Elf(tables) => Some(tables),
            Tables::Pe => None,
        }
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Binary").field(&self.path).finish()
    }
}

impl Error {
    /// Says why `path` could not be opened, telling a missing file from a broken link.
    pub fn from_io(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => fs::read_link(path).map_or(Self::Absent, Self::DanglingLink),
            io::ErrorKind::NotADirectory => Self::Absent,
            io::ErrorKind::PermissionDenied => Self::Denied,
            // `ErrorKind::FilesystemLoop` is not stable yet; 40 is Linux's `ELOOP`.
            _ if cfg!(target_os = "linux") && error.raw_os_error() == Some(40) => Self::LinkLoop,
            _ => Self::Unreadable(error.to_string()),
        }
    }

    /// Refuses a file that is shorter than `needed`.
    pub(crate) fn check_length(
        data: &[u8],
        needed: u64,
        machine: Option<Machine>,
    ) -> Result<(), Self> {
        let size = data.len() as u64;
        if size < needed {
            Err(Self::Truncated {
                machine,
                size,
                needed,
            })
        } else {
            Ok(())
        }
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
