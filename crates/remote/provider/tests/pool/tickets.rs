//! Roles, revocation and expiry.

use ldgpu_hub::Store;
use ldgpu_link::keys::{ProviderId, Secret, Token};
use ldgpu_link::message::{NewTicket, Request, Terms};
use ldgpu_link::ticket::{Role, Ticket};
use ldgpu_link::{Pool, PoolError, Refusal, RouteChoice};
use ldgpu_provider::Error;

use crate::rig::*;

fn refusal(ticket: &Ticket, request: &Request) -> Option<Refusal> {
    match ask(ticket, request) {
        Ok(_) => None,
        Err(PoolError::Refused(refusal)) => Some(refusal),
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn each_role_may_do_only_its_own_part() {
    let rig = Rig::new();
    let key = Secret::generate().unwrap().public_key().unwrap();
    let terms = Terms {
        token: Token::default(),
        platform: 0,
        client_key: key,
        exclusive: false,
        wait: false,
    };
    let for_clients = [
        Request::Offers {
            api: None,
            exclusive: false,
            choosing: false,
        },
        Request::Open {
            provider: "x".into(),
            provider_id: ProviderId::default(),
            terms,
        },
        Request::Status,
    ];
    let for_admins = [
        Request::AddTicket(NewTicket {
            name: "x".into(),
            role: Role::Admin,
            key,
            lifetime: None,
        }),
        Request::Tickets,
        Request::Revoke("nobody".into()),
        Request::Drain("x".into(), true),
        Request::End("x".into()),
    ];
    for role in Role::ALL {
        // What a ticket says of itself counts for nothing.
        let ticket = Ticket {
            role: Role::Admin,
            ..rig.ticket(role.name(), role, None)
        };
        let barred = |request| matches!(refusal(&ticket, request), Some(Refusal::WrongRole { .. }));
        assert!(
            for_clients
                .iter()
                .all(|request| barred(request) == (role == Role::Provider))
        );
        assert!(
            for_admins
                .iter()
                .all(|request| barred(request) == (role != Role::Admin))
        );
        let mut config = rig.config(&format!("as {role}"));
        config.ticket = ticket.clone();
        assert_eq!(Running::start(config).is_ok(), role == Role::Provider);
    }
    let stranger = Ticket {
        secret: Secret::generate().unwrap(),
        ..rig.admin()
    };
    assert_eq!(
        refusal(&stranger, &Request::Identify),
        Some(Refusal::UnknownTicket)
    );
}

#[test]
fn revoking_ends_that_tickets_sessions_and_no_others() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let mut bystander = Talk::echo(&open(&rig.client("bob", RouteChoice::Relay)));
    for route in ROUTES {
        let pool = rig.client("ada", route);
        let dialer = open(&pool);
        let talk = Talk::echo(&dialer);
        let offer = offers(&pool).remove(0);
        rig.ask(&Request::Revoke("ada".into())).unwrap();
        assert!(matches!(
            pool.open(&offer),
            Err(PoolError::Refused(Refusal::Revoked(_)))
        ));
        talk.closed();
        assert_eq!(why_gone(&dialer), "ticket ada was revoked");
    }
    bystander.check(10);
}

#[test]
fn a_provider_that_was_away_learns_of_a_revocation_when_it_returns() {
    let mut rig = Rig::new();
    let _provider = rig.provide("gpu");
    let dialer = open(&rig.client("ada", RouteChoice::Direct));
    let mut talk = Talk::echo(&dialer);
    rig.stop_hub();
    let folder = rig.folder.path().join("hub");
    let mut store = eventually("the lock is free", || Store::stopped(&folder).unwrap());
    store
        .answer(&Request::Revoke("ada".into()))
        .unwrap()
        .unwrap();
    drop(store);
    talk.check(10);
    rig.start_hub();
    talk.closed();
    assert_eq!(why_gone(&dialer), "ticket ada was revoked");
}

#[test]
fn a_provider_whose_ticket_is_revoked_stops() {
    let rig = Rig::new();
    let provider = rig.provide("gpu");
    let dialer = open(&rig.client("ada", RouteChoice::Direct));
    let talk = Talk::echo(&dialer);
    rig.ask(&Request::Revoke("gpu".into())).unwrap();
    talk.closed();
    assert!(matches!(
        provider.outcome(),
        Err(Error::Pool(PoolError::Refused(Refusal::Revoked(_))))
    ));
    assert_eq!(why_gone(&dialer), "the provider's ticket gpu was revoked");
}

#[test]
fn a_ticket_expires_even_while_the_hub_is_down() {
    let mut rig = Rig::new();
    let _provider = rig.provide("gpu");
    let ticket = rig.ticket("ada", Role::Client, Some(4));
    let dialer = open(&Pool::new(ticket.clone()));
    let talk = Talk::echo(&dialer);
    rig.stop_hub();
    talk.closed();
    assert_eq!(why_gone(&dialer), "ticket ada has expired");
    rig.start_hub();
    assert_eq!(
        refusal(&ticket, &Request::Status),
        Some(Refusal::Expired("ada".into()))
    );
}
