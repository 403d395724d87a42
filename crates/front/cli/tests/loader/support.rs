//! Finds the downloads and the build, and runs programs in a known environment.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

pub(crate) use crate::files::*;

/// An installation of the build under test.
pub(crate) static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("loader-prefix");
    let mut install = Command::new(repository("deploy/install.sh"));
    run(install.arg(&prefix).arg(built("."))).succeeds();
    prefix
});

/// Which CUDA a program can find.
#[derive(Clone, Copy)]
pub(crate) enum Cuda {
    None,
    /// The runtime, NVRTC and NVVM.
    V12,
    /// All that has bindings, but the driver.
    V13,
    Both,
    /// The same of CUDA 12. Only slow tests have it.
    Whole12,
}

impl Cuda {
    /// A command that sees this CUDA's wheels and no others.
    pub(crate) fn command(self, program: impl AsRef<OsStr>) -> Command {
        let wheels: &[&str] = match self {
            Self::None => &[],
            Self::V12 => &["loader-cuda12"],
            Self::V13 => &["loader-cuda13"],
            Self::Both => &["loader-cuda12", "loader-cuda13"],
            Self::Whole12 => &["loader-cuda12", "loader-maths12"],
        };
        let path = std::env::join_paths(wheels.iter().map(|name| cached(name))).unwrap();
        let mut command = Command::new(program);
        command.env_clear().env("PYTHONPATH", path);
        command.envs(std::env::var_os("LDGPU_TEST_CACHE").map(|at| ("LDGPU_TEST_CACHE", at)));
        command
    }
}

/// The compiler's options for one version's headers.
pub(crate) fn headers(major: u32) -> String {
    let folders: &[&str] = match major {
        12 => &["cuda_runtime", "cuda_nvcc", "cuda_nvrtc"],
        _ => &["cu13"],
    };
    let option = |folder| {
        let path = cached(&format!("loader-cuda{major}/nvidia/{folder}/include"));
        format!("-isystem '{}' ", path.display())
    };
    folders.iter().map(option).collect()
}

/// The folder of NVIDIA's real driver library, which works as far as it can without a GPU.
pub(crate) fn driver_folder() -> PathBuf {
    cached("loader-driver/cuda-compat")
}

/// A folder in which to build. It holds a copy of `sources`.
pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new() -> Self {
        let project = Self(
            tempfile::Builder::new()
                .prefix("a project")
                .tempdir()
                .unwrap(),
        );
        let sources = repository("crates/front/cli/tests/loader/sources");
        for entry in sources.read_dir().unwrap().flatten() {
            std::fs::copy(entry.path(), project.0.path().join(entry.file_name())).unwrap();
        }
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs shell commands there, with `ldgpu` installed. `$LDGPU` links libldgpu.so.
    pub(crate) fn shell(&self, script: &str) -> Outcome {
        let start = r#"PATH="$PREFIX/bin:$PATH"
            LDGPU="$(pkg-config --cflags --libs ldgpu) -Wl,-rpath,$PREFIX/lib""#;
        let mut shell = Cuda::None.command("/bin/sh");
        shell.arg("-ec").arg(format!("{start}\n{script}"));
        run(shell
            .current_dir(self.0.path())
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("PREFIX", &*PREFIX)
            .env("CMAKE_PREFIX_PATH", &*PREFIX)
            .env("PKG_CONFIG_PATH", PREFIX.join("lib/pkgconfig"))
            .env("EXAMPLES", repository("examples"))
            .env("CACHE", cached("")))
    }

    pub(crate) fn run(&self, cuda: Cuda, program: &str) -> Outcome {
        run(&mut cuda.command(self.path(program)))
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Outcome {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Asserts that one stream or the other has each text.
    #[track_caller]
    pub(crate) fn says(self, texts: &[&str]) -> Self {
        let all = format!("{}{}", self.stdout, self.stderr);
        for text in texts {
            assert!(all.contains(text), "no {text:?} in:\n{all}");
        }
        self
    }
}
