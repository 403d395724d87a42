//! One round trip for each point where the program really waits. These are counts, not timings.

use crate::harness::*;
use crate::proxy::Proxy;
use crate::support::*;

/// The round trips and the bytes sent for `count` iterations of a case.
fn cost(pool: &Pool, options: &[&str], case: &str, count: u64) -> [u64; 2] {
    let output = pool
        .run(&[&["--stats"], options].concat())
        .arg(program("trips"))
        .args([case, &count.to_string()])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{report}");
    ["round trips", "sent"].map(|name| statistic(&report, name))
}

#[test]
fn each_small_case_takes_one_round_trip_an_iteration() {
    let pool = Pool::with_provider();
    // The context, the build and the last read.
    let [fixed, _] = cost(&pool, &[], "launch_wait", 0);
    assert_eq!(fixed, 3);
    let cases = [
        "launch_wait",
        "launch_read",
        "solver_step",
        "temporaries",
        "timed_event",
        "changing_size",
        "fresh_kernel",
    ];
    for (case, route) in cases.into_iter().zip(ROUTES.into_iter().cycle()) {
        let count = if case == "changing_size" { 6 } else { 40 };
        assert_eq!(
            cost(&pool, &["--route", route], case, count)[0],
            fixed + count,
            "{case}"
        );
    }
    let [trips, sent] = cost(&pool, &[], "launch_burst", 5);
    assert_eq!(trips, fixed + 5);
    assert!(sent < 5000 * 64, "{sent} bytes for 5,000 launches");
}

#[test]
fn finishing_behind_a_reported_command_sends_nothing_more() {
    let pool = Pool::with_provider();
    let [waited, finished] =
        ["timed_event", "finished_event"].map(|case| cost(&pool, &[], case, 1000));
    assert_eq!(finished[0], waited[0]);
    // A message of its own would take at least 12 bytes each time.
    assert!(
        finished[1] < waited[1] + 6000,
        "{finished:?} against {waited:?}"
    );
}

#[test]
fn commands_follow_large_writes_without_a_round_trip() {
    let (proxy, _pool, run) = Proxy::in_pool("direct", &[]);
    let mut program = start(&mut scenario(run, &["sends_ahead"]));
    proxy.silence(true);
    program.close_input();
    program.wait_for("queued");
    proxy.silence(false);
    passes(program);
}

#[test]
fn sparse_data_is_compressed_both_ways_on_a_slow_link() {
    for (route, kibibytes) in ROUTES.into_iter().zip(["256", "4096"]) {
        let (proxy, _pool, run) = Proxy::in_pool(route, &[]);
        proxy.slow_down();
        let output = scenario(run, &["echoes_sparse", kibibytes])
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{report}");
        for direction in ["sent", "received"] {
            assert!(statistic(&report, direction) < 16 << 20, "{report}");
        }
    }
}

#[test]
fn strict_waits_for_every_call() {
    let pool = Pool::with_provider();
    let [few, many] = [1, 11].map(|count| cost(&pool, &["--strict"], "launch_wait", count)[0]);
    // Three arguments, the launch, and the wait with its own answer.
    assert_eq!(many - few, 10 * 6);
}

#[test]
fn clbench_completes_on_both_routes_and_says_which() {
    let pool = Pool::with_provider();
    for route in ROUTES {
        let output = pool
            .run(&["--route", route, "--stats"])
            .arg(program("clbench"))
            .args(["-s", "0.01", "-m", "3"])
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{report}");
        assert_eq!(String::from_utf8_lossy(&output.stdout).lines().count(), 9);
        assert!(
            report.contains(&format!("route        {route}")) && report.contains("clFinish"),
            "{report}"
        );
        assert!(statistic(&report, "received") > 12 * (3 << 20));
    }
}

#[test]
fn a_trace_holds_calls_waits_and_device_time() {
    let pool = Pool::with_provider();
    let file = pool.home("trace.json");
    succeed(
        pool.run(&["--trace", file.to_str().unwrap()])
            .arg(program("trips"))
            .args(["solver_step", "3"]),
    );
    let events: Vec<serde_json::Value> =
        serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let count = |name: &str| {
        events
            .iter()
            .filter(|event| event["name"] == name && event["dur"].as_f64() >= Some(0.0))
            .count()
    };
    assert_eq!(
        [
            "clEnqueueNDRangeKernel",
            "add",
            "upload",
            "download",
            "wait"
        ]
        .map(count),
        [24, 24, 3, 4, 6]
    );
    let of = |category: &'static str| events.iter().filter(move |event| event["cat"] == category);
    assert_eq!(of("kernel").count(), 24);
    let sizes: Vec<_> = of("upload")
        .map(|event| event["args"]["bytes"].as_u64())
        .collect();
    assert_eq!(sizes, [Some(4096); 3]);
    assert_eq!(events.iter().filter(|event| event["ph"] == "M").count(), 1);
}
