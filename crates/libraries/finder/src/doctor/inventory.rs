//! The toolkits and wheels that are installed.

use super::{Toolkit, Wheel};
use crate::catalogue::{Kind, entries, library};
use crate::disk::{file_name, real, suffix_version};
use crate::{CUDA_MAJORS, Finder, Version};

impl Finder {
    pub(super) fn toolkits(&self) -> Vec<Toolkit> {
        let cudart = library("cudart");
        let mut toolkits: Vec<Toolkit> = Vec::new();
        for place in self.conda().into_iter().chain(self.toolkit_places()) {
            let runtime = self
                .files_below(cudart, &place.path)
                .into_iter()
                .flatten()
                .next();
            let named = runtime.as_ref().and_then(|runtime| {
                let major = || Version::parse(&cudart.majors_of(file_name(runtime))?.to_string());
                suffix_version(&real(runtime)).or_else(major)
            });
            let version = self.conda_version(&place.path).or(named);
            let is_new = toolkits
                .iter()
                .all(|known| real(&known.path) != real(&place.path));
            if is_new && (runtime.is_some() || version.is_some()) {
                toolkits.push(Toolkit {
                    path: place.path,
                    source: place.source,
                    version,
                });
            }
        }
        toolkits
    }

    pub(super) fn wheels(&self) -> Vec<Wheel> {
        let catalogue = Kind::ALL.into_iter().flat_map(entries);
        let packages: Vec<String> = catalogue
            .flat_map(|entry| CUDA_MAJORS.map(|major| entry.package(major)))
            .flatten()
            .collect();
        let mut wheels: Vec<Wheel> = Vec::new();
        let mut seen = Vec::new();
        for site in self.sites() {
            if seen.contains(&real(site)) {
                continue;
            }
            seen.push(real(site));
            let mut records = self.disk.matching(site, "*.dist-info");
            records.sort();
            wheels.extend(records.iter().filter_map(|record| {
                let (name, version) = record.strip_suffix(".dist-info")?.split_once('-')?;
                let name = name.to_lowercase().replace('_', "-");
                packages.contains(&name).then(|| Wheel {
                    name,
                    version: version.to_owned(),
                    site: site.clone(),
                })
            }));
        }
        wheels
    }
}
