//! Stand-ins for a library that ldgpu knows nothing of. Ordinary linking is the oracle.

use crate::support::Project;

/// Builds two releases of `libsample.so.1`, in the folders `first` and `second`.
fn with_sample(compiler: &str) -> Project {
    let project = Project::new();
    let script = format!(
        "mkdir first second
         flags='-O2 -shared -fPIC -Wl,-soname,libsample.so.1,--version-script=sample.map'
         {compiler} $flags sample.c -o first/libsample.so.1
         {compiler} $flags -DSECOND sample.c -o second/libsample.so.1"
    );
    project.shell(&script).succeeds();
    project
}

/// Makes each call the first of a process, and then a second.
fn calls_match_ordinary_linking(compiler: &str, runner: &str, libldgpu: &str) {
    let project = with_sample(compiler);
    let script = format!(
        "ldgpu stub first/libsample.so.1 --status -5 -o .
         {compiler} -O2 -pthread use_sample.c first/libsample.so.1 -o linked
         {compiler} -O2 -pthread use_sample.c sample_stubs.c {libldgpu} -o stubbed"
    );
    project.shell(&script).succeeds();
    let calls = |program| {
        let script = format!(
            "for call in mixed variadic doubled lanes threads answer; do
                 LD_LIBRARY_PATH=second {runner} ./{program} $call $call
             done"
        );
        project.shell(&script).succeeds()
    };
    let linked = calls("linked").says(&["variadic 123456789", "threads 672", "answer 1"]);
    assert_eq!(calls("stubbed").stdout, linked.stdout);
    let absent = project.shell(&format!("{runner} ./stubbed answer mixed"));
    assert_eq!(absent.succeeds().stdout, "started\nanswer -5\nmixed 0\n");
}

#[test]
fn calls_match_on_this_processor() {
    calls_match_ordinary_linking("cc", "", "$LDGPU");
}

#[test]
#[ignore = "slow: builds libldgpu and the standard library for AArch64"]
fn calls_match_on_aarch64() {
    calls_match_ordinary_linking(
        "aarch64-linux-gnu-gcc -mbranch-protection=standard",
        "qemu-aarch64 -L /usr/aarch64-linux-gnu",
        "$CACHE/loader-cross-build/aarch64-unknown-linux-gnu/debug/libldgpu.a -lm",
    );
}

#[test]
fn symbol_versions_are_honoured() {
    let project = with_sample("cc");
    let script = "ldgpu stub second/libsample.so.1 --status -5 -o .
        cc -pthread -DSECOND use_sample.c sample_stubs.c $LDGPU -o new
        cc -pthread -DOLD_ANSWER use_sample.c sample_stubs.c $LDGPU -o old
        sed s/SAMPLE_1/SAMPLE_2/ use_sample.c | cc -pthread -DOLD_ANSWER -xc - sample_stubs.c $LDGPU -o named
        cc -shared -fPIC use_sample.c sample_stubs.c $LDGPU -o plugin.so";
    project.shell(script).succeeds();
    let script = "export LD_LIBRARY_PATH=second; ./new answer added; ./old answer; ./named answer";
    let outcome = project.shell(script).succeeds();
    assert_eq!(
        outcome.stdout,
        "started\nanswer 2\nadded 3\nstarted\nanswer 1\nstarted\nanswer 2\n"
    );

    // The first release has an `answer`, but not the one that the program was built for.
    let script = "LDGPU_LOG=warn LD_LIBRARY_PATH=first ./new answer added doubled";
    let outcome = project.shell(script).succeeds();
    assert_eq!(outcome.stdout, "started\nanswer -5\nadded -5\ndoubled 10\n");
    outcome.says(&["cannot use answer of libsample.so.1", "version SAMPLE_2"]);
}

#[test]
fn the_programs_run_path_is_searched() {
    let script = "ldgpu stub first/libsample.so.1 -o .
        cc -O2 -flto -pthread use_sample.c sample_stubs.c $LDGPU -Wl,-rpath,'$ORIGIN/first'
        ./a.out answer";
    with_sample("cc")
        .shell(script)
        .succeeds()
        .says(&["answer 1"]);
}

#[test]
fn without_a_status_a_failed_call_ends_the_program_as_the_loader_would() {
    let script = "ldgpu stub first/libsample.so.1 -o .
        cc -pthread use_sample.c sample_stubs.c $LDGPU
        ./a.out answer";
    let outcome = with_sample("cc").shell(script).exits(127);
    outcome.says(&[
        "--status",
        "started",
        "cannot use answer",
        "libsample.so.1",
        "No such file",
    ]);
}

#[test]
fn a_variable_is_refused_when_stubbing_and_when_linking() {
    let project = with_sample("cc");
    let stubbing = project.shell("ldgpu stub first/libsample.so.1 -o .");
    stubbing.succeeds().says(&["variable", "counter"]);
    let script = "echo 'extern int counter; int main(void) { return counter; }' > variable.c
        cc variable.c sample_stubs.c $LDGPU";
    let linking = project.shell(script).exits(1);
    linking.says(&["counter is a variable of libsample", "undefined reference"]);
}

#[test]
fn a_real_library_works_through_stand_ins() {
    let script = r#"ldgpu stub "$(cc -print-file-name=libm.so.6)" -o .
        printf '%s\n' '#include <math.h>' '#include <stdio.h>' \
            'int main(void) { printf("%.4f %.0Lf", cos(1), powl(2, 70)); }' > maths.c
        cc -fno-builtin maths.c m_stubs.c $LDGPU
        ./a.out"#;
    let outcome = Project::new().shell(script).succeeds();
    outcome.says(&["0.5403 1180591620717411303424"]);
}

#[test]
fn an_odd_soname_stays_text() {
    let script = r#"name='lib"%FUNCTIONS% \??= é.so'
        echo 'int answer(void) { return 9; }' > odd.c
        cc -shared -fPIC odd.c -Xlinker -soname -Xlinker "$name" -o "$name"
        echo 'int answer(void); int main(void) { return answer(); }' > use.c
        ldgpu stub "./$name" -o out
        cc -std=c99 use.c out/*.c $LDGPU
        LD_LIBRARY_PATH=. ./a.out"#;
    Project::new().shell(script).exits(9);
}

#[test]
fn bad_input_is_explained_and_nothing_is_written() {
    let project = with_sample("cc");
    for (input, texts) in [
        ("cublaz", &["cublaz", "hint:"][..]),
        ("./absent.so", &["./absent.so: no such file"]),
        ("./sample.h", &["not a program or shared library"]),
        ("/bin/sh", &["a program, not a shared library"]),
        ("$(cc -print-file-name=libc.so.6)", &["the C library"]),
        (
            "first/libsample.so.1 second/libsample.so.1",
            &["sample_stubs.c"],
        ),
        ("--cuda 11", &["CUDA 12 and 13"]),
    ] {
        let outcome = project.shell(&format!("ldgpu stub nvrtc {input} -o out"));
        outcome.exits(2).says(texts);
        assert!(!project.path("out").exists());
    }
}

#[test]
fn a_file_that_ldgpu_did_not_write_is_not_replaced() {
    let project = Project::new();
    let script = "ldgpu stub nvrtc -o .; ldgpu stub nvrtc --cuda 12 -o .
        echo mine > nvrtc_stubs.c; ldgpu stub nvrtc -o .";
    project.shell(script).exits(2).says(&["nvrtc_stubs.c"]);
    assert_eq!(project.shell("cat nvrtc_stubs.c").stdout, "mine\n");
}
