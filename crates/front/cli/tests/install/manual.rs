//! The manual's examples, run as they are printed. A block marked `bash` is not run here: it needs
//! root, a cluster or a long build, and the slow tests do what it does.

use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::harness::*;
use crate::support::*;

/// The files that the examples name, and the settings of a user who has CUDA 13's wheels.
const SET_UP: &str = r#"
    "$REPOSITORY/deploy/install.sh" prefix "$BUILD"
    cp -r "$REPOSITORY/crates/front/python/python/ldgpu" .
    cp "$BUILD/libldgpu_native.so" ldgpu/_native.abi3.so
    cp "$REPOSITORY/examples/cuda-c/main.c" "$REPOSITORY/crates/front/cli/tests/loader/sources/kernel.cu" .
    ln -s "$CACHE"/audit-wheels/*.whl .
    mkdir lib
    echo 'namespace blas { void gemm_sm80(int &) {} }' >gemm.cc
    echo 'namespace blas { void gemm_sm80(int &); void handle(int &n) { gemm_sm80(n); } }' >all.cc
    c++ -c -fPIC all.cc; c++ -c -fPIC -fvisibility=hidden gemm.cc
    ar rc lib/libblas.a all.o; ar rc lib/libblas_gemm_sm80.a gemm.o; c++ -shared all.o gemm.o -o lib/libblas.so
    printf '%s\n' "export PYTHONPATH='$CACHE/loader-cuda13' CUDA_HOME='$CACHE/loader-cuda13/nvidia/cu13'" \
        'export PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig LIBRARY_PATH=$PREFIX/lib:$CUDA_HOME/lib' \
        'export PATH=$PATH:$CUDA_HOME/bin CPATH=$CUDA_HOME/include' >settings
"#;

/// Someone who types one page's examples, on a host of their own.
struct Reader {
    daemons: Vec<Daemon>,
    host: Host,
    folder: TempDir,
    /// The home of the machine that the last comment named.
    home: PathBuf,
    /// Those that have been printed and not yet pasted.
    tickets: VecDeque<String>,
}

#[test]
fn the_examples_run() {
    let mut lines = 0;
    for page in pages() {
        let mut reader = None;
        for (language, text) in blocks(&page) {
            if ["sh", "console", "python", "cmake"].contains(&language.as_str()) {
                reader
                    .get_or_insert_with(Reader::new)
                    .follow(&language, &text);
                lines += text.lines().count();
            }
        }
    }
    assert!(lines > 40);
}

#[test]
fn the_rust_example_is_compiled_with_the_loader_s_tests() {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let compiled = repository("crates/front/cli/tests/loader/bindings.rs");
    let compiled = words(&fs::read_to_string(compiled).unwrap());
    let mut examples = pages().flat_map(|page| blocks(&page));
    let (_, example) = examples.find(|(language, _)| language == "rust").unwrap();
    assert!(compiled.contains(&words(&example)));
    assert!(examples.all(|(language, _)| language != "rust"));
}

#[test]
fn the_command_reference_is_current() {
    let page = fs::read_to_string(repository("docs/commands.md")).unwrap();
    let current = succeed(ldgpu(scratch().path()).arg("reference"));
    assert!(page == current, "run `cargo xtask generate`");
}

fn pages() -> impl Iterator<Item = String> {
    let names = repository("docs").read_dir().unwrap().flatten();
    let pages = names.map(|file| format!("docs/{}", file.file_name().display()));
    pages
        .filter(|page| page.ends_with(".md"))
        .chain(["README.md".to_owned()])
}

/// The language and the text of each fenced block.
pub(crate) fn blocks(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(repository(page)).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2);
    let parts = fenced.filter_map(|block| block.split_once('\n'));
    parts
        .map(|(language, text)| (language.to_owned(), text.to_owned()))
        .collect()
}

impl Reader {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut set_up = Command::new("sh");
        set_up.args(["-ec", SET_UP]).current_dir(&folder);
        set_up
            .env("REPOSITORY", repository(""))
            .env("BUILD", built("."));
        succeed(set_up.env("CACHE", cached("")));
        Self {
            daemons: Vec::new(),
            host: Host::new(),
            home: folder.path().to_owned(),
            folder,
            tickets: VecDeque::new(),
        }
    }

    fn follow(&mut self, language: &str, text: &str) {
        let write = |name, text| fs::write(self.folder.path().join(name), text).unwrap();
        match language {
            "sh" => text.lines().for_each(|line| drop(self.enter(line))),
            "python" => {
                write("example.py", text);
                self.enter("python3 example.py");
            }
            "cmake" => {
                let start = "cmake_minimum_required(VERSION 3.20)\nproject(app C)";
                write(
                    "CMakeLists.txt",
                    &format!("{start}\nadd_executable(app main.c)\n{text}"),
                );
                self.enter("cmake -B build && cmake --build build");
            }
            _ => {
                for exchange in format!("\n{text}").split("\n$ ").skip(1) {
                    let (line, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    let printed = self.enter(line);
                    let mut parts = shown.split('…').map(str::trim);
                    assert!(
                        parts.all(|part| printed.contains(part)),
                        "{line}\n{printed}"
                    );
                }
            }
        }
    }

    /// Types one line, and returns what it prints.
    fn enter(&mut self, line: &str) -> String {
        if line.starts_with('#') {
            self.home = self
                .folder
                .path()
                .join(line.replace(|c: char| !c.is_alphanumeric(), ""));
            fs::create_dir_all(&self.home).unwrap();
        }
        let mut line = line.split(" #").next().unwrap().trim().to_owned();
        if line.contains("TICKET") {
            line = line.replace("TICKET", &self.tickets.pop_front().unwrap());
        }
        if let Some(daemon) = line.strip_suffix('&') {
            let mut daemon = Daemon::start(&mut self.shell(&format!("exec {daemon}")));
            daemon.wait_for(if line.contains("provide") {
                "has joined"
            } else {
                "listening"
            });
            self.daemons.push(daemon);
            return String::new();
        }
        // The examples have faults for these two to find.
        let finds_faults = line.starts_with("ldgpu doctor") || line.starts_with("ldgpu audit");
        let script = if finds_faults {
            format!("{line} || [ $? = 1 ]")
        } else {
            line.clone()
        };
        let printed = succeed(&mut self.shell(&script));
        if line.starts_with("ldgpu ticket new") && !printed.is_empty() {
            self.tickets.push_back(printed.trim().to_owned());
        }
        printed
    }

    fn shell(&self, script: &str) -> Command {
        let script = format!("source settings\n{script}");
        let shell = shell(&self.home, &self.folder.path().join("prefix"), &script);
        let mut command = self.host.enter(&shell);
        command.current_dir(&self.folder);
        command
    }
}
