//! Bad input on the ports of the test's own hub and provider.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Instant;

use ldgpu_link::control::Control;
use ldgpu_link::keys::{ProviderId, Secret, Token};
use ldgpu_link::message::{self, NewTicket, REQUEST_LIMIT, Request, Terms};
use ldgpu_link::preamble::{GREETING, Preamble, Progress, Reply};
use ldgpu_link::ticket::Role;
use ldgpu_link::{DialError, Refusal, RouteChoice};
use ldgpu_service::LOBBY_LIMIT;

use crate::rig::*;

fn reply(mut socket: TcpStream) -> Reply {
    let mut bytes = Vec::new();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.read_to_end(&mut bytes).unwrap();
    match Reply::decode(&bytes).unwrap() {
        Progress::Done(reply) => reply,
        Progress::Needs(_) => panic!("{bytes:?} is not a whole reply"),
    }
}

fn send(address: SocketAddr, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.write_all(bytes).unwrap();
    socket
}

#[test]
fn idle_connections_and_garbage_stall_neither_hub_nor_provider() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let direct = rig.status()[0].addresses[0].to_string().parse().unwrap();
    for (address, route) in [
        (rig.address, RouteChoice::Relay),
        (direct, RouteChoice::Direct),
    ] {
        let pool = rig.client(route.name(), route);
        let mut idle: Vec<_> = (0..LOBBY_LIMIT + 10).map(|_| send(address, b"")).collect();
        Talk::echo(&open(&pool));
        let Reply::Busy(reason) = reply(idle.swap_remove(0)) else {
            panic!("the longest waiter was not turned away");
        };
        assert!(reason.contains("authenticated"), "{reason}");
        let foreign = Reply::Busy("it does not speak ldgpu's protocol".into());
        assert_eq!(reply(send(address, b"GET / HTTP/1.1\r\n\r\n")), foreign);
        let mut newer = Preamble::Control.encode();
        newer[GREETING - 1] = 99;
        assert!(matches!(reply(send(address, &newer)), Reply::Busy(why) if why.contains("99")));
        let guess = Preamble::Session(offers(&pool)[0].provider_id, Token::default());
        let unknown = Reply::Gone("provider gpu does not know the session".into());
        assert_eq!(reply(send(address, &guess.encode())), unknown);
    }
}

#[test]
fn an_oversized_request_is_refused_by_its_header() {
    let rig = Rig::new();
    let deadline = Instant::now() + PATIENCE;
    let mut control = Control::connect(&rig.ticket("ada", Role::Client, None), deadline).unwrap();
    let Err(Refusal::HubFailed(why)) = control.exchange(&[0xff; 4], deadline).unwrap() else {
        panic!("it was not refused");
    };
    assert!(
        why.ends_with(&format!("over the limit of {REQUEST_LIMIT}")),
        "{why}"
    );
}

#[test]
fn a_session_cannot_hold_relays_without_limit() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let dialer = open(&rig.client("ada", RouteChoice::Relay));
    let _held: Vec<_> = (0..64).map(|_| Talk::echo(&dialer)).collect();
    assert!(
        matches!(dialer.dial(), Err(DialError::Unreachable(why)) if why.contains("limit of 64"))
    );
}

#[test]
fn every_mutated_request_gets_an_answer() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let key = Secret::generate().unwrap().public_key().unwrap();
    let provider_id = ProviderId::default();
    let terms = Terms {
        token: Token::default(),
        platform: 9,
        client_key: key,
        exclusive: true,
        wait: false,
    };
    let requests = [
        Request::Offers {
            api: Some("echo".into()),
            exclusive: true,
            choosing: true,
        },
        Request::Open {
            provider: "gpu".into(),
            provider_id,
            terms,
        },
        Request::AddTicket(NewTicket {
            name: "x".into(),
            role: Role::Client,
            key,
            lifetime: Some(u64::MAX),
        }),
        Request::Revoke("x".into()),
        Request::End("0a1b2c3d".into()),
    ];
    let mut state = 0x9e37_79b9_u32;
    let mut random = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        state.to_be_bytes()
    };
    let deadline = || Instant::now() + PATIENCE;
    let mut control = None;
    for request in requests.iter().cycle().take(500) {
        let mut frame = message::encode(request).unwrap();
        let [place, value, ..] = random();
        let place = 4 + usize::from(place) % (frame.len() - 4);
        frame[place] = value;
        let open =
            control.get_or_insert_with(|| Control::connect(&rig.admin(), deadline()).unwrap());
        if let Err(Refusal::HubFailed(_)) = open.exchange(&frame, deadline()).unwrap() {
            control = None;
        }
    }
    Talk::echo(&open(&rig.client("ada", RouteChoice::Relay)));
}

#[test]
fn names_stay_text_in_metrics() {
    let rig = Rig::new();
    let mut config = rig.config("a\"} 7\\");
    config.platforms[0].platform.devices[0].name = "x\nldgpu_providers 9".into();
    let _provider = Running::start(config).unwrap();
    let metrics = rig.get("/metrics");
    let line = r#"ldgpu_devices{device="x\nldgpu_providers 9",provider="a\"} 7\\"} 1"#;
    assert!(metrics.lines().any(|found| found == line), "{metrics}");
    assert!(
        metrics.lines().any(|found| found == "ldgpu_providers 1"),
        "{metrics}"
    );
    assert_eq!(rig.get("/health"), "ok\n");
}
