//! Everything that steers a search, other than the files themselves.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use ldgpu_binary::{Format, Loader, Machine, Settings};

use crate::{disk, process};

/// The process for which files are found.
#[derive(Clone, Debug)]
pub struct Environment {
    /// Its variables.
    pub variables: BTreeMap<OsString, OsString>,
    /// What its libraries must be built for.
    pub machine: Machine,
    /// The folder that holds `/usr`, `/etc` and `/sys`.
    pub root: PathBuf,
    /// Its program, whose `RPATH` takes part in the search.
    pub program: Option<PathBuf>,
    /// The libraries that it has loaded.
    pub loaded: Vec<PathBuf>,
    /// The folders that hold Python's packages. A running interpreter should name its own here.
    /// With `None` they are worked out from the variables.
    pub site_packages: Option<Vec<PathBuf>>,
    /// How long a child process may take to answer.
    pub probe_limit: Duration,
}

impl Environment {
    /// This process, as it is now.
    pub fn current() -> Self {
        Self {
            variables: env::vars_os().collect(),
            program: env::current_exe().ok(),
            loaded: process::loaded_libraries(),
            ..Self::bare("/")
        }
    }

    /// A process of this machine's kind with no variables and nothing loaded.
    pub fn bare(root: impl Into<PathBuf>) -> Self {
        Self {
            variables: BTreeMap::new(),
            machine: Machine::HOST,
            root: root.into(),
            program: None,
            loaded: Vec::new(),
            site_packages: None,
            probe_limit: Duration::from_secs(10),
        }
    }

    /// Sets a variable.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.insert(name.into(), value.into());
        self
    }

    pub(crate) fn is_windows(&self) -> bool {
        self.machine.format == Format::Pe
    }

    /// A variable's value. An empty variable is an unset one.
    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        let value = if self.is_windows() {
            let mut variables = self.variables.iter();
            variables.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
        } else {
            self.variables.get(OsStr::new(name))
        };
        let filled = |value: &&OsStr| !value.as_encoded_bytes().trim_ascii().is_empty();
        value.map(OsString::as_os_str).filter(filled)
    }

    /// The folder that a variable names.
    pub(crate) fn folder(&self, name: &str) -> Option<PathBuf> {
        self.variable(name)
            .map(|value| self.as_meant(Path::new(value)))
    }

    /// The folders in a list such as `PATH`.
    pub(crate) fn folders(&self, name: &str) -> Vec<PathBuf> {
        let list = env::split_paths(self.variable(name).unwrap_or_default());
        let list = list.filter(|folder| !folder.as_os_str().is_empty());
        list.map(|folder| self.as_meant(&folder)).collect()
    }

    /// Files of settings leave quotes, a carriage return or an unexpanded `~` in values.
    fn as_meant(&self, path: &Path) -> PathBuf {
        let Some(text) = path.to_str() else {
            return disk::tidy(path);
        };
        let clean = text.trim().trim_matches(['"', '\'']);
        let meant = match (clean.strip_prefix("~/"), self.variable("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => clean.into(),
        };
        disk::tidy(if meant == path || path.exists() {
            path
        } else {
            &meant
        })
    }

    /// The variable that lists the system loader's first folders.
    pub(crate) fn library_path_name(&self) -> &'static str {
        if self.is_windows() {
            "PATH"
        } else {
            "LD_LIBRARY_PATH"
        }
    }

    pub(crate) fn loader(&self) -> Loader {
        let windows = self.folder("SystemRoot").filter(|_| self.is_windows());
        Loader::new(Settings {
            library_path: self
                .variable(self.library_path_name())
                .unwrap_or_default()
                .into(),
            // What was preloaded is among the loaded libraries.
            preload: Vec::new(),
            root: windows.unwrap_or_else(|| self.root.clone()),
        })
    }

    /// The text of a file below the root.
    pub(crate) fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.root.join(path)).ok()
    }
}
