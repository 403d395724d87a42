//! Paths and variables as people really have them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use ldgpu_finder::{Finder, Kind};

use crate::tree::{Tree, assert_says, failure, find, reason};

#[test]
fn spaces_scripts_and_pattern_characters_are_just_names() {
    let tree = Tree::new();
    let prefix = "Zoë's 显卡 [v*] مجلد";
    tree.toolkit(prefix, 12);
    let libraries = format!("{prefix}/lib64");
    for variable in [
        ("CUDA_HOME", prefix),
        ("CONDA_PREFIX", prefix),
        ("LD_LIBRARY_PATH", &libraries),
    ] {
        assert_eq!(
            find(&tree.finder(&[variable]), "nvvm").path,
            tree.at(prefix).join("nvvm/lib64/libnvvm.so.4")
        );
    }
}

#[test]
fn a_path_that_is_not_unicode_is_kept_and_can_be_reported() {
    let tree = Tree::new();
    tree.toolkit("cuda", 12);
    let prefix = tree.root.join(OsStr::from_bytes(b"caf\xe9"));
    fs::rename(tree.at("cuda"), &prefix).unwrap();
    let finder = Finder::new(tree.environment(&[]).with("CUDA_HOME", &prefix));
    assert!(find(&finder, "cudart").path.starts_with(&prefix));
    assert_says(
        &serde_json::to_string(&finder.doctor(None).unwrap()).unwrap(),
        &["caf\u{fffd}"],
    );
}

#[test]
fn values_are_read_as_they_were_meant() {
    let tree = Tree::new();
    tree.toolkit("cuda", 12);
    let root = tree.root.display();
    let spellings = [
        format!("{root}/cuda/"),
        format!("{root}//cuda/./"),
        format!("{root}/cuda\r"),
        format!(" \"{root}/cuda\" "),
        "~/cuda".into(),
    ];
    for value in spellings {
        let finder = Finder::new(tree.environment(&[("HOME", "")]).with("CUDA_HOME", &value));
        assert_eq!(
            find(&finder, "cudart").path.as_os_str(),
            tree.at("cuda/lib64/libcudart.so.12"),
            "{value:?}"
        );
    }
}

#[test]
fn empty_and_stale_variables_are_passed_and_named() {
    let tree = Tree::new();
    tree.toolkit("cuda", 12);
    tree.write("file", "");
    tree.link("loop", "loop");
    let variables = [
        ("CUDA_PATH", "gone"),
        ("CUDA_HOME", "cuda"),
        ("CONDA_PREFIX", "file"),
        ("VIRTUAL_ENV", "loop"),
    ];
    let finder = Finder::new(
        tree.environment(&variables)
            .with("PYTHONPATH", "::")
            .with("LD_LIBRARY_PATH", ""),
    );
    let found = find(&finder, "cudart");
    assert_says(
        &found.explanation.to_string(),
        &[
            "gone (CUDA_PATH): no such file",
            "file (conda): not a folder",
        ],
    );
    let report = finder.doctor(None).unwrap();
    assert_says(
        &report.to_string(),
        &[
            "unset CUDA_PATH",
            "unset CONDA_PREFIX",
            "VIRTUAL_ENV names a folder that cannot be used: a loop",
        ],
    );
    assert_eq!(report.problems, []);
    let empty = Finder::new(
        tree.environment(&[("CUDA_HOME", "cuda")])
            .with("CUDA_PATH", ""),
    );
    assert_eq!(find(&empty, "cudart").path, found.path);
}

#[test]
fn whatever_stands_in_a_librarys_place_has_its_reason() {
    let tree = Tree::new();
    let good = tree.plain("good/libcudart.so.12");
    fs::create_dir_all(tree.at("folder/libcudart.so.12")).unwrap();
    fs::create_dir(tree.at("pipe")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(tree.at("pipe/libcudart.so.12"))
            .status()
            .unwrap()
            .success()
    );
    let bad = [
        (tree.link("site/nvidia/cuda_runtime/lib", "lib"), "a loop"),
        (
            tree.link("dangling/libcudart.so.12", "libcudart.so.12.4.127"),
            "which does not exist",
        ),
        (
            tree.link("loop/libcudart.so.12", "libcudart.so.12"),
            "a loop",
        ),
        (tree.at("folder/libcudart.so.12"), "not a regular file"),
        (tree.at("pipe/libcudart.so.12"), "not a regular file"),
        (
            tree.write("text/libcudart.so.12", "libcudart.so.12.4.127"),
            "not a program or shared library",
        ),
        (
            tree.link("other/libcudart.so.12", tree.plain("libother.so.1")),
            "it is really libother.so.1",
        ),
    ];
    let found = find(
        &tree.finder(&[
            ("PYTHONPATH", "site"),
            (
                "LD_LIBRARY_PATH",
                "dangling:loop:folder:pipe:text:other:good",
            ),
        ]),
        "cudart",
    );
    assert_eq!(found.path, good);
    for (path, why) in bad {
        assert_says(&reason(&found.explanation, &path), &[why]);
    }
}

#[test]
fn a_folder_that_is_a_link_and_holds_nothing_is_no_candidate() {
    let tree = Tree::new();
    tree.write("usr/lib/README", "");
    tree.link("lib", "usr/lib");
    assert_says(
        &failure(&tree.finder(&[]), "cuda", None),
        &["cannot find cuda"],
    );
}

#[test]
fn a_program_must_be_executable() {
    let tree = Tree::new();
    tree.write("site/nvidia/cu13/bin/ptxas", "#!/bin/sh\n");
    let error = tree
        .finder(&[("PYTHONPATH", "site")])
        .find(Kind::Program, "ptxas", None)
        .unwrap_err();
    assert_says(&error.to_string(), &["not executable"]);
}

#[test]
fn damage_to_a_librarys_tables_never_panics() {
    let tree = Tree::new();
    tree.jit("lib", 12);
    let sound = fs::read(tree.sparse("lib", 12)).unwrap();
    let mut seed: usize = 1;
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % below
    };
    let mut rejected = 0;
    for _ in 0..300 {
        let mut bytes = sound.clone();
        for _ in 0..8 {
            bytes[random(1400)] = random(256).to_le_bytes()[0];
        }
        tree.write("lib/libcusparse.so.12", bytes);
        rejected += usize::from(
            tree.finder(&[("LD_LIBRARY_PATH", "lib")])
                .find(Kind::Library, "cusparse", None)
                .is_err(),
        );
    }
    assert!((1..300).contains(&rejected));
}
