//! Variables that make the system loader itself arrive at the chosen set.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::catalogue::whole;
use crate::disk::{file_name, parent, real, tidy};
use crate::{Environment, Error, Finder, Load};

/// What to set so that an unmodified program loads the chosen set.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Each variable that has to change, with the whole of its new value.
    pub variables: Vec<(&'static str, OsString)>,
    /// What no variable can mend.
    pub warnings: Vec<String>,
}

/// A file of the set for which the system loader would take another, or none.
pub(crate) struct Astray<'a> {
    pub(crate) load: &'a Load,
    /// The name that it is asked for by.
    pub(crate) name: &'a str,
    /// The library that asks for it, unless the program does.
    pub(crate) asker: Option<&'a Load>,
    pub(crate) reached: Option<ldgpu_binary::Candidate>,
}

impl Finder {
    /// The least change to the variables that leads the system loader to the chosen set.
    pub fn settings(&self, cuda: Option<u32>) -> Result<Settings, Error> {
        let (found, failures) = self.whole_set(cuda)?;
        let mut settings = Settings::default();
        for failure in failures {
            let is_harmful = failure
                .nearest()
                .is_some_and(|(_, reason)| !reason.is_harmless());
            if is_harmful || cuda.is_some() {
                settings
                    .warnings
                    .push(format!("no copy of {} can be used", failure.name));
            }
        }
        let loads = crate::doctor::loads(&found);
        let name = self.environment.library_path_name();
        let original: Vec<PathBuf> = self
            .environment
            .variable(name)
            .map(|list| std::env::split_paths(list).collect())
            .unwrap_or_default();
        let (mut first, mut rest) = (Vec::<PathBuf>::new(), original.clone());
        loop {
            let path = std::env::join_paths(first.iter().chain(&rest)).unwrap_or_default();
            let next = Self::new(self.environment.afresh().with(name, &path));
            let astray = next.astray(&loads);
            // One step at a time, as each changes what the loader finds for the others.
            let misleads = |folder: &PathBuf| {
                let mut reached = astray.iter().filter_map(|astray| astray.reached.as_ref());
                reached.any(|reached| {
                    parent(&tidy(&reached.path)) == tidy(folder) && is_never_wanted(&reached.path)
                })
            };
            if let Some(index) = rest.iter().position(misleads) {
                rest.remove(index);
            } else if let Some(folder) = astray
                .iter()
                .filter_map(folder_for)
                .find(|folder| !first.contains(folder))
            {
                rest.retain(|known| tidy(known) != folder);
                first.push(folder);
            } else {
                if first.iter().chain(&rest).ne(&original) {
                    settings.variables.push((name, path));
                }
                self.preload(&loads, &astray, &mut settings);
                return Ok(settings);
            }
        }
    }

    /// `LD_PRELOAD` is for what no order of folders can mend, such as a wrong `RPATH`.
    fn preload(&self, loads: &[Load], astray: &[Astray<'_>], settings: &mut Settings) {
        let mut list = OsString::new();
        for load in loads
            .iter()
            .filter(|load| astray.iter().any(|astray| astray.load.path == load.path))
        {
            let separable = !load
                .path
                .as_os_str()
                .as_encoded_bytes()
                .iter()
                .any(|byte| b" :".contains(byte));
            if separable && !self.environment.is_windows() {
                list.push(if list.is_empty() { "" } else { ":" });
                list.push(&load.path);
            } else {
                settings.warnings.push(format!(
                    "no variable can lead the system loader to {}",
                    load.path.display()
                ));
            }
        }
        if !list.is_empty() {
            if let Some(present) = self.environment.variable("LD_PRELOAD") {
                list.push(":");
                list.push(present);
            }
            settings.variables.push(("LD_PRELOAD", list));
        }
    }

    /// The files of a set that the system loader would not reach by name, from the program or from
    /// another file of the set.
    pub(crate) fn astray<'a>(&self, loads: &'a [Load]) -> Vec<Astray<'a>> {
        let opened: Vec<_> = loads
            .iter()
            .filter_map(|load| Some((load, self.loader.open(&load.path).ok()?)))
            .collect();
        let mut astray = Vec::new();
        for (load, binary) in &opened {
            let owner = |asker: &Load| asker.name == load.name && whole(&asker.soname).is_some();
            let is_part = whole(&load.soname).is_none();
            let askers = opened.iter().filter(|(asker, tables)| {
                tables.needed().contains(&load.soname) || is_part && owner(asker)
            });
            let askers = askers.map(|(asker, tables)| (Some(*asker), Some(&**tables)));
            for (asker, tables) in askers.chain((!is_part).then_some((None, None))) {
                // CUDA 12's wheel of NVVM has no file of its soname, so programs ask for `libnvvm.so`.
                let is_bare = asker.is_none() && load.path.extension() == Some("so".as_ref());
                let name = if is_bare {
                    file_name(&load.path)
                } else {
                    &load.soname
                };
                let reached = self.reached(name, tables);
                let tables = reached
                    .as_ref()
                    .and_then(|reached| reached.binary.as_ref().ok());
                if !tables.is_some_and(|tables| tables.same_file(binary)) {
                    astray.push(Astray {
                        load,
                        name,
                        asker,
                        reached,
                    });
                    break;
                }
            }
        }
        astray
    }
}

/// Folders of stubs and of `compat` drivers hold nothing else, so they can leave the path.
fn is_never_wanted(path: &Path) -> bool {
    parent(path).ends_with("stubs") || crate::driver::is_compat_path(path)
}

/// The folder to put first for a file. The one that its link leads to is preferred, since conda's
/// `lib` would replace the system's libraries for every program, as would a system folder.
fn folder_for(astray: &Astray<'_>) -> Option<PathBuf> {
    let load = astray.load;
    if parent(&load.path).join("libc.so.6").exists() {
        return None;
    }
    let file = real(&load.path);
    let nameable = |folder: &Path| {
        let bytes = folder.as_os_str().as_encoded_bytes();
        !bytes.contains(&b';') && std::env::join_paths([folder]).is_ok()
    };
    let mut folders = [parent(&file), parent(&load.path)].into_iter();
    folders
        .find(|folder| nameable(folder) && real(&folder.join(astray.name)) == file)
        .map(Path::to_owned)
}

impl Environment {
    /// The environment of another program that is started from here.
    pub(crate) fn afresh(&self) -> Self {
        let preloaded = self
            .variable("LD_PRELOAD")
            .unwrap_or_default()
            .to_string_lossy();
        let is_preloaded = |path: &&PathBuf| {
            preloaded
                .split([' ', ':'])
                .any(|name| !name.is_empty() && path.ends_with(name))
        };
        Self {
            program: None,
            loaded: self.loaded.iter().filter(is_preloaded).cloned().collect(),
            ..self.clone()
        }
    }
}
