//! Writes stand-ins for a shared library: one C file that defines the library's functions, each of
//! which jumps to the real one once `libldgpu` has found it.
//!
//! The file and `libldgpu` agree on two records, which `stub.c` describes. The code that reads them
//! is `crates/front/c/src/stub.rs`.

#![forbid(unsafe_code)]

mod source;
mod table;

use std::path::{Path, PathBuf};

use ldgpu_binary::{Architecture, Binary, Export, ExportKind, Format};
use ldgpu_finder::catalogue::lookup;
use ldgpu_finder::{Finder, Kind};

use crate::table::Table;

/// The stand-ins for one library.
pub struct Stub {
    /// What follows `-l` when the real library is linked.
    pub name: String,
    /// The file that the functions were read from, unless they come from a table.
    pub file: Option<PathBuf>,
    /// The functions that it defines.
    functions: Vec<Function>,
    /// The library's variables, for which nothing can stand in.
    pub variables: Vec<String>,
    /// The library's name for the finder, if it has one.
    catalogue_name: Option<String>,
    /// Only a library with this soname will do. Without it, the functions say what will.
    soname: Option<String>,
    /// The CUDA major version that the program is built for. Without it, the headers say.
    cuda: Option<u32>,
    /// Without them, a call that cannot be made ends the program, as it would if linked.
    statuses: Option<Statuses>,
}

/// What calls return that cannot be made.
#[derive(Clone, Copy)]
struct Statuses {
    library_absent: i32,
    function_absent: i32,
}

struct Function {
    name: String,
    returns: Returns,
    lookup: Lookup,
}

enum Lookup {
    /// What to call in the other major version, for a program built with CUDA 12 and with 13.
    AcrossVersions(&'static str),
    /// By its name alone.
    Plain,
    /// By name and symbol version. A program gets one that is not the default only by asking.
    Versioned { version: String, default: bool },
}

/// What a function gives back, as far as a stand-in must know.
#[derive(Clone, Copy)]
enum Returns {
    Status,
    Zero,
    Text,
    /// A status, and text through its second argument.
    TextArgument,
    /// A record of this many bytes, through a hidden pointer.
    Memory(u32),
}

/// Why there are no stand-ins.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The name is unknown, or its library is needed and not installed.
    #[error(transparent)]
    NotFound(#[from] ldgpu_finder::Error),
    /// The tables do not cover the version asked for.
    #[error(
        "stand-ins made from the name {0} serve CUDA 12 and 13\n\
         hint: for another version, give the library's path"
    )]
    OtherCuda(String),
    /// The file will not do.
    #[error("{}: {refusal}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        refusal: Refusal,
    },
}

/// Why a file can have no stand-ins.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It cannot be read.
    #[error("{0}\nhint: give a shared library, or a name such as cublas")]
    Unreadable(ldgpu_binary::Error),
    /// It is not for Linux on x86-64 or AArch64.
    #[error("built for {0}\nhint: stand-ins are for Linux on x86-64 and 64-bit Arm")]
    Machine(ldgpu_binary::Machine),
    /// It is a program.
    #[error("a program, not a shared library\nhint: name the library that the program links to")]
    Program,
    /// It has nothing to stand in for.
    #[error("exports no functions\nhint: link it in the ordinary way")]
    NoFunctions,
    /// Loading would call the stand-ins themselves.
    #[error("the C library is needed to load any other\nhint: link it in the ordinary way")]
    CLibrary,
}

impl Stub {
    /// Stand-ins for a path, or for a name in the catalogue. `cuda` is the major version that the
    /// program is built for, if its headers are not to say.
    pub fn new(library: &Path, cuda: Option<u32>) -> Result<Self, Error> {
        let read = |path: &Path, cuda| {
            Self::from_file(path, cuda).map_err(|refusal| Error::File {
                path: path.to_owned(),
                refusal,
            })
        };
        let text = library.to_string_lossy();
        // What follows `-l` names a library too, though the catalogue may call it something else.
        let known = lookup(Some(Kind::Library), &text)
            .or_else(|| lookup(Some(Kind::Library), &format!("lib{text}.so")));
        let is_path = match known {
            Some(_) => text.contains(".so") && library.exists(),
            None => text.contains('/') || text.contains(".so") || library.is_file(),
        };
        if is_path {
            return read(library, cuda);
        }
        let name = known.map_or(&*text, |(entry, _)| entry.name);
        let cuda = cuda.or(known.and_then(|(_, majors)| majors.single()));
        match Self::from_table(name, cuda) {
            Some(stub) if matches!(cuda, None | Some(12 | 13)) => Ok(stub),
            Some(_) => Err(Error::OtherCuda(name.to_owned())),
            None => {
                let found = Finder::for_this_process().find(Kind::Library, name, cuda)?;
                read(&found.path, found.cuda)
            }
        }
    }

    /// Stand-ins that serve CUDA 12 and 13 alike and need no file, if `name` has such a table.
    fn from_table(name: &str, cuda: Option<u32>) -> Option<Self> {
        let table = Table::named(name)?;
        let functions = table.entries().map(|entry| Function {
            name: entry.name.to_owned(),
            returns: entry.returns,
            lookup: Lookup::AcrossVersions(entry.counterparts),
        });
        Some(Self {
            name: table.link_name.to_owned(),
            file: None,
            functions: functions.collect(),
            variables: Vec::new(),
            catalogue_name: Some(name.to_owned()),
            soname: None,
            cuda,
            statuses: Some(table.statuses()),
        })
    }

    /// Stand-ins for exactly what a file exports, which load only a library of the same soname.
    fn from_file(path: &Path, cuda: Option<u32>) -> Result<Self, Refusal> {
        let binary = Binary::open(path).map_err(Refusal::Unreadable)?;
        let machine = binary.machine();
        let processor = [Architecture::X86_64, Architecture::Aarch64];
        if machine.format != Format::Elf
            || !machine.wide
            || !processor.contains(&machine.architecture)
        {
            return Err(Refusal::Machine(machine));
        }
        if binary.defines("dlopen", None) || binary.defines("__libc_start_main", None) {
            return Err(Refusal::CLibrary);
        }
        if binary.kind() == ldgpu_binary::Kind::Program {
            return Err(Refusal::Program);
        }
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let soname = binary.soname().unwrap_or(&file_name);
        let identity = lookup(Some(Kind::Library), soname);
        let table = identity.and_then(|(entry, _)| Table::named(entry.name));
        let known = table.map(Table::returns).unwrap_or_default();
        let mut exports = binary.exports();
        exports.retain(is_linkable);
        exports.sort_by_key(|export| (export.name, export.version));
        let (mut functions, mut variables) = (Vec::new(), Vec::new());
        for export in exports {
            let name = export.name.to_owned();
            match export.kind {
                ExportKind::Function => functions.push(Function {
                    name,
                    returns: known.get(export.name).copied().unwrap_or(Returns::Status),
                    lookup: export
                        .version
                        .map_or(Lookup::Plain, |version| Lookup::Versioned {
                            version: version.to_owned(),
                            default: export.default,
                        }),
                }),
                ExportKind::Data | ExportKind::ThreadLocal => variables.push(name),
                ExportKind::Untyped => {}
            }
        }
        if functions.is_empty() {
            return Err(Refusal::NoFunctions);
        }
        variables.dedup();
        let own_cuda = identity.and_then(|(_, majors)| majors.single());
        Ok(Self {
            name: link_name(soname),
            file: Some(path.to_owned()),
            functions,
            variables,
            catalogue_name: identity.map(|(entry, _)| entry.name.to_owned()),
            soname: Some(soname.to_owned()),
            // The headers at hand have no say: the file is the one that the program is built for.
            cuda: Some(own_cuda.or(cuda).unwrap_or(0)),
            statuses: table.map(Table::statuses),
        })
    }

    /// Makes calls that cannot be made return `status`, unless the library's own codes are known.
    pub fn or_status(&mut self, status: i32) {
        self.statuses.get_or_insert(Statuses {
            library_absent: status,
            function_absent: status,
        });
    }

    /// Whether a call that cannot be made returns, rather than ending the program.
    pub fn has_statuses(&self) -> bool {
        self.statuses.is_some()
    }

    /// How many functions it defines.
    pub fn function_count(&self) -> usize {
        self.functions.len()
    }
}

/// Whether source code can name it. The spelling of such a symbol means nothing to the assembler.
fn is_linkable(export: &Export) -> bool {
    let made_of = |text: &str, marks: &str| {
        let plain = |letter: char| letter.is_alphanumeric() || marks.contains(letter);
        text.chars().all(plain)
    };
    export.name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && made_of(export.name, "_.$")
        && export.version.is_none_or(|version| made_of(version, "_.$+-"))
        // These belong to each file alone, though old linkers export them.
        && !["_init", "_fini"].contains(&export.name)
}

/// `z` for `libz.so.1`, made safe as part of a file's name.
fn link_name(soname: &str) -> String {
    let file = soname.rsplit('/').next().unwrap_or(soname);
    let stem = file.split_once(".so").map_or(file, |(stem, _)| stem);
    let stem = stem.strip_prefix("lib").unwrap_or(stem);
    stem.replace(
        |letter: char| !letter.is_ascii_alphanumeric() && !"+-.".contains(letter),
        "_",
    )
}
