//! From what was named on the command line to the ELF files to audit.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ldgpu_binary::{Binary, Loader};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::wheel;
use crate::archives::toolchain;
use crate::input::format::Format;
use crate::input::library::{self, Linkage};
use crate::{Error, Problem};

#[derive(Default)]
pub(super) struct Collection {
    pub(super) subjects: Vec<Subject>,
    /// The first subject of each file name.
    names: BTreeMap<OsString, usize>,
    /// What to call each file that came out of a wheel.
    unpacked: BTreeMap<PathBuf, String>,
    scratch: Option<TempDir>,
}

pub(super) struct Subject {
    pub(super) binary: Arc<Binary>,
    /// Its path with links followed.
    pub(super) real: PathBuf,
    /// The folder that it is shipped in, with links followed, unless it was named by itself.
    pub(super) shipped_in: Option<PathBuf>,
}

impl Collection {
    pub(super) fn gather(loader: &Loader, inputs: &[PathBuf]) -> (Self, Vec<Error>) {
        let mut this = Self::default();
        let (mut wheels, mut errors) = (Vec::new(), Vec::new());
        for input in inputs {
            if input.is_dir() {
                errors.extend(this.add_folder(loader, input, &mut wheels));
                continue;
            }
            let format = Format::of_file(input);
            if matches!(format, Ok(Format::Text)) {
                errors.extend(this.add_script(loader, input).err());
                continue;
            }
            let outcome = format.and_then(|format| match format {
                Format::Linked => this.add(loader, input, None),
                Format::Zip => {
                    wheels.push(input.clone());
                    Ok(())
                }
                Format::Archive | Format::Object | Format::Bitcode => Err(Problem::Misplaced {
                    found: format.name(),
                    expected: "a program, a shared library or a wheel",
                }),
                other => Err(Problem::NotElf(other.name())),
            });
            errors.extend(outcome.err().map(|problem| problem.at(input)));
        }
        if !wheels.is_empty() {
            errors.extend(this.add_wheels(loader, &wheels));
        }
        (this, errors)
    }

    /// A path as the user knows it, in which a wheel is a folder.
    pub(super) fn show(&self, path: &Path) -> String {
        let in_scratch = self
            .scratch
            .as_ref()
            .and_then(|_| fs::canonicalize(path).ok());
        let unpacked = in_scratch.and_then(|real| self.unpacked.get(&real).cloned());
        unpacked.unwrap_or_else(|| path.display().to_string())
    }

    /// The audited file of that name.
    pub(super) fn named(&self, name: &str) -> Option<&Subject> {
        Some(&self.subjects[*self.names.get(std::ffi::OsStr::new(name))?])
    }

    fn add(
        &mut self,
        loader: &Loader,
        path: &Path,
        shipped_in: Option<&Path>,
    ) -> Result<(), Problem> {
        let binary = loader.open(path)?;
        let names = [path.file_name(), binary.soname().map(AsRef::as_ref)];
        for name in names.into_iter().flatten() {
            self.names
                .entry(name.to_owned())
                .or_insert(self.subjects.len());
        }
        self.subjects.push(Subject {
            real: fs::canonicalize(path).map_err(|error| Problem::io(path, &error))?,
            shipped_in: shipped_in.map(Path::to_owned),
            binary,
        });
        Ok(())
    }

    /// A linker script, such as `libncurses.so`, stands for the shared libraries that it names.
    fn add_script(&mut self, loader: &Loader, script: &Path) -> Result<(), Error> {
        // Most scripts name files beside them, which are found without a compiler.
        let mut files = library::expand(script, &toolchain::folders().unwrap_or_default())?;
        files.retain(|(_, linkage)| *linkage == Linkage::Shared);
        if files.is_empty() {
            return Err(Problem::Empty("shared library").at(script));
        }
        for (path, _) in files {
            self.add(loader, &path, None).map_err(|p| p.at(&path))?;
        }
        Ok(())
    }

    /// Links are not followed: what they lead to is either in the folder too, or not shipped.
    fn add_folder(
        &mut self,
        loader: &Loader,
        folder: &Path,
        wheels: &mut Vec<PathBuf>,
    ) -> Vec<Error> {
        let real = fs::canonicalize(folder).ok();
        let before = (self.subjects.len(), wheels.len());
        let mut visit = |path: &Path| match Format::of_file(path)? {
            Format::Linked => match self.add(loader, path, real.as_deref()) {
                // Core dumps are ELF too.
                Err(Problem::File(ldgpu_binary::Error::OtherFormat)) => Ok(()),
                outcome => outcome,
            },
            _ => {
                wheels.extend(
                    path.extension()
                        .is_some_and(|e| e == "whl")
                        .then(|| path.into()),
                );
                Ok(())
            }
        };
        let mut errors = Vec::new();
        for entry in WalkDir::new(folder).sort_by_file_name() {
            match entry {
                Ok(entry) if entry.file_type().is_file() => {
                    errors.extend(visit(entry.path()).err().map(|p| p.at(entry.path())));
                }
                Ok(_) => {}
                Err(error) => errors.push(crate::error::walking(error)),
            }
        }
        if errors.is_empty() && before == (self.subjects.len(), wheels.len()) {
            errors.push(Problem::Empty("ELF program, shared library or wheel").at(folder));
        }
        errors
    }

    fn add_wheels(&mut self, loader: &Loader, wheels: &[PathBuf]) -> Vec<Error> {
        let scratch = tempfile::tempdir().and_then(|d| Ok((fs::canonicalize(d.path())?, d)));
        let root = match scratch {
            Ok((root, scratch)) => {
                self.scratch = Some(scratch);
                root
            }
            Err(error) => return vec![Problem::Scratch(error).at(&wheels[0])],
        };
        let mut errors = Vec::new();
        for outcome in wheel::install(wheels, &root) {
            let outcome = outcome.and_then(|file| {
                let failed = |problem: Problem| problem.at(file.shown.as_ref());
                if !file.is_copy {
                    self.add(loader, &file.path, Some(&root)).map_err(failed)?;
                }
                self.unpacked.insert(file.path, file.shown);
                Ok(())
            });
            errors.extend(outcome.err());
        }
        errors
    }
}
