//! Every static and shared pair on the machine, with the real linker as the judge.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{Folder, link_line, list, names, string, system, text};

#[test]
fn known_faults_are_found() {
    let (folder, system) = (Folder::new(), system());
    let pair = |name| {
        folder.audit(&format!(
            "cd {system}; ldgpu audit static lib{name}.a --shared lib{name}.so"
        ))
    };
    for (name, exports, undefined) in [("bcc", 223, 8), ("pq", 5, 48)] {
        let audit = pair(name);
        assert_eq!(
            names(&audit.finding("missing-export")["items"]).len(),
            exports
        );
        assert_eq!(
            names(&audit.finding("undefined-symbol")["items"]).len(),
            undefined
        );
    }
    let audit = folder.audit("ldgpu audit static --pkg-config libpq");
    let unshipped = names(&audit.finding("library-not-found")["items"]);
    assert!(unshipped.contains("-lpgcommon") && unshipped.contains("-lpgport"));
    pair("zstd").expect(
        1,
        &["missing-export: ZSTD_createThreadPool ZSTD_freeThreadPool"],
    );
    if cfg!(target_arch = "x86_64") {
        let audit = pair("unwind-x86_64");
        assert_eq!(
            audit.finding("not-position-independent")["items"][0]["detail"],
            "R_X86_64_32"
        );
    }
    assert!(pair("ssl").link_line().unwrap().ends_with("libcrypto.a"));
    let ssl = |with| folder.audit(&format!("cd {system}; ldgpu audit static libssl.a {with}"));
    assert_eq!(
        ssl("libcrypto.so").finding("static-only")["severity"],
        "fault"
    );
    ssl("libcrypto.a --shared libssl.so").expect(0, &[]);
}

#[test]
fn known_false_alarms_are_not_raised() {
    let folder = Folder::new();
    let audit = |name, option| {
        let file = |ending| format!("$(cc -print-file-name=lib{name}.{ending})");
        folder.audit(&format!(
            "ldgpu audit static {} --shared {} {option}",
            file("a"),
            file("so")
        ))
    };
    for name in [
        "z", "xml2", "Xss", "tcmalloc", "profiler", "crypt", "numa", "icuuc", "icui18n", "atomic",
        "crypto",
    ] {
        audit(name, "").expect(0, &[]);
    }
    // libstdc++ keeps old interfaces in its shared form alone.
    let kept = audit("stdc++", "");
    assert_eq!(kept.summary().1.len(), 1);
    assert!(names(&kept.finding("missing-export")["items"]).len() < 60);
    audit("stdc++", "--write-baseline known");
    audit("stdc++", "--baseline known").expect(0, &[]);
}

#[test]
fn the_linker_agrees_on_every_pair() {
    let folder = Folder::new();
    folder.run("cc -c main.c");
    let mut pairs = 0;
    for prefix in [&system(), "/usr/lib/gcc"] {
        let audit = folder.audit(&format!("ldgpu audit static --prefix {prefix}"));
        assert_eq!(list(&audit.json["unreadable"]), [] as [Value; 0]);
        for report in audit.reports() {
            judge(&folder, report);
            pairs += 1;
        }
    }
    println!("{pairs} pairs");
    assert!(pairs >= 100, "only {pairs} pairs are installed");
}

fn judge(folder: &Folder, report: &Value) {
    let archive = string(&report["archives"][0]);
    let twin = real_library(folder, string(&report["shared"][0]));
    let faults: Vec<_> = list(&report["findings"])
        .iter()
        .filter(|f| f["severity"] == "fault")
        .collect();
    let missing = faults
        .iter()
        .filter(|fault| fault["kind"] == "missing-export");
    let missing: BTreeSet<_> = missing.flat_map(|fault| names(&fault["items"])).collect();

    // Strong exports are required as well as forced, unless they were reported: none may be overlooked.
    let mut forced = String::new();
    for line in folder.run(&format!("nm -D --defined-only {twin}")).lines() {
        let [_, kind, symbol] = line.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let (name, version) = symbol.split_once("@@").unwrap_or((symbol, ""));
        let is_optional = kind == "A"
            || ("WVu".contains(kind) && name.starts_with("_Z"))
            || version.contains("PRIVATE")
            || name.starts_with("__start_")
            || name.starts_with("__stop_");
        if !name.contains('@') {
            let option = if is_optional || missing.contains(name) {
                "undefined"
            } else {
                "require-defined"
            };
            forced += &format!("--{option}={name}\n");
        }
    }
    folder.write("forced", forced);
    let link = |arguments: &str| {
        folder.attempt(&format!(
            "cc main.o -s -Wl,--no-demangle,@forced {arguments}"
        ))
    };
    let line = link_line(report);
    assert!(
        line.is_some() || !faults.is_empty(),
        "{archive} passed without a link line"
    );
    if let Some(line) = &line {
        let output = link(line);
        assert!(
            output.status.success(),
            "{archive}: {line}\n{}",
            text(&output)
        );
    }

    for fault in faults {
        let items = names(&fault["items"]);
        let loaded = folder.run(&format!("ldd {twin}"));
        let loaded = loaded
            .lines()
            .filter_map(|line| line.split(" => ").nth(1)?.split(" (").next());
        let is_part = |path: &&str| {
            let parts = list(&fault["items"])
                .iter()
                .filter_map(|item| item["found_in"].as_str());
            let mut stems = parts.map(|part| part.rsplit('/').next().unwrap().replace(".a", ".so"));
            fault["kind"] == "sub-library" && stems.any(|stem| path.contains(&stem))
        };
        let loaded: Vec<_> = loaded
            .filter(|path| path.starts_with('/') && !is_part(path))
            .collect();
        let declared = match &line {
            Some(line) if line.starts_with("-static") => line.clone(),
            _ => format!("{archive} {}", loaded.join(" ")),
        };
        let (arguments, complaint) = match string(&fault["kind"]) {
            "missing-export" => {
                let required = items
                    .iter()
                    .map(|name| format!("--require-defined={name}\n"));
                folder.write("required", String::from_iter(required));
                (
                    format!("-no-pie -Wl,@required {declared}"),
                    "required symbol `NAME' not defined",
                )
            }
            "not-position-independent" => {
                let line = line.as_ref().map(|line| line.replace("-no-pie", ""));
                (line.unwrap_or(declared), "recompile with -fPI")
            }
            "duplicate-definition" => (
                format!("-no-pie {declared}"),
                "multiple definition of `NAME'",
            ),
            _ => (
                format!("-no-pie {declared}"),
                "undefined reference to `NAME'",
            ),
        };
        let output = link(&arguments);
        let message = text(&output);
        for name in items {
            // ld stops at the first symbol that it finds only in a dependency's dependency.
            let said = message.contains(&complaint.replace("NAME", name))
                || message.contains("DSO missing");
            let confirmed = !output.status.success() && said;
            assert!(
                confirmed,
                "{archive}: {} {name}\n{arguments}\n{message}",
                fault["kind"]
            );
        }
    }
}

/// The first library that a linker script names, or the file itself.
fn real_library(folder: &Folder, path: &str) -> String {
    let Ok(script) = std::fs::read_to_string(path) else {
        return path.into();
    };
    let list = script
        .rsplit_once("GROUP")
        .or(script.rsplit_once("INPUT"))
        .unwrap()
        .1;
    let name = list
        .split([' ', '(', ')'])
        .find(|word| word.contains(".so"))
        .unwrap();
    real_library(
        folder,
        folder.run(&format!("cc -print-file-name={name}")).trim(),
    )
}
