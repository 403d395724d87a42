//! Which platform comes first, and who waits for whom.

use std::thread;

use ldgpu_link::message::Request;
use ldgpu_link::{Pool, PoolError, Refusal, RouteChoice};

use crate::rig::*;

fn refusal(pool: &Pool) -> Refusal {
    let offer = offers(pool).remove(0);
    match pool.open(&offer) {
        Err(PoolError::Refused(refusal)) => {
            assert_eq!(offer.obstacle.as_ref(), Some(&refusal));
            refusal
        }
        other => panic!("{other:?}"),
    }
}

fn wait_until_queued(rig: &Rig, count: usize) {
    eventually("they queue", || {
        (rig.status()[0].queued == count).then_some(())
    });
}

#[test]
fn the_least_loaded_comes_first_and_a_gpu_wins_a_tie() {
    let rig = Rig::new();
    let mut cpu = rig.config("a-cpu");
    cpu.platforms[0].platform.devices[0].kind = "CPU".into();
    let _providers = [
        Running::start(cpu).unwrap(),
        rig.provide("b"),
        rig.provide("c"),
    ];
    let pool = rig.client("ada", RouteChoice::Auto);
    for expected in ["b", "c", "a-cpu", "b"] {
        let best = offers(&pool).remove(0);
        assert_eq!(best.provider, expected);
        pool.open(&best).unwrap();
    }
}

#[test]
fn programs_that_start_together_spread_out() {
    let rig = Rig::new();
    let _providers = [rig.provide("a"), rig.provide("b")];
    let pools = ["ada", "bob"].map(|name| rig.client(name, RouteChoice::Auto));
    assert_eq!(
        pools.each_ref().map(|pool| offers(pool).remove(0).provider),
        ["a", "b"]
    );
}

#[test]
fn the_session_cap_refuses_or_queues() {
    let rig = Rig::new();
    let mut config = rig.config("gpu");
    config.session_limit = 1;
    let _provider = Running::start(config).unwrap();
    let mut pool = rig.client("ada", RouteChoice::Auto);
    let first = open(&pool);
    assert_eq!(refusal(&pool), Refusal::Full("gpu".into(), 1));
    pool.wait = true;
    let second = thread::spawn(move || Talk::echo(&open(&pool)));
    wait_until_queued(&rig, 1);
    leave(&first);
    second.join().unwrap().check(10);
}

#[test]
fn an_exclusive_session_waits_its_turn_and_is_not_overtaken() {
    let mut rig = Rig::new();
    let _provider = rig.provide("gpu");
    let sharing = rig.client("ada", RouteChoice::Auto);
    let mut alone = rig.client("bob", RouteChoice::Auto);
    alone.exclusive = true;
    let first = open(&sharing);
    Talk::echo(&first);
    assert_eq!(refusal(&alone), Refusal::InUse("gpu".into()));
    alone.wait = true;
    let second = thread::spawn(move || open(&alone));
    wait_until_queued(&rig, 1);
    rig.stop_hub();
    rig.start_hub();
    eventually("the provider returns", || rig.status().pop());
    wait_until_queued(&rig, 1);
    assert_eq!(refusal(&sharing), Refusal::InUse("gpu".into()));
    leave(&first);
    let second = second.join().unwrap();
    assert_eq!(refusal(&sharing), Refusal::InUse("gpu".into()));
    leave(&second);
    Talk::echo(&open(&sharing));
}

#[test]
fn an_exclusive_hub_gives_each_session_its_own_platform() {
    let rig = Rig::with_mode(true);
    let _providers = [rig.provide("a"), rig.provide("b")];
    let pool = rig.client("ada", RouteChoice::Auto);
    let _sessions = [open(&pool), open(&pool)];
    assert!(
        rig.status()
            .iter()
            .all(|provider| provider.sessions.len() == 1)
    );
    assert!(matches!(refusal(&pool), Refusal::InUse(_)));
}

#[test]
fn a_drained_provider_stays_drained_until_an_admin_says_otherwise() {
    let mut rig = Rig::new();
    let _provider = rig.provide("gpu");
    let pool = rig.client("ada", RouteChoice::Auto);
    let (offer, mut talk) = (offers(&pool).remove(0), Talk::echo(&open(&pool)));
    rig.ask(&Request::Drain("gpu".into(), true)).unwrap();
    assert!(matches!(
        pool.open(&offer),
        Err(PoolError::Refused(Refusal::Draining(_)))
    ));
    rig.stop_hub();
    rig.start_hub();
    assert!(eventually("the provider returns", || rig.status().pop()).draining);
    talk.check(10);
    rig.ask(&Request::Drain("gpu".into(), false)).unwrap();
    Talk::echo(&open(&pool));
}
