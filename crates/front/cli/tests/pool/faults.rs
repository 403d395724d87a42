//! What an OpenCL program sees when a part of its pool is stopped or killed.

use std::path::Path;

use crate::harness::*;
use crate::support::*;

fn on_both_routes(pool: &Pool) -> [Daemon; 2] {
    ["direct", "relay"].map(|route| hold(&mut pool.run(&["--route", route])))
}

#[test]
fn killing_and_restarting_the_hub_ends_no_session() {
    let mut pool = Pool::with_provider();
    let [direct, relayed] = on_both_routes(&pool);
    pool.hub.kill();
    finishes(direct);
    pool.restart_hub();
    finishes(relayed);
}

#[test]
fn a_provider_that_is_killed_takes_its_workers_along_and_is_known_to_be_gone() {
    let mut pool = Pool::with_provider();
    let programs = on_both_routes(&pool);
    let sessions = pool.sessions();
    pool.provider.take();
    for program in programs {
        is_lost(program, "provider gpu has stopped");
    }
    for session in sessions {
        let worker = Path::new("/proc")
            .join(session["pid"].to_string())
            .join("exe");
        eventually("the worker dies", || (!worker.exists()).then_some(()));
    }
}

#[test]
fn on_sigterm_a_provider_lets_its_sessions_finish_and_a_second_one_ends_them() {
    let pool = Pool::new(&[]);
    let mut provider = pool.provide("gpu", &[]);
    let [first, second] = on_both_routes(&pool);
    provider.signal(Signal::TERM);
    provider.wait_for("stopping once");
    eventually("the hub hears", || {
        (pool.status()[0]["draining"] == true).then_some(())
    });
    crate::errors::fails(pool.run(&[]).arg("true"), 2, "no devices");
    finishes(first);
    assert!(provider.is_running());
    provider.signal(Signal::TERM);
    assert!(provider.wait().success());
    is_lost(second, "provider gpu was stopped");
}

#[test]
fn revoking_a_ticket_stops_its_programs() {
    let pool = Pool::with_provider();
    let programs = on_both_routes(&pool);
    succeed(pool.admin().args(["ticket", "revoke", "client"]));
    eventually("the sessions end", || {
        pool.sessions().is_empty().then_some(())
    });
    for program in programs {
        is_lost(program, "ticket client was revoked");
    }
}
