//! The order of the search, and the choice of a version.

use std::fs;

use ldgpu_finder::{Basis, Error, Finder, Kind, Origin, Source};

use crate::tree::{Tree, assert_says, failure, find, reason};

#[test]
fn each_place_gives_way_to_the_next() {
    let tree = Tree::new();
    let wheel = "lib/python3.12/site-packages/nvidia/cublas/lib";
    let places = [
        ("loaded".to_owned(), Source::Loaded),
        (format!("venv/{wheel}"), Source::SitePackages),
        (format!("home/.local/{wheel}"), Source::SitePackages),
        ("path/nvidia/cublas/lib".into(), Source::SitePackages),
        (format!("conda/{wheel}"), Source::SitePackages),
        ("conda/lib".into(), Source::Conda),
        ("listed".into(), Source::System(Origin::LibraryPath)),
        ("cuda-path/lib64".into(), Source::Variable("CUDA_PATH")),
        ("cuda-home/lib".into(), Source::Variable("CUDA_HOME")),
        ("canary/lib64".into(), Source::Canary),
        ("usr/local/cuda/lib64".into(), Source::InstallFolder),
        ("usr/local/cuda-12.10/lib64".into(), Source::InstallFolder),
        ("usr/local/cuda-12.9/lib64".into(), Source::InstallFolder),
    ];
    let bytes = fs::read(tree.plain("libcublasLt.so.12")).unwrap();
    let files = places.map(|(folder, source)| {
        (
            tree.write(&format!("{folder}/libcublasLt.so.12"), &bytes),
            source,
        )
    });
    tree.link(
        "listed/libcudart.so.12",
        tree.plain("canary/lib64/libcudart.so.12"),
    );
    let mut environment = tree.environment(&[
        ("VIRTUAL_ENV", "venv"),
        ("HOME", "home"),
        ("PYTHONPATH", "path"),
        ("CONDA_PREFIX", "conda"),
        ("LD_LIBRARY_PATH", "listed"),
        ("CUDA_PATH", "cuda-path"),
        ("CUDA_HOME", "cuda-home"),
    ]);
    environment.loaded.push(files[0].0.clone());
    for (file, source) in files {
        let found = find(&Finder::new(environment.clone()), "cublasLt");
        assert_eq!((&found.path, found.source), (&file, source));
        fs::remove_file(file).unwrap();
    }
    assert_says(
        &failure(&Finder::new(environment), "cublasLt", None),
        &["cannot find", "not in", "pip install nvidia-cublas-cu12"],
    );
}

#[test]
fn the_loaders_cache_is_read() {
    let tree = Tree::new();
    tree.toolkit("srv/cuda", 12);
    tree.write(
        "etc/ld.so.conf",
        tree.at("srv/cuda/lib64").to_str().unwrap(),
    );
    let mut ldconfig = std::process::Command::new("/sbin/ldconfig");
    ldconfig
        .args(["-X", "-i", "-f"])
        .arg(tree.at("etc/ld.so.conf"))
        .arg("-C")
        .arg(tree.at("etc/ld.so.cache"));
    assert!(ldconfig.output().unwrap().status.success());
    let finder = tree.finder(&[]);
    assert_eq!(
        find(&finder, "cudart").source,
        Source::System(Origin::Cache)
    );
    assert_eq!(find(&finder, "nvvm").source, Source::Canary);
}

#[test]
fn a_virtual_environment_on_path_hides_the_user_site_unless_it_says_otherwise() {
    let tree = Tree::new();
    let site = "lib/python3.13/site-packages/nvidia/cu13/lib";
    tree.write("venv/bin/python3", "");
    tree.plain(&format!("venv/{site}/libcudart.so.13"));
    tree.plain(&format!("home/.local/{site}/libcublasLt.so.13"));
    let finder = || tree.finder(&[("PATH", "venv/bin"), ("HOME", "home")]);
    tree.write(
        "venv/pyvenv.cfg",
        "include-system-site-packages = false\r\n",
    );
    find(&finder(), "cudart");
    failure(&finder(), "cublasLt", None);
    tree.write("venv/pyvenv.cfg", "include-system-site-packages = True\n");
    find(&finder(), "cublasLt");
}

#[test]
fn packages_left_by_another_version_of_python_are_not_seen() {
    let tree = Tree::new();
    tree.link("usr/bin/python3", tree.write("usr/bin/python3.11", ""));
    let wheel = "nvidia/cuda_runtime/lib/libcudart.so";
    tree.plain(&format!(
        "home/.local/lib/python3.8/site-packages/{wheel}.11.0"
    ));
    tree.plain(&format!(
        "usr/local/lib/python3.9/dist-packages/{wheel}.11.0"
    ));
    let conda = tree.plain("conda/lib/libcudart.so.12");
    let path = |more: &[_]| {
        let variables = [&[("PATH", "usr/bin"), ("HOME", "home")], more].concat();
        find(&tree.finder(&variables), "cudart").path
    };
    assert_eq!(path(&[("CONDA_PREFIX", "conda")]), conda);
    assert_eq!(path(&[("CUDA_HOME", "conda")]), conda);
    let own = tree.plain(&format!(
        "home/.local/lib/python3.11/site-packages/{wheel}.12"
    ));
    assert_eq!(path(&[("CONDA_PREFIX", "conda")]), own);
    // An active environment's interpreter comes before the one on `PATH`.
    tree.link("conda/bin/python3", tree.write("conda/bin/python3.12", ""));
    assert_eq!(path(&[("CONDA_PREFIX", "conda")]), conda);
}

#[test]
fn what_is_loaded_settles_the_version() {
    let tree = Tree::new();
    tree.wheels_12("site");
    tree.plain("site/nvidia/cu13/lib/libcublasLt.so.13");
    let mut environment = tree.environment(&[("PYTHONPATH", "site")]);
    environment
        .loaded
        .push(tree.plain("elsewhere/libcudart.so.13"));
    let finder = Finder::new(environment);
    assert_eq!(find(&finder, "cublasLt").cuda, Some(13));
    assert_says(
        &failure(&finder, "nvrtc", None),
        &["elsewhere/libcudart.so.13 is already loaded"],
    );
    assert!(matches!(
        finder.find(Kind::Library, "nvrtc", Some(12)),
        Err(Error::Conflict {
            asked: 12,
            loaded: 13,
            ..
        })
    ));
}

#[test]
fn the_fuller_of_two_sets_wins_and_the_other_is_a_fallback() {
    let tree = Tree::new();
    tree.wheels_12("site");
    tree.plain("site/nvidia/cu13/lib/libcufft.so.12");
    let finder = || tree.finder(&[("PYTHONPATH", "site")]);
    // With no runtime of its own, CUDA 13 is no set.
    assert_says(&failure(&finder(), "cufft", None), &["ask for CUDA 13"]);
    tree.plain("site/nvidia/cu13/lib/libcudart.so.13");
    assert_eq!(find(&finder(), "cudart").cuda, Some(12));
    assert_eq!(
        find(&finder(), "cufft").explanation.basis,
        Some(Basis::Fallback { usual: 12 })
    );
    let both = finder().find_together(&[(Kind::Library, "cudart"), (Kind::Library, "cufft")], None);
    assert!(both.unwrap().iter().all(|found| found.cuda == Some(13)));
}

#[test]
fn files_with_one_name_in_every_version_are_dated_by_their_surroundings() {
    let tree = Tree::new();
    let bytes = fs::read(tree.plain("libcurand.so.10")).unwrap();
    let copy = |folder: &str| tree.write(&format!("{folder}/libcurand.so.10"), &bytes);
    let wheel = copy("site/nvidia/curand/lib");
    tree.write("site/nvidia_curand_cu11-10.3.0.86.dist-info/RECORD", "");
    let conda = copy("conda/lib");
    tree.write("conda/conda-meta/cuda-version-12.6-h7480c83_3.json", "{}");
    tree.toolkit("toolkit", 13);
    let toolkit = copy("toolkit/lib64");
    let finder = tree.finder(&[
        ("PYTHONPATH", "site"),
        ("CONDA_PREFIX", "conda"),
        ("CUDA_HOME", "toolkit"),
    ]);
    for (major, path) in [(11, wheel), (12, conda), (13, toolkit)] {
        assert_eq!(
            finder
                .find(Kind::Library, "curand", Some(major))
                .unwrap()
                .path,
            path
        );
    }
    assert!(finder.find(Kind::Headers, "cudart", Some(12)).is_err());
    assert!(finder.find(Kind::Program, "nvcc", Some(12)).is_err());
}

#[test]
fn cublas_takes_the_cublaslt_that_it_was_installed_with() {
    let tree = Tree::new();
    let alone = tree.plain("first/libcublasLt.so.12");
    let own = tree.plain("second/libcublasLt.so.12");
    tree.library("second/libcublas.so.12", "", &[&own]);
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "first:second")]);
    assert_eq!(find(&finder, "cublas").load_order[0].path, own);
    assert_says(
        &reason(&find(&finder, "cublasLt").explanation, &alone),
        &["not installed together"],
    );

    let third = tree.plain("third/libcublasLt.so.12");
    let its_own = tree.library("third/libcublas.so.12", "", &[&third]);
    let mut environment = tree.environment(&[("LD_LIBRARY_PATH", "second:third")]);
    environment.loaded.push(third);
    assert_eq!(find(&Finder::new(environment), "cublas").path, its_own);
}

#[test]
fn a_dependency_may_be_reached_only_by_runpath() {
    let tree = Tree::new();
    tree.sparse("store/cusparse/lib", 12);
    let jit = tree.jit("store/nvjitlink/lib", 12).canonicalize().unwrap();
    let first = |finder: Finder| {
        find(&finder, "cusparse").load_order[0]
            .path
            .canonicalize()
            .unwrap()
    };
    assert_eq!(
        first(tree.finder(&[("LD_LIBRARY_PATH", "store/cusparse/lib")])),
        jit
    );
    tree.old_jit("usr/local/cuda/lib64");
    assert_eq!(
        first(tree.finder(&[("LD_LIBRARY_PATH", "store/cusparse/lib")])),
        jit
    );
}

#[test]
fn missing_and_circular_dependencies_are_explained() {
    let tree = Tree::new();
    let zlib = tree.plain("linked/libzed.so.1");
    tree.library("lib/libnccl.so.2", "", &[&zlib]);
    let blas = tree.plain("linked/libcublas.so.12");
    let lt = tree.library("lib/libcublasLt.so.12", "", &[&blas]);
    tree.library("lib/libcublas.so.12", "", &[&lt]);
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "lib")]);
    assert_says(
        &failure(&finder, "nccl", None),
        &["needs libzed.so.1", "system package"],
    );
    assert_eq!(find(&finder, "cublas").load_order.len(), 2);
}

#[test]
fn a_link_named_for_another_version_is_judged_by_what_it_leads_to() {
    let tree = Tree::new();
    tree.link("lib/libcudart.so.11.0", tree.plain("real/libcudart.so.12"));
    assert_says(
        &failure(
            &tree.finder(&[("LD_LIBRARY_PATH", "lib")]),
            "cudart",
            Some(11),
        ),
        &["it is for CUDA 12"],
    );
}

#[test]
fn a_driver_must_match_the_kernels_module() {
    let tree = Tree::new();
    tree.driver("host", "550.90.07");
    tree.write(
        "proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.14  Thu Feb 22 01:44:30 UTC 2024\n",
    );
    assert_says(
        &failure(&tree.finder(&[("LD_LIBRARY_PATH", "host")]), "cuda", None),
        &["550.90.07", "550.54.14", "restart"],
    );
}

#[test]
fn hip_and_opencl_are_found() {
    let tree = Tree::new();
    let hip = tree.plain("opt/rocm-6.2.0/lib/libamdhip64.so.6");
    let intel = tree.plain("opt/intel/libigdrcl.so");
    tree.write(
        "etc/OpenCL/vendors/intel.icd",
        format!("{}\n", intel.display()),
    );
    let finder = tree.finder(&[]);
    assert_eq!(find(&finder, "amdhip64").path, hip);
    assert_eq!(find(&finder, "igdrcl").source, Source::OpenClVendors);
}
