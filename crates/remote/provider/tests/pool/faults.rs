//! What clients see when a worker, a provider or the hub goes away.

use ldgpu_link::{DialError, PoolError, Refusal, RouteChoice};

use crate::rig::*;

#[test]
fn a_crash_is_named_and_harms_no_other_session() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    for route in ROUTES {
        let pool = rig.client(route.name(), route);
        let (victim, mut bystander) = (open(&pool), Talk::echo(&open(&pool)));
        Talk::start(&victim, "crash").closed();
        assert_eq!(
            why_gone(&victim),
            "the worker on provider gpu crashed (signal: 6 (SIGABRT))"
        );
        let failure = open(&pool);
        Talk::start(&failure, "fail").closed();
        assert!(why_gone(&failure).ends_with("failed (exit status: 2): no driver"));
        bystander.check(1000);
    }
}

#[test]
fn restarting_the_hub_ends_no_session() {
    let mut rig = Rig::new();
    let _provider = rig.provide("gpu");
    let [direct, relayed] = ROUTES.map(|route| open(&rig.client(route.name(), route)));
    let workers = [&direct, &relayed].map(|dialer| shell(dialer, "echo $PPID"));
    let (mut unaware, cut) = (Talk::echo(&direct), Talk::echo(&relayed));
    rig.stop_hub();
    cut.closed();
    unaware.check(1000);
    Talk::echo(&direct);
    assert!(matches!(relayed.dial(), Err(DialError::Unreachable(_))));
    rig.start_hub();
    assert_eq!(
        [&direct, &relayed].map(|dialer| shell(dialer, "echo $PPID")),
        workers
    );
    unaware.check(1000);
    let mut owners: Vec<_> = rig
        .status()
        .remove(0)
        .sessions
        .into_iter()
        .map(|s| s.owner)
        .collect();
    owners.sort();
    assert_eq!(owners, ["direct", "relay"]);
}

#[test]
fn a_session_that_ended_while_the_hub_was_down_is_explained_after() {
    let mut rig = Rig::new();
    let provider = rig.provide("gpu");
    let dialer = open(&rig.client("ada", RouteChoice::Relay));
    let worker = shell(&dialer, "echo $PPID").trim().parse().unwrap();
    rig.stop_hub();
    let worker = rustix::process::Pid::from_raw(worker).unwrap();
    rustix::process::kill_process(worker, rustix::process::Signal::KILL).unwrap();
    eventually("the provider notices", || {
        (rustix::process::test_kill_process(worker).is_err()).then_some(())
    });
    rig.start_hub();
    assert!(why_gone(&dialer).contains("was killed"));
    drop(provider);
}

#[test]
fn a_stopped_provider_is_known_to_be_gone_on_both_routes() {
    let rig = Rig::new();
    let provider = rig.provide("gpu");
    let dialers = ROUTES.map(|route| open(&rig.client(route.name(), route)));
    let talks = dialers.each_ref().map(Talk::echo);
    drop(provider);
    talks.into_iter().for_each(Talk::closed);
    for dialer in dialers {
        assert_eq!(why_gone(&dialer), "provider gpu was stopped");
    }
}

#[test]
fn a_draining_provider_finishes_its_sessions_and_takes_no_more() {
    let rig = Rig::new();
    let provider = rig.provide("gpu");
    let pool = rig.client("ada", RouteChoice::Relay);
    let (offer, dialer) = (offers(&pool).remove(0), open(&pool));
    assert_eq!(provider.stopper.drain(), 1);
    assert!(matches!(
        pool.open(&offer),
        Err(PoolError::Refused(Refusal::Draining(_)))
    ));
    assert!(offers(&pool).is_empty());
    Talk::echo(&dialer);
    leave(&dialer);
    provider.outcome().unwrap();
    assert_eq!(
        rig.folder
            .path()
            .join("cache/workers")
            .read_dir()
            .unwrap()
            .count(),
        0
    );
}
