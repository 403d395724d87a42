//! Each cause that the static audit names, with the link that fails for it.

use crate::{Folder, names, string};

#[test]
fn objects_left_out_and_lost_to_their_namesake_are_named() {
    let folder = Folder::built(
        &[
            ("a/util.c", "int first(void) { return 1; }"),
            ("b/util.c", "int second(void) { return 2; }"),
            ("extra.c", "int extra(void) { return 3; }"),
            (
                "api.c",
                "int extra(void); int api(void) { return extra(); }",
            ),
        ],
        "for f in a/util b/util extra api; do cc -fPIC -c $f.c -o $f.o; done
         cc -shared -o libx.so a/util.o b/util.o extra.o api.o
         ar rc libx.a a/util.o api.o; ar r libx.a b/util.o",
    );
    assert!(
        folder
            .fail(1, "cc main.c -u api libx.a")
            .contains("`extra'")
    );
    let audit = folder.audit("ldgpu audit static libx.a --shared libx.so");
    let audit = audit.expect(
        1,
        &["missing-export: extra first", "undefined-symbol: extra"],
    );
    let cause = string(&audit.finding("missing-export")["cause"]);
    assert!(
        cause.contains("left out of the archive: extra.c;") && cause.ends_with("it: util.c"),
        "{cause}"
    );
    let undefined = audit.finding("undefined-symbol");
    assert_eq!(undefined["items"][0]["needed_by"], "libx.a(api.o)");
    assert_eq!(Vec::from_iter(names(&undefined["breaks"])), ["api"]);
    assert_eq!(audit.link_line(), None);
}

#[test]
fn a_system_library_is_found_and_can_be_declared() {
    let folder = Folder::built(
        &[(
            "z.c",
            "const char *zlibVersion(void); double cbrt(double);
            double use(double x) { return cbrt(x) + *zlibVersion(); }",
        )],
        "cc -fPIC -c z.c; ar rc libx.a z.o; cc -shared -o libx.so z.o -lz -lm",
    );
    folder.fail(1, "cc main.c -u use libx.a -lm");
    let audit = folder
        .audit("ldgpu audit static libx.a")
        .expect(1, &["undeclared-library: zlibVersion"]);
    assert_eq!(audit.link_line().unwrap(), "libx.a -lz -lm");
    folder.run("cc main.c -u use libx.a -lz -lm");
    folder.audit("ldgpu audit static libx.a -lz").expect(0, &[]);
    folder
        .audit("ldgpu audit static libx.a --shared libx.so")
        .expect(0, &[]);
    folder.write(
        "x.pc",
        "Name: x\nDescription: x\nVersion: 1\nLibs: -L${pcfiledir} -lx\n",
    );
    let published = folder.audit("PKG_CONFIG_PATH=. ldgpu audit static --pkg-config x");
    published.expect(1, &["undeclared-library: cbrt zlibVersion"]);
}

#[test]
fn a_sibling_that_was_only_found_is_not_audited() {
    let folder = Folder::built(
        &[
            ("a.c", "int hook(void); int a(void) { return hook(); }"),
            (
                "b.c",
                "int absent(void); int hook(void) { return absent(); }",
            ),
        ],
        "cc -c a.c b.c; ar rc liba.a a.o; ar rc libb.a b.o",
    );
    let audit = folder
        .audit("ldgpu audit static liba.a")
        .expect(1, &["undeclared-library: hook"]);
    assert_eq!(audit.link_line(), None);
}

#[test]
fn the_two_string_abis_are_told_apart() {
    let folder = Folder::built(
        &[
            (
                "text.cpp",
                "#include <string>\nstd::string name() { return {}; }
                int size(const std::string &s) { return s.size(); }",
            ),
            (
                "user.cpp",
                "#include <string>\nstd::string name(); int size(const std::string &);
                extern \"C\" int user() { return size(name()); }",
            ),
        ],
        "c++ -O -fPIC -c user.cpp; c++ -O -fPIC -shared -o libtext.so text.cpp
         c++ -O -fPIC -D_GLIBCXX_USE_CXX11_ABI=0 -c text.cpp
         ar rc libuser.a user.o; ar rc libtext.a text.o",
    );
    folder.fail(1, "c++ -x c main.c -x none -u user libuser.a libtext.a");
    let new =
        "string-abi: _Z4nameB5cxx11v _Z4sizeRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
    folder
        .audit("ldgpu audit static libtext.a --shared libtext.so")
        .expect(1, &[new]);
    folder.run("rm libtext.so");
    for arguments in ["libtext.a", "-L. -ltext"] {
        let audit = folder
            .audit(&format!("ldgpu audit static libuser.a {arguments}"))
            .expect(1, &[new]);
        assert_eq!(
            audit.finding("string-abi")["items"][0]["detail"],
            "defined with _GLIBCXX_USE_CXX11_ABI=0"
        );
    }
}

#[test]
fn duplicates_count_only_when_the_linker_meets_both() {
    let folder = Folder::built(
        &[
            ("a.c", "int twice = 1; int a(void) { return twice; }"),
            ("b.c", "int twice = 2; int b(void) { return twice; }"),
            ("spare.c", "int twice = 3;"),
        ],
        "cc -fPIC -c a.c b.c spare.c; ar rc libx.a a.o b.o; ar rc liby.a a.o spare.o",
    );
    assert!(
        folder
            .fail(1, "cc main.c -u a -u b libx.a")
            .contains("multiple definition")
    );
    folder
        .audit("ldgpu audit static libx.a")
        .expect(1, &["duplicate-definition: twice"]);
    folder.run("cc main.c -u a -u twice liby.a");
    folder.audit("ldgpu audit static liby.a").expect(0, &[]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_that_is_not_position_independent_agrees_with_the_linker() {
    let sources = [
        "int n; int *f(void) { return &n; }",
        "__thread int n; int f(void) { return n; }",
        "static int n; int *f(void) { return &n; }",
        "int puts(const char *); int f(void) { return puts(\"\"); }",
    ];
    let folder = Folder::new();
    let mut faults = 0;
    for source in sources {
        folder.write("f.c", source);
        for model in ["-fno-pic", "-fPIE", "-fPIC"] {
            folder.run(&format!(
                "cc -O {model} -c f.c; rm -f libx.a; ar rc libx.a f.o"
            ));
            for (option, output) in [("", "main.c"), ("--pic", "-shared")] {
                let links = folder
                    .attempt(&format!("cc {output} -u f libx.a"))
                    .status
                    .success();
                let audit = folder.audit(&format!("ldgpu audit static libx.a {option}"));
                assert_eq!(audit.status == 0, links, "{source} {model} {option}");
                if !links {
                    faults += 1;
                    let audit = audit.expect(1, &["not-position-independent: libx.a(f.o)"]);
                    assert_eq!(
                        audit.link_line(),
                        option.is_empty().then(|| "-no-pie libx.a".into())
                    );
                }
            }
        }
    }
    assert!(faults >= 8, "{faults}");
}

#[test]
fn members_that_register_themselves_get_the_whole_archive() {
    let folder = Folder::built(
        &[
            ("registry.c", "static int n; extern int __start_table[], __stop_table[];
                __attribute__((used, section(\"table\"))) static int own = 1;
                void add(void) { n++; } int count(void) { return n + (__stop_table - __start_table); }"),
            ("plugin.c", "void add(void); __attribute__((constructor)) static void start(void) { add(); }"),
            ("entry.c", "__attribute__((used, section(\"table\"))) static int entry = 2;"),
            ("idle.cpp", "#include <iostream>"),
            ("use.c", "int count(void); int main(void) { return count() != 3; }"),
        ],
        "cc -c registry.c plugin.c entry.c idle.cpp; ar rc libx.a *.o",
    );
    folder.fail(1, "cc use.c libx.a && ./a.out");
    let audit = folder.audit("ldgpu audit static libx.a");
    let audit = audit.expect(0, &["?self-registering: libx.a(entry.o) libx.a(plugin.o)"]);
    folder.run(&format!(
        "cc use.c {} && ./a.out",
        audit.link_line().unwrap()
    ));
}

#[test]
fn archives_are_put_in_order() {
    let folder = Folder::built(
        &[
            ("a.c", "int b(void); int a(void) { return b(); }"),
            ("b.c", "int c(void); int b(void) { return c(); }"),
            ("c.c", "int c(void) { return 0; }"),
        ],
        "for n in a b c; do cc -c $n.c; ar rc \"lib $n.a\" $n.o; done",
    );
    let wrong = "'lib c.a' 'lib a.a' 'lib b.a'";
    folder.fail(1, &format!("cc main.c -u a {wrong}"));
    let command = format!("ldgpu audit static {wrong}");
    folder.audit(&command).expect(0, &["?link-order: lib c.a"]);
    let printed = folder.run(&command);
    let line = printed
        .lines()
        .last()
        .unwrap()
        .strip_prefix("link with: ")
        .unwrap();
    assert_eq!(line, "'lib a.a' 'lib b.a' 'lib c.a'");
    folder.run(&format!("cc main.c -u a {line}"));
}

/// Random archives with cycles, weak symbols, duplicates and holes, judged by both.
#[test]
fn random_archives_link_exactly_when_the_audit_says_so() {
    let folder = Folder::new();
    folder.run("cc -c main.c");
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |bound: u64| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        (state >> 33) % bound
    };
    let mut outcomes = [0; 2];
    for round in 0..40 {
        let mut forced = String::new();
        for member in 0..9 {
            let mut source = String::from(".section .note.GNU-stack,\"\",%progbits\n.data\n");
            let extra = (below(6) == 0)
                .then(|| below(9))
                .filter(|other| *other != member);
            for symbol in [member].into_iter().chain(extra) {
                let binding = if below(3) == 0 { "weak" } else { "globl" };
                source += &format!(".{binding} s{symbol}\ns{symbol}: .quad 0\n");
                forced += &format!(" -u s{symbol}");
            }
            for _ in 0..below(3) {
                source += &format!(".quad s{}\n", if below(30) == 0 { 9 } else { below(9) });
            }
            folder.write(&format!("m{member}.s"), source);
        }
        folder.run("rm -f *.a; for n in 0 1 2 3 4 5 6 7 8; do as m$n.s -o m$n.o; ar q lib$((n % 3)).a m$n.o; done");
        let all = "lib0.a lib1.a lib2.a";
        let link = folder.attempt(&format!(
            "cc main.o {forced} -Wl,--start-group {all} -Wl,--end-group"
        ));
        let audit = folder.audit(&format!("ldgpu audit static {all}"));
        assert_eq!(
            audit.status == 0,
            link.status.success(),
            "round {round}: {:#}",
            audit.json
        );
        if let Some(line) = audit.link_line() {
            folder.run(&format!("cc main.o {forced} {line}"));
        }
        outcomes[usize::from(link.status.success())] += 1;
    }
    assert!(outcomes.iter().all(|count| *count >= 8), "{outcomes:?}");
}

#[test]
fn declarations_that_disagree_with_the_definition_are_faults() {
    let hidden =
        r#"__attribute__((visibility("hidden"))) int rand(void); int use(void) { return rand(); }"#;
    let folder = Folder::built(
        &[
            ("define.c", "__thread int local; int plain;"),
            ("a.c", "extern int local; int use(void) { return local; }"),
            (
                "b.c",
                "extern __thread int plain; int use(void) { return plain; }",
            ),
            ("d.c", "extern int errno; int use(void) { return errno; }"),
            ("e.c", hidden),
        ],
        "cc -fPIC -c ?.c define.c; for n in a b d e; do ar rc lib$n.a $n.o define.o; done",
    );
    for (archive, finding) in [
        ("liba.a", "thread-local-mismatch: local"),
        ("libb.a", "thread-local-mismatch: plain"),
        ("libd.a", "thread-local-mismatch: errno"),
        ("libe.a", "undefined-symbol: rand"),
    ] {
        folder.fail(1, &format!("cc main.c -u use {archive}"));
        folder
            .audit(&format!("ldgpu audit static {archive}"))
            .expect(1, &[finding]);
    }
}
