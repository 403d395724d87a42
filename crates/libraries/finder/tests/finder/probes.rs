//! Libraries that have to be run, and that misbehave when they are.

use std::fs;
use std::time::Duration;

use ldgpu_finder::{Environment, Finder};

use crate::tree::{Tree, assert_says, find, reason};

fn at_load(statement: &str) -> String {
    format!(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n__attribute__((constructor)) static void start() {{ {statement}; }}\n"
    )
}

#[test]
fn a_driver_that_crashes_exits_or_is_a_stub_is_rejected() {
    let tree = Tree::new();
    let bad = [
        ("crash", at_load("*(volatile int *)0 = 0"), "SIGSEGV"),
        ("exit", at_load("_exit(0)"), "exit status: 0"),
        (
            "stub",
            "int cuDriverGetVersion() { return 34; }".into(),
            "link stub",
        ),
    ];
    let bad = bad.map(|(folder, code, why)| {
        (
            tree.library(&format!("{folder}/libcuda.so.1"), &code, &[]),
            why,
        )
    });
    let good = tree.driver("good", "580.95.05");
    let found = find(
        &tree.finder(&[("LD_LIBRARY_PATH", "crash:exit:stub:good")]),
        "cuda",
    );
    assert_eq!(found.path, good);
    for (path, why) in bad {
        assert_says(&reason(&found.explanation, &path), &[why]);
    }
}

#[test]
fn a_driver_that_hangs_is_rejected() {
    let tree = Tree::new();
    let hung = tree.library("hang/libcuda.so.1", &at_load("for (;;) pause()"), &[]);
    let good = tree.driver("good", "580.95.05");
    let mut environment = tree.environment(&[("LD_LIBRARY_PATH", "hang:good")]);
    environment.probe_limit = Duration::from_millis(200);
    let found = find(&Finder::new(environment), "cuda");
    assert_eq!(found.path, good);
    assert_says(&reason(&found.explanation, &hung), &["hung", "200 ms"]);
}

#[test]
fn a_driver_is_asked_once_and_never_in_the_caller() {
    let tree = Tree::new();
    let log = tree.at("log");
    let code = at_load(&format!(
        "FILE *log = fopen({log:?}, \"a\"); fprintf(log, \"%d\\n\", getpid()); fclose(log); puts(\"noise\"); fflush(0)"
    ));
    let path = tree.library(
        "lib/libcuda.so.1",
        &(code + "int cuDriverGetVersion(int *v) { *v = 12040; return 0; }"),
        &[],
    );
    for _ in 0..3 {
        assert_eq!(
            tree.finder(&[("LD_LIBRARY_PATH", "lib")])
                .driver()
                .unwrap()
                .cuda
                .unwrap()
                .to_string(),
            "12.4"
        );
    }
    let loader: u32 = fs::read_to_string(log).unwrap().trim().parse().unwrap();
    assert_ne!(loader, std::process::id());
    assert!(!Environment::current().loaded.contains(&path));
}

#[test]
fn the_canary_runs_nothing_and_the_doctor_blames_only_what_crashes() {
    let tree = Tree::new();
    let cudart = tree.library("cuda/lib64/libcudart.so.12", &at_load("abort()"), &[]);
    tree.plain("cuda/nvvm/lib64/libnvvm.so.4");
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "cuda/lib64")]);
    find(&finder, "nvvm");
    let report = finder.doctor(None).unwrap();
    let [problem] = &report.problems[..] else {
        panic!("{report}")
    };
    assert_eq!(
        (report.loads, problem.file.as_ref()),
        (Some(false), Some(&cudart))
    );
    assert_says(&problem.cause, &["SIGABRT"]);
}

#[test]
fn a_thread_that_holds_the_loaders_lock_does_not_condemn_the_driver() {
    static HELD: std::sync::Barrier = std::sync::Barrier::new(2);
    extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        HELD.wait();
        std::thread::sleep(Duration::from_millis(200));
        1
    }
    let tree = Tree::new();
    tree.library(
        "lib/libcuda.so.1",
        "int cuDriverGetVersion(int *v) { *v = 12040; return 0; }",
        &[],
    );
    let finder = tree.finder(&[("LD_LIBRARY_PATH", "lib")]);
    // SAFETY: `hold` uses none of its arguments.
    std::thread::spawn(|| unsafe { libc::dl_iterate_phdr(Some(hold), std::ptr::null_mut()) });
    HELD.wait();
    assert_eq!(finder.driver().unwrap().cuda.unwrap().to_string(), "12.4");
}
