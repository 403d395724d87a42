//! The known faults, with the files that really cause them.

use std::fs;
use std::os::unix::fs::symlink;

use ldgpu_finder::{Architecture, Environment, Finder, Format, Kind, Machine};

use crate::{LDGPU, Layout, Outcome, assert_says, cache, python};

const JIT: &str = "nvidia/nvjitlink/lib";

#[test]
fn case_01_one_major_throughout() {
    let mut layout = Layout::new();
    let site = layout.add("site", cache("wheels-12"));
    let stray = layout.add(
        "site/nvidia/cu13/lib",
        cache("wheels-13").join("nvidia/cu13/lib"),
    );
    for name in ["libcudart.so.13", "libnvJitLink.so.13", "libnvvm.so.4"] {
        fs::remove_file(stray.join(name)).unwrap();
    }
    layout.set("PYTHONPATH", &site);
    for name in [
        "nvrtc",
        "cudart",
        "nvvm",
        "nvJitLink",
        "cusparse",
        "libdevice",
        "ptxas",
    ] {
        let found = layout.ldgpu(&["find", name, "--json"]).expect(0).json();
        assert_eq!(found["cuda"], 12);
        assert!(!found["path"].as_str().unwrap().contains("cu13"));
    }
    assert_eq!(layout.find("libnvrtc.so.13"), stray.join("libnvrtc.so.13"));
}

#[test]
fn case_03_the_doctor_names_the_shadow_and_env_cures_ctypes() {
    let mut layout = Layout::new();
    let site = layout.add("Zoë's $site", cache("wheels-12"));
    let old = cache("old-jit").join(JIT);
    layout.set("PYTHONPATH", &site).set("LD_LIBRARY_PATH", &old);
    let sparse = layout.find("cusparse");
    let report = layout.ldgpu(&["doctor", "--json"]).expect(1).json();
    assert_eq!(report["loads"], true);
    assert_eq!(report["problems"].as_array().unwrap().len(), 1);
    assert_eq!(
        report["problems"][0]["file"],
        old.join("libnvJitLink.so.12").to_str().unwrap()
    );

    let shell = |before: &str, command: &str| {
        let mut shell = layout.command("/bin/sh");
        shell.args(["-c", &format!("{before}; {command}"), LDGPU]);
        Outcome::of(shell.arg(python()).arg(&sparse))
    };
    let ctypes = r#""$1" -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1]); ctypes.CDLL("libcusparse.so.12")' "$2""#;
    assert_says(
        &shell(":", ctypes).expect(1).stderr,
        &["undefined symbol: __nvJitLink"],
    );
    let cure = r#"eval "$("$0" env)""#;
    shell(cure, ctypes).expect(0);
    shell(cure, r#""$0" doctor"#).expect(0);
    assert_eq!(shell(cure, r#""$0" env"#).expect(0).stdout, "");
}

#[test]
fn cases_04_and_05_an_old_nvjitlink_is_named_or_passed_over() {
    let mut layout = Layout::new();
    let site = layout.add("site", cache("wheels-12"));
    layout.add("site", cache("old-jit"));
    let failed = layout
        .set("PYTHONPATH", &site)
        .ldgpu(&["find", "cusparse"])
        .expect(1);
    let old = format!("{}/{JIT}/libnvJitLink.so.12 lacks", site.display());
    assert_says(
        &failed.stderr,
        &[
            "cusparse exists",
            &old,
            "__nvJitLinkComplete_12_4",
            "hint: replace",
        ],
    );
    assert_eq!(failed.stdout, "");

    let good = cache("wheels-12").join(JIT);
    layout.set("LD_LIBRARY_PATH", &good);
    assert_eq!(layout.find("nvJitLink"), good.join("libnvJitLink.so.12"));
    assert_eq!(layout.ldgpu(&["doctor", "--json"]).json()["loads"], true);
}

#[test]
fn case_06_an_old_nvjitlink_that_is_loaded_is_named() {
    let old = cache("old-jit").join(JIT).join("libnvJitLink.so.12");
    let failed = Layout::new()
        .set("PYTHONPATH", cache("wheels-12"))
        .set("LD_PRELOAD", &old)
        .ldgpu(&["find", "cusparse"])
        .expect(1);
    assert_says(
        &failed.stderr,
        &[&format!(
            "{}, which is already loaded, lacks",
            old.display()
        )],
    );
}

#[test]
fn case_07_the_driver_is_taken_behind_the_link_stub() {
    let mut layout = Layout::new();
    // Under this name and in this folder, only its contents give the stub away.
    let ahead = layout.add(
        "ahead",
        cache("conda-13").join("targets/x86_64-linux/lib/stubs"),
    );
    symlink("libcuda.so", ahead.join("libcuda.so.1")).unwrap();
    let driver = layout.add("driver", cache("conda-13").join("cuda-compat"));
    layout.set(
        "LD_LIBRARY_PATH",
        std::env::join_paths([&ahead, &driver]).unwrap(),
    );
    assert_eq!(layout.find("cuda"), driver.join("libcuda.so.1"));
    assert_says(
        &layout.ldgpu(&["find", "cuda", "--all"]).stdout,
        &["ahead/libcuda.so.1 (LD_LIBRARY_PATH): a link stub"],
    );
    assert_says(
        &layout.ldgpu(&["doctor"]).expect(1).stdout,
        &["supports CUDA 13.2", "shadows", "link stub"],
    );
}

#[test]
fn case_11_the_canary_needs_only_cudart() {
    for major in [12, 13] {
        let mut layout = Layout::new();
        let root = layout.toolkit("somewhere", major);
        let name = format!("libcudart.so.{major}");
        fs::create_dir(layout.at("only")).unwrap();
        symlink(root.join("lib64").join(&name), layout.at("only").join(name)).unwrap();
        let only = layout.at("only");
        layout.set("LD_LIBRARY_PATH", only).set("LD_DEBUG", "files");
        assert_eq!(layout.find("nvvm"), root.join("nvvm/lib64/libnvvm.so.4"));
        assert_eq!(
            layout.find("libdevice"),
            root.join("nvvm/libdevice/libdevice.10.bc")
        );
        assert_eq!(layout.find("cuda_runtime.h"), root.join("include"));
        let trace = layout.ldgpu(&["find", "nvvm"]).stderr;
        assert!(
            trace.contains("libc.so.6") && !trace.contains("cudart"),
            "{trace}"
        );
    }
}

#[test]
fn case_15_a_compat_driver_lists_the_kernels_that_it_suits() {
    let layout = Layout::new();
    layout.add(
        "usr/local/cuda/compat",
        cache("conda-13").join("cuda-compat"),
    );
    fs::create_dir_all(layout.at("sys/module/nvidia")).unwrap();
    for (kernel, suits) in [
        ("535.104.05", true),
        ("550.54.14", false),
        ("595.45.04", true),
        ("610.10.01", false),
    ] {
        fs::write(layout.at("sys/module/nvidia/version"), kernel).unwrap();
        let environment = Environment {
            loaded: Environment::current().loaded,
            ..Environment::bare(layout.at(""))
        };
        assert_eq!(
            Finder::new(environment).driver().is_some(),
            suits,
            "{kernel}"
        );
    }
}

#[test]
fn case_21_nvrtc_compiles_once_its_load_order_is_followed() {
    const COMPILE: &str = "import ctypes as c, sys
nvrtc = [c.CDLL(path) for path in sys.argv[1:]][-1]
program = c.c_void_p()
nvrtc.nvrtcCreateProgram(c.byref(program), b'__global__ void k() {}', None, 0, None, None)
sys.exit(nvrtc.nvrtcCompileProgram(program, 0, None))";
    let mut layout = Layout::new();
    let site = layout.add("site", cache("wheels-13"));
    let found = layout
        .set("PYTHONPATH", &site)
        .ldgpu(&["find", "nvrtc", "--json"])
        .json();
    let order: Vec<&str> = found["load_order"]
        .as_array()
        .unwrap()
        .iter()
        .map(|load| load["path"].as_str().unwrap())
        .collect();
    let compile =
        |paths: &[&str]| Outcome::of(layout.command(python()).args(["-c", COMPILE]).args(paths));
    compile(&order[order.len() - 1..]).expect(7);
    compile(&order).expect(0);

    let folder = site.join("nvidia/cu13/lib");
    fs::remove_file(folder.join("libnvrtc-builtins.so.13.0")).unwrap();
    let other = "libnvrtc-builtins.so.13.2";
    symlink(
        cache("conda-13").join("lib").join(other),
        folder.join(other),
    )
    .unwrap();
    assert_says(
        &layout.ldgpu(&["find", "nvrtc"]).expect(1).stderr,
        &["without libnvrtc-builtins.so.13.0", other],
    );
}

#[test]
fn nvvm_is_dated_by_its_contents_wherever_it_lies() {
    let mut layout = Layout::new();
    let folder = layout.add(
        "flat",
        cache("wheels-12").join("nvidia/cuda_nvcc/nvvm/lib64"),
    );
    layout
        .set("LD_LIBRARY_PATH", folder)
        .ldgpu(&["find", "nvvm", "--cuda", "12"])
        .expect(0);
    assert_says(
        &layout
            .ldgpu(&["find", "nvvm", "--cuda", "13"])
            .expect(1)
            .stderr,
        &["it is for CUDA 12"],
    );
}

#[test]
fn wheels_of_cuda_11_arm_and_windows_are_read() {
    let mut layout = Layout::new();
    layout.set(
        "PYTHONPATH",
        std::env::join_paths(["arm", "wheels-11"].map(cache)).unwrap(),
    );
    assert_says(
        &layout.ldgpu(&["find", "cudart", "--all"]).expect(0).stdout,
        &[
            "built for 64-bit Arm",
            "libcudart.so.11.0 (site-packages): chosen",
        ],
    );

    let mut windows = Environment::bare(layout.at("")).with("PYTHONPATH", cache("windows"));
    windows.machine = Machine {
        format: Format::Pe,
        architecture: Architecture::X86_64,
        wide: true,
    };
    let finder = Finder::new(windows);
    for (major, folder, bin) in [(12, "cuda_runtime", "bin"), (13, "cu13", "bin/x86_64")] {
        let prefix = cache("windows").join("nvidia").join(folder);
        let find = |kind, name| {
            finder
                .find(kind, name, Some(major))
                .map_err(|error| error.to_string())
                .unwrap()
                .path
        };
        assert_eq!(
            find(Kind::Library, "cudart"),
            prefix.join(format!("{bin}/cudart64_{major}.dll"))
        );
        assert_eq!(
            find(Kind::Static, "cudadevrt"),
            prefix.join("lib/x64/cudadevrt.lib")
        );
    }
}

#[test]
fn checking_a_large_library_touches_only_its_tables() {
    let environment = Environment::bare("/").with("PYTHONPATH", cache("wheels-12"));
    let finder = Finder::new(environment);
    let path = finder.find(Kind::Library, "cusparse", None).unwrap().path;
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let (_, mapping) = maps.split_once(path.to_str().unwrap()).unwrap();
    let kilobytes = |field| {
        mapping
            .split_once(field)
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    // The kernel may map a few megabytes of cached pages around each that is touched.
    assert!(
        kilobytes("Size:") > 250_000 && kilobytes("Rss:") < 16_000,
        "{}",
        &mapping[..300]
    );
}

#[test]
#[ignore = "slow: needs two releases of cuDNN"]
fn case_17_a_part_of_another_cudnn_is_named() {
    let mut layout = Layout::new();
    let site = layout.add("site", cache("maths-13"));
    layout.add("site", cache("wheels-13"));
    assert_eq!(
        layout
            .set("PYTHONPATH", &site)
            .ldgpu(&["doctor", "--json"])
            .expect(0)
            .json()["loads"],
        true
    );
    let part = "nvidia/cudnn/lib/libcudnn_ops.so.9";
    fs::remove_file(site.join(part)).unwrap();
    fs::hard_link(cache("old-cudnn").join(part), site.join(part)).unwrap();
    assert_says(
        &layout.ldgpu(&["find", "cudnn"]).expect(1).stderr,
        &[part, "9.13.0", "9.29.0"],
    );
}
