//! Memory: what new objects hold, the provider's cap, and what transfers and objects cost.

use std::io::Write;
use std::process::Stdio;

use crate::harness::*;
use crate::support::*;

#[test]
fn new_buffers_and_images_read_as_zeros() {
    succeed(&mut scenario(
        Pool::with_provider().run(&[]),
        &["reads_as_zeros"],
    ));
}

#[test]
fn programs_see_the_memory_cap_and_cannot_pass_it() {
    let pool = Pool::new(&[]);
    let _provider = pool.provide("gpu", &["--memory-limit", "8 MiB"]);
    succeed(&mut scenario(pool.run(&[]), &["keeps_to_the_cap"]));
}

#[test]
fn status_shows_the_device_memory_that_a_session_holds() {
    let pool = Pool::with_provider();
    let program = start(&mut scenario(pool.run(&[]), &["holds_memory"]));
    eventually("the hub has the count", || {
        (pool.sessions().first()?["usage"]["device_memory"] == 3 << 20).then_some(())
    });
    assert!(succeed(pool.admin().arg("status")).contains(" 3.0 MiB "));
    passes(program);
}

#[track_caller]
fn is_refused(name: &str, refusal: &str) {
    let pool = Pool::with_provider();
    let output = scenario(pool.run(&[]), &[name]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains(refusal), "{said}");
}

#[test]
fn a_program_over_the_limit_is_refused_and_the_session_goes_on() {
    is_refused("passes_the_program_limit", "over the limit of 268435456");
}

#[test]
fn too_many_commands_behind_a_user_event_are_refused() {
    is_refused(
        "passes_the_limit_behind_a_user_event",
        "limit of 262144 commands",
    );
}

#[test]
#[ignore = "slow: four million objects"]
fn too_many_objects_end_the_session_with_the_limit() {
    is_refused("passes_the_object_limit", "limit of 4194304 objects");
}

/// By how many MiB a scenario raises the peak memory of client, hub and worker, through the relay.
fn growth(name: &str, amount: u64) -> [u64; 3] {
    let pool = Pool::with_provider();
    let (input, mut go) = std::io::pipe().unwrap();
    let mut program = Daemon::start(
        scenario(
            pool.run(&["--route", "relay"]),
            &[name, &amount.to_string()],
        )
        .stdin(Stdio::from(input)),
    );
    program.wait_for("ready");
    let processes = [descendant(program.pid()), pool.hub.pid(), worker(&pool)];
    let mebibytes = |field: &str| {
        processes.map(|process| {
            statistic(
                &std::fs::read_to_string(format!("/proc/{process}/status")).unwrap(),
                field,
            ) >> 10
        })
    };
    // The compiler has set a peak of its own.
    processes
        .iter()
        .for_each(|process| std::fs::write(format!("/proc/{process}/clear_refs"), "5").unwrap());
    let before = mebibytes("VmRSS:");
    go.write_all(b"\n").unwrap();
    while !program.log().contains("moved") {
        assert!(program.is_running());
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let after = mebibytes("VmHWM:");
    drop(go);
    passes(program);
    let growth = [0, 1, 2].map(|position| after[position].saturating_sub(before[position]));
    eprintln!("{name} {amount}: client, hub and worker grew by {growth:?} MiB");
    growth
}

fn moving_adds_little(mebibytes: u64) {
    let [client, hub, worker] = growth("moves_much", mebibytes);
    assert!(client < 128 && hub < 128 && worker < mebibytes + 128);
}

#[test]
fn moving_a_buffer_adds_little_memory() {
    moving_adds_little(256);
}

#[test]
#[ignore = "slow: needs gigabytes"]
fn moving_two_gibibytes_adds_little_memory() {
    moving_adds_little(2048);
}

#[test]
fn released_objects_leave_memory_flat() {
    assert!(
        growth("churns", 60_000)
            .iter()
            .all(|mebibytes| *mebibytes < 8)
    );
}

#[test]
#[ignore = "slow: a million objects"]
fn a_million_released_objects_leave_memory_flat() {
    assert!(
        growth("churns", 1_000_000)
            .iter()
            .all(|mebibytes| *mebibytes < 8)
    );
}

#[test]
fn a_fast_client_is_stopped_by_a_busy_device() {
    let pool = Pool::new(&[]);
    let _provider = pool.provide("gpu", &["--memory-limit", "8MiB", "--grace", "1"]);
    // Two windows of commands; the held commands; the cap and two windows of buffers.
    for bound in ["c900000", "t17000", "b30"] {
        succeed(&mut scenario(pool.run(&[]), &["floods", bound]));
    }
    // With no cap: two checkpoints of 64 MiB, and two windows.
    let _uncapped = pool.provide("free", &["--grace", "1"]);
    succeed(&mut scenario(
        pool.run(&["--provider", "free"]),
        &["floods", "b160"],
    ));
}

#[test]
fn a_transfer_that_must_wait_holds_up_no_other_queue() {
    let mut pool = Pool::new(&[]);
    // One of PoCL's threads runs the endless kernel.
    pool.provider = Some(Daemon::provider(
        pool.provider_command("gpu")
            .env("POCL_MAX_PTHREAD_COUNT", "2"),
    ));
    succeed(&mut scenario(pool.run(&[]), &["queues_are_independent"]));
}
