//! Why an audit could not be made.

use std::path::{Path, PathBuf};

/// An input that cannot be audited. Its text ends with a hint.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}\nhint: {}", .path.display(), .problem.hint())]
pub struct Error {
    /// The file, as `archive(member)` where a member is at fault.
    pub path: PathBuf,
    /// What is wrong with it.
    pub problem: Problem,
}

/// What is wrong with an input. The text reads on from its name and a colon.
#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// It cannot be opened, or is a damaged program or shared library.
    #[error(transparent)]
    File(#[from] ldgpu_binary::Error),
    /// It is cut short, or contradicts itself.
    #[error("truncated or damaged: {0}")]
    Damaged(String),
    /// It has the format named.
    #[error("it is {0}, and the audit is for ELF")]
    NotElf(&'static str),
    /// It is a wheel whose code has the format named.
    #[error("its code is {0}, and the audit is for ELF")]
    ForeignWheel(&'static str),
    /// A wheel's files cannot be written to the temporary folder.
    #[error("cannot unpack it: {0}")]
    Scratch(std::io::Error),
    /// It is ELF, but does not belong where it was given.
    #[error("it is {found}, where {expected} is expected")]
    Misplaced {
        /// What it is.
        found: &'static str,
        /// What belongs there.
        expected: &'static str,
    },
    /// It is for another processor than the file named.
    #[error("it is built for another processor than {0}")]
    OtherMachine(String),
    /// It holds a compiler's intermediate code, and no symbol table.
    #[error("it is {0} with no symbol table, so what it defines cannot be read")]
    OpaqueLto(&'static str),
    /// A linker script does more than name inputs.
    #[error("the linker script uses `{0}`, which the audit does not follow")]
    ScriptCommand(String),
    /// A linker script leads back to itself.
    #[error("the linker script includes itself")]
    ScriptCycle,
    /// No folder holds the library named.
    #[error("cannot find {0}")]
    NoLibrary(String),
    /// It is past a limit.
    #[error("{what} is over the limit of {limit}")]
    TooLarge {
        /// What was measured.
        what: &'static str,
        /// The most that is read.
        limit: &'static str,
    },
    /// A line of a baseline file is wrong.
    #[error("line {line}: {reason}")]
    Baseline {
        /// Its number.
        line: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// A baseline was to be written over another kind of file.
    #[error("it is not a baseline, so it is not replaced")]
    NotABaseline,
    /// The C compiler did not name a C library that suits the archives.
    #[error("{0}")]
    Toolchain(String),
    /// `pkg-config` did not answer.
    #[error("{0}")]
    PkgConfig(String),
    /// It holds nothing of the kind named.
    #[error("it holds no {0}")]
    Empty(&'static str),
}

impl Problem {
    pub(crate) fn at(self, path: &Path) -> Error {
        Error {
            path: path.to_owned(),
            problem: self,
        }
    }

    pub(crate) fn io(path: &Path, error: &std::io::Error) -> Self {
        ldgpu_binary::Error::from_io(path, error).into()
    }

    fn hint(&self) -> &'static str {
        use ldgpu_binary::Error::{Malformed, Truncated};
        match self {
            Self::Damaged(_) | Self::File(Malformed(_) | Truncated { .. }) => {
                "build or download it again"
            }
            Self::File(_) | Self::Empty(_) => "check the path",
            Self::Scratch(_) => "set TMPDIR to a folder with room for its libraries",
            Self::NotElf(_) | Self::ForeignWheel(_) => "give the files of a Linux build",
            Self::Misplaced { .. } => {
                "`audit static` takes archives, with their twin after --shared; \
                 `audit deps` takes programs and shared libraries"
            }
            Self::OtherMachine(_) => "audit the files of one build at a time",
            Self::OpaqueLto(_) => "build it with -ffat-lto-objects, or without -flto",
            Self::ScriptCommand(_) | Self::ScriptCycle => "name the libraries themselves",
            Self::NoLibrary(_) => "install it, or name its folder with -L",
            Self::TooLarge { .. } => "check that this is the file that you meant",
            Self::Baseline { .. } => "--write-baseline writes a file to start from",
            Self::NotABaseline => "choose another name, or remove the file",
            Self::Toolchain(_) => "set CC to the C compiler that would link the archives",
            Self::PkgConfig(_) => "check the name, and that PKG_CONFIG_PATH leads to its .pc file",
        }
    }
}

impl From<object::Error> for Problem {
    fn from(error: object::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The error of a walk through folders.
pub(crate) fn walking(error: walkdir::Error) -> Error {
    let path = error.path().unwrap_or(Path::new("")).to_owned();
    let cause = error.into_io_error();
    let cause = cause.unwrap_or_else(|| std::io::ErrorKind::Other.into());
    Problem::io(&path, &cause).at(&path)
}
