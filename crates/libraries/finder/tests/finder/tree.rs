//! A machine's files in a temporary folder, with small real libraries in it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ldgpu_finder::{Environment, Error, Explanation, Finder, Found, Kind};

pub(crate) struct Tree {
    _folder: tempfile::TempDir,
    pub(crate) root: PathBuf,
}

/// The symbol that cuSPARSE needs, and that an old nvJitLink lacks.
pub(crate) const NEW: &str = "__nvJitLinkComplete_12_4";

impl Tree {
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
        }
    }

    pub(crate) fn at(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// A process on this machine, with the tests' own C library, and variables that list folders.
    pub(crate) fn environment(&self, variables: &[(&str, &str)]) -> Environment {
        let mut environment = Environment::bare(&self.root);
        environment.loaded = Environment::current().loaded;
        // Another test may have loaded a library of its own tree.
        environment
            .loaded
            .retain(|path| !path.to_string_lossy().contains("libcuda"));
        variables
            .iter()
            .fold(environment, |environment, (name, folders)| {
                environment.with(
                    name,
                    std::env::join_paths(folders.split(':').map(|folder| self.at(folder))).unwrap(),
                )
            })
    }

    pub(crate) fn finder(&self, variables: &[(&str, &str)]) -> Finder {
        Finder::new(self.environment(variables))
    }

    pub(crate) fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.make_room(path);
        fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn link(&self, path: &str, target: impl AsRef<Path>) -> PathBuf {
        let path = self.make_room(path);
        symlink(target, &path).unwrap();
        path
    }

    fn make_room(&self, path: &str) -> PathBuf {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// Compiles a library. Its symbols have its soname as their version, as NVIDIA's do.
    pub(crate) fn compile(&self, path: &str, soname: &str, code: &str, flags: &[&str]) -> PathBuf {
        let path = self.make_room(path);
        let mut compiler = Command::new("cc")
            .args([
                "-shared",
                "-fPIC",
                "-w",
                "-pipe",
                "-Wl,--no-as-needed,--default-symver,-soname",
                &format!("-Wl,{soname}"),
                "-o",
            ])
            .arg(&path)
            .args(["-xc", "-", "-xnone"])
            .args(flags)
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        compiler
            .stdin
            .take()
            .unwrap()
            .write_all(code.as_bytes())
            .unwrap();
        assert!(compiler.wait().unwrap().success());
        path
    }

    /// A library whose soname is its file name.
    pub(crate) fn library(&self, path: &str, code: &str, links: &[&Path]) -> PathBuf {
        let links: Vec<&str> = links.iter().map(|path| path.to_str().unwrap()).collect();
        self.compile(path, path.rsplit('/').next().unwrap(), code, &links)
    }

    pub(crate) fn plain(&self, path: &str) -> PathBuf {
        self.library(path, "", &[])
    }

    /// A file with its whole version in its name, and the link that is named for its soname.
    pub(crate) fn versioned(&self, folder: &str, soname: &str, file: &str, code: &str) -> PathBuf {
        self.compile(&format!("{folder}/{file}"), soname, code, &[]);
        self.link(&format!("{folder}/{soname}"), file)
    }

    pub(crate) fn driver(&self, folder: &str, version: &str) -> PathBuf {
        self.versioned(
            folder,
            "libcuda.so.1",
            &format!("libcuda.so.{version}"),
            "int cuInit() { return 0; }",
        )
    }

    pub(crate) fn jit(&self, folder: &str, major: u32) -> PathBuf {
        self.library(
            &format!("{folder}/libnvJitLink.so.{major}"),
            &format!("void {NEW}() {{}}"),
            &[],
        )
    }

    pub(crate) fn old_jit(&self, folder: &str) -> PathBuf {
        self.library(
            &format!("{folder}/libnvJitLink.so.12"),
            "void __nvJitLinkComplete_12_1() {}",
            &[],
        )
    }

    /// A cuSPARSE, with CUDA 12's `RUNPATH`.
    pub(crate) fn sparse(&self, folder: &str, major: u32) -> PathBuf {
        let jit = self.jit("linked", major);
        let flags = [
            jit.to_str().unwrap(),
            "-Wl,--enable-new-dtags,-rpath,$ORIGIN:$ORIGIN/../../nvjitlink/lib",
        ];
        let code = format!("void {NEW}(); void cusparseCreate() {{ {NEW}(); }}");
        self.compile(
            &format!("{folder}/libcusparse.so.12"),
            "libcusparse.so.12",
            &code,
            &flags,
        )
    }

    /// An NVRTC that names its builtins as the real one does, without them.
    pub(crate) fn bare_nvrtc(&self, folder: &str, major: u32, minor: u32) -> PathBuf {
        let code = format!(
            "const char *builtins() {{ return \"libnvrtc-builtins.so.{major}.{minor}\"; }}"
        );
        self.library(&format!("{folder}/libnvrtc.so.{major}"), &code, &[])
    }

    pub(crate) fn nvrtc(&self, folder: &str, major: u32, minor: u32) -> PathBuf {
        self.plain(&format!("{folder}/libnvrtc-builtins.so.{major}.{minor}"));
        self.bare_nvrtc(folder, major, minor)
    }

    /// CUDA 12's wheels, in `site`.
    pub(crate) fn wheels_12(&self, site: &str) {
        let folder = |component| format!("{site}/nvidia/{component}/lib");
        self.plain(&(folder("cuda_runtime") + "/libcudart.so.12"));
        self.nvrtc(&folder("cuda_nvrtc"), 12, 9);
        self.compile(
            &format!("{site}/nvidia/cuda_nvcc/nvvm/lib64/libnvvm.so"),
            "libnvvm.so.4",
            "",
            &[],
        );
        let jit = self.jit(&folder("nvjitlink"), 12);
        let sparse = self.sparse(&folder("cusparse"), 12);
        let lt = self.plain(&(folder("cublas") + "/libcublasLt.so.12"));
        let blas = self.library(&(folder("cublas") + "/libcublas.so.12"), "", &[&lt]);
        self.library(
            &(folder("cusolver") + "/libcusolver.so.11"),
            "",
            &[&blas, &lt, &sparse, &jit],
        );
    }

    /// A toolkit as NVIDIA's installer lays it out.
    pub(crate) fn toolkit(&self, prefix: &str, major: u32) {
        let target = format!(
            "targets/{}-linux",
            if cfg!(target_arch = "aarch64") {
                "sbsa"
            } else {
                "x86_64"
            }
        );
        let soname = format!("libcudart.so.{major}");
        self.versioned(
            &format!("{prefix}/{target}/lib"),
            &soname,
            &format!("{soname}.4.127"),
            "",
        );
        self.write(
            &format!("{prefix}/{target}/lib/libcudadevrt.a"),
            "!<arch>\n",
        );
        self.write(&format!("{prefix}/{target}/include/cuda_runtime.h"), "\n");
        self.link(&format!("{prefix}/lib64"), format!("{target}/lib"));
        self.link(&format!("{prefix}/include"), format!("{target}/include"));
        self.versioned(
            &format!("{prefix}/nvvm/lib64"),
            "libnvvm.so.4",
            "libnvvm.so.4.0.0",
            "",
        );
        self.write(
            &format!("{prefix}/nvvm/libdevice/libdevice.10.bc"),
            b"BC\xc0\xde",
        );
        self.link(&format!("{prefix}/bin/nvcc"), "../nvvm/nvcc");
        fs::copy("/bin/true", self.at(&format!("{prefix}/nvvm/nvcc"))).unwrap();
    }
}

pub(crate) fn find(finder: &Finder, name: &str) -> Found {
    finder
        .find(Kind::Library, name, None)
        .unwrap_or_else(|error| panic!("{error}"))
}

pub(crate) fn failure(finder: &Finder, name: &str, cuda: Option<u32>) -> String {
    let error: Error = finder.find(Kind::Library, name, cuda).unwrap_err();
    let text = error.to_string();
    assert!(text.contains("\nhint: "), "{text}");
    text
}

/// Why the candidate at `path` was passed over.
pub(crate) fn reason(explanation: &Explanation, path: &Path) -> String {
    let candidate = explanation
        .candidates
        .iter()
        .find(|candidate| candidate.path == path);
    let reason = candidate.and_then(|candidate| candidate.reason());
    reason
        .unwrap_or_else(|| panic!("{path:?} is not rejected in\n{explanation}"))
        .to_string()
}

pub(crate) fn sonames(found: &Found) -> Vec<&str> {
    found.load_order.iter().map(|load| &*load.soname).collect()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "{piece:?} is not in\n{text}");
    }
}
