//! `ldgpu env`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use ldgpu_finder::Finder;
use serde_json::json;

use super::Common;
use crate::output::{print, print_json};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    common: Common,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let settings = Finder::for_this_process().settings(options.common.cuda)?;
    if options.common.json {
        let variables = settings
            .variables
            .iter()
            .map(|(name, value)| (name, value.to_string_lossy()));
        print_json(
            &json!({"variables": variables.collect::<BTreeMap<_, _>>(), "warnings": settings.warnings}),
        )?;
    } else {
        for (name, value) in &settings.variables {
            let value = shlex::bytes::try_quote(value.as_encoded_bytes())?;
            print([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat())?;
        }
    }
    for warning in &settings.warnings {
        eprintln!("ldgpu: {warning}");
    }
    if settings.warnings.is_empty() {
        if settings.variables.is_empty() {
            eprintln!("ldgpu: no variable needs to change");
        }
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("hint: `ldgpu doctor` gives the causes");
    Ok(ExitCode::FAILURE)
}
