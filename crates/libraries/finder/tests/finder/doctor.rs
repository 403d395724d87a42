//! The report, and the settings that mend a machine.

use std::process::Command;

use ldgpu_finder::Finder;

use crate::tree::{Tree, assert_says};

/// The settings, after checking that they leave nothing more to mend.
fn mend(tree: &Tree, variables: &[(&str, &str)]) -> Vec<(&'static str, String)> {
    let settings = tree.finder(variables).settings(None).unwrap();
    assert_eq!(settings.warnings, [""; 0]);
    let mut mended = tree.environment(variables);
    for (name, value) in &settings.variables {
        if *name == "LD_PRELOAD" {
            mended.loaded.extend(std::env::split_paths(value));
        }
        mended = mended.with(name, value);
    }
    let mended = Finder::new(mended);
    assert_eq!(mended.settings(None).unwrap().variables, []);
    assert_eq!(mended.doctor(None).unwrap().problems, []);
    let root = format!("{}/", tree.root.display());
    settings
        .variables
        .iter()
        .map(|(name, value)| (*name, value.to_str().unwrap().replace(&root, "")))
        .collect()
}

#[test]
fn a_healthy_machine_has_no_problems() {
    let tree = Tree::new();
    tree.toolkit("usr/local/cuda-12.4", 12);
    tree.wheels_12("site");
    tree.write("site/nvidia_cublas_cu12-12.9.1.4.dist-info/RECORD", "");
    tree.write("site/numpy-2.1.0.dist-info/RECORD", "");
    tree.write("sys/module/nvidia/version", "550.54.14\n");
    let code = "int cuInit() { return 0; } int cuDeviceGet(int *d, int i) { *d = i; return i > 0; }
        int cuDeviceGetName(char *name) { __builtin_strcpy(name, \"Made-up GPU\"); return 0; }";
    tree.versioned("host", "libcuda.so.1", "libcuda.so.550.54.14", code);
    let report = tree
        .finder(&[("PYTHONPATH", "site"), ("LD_LIBRARY_PATH", "host")])
        .doctor(None)
        .unwrap();
    assert_eq!(
        (report.problems.len(), report.wheels.len()),
        (0, 1),
        "{report}"
    );
    let said = [
        "supports CUDA 12.4",
        "device 0: Made-up GPU",
        "(CUDA 12.4.127, install folder)",
        "nvidia-cublas-cu12 12.9.1.4",
        "loaded them all",
    ];
    assert_says(&report.to_string(), &said);
}

#[test]
fn a_driver_that_does_not_start_or_is_missing_is_a_problem() {
    let tree = Tree::new();
    tree.write("sys/module/nvidia/version", "550.54.14\n");
    assert_says(
        &tree.finder(&[]).doctor(None).unwrap().problems[0].to_string(),
        &["no driver library", "--gpus all"],
    );
    tree.versioned(
        "host",
        "libcuda.so.1",
        "libcuda.so.550.54.14",
        "int cuInit() { return 802; }",
    );
    let report = tree
        .finder(&[("LD_LIBRARY_PATH", "host")])
        .doctor(None)
        .unwrap();
    assert_says(&report.problems[0].to_string(), &["802", "fabricmanager"]);
}

#[test]
fn a_registered_opencl_driver_that_is_gone_is_a_problem() {
    let tree = Tree::new();
    let file = tree.write("etc/OpenCL/vendors/gone.icd", "libgone-opencl.so.1\n");
    let report = tree.finder(&[]).doctor(None).unwrap();
    assert_eq!(report.problems[0].file, Some(file));
    assert_says(
        &report.problems[0].cause,
        &["libgone-opencl.so.1", "cannot open"],
    );
}

#[test]
fn a_version_that_is_asked_for_and_absent_is_a_problem() {
    let tree = Tree::new();
    let finder = tree.finder(&[]);
    assert_eq!(finder.doctor(None).unwrap().problems, []);
    let report = finder.doctor(Some(12)).unwrap();
    let [problem] = &report.problems[..] else {
        panic!("{report}")
    };
    assert_says(
        &problem.to_string(),
        &["cannot find cudart", "nvidia-cuda-runtime-cu12"],
    );
    assert_eq!(
        finder.settings(Some(12)).unwrap().warnings,
        ["no copy of cudart can be used"]
    );
}

#[test]
fn nothing_is_set_where_nothing_is_wrong() {
    let tree = Tree::new();
    tree.sparse("lib", 12);
    tree.jit("lib", 12);
    assert_eq!(mend(&tree, &[("LD_LIBRARY_PATH", "lib")]), []);
}

#[test]
fn stubs_and_a_stale_compat_leave_the_path() {
    let tree = Tree::new();
    tree.plain("cuda/stubs/libcuda.so.1");
    tree.driver("cuda/compat", "550.54.14");
    tree.driver("host", "580.95.05");
    assert_eq!(
        mend(
            &tree,
            &[("LD_LIBRARY_PATH", "cuda/stubs:mine:cuda/compat:host")]
        ),
        [("LD_LIBRARY_PATH", "mine:host".into())]
    );
}

#[test]
fn what_an_rpath_misleads_is_preloaded() {
    let tree = Tree::new();
    let good = tree.jit("good", 12);
    tree.old_jit("bundle");
    let code = "void __nvJitLinkComplete_12_4(); void f() { __nvJitLinkComplete_12_4(); }";
    let sparse = tree.compile(
        "bundle/libcusparse.so.12",
        "libcusparse.so.12",
        code,
        &[
            good.to_str().unwrap(),
            "-Wl,--disable-new-dtags,-rpath,$ORIGIN",
        ],
    );
    let variables = [("LD_LIBRARY_PATH", "bundle:good")];
    let expected = [
        ("LD_LIBRARY_PATH", "good:bundle".into()),
        ("LD_PRELOAD", "good/libnvJitLink.so.12".into()),
    ];
    assert_eq!(mend(&tree, &variables), expected);
    let settings = tree.finder(&variables).settings(None).unwrap();
    let real = Command::new("ldd")
        .arg("-r")
        .arg(sparse)
        .envs(settings.variables)
        .output()
        .unwrap();
    assert!(
        real.status.success()
            && !String::from_utf8(real.stdout)
                .unwrap()
                .contains("undefined")
    );
}

#[test]
fn a_damaged_wheel_is_a_problem_even_with_a_good_copy_behind_it() {
    let tree = Tree::new();
    let cut = tree.write("site/nvidia/cu13/lib/libcudart.so.13", "");
    tree.plain("good/libcudart.so.13");
    let report = tree
        .finder(&[("PYTHONPATH", "site"), ("LD_LIBRARY_PATH", "good")])
        .doctor(None)
        .unwrap();
    assert_eq!(
        (report.loads, &report.problems[0].file),
        (Some(true), &Some(cut))
    );
    let alone = tree
        .finder(&[("PYTHONPATH", "site")])
        .settings(None)
        .unwrap();
    assert_eq!(alone.warnings, ["no copy of cudart can be used"]);
}

#[test]
fn an_old_driver_is_one_problem() {
    let tree = Tree::new();
    tree.toolkit("usr/local/cuda", 13);
    tree.driver("host", "550.54.14");
    let report = tree
        .finder(&[("LD_LIBRARY_PATH", "host")])
        .doctor(None)
        .unwrap();
    let [problem] = &report.problems[..] else {
        panic!("{report}")
    };
    assert_says(
        &problem.to_string(),
        &["supports up to 12.4", "update the driver to 580"],
    );
}

#[test]
fn wheels_beside_a_sound_toolkit_are_only_a_note() {
    let tree = Tree::new();
    tree.wheels_12("site");
    tree.nvrtc("cuda", 12, 9);
    let lt = tree.plain("cuda/libcublasLt.so.12");
    tree.library("cuda/libcublas.so.12", "", &[&lt]);
    let report = tree
        .finder(&[("PYTHONPATH", "site"), ("LD_LIBRARY_PATH", "cuda")])
        .doctor(None)
        .unwrap();
    assert_eq!(report.problems, []);
    let note = report
        .notes
        .iter()
        .find(|note| note.file == Some(tree.at("cuda")))
        .unwrap();
    assert_says(
        &note.cause,
        &[
            "libnvrtc-builtins.so.12.9",
            "libcublasLt.so.12",
            "libcublas.so.12",
        ],
    );
}
