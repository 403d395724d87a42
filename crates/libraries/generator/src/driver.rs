//! Finds the version at which `cuGetProcAddress` gives out each signature.
//!
//! `cudaTypedefs.h` has a type `PFN_<name>_v<version>` for every form that a function has had. The
//! first form is exported as `<name>`, the second as `<name>_v2`, and so on.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result};

use crate::model::Model;

pub(crate) fn assign_versions(model: &mut Model, typedefs: &str) -> Result<()> {
    let mut forms: HashMap<&str, BTreeSet<u32>> = HashMap::new();
    for rest in typedefs.split("*PFN_").skip(1) {
        let name = rest.split(')').next().and_then(split_version);
        if let Some((name, version)) = name {
            forms.entry(name).or_default().insert(version);
        }
    }
    for function in model.functions.values_mut() {
        let (name, form) = split_version(&function.symbol).unwrap_or((&function.symbol, 1));
        let version = forms
            .get(name)
            .and_then(|versions| versions.iter().nth(form as usize - 1))
            .with_context(|| format!("cudaTypedefs.h has no version for {}", function.symbol))?;
        function.procedure = Some((name.to_owned(), *version));
    }
    Ok(())
}

fn split_version(name: &str) -> Option<(&str, u32)> {
    let (name, version) = name.rsplit_once("_v")?;
    Some((name, version.parse().ok()?))
}
