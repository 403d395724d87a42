//! On healthy layouts, the same files as cuda-pathfinder.

use std::fs;
use std::path::{Path, PathBuf};

use ldgpu_finder::{Architecture, Environment, Finder, Format, Kind, Machine};

use crate::{Layout, Outcome, cache, python};

const SCRIPT: &str = include_str!("peer.py");

fn agrees(layout: &mut Layout, python: &Path, at_least: usize) {
    layout.set("PYTHONPATH", cache("peer"));
    let peer = Outcome::of(layout.command(python).args(["-c", SCRIPT])).expect(0);
    let answers: Vec<(String, String, Option<PathBuf>)> =
        serde_json::from_str(&peer.stdout).unwrap();
    let mut same = 0;
    for (kind, name, theirs) in answers {
        if let Some(theirs) = theirs {
            let ours = layout
                .ldgpu(&["find", "--kind", &kind, &name])
                .expect(0)
                .stdout;
            assert_eq!(
                fs::canonicalize(ours.trim_end()).unwrap(),
                theirs,
                "{kind} {name}"
            );
            same += 1;
        }
    }
    assert!(same >= at_least, "only {same} files were compared");
}

fn agrees_on_wheels(wheels: &[&str], at_least: usize) {
    let mut layout = Layout::new();
    let venv = layout.at("venv");
    Outcome::of(
        layout
            .command(python())
            .args(["-m", "venv", "--without-pip"])
            .arg(&venv),
    )
    .expect(0);
    let version = fs::read_dir(venv.join("lib"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .file_name();
    for wheels in wheels {
        layout.add(
            &format!("venv/lib/{}/site-packages", version.display()),
            cache(wheels),
        );
    }
    agrees(
        layout.set("VIRTUAL_ENV", &venv),
        &venv.join("bin/python3"),
        at_least,
    );
}

#[test]
fn wheels() {
    agrees_on_wheels(&["wheels-12"], 14);
    agrees_on_wheels(&["wheels-13"], 12);
}

#[test]
#[ignore = "slow: needs gigabytes of libraries"]
fn wheels_of_the_maths_libraries() {
    agrees_on_wheels(&["wheels-13", "maths-13"], 28);
}

#[test]
fn conda() {
    for name in ["conda-12", "conda-13"] {
        agrees(Layout::new().set("CONDA_PREFIX", cache(name)), &python(), 8);
    }
}

#[test]
fn toolkits() {
    for major in [12, 13] {
        for (variable, folder, at_least) in [("CUDA_HOME", "", 8), ("LD_LIBRARY_PATH", "lib64", 5)]
        {
            let mut layout = Layout::new();
            let root = layout.toolkit("cuda", major);
            agrees(layout.set(variable, root.join(folder)), &python(), at_least);
        }
    }
}

#[test]
fn the_catalogue_has_every_name_and_wheel_layout_of_the_peer() {
    let mut layout = Layout::new();
    layout.set("PYTHONPATH", cache("peer"));
    let ask = |what| {
        Outcome::of(layout.command(python()).args(["-c", SCRIPT, what]))
            .expect(0)
            .json()
    };
    let ours = layout.ldgpu(&["find", "--list", "--json"]).json();
    let theirs = ask("answers");
    assert_eq!(theirs.as_array().unwrap().len(), 50 + 31 + 16 + 3 + 3);
    for answer in theirs.as_array().unwrap() {
        let entry = serde_json::json!({"kind": answer[0], "name": answer[1]});
        assert!(ours.as_array().unwrap().contains(&entry), "{entry}");
    }

    let files: Vec<(String, String, String)> = serde_json::from_value(ask("layouts")).unwrap();
    for (system, name, file) in files {
        let path = layout.at(&system).join(&file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        let mut environment =
            Environment::bare(layout.at("")).with("PYTHONPATH", layout.at(&system));
        let windows = |architecture| Machine {
            format: Format::Pe,
            architecture,
            wide: true,
        };
        match &*system {
            "x64" => environment.machine = windows(Architecture::X86_64),
            "arm64" => environment.machine = windows(Architecture::Aarch64),
            _ => {}
        }
        let kind = if system == "headers" {
            Kind::Headers
        } else {
            Kind::Library
        };
        let seen = match Finder::new(environment).find(kind, &name, None) {
            Ok(found) => found.explanation.candidates,
            Err(ldgpu_finder::Error::NotFound(explanation)) => explanation.candidates,
            Err(error) => panic!("{error}"),
        };
        assert!(
            seen.iter()
                .any(|candidate| path.starts_with(&candidate.path)),
            "{system} {file}"
        );
        fs::remove_file(path).unwrap();
    }
}
