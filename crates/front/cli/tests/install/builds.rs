//! Installs through cargo and pip. What they take from git is the last commit.

use std::path::Path;
use std::process::Command;

use crate::harness::*;
use crate::support::*;

fn url() -> String {
    format!(
        "file://{}",
        repository("").canonicalize().unwrap().display()
    )
}

fn pip_installs(source: &str, build: &Path) {
    let folder = scratch();
    let prefix = folder.path();
    succeed(Command::new("python3").args(["-m", "venv"]).arg(prefix));
    let mut pip = Command::new(prefix.join("bin/python"));
    pip.args(["-m", "pip", "install", source])
        .current_dir(prefix);
    succeed(pip.env("CARGO_TARGET_DIR", build));
    let _ = std::fs::remove_dir_all(build);
    runs_clinfo(prefix);
    let script = r#"python -c 'import ldgpu; print(ldgpu.find("OpenCL").path)'"#;
    assert!(succeed(&mut shell(prefix, prefix, script)).contains("libOpenCL.so"));
}

#[test]
#[ignore = "slow: needs a release build"]
fn pip_installs_the_wheel() {
    pip_installs(package(".whl").to_str().unwrap(), scratch().path());
}

#[test]
#[ignore = "slow: builds from nothing"]
fn cargo_and_pip_install_from_git() {
    let (folder, build) = (scratch(), tempfile::tempdir().unwrap());
    let mut cargo = Command::new("cargo");
    cargo.args([
        "install",
        "--locked",
        "--git",
        &url(),
        "ldgpu-cli",
        "--root",
    ]);
    cargo.arg(folder.path()).current_dir(folder.path());
    succeed(cargo.env("CARGO_TARGET_DIR", build.path()));
    // The two share a build folder, which this removes.
    pip_installs(&format!("git+{}", url()), build.path());
    runs_clinfo(folder.path());
}
