//! Paths and variables as people really have them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;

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
fn damaged_files_of_the_other_kinds_give_way() {
    let archive = |processor: u8| {
        let header = format!("!<arch>\n{:16}{:<32}{:<10}`\n", "a.o/", 0, 64);
        let mut member = [0; 64];
        member[..4].copy_from_slice(b"\x7fELF");
        member[18] = processor;
        [header.as_bytes(), &member].concat()
    };
    let (own, foreign) = if cfg!(target_arch = "aarch64") {
        (183, 62)
    } else {
        (62, 183)
    };
    let (own, foreign) = (archive(own), archive(foreign));
    let bitcode = b"BC\xc0\xde\x21\x0c\0\0\x02\0\0\0........";
    let device = (
        Kind::Bitcode,
        "device",
        "nvvm/libdevice/libdevice.10.bc",
        &bitcode[..],
    );
    let runtime = (Kind::Static, "cudadevrt", "lib/libcudadevrt.a", &own[..]);
    let program = (Kind::Program, "ptxas", "bin/ptxas", &b"#!/bin/sh\n"[..]);
    let header = (Kind::Headers, "nvrtc", "include/nvrtc.h", &b"\n"[..]);
    for ((kind, name, file, good), bad, why) in [
        (device, &bitcode[..16], "truncated"),
        (device, &[0; 20], "not LLVM bitcode"),
        (runtime, &own[..100], "truncated"),
        (runtime, &foreign, "built for"),
        (program, &[], "truncated"),
        (header, &[], "truncated"),
    ] {
        let tree = Tree::new();
        for (prefix, bytes) in [("bad", bad), ("good", good)] {
            let path = tree.write(&format!("{prefix}/{file}"), bytes);
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let finder = tree.finder(&[("CUDA_PATH", "bad"), ("CUDA_HOME", "good")]);
        let found = finder.find(kind, name, None).unwrap();
        assert!(found.path.starts_with(tree.at("good")), "{name}: {why}");
        assert_says(&found.explanation.to_string(), &[why]);
    }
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
