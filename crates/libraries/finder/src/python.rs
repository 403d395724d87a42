//! Where Python would look for packages, worked out without running it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Environment;
use crate::disk::{Disk, file_name, parent, real, version_in};

/// The active virtual environment, the user's site, `PYTHONPATH`, then the interpreter's own.
pub(crate) fn site_packages(environment: &Environment, disk: &Disk) -> Vec<PathBuf> {
    let on_path = interpreter_prefix(environment);
    // A virtual environment is also active when it is merely first on `PATH`.
    let is_virtual = |prefix: &PathBuf| prefix.join("pyvenv.cfg").exists();
    let active = environment
        .folder("VIRTUAL_ENV")
        .filter(|prefix| prefix.is_dir());
    let active = active.or_else(|| on_path.clone().filter(is_virtual));
    let conda = environment.folder("CONDA_PREFIX");
    let setting = |key| configured(active.as_deref()?, key);
    let isolated = setting("include-system-site-packages")
        .is_some_and(|value| !value.eq_ignore_ascii_case("true"));

    let below = |prefix: &Path| below(prefix, environment, disk);
    let mut sites: Vec<PathBuf> = active.iter().flat_map(|prefix| below(prefix)).collect();
    if !isolated && environment.variable("PYTHONNOUSERSITE").is_none() {
        let prefixes = [&active, &conda, &on_path];
        let mut prefixes = prefixes.into_iter().flatten();
        let interpreter = prefixes.find(|prefix| prefix.join("bin/python3").exists());
        sites.extend(user_sites(interpreter, environment, disk));
    }
    sites.extend(environment.folders("PYTHONPATH"));
    if !isolated {
        let base = setting("home").map(|home| prefix_of(Path::new(&home), environment));
        let base = base.or(conda).or(on_path);
        sites.extend(base.iter().flat_map(|prefix| below(prefix)));
    }
    sites
}

fn below(prefix: &Path, environment: &Environment, disk: &Disk) -> Vec<PathBuf> {
    let patterns: &[&str] = if environment.is_windows() {
        &["Lib/site-packages"]
    } else if prefix == environment.root.join("usr") {
        // The distributions send pip's packages to `/usr/local`.
        &[
            "local/lib/python3*/dist-packages",
            "local/lib64/python3*/site-packages",
            "local/lib/python3*/site-packages",
            "lib/python3/dist-packages",
            "lib/python3*/site-packages",
        ]
    } else {
        &[
            "lib/python3*/site-packages",
            "lib64/python3*/site-packages",
            "lib/pypy3*/site-packages",
        ]
    };
    let sites = patterns
        .iter()
        .flat_map(|pattern| disk.expand(prefix, &of_version(pattern, prefix)));
    sites.filter(|site| site.is_dir()).collect()
}

/// Narrows a pattern to the version of the interpreter in `prefix`, where its file's name gives one.
/// Other versions leave their packages behind, and Python never looks at them.
fn of_version(pattern: &str, prefix: &Path) -> String {
    let version = version_in(file_name(&real(&prefix.join("bin/python3"))));
    match version.and_then(|version| version.minor()) {
        Some(minor) => pattern.replace("python3*", &format!("python3.{minor}*")),
        None => pattern.to_owned(),
    }
}

fn user_sites(
    interpreter: Option<&PathBuf>,
    environment: &Environment,
    disk: &Disk,
) -> Vec<PathBuf> {
    let (home, base, pattern) = if environment.is_windows() {
        ("APPDATA", "Python", "Python3*/site-packages")
    } else {
        ("HOME", ".local", "lib/python3*/site-packages")
    };
    let base = environment
        .folder("PYTHONUSERBASE")
        .or_else(|| Some(environment.folder(home)?.join(base)));
    let pattern = interpreter.map_or(pattern.to_owned(), |prefix| of_version(pattern, prefix));
    base.map(|base| disk.expand(&base, &pattern))
        .unwrap_or_default()
}

/// The prefix of the first interpreter on `PATH`.
fn interpreter_prefix(environment: &Environment) -> Option<PathBuf> {
    let name = if environment.is_windows() {
        "python.exe"
    } else {
        "python3"
    };
    let mut folders = environment.folders("PATH").into_iter();
    let folder = folders.find(|folder| folder.join(name).is_file())?;
    let prefix = prefix_of(&folder, environment);
    if prefix.join("pyvenv.cfg").exists() {
        return Some(prefix);
    }
    let program = real(&folder.join(name));
    Some(prefix_of(parent(&program), environment))
}

/// On Windows only a virtual environment keeps its interpreter in a subfolder.
fn prefix_of(folder: &Path, environment: &Environment) -> PathBuf {
    if environment.is_windows() && !file_name(folder).eq_ignore_ascii_case("Scripts") {
        folder.to_owned()
    } else {
        parent(folder).to_owned()
    }
}

/// One setting of `pyvenv.cfg`, which PEP 405 describes.
fn configured(prefix: &Path, key: &str) -> Option<String> {
    let text = fs::read_to_string(prefix.join("pyvenv.cfg")).ok()?;
    let mut settings = text.lines().filter_map(|line| line.split_once('='));
    let (_, value) = settings.find(|(name, _)| name.trim().eq_ignore_ascii_case(key))?;
    Some(value.trim().to_owned())
}
