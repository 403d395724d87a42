//! Reads the link line that pkg-config prints.

use std::path::{Path, PathBuf};

use super::Placement;
use crate::input::library;

/// The runtime's libraries, which a line may name ahead of the package's own.
const RUNTIME: [&str; 9] = [
    "atomic", "c", "dl", "gomp", "m", "omp", "pthread", "rt", "stdc++",
];

#[derive(Default)]
pub(super) struct Published {
    pub(super) folders: Vec<PathBuf>,
    /// As `-l` names them, in order.
    pub(super) libraries: Vec<(String, Placement)>,
}

impl Published {
    pub(super) fn parse(line: &str) -> Self {
        let mut words = shlex::Shlex::new(line)
            .filter(|word| word != "-Xlinker")
            .flat_map(|word| match word.strip_prefix("-Wl,") {
                Some(list) => list.split(',').map(String::from).collect(),
                None => vec![word],
            });
        let mut this = Self::default();
        let mut placement = Placement::default();
        while let Some(word) = words.next() {
            // ld takes its long options with one dash or two.
            match word.trim_start_matches('-') {
                "start-group" | "(" => placement.group = Some(this.libraries.len()),
                "end-group" | ")" => placement.group = None,
                "whole-archive" => placement.whole = true,
                "no-whole-archive" => placement.whole = false,
                _ => {}
            }
            let mut value = |flag| match word.strip_prefix(flag)? {
                "" => words.next(),
                joined => Some(joined.to_owned()),
            };
            this.folders.extend(value("-L").map(PathBuf::from));
            let name = value("-l").or_else(|| implied_library(&word));
            this.libraries.extend(name.map(|name| (name, placement)));
        }
        this
    }

    /// The library that has the package's name, or else the first that is not the runtime's.
    pub(super) fn own(&self, package: &str) -> Option<&String> {
        let package = package.strip_prefix("lib").unwrap_or(package);
        let names = self.libraries.iter().map(|(name, _)| name);
        names.min_by_key(|name| {
            let file = name.strip_prefix(':').map(Path::new);
            let stem = file.map_or(name.as_str(), library::stem);
            (stem != package, RUNTIME.contains(&stem))
        })
    }
}

/// The library that a word other than `-l` brings into the link.
fn implied_library(word: &str) -> Option<String> {
    match word {
        "-fopenmp" => Some("gomp".into()),
        _ if word.starts_with('/') => {
            // Options such as `-rpath` are followed by paths too.
            let mut endings = word.rsplit('/').next()?.split('.').skip(1);
            let is_library = endings.any(|ending| ["a", "o", "so"].contains(&ending));
            is_library.then(|| format!(":{word}"))
        }
        _ => word.strip_prefix("-fopenmp=lib").map(String::from),
    }
}
