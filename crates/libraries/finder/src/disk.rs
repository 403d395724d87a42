//! Folder listings, each read once, and paths with a `*` in them.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ldgpu_binary::{Error, Format};
use serde::Serializer;

use crate::Version;

type Listing = Result<Arc<[String]>, Error>;

#[derive(Default)]
pub(crate) struct Disk {
    listings: RefCell<HashMap<OsString, Listing>>,
}

impl Disk {
    /// The names in a folder, in no order.
    pub(crate) fn list(&self, folder: &Path) -> Listing {
        let read = || {
            let entries = fs::read_dir(folder).map_err(|error| Error::from_io(folder, &error))?;
            let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
            Ok(names.collect())
        };
        let mut listings = self.listings.borrow_mut();
        listings.entry(folder.into()).or_insert_with(read).clone()
    }

    /// The names in a folder that fit `pattern`, the highest version first.
    pub(crate) fn matching(&self, folder: &Path, pattern: &str) -> Vec<String> {
        let names = self.list(folder).unwrap_or_default();
        let fits = |name: &&String| matches(pattern, name, Format::Elf);
        let mut names: Vec<String> = names.iter().filter(fits).cloned().collect();
        names.sort_by_cached_key(|name| (Reverse(version_in(name)), name.clone()));
        names
    }

    /// The paths that `pattern` stands for below `base`. Only a step with a `*` is sure to exist.
    pub(crate) fn expand(&self, base: &Path, pattern: &str) -> Vec<PathBuf> {
        let mut paths = vec![base.to_owned()];
        for step in pattern.split('/').filter(|step| !step.is_empty()) {
            if step.contains('*') {
                let within = |folder: PathBuf| {
                    let names = self.matching(&folder, step).into_iter();
                    names.map(move |name| folder.join(name))
                };
                paths = paths.into_iter().flat_map(within).collect();
            } else {
                paths.iter_mut().for_each(|path| path.push(step));
            }
        }
        paths
    }
}

/// Whether `name` fits a pattern with at most one `*`. Windows ignores letter case.
pub(crate) fn matches(pattern: &str, name: &str, format: Format) -> bool {
    let same = |wanted: &str, text: Option<&str>| match format {
        Format::Elf => text == Some(wanted),
        Format::Pe => text.is_some_and(|text| text.eq_ignore_ascii_case(wanted)),
    };
    let Some((start, end)) = pattern.split_once('*') else {
        return same(pattern, Some(name));
    };
    name.len() >= start.len() + end.len()
        && same(start, name.get(..start.len()))
        && same(end, name.get(name.len() - end.len()..))
}

/// What is left of `folder` without the steps of `pattern` at its end.
pub(crate) fn strip_end<'a>(folder: &'a Path, pattern: &str, format: Format) -> Option<&'a Path> {
    pattern.rsplit('/').try_fold(folder, |folder, step| {
        matches(step, file_name(folder), format).then(|| folder.parent())?
    })
}

/// The last step of a path. No name in the catalogue is outside UTF-8, so such a name is empty.
pub(crate) fn file_name(path: &Path) -> &str {
    let name = path.file_name().and_then(|name| name.to_str());
    name.unwrap_or_default()
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The first version in a name such as `cuda-12.4`.
pub(crate) fn version_in(name: &str) -> Option<Version> {
    Version::parse(name.trim_start_matches(|c: char| !c.is_ascii_digit()))
}

/// The version at the end of a library's file name.
pub(crate) fn suffix_version(path: &Path) -> Option<Version> {
    Version::parse(file_name(path).split_once(".so.")?.1)
}

/// An absolute path without `.` or a final slash. Links are not followed.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path);
    absolute.as_deref().unwrap_or(path).components().collect()
}

/// The path with links followed, or as it is where that fails.
pub(crate) fn real(path: &Path) -> PathBuf {
    match fs::canonicalize(path) {
        // Few programs on Windows take the `\\?\C:` form.
        Ok(real) => match real.to_str().and_then(|text| text.strip_prefix(r"\\?\")) {
            Some(plain) if !plain.starts_with("UNC") => plain.into(),
            _ => real,
        },
        Err(_) => path.to_owned(),
    }
}

/// JSON holds only Unicode, so other bytes in a path are replaced.
pub(crate) fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

pub(crate) fn lossy_option<S: Serializer>(
    path: &Option<PathBuf>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    match path {
        Some(path) => lossy(path, serializer),
        None => serializer.serialize_none(),
    }
}
