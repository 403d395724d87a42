//! The list of OpenCL drivers, as OpenCL's loaders on Linux read it.

use std::fs;
use std::path::PathBuf;

use crate::Finder;
use crate::disk::parent;

/// One registered driver.
pub(crate) struct Vendor {
    /// The `.icd` file, unless a variable names the driver.
    pub(crate) file: Option<PathBuf>,
    /// A path, or a name for the system loader.
    pub(crate) library: String,
}

impl Finder {
    pub(crate) fn opencl_vendors(&self) -> Vec<Vendor> {
        let environment = &self.environment;
        let named = environment
            .variable("OCL_ICD_FILENAMES")
            .unwrap_or_default();
        let mut vendors: Vec<Vendor> = std::env::split_paths(named)
            .filter(|library| !library.as_os_str().is_empty())
            .map(|library| Vendor {
                file: None,
                library: library.display().to_string(),
            })
            .collect();
        let system = environment.root.join("etc/OpenCL/vendors");
        let lists = match environment.variable("OCL_ICD_VENDORS").map(PathBuf::from) {
            Some(list) if list.is_dir() => vec![list],
            // ocl-icd also takes one `.icd` file, which may be in the usual folder, or one library.
            Some(one) if one.extension().is_some_and(|extension| extension == "icd") => {
                let listed =
                    Some(system.join(&one)).filter(|listed| parent(&one) == "" && listed.exists());
                vendors.extend(read(listed.unwrap_or(one)));
                Vec::new()
            }
            Some(library) => {
                vendors.push(Vendor {
                    file: None,
                    library: library.display().to_string(),
                });
                Vec::new()
            }
            None => {
                let conda = self
                    .conda()
                    .map(|conda| conda.path.join("etc/OpenCL/vendors"));
                let nixos = environment
                    .root
                    .join("run/opengl-driver/etc/OpenCL/vendors");
                conda.into_iter().chain([system, nixos]).collect()
            }
        };
        let files = lists
            .iter()
            .flat_map(|list| self.disk.expand(list, "*.icd"));
        vendors.extend(files.filter_map(read));
        vendors
    }
}

fn read(file: PathBuf) -> Option<Vendor> {
    let text = file.is_file().then(|| fs::read_to_string(&file).ok())??;
    Some(Vendor {
        library: text.lines().next()?.to_owned(),
        file: Some(file),
    })
}
