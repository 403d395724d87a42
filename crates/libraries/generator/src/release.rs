//! One CUDA version's files, and what they say about each library.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clang::Index;
use ldgpu_binary::{Binary, ExportKind};
use tempfile::TempDir;

use crate::libraries::{Binding, EXCEPTIONS, Library, REPLACED_HEADERS, without_minor_version};
use crate::model::Model;
use crate::parse;

/// A library in CUDA 12 and in CUDA 13.
pub(crate) struct Pair {
    pub(crate) library: &'static Library,
    pub(crate) old: Interface,
    pub(crate) new: Interface,
}

/// A library in one version.
pub(crate) struct Interface {
    /// One for each of the library's variants, in their order.
    pub(crate) models: Vec<Model>,
    /// The functions that a program can link to.
    pub(crate) exports: BTreeSet<String>,
}

impl Interface {
    /// What Rust gets.
    pub(crate) fn model(&self) -> &Model {
        &self.models[0]
    }
}

pub(crate) struct Release<'a> {
    index: &'a Index<'a>,
    major: u32,
    files: Vec<PathBuf>,
    includes: Vec<PathBuf>,
    _replaced_headers: TempDir,
}

impl<'a> Release<'a> {
    pub(crate) fn new(index: &'a Index<'a>, major: u32, roots: &[PathBuf]) -> Result<Self> {
        let replaced = tempfile::tempdir()?;
        for (name, text) in REPLACED_HEADERS {
            let path = replaced.path().join(name);
            fs::create_dir_all(path.parent().context("a header has no folder")?)?;
            fs::write(path, format!("#pragma once\n{text}\n"))?;
        }
        let mut files = Vec::new();
        for root in roots {
            walk(root, &mut files).with_context(|| format!("cannot read {}", root.display()))?;
        }
        files.sort();
        let mut includes = vec![replaced.path().to_owned()];
        includes.extend(
            files
                .iter()
                .filter(|path| path.ends_with("include"))
                .cloned(),
        );
        Ok(Self {
            index,
            major,
            files,
            includes,
            _replaced_headers: replaced,
        })
    }

    pub(crate) fn read(&self, library: &Library) -> Result<Interface> {
        self.interface(library)
            .with_context(|| format!("cannot read {} of CUDA {}", library.name, self.major))
    }

    fn interface(&self, library: &Library) -> Result<Interface> {
        let parse = |variant| parse::parse(self.index, &self.includes, library, variant);
        let variants = library.variants.iter();
        let mut models = variants.map(parse).collect::<Result<Vec<_>>>()?;
        let exports: BTreeSet<String> = match library.binding {
            Binding::Toolkit(file) => Binary::open(self.file(file)?)?
                .exports()
                .iter()
                .filter(|export| export.kind == ExportKind::Function)
                .map(|export| export.name.to_owned())
                .collect(),
            // No wheel holds the driver, so its headers have to do.
            Binding::ProcAddress | Binding::Export => {
                let declared = models.iter().flat_map(|model| model.functions.values());
                let listed = EXCEPTIONS.iter().filter(|entry| entry.0 == library.name);
                declared
                    .map(|function| function.symbol.clone())
                    .chain(listed.map(|entry| entry.1.to_owned()))
                    .collect()
            }
        };
        for model in &mut models {
            for (name, mut function) in std::mem::take(&mut model.functions) {
                let plain = without_minor_version(&name);
                if let Some(plain) = plain {
                    // The oldest spelling is the one that most releases have.
                    let spelling = |minor| format!("__{plain}_{}_{minor}", self.major);
                    let oldest = (0..10).map(spelling).find(|name| exports.contains(name));
                    function.symbol = oldest.unwrap_or(function.symbol);
                    model.functions.insert(plain.to_owned(), function);
                } else if exports.contains(&function.symbol) {
                    model.functions.entry(name).or_insert(function);
                }
            }
        }
        Ok(Interface { models, exports })
    }

    pub(crate) fn file(&self, start: &str) -> Result<&Path> {
        let named = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default();
            name.as_encoded_bytes().starts_with(start.as_bytes())
        };
        let found = self.files.iter().find(named);
        Ok(found.with_context(|| format!("no wheel holds {start}"))?)
    }
}

fn walk(folder: &Path, found: &mut Vec<PathBuf>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            walk(&path, found)?;
        }
        found.push(path);
    }
    Ok(())
}
