//! The audits, checked against the real linker and loader.

#![allow(
    clippy::unwrap_used,
    reason = "a helper that cannot do its job fails its test"
)]

mod causes;
mod debian;
mod deps;
mod files;
#[path = "../harness/files.rs"]
mod harness;
mod nvidia;
mod project;
mod wheels;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// A folder in which things are built and audited.
struct Folder(TempDir);

/// What an audit printed with `--json`.
struct Audit {
    status: i32,
    json: Value,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write(
            "main.c",
            "__attribute__((weak)) int main(void) { return 0; }",
        );
        folder
    }

    /// A folder with these files, in which `script` has run.
    fn built(files: &[(&str, &str)], script: &str) -> Self {
        let folder = Self::new();
        for (name, text) in files {
            folder.write(name, text);
        }
        folder.run(script);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// Runs a shell script, in which `ldgpu` is the program under test.
    fn attempt(&self, script: &str) -> Output {
        let program = Path::new(env!("CARGO_BIN_EXE_ldgpu"));
        let path = std::env::var_os("PATH").unwrap();
        let own = program.parent().unwrap().to_owned();
        let path = std::env::join_paths([own].into_iter().chain(std::env::split_paths(&path)));
        Command::new("sh")
            .args(["-ec", script])
            .current_dir(self.0.path())
            .env("PATH", path.unwrap())
            .env("LC_ALL", "C")
            .env_remove("CC")
            .env_remove("LD_LIBRARY_PATH")
            .output()
            .unwrap()
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        let output = self.attempt(script);
        assert!(output.status.success(), "{script}\n{}", text(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a script that must fail with `status`, and returns both of its streams.
    #[track_caller]
    fn fail(&self, status: i32, script: &str) -> String {
        let output = self.attempt(script);
        assert_eq!(
            output.status.code(),
            Some(status),
            "{script}\n{}",
            text(&output)
        );
        text(&output)
    }

    /// Runs a command that must refuse its input, with this reason and a hint.
    #[track_caller]
    fn refuses(&self, command: &str, reason: &str) {
        let message = self.fail(2, command);
        assert!(
            message.contains(reason) && message.contains("\nhint: "),
            "{command}\n{message}"
        );
    }

    #[track_caller]
    fn audit(&self, command: &str) -> Audit {
        let output = self.attempt(&format!("{command} --json"));
        let json = serde_json::from_slice(&output.stdout);
        Audit {
            status: output.status.code().unwrap(),
            json: json.unwrap_or_else(|_| panic!("{command}\n{}", text(&output))),
        }
    }
}

impl Audit {
    fn reports(&self) -> &[Value] {
        list(&self.json["reports"])
    }

    /// The exit status, then `kind: name name…` for each finding, with a `?` before a warning.
    fn summary(&self) -> (i32, Vec<String>) {
        let findings = self
            .reports()
            .iter()
            .flat_map(|report| list(&report["findings"]));
        let line = |finding: &Value| {
            let mark = if finding["severity"] == "fault" {
                ""
            } else {
                "?"
            };
            let names = Vec::from_iter(names(&finding["items"])).join(" ");
            format!("{mark}{}: {names}", string(&finding["kind"]))
        };
        (self.status, findings.map(line).collect())
    }

    #[track_caller]
    fn expect(self, status: i32, findings: &[&str]) -> Self {
        let expected = findings.iter().map(ToString::to_string).collect();
        assert_eq!(self.summary(), (status, expected), "{:#}", self.json);
        self
    }

    /// The first finding of a kind.
    #[track_caller]
    fn finding(&self, kind: &str) -> &Value {
        let mut findings = self
            .reports()
            .iter()
            .flat_map(|report| list(&report["findings"]));
        let found = findings.find(|finding| finding["kind"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} in {:#}", self.json))
    }

    fn link_line(&self) -> Option<String> {
        link_line(&self.reports()[0])
    }
}

fn link_line(report: &Value) -> Option<String> {
    let words = report["link_line"].as_array()?.iter().map(string);
    Some(Vec::from_iter(words).join(" "))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn string(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn names(items: &Value) -> BTreeSet<&str> {
    list(items)
        .iter()
        .map(|item| string(&item["name"]))
        .collect()
}

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}

/// A download that `cargo xtask test --area audit` makes.
fn cached(name: &str) -> String {
    harness::cached(name).display().to_string()
}

/// Debian's folder of libraries.
fn system() -> String {
    format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH)
}
