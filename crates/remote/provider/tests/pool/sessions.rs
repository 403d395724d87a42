//! Opening sessions and reaching their workers.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::thread;

use ldgpu_link::message::Request;
use ldgpu_link::{PoolError, Refusal, Route, RouteChoice};
use ldgpu_provider::{Direct, Error};

use crate::rig::*;

#[test]
fn both_routes_carry_bytes_unchanged_and_are_measured() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    for (choice, route) in [
        (RouteChoice::Auto, Route::Direct),
        (RouteChoice::Direct, Route::Direct),
        (RouteChoice::Relay, Route::Relay),
    ] {
        let dialer = open(&rig.client(choice.name(), choice));
        let mut talks = [(); 3].map(|()| Talk::echo(&dialer));
        for talk in &mut talks {
            assert_eq!(talk.route, route);
            talk.check(1 << 20);
        }
        let session = eventually("the traffic shows", || {
            let session = rig.status().remove(0).sessions.remove(0);
            (session.usage.uploaded.min(session.usage.downloaded) >= 3 << 20).then_some(session)
        });
        assert_eq!((session.id, session.route), (dialer.session(), Some(route)));
        assert_eq!(session.owner, choice.name());
        assert!(session.usage.uploaded < 4 << 20 && session.usage.memory > 1 << 20);
        assert!(session.usage.round_trip_us > Some(0));
        leave(&dialer);
        eventually("the hub hears", || (rig.session_count() == 0).then_some(()));
    }
}

#[test]
fn the_relay_takes_over_where_the_direct_route_is_missing_or_silent() {
    let rig = Rig::new();
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let advertise = Some(silent.local_addr().unwrap().into());
    let listen = Some("127.0.0.1:0".parse().unwrap());
    for (name, direct) in [
        ("closed", None),
        ("silent", Some(Direct { listen, advertise })),
    ] {
        let mut config = rig.config(name);
        config.direct = direct;
        let _provider = Running::start(config).unwrap();
        let pool = rig.client(&format!("for {name}"), RouteChoice::Auto);
        let offer = offers(&pool)
            .into_iter()
            .find(|offer| offer.provider == name);
        assert_eq!(
            Talk::echo(&pool.open(&offer.unwrap()).unwrap()).route,
            Route::Relay
        );
    }
}

#[test]
fn a_spare_is_waiting_and_each_session_has_its_own_worker() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let pool = rig.client("ada", RouteChoice::Auto);
    let rooms = || {
        let mut providers = rig.folder.path().join("cache/workers").read_dir().unwrap();
        let rooms = providers
            .next()
            .unwrap()
            .unwrap()
            .path()
            .read_dir()
            .unwrap();
        Vec::from_iter(
            rooms
                .map(|room| room.unwrap().path())
                .filter(|room| room.is_dir()),
        )
    };
    let [spare] = rooms().try_into().unwrap();
    let (first, second) = (open(&pool), open(&pool));
    assert!(Path::new(&shell(&first, "echo $HOME")).starts_with(spare));
    assert_ne!(shell(&first, "echo $PPID"), shell(&second, "echo $PPID"));
    eventually("a new spare starts", || (rooms().len() == 3).then_some(()));
}

#[test]
fn many_clients_share_two_providers() {
    let rig = Rig::new();
    let _providers = [rig.provide("a"), rig.provide("b")];
    thread::scope(|scope| {
        for n in 0..8 {
            let pool = rig.client(&n.to_string(), ROUTES[n % 2]);
            scope.spawn(move || Talk::echo(&open(&pool)).check(300_000 + n));
        }
    });
    let counts: Vec<_> = rig.status().iter().map(|p| p.sessions.len()).collect();
    assert!(
        counts.iter().sum::<usize>() == 8 && !counts.contains(&0),
        "{counts:?}"
    );
}

#[test]
fn an_admin_ends_a_session_and_whatever_it_started() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let dialer = open(&rig.client("ada", RouteChoice::Relay));
    let talk = Talk::echo(&dialer);
    let child = shell(&dialer, "sleep 100 >/dev/null 2>&1 & echo $!");
    rig.ask(&Request::End(dialer.session())).unwrap();
    talk.closed();
    assert_eq!(why_gone(&dialer), "admin (hub) ended the session");
    let program = Path::new("/proc").join(child.trim()).join("exe");
    eventually("the child dies", || (!program.exists()).then_some(()));
}

#[test]
fn a_name_is_held_by_one_provider() {
    let rig = Rig::new();
    let config = rig.config("gpu");
    let first = Running::start(config.clone()).unwrap();
    let refused = Running::start(config.clone()).err();
    assert!(matches!(
        refused,
        Some(Error::Pool(PoolError::Refused(Refusal::ProviderExists(_))))
    ));
    drop(first);
    Running::start(config).unwrap();
}
