//! How the client library behaves inside other people's programs.

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::harness::*;
use crate::support::*;

#[test]
fn it_loads_no_vendor_s_driver_and_takes_no_signal() {
    let pool = Pool::with_provider();
    for route in ROUTES {
        succeed(&mut scenario(
            pool.run(&["--route", route]),
            &["is_a_guest", "libOpenCL.so.1"],
        ));
    }
}

#[test]
fn a_forked_child_and_an_exit_handler_can_use_it() {
    let pool = Pool::with_provider();
    assert_eq!(
        succeed(&mut scenario(pool.run(&[]), &["forks"])),
        "at exit: 2\npassed\nat exit: 3\n"
    );
}

#[test]
fn two_providers_serve_eight_clients_at_once() {
    let pool = Pool::new(&[]);
    let _providers = ["a", "b"].map(|name| pool.provide(name, &[]));
    let client = |number: usize| {
        let run = pool.run(&[
            "--provider",
            ["a", "b"][number % 2],
            "--route",
            ROUTES[number / 4],
        ]);
        start(&mut scenario(run, &["exactly_once"]))
    };
    let clients: Vec<_> = (0..8).map(client).collect();
    let busy = |provider: &serde_json::Value| provider["sessions"].as_array().unwrap().len() == 4;
    eventually("each provider has four sessions", || {
        pool.status().iter().all(busy).then_some(())
    });
    std::thread::sleep(std::time::Duration::from_secs(2));
    clients.into_iter().map(passes).for_each(drop);
}

#[test]
fn clara_s_library_can_be_linked_or_preloaded() {
    let pool = Pool::with_provider();
    let folder = pool.home("lib");
    std::fs::create_dir(&folder).unwrap();
    symlink(library(), folder.join("libclara.so")).unwrap();
    let linked = folder.join("linked");
    succeed(
        Command::new("cc")
            .arg(source("remote"))
            .arg("-L")
            .arg(&folder)
            .args(["-lclara", "-o"])
            .arg(&linked),
    );
    assert!(!succeed(Command::new("readelf").arg("--dynamic").arg(&linked)).contains("libOpenCL"));
    for (program, preload) in [(linked, ""), (program("remote"), "libclara.so")] {
        let mut command = Command::new(program);
        command
            .args(["is_a_guest", "libclara.so"])
            .env("LD_LIBRARY_PATH", &folder)
            .env("LD_PRELOAD", preload);
        command
            .env("LDGPU_HOME", pool.home("client"))
            .env("LDGPU_TICKET", &pool.client_ticket);
        succeed(
            command
                .env("AGENT_ADDR", pool.address.ip().to_string())
                .env("AGENT_PORT", pool.address.port().to_string()),
        );
    }
}

#[test]
fn beside_other_drivers_it_does_no_harm_without_a_ticket_or_a_hub() {
    let mut pool = Pool::with_provider();
    let vendors = pool.home("vendors/");
    std::fs::create_dir(&vendors).unwrap();
    std::fs::copy("/etc/OpenCL/vendors/pocl.icd", vendors.join("pocl.icd")).unwrap();
    std::fs::write(vendors.join("ldgpu.icd"), library().to_str().unwrap()).unwrap();
    let platforms = |pool: &Pool, ticket: &str| {
        let mut clinfo = Command::new("clinfo");
        clinfo
            .arg("-l")
            .env("OCL_ICD_VENDORS", &vendors)
            .env("LDGPU_HOME", pool.home("client"));
        succeed(clinfo.env("LDGPU_TICKET", ticket))
            .matches("Platform #")
            .count()
    };
    assert_eq!(platforms(&pool, ""), 1);
    eventually("the pool is listed too", || {
        (platforms(&pool, &pool.client_ticket) == 2).then_some(())
    });
    pool.hub.kill();
    assert_eq!(platforms(&pool, &pool.client_ticket), 1);
}

#[test]
fn it_exports_only_opencl_and_needs_only_the_c_library() {
    let exports = succeed(
        Command::new("nm")
            .args(["--dynamic", "--defined-only", "--just-symbols"])
            .arg(library()),
    );
    assert!(
        exports.lines().all(|name| name.starts_with("cl")),
        "{exports}"
    );
    assert_eq!(exports.lines().count(), 134);
    let dynamic = succeed(Command::new("readelf").arg("--dynamic").arg(library()));
    let basic = |line: &str| {
        ["libc.so", "libm.so", "libgcc_s.so", "ld-linux"]
            .iter()
            .any(|name| line.contains(name))
    };
    assert!(
        dynamic
            .lines()
            .filter(|line| line.contains("NEEDED"))
            .all(basic)
            && dynamic.contains("NODELETE"),
        "{dynamic}"
    );
}
