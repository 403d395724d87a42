//! Installs what a task needs and says so. Nothing that is already present is touched.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// Installs those of the Debian packages that are missing.
pub(crate) fn debian(shell: &Shell, packages: &[&str]) -> Result<()> {
    let installed = |package: &&str| {
        let format = "--showformat=${db:Status-Status}";
        let query = cmd!(shell, "dpkg-query --show {format} {package}");
        query
            .quiet()
            .ignore_stderr()
            .read()
            .is_ok_and(|status| status.starts_with("installed"))
    };
    let missing: Vec<&str> = packages.iter().copied().filter(|p| !installed(p)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    eprintln!("Installing with apt-get: {names}");
    let sudo = unless_root("sudo");
    cmd!(shell, "env {sudo...} apt-get update --quiet=2")
        .run()
        .and_then(|()| {
            cmd!(shell, "env {sudo...} env DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 --no-install-recommends {missing...}").run()
        })
        .with_context(|| format!("could not install {names}"))
}

/// A word of a command that only other users need.
pub(crate) fn unless_root(word: &str) -> Option<&str> {
    (!rustix::process::geteuid().is_root()).then_some(word)
}

/// A folder for downloads, which tests find through `LDGPU_TEST_CACHE`.
pub(crate) fn cache() -> PathBuf {
    std::env::var_os("LDGPU_TEST_CACHE")
        .map_or_else(|| crate::target().join("test-cache"), PathBuf::from)
}

/// Makes the environment `name` in the cache, unless it was made from the same `packages` before.
pub(crate) fn cached(
    shell: &Shell,
    name: &str,
    packages: &[&str],
    make: impl FnOnce(&PathBuf) -> Result<()>,
) -> Result<PathBuf> {
    let prefix = cache().join(name);
    let stamp = prefix.join(".packages");
    let wanted = packages.join(" ");
    if shell.read_file(&stamp).ok().as_ref() != Some(&wanted) {
        eprintln!("Installing into {}: {wanted}", prefix.display());
        shell.remove_path(&prefix)?;
        make(&prefix)?;
        shell.write_file(stamp, wanted)?;
    }
    Ok(prefix)
}

/// A Python virtual environment that holds `packages`. Returns its prefix.
pub(crate) fn python(shell: &Shell, name: &str, packages: &[&str]) -> Result<PathBuf> {
    cached(shell, name, packages, |prefix| {
        debian(shell, &["python3-venv"])?;
        cmd!(shell, "python3 -m venv {prefix}").run()?;
        Ok(cmd!(shell, "{prefix}/bin/pip install --quiet {packages...}").run()?)
    })
}

/// A conda-forge environment that holds `packages`. Returns its prefix.
pub(crate) fn conda(shell: &Shell, name: &str, packages: &[&str]) -> Result<PathBuf> {
    cached(shell, name, packages, |prefix| {
        cmd!(shell, "micromamba create --yes --quiet --prefix {prefix} --override-channels --channel conda-forge {packages...}")
            .run()
            .context("conda-forge's packages are installed with micromamba, which must be on PATH")
    })
}
