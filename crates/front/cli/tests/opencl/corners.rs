//! The native driver is the oracle: each scenario of `corners.c` runs on it and through ldgpu.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use crate::harness::*;
use crate::support::*;

/// Runs a scenario on both sides, and returns what it printed on each.
#[track_caller]
fn on_both(
    pool: &Pool,
    arguments: &[&str],
    change: impl Fn(&mut Command) -> &mut Command,
) -> String {
    let [native, remote] = [Command::new("env"), pool.run(&[])].map(|mut side| {
        succeed(change(
            side.args(["timeout", "300"])
                .arg(program("corners"))
                .args(arguments),
        ))
    });
    assert_eq!(native, remote);
    remote
}

macro_rules! scenarios {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(on_both(&Pool::with_provider(), &[stringify!($name)], |command| command), "passed\n");
        }
    )*};
}

scenarios! {
    errors_are_immediate sources_filled_late user_events_never_deadlock out_of_order
    blocking_write_orders_other_queues maps_use_the_host_pointer padding_is_never_written
    progress_without_a_flush native_kernel svm_pointers_hold_on_both_sides many_threads
    queued_time_is_that_of_the_call reads_land_in_order svm_serves_as_host_memory
    commands_behind_a_large_write
}

#[test]
fn native_kernels_of_two_queues_can_wait_for_each_other() {
    // PoCL needs a thread for each.
    let printed = on_both(
        &Pool::with_provider(),
        &["native_kernels_of_two_queues_meet"],
        |command| command.env("POCL_MAX_PTHREAD_COUNT", "2"),
    );
    assert_eq!(printed, "passed\n");
}

#[test]
fn arguments_are_right_from_source_and_from_another_process_s_binary() {
    let pool = Pool::with_provider();
    let binary = pool.home("binary");
    for scenario in ["arguments", "arguments_from_binary"] {
        assert_eq!(
            on_both(&pool, &[scenario], |command| command.arg(&binary)),
            "passed\n"
        );
    }
}

#[test]
fn kernels_print_in_order_to_the_current_standard_output() {
    let pool = Pool::with_provider();
    let file = pool.home("printed");
    assert_eq!(
        on_both(&pool, &["prints_in_order"], |command| command.arg(&file)),
        "kernel 1\nhost\nkernel 2\nhost\npassed\n"
    );
    assert_eq!(fs::read_to_string(file).unwrap(), "kernel 3\nhost\n");
}

/// The worker's confinement keeps it from reading any of these files itself.
#[test]
fn the_clients_headers_are_included_however_they_are_named() {
    let pool = Pool::with_provider();
    let root = pool.home("headers");
    fs::create_dir_all(root.join("deep/er")).unwrap();
    fs::write(
        root.join("here.h"),
        "#define A 1\r\n#include \"deep/er/nested.h\"\r\n",
    )
    .unwrap();
    fs::write(root.join("deep/er/nested.h"), "#include \"../beside.h\"\n").unwrap();
    fs::write(root.join("deep/beside.h"), "#define B 20\n").unwrap();
    fs::write(root.join("deep/er/searched.h"), "#define C 300\n").unwrap();
    let source = "#include \"here.h\"\n#include <searched.h>\n#define Q(x) #x\n#define T(x) Q(x)\n\
                  #include T(ROOT/built.h)\n#define VALUE A + B + C + D";
    let options = format!("-I deep/er -DROOT={}", root.display());
    // A changed header must not be answered from a cache.
    for thousands in [4, 5] {
        fs::write(root.join("built.h"), format!("#define D {thousands}000\n")).unwrap();
        let printed = on_both(&pool, &["includes", source], |command| {
            command.current_dir(&root).env("OPTIONS", &options)
        });
        assert_eq!(printed, format!("{thousands}321\npassed\n"));
    }
    fs::create_dir(root.join("empty")).unwrap();
    fs::write(
        root.join("deep/er/once.h"),
        "#pragma once\nenum { E = 7 };\n",
    )
    .unwrap();
    fs::write(root.join("beside.h"), "#define F 100\n").unwrap();
    std::os::unix::fs::symlink("deep/er", root.join("link")).unwrap();
    std::os::unix::fs::symlink("deep/er/once.h", root.join("alias.h")).unwrap();
    let source = "#include \"link/once.h\"\n#include \"alias.h\"\n#include \"deep/er/once.h\"\n\
                  #include \"link/../beside.h\"\n#import \"empty/../beside.h\"\n#define VALUE B + E + F";
    let printed = on_both(&pool, &["includes", source], |command| {
        command.current_dir(&root).env("OPTIONS", "-I .")
    });
    assert_eq!(printed, "127\npassed\n");
    let mut run = pool.run(&[]);
    run.arg(program("corners"))
        .args(["includes", "#include \"it.h\""])
        .env("OPTIONS", "-I \"my headers\"")
        .current_dir(&root);
    fs::create_dir(root.join("my headers")).unwrap();
    fs::write(root.join("my headers/it.h"), "#error wrong\n").unwrap();
    let log = String::from_utf8(run.output().unwrap().stderr).unwrap();
    assert!(
        log.contains(&format!("{}/my headers/it.h:1", root.display())),
        "{log}"
    );
}

#[test]
fn clinfo_differs_from_native_only_in_the_named_fields() {
    const DIFFERENT: [&str; 7] = [
        "CL_PLATFORM_VERSION",
        "CL_PLATFORM_EXTENSIONS",
        "CL_PLATFORM_EXTENSIONS_WITH_VERSION",
        "CL_DEVICE_EXTENSIONS",
        "CL_DEVICE_EXTENSIONS_WITH_VERSION",
        "CL_DEVICE_HOST_UNIFIED_MEMORY",
        "CL_DEVICE_SVM_CAPABILITIES",
    ];
    let fields = |command: &mut Command| -> BTreeMap<String, String> {
        let field = |line: &str| {
            let (place, rest) = line.split_at(line.find("CL_")?);
            let (name, value) = rest.split_once(' ').unwrap_or((rest, ""));
            Some((format!("{} {name}", place.trim()), value.trim().to_owned()))
        };
        succeed(command.args(["clinfo", "--raw"]))
            .lines()
            .filter_map(field)
            .collect()
    };
    // PoCL derives its sizes from the memory that is free, and reads the processor's current speed.
    let mut pool = Pool::new(&[]);
    pool.provider = Some(Daemon::provider(
        pool.provider_command("gpu").env("POCL_MEMORY_LIMIT", "1"),
    ));
    let native = fields(Command::new("env").env("POCL_MEMORY_LIMIT", "1"));
    assert!(native.len() > 100);
    for route in ROUTES {
        let remote = fields(&mut pool.run(&["--route", route]));
        for key in native.keys().chain(remote.keys()) {
            let name = key.rsplit(' ').next().unwrap();
            // `clinfo` asks for these only with an extension that is not forwarded.
            let follows =
                name.contains("COMMAND_BUFFER") || name == "CL_DEVICE_MAX_CLOCK_FREQUENCY";
            assert!(
                follows || DIFFERENT.contains(&name) || native.get(key) == remote.get(key),
                "{key}: {:?}, natively {:?}",
                remote.get(key),
                native.get(key)
            );
        }
        assert!(remote[" CL_PLATFORM_VERSION"].ends_with(" (ldgpu: gpu)"));
    }
}
