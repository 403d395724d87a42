//! The model against the real `ld.so`.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod layouts;
mod system;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ldgpu_binary::{Loader, Resolution, Settings};

/// What loading a file comes to.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    files: BTreeSet<PathBuf>,
    missing: BTreeSet<String>,
    missing_versions: BTreeSet<String>,
    undefined: BTreeSet<String>,
    /// The loader gave up at a damaged file, and nothing else is known.
    blocked: bool,
}

impl Outcome {
    fn modelled(file: &Path, library_path: &str) -> Self {
        let loader = Loader::new(Settings {
            library_path: library_path.into(),
            ..Settings::clean()
        });
        Self::of(&loader.resolve(file).unwrap())
    }

    fn of(resolution: &Resolution) -> Self {
        if resolution
            .missing
            .iter()
            .any(|missing| missing.blocked_by.is_some())
        {
            return Self {
                blocked: true,
                ..Self::default()
            };
        }
        let files = resolution.objects[1..]
            .iter()
            .map(|object| object.binary.path());
        Self {
            files: files.filter_map(real_file).collect(),
            missing: resolution
                .missing
                .iter()
                .map(|missing| missing.name.clone())
                .collect(),
            missing_versions: resolution
                .missing_versions()
                .iter()
                .map(|missing| missing.version.into())
                .collect(),
            undefined: resolution
                .undefined()
                .iter()
                .map(|undefined| undefined.import.name.into())
                .collect(),
            blocked: false,
        }
    }

    /// Asks the loader, as `ldd -r` does.
    fn real(file: &Path, library_path: &str) -> Self {
        Self::traced(file, library_path, &["LD_WARN", "LD_BIND_NOW"])
    }

    /// Asks the loader, with these variables set.
    fn traced(file: &Path, library_path: &str, switches: &[&str]) -> Self {
        let mut command = Command::new(interpreter());
        command
            .arg(file)
            .env_clear()
            .env("LD_LIBRARY_PATH", library_path);
        let tracing = switches
            .iter()
            .chain(&["LD_TRACE_LOADED_OBJECTS"])
            .map(|name| (name, "1"));
        let output = command.envs(tracing).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if text.contains("error while loading") || output.status.code().is_none() {
            return Self {
                blocked: true,
                ..Self::default()
            };
        }
        let mut outcome = Self::default();
        for line in text.lines().map(str::trim) {
            if let Some(name) = line.strip_suffix(" => not found") {
                outcome.missing.insert(name.into());
            } else if let Some(rest) = line.strip_prefix("undefined symbol: ") {
                outcome
                    .undefined
                    .insert(rest.split([',', '\t']).next().unwrap().into());
            } else if let Some((_, rest)) = line.split_once(": version `") {
                outcome
                    .missing_versions
                    .insert(rest.split('\'').next().unwrap().into());
            } else if let Some((place, _)) = line.rsplit_once(" (0x") {
                outcome
                    .files
                    .extend(real_file(place.rsplit(" => ").next().unwrap().as_ref()));
            }
        }
        outcome
    }
}

fn interpreter() -> PathBuf {
    let this = ldgpu_binary::Binary::open(&std::env::current_exe().unwrap()).unwrap();
    this.interpreter().unwrap().to_owned()
}

/// The loader lists itself and the kernel's own library whether or not they are needed.
fn real_file(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    (!name.starts_with("ld-linux") && !name.starts_with("linux-vdso"))
        .then(|| fs::canonicalize(path).unwrap())
}
