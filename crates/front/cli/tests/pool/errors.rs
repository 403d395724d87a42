//! Each mistake gets one message that names the next step.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use crate::harness::*;

/// Checks that `command` prints one error, which holds `words`, and one hint.
#[track_caller]
pub(crate) fn fails(command: &mut Command, status: i32, words: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    let [error, hint] = stderr.lines().collect::<Vec<_>>()[..] else {
        panic!("not an error and a hint: {stderr}");
    };
    assert!(
        error.starts_with("ldgpu: ") && error.contains(words),
        "{stderr}"
    );
    assert!(hint.starts_with("hint: "), "{stderr}");
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(status), &b""[..]),
        "{stderr}"
    );
}

/// The same for each command that a client would try.
#[track_caller]
fn clients_fail(machine: impl Fn() -> Command, words: &str) {
    fails(machine().arg("devices"), 2, words);
    fails(machine().args(["run", "--", "echo", "ran"]), 2, words);
}

#[test]
fn a_missing_or_wrong_ticket() {
    let (pool, other) = (Pool::new(&[]), Pool::new(&[]));
    let with = |ticket: &str| {
        let mut command = pool.machine("laptop");
        command
            .env("LDGPU_TICKET", ticket)
            .env("LDGPU_HUB", pool.address.to_string());
        command
    };
    clients_fail(|| with(""), "there is no client ticket");
    fails(
        pool.machine("laptop").arg("provide"),
        2,
        "there is no provider ticket",
    );
    fails(
        pool.machine("laptop").args(["ticket", "list"]),
        2,
        "there is no admin ticket",
    );
    clients_fail(|| with("hunter2"), "does not start with");
    clients_fail(|| with(&pool.client_ticket[..90]), "cut short");
    clients_fail(
        || with(&other.client_ticket),
        "is not the one that made this ticket",
    );
    let provider = pool.ticket("gpu", "provider");
    clients_fail(|| with(&provider), "needs a ticket with the client role");
    fails(
        pool.client().arg("provide"),
        2,
        "needs a ticket with the provider role",
    );
    fails(
        pool.client().args(["ticket", "revoke", "gpu"]),
        2,
        "with the admin role",
    );
    succeed(pool.admin().args(["ticket", "revoke", "client"]));
    clients_fail(|| pool.client(), "ticket client was revoked");
    fails(
        pool.machine("laptop").args(["join", &pool.client_ticket]),
        2,
        "was revoked",
    );
    assert!(!pool.home("laptop").exists());
}

#[test]
fn a_hub_that_is_stopped_or_silent() {
    let mut pool = Pool::new(&[]);
    let mut provide = pool.provider_command("gpu");
    pool.hub.kill();
    let words = format!("cannot reach the hub at {}", pool.address);
    clients_fail(|| pool.client(), &words);
    fails(&mut provide, 2, &words);
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let address = silent.local_addr().unwrap().to_string();
    fails(
        pool.run(&[]).arg("true").env("LDGPU_HUB", address),
        2,
        "no answer in time",
    );
}

#[test]
fn a_pool_with_no_devices_or_none_that_match() {
    let pool = Pool::new(&[]);
    fails(pool.client().arg("devices"), 1, "the pool has no devices");
    fails(pool.run(&[]).arg("true"), 2, "the pool has no devices");
    let _provider = pool.provide("gpu", &["--no-direct"]);
    fails(
        pool.run(&["--route", "direct"]).arg("true"),
        2,
        "takes no direct connections",
    );
    fails(
        pool.run(&["--provider", "other"]).arg("true"),
        2,
        "no device in the pool matches",
    );
    fails(
        pool.run(&["--device", "abacus"]).arg("true"),
        2,
        "no device in the pool matches",
    );
    fails(
        pool.provider_command("other").args(["--device", "abacus"]),
        2,
        "abacus",
    );
}

#[test]
fn a_ticket_works_however_it_was_pasted() {
    let pool = Pool::new(&[]);
    let (head, tail) = pool.client_ticket.split_at(50);
    let file = pool.home("pasted.txt");
    fs::write(&file, format!("\u{feff}  {head}\r\n  {tail} \r\n\r\n")).unwrap();
    succeed(
        pool.machine("a")
            .arg("join")
            .stdin(fs::File::open(&file).unwrap()),
    );
    succeed(pool.machine("b").args(["join", head, tail]));
    succeed(pool.machine("a").arg("status"));
    succeed(pool.machine("b").arg("status"));
    succeed(
        pool.machine("c")
            .arg("status")
            .env("LDGPU_TICKET_FILE", &file),
    );
    succeed(
        pool.machine("d")
            .arg("status")
            .env("LDGPU_TICKET", format!(" {head}\r\n{tail}\r\n")),
    );
}

#[test]
fn a_kernel_that_cannot_confine_is_refused_unless_the_owner_insists() {
    let pool = Pool::new(&[]);
    let mut command = pool.provider_command("gpu");
    fails(
        command.env("LDGPU_LANDLOCK_ABI", "1"),
        2,
        "cannot confine workers",
    );
    assert!(
        String::from_utf8(command.output().unwrap().stderr)
            .unwrap()
            .contains("--no-sandbox")
    );
    assert!(
        Daemon::provider(command.arg("--no-sandbox"))
            .log()
            .contains("not confined")
    );
}

#[test]
fn a_ticket_in_the_wrong_place_is_not_repeated() {
    let pool = Pool::new(&[]);
    let (mut as_file, mut as_argument) = (pool.machine("a"), pool.machine("a"));
    as_file
        .arg("provide")
        .env("LDGPU_TICKET_FILE", &pool.client_ticket);
    as_argument.args(["provide", &pool.client_ticket]);
    for mut command in [as_file, as_argument] {
        let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
        assert!(said.contains("ldgpu1-client-…"), "{said}");
        assert!(!said.contains(&pool.client_ticket[70..90]), "{said}");
    }
}

#[test]
fn the_pool_that_was_joined_last_is_used() {
    let (old, new) = (Pool::new(&[]), Pool::with_provider());
    succeed(old.machine("a").args(["join", &old.client_ticket]));
    succeed(old.machine("a").args(["join", &new.ticket("ada", "admin")]));
    assert!(succeed(old.machine("a").arg("devices")).contains("gpu"));
}
