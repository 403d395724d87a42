//! A library of generated kernels, built in parts as CUTLASS's is, and the ways to gate its CI.

use crate::{Folder, names, string};

/// Both forms of `libblas`, and of the parts that hold its kernels, in `lib`.
fn project() -> Folder {
    let kernel = |name: &str| {
        format!("namespace blas {{ void append(int &); void {name}(int &m) {{ append(m); }} }}")
    };
    let files = [
        (
            "handle.cpp",
            "namespace blas { void initialize_all(int &);
            int handle() { int m = 0; initialize_all(m); return m; } }",
        ),
        (
            "all.cpp",
            "namespace blas { void gemm_sm80(int &), gemm_sm90(int &), conv_sm80(int &);
            void initialize_all(int &m) { gemm_sm80(m); gemm_sm90(m); conv_sm80(m); } }",
        ),
        (
            "manifest.cpp",
            "namespace blas { void append(int &m) { ++m; } }",
        ),
        (
            "version.cpp",
            "namespace blas { int version() { return 3; } }",
        ),
        ("gemm_sm80.cpp", &kernel("gemm_sm80")),
        ("gemm_sm90.cpp", &kernel("gemm_sm90")),
        ("conv_sm80.cpp", &kernel("conv_sm80")),
        (
            "use.cpp",
            "namespace blas { int handle(); } int main() { return blas::handle() != 3; }",
        ),
    ];
    Folder::built(
        &files,
        "c++ -fPIC -c *.cpp; mkdir lib
         for part in gemm_sm80 gemm_sm90 conv_sm80; do
             ar rc lib/libblas_$part.a $part.o
             c++ -shared -o lib/libblas_$part.so $part.o
         done
         core='handle.o all.o manifest.o version.o'
         ar rc lib/libblas.a $core
         c++ -shared -o lib/libblas.so $core -Llib -lblas_gemm_sm80 -lblas_gemm_sm90 -lblas_conv_sm80",
    )
}

const KERNELS: &str =
    "sub-library: _ZN4blas9conv_sm80ERi _ZN4blas9gemm_sm80ERi _ZN4blas9gemm_sm90ERi";
const AUDIT: &str = "ldgpu audit static lib/libblas.a --shared lib/libblas.so";

#[test]
fn unmerged_parts_are_diagnosed_and_the_link_line_links() {
    let folder = project();
    assert!(
        folder
            .fail(1, "c++ use.o lib/libblas.a")
            .contains("gemm_sm80")
    );
    for command in [AUDIT, "ldgpu audit static lib/libblas.a"] {
        let audit = folder.audit(command).expect(1, &[KERNELS]);
        let broken = Vec::from_iter(names(&audit.finding("sub-library")["breaks"]));
        assert_eq!(broken, ["_ZN4blas14initialize_allERi", "_ZN4blas6handleEv"]);
        let line = audit.link_line().unwrap();
        folder.run(&format!("cc use.o {line} && ./a.out"));
        assert!(!folder.run("readelf -d a.out").contains("blas"));
    }
    let parts = "lib/libblas_gemm_sm80.a lib/libblas_gemm_sm90.a lib/libblas_conv_sm80.a";
    let all =
        format!("ldgpu audit static lib/libblas.a {parts} lib/libblas.a --shared lib/libblas.so");
    folder.audit(&all).expect(0, &[]);
    folder.run(
        "mkdir lib/pkgconfig; cd lib; for a in libblas_*.a; do touch pkgconfig/${a%.a}.pc; done",
    );
    folder.audit(AUDIT).expect(0, &[]);
}

#[test]
fn parts_with_other_names_are_a_warning() {
    let folder = project();
    folder.run("mv lib/libblas.a lib/libops.a; mv lib/libblas.so lib/libops.so");
    let audit = folder.audit("ldgpu audit static lib/libops.a --shared lib/libops.so");
    let audit = audit.expect(0, &[&KERNELS.replace("sub-library", "?sibling-library")]);
    folder.run(&format!(
        "cc use.o {} && ./a.out",
        audit.link_line().unwrap()
    ));
}

#[test]
fn thousands_of_kernels_are_traced_to_archives_and_shared_libraries() {
    let folder = Folder::new();
    let head = ".section .note.GNU-stack,\"\",%progbits\n.data\n";
    let kernels = |numbers: std::ops::Range<u32>| {
        String::from_iter(numbers.map(|n| format!(".globl k{n}\nk{n}: .quad 0\n")))
    };
    folder.write("one.s", format!("{head}{}", kernels(0..1500)));
    folder.write("two.s", format!("{head}{}", kernels(1500..3000)));
    let table = String::from_iter((0..3000).map(|n| format!(".quad k{n}\n")));
    folder.write("api.s", format!("{head}.globl api\napi: {table}"));
    folder.run(
        "cc -c *.s; ar rc libk.a api.o; ar rc libk_one.a one.o; cc -shared -o libtwo.so two.o",
    );
    let audit = folder.audit("ldgpu audit static libk.a");
    for kind in ["sub-library", "undeclared-library"] {
        assert_eq!(names(&audit.finding(kind)["items"]).len(), 1500);
    }
    folder.run(&format!(
        "cc main.c -u api {} && ./a.out",
        audit.link_line().unwrap()
    ));
}

#[test]
fn the_text_is_short_and_ends_with_the_link_line() {
    let expected = "\
lib/libblas.a against lib/libblas.so (4 members, 4 public symbols): 1 fault

fault [sub-library]: symbols that are in separate archives of the same library (3)
  in lib/libblas_conv_sm80.a, needed by libblas.a(all.o):
    blas::conv_sm80(int&)
  in lib/libblas_gemm_sm80.a, needed by libblas.a(all.o):
    blas::gemm_sm80(int&)
  in lib/libblas_gemm_sm90.a, needed by libblas.a(all.o):
    blas::gemm_sm90(int&)
  breaks: blas::initialize_all, blas::handle
  cause: the library is built in parts that were not merged; a shared library records the parts that it needs, and an archive cannot
  hint: merge those into the archive, or name them in its pkg-config and CMake files

symbols from other libraries: libblas_gemm_sm80.a (1), libblas_gemm_sm90.a (1), libblas_conv_sm80.a (1)
link with: -Wl,--start-group lib/libblas.a lib/libblas_conv_sm80.a lib/libblas_gemm_sm80.a lib/libblas_gemm_sm90.a -Wl,--end-group
";
    let printed = project().fail(1, AUDIT);
    let sorted = |text: &str| {
        let mut words: Vec<_> = text.split_whitespace().map(String::from).collect();
        words.sort();
        words
    };
    assert_eq!(sorted(&printed), sorted(expected), "{printed}");
    assert!(printed.lines().last().unwrap().starts_with("link with: "));
}

#[test]
fn a_twin_that_contains_its_parts_shows_them_as_missing_exports() {
    let folder = project();
    folder.run("rm use.o; c++ -shared -o lib/libblas.so *.o; c++ -c use.cpp");
    let audit = folder.audit(AUDIT);
    let item = &audit.finding("missing-export")["items"][0];
    assert!(
        string(&item["found_in"]).ends_with("libblas_conv_sm80.a"),
        "{item}"
    );
    folder.run(&format!(
        "cc use.o {} && ./a.out",
        audit.link_line().unwrap()
    ));
}

#[test]
fn a_pkg_config_line_must_work_as_it_stands() {
    let folder = project();
    let audit = |libs: &str| {
        let head = "Name: blas\nDescription: b\nVersion: 1\nLibs: -L${pcfiledir}/lib";
        folder.write("blas.pc", format!("{head} {libs}\n"));
        let link = folder
            .attempt("cc use.o -Wl,-Bstatic $(pkg-config --static --libs ./blas.pc) -Wl,-Bdynamic");
        let audit = folder.audit("PKG_CONFIG_PATH=. ldgpu audit static --pkg-config blas");
        assert_eq!(
            link.status.success(),
            audit.status == 0,
            "{libs}: {:#}",
            audit.json
        );
        audit
    };
    let parts = "-lblas_gemm_sm80 -lblas_gemm_sm90 -lblas_conv_sm80";
    audit("-lblas").expect(1, &[KERNELS]);
    audit(&format!("-lblas\nLibs.private: {parts}")).expect(1, &["link-order: libblas.a"]);
    let group = format!("-Wl,--start-group -lblas {parts} -Wl,--end-group");
    audit(&group).expect(0, &[]);
    audit(&format!("{group} -lunshipped")).expect(1, &["library-not-found: -lunshipped"]);
    folder.refuses(
        "ldgpu audit static --pkg-config no-such-package",
        "no-such-package",
    );
}

#[test]
fn pkg_config_lines_are_read_as_the_compiler_reads_them() {
    let folder = Folder::built(
        &[
            ("f.c", "int g(void); int f(void) { return g(); }"),
            (
                "g.c",
                "int omp_get_thread_num(void); int g(void) { return omp_get_thread_num(); }",
            ),
        ],
        "cc -c f.c g.c main.c; ar rc libf.a f.o; ar rc libg.a g.o",
    );
    for (libs, finding) in [
        ("-lm -lf", Some("undeclared-library: g")),
        ("-lf -lg -fopenmp", None),
        ("-lf -Wl,-lg,-rpath,/nowhere -lgomp", None),
        ("-lf -Xlinker -lg -lgomp", None),
        (
            "-Wl,--whole-archive -lg -Wl,--no-whole-archive -lf -lgomp",
            None,
        ),
        ("-Wl,--start-group,-lg,-lf,--end-group -lgomp", None),
        (
            "-lg -Wl,--start-group -lf -lgomp -Wl,--end-group",
            Some("link-order: libg.a"),
        ),
    ] {
        let head = "Name: x\nDescription: x\nVersion: 1\nLibs: -L${pcfiledir}";
        folder.write("x.pc", format!("{head} {libs}\n"));
        let link = folder.attempt("cc main.o -u f $(pkg-config --static --libs ./x.pc)");
        assert_eq!(link.status.success(), finding.is_none(), "{libs}");
        folder
            .audit("PKG_CONFIG_PATH=. ldgpu audit static --pkg-config x")
            .expect(finding.is_some().into(), finding.as_slice());
    }
}

#[test]
fn a_prefix_is_paired_up() {
    let folder = project();
    folder.run("ln -s libblas.a lib/libalias.a; ln -s libblas.so lib/libalias.so; mkdir empty");
    let audit = folder.audit("ldgpu audit static --prefix .");
    let subjects: Vec<_> = audit
        .reports()
        .iter()
        .map(|r| string(&r["subject"]))
        .collect();
    let parts = [
        "libblas_conv_sm80.a",
        "libblas_gemm_sm80.a",
        "libblas_gemm_sm90.a",
    ];
    assert_eq!(subjects, [&["libblas.a"][..], &parts].concat());
    folder.refuses("ldgpu audit static --prefix empty", "holds no libNAME.a");
}

#[test]
fn a_baseline_accepts_what_is_known_and_nothing_new() {
    let folder = project();
    folder.run(&format!("{AUDIT} --write-baseline known"));
    let gate = format!("{AUDIT} --baseline known");
    assert_eq!(folder.audit(&gate).expect(0, &[]).json["accepted"], 3);
    folder.run("ar d lib/libblas.a version.o");
    folder
        .audit(&gate)
        .expect(1, &["missing-export: _ZN4blas7versionEv"]);
    let typed = "\u{feff}ldgpu-baseline 1\r\n\r\nSub-Library blas::*_sm*\r\nmissing-export blas::version() # old\r\n";
    folder.write("known", typed);
    folder.audit(&gate).expect(0, &[]);
    folder.refuses(
        &format!("{AUDIT} --write-baseline lib/libblas.so"),
        "not a baseline",
    );
    folder.refuses(&format!("{AUDIT} --baseline use.cpp"), "line 1");
}
