//! What GPU files there are, what they are called, and where each product keeps them.

mod files;
mod libraries;
mod products;

use std::fmt;
use std::path::Path;

use ldgpu_binary::{Architecture, Binary, Format, Machine};
use serde::Serialize;

use crate::Majors;
use crate::disk::matches;

/// The sorts of file that can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A shared library.
    Library,
    /// A set of headers. The answer is the folder to pass to `-I`.
    Headers,
    /// A program.
    Program,
    /// A static library.
    Static,
    /// A library of LLVM bitcode.
    Bitcode,
}

/// How a product relates to CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Part of the CUDA toolkit.
    Toolkit,
    /// Released apart from the toolkit, but built for one of its major versions.
    AddOn,
    /// Part of NVIDIA's display driver. It must match the kernel's module and is never bundled.
    Driver,
    /// OpenCL's loader, or one of its drivers.
    OpenCl,
    /// Independent of CUDA.
    Other,
}

/// One thing that can be asked for.
#[derive(Debug)]
pub struct Entry {
    /// Its name, which is the one that cuda-pathfinder uses.
    pub name: &'static str,
    /// What sort of file it is.
    pub kind: Kind,
    /// Whether it must be opened with `RTLD_DEEPBIND`.
    pub deep_bind: bool,
    pub(crate) product: &'static Product,
    /// File names, the preferred first. `*` stands for a version.
    linux: Names,
    windows: Names,
    /// Folders below a prefix that come before the usual ones for its kind.
    folders: &'static [&'static str],
    /// Libraries that some release of it links or opens by name.
    pub(crate) uses: &'static [&'static str],
    /// The stems of the files that it opens by name and that must be of its own release.
    pub(crate) parts: &'static [&'static str],
}

type Names = &'static [(&'static str, Majors)];

/// Files that are released together.
#[derive(Debug, PartialEq)]
pub(crate) struct Product {
    pub(crate) family: Family,
    /// Its name on PyPI without the `-cu12`, or nothing.
    pub(crate) package: &'static str,
    /// Its prefixes below site-packages.
    pub(crate) wheels: &'static [&'static str],
    /// Variables that name its prefix.
    pub(crate) variables: &'static [&'static str],
    /// Where its own installers put it: below `/`, or on Windows below Program Files.
    pub(crate) installs: &'static [&'static str],
}

/// Every entry of one kind.
pub fn entries(kind: Kind) -> &'static [Entry] {
    match kind {
        Kind::Library => libraries::LIBRARIES,
        Kind::Headers => files::HEADERS,
        Kind::Program => files::PROGRAMS,
        Kind::Static => files::STATIC,
        Kind::Bitcode => files::BITCODE,
    }
}

/// The entry of that name, in any letter case.
pub fn entry(kind: Kind, name: &str) -> Option<&'static Entry> {
    let named = |entry: &&Entry| entry.name.eq_ignore_ascii_case(name);
    entries(kind).iter().find(named)
}

/// The entry that someone means by `text`: its name, with or without `lib`, or the name of its file.
/// A file name may allow only some versions of CUDA. Where kinds share a name, a library wins.
pub fn lookup(kind: Option<Kind>, text: &str) -> Option<(&'static Entry, Majors)> {
    let text = text.trim();
    let kinds = Kind::ALL
        .into_iter()
        .filter(|each| kind.is_none_or(|kind| kind == *each));
    let named = |kind| entry(kind, text).or_else(|| entry(kind, text.strip_prefix("lib")?));
    let filed = |entry: &'static Entry| Some((entry, entry.majors_of(text)?));
    let by_name = kinds
        .clone()
        .find_map(named)
        .map(|entry| (entry, Majors::ANY));
    by_name.or_else(|| kinds.flat_map(entries).find_map(filed))
}

/// The library that a soname or file name such as `libcublas.so.12.9.1` or `nvcuda.dll` belongs
/// to, and the versions of CUDA that the name allows. A part counts as the library that opens it.
pub fn identify(file_name: &str) -> Option<(&'static Entry, Majors)> {
    let has_part = |entry: &&Entry| entry.parts.iter().any(|part| is_part(part, file_name));
    let entry = whole(file_name).or_else(|| entries(Kind::Library).iter().find(has_part))?;
    Some((entry, entry.majors_of(file_name).unwrap_or(Majors::ANY)))
}

/// Whether a file is one of the stand-ins that NVIDIA ships for linking, which do nothing.
pub fn is_link_stub(binary: &Binary) -> bool {
    let real = binary.path().canonicalize();
    is_stub_at(binary, real.as_deref().unwrap_or(binary.path()))
}

pub(crate) fn is_stub_at(binary: &Binary, real: &Path) -> bool {
    let Some((entry, _)) = binary.soname().and_then(identify) else {
        return false;
    };
    // No working driver gets by without the C library.
    let hollow = || binary.needed().is_empty() && binary.imports().is_empty();
    binary.machine().format == Format::Elf
        && (real
            .parent()
            .is_some_and(|folder| folder.ends_with("stubs"))
            || entry.family() == Family::Driver && hollow())
}

/// Whether `file_name` is some version of the part with that stem.
pub(crate) fn is_part(stem: &str, file_name: &str) -> bool {
    let after = |name: &str, start| {
        name.strip_prefix(stem)
            .is_some_and(|rest| rest.starts_with(start))
    };
    after(file_name, "64_")
        || file_name
            .strip_prefix("lib")
            .is_some_and(|name| after(name, ".so"))
}

impl Entry {
    /// How it relates to CUDA.
    pub fn family(&self) -> Family {
        self.product.family
    }

    /// Its file names on a platform, the preferred first, and none where it does not exist.
    /// `*` stands for a version.
    pub fn file_names(&self, format: Format) -> impl Iterator<Item = &'static str> + use<> {
        self.names(format).iter().map(|(name, _)| *name)
    }

    /// Whether the choice of a CUDA version applies to it.
    pub(crate) fn follows_cuda(&self) -> bool {
        matches!(self.family(), Family::Toolkit | Family::AddOn)
    }

    pub(crate) fn names(&self, format: Format) -> Names {
        match format {
            Format::Elf => self.linux,
            Format::Pe => self.windows,
        }
    }

    /// How well a file name fits, the best being 0: a listed name, then such a name with more of
    /// its version, then the name with no version, which only the file's contents can place.
    pub(crate) fn rank(&self, format: Format, file_name: &str) -> Option<(usize, Majors)> {
        let names = self.names(format);
        let rank = |(index, (name, majors)): (usize, &(&str, Majors))| {
            if matches(name, file_name, format) {
                return Some((2 * index, *majors));
            }
            let rest = file_name.strip_prefix(name)?.strip_prefix('.')?;
            let numbers = rest
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b'.');
            numbers.then_some((2 * index + 1, *majors))
        };
        names.iter().enumerate().find_map(rank).or_else(|| {
            let rest = names.first()?.0.strip_prefix(file_name)?;
            (file_name.ends_with(".so") && rest.starts_with('.'))
                .then_some((usize::MAX, Majors::ANY))
        })
    }

    /// The versions of CUDA that a name allows, if it is one of this entry's.
    pub(crate) fn majors_of(&self, file_name: &str) -> Option<Majors> {
        let format = if file_name.starts_with("lib") {
            Format::Elf
        } else {
            Format::Pe
        };
        Some(self.rank(format, file_name)?.1)
    }

    /// The folders below a prefix in which it may lie, in order.
    pub(crate) fn folders(&self, machine: Machine) -> impl Iterator<Item = &'static str> + use<> {
        let arm = machine.architecture == Architecture::Aarch64;
        let usual: &[&str] = match (self.kind, machine.format, arm) {
            (Kind::Library, Format::Elf, false) => &["lib64", "lib", "targets/x86_64-linux/lib"],
            (Kind::Library, Format::Elf, true) => &[
                "lib64",
                "lib",
                "targets/sbsa-linux/lib",
                "targets/aarch64-linux/lib",
            ],
            (Kind::Static, Format::Elf, false) => &[
                "lib64",
                "lib",
                "targets/x86_64-linux/lib",
                "lib/x86_64-linux-gnu",
            ],
            (Kind::Static, Format::Elf, true) => &[
                "lib64",
                "lib",
                "targets/sbsa-linux/lib",
                "targets/aarch64-linux/lib",
                "lib/aarch64-linux-gnu",
            ],
            (Kind::Headers, Format::Elf, false) => &[
                "include",
                "targets/x86_64-linux/include",
                "include/x86_64-linux-gnu",
            ],
            (Kind::Headers, Format::Elf, true) => &[
                "include",
                "targets/sbsa-linux/include",
                "targets/aarch64-linux/include",
                "include/aarch64-linux-gnu",
            ],
            (Kind::Headers, Format::Pe, _) => &["include"],
            (Kind::Program, Format::Elf, _) => &["bin"],
            (Kind::Library | Kind::Program, Format::Pe, false) => &["bin/x64", "bin/x86_64", "bin"],
            (Kind::Library | Kind::Program, Format::Pe, true) => &["bin/arm64", "bin"],
            (Kind::Static, Format::Pe, false) => &["lib/x64", "lib"],
            (Kind::Static, Format::Pe, true) => &["lib/arm64"],
            (Kind::Bitcode, ..) => &["lib"],
        };
        self.folders.iter().chain(usual).copied()
    }

    /// What to give `pip install` for one version of CUDA.
    pub(crate) fn package(&self, major: u32) -> Option<String> {
        let package = match self.product.package {
            "" => return None,
            // NVVM was part of the compiler's wheel before CUDA 13.
            "nvidia-nvvm" if major < 13 => "nvidia-cuda-nvcc",
            package => package,
        };
        Some(match self.family() {
            Family::Toolkit if major >= 13 => package.to_owned(),
            Family::Toolkit | Family::AddOn => format!("{package}-cu{major}"),
            _ => package.to_owned(),
        })
    }

    const fn new(
        kind: Kind,
        name: &'static str,
        product: &'static Product,
        linux: Names,
        windows: Names,
    ) -> Self {
        Self {
            name,
            kind,
            deep_bind: false,
            product,
            linux,
            windows,
            folders: &[],
            uses: &[],
            parts: &[],
        }
    }

    const fn within(self, folders: &'static [&'static str]) -> Self {
        Self { folders, ..self }
    }

    const fn using(self, uses: &'static [&'static str]) -> Self {
        Self { uses, ..self }
    }

    const fn opening(self, parts: &'static [&'static str]) -> Self {
        Self { parts, ..self }
    }
}

impl Kind {
    /// All of them.
    pub const ALL: [Self; 5] = [
        Self::Library,
        Self::Program,
        Self::Static,
        Self::Bitcode,
        Self::Headers,
    ];
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Library => "library",
            Self::Headers => "header set",
            Self::Program => "program",
            Self::Static => "static library",
            Self::Bitcode => "bitcode library",
        })
    }
}

/// The library of a name that the catalogue itself uses.
pub(crate) fn library(name: &str) -> &'static Entry {
    entry(Kind::Library, name).expect("the catalogue names only its own libraries")
}

/// The library that a name stands for, which is none if it is only a part.
pub(crate) fn whole(file_name: &str) -> Option<&'static Entry> {
    let named = |entry: &&Entry| entry.majors_of(file_name).is_some();
    entries(Kind::Library).iter().find(named)
}
