//! What is kept on disk, and what must never be.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::errors::fails;
use crate::harness::*;

fn tickets(pool: &Pool) -> Vec<(String, String)> {
    let listed = succeed(pool.admin().args(["ticket", "list", "--json"]));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let listed: Vec<Value> = serde_json::from_str(&listed).unwrap();
    listed
        .iter()
        .map(|ticket| (text(&ticket["name"]), text(&ticket["state"])))
        .collect()
}

#[test]
fn tickets_are_listed_revoked_and_expire_with_the_hub_up_or_down() {
    let mut pool = Pool::new(&[]);
    succeed(pool.admin().args([
        "ticket",
        "new",
        "guest",
        "--role",
        "client",
        "--expires",
        "1s",
    ]));
    fails(
        pool.admin()
            .args(["ticket", "new", "client", "--role", "client"]),
        2,
        "already",
    );
    fails(
        pool.admin()
            .args(["ticket", "new", "a\x1b[2J", "--role", "client"]),
        2,
        "cannot be a name",
    );
    fails(
        pool.admin().args(["ticket", "revoke", "nobody"]),
        2,
        "no ticket named nobody",
    );
    succeed(
        pool.admin()
            .args(["ticket", "list"])
            .env("LDGPU_TICKET", &pool.client_ticket),
    );
    pool.hub.kill();
    let boss = pool.ticket("boss", "admin");
    succeed(pool.admin().args(["ticket", "revoke", "client"]));
    pool.restart_hub();
    let expected = [
        ("client", "revoked"),
        ("guest", "expired"),
        ("boss", "valid"),
    ];
    let expected = expected.map(|(name, state)| (name.to_owned(), state.to_owned()));
    eventually("the guest's ticket expires", || {
        (tickets(&pool) == expected).then_some(())
    });
    succeed(pool.machine("far").args(["join", &boss]));
    let made = succeed(
        pool.machine("far")
            .args(["ticket", "new", "client", "--role", "client"]),
    );
    assert_eq!(made.lines().count(), 1);
    succeed(pool.machine("laptop").args(["join", &made]));
}

#[test]
fn killing_the_hub_at_any_moment_loses_no_ticket_that_was_printed() {
    let mut pool = Pool::new(&[]);
    let mut printed = BTreeSet::new();
    for round in 0..12 {
        let makers = [0, 1, 2, 3].map(|n| {
            let name = format!("{round}-{n}");
            let mut command = pool.admin();
            command.args(["ticket", "new", &name, "--role", "client"]);
            (
                command
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap(),
                name,
            )
        });
        thread::sleep(Duration::from_millis(5 * round));
        pool.restart_hub();
        for (mut maker, name) in makers {
            printed.extend(maker.wait().unwrap().success().then_some(name));
        }
    }
    let kept: BTreeSet<_> = tickets(&pool).into_iter().map(|(name, _)| name).collect();
    assert!(
        printed.len() >= 12 && printed.is_subset(&kept),
        "{printed:?} {kept:?}"
    );
}

#[test]
fn state_from_another_release_or_damaged_is_refused_and_left_alone() {
    let mut pool = Pool::new(&[]);
    let start = |pool: &Pool, words| {
        fails(
            pool.admin().args(["hub", "--listen", "127.0.0.1:0"]),
            2,
            words,
        )
    };
    start(&pool, "another hub is running");
    pool.hub.kill();
    let file = pool.home("hub/hub/state.json");
    for (text, words) in [
        (
            r#"{"format": 7}"#,
            "has format 7, and this ldgpu reads format 1",
        ),
        ("{", "damaged"),
    ] {
        fs::write(&file, text).unwrap();
        start(&pool, words);
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
}

#[test]
fn secrets_are_private_and_reach_no_log() {
    let mut pool = Pool::new(&[]);
    pool.hub.kill();
    let mut hub = pool.admin();
    hub.args([
        "hub",
        "--listen",
        &pool.address.to_string(),
        "--metrics",
        "127.0.0.1:0",
    ]);
    pool.hub = Daemon::start(hub.env("LDGPU_LOG", "trace"));
    pool.hub.wait_for("listening on");
    let provider = Daemon::provider(pool.provider_command("gpu").env("LDGPU_LOG", "trace"));
    let client = pool
        .run(&[])
        .arg("true")
        .env("LDGPU_LOG", "trace")
        .output()
        .unwrap();
    let files = [
        pool.home("hub/hub/state.json"),
        pool.home("provider-gpu/tickets/provider"),
    ];
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    for file in &files {
        assert_eq!((mode(file), mode(file.parent().unwrap())), (0o600, 0o700));
    }
    let [state, ticket] = files.map(|file| fs::read_to_string(file).unwrap());
    let logs = [
        pool.hub.log(),
        provider.log(),
        String::from_utf8(client.stderr).unwrap(),
    ]
    .concat();
    let hub_secret: Value = serde_json::from_str(&state).unwrap();
    assert!(!logs.contains(hub_secret["secret"].as_str().unwrap()));
    for ticket in [&ticket, &pool.client_ticket] {
        assert!(!logs.contains(&ticket[75..110]) && !state.contains(&ticket[75..110]));
    }
}
