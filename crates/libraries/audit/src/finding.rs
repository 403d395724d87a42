//! What an audit found, in the one shape that both audits, the baseline and the printer share.

use serde::{Deserialize, Serialize};

use crate::Name;

/// Everything of one kind and cause that is wrong with one subject.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What a baseline calls it.
    pub kind: Kind,
    /// Whether it fails the audit.
    pub severity: Severity,
    /// What the items are, as a plural noun phrase.
    pub summary: &'static str,
    /// Why it happened, where the files tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// The next step.
    pub hint: String,
    /// The symbols, members or libraries concerned. Never empty.
    pub items: Vec<Item>,
    /// The public symbols that a program cannot use because of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<Name>,
}

/// One symbol, member or library of a finding.
#[derive(Debug, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item {
    /// The member or file that needs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed_by: Option<String>,
    /// What a baseline matches.
    #[serde(flatten)]
    pub name: Name,
    /// The library or file that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_in: Option<String>,
    /// Anything else worth knowing about it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// A link or a load fails, or something is shipped that must not be.
    Fault,
    /// It links and loads, but not in every way that a user would try.
    Warning,
}

/// The kinds of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// The shared library exports a symbol that the archives lack.
    MissingExport,
    /// Nothing defines a symbol that a member or a loaded file needs.
    UndefinedSymbol,
    /// A symbol lives in a part of the library that is a separate archive.
    SubLibrary,
    /// A symbol lives in an archive of the same build, which only the shared library names.
    SiblingLibrary,
    /// A symbol lives in a library that nothing names as a dependency.
    UndeclaredLibrary,
    /// Relocatable CUDA device code has not been linked.
    DeviceLink,
    /// A symbol exists only for libstdc++'s other `std::string`.
    StringAbi,
    /// Two members that are linked together define one symbol.
    DuplicateDefinition,
    /// A symbol is thread-local in one file of the link and not in another.
    ThreadLocalMismatch,
    /// A member cannot go into a position-independent file.
    NotPositionIndependent,
    /// An archive's symbol index is absent or incomplete.
    BadIndex,
    /// A library that is asked for by name does not exist.
    LibraryNotFound,
    /// An archive is listed before one that needs it.
    LinkOrder,
    /// A symbol is in a dependency's archive, but hidden in its shared library.
    StaticOnly,
    /// A member runs code at start-up, and nothing makes the linker take it.
    SelfRegistering,
    /// A member is not an object file.
    NotAnObject,
    /// A loaded library lacks a symbol version that another needs.
    MissingVersion,
    /// The loader takes a file that does not work over a later one that does.
    Shadowed,
    /// A file cannot load without a GPU library.
    HardLink,
    /// A GPU driver is shipped along.
    BundledDriver,
    /// A link stub is shipped along, or would be loaded.
    LinkStub,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Finding {
    /// A fault, or `None` when there are no items.
    pub(crate) fn fault(
        kind: Kind,
        summary: &'static str,
        hint: impl Into<String>,
        mut items: Vec<Item>,
    ) -> Option<Self> {
        items.sort_unstable();
        items.dedup();
        (!items.is_empty()).then(|| Self {
            kind,
            severity: Severity::Fault,
            summary,
            cause: None,
            hint: hint.into(),
            items,
            breaks: Vec::new(),
        })
    }

    /// A warning, or `None` when there are no items.
    pub(crate) fn warning(
        kind: Kind,
        summary: &'static str,
        hint: impl Into<String>,
        items: Vec<Item>,
    ) -> Option<Self> {
        Some(Self {
            severity: Severity::Warning,
            ..Self::fault(kind, summary, hint, items)?
        })
    }

    pub(crate) fn because(mut self, cause: impl Into<String>) -> Self {
        self.cause = Some(cause.into());
        self
    }
}

impl Item {
    pub(crate) fn new(name: impl Into<Name>) -> Self {
        Self {
            needed_by: None,
            name: name.into(),
            found_in: None,
            detail: None,
        }
    }

    pub(crate) fn needed_by(mut self, place: impl Into<String>) -> Self {
        self.needed_by = Some(place.into());
        self
    }

    pub(crate) fn found_in(mut self, place: impl Into<String>) -> Self {
        self.found_in = Some(place.into());
        self
    }

    pub(crate) fn detail(mut self, detail: impl Into<String>) -> Self {
        self.detail = Some(detail.into());
        self
    }
}
