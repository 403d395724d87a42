//! Seeded layouts in which several files compete for each name.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::Outcome;

/// The ways in which a file can say where its libraries are.
const LINKS: [&str; 5] = [
    "--enable-new-dtags",
    "--enable-new-dtags,-rpath,$ORIGIN/../a:${ORIGIN}/../b/",
    "--disable-new-dtags,-rpath,$ORIGIN/../c:$ORIGIN",
    "--enable-new-dtags,-rpath,$ORIGIN/../d e",
    "--disable-new-dtags,-rpath,$ORIGIN/../gone:$ORIGIN/../b",
];
const FOLDERS: [&str; 5] = ["a", "b", "c", "d e", "a/glibc-hwcaps/x86-64-v2"];

fn compile(folder: &Path, soname: &str, code: &str, flags: &[&str]) -> Vec<u8> {
    fs::write(folder.join("code.c"), code).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args([
        "-shared",
        "-fPIC",
        "code.c",
        "-o",
        soname,
        &format!("-Wl,-soname,{soname}"),
    ]);
    assert!(
        compiler
            .args(flags)
            .current_dir(folder)
            .status()
            .unwrap()
            .success()
    );
    fs::read(folder.join(soname)).unwrap()
}

#[test]
fn agrees_with_the_loader_on_seeded_layouts() {
    let scratch = tempfile::tempdir().unwrap();
    let built = scratch.path();
    let versioned = "-Wl,--version-script=one.map";
    fs::write(built.join("one.map"), "ONE { global: *; };").unwrap();
    fs::write(built.join("other.map"), "OTHER { global: *; };").unwrap();
    let leaves = [
        compile(built, "libleaf.so", "void older() {}", &[versioned]),
        compile(
            built,
            "libleaf.so",
            "void leaf() {}",
            &["-Wl,--version-script=other.map"],
        ),
        compile(built, "libleaf.so", "void leaf() {}", &[versioned]),
    ];
    let linked = |soname, code, library| {
        LINKS.map(|link| compile(built, soname, code, &[library, &format!("-Wl,{link}")]))
    };
    let middles = linked(
        "libmiddle.so",
        "void leaf(); void middle() { leaf(); }",
        "libleaf.so",
    );
    let tops = linked(
        "libtop.so",
        "void middle(); void top() { middle(); }",
        "libmiddle.so",
    );

    let mut seed: usize = 6;
    let mut random = |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) % below
    };
    let mut kinds = BTreeSet::new();
    for round in 0..250 {
        let root = built.join(round.to_string());
        for folder in FOLDERS.map(|folder| root.join(folder)) {
            fs::create_dir_all(&folder).unwrap();
            for (name, copies) in [("libmiddle.so", &middles[..]), ("libleaf.so", &leaves)] {
                let (path, mut bytes) = (folder.join(name), copies[random(copies.len())].clone());
                match random(24) {
                    0 => symlink("nowhere", path),
                    1 => symlink(name, path),
                    2 => fs::write(path, &bytes[..random(3) * 40]),
                    3 => fs::create_dir(path),
                    4 | 5 => {
                        // The processor becomes a PowerPC.
                        bytes[18] = 21;
                        fs::write(path, bytes)
                    }
                    6..15 => fs::write(path, bytes),
                    _ => Ok(()),
                }
                .unwrap();
            }
        }
        let top = root.join(FOLDERS[random(4)]).join("libtop.so");
        fs::write(&top, &tops[random(tops.len())]).unwrap();
        let path: Vec<String> = (0..random(4))
            .map(|_| {
                format!(
                    "{}/{}{}",
                    root.display(),
                    FOLDERS[random(4)],
                    ["", "/"][random(2)]
                )
            })
            .collect();
        let path = path.join([":", ";"][random(2)]);

        let mut modelled = Outcome::modelled(&top, &path);
        let real = if modelled.missing.is_empty() {
            Outcome::real(&top, &path)
        } else {
            // The loader can crash when it binds symbols with a library missing.
            modelled.undefined.clear();
            Outcome::traced(&top, &path, &[])
        };
        assert_eq!(modelled, real, "round {round}, path {path:?}");
        kinds.insert([
            real.blocked,
            !real.missing.is_empty(),
            !real.missing_versions.is_empty(),
            !real.undefined.is_empty(),
        ]);
    }
    assert!(kinds.len() >= 5, "{kinds:?}");
}
