//! The packages under test, and a user who has nothing but what is installed.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;

/// The package that `cargo xtask test` has made with this ending.
pub(crate) fn package(ending: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("dist");
    let files = folder.read_dir().into_iter().flatten().flatten();
    let mut files = files.map(|file| file.path());
    let found = files.find(|file| file.to_string_lossy().ends_with(ending));
    found.unwrap_or_else(|| panic!("no {ending} in {folder:?}: `cargo xtask test` makes it"))
}

pub(crate) fn scratch() -> TempDir {
    TempDir::with_prefix("an install ").unwrap()
}

/// A shell in `home` that has `prefix` on its paths, and none of the developer's settings.
pub(crate) fn shell(home: &Path, prefix: &Path, script: &str) -> Command {
    let mut shell = Command::new("env");
    shell
        .args([
            "--ignore-environment".to_owned(),
            format!("HOME={}", home.display()),
        ])
        .arg(format!("PATH={}/bin:/usr/bin:/bin", prefix.display()))
        .arg(format!("PREFIX={}", prefix.display()))
        .args(["bash", "-euo", "pipefail", "-c", script])
        .current_dir(home);
    shell
}

/// What every install must give.
#[track_caller]
pub(crate) fn runs_clinfo(prefix: &Path) {
    let home = scratch();
    let printed = succeed(&mut shell(home.path(), prefix, "ldgpu run -- clinfo"));
    assert!(printed.contains("(ldgpu: local)"), "{printed}");
}
