//! From a library as a link line names it to the files that the linker opens.

use std::fs;
use std::path::{Path, PathBuf};

use super::format::Format;
use super::script::{self, Entry};
use crate::{Error, Problem};

/// Scripts may lead to scripts, this deep.
const DEPTH: usize = 16;

/// Whether a file is copied into the link or only referred to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Linkage {
    Static,
    Shared,
}

/// The file that `-lNAME` or `-l:FILE` stands for, of the first of `linkages` that a folder has.
pub(crate) fn find(name: &str, folders: &[PathBuf], linkages: &[Linkage]) -> Option<PathBuf> {
    let file = |linkage| match (name.strip_prefix(':'), linkage) {
        (Some(file), _) => file.to_owned(),
        (None, Linkage::Static) => format!("lib{name}.a"),
        (None, Linkage::Shared) => format!("lib{name}.so"),
    };
    let within = |folder| linkages.iter().map(move |l| Path::join(folder, file(*l)));
    let folders = folders.iter().map(PathBuf::as_path);
    folders.flat_map(within).find(|path| path.is_file())
}

/// The archives, objects and shared libraries behind `path`, each once and in order.
pub(crate) fn expand(path: &Path, folders: &[PathBuf]) -> Result<Vec<(PathBuf, Linkage)>, Error> {
    let mut expansion = Expansion {
        folders: folders.to_vec(),
        open: Vec::new(),
        seen: foldhash::HashSet::default(),
        files: Vec::new(),
    };
    expansion.add(path)?;
    Ok(expansion.files)
}

/// The `NAME` of `libNAME.a`, `libNAME_static.a` and `libNAME.so.1`.
pub(crate) fn stem(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str());
    let name = name.unwrap_or_default();
    let name = name.strip_prefix("lib").unwrap_or(name);
    match name.strip_suffix(".a") {
        Some(name) => (STATIC_SUFFIXES.iter().rev())
            .find_map(|suffix| name.strip_suffix(suffix))
            .unwrap_or(name),
        None => name.rfind(".so").map_or(name, |end| &name[..end]),
    }
}

const STATIC_SUFFIXES: [&str; 4] = ["", "_static", "-static", "_pic"];

/// The library of the same name and of this linkage that lies beside `path`.
pub(crate) fn twin(path: &Path, linkage: Linkage) -> Option<PathBuf> {
    let stem = stem(path);
    let names = match linkage {
        Linkage::Static => STATIC_SUFFIXES.map(|s| format!("lib{stem}{s}.a")).to_vec(),
        Linkage::Shared => vec![format!("lib{stem}.so")],
    };
    let mut paths = names.into_iter().map(|name| path.with_file_name(name));
    paths.find(|path| path.is_file())
}

struct Expansion {
    folders: Vec<PathBuf>,
    /// The scripts being followed.
    open: Vec<PathBuf>,
    seen: foldhash::HashSet<PathBuf>,
    files: Vec<(PathBuf, Linkage)>,
}

impl Expansion {
    fn add(&mut self, path: &Path) -> Result<(), Error> {
        let failed = |problem: Problem| problem.at(path);
        let format = Format::of_file(path).map_err(failed)?;
        let real = fs::canonicalize(path).map_err(|error| failed(Problem::io(path, &error)))?;
        if self.open.contains(&real) {
            return Err(failed(Problem::ScriptCycle));
        }
        if !self.seen.insert(real.clone()) {
            return Ok(());
        }
        let linkage = match format {
            Format::Archive | Format::Object | Format::Bitcode => Linkage::Static,
            Format::Linked => Linkage::Shared,
            Format::Text if self.open.len() == DEPTH => {
                return Err(failed(Problem::TooLarge {
                    what: "the nesting of linker scripts",
                    limit: "16",
                }));
            }
            Format::Text => {
                self.open.push(real);
                self.follow(path)?;
                self.open.pop();
                return Ok(());
            }
            other => return Err(failed(Problem::NotElf(other.name()))),
        };
        self.files.push((path.to_owned(), linkage));
        Ok(())
    }

    fn follow(&mut self, script: &Path) -> Result<(), Error> {
        let failed = |problem: Problem| problem.at(script);
        let text = super::read_text(script).map_err(failed)?;
        let own = script.with_file_name("");
        let linkages = match script.extension() {
            Some(extension) if extension == "a" => [Linkage::Static, Linkage::Shared],
            _ => [Linkage::Shared, Linkage::Static],
        };
        for entry in script::parse(&text).map_err(failed)? {
            let name = match entry {
                Entry::SearchFolder(folder) => {
                    self.folders.push(folder.trim_start_matches('=').into());
                    continue;
                }
                Entry::Input(name) => name,
            };
            let wanted = (name.strip_prefix("-l")).map_or_else(|| format!(":{name}"), String::from);
            // A file is looked for beside the script, then in the working folder, then by `-L`.
            let found = find(&wanted, &[own.clone(), PathBuf::new()], &linkages)
                .or_else(|| find(&wanted, &self.folders, &linkages));
            self.add(&found.ok_or_else(|| failed(Problem::NoLibrary(name.to_owned())))?)?;
        }
        Ok(())
    }
}
