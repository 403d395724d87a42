//! `ldgpu find`.

use std::process::ExitCode;

use anyhow::bail;
use ldgpu_finder::{Basis, Error, Finder, Found, Kind, catalogue};
use serde_json::json;

use super::Common;
use crate::output::{print, print_json};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Such as cudart, nvvm, nvcc or libdevice. Several are found for one version of CUDA
    #[arg(value_name = "NAME", required_unless_present = "list")]
    names: Vec<String>,
    /// The kind of file, where several kinds share the name
    #[arg(long, value_enum)]
    kind: Option<KindName>,
    /// List every candidate, and why it was passed over
    #[arg(long)]
    all: bool,
    /// List the names that can be found
    #[arg(long, conflicts_with = "names")]
    list: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum KindName {
    Library,
    Headers,
    Program,
    Static,
    Bitcode,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let kind = options.kind.map(Kind::from);
    if options.list {
        return list(kind, options.common.json);
    }
    let (mut wanted, mut cuda) = (Vec::new(), options.common.cuda);
    for name in &options.names {
        let Some((entry, majors)) = catalogue::lookup(kind, name) else {
            let what = kind.map_or_else(|| "file".to_owned(), |kind| kind.to_string());
            bail!(
                "there is no {what} called {name:?} in the catalogue\nhint: `ldgpu find --list` shows the names"
            );
        };
        if let Some(cuda) = cuda.filter(|cuda| !majors.contains(*cuda)) {
            bail!(
                "{name} is for CUDA {majors}, not {cuda}\nhint: ask for {}, with no version in the name",
                entry.name
            );
        }
        cuda = cuda.or(majors.single());
        wanted.push((entry.kind, entry.name));
    }
    match Finder::for_this_process().find_together(&wanted, cuda) {
        Ok(found) => {
            show(&found, options)?;
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            if options.common.json {
                let explanation = match &error {
                    Error::NotFound(explanation) => Some(explanation),
                    _ => None,
                };
                print_json(
                    &json!({"path": null, "error": error.to_string(), "explanation": explanation}),
                )?;
            }
            eprintln!("ldgpu: {error}");
            Ok(ExitCode::FAILURE)
        }
    }
}

fn show(all: &[Found], options: &Options) -> anyhow::Result<()> {
    let fell_back = all
        .iter()
        .find_map(|found| match (found.cuda, &found.explanation.basis) {
            (Some(cuda), Some(basis @ Basis::Fallback { .. })) => Some((cuda, basis)),
            _ => None,
        });
    if let Some((cuda, basis)) = fell_back {
        eprintln!(
            "ldgpu: this is CUDA {cuda}, because {basis}\nhint: find the files that go with it by `--cuda {cuda}`"
        );
    }
    for found in all {
        for warning in &found.warnings {
            eprintln!("ldgpu: {}: {warning}", found.name);
        }
    }
    match all {
        [found] if options.common.json => print_json(found),
        _ if options.common.json => print_json(&all),
        _ => all.iter().try_for_each(|found| {
            print([found.path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
            if options.all {
                print(found.explanation.to_string())?;
            }
            Ok(())
        }),
    }
}

fn list(only: Option<Kind>, json: bool) -> anyhow::Result<ExitCode> {
    let kinds = Kind::ALL
        .into_iter()
        .filter(|kind| only.is_none_or(|only| only == *kind));
    let entries = kinds.flat_map(catalogue::entries);
    if json {
        print_json(
            &entries
                .map(|entry| json!({"name": entry.name, "kind": entry.kind}))
                .collect::<Vec<_>>(),
        )?;
    } else {
        print(
            entries
                .map(|entry| format!("{:20}{}\n", entry.name, entry.kind))
                .collect::<String>(),
        )?;
    }
    Ok(ExitCode::SUCCESS)
}

impl From<KindName> for Kind {
    fn from(name: KindName) -> Self {
        match name {
            KindName::Library => Self::Library,
            KindName::Headers => Self::Headers,
            KindName::Program => Self::Program,
            KindName::Static => Self::Static,
            KindName::Bitcode => Self::Bitcode,
        }
    }
}
