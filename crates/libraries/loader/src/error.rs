//! Why a library, a symbol or a call failed.

use std::fmt;
use std::path::PathBuf;

/// The result of anything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, with the library and the symbol that it concerns. One pointer wide.
///
/// `Debug` prints the same text as `Display`, so that `main` can return it.
pub struct Error(Box<Details>);

struct Details {
    library: String,
    symbol: Option<String>,
    kind: ErrorKind,
}

/// What went wrong.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// No usable copy of the library was found.
    #[error(transparent)]
    NotFound(ldgpu_finder::Error),
    /// The system refused a file.
    #[error("cannot load {}: {reason}", path.display())]
    Load {
        /// The library, or one that it needs.
        path: PathBuf,
        /// The system loader's words.
        reason: String,
    },
    /// The library lacks the symbol.
    #[error("{reason}")]
    Symbol {
        /// The system loader's words, or the driver's answer.
        reason: String,
    },
    /// The loaded version of CUDA lacks the function, or gives it other arguments.
    #[error(
        "this form belongs to CUDA {needed}, and {} is of {}\n\
         hint: install CUDA {needed}'s libraries, or use the loaded version's form",
        path.display(),
        loaded.map_or("another version".to_owned(), |major| format!("CUDA {major}"))
    )]
    OtherVersion {
        /// The version whose signature the caller has.
        needed: u32,
        /// The version that is loaded.
        loaded: Option<u32>,
        /// The loaded file.
        path: PathBuf,
    },
    /// The function ran, and reported a failure.
    #[error("{} ({code})", name.unwrap_or("an unknown status"))]
    Status {
        /// What it returned.
        code: u32,
        /// The header's name for that.
        name: Option<&'static str>,
    },
}

impl Error {
    pub(crate) fn new(library: &str, kind: ErrorKind) -> Self {
        Self(Box::new(Details {
            library: library.to_owned(),
            symbol: None,
            kind,
        }))
    }

    /// Says which symbol the caller was after.
    pub fn with_symbol(mut self, symbol: &str) -> Self {
        self.0.symbol = Some(symbol.to_owned());
        self
    }

    /// The library's name.
    pub fn library(&self) -> &str {
        &self.0.library
    }

    /// The symbol's name, if one was asked for.
    pub fn symbol(&self) -> Option<&str> {
        self.0.symbol.as_deref()
    }

    /// What went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The library's own status, if the function ran.
    pub fn status(&self) -> Option<u32> {
        match self.0.kind {
            ErrorKind::Status { code, .. } => Some(code),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details {
            library,
            symbol,
            kind,
        } = &*self.0;
        match (symbol, kind) {
            (Some(symbol), ErrorKind::Status { .. }) => write!(f, "{symbol} failed with {kind}"),
            (Some(symbol), _) => write!(f, "cannot use {symbol} of {library}: {kind}"),
            (None, _) => kind.fmt(f),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
