//! Windows's layouts.

use ldgpu_finder::{Architecture, Error, Finder, Format, Kind, Machine, Source};

use crate::pe::{ARM64, X64, dll};
use crate::tree::{NEW, Tree, assert_says, failure, find, reason, sonames};

fn windows(tree: &Tree, architecture: Architecture, variables: &[(&str, &str)]) -> Finder {
    let own = [("SYSTEMROOT", "Windows"), ("ProgramFiles", "Program Files")];
    let mut environment = tree.environment(&[variables, &own].concat());
    environment.loaded.clear();
    environment.machine = Machine {
        format: Format::Pe,
        architecture,
        wide: true,
    };
    Finder::new(environment)
}

#[test]
fn each_processor_gets_its_own_wheel() {
    let tree = Tree::new();
    let wheel = "venv/Lib/site-packages/nvidia/cu13/bin";
    let x64 = tree.write(
        &format!("{wheel}/x86_64/cudart64_13.dll"),
        dll(X64, "cudaFree", &[]),
    );
    let arm = tree.write(
        &format!("{wheel}/arm64/CUDART64_13.DLL"),
        dll(ARM64, "cudaFree", &[]),
    );
    for (architecture, path) in [(Architecture::X86_64, x64), (Architecture::Aarch64, arm)] {
        assert_eq!(
            find(
                &windows(&tree, architecture, &[("VIRTUAL_ENV", "venv")]),
                "cudart"
            )
            .path,
            path
        );
    }
}

#[test]
fn an_old_nvjitlink_gives_way_or_is_named() {
    let tree = Tree::new();
    tree.write("Windows/System32/kernel32.dll", dll(X64, "Sleep", &[]));
    let imports = [("KERNEL32.dll", "Sleep"), ("nvJitLink_120_0.dll", NEW)];
    tree.write(
        "site/nvidia/cusparse/bin/cusparse64_12.dll",
        dll(X64, "cusparseCreate", &imports),
    );
    let old = tree.write(
        "site/nvidia/nvjitlink/bin/nvJitLink_120_0.dll",
        dll(X64, "older", &[]),
    );
    let finder = || {
        windows(
            &tree,
            Architecture::X86_64,
            &[("PYTHONPATH", "site"), ("Path", "bin")],
        )
    };
    assert_says(
        &failure(&finder(), "cusparse", None),
        &[&format!("{} lacks {NEW}", old.display())],
    );
    let good = tree.write("bin/nvJitLink_120_0.dll", dll(X64, NEW, &[]));
    assert_eq!(find(&finder(), "cusparse").load_order[0].path, good);
}

#[test]
fn toolkits_are_found_by_the_canary_and_in_program_files() {
    let tree = Tree::new();
    let toolkits = "Program Files/NVIDIA GPU Computing Toolkit/CUDA";
    let write =
        |path: &str, export| tree.write(&format!("{toolkits}/{path}"), dll(X64, export, &[]));
    write("v12.9/bin/cudart64_12.dll", "");
    let twelve = write("v12.9/nvvm/bin/nvvm64_40_0.dll", "");
    write("v13.0/bin/x64/cudart64_13.dll", "");
    let thirteen = write("v13.0/nvvm/bin/x64/nvvm64_40_0.dll", "");
    write(
        "v13.0/bin/x64/nvrtc64_130_0.dll",
        "nvrtc-builtins64_130.dll",
    );
    write("v13.0/bin/x64/nvrtc-builtins64_131.dll", "");
    let compiler = write("v13.0/bin/nvcc.exe", "");
    let archive = tree.write(
        &format!("{toolkits}/v13.0/lib/x64/cudadevrt.lib"),
        "!<arch>\n",
    );

    let installed = || windows(&tree, Architecture::X86_64, &[]);
    assert_eq!(find(&installed(), "nvvm").path, thirteen);
    assert_eq!(
        installed().find(Kind::Program, "nvcc", None).unwrap().path,
        compiler
    );
    assert_eq!(
        installed()
            .find(Kind::Static, "cudadevrt", None)
            .unwrap()
            .path,
        archive
    );
    assert_says(
        &failure(&installed(), "nvrtc", None),
        &["without nvrtc-builtins64_130.dll"],
    );
    write("v13.0/bin/x64/nvrtc-builtins64_130.dll", "");
    assert_eq!(
        sonames(&find(&installed(), "nvrtc")),
        ["nvrtc-builtins64_130.dll", "nvrtc64_130_0.dll"]
    );

    let found = find(
        &windows(
            &tree,
            Architecture::X86_64,
            &[("PATH", &format!("{toolkits}/v12.9/bin"))],
        ),
        "nvvm",
    );
    assert_eq!((&found.path, found.source), (&twelve, Source::Canary));
    assert_says(
        &reason(&found.explanation, &thirteen),
        &["it is for CUDA 13"],
    );
}

#[test]
fn the_driver_conda_and_what_windows_lacks() {
    let tree = Tree::new();
    let driver = tree.write("Windows/System32/nvcuda.dll", dll(X64, "cuInit", &[]));
    let cudart = dll(X64, "cudaFree", &[]);
    tree.write(
        "site/nvidia/cuda_runtime/bin/cudart64_12.dll",
        &cudart[..cudart.len() - 9],
    );
    let conda = tree.write("conda/Library/bin/cudart64_12.dll", cudart);
    let finder = windows(
        &tree,
        Architecture::X86_64,
        &[("PYTHONPATH", "site"), ("CONDA_PREFIX", "conda")],
    );
    assert_eq!(find(&finder, "cuda").path, driver);
    assert_eq!(find(&finder, "cudart").path, conda);
    assert!(matches!(
        finder.find(Kind::Library, "nccl", None),
        Err(Error::Unavailable { .. })
    ));
}
