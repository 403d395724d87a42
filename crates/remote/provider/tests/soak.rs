//! Crowds and long runs. These count the process's own descriptors, so they take turns.

#![allow(clippy::unwrap_used, reason = "a failure here is the test's")]

#[allow(dead_code, reason = "the pool tests use the rest")]
#[path = "pool/rig.rs"]
mod rig;

use std::sync::Mutex;
use std::{fs, thread};

use ldgpu_link::{Pool, RouteChoice, lock};

use rig::*;

static TURN: Mutex<()> = Mutex::new(());

#[test]
fn a_hundred_sessions_leave_nothing() {
    sessions_leave_nothing(100);
}

#[test]
#[ignore = "slow: starts 10,000 workers"]
fn ten_thousand_sessions_leave_nothing() {
    sessions_leave_nothing(10_000);
}

#[test]
fn a_hub_holds_ten_providers_and_fifty_clients() {
    hold(10, 50);
}

#[test]
#[ignore = "slow: keeps 1,100 workers at once"]
fn a_hub_holds_a_hundred_providers_and_a_thousand_clients() {
    hold(100, 1000);
}

fn sessions_leave_nothing(count: usize) {
    let _turn = lock(&TURN);
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let tickets = ROUTES.map(|route| (rig.client(route.name(), route).ticket().clone(), route));
    let run = |sessions: usize| {
        for (ticket, route) in tickets.iter().cycle().take(sessions) {
            let mut pool = Pool::new(ticket.clone());
            pool.route = *route;
            let dialer = open(&pool);
            let _held = Talk::echo(&dialer);
            leave(&dialer);
        }
    };
    run(4);
    let before = holdings(&rig);
    run(count);
    eventually("everything is released", || {
        let [descriptors, children, rooms] = holdings(&rig);
        // The hub keeps a few empty pipes, and one spare worker waits.
        (descriptors <= before[0] + 6 && (children, rooms) == (1, 1)).then_some(())
    });
}

/// How many descriptors, child processes and workers' folders there are.
fn holdings(rig: &Rig) -> [usize; 3] {
    let own = format!("PPid:\t{}\n", std::process::id());
    let is_child = |process: &fs::DirEntry| {
        fs::read_to_string(process.path().join("status")).is_ok_and(|status| status.contains(&own))
    };
    let providers = fs::read_dir(rig.folder.path().join("cache/workers"))
        .unwrap()
        .flatten();
    let rooms = providers.flat_map(|provider| fs::read_dir(provider.path()).unwrap().flatten());
    [
        fs::read_dir("/proc/self/fd").unwrap().count(),
        fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter(is_child)
            .count(),
        rooms.filter(|room| room.path().is_dir()).count(),
    ]
}

fn hold(providers: usize, clients: usize) {
    let _turn = lock(&TURN);
    let rig = Rig::new();
    let _providers: Vec<_> = (0..providers)
        .map(|n| rig.provide(&format!("gpu{n}")))
        .collect();
    let ticket = rig.client("crowd", RouteChoice::Relay).ticket().clone();
    let join = |_| {
        let mut pool = Pool::new(ticket.clone());
        pool.route = RouteChoice::Relay;
        Talk::echo(&open(&pool))
    };
    let talks: Vec<Vec<_>> = thread::scope(|scope| {
        let threads = [(); 5].map(|()| scope.spawn(|| (0..clients / 5).map(join).collect()));
        threads.map(|thread| thread.join().unwrap()).into()
    });
    let status = rig.status();
    assert_eq!((status.len(), rig.session_count()), (providers, clients));
    assert!(status.iter().all(|provider| !provider.sessions.is_empty()));
    for mut talk in talks.into_iter().flatten() {
        talk.check(10_000);
    }
}
