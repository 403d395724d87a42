//! Makes requests from a pkg-config name or an install prefix.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{Auditor, Request, toolchain};
use crate::input::library::{self, Linkage};
use crate::{Error, Problem};

impl Auditor {
    /// The audit of `pkg-config --static --libs NAME`, on top of the options in `base`.
    ///
    /// Its subjects are the first library, and those beside it if that is not a system folder.
    pub fn package(&self, name: &str, base: &Request) -> Result<Request, Error> {
        let arguments = [
            "--static",
            "--libs",
            "--print-errors",
            "--short-errors",
            "--",
            name,
        ];
        let line = toolchain::ask("PKG_CONFIG", "pkg-config", &arguments, Problem::PkgConfig)?;
        let mut request = Request {
            published: true,
            ..base.clone()
        };
        let mut names = Vec::new();
        let mut words = shlex::Shlex::new(&line);
        while let Some(word) = words.next() {
            let mut value = |flag| match word.strip_prefix(flag)? {
                "" => words.next(),
                joined => Some(joined.to_owned()),
            };
            if let Some(folder) = value("-L") {
                request.folders.push(folder.into());
            } else if let Some(name) = value("-l") {
                names.push(name);
            } else if word.starts_with('/') {
                names.push(format!(":{word}"));
            }
            request.grouped |= word.contains("--start-group");
        }
        let folders = [&request.folders[..], &self.shelf.system].concat();
        let archive = |name: &str| {
            let path = library::find(name, &folders, &[Linkage::Static, Linkage::Shared])?;
            match path.extension() {
                Some(extension) if extension == "a" => Some(path),
                _ => library::twin(&path, Linkage::Static),
            }
        };
        let refuse = |problem: Problem| problem.at(Path::new(name));
        let first = names
            .first()
            .ok_or_else(|| refuse(Problem::Empty("library")))?;
        let absent = || refuse(Problem::NoLibrary(format!("an archive for -l{first}")));
        let home = archive(first).ok_or_else(absent)?.with_file_name("");
        let is_private = fs::canonicalize(&home).is_ok_and(|f| !self.shelf.system.contains(&f));
        for name in &names {
            match archive(name) {
                Some(path) if name == first || (is_private && path.with_file_name("") == home) => {
                    let twin = library::twin(&path, Linkage::Shared);
                    request
                        .shared
                        .extend(twin.filter(|_| !request.archives.contains(&path)));
                    request.archives.push(path);
                }
                _ => request.libraries.push(name.clone()),
            }
        }
        Ok(request)
    }

    /// One audit for each archive under `prefix` that has a shared twin beside it.
    pub fn pairs(&self, prefix: &Path, base: &Request) -> Result<Vec<Request>, Error> {
        let mut pairs: Vec<(PathBuf, PathBuf)> = Vec::new();
        for entry in WalkDir::new(prefix) {
            let path = entry.map_err(crate::error::walking)?.into_path();
            if path.extension().is_some_and(|extension| extension == "a")
                && path.is_file()
                && let Some(twin) = library::twin(&path, Linkage::Shared)
            {
                pairs.push((path, twin));
            }
        }
        // Links give one pair several names, of which the real one is kept.
        pairs.sort_by_cached_key(|(archive, _)| (archive.is_symlink(), archive.clone()));
        let mut seen = foldhash::HashSet::default();
        pairs.retain(|(archive, _)| fs::canonicalize(archive).is_ok_and(|real| seen.insert(real)));
        pairs.sort_unstable();
        if pairs.is_empty() {
            return Err(Problem::Empty("libNAME.a with a libNAME.so beside it").at(prefix));
        }
        let request = |(archive, twin)| Request {
            archives: vec![archive],
            shared: vec![twin],
            ..base.clone()
        };
        Ok(pairs.into_iter().map(request).collect())
    }
}
