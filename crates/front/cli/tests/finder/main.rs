//! `find`, `doctor` and `env` on NVIDIA's real files, which `cargo xtask test` installs.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a failed step fails the test")]

mod commands;
#[path = "../harness/files.rs"]
mod files;
mod peer;
mod real;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const LDGPU: &str = env!("CARGO_BIN_EXE_ldgpu");

fn cache(name: &str) -> PathBuf {
    files::cached(&format!("finder-{name}"))
        .canonicalize()
        .unwrap()
}

/// A folder of files put together from the cache, and the only variables that programs see.
struct Layout {
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, OsString)>,
}

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Layout {
    fn new() -> Self {
        // Hard links need the cache's own file system.
        let folder = tempfile::tempdir_in(cache("peer").parent().unwrap()).unwrap();
        let variables = vec![
            ("LDGPU_HOME", folder.path().join("home").into()),
            ("OCL_ICD_VENDORS", folder.path().into()),
        ];
        Self { folder, variables }
    }

    fn at(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    /// Puts the contents of `from` in the folder `to`, over what is there.
    fn add(&self, to: &str, from: impl AsRef<Path>) -> PathBuf {
        let to = self.at(to);
        fs::create_dir_all(&to).unwrap();
        let mut copy = Command::new("cp");
        copy.args(["--archive", "--link", "--remove-destination"])
            .arg(from.as_ref().join("."))
            .arg(&to);
        assert!(copy.status().unwrap().success());
        to
    }

    /// conda's files, laid out as NVIDIA's installer does.
    fn toolkit(&self, name: &str, major: u32) -> PathBuf {
        for part in ["targets", "nvvm"] {
            self.add(
                &format!("{name}/{part}"),
                cache(&format!("conda-{major}")).join(part),
            );
        }
        let root = self.at(name);
        symlink("targets/x86_64-linux/lib", root.join("lib64")).unwrap();
        symlink("targets/x86_64-linux/include", root.join("include")).unwrap();
        root
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned());
        command
    }

    fn ldgpu(&self, arguments: &[&str]) -> Outcome {
        Outcome::of(self.command(LDGPU).args(arguments))
    }

    fn find(&self, name: &str) -> PathBuf {
        self.ldgpu(&["find", name])
            .expect(0)
            .stdout
            .strip_suffix('\n')
            .unwrap()
            .into()
    }
}

fn python() -> PathBuf {
    cache("pip").join("bin/python3")
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
fn assert_says(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "{piece:?} is not in\n{text}");
    }
}
