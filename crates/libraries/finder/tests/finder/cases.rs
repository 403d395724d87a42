//! Twenty-one layouts that have gone wrong for people.

use std::fs;

use ldgpu_finder::{Finder, Kind, Source};

use crate::tree::{NEW, Tree, assert_says, failure, find, reason, sonames};

#[test]
fn case_01_a_stray_nvrtc_13_does_not_join_a_set_of_12() {
    let tree = Tree::new();
    tree.wheels_12("site");
    let stray = tree.nvrtc("site/nvidia/cu13/lib", 13, 0);
    for name in ["nvrtc", "cudart", "nvvm", "cusolver"] {
        let found = find(&tree.finder(&[("PYTHONPATH", "site")]), name);
        assert_eq!(found.cuda, Some(12));
        assert!(
            found
                .load_order
                .iter()
                .all(|load| !load.path.starts_with(tree.at("site/nvidia/cu13")))
        );
    }
    let finder = tree.finder(&[("PYTHONPATH", "site")]);
    assert_says(
        &reason(&find(&finder, "nvrtc").explanation, &stray),
        &["CUDA 13", "CUDA 12"],
    );
    assert_eq!(
        finder.find(Kind::Library, "nvrtc", Some(13)).unwrap().path,
        stray
    );
}

#[test]
fn case_02_cusolver_gets_the_cusparse_of_its_own_version() {
    let tree = Tree::new();
    tree.wheels_12("site");
    tree.jit("site/nvidia/cu13/lib", 13);
    tree.sparse("site/nvidia/cu13/lib", 13);
    tree.plain("site/nvidia/cu13/lib/libcublas.so.13");
    let found = find(&tree.finder(&[("PYTHONPATH", "site")]), "cusolver");
    assert_eq!(
        sonames(&found),
        [
            "libnvJitLink.so.12",
            "libcusparse.so.12",
            "libcublasLt.so.12",
            "libcublas.so.12",
            "libcusolver.so.11"
        ]
    );
    assert_eq!(
        found.load_order[1].path,
        tree.at("site/nvidia/cusparse/lib/libcusparse.so.12")
    );
}

#[test]
fn case_03_good_wheels_work_and_the_doctor_names_the_shadow() {
    let tree = Tree::new();
    tree.wheels_12("site");
    let old = tree.old_jit("old");
    let finder = tree.finder(&[("PYTHONPATH", "site"), ("LD_LIBRARY_PATH", "old")]);
    assert_eq!(
        find(&finder, "cusparse").load_order[0].path,
        tree.at("site/nvidia/nvjitlink/lib/libnvJitLink.so.12")
    );
    let report = finder.doctor(None).unwrap();
    assert_eq!(report.loads, Some(true));
    let [problem] = &report.problems[..] else {
        panic!("{report}")
    };
    assert_eq!(problem.file, Some(old));
    assert_says(&problem.to_string(), &["shadows", NEW, "ldgpu env"]);
}

#[test]
fn case_04_an_old_wheel_gives_way_to_a_good_copy() {
    let tree = Tree::new();
    tree.sparse("site/nvidia/cusparse/lib", 12);
    let old = tree.old_jit("site/nvidia/nvjitlink/lib");
    let good = tree.jit("good", 12);
    let finder = || tree.finder(&[("PYTHONPATH", "site"), ("LD_LIBRARY_PATH", "good")]);
    assert_eq!(find(&finder(), "cusparse").load_order[0].path, good);
    // Asked for alone it is the same copy, or cuSPARSE could not follow it.
    let alone = find(&finder(), "nvJitLink");
    assert_eq!(alone.path, good);
    assert_says(
        &reason(&alone.explanation, &old),
        &["libcusparse.so.12", NEW],
    );
}

#[test]
fn case_05_says_which_symbols_of_which_file_are_lacking() {
    let tree = Tree::new();
    tree.sparse("site/nvidia/cusparse/lib", 12);
    let old = tree.old_jit("site/nvidia/nvjitlink/lib");
    let text = failure(&tree.finder(&[("PYTHONPATH", "site")]), "cusparse", None);
    assert_says(
        &text,
        &[
            "cusparse exists",
            &format!("{} lacks {NEW}", old.display()),
            "--upgrade nvidia-nvjitlink-cu12",
        ],
    );
}

#[test]
fn case_06_names_the_old_file_that_is_loaded() {
    let tree = Tree::new();
    tree.wheels_12("site");
    let old = tree.old_jit("elsewhere");
    let mut environment = tree.environment(&[("PYTHONPATH", "site")]);
    environment.loaded.push(old.clone());
    let finder = Finder::new(environment);
    let said = format!("{}, which is already loaded, lacks {NEW}", old.display());
    assert_says(&failure(&finder, "cusparse", None), &[&said]);
    assert_says(
        &failure(&finder, "cusolver", None),
        &["needs libcusparse.so.12", &said],
    );
    assert_eq!(find(&finder, "nvJitLink").source, Source::Loaded);
}

#[test]
fn case_07_the_driver_is_taken_behind_its_link_stub() {
    let tree = Tree::new();
    let hollow = tree.compile(
        "copied/libcuda.so.1",
        "libcuda.so.1",
        "int cuInit() { return 34; }",
        &["-nostdlib"],
    );
    let in_stubs = tree.plain("cuda/lib64/stubs/libcuda.so.1");
    let driver = tree.driver("host", "550.54.14");
    tree.plain("host/libcudart.so.12");
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "copied:cuda/lib64/stubs:host")]);
    let found = find(&finder, "cuda");
    assert_eq!(found.path, driver);
    for stub in [hollow, in_stubs] {
        assert_says(&reason(&found.explanation, &stub), &["link stub"]);
    }
    // cudart opens the driver by name, and would get the stub.
    assert_eq!(
        sonames(&find(&finder, "cudart")),
        ["libcuda.so.1", "libcudart.so.12"]
    );
}

#[test]
fn case_08_a_truncated_library_gives_way() {
    let tree = Tree::new();
    let good = tree.plain("good/libcudart.so.12");
    let bytes = fs::read(&good).unwrap();
    for length in [0, 10, 64, 1000, bytes.len() / 2] {
        let cut = tree.write(
            "site/nvidia/cuda_runtime/lib/libcudart.so.12",
            &bytes[..length],
        );
        let found = find(
            &tree.finder(&[("PYTHONPATH", "site"), ("LD_LIBRARY_PATH", "good")]),
            "cudart",
        );
        assert_eq!(found.path, good);
        assert_says(&reason(&found.explanation, &cut), &["truncated"]);
    }
}

#[test]
fn case_09_copies_for_other_processors_are_skipped() {
    let tree = Tree::new();
    let good = tree.plain("good/libcudart.so.12");
    let mut foreign = fs::read(&good).unwrap();
    foreign[18] = if cfg!(target_arch = "aarch64") {
        62
    } else {
        183
    };
    let foreign = tree.write("foreign/libcudart.so.12", foreign);
    // The header of a shared library for 32-bit x86.
    let mut header = [0; 64];
    header[..7].copy_from_slice(b"\x7fELF\x01\x01\x01");
    (header[16], header[18], header[20]) = (3, 3, 1);
    let narrow = tree.write("narrow/libcudart.so.12", header);
    let found = find(
        &tree.finder(&[("LD_LIBRARY_PATH", "narrow:foreign:good")]),
        "cudart",
    );
    assert_eq!(found.path, good);
    assert_says(
        &reason(&found.explanation, &narrow),
        &["built for 32-bit x86"],
    );
    assert_says(&reason(&found.explanation, &foreign), &["built for"]);
}

#[test]
fn case_10_wheels_on_pythonpath_are_found() {
    let tree = Tree::new();
    let cudart = tree.plain("second/nvidia/cu13/lib/libcudart.so.13");
    let found = find(&tree.finder(&[("PYTHONPATH", "first:second")]), "cudart");
    assert_eq!((found.path, found.source), (cudart, Source::SitePackages));
}

#[test]
fn case_11_the_canary_leads_to_every_kind_of_file() {
    let tree = Tree::new();
    tree.toolkit("odd/place", 12);
    tree.link(
        "links/libcudart.so.12",
        tree.at("odd/place/lib64/libcudart.so.12"),
    );
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "links")]);
    for (kind, name, path) in [
        (Kind::Library, "nvvm", "nvvm/lib64/libnvvm.so.4"),
        (Kind::Bitcode, "device", "nvvm/libdevice/libdevice.10.bc"),
        (Kind::Headers, "cudart", "include"),
        (Kind::Program, "nvcc", "bin/nvcc"),
        (Kind::Static, "cudadevrt", "lib64/libcudadevrt.a"),
    ] {
        let found = finder.find(kind, name, None).unwrap();
        assert_eq!(
            (found.path, found.source),
            (tree.at("odd/place").join(path), Source::Canary)
        );
    }
    assert!(
        ldgpu_finder::Environment::current()
            .loaded
            .iter()
            .all(|path| !path.starts_with(&tree.root))
    );
}

#[test]
fn case_12_cuda_home_beats_the_canary() {
    for major in [12, 13] {
        let tree = Tree::new();
        tree.toolkit("on-path", 12);
        tree.toolkit("home", major);
        let finder = tree.finder(&[("LD_LIBRARY_PATH", "on-path/lib64"), ("CUDA_HOME", "home")]);
        assert_eq!(
            find(&finder, "nvvm").path,
            tree.at("home/nvvm/lib64/libnvvm.so.4")
        );
        let runtime = if major == 12 { "on-path" } else { "home" };
        assert!(find(&finder, "cudart").path.starts_with(tree.at(runtime)));
    }
}

#[test]
fn case_13_wsl_has_its_own_driver() {
    let tree = Tree::new();
    tree.driver("packaged", "535.183.01");
    let code = "int cuDriverGetVersion(int *version) { *version = 12070; return 0; }";
    let wsl = tree.versioned("usr/lib/wsl/lib", "libcuda.so.1", "libcuda.so.1.1", code);
    let driver = tree
        .finder(&[("LD_LIBRARY_PATH", "packaged")])
        .driver()
        .unwrap();
    assert_eq!((driver.path, driver.source), (wsl, Source::Wsl));
    assert_eq!(driver.cuda.unwrap().to_string(), "12.7");
}

#[test]
fn case_14_nixos_has_no_cache_and_no_usual_folders() {
    let tree = Tree::new();
    let store = "nix/store/abc-nvidia-x11/lib";
    tree.compile(
        &format!("{store}/libcuda.so.570.133.07"),
        "libcuda.so.1",
        "",
        &["-lm", "-l:libdl.so.2"],
    );
    let link = tree.link(
        "run/opengl-driver/lib/libcuda.so.1",
        tree.at(store).join("libcuda.so.570.133.07"),
    );
    let driver = tree.finder(&[]).driver().unwrap();
    assert_eq!(
        (driver.path, driver.cuda.unwrap().to_string()),
        (link, "12.8".into())
    );
}

#[test]
fn case_15_compat_does_not_hide_a_newer_driver() {
    let tree = Tree::new();
    let compat = tree.driver("usr/local/cuda/compat", "570.124.06");
    let host = tree.driver("host", "580.95.05");
    let finder = || tree.finder(&[("LD_LIBRARY_PATH", "usr/local/cuda/compat:host")]);
    assert_eq!(find(&finder(), "cuda").path, host);
    tree.write("sys/module/nvidia/version", "580.95.05\n");
    let found = find(&finder(), "cuda");
    assert_eq!(found.path, host);
    assert_says(
        &reason(&found.explanation, &compat),
        &["570.124.06", "580.95.05"],
    );
    // On an older kernel module it does what it is for.
    tree.write("sys/module/nvidia/version", "535.104.05\n");
    assert_eq!(find(&finder(), "cuda").path, compat);
}

#[test]
fn case_16_the_set_suits_the_driver() {
    let tree = Tree::new();
    let twelve = tree.plain("site/nvidia/cuda_runtime/lib/libcudart.so.12");
    let thirteen = tree.plain("site/nvidia/cu13/lib/libcudart.so.13");
    assert_eq!(
        find(&tree.finder(&[("PYTHONPATH", "site")]), "cudart").path,
        thirteen
    );
    tree.driver("usr/local/nvidia/lib64", "565.57.01");
    let finder = tree.finder(&[("PYTHONPATH", "site")]);
    assert_eq!(find(&finder, "cudart").path, twelve);
    assert_says(
        &failure(&finder, "cudart", Some(13)),
        &["supports up to 12.7", "update the driver to 580"],
    );
}

#[test]
fn case_17_cudnn_is_of_one_release() {
    let tree = Tree::new();
    let part = |folder: &str, name: &str, minor: u32| {
        let code = format!("const int cudnn_{name}_version = 9 << 16 | {minor} << 8;");
        tree.library(&format!("{folder}/libcudnn_{name}.so.9"), &code, &[])
    };
    let wheel = "site/nvidia/cudnn/lib";
    tree.plain(&format!("{wheel}/libcudnn.so.9"));
    part(wheel, "graph", 10);
    let own = part(wheel, "ops", 10);
    let stranger = part("system", "ops", 20);
    let environment = || tree.environment(&[("PYTHONPATH", "site"), ("LD_LIBRARY_PATH", "system")]);
    let found = find(&Finder::new(environment()), "cudnn");
    assert_eq!(
        sonames(&found),
        ["libcudnn_graph.so.9", "libcudnn_ops.so.9", "libcudnn.so.9"]
    );
    assert_eq!((&found.load_order[1].path, found.warnings.len()), (&own, 0));

    let mut with_stranger = environment();
    with_stranger.loaded.push(stranger.clone());
    assert_says(
        &failure(&Finder::new(with_stranger), "cudnn", None),
        &[stranger.to_str().unwrap(), "9.20.0", "9.10.0"],
    );

    let only_there = part("system", "engines_tensor_ir", 20);
    assert_says(
        &find(&Finder::new(environment()), "cudnn").warnings[0],
        &[only_there.to_str().unwrap(), "9.20.0"],
    );

    fs::copy(&stranger, &own).unwrap();
    assert_says(
        &failure(&Finder::new(environment()), "cudnn", None),
        &[own.to_str().unwrap(), "9.20.0", "9.10.0"],
    );
}

#[test]
fn case_18_states_the_version_needed_and_the_version_present() {
    let tree = Tree::new();
    tree.wheels_12("site");
    for name in ["cublasLt", "cudart"] {
        let text = failure(&tree.finder(&[("PYTHONPATH", "site")]), name, Some(11));
        assert_says(
            &text,
            &["it is for CUDA 12, and CUDA 11 is needed", "-cu11"],
        );
    }
}

#[test]
fn case_19_versioned_names_are_enough() {
    let tree = Tree::new();
    let runtime = tree.plain("lib/libcudart.so.11.0");
    let random = tree.compile("lib/libcurand.so.10.3.0.86", "libcurand.so.10", "", &[]);
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "lib")]);
    assert_eq!(find(&finder, "cudart").path, runtime);
    let found = find(&finder, "curand");
    assert_eq!((found.path, found.cuda), (random, Some(11)));
}

#[test]
fn case_20_a_driver_without_a_newer_function_is_still_the_driver() {
    let tree = Tree::new();
    let driver = tree.driver("host", "535.104.05");
    let found = find(&tree.finder(&[("LD_LIBRARY_PATH", "host")]), "cuda");
    assert_eq!(found.path, driver);
    // SAFETY: the library is the test's own, and `cuInit` has this signature in it.
    unsafe {
        let library = libloading::Library::new(&found.path).unwrap();
        assert!(library.get::<extern "C" fn()>(c"cuCtxCreate_v4").is_err());
        assert_eq!(
            library.get::<extern "C" fn() -> i32>(c"cuInit").unwrap()(),
            0
        );
    }
}

#[test]
fn case_21_nvrtc_needs_the_builtins_of_its_minor_version() {
    let tree = Tree::new();
    let wheel = "site/nvidia/cuda_nvrtc/lib";
    tree.bare_nvrtc(wheel, 12, 9);
    let finder = || tree.finder(&[("PYTHONPATH", "site")]);
    assert_says(
        &failure(&finder(), "nvrtc", None),
        &["libnvrtc-builtins.so.12.9, which is missing"],
    );
    tree.plain(&format!("{wheel}/libnvrtc-builtins.so.12.8"));
    assert_says(
        &failure(&finder(), "nvrtc", None),
        &[
            "without libnvrtc-builtins.so.12.9",
            "only libnvrtc-builtins.so.12.8",
        ],
    );
    tree.plain(&format!("{wheel}/libnvrtc-builtins.so.12.9"));
    assert_eq!(
        sonames(&find(&finder(), "nvrtc")),
        ["libnvrtc-builtins.so.12.9", "libnvrtc.so.12"]
    );
}
