//! Sessions under cut links, dead workers and stopped clients.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::*;
use crate::proxy::Proxy;
use crate::support::*;

fn survives_resets(name: &str, route: &str, cuts: usize) {
    let (proxy, _pool, run) = Proxy::in_pool(route, &[]);
    let mut program = start(&mut scenario(run, &[name]));
    proxy.cut(cuts);
    while proxy.cuts_left() > 0 {
        let left = proxy.cuts_left();
        eventually("the next reset", || {
            (proxy.cuts_left() < left || !program.is_running()).then_some(())
        });
        assert!(program.is_running());
    }
    let output = passes(program);
    assert!(
        statistic(&output, "connections") > cuts as u64 / 3,
        "{output}"
    );
    assert!(!output.contains("ldgpu: lost"), "{output}");
}

#[test]
fn every_command_runs_once_across_resets() {
    ROUTES
        .into_iter()
        .for_each(|route| survives_resets("exactly_once", route, 60));
}

#[test]
#[ignore = "slow: a thousand resets on each route"]
fn every_command_runs_once_across_a_thousand_resets() {
    ROUTES
        .into_iter()
        .for_each(|route| survives_resets("exactly_once", route, 1000));
}

#[test]
fn large_transfers_arrive_whole_across_resets() {
    for route in ROUTES {
        survives_resets("echoes_much", route, 150);
    }
}

#[test]
fn commands_keep_their_order_around_large_transfers() {
    survives_resets("keeps_order", "direct", 0);
    survives_resets("keeps_order", "relay", 60);
}

#[test]
fn a_reset_while_a_program_starts_is_only_a_pause() {
    let (proxy, pool, _) = Proxy::in_pool("relay", &[]);
    for bytes in [0, 1500, 3000, 6000, 9000, 12_000, 15_000] {
        proxy.cut_after(bytes);
        let mut run = pool.run(&["--route", "relay"]);
        run.env("LDGPU_HUB", proxy.address());
        succeed(&mut scenario(run, &["exactly_once", "1"]));
        assert_eq!(proxy.cuts_left(), 0);
    }
}

#[test]
fn a_callback_hears_of_a_lost_worker_although_nothing_waits() {
    let pool = Pool::with_provider();
    let program = start(&mut scenario(
        pool.run(&[]),
        &["loses_its_worker_unawaited"],
    ));
    signal(worker(&pool), Signal::KILL);
    assert!(!passes(program).contains("has not answered"));
}

#[test]
fn a_worker_goes_at_once_although_its_client_exits_with_bytes_on_the_way() {
    for route in ROUTES {
        let (proxy, pool, run) = Proxy::in_pool(route, &["--grace", "1h"]);
        proxy.slow_down();
        succeed(&mut scenario(run, &["exits_in_a_hurry"]));
        eventually("the session has ended", || {
            pool.sessions().is_empty().then_some(())
        });
    }
}

#[test]
fn every_waiter_wakes_when_the_worker_is_killed() {
    let pool = Pool::with_provider();
    for route in ROUTES {
        eventually("no session is left", || {
            pool.sessions().is_empty().then_some(())
        });
        let program = start(&mut scenario(
            pool.run(&["--route", route]),
            &["loses_its_worker"],
        ));
        signal(worker(&pool), Signal::KILL);
        let output = passes(program);
        assert!(
            output.contains("lost the session on gpu") && !output.contains("has not answered"),
            "{output}"
        );
    }
}

#[test]
fn silence_gets_a_notice_and_then_errors() {
    let (proxy, _pool, run) = Proxy::in_pool("direct", &["--grace", "7"]);
    let program = start(&mut scenario(run, &["loses_its_worker"]));
    proxy.silence(true);
    let output = passes(program);
    assert!(
        output.contains("gpu has not answered for 5 seconds")
            && output.contains("it has not answered for 7 seconds"),
        "{output}"
    );
}

#[test]
fn silence_that_ends_is_only_a_pause() {
    let (proxy, _pool, run) = Proxy::in_pool("relay", &[]);
    let mut program = start(&mut scenario(run, &["exactly_once"]));
    proxy.silence(true);
    program.wait_for("still trying");
    proxy.silence(false);
    program.wait_for("answers again");
    passes(program);
}

#[test]
fn a_kernel_that_crashes_is_an_error_and_harms_no_other_session() {
    let pool = Pool::with_provider();
    let bystander = start(&mut scenario(pool.run(&[]), &["holds"]));
    succeed(&mut scenario(pool.run(&[]), &["faults"]));
    passes(bystander);
}

/// Both last several times the grace period.
fn outlasts_the_grace_period(seconds: u64) {
    let mut pool = Pool::new(&[]);
    pool.provider = Some(pool.provide("gpu", &["--grace", "4"]));
    let stopped = ROUTES.map(|route| {
        start(&mut scenario(
            pool.run(&["--route", route]),
            &["exactly_once"],
        ))
    });
    stopped
        .iter()
        .for_each(|program| signal(descendant(program.pid()), Signal::STOP));
    succeed(&mut scenario(
        pool.run(&[]),
        &["runs_long", &seconds.to_string()],
    ));
    stopped
        .iter()
        .for_each(|program| signal(descendant(program.pid()), Signal::CONT));
    sleep(Duration::from_millis(1500));
    for program in stopped {
        assert!(!passes(program).contains("ldgpu:"));
    }
}

#[test]
fn a_long_kernel_and_a_stopped_client_lose_nothing() {
    outlasts_the_grace_period(8);
}

#[test]
#[ignore = "slow: lasts for minutes"]
fn minutes_of_either_lose_nothing() {
    outlasts_the_grace_period(150);
}

#[test]
fn a_worker_goes_at_once_when_its_client_exits_and_after_the_grace_period_when_it_is_killed() {
    for (grace, killed) in [("1h", false), ("2", true)] {
        let mut pool = Pool::new(&[]);
        pool.provider = Some(pool.provide("gpu", &["--grace", grace]));
        let program = start(&mut scenario(pool.run(&[]), &["holds"]));
        let process = format!("/proc/{}", worker(&pool));
        if killed {
            signal(descendant(program.pid()), Signal::KILL);
        } else {
            passes(program);
        }
        eventually("the worker has gone", || {
            (!Path::new(&process).exists()).then_some(())
        });
        let reason = pool.provider.as_mut().unwrap().wait_for("a session ended");
        assert_eq!(reason.contains("away for the grace period of 2s"), killed);
    }
}
