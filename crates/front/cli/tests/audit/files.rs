//! Archives as they really come, and inputs that must be refused.

use std::fs;

use crate::{Folder, system};

fn library() -> Folder {
    Folder::built(
        &[
            ("a.c", "int b(void); int a(void) { return b(); }"),
            ("b.c", "int b(void) { return 0; }"),
        ],
        "cc -fPIC -c a.c b.c; cc -shared -o twin.so a.o b.o; ar rc plain.a a.o b.o",
    )
}

#[test]
fn every_form_of_archive_is_read() {
    let folder = library();
    for recipe in [
        "ar rcT x.a a.o b.o",
        "ar rc half.a a.o; ar rcT x.a half.a b.o",
        "mkdir -p sub; ar rcT sub/thin.a a.o b.o; echo 'INPUT(sub/thin.a)' > x.a",
        "ld -r a.o b.o -o x.a",
        "printf '/* script */\\r\\nGROUP ( plain.a )\\r\\n' > x.a",
        "cp a.o same.o; ar q x.a same.o; cp b.o same.o; ar q x.a same.o",
        "llvm-ar-15 rc --format=bsd x.a a.o b.o",
        "cc -flto -c a.c -o la.o; cc -flto -c b.c -o lb.o; gcc-ar rc x.a la.o lb.o",
        "cc -flto -ffat-lto-objects -c a.c -o la.o; gcc-ar rc x.a la.o b.o",
        "clang-15 -flto -c a.c -o la.o; clang-15 -flto=thin -c b.c -o lb.o; llvm-ar-15 rc x.a la.o lb.o",
    ] {
        folder.run(&format!("rm -f x.a; {recipe}"));
        let audit = folder.audit("ldgpu audit static x.a --shared twin.so");
        assert_eq!(audit.summary(), (0, vec![]), "{recipe}");
        assert_eq!(audit.reports()[0]["public_symbols"], 2, "{recipe}");
    }
}

#[test]
fn the_needs_of_lto_members_are_read_too() {
    let folder = library();
    for recipe in [
        "cc -flto -c a.c; gcc-ar",
        "clang-15 -flto -c a.c; llvm-ar-15",
    ] {
        folder.run(&format!("rm -f *.a; {recipe} rc x.a a.o; rm -f twin.so"));
        folder
            .audit("ldgpu audit static x.a")
            .expect(1, &["undefined-symbol: b"]);
    }
    folder.run("rm x.a; echo 'define i32 @a() { ret i32 0 }' | llvm-as-15 -o a.o; ar rc x.a a.o");
    folder.refuses(
        "ldgpu audit static x.a",
        "x.a(a.o): it is LLVM bitcode with no symbol table",
    );
}

#[test]
fn an_archive_without_an_index_is_read_and_needs_ranlib() {
    let folder = library();
    folder.run("ar rcS x.a a.o b.o");
    assert!(folder.fail(1, "cc main.c -u a x.a").contains("ranlib"));
    folder
        .audit("ldgpu audit static x.a --shared twin.so")
        .expect(1, &["bad-index: x.a"]);
}

#[test]
fn an_archive_within_an_archive_is_pointed_out() {
    let folder = library();
    folder.run("mkdir sub; ar rc sub/inner.a b.o; ar rc x.a a.o sub/inner.a; rm plain.a twin.so");
    folder.fail(1, "cc main.c -u a x.a");
    let audit = folder.audit("ldgpu audit static x.a");
    audit.expect(1, &["undefined-symbol: b", "?not-an-object: x.a(inner.a)"]);
}

#[test]
fn debians_odd_files_are_read() {
    let (folder, system) = (Folder::new(), system());
    for (arguments, members) in [
        ("libm.a --shared libm.so", 1000..5000),
        ("libncurses.a --shared libncurses.so", 50..500),
        ("libmcheck.a", 1..2),
        ("libpthread.a", 0..1),
        ("librocksdb.a --shared librocksdb.so", 300..500),
    ] {
        let audit = folder.audit(&format!("cd {system}; ldgpu audit static {arguments}"));
        assert_eq!(audit.status, 0, "{:#}", audit.json);
        assert!(
            members.contains(&audit.reports()[0]["members"].as_u64().unwrap()),
            "{arguments}"
        );
    }
}

#[test]
fn a_shared_library_that_is_a_script_stands_for_those_that_it_names() {
    let folder = library();
    let audit = folder.audit(&format!("ldgpu audit deps {}/libncurses.so", system()));
    let subjects = audit.reports().iter().map(|r| crate::string(&r["subject"]));
    assert_eq!(Vec::from_iter(subjects), ["libncurses.so.6", "libtinfo.so"]);
    assert_eq!(audit.status, 0);
    folder.refuses(
        "echo 'INPUT(x.so)' > x.so; ldgpu audit deps x.so",
        "includes itself",
    );
    folder.refuses(
        "echo 'INPUT(plain.a)' > x.so; ldgpu audit deps x.so",
        "no shared library",
    );
}

#[test]
fn a_reference_to_a_version_needs_that_version() {
    let folder = library();
    folder.write(
        "v.c",
        r#"__asm__(".symver b,b@V1"); int b(void); int v(void) { return b(); }"#,
    );
    folder.write("map", "V1 { b; };");
    folder.run("cc -c v.c; ar rc x.a v.o; cc -shared b.o -Wl,--version-script=map -o right.so.1");
    folder.fail(1, "cc main.c -u v x.a twin.so");
    folder
        .audit("ldgpu audit static x.a twin.so")
        .expect(1, &["undefined-symbol: b@V1"]);
    folder.run("cc main.c -u v x.a right.so.1");
    folder
        .audit("ldgpu audit static x.a right.so.1")
        .expect(0, &[]);
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let folder = library();
    folder.write("mach.o", b"\xcf\xfa\xed\xfe\x07\0\0\x01");
    for (recipe, reason) in [
        ("head -c 700 plain.a > x.a", "truncated or damaged"),
        (
            "ar rc one.a a.o; head -c $(($(wc -c < one.a) + 6)) plain.a > x.a",
            "truncated or damaged",
        ),
        (
            "head -c 200 a.o > cut.o; ar rcS x.a cut.o",
            "x.a(cut.o): truncated or damaged",
        ),
        (": > x.a", "an empty file"),
        ("echo 'INPUT(x.a)' > x.a", "includes itself"),
        (
            "echo 'GROUP(y.a)' > x.a; echo 'INCLUDE x.a' > y.a",
            "includes itself",
        ),
        ("echo 'INPUT(-lnowhere)' > x.a", "cannot find -lnowhere"),
        (
            "cp b.o gone.o; ar rcT x.a gone.o; rm gone.o",
            "x.a(gone.o): no such file",
        ),
        (
            "cp b.o y.a; ar rcT z.a y.a; mv z.a y.a; ln -s y.a x.a",
            "cannot hold itself",
        ),
        ("ln -s x.a x.a", "a loop of symbolic links"),
        ("mkfifo x.a", "not a regular file"),
        ("truncate -s 50G x.a", "unknown format"),
        ("yes | head -c 70000000 > x.a", "over the limit of 64 MiB"),
        ("ar rcS x.a mach.o", "a Mach-O file"),
        (
            "clang-15 -target x86_64-windows -c b.c -o b.obj; llvm-ar-15 rc x.a b.obj",
            "a Windows COFF object",
        ),
        (
            "clang-15 -target riscv64-linux -c b.c -o r.o; llvm-ar-15 rc x.a a.o r.o",
            "another processor",
        ),
        (
            "clang-15 -target riscv64-linux -c b.c -o r.o; llvm-ar-15 rc x.a r.o",
            "no C library for that",
        ),
        ("cp twin.so x.a", "where an archive is expected"),
    ] {
        folder.run(&format!("rm -f x.a y.a; {recipe}"));
        folder.refuses("ldgpu audit static x.a", reason);
    }
    folder.refuses(
        "ldgpu audit static plain.a --shared plain.a",
        "where a shared library is expected",
    );
    folder.refuses(
        "head -c 2000 twin.so > cut.so; ldgpu audit static plain.a --shared cut.so",
        "truncated",
    );
    folder.refuses(
        "CC=no-such-cc ldgpu audit static plain.a",
        "no-such-cc: it cannot be run",
    );
}

#[test]
fn damage_at_any_place_gives_an_answer_or_a_refusal() {
    let folder = library();
    folder.run(
        "cc -flto -c a.c -o la.o; clang-15 -flto -c b.c -o lb.o; llvm-ar-15 rc all.a b.o la.o lb.o",
    );
    let original = fs::read(folder.path("all.a")).unwrap();
    for (number, at) in (8..original.len())
        .step_by(original.len() / 300)
        .enumerate()
    {
        let mut damaged = original.clone();
        damaged[at..]
            .iter_mut()
            .take(1 + number % 24)
            .for_each(|byte| *byte ^= 0xff >> (number % 8));
        folder.write(&format!("many/lib{number}.a"), damaged);
        fs::hard_link(
            folder.path("twin.so"),
            folder.path(&format!("many/lib{number}.so")),
        )
        .unwrap();
    }
    let audit = folder.audit("ldgpu audit static --prefix many");
    let refused = crate::list(&audit.json["unreadable"]).len();
    assert!(audit.status == 2 && refused > 10 && audit.reports().len() + refused >= 300);
}
