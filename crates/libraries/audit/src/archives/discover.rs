//! Makes requests from a pkg-config name or an install prefix.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::published::Published;
use super::{Auditor, Placement, Request, toolchain};
use crate::input::library::{self, Linkage};
use crate::{Error, Problem};

impl Auditor {
    /// The audit of `pkg-config --static --libs NAME`, on top of the options in `base`.
    ///
    /// Its subjects are the package's own library, and those beside it outside system folders.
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
            placements: vec![Placement::default(); base.archives.len()],
            ..base.clone()
        };
        let line = Published::parse(&line);
        request.folders.extend_from_slice(&line.folders);
        let folders = [&request.folders[..], &self.shelf.system].concat();
        let archive = |name: &str| {
            let path = library::find(name, &folders, &[Linkage::Static, Linkage::Shared])?;
            match path.extension() {
                Some(extension) if extension == "a" => Some(path),
                _ => library::twin(&path, Linkage::Static),
            }
        };
        let refuse = |problem: Problem| problem.at(Path::new(name));
        let own = line
            .own(name)
            .ok_or_else(|| refuse(Problem::Empty("library")))?;
        let absent = || refuse(Problem::NoLibrary(format!("an archive for -l{own}")));
        let home = archive(own).ok_or_else(absent)?.with_file_name("");
        let is_private = fs::canonicalize(&home).is_ok_and(|f| !self.shelf.system.contains(&f));
        for (name, placement) in &line.libraries {
            match archive(name) {
                Some(path) if name == own || (is_private && path.with_file_name("") == home) => {
                    let twin = library::twin(&path, Linkage::Shared);
                    request
                        .shared
                        .extend(twin.filter(|_| !request.archives.contains(&path)));
                    request.archives.push(path);
                    request.placements.push(*placement);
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
