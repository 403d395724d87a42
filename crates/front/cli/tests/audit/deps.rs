//! `audit deps` against the real loader.

use std::collections::BTreeSet;
use std::fs;

use crate::{Folder, list, names, string, text};

/// A program that needs `new@V2`, with the right library in `new` and an older one in `old`.
fn program(link: &str) -> Folder {
    Folder::built(
        &[
            ("old.c", "int old(void) { return 0; }"),
            ("new.c", "int new(void) { return 0; }"),
            ("use.c", "int new(void); int main(void) { return new(); }"),
            ("old.map", "V1 { old; };"),
            ("new.map", "V1 { old; }; V2 { new; };"),
        ],
        &format!(
            "mkdir old new; shared='cc -shared -fPIC -Wl,-soname,libx.so.1'
             $shared old.c -o old/libx.so.1 $({link} -Wl,--version-script=old.map)
             $shared old.c new.c -o new/libx.so.1 $({link} -Wl,--version-script=new.map)
             cc use.c new/libx.so.1 -o bare
             cc use.c new/libx.so.1 -o use -Wl,--enable-new-dtags,-rpath,'$ORIGIN/new'"
        ),
    )
}

#[test]
fn an_old_library_on_the_path_shadows_the_right_one() {
    let folder = program("true");
    folder.run("./use");
    folder.audit("ldgpu audit deps use").expect(0, &[]);
    folder.fail(127, "LD_LIBRARY_PATH=old ./use");
    let audit = folder.audit("LD_LIBRARY_PATH=old ldgpu audit deps use");
    let audit = audit.expect(1, &["undefined-symbol: new", "shadowed: libx.so.1"]);
    let detail = string(&audit.finding("shadowed")["items"][0]["detail"]);
    assert!(
        detail.starts_with("old/libx.so.1 (LD_LIBRARY_PATH) hides ")
            && detail.ends_with("new/libx.so.1 (RUNPATH)"),
        "{detail}"
    );
    folder.run("cc main.c -Wl,--no-as-needed old/libx.so.1 -o modest");
    folder
        .audit("LD_LIBRARY_PATH=old:new ldgpu audit deps modest")
        .expect(0, &["?shadowed: libx.so.1"]);
    folder
        .audit("LD_LIBRARY_PATH=new:old ldgpu audit deps modest")
        .expect(0, &[]);
}

#[test]
fn missing_versions_missing_libraries_and_damaged_ones_are_faults() {
    let folder = program("echo");
    assert!(
        folder
            .fail(1, "LD_LIBRARY_PATH=old ./bare")
            .contains("`V2' not found")
    );
    let audit = folder.audit("LD_LIBRARY_PATH=old ldgpu audit deps bare");
    audit.expect(1, &["undefined-symbol: new@V2", "missing-version: V2"]);
    folder.fail(127, "./bare");
    folder
        .audit("ldgpu audit deps bare")
        .expect(1, &["library-not-found: libx.so.1"]);
    folder.run("truncate -s 40 old/libx.so.1");
    folder.fail(127, "LD_LIBRARY_PATH=old ./use");
    let audit = folder.audit("LD_LIBRARY_PATH=old ldgpu audit deps use");
    audit.expect(1, &["library-not-found: libx.so.1", "shadowed: libx.so.1"]);
}

#[test]
fn nothing_is_run() {
    let folder = Folder::built(
        &[(
            "mark.c",
            "int creat(const char *, int);
            __attribute__((constructor)) static void mark(void) { creat(\"ran\", 0600); }",
        )],
        "cc -shared -fPIC mark.c -o libmark.so; cc main.c -Wl,--no-as-needed,-rpath,. -L. -lmark",
    );
    assert_eq!(
        folder
            .audit("ldgpu audit deps .")
            .expect(0, &[])
            .reports()
            .len(),
        2
    );
    assert!(!folder.path("ran").exists());
    folder.run("./a.out; test -e ran");
}

#[test]
fn other_inputs_are_refused_and_the_rest_is_still_audited() {
    let folder = Folder::built(
        &[("x.dll", "MZ\0\0")],
        "cc -c main.c; cc main.o; head -c 900 a.out > cut; mkdir empty",
    );
    for (input, reason) in [
        ("x.dll", "a Windows PE file"),
        ("main.c", "it is text"),
        ("main.o", "an object file"),
        ("cut", "truncated"),
        ("absent", "no such file"),
        ("empty", "holds no ELF"),
    ] {
        folder.refuses(&format!("ldgpu audit deps {input}"), reason);
    }
    assert_eq!(
        folder
            .audit("ldgpu audit deps cut a.out")
            .expect(2, &[])
            .reports()
            .len(),
        1
    );
}

/// Compares the files, the missing names and the unresolved imports of every `step`th file.
fn agrees_with_ldd(place: &str, step: usize) {
    let folder = Folder::new();
    let audit = folder.audit(&format!("ldgpu audit deps {place}"));
    let dynamic = audit
        .reports()
        .iter()
        .filter(|report| !list(&report["libraries"]).is_empty());
    let mut compared = 0;
    for report in dynamic.step_by(step) {
        let path = string(&report["path"]);
        let listing = text(&folder.attempt(&format!("ldd -r '{path}'")));
        if listing.contains("not a dynamic executable") {
            continue;
        }
        let real = |path: &str| fs::canonicalize(path).unwrap().display().to_string();
        let (mut libraries, mut unresolved) = (BTreeSet::new(), BTreeSet::new());
        for line in listing.lines().map(str::trim) {
            if let Some(rest) = line.strip_prefix("undefined symbol: ") {
                unresolved.insert(rest.split('\t').next().unwrap().replace(", version ", "@"));
            } else if let Some(name) = line.strip_suffix(" => not found") {
                libraries.insert(name.to_owned());
            } else if let Some((file, _)) = line.rsplit(" => ").next().unwrap().split_once(" (0x") {
                libraries.extend(file.contains('/').then(|| real(file)));
            }
        }
        let ours = list(&report["libraries"]).iter();
        let ours = ours.map(|l| l["path"].as_str().map_or(string(&l["name"]).into(), real));
        assert_eq!(ours.collect::<BTreeSet<_>>(), libraries, "{path}");
        assert_eq!(
            names(&report["unresolved"]),
            unresolved.iter().map(String::as_str).collect(),
            "{path}"
        );
        compared += 1;
    }
    println!("{compared} files");
    assert!(compared * step > 100);
}

#[test]
fn agrees_with_ldd_on_a_sample_of_programs() {
    agrees_with_ldd("/usr/bin", 8);
}

#[test]
#[ignore = "slow: runs ldd on every program and library"]
fn agrees_with_ldd_on_every_program_and_library() {
    agrees_with_ldd(&format!("/usr/bin /usr/sbin {}", crate::system()), 1);
}
