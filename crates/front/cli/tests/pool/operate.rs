//! Looking after a pool: status, top, drain, end, queueing, metrics and logs.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::errors::fails;
use crate::harness::*;
use crate::support::*;

#[test]
fn status_and_top_show_a_session_and_an_admin_ends_it() {
    let pool = Pool::with_provider();
    let program = hold(&mut pool.run(&["--route", "relay"]));
    let moved = |session: &Value| session["usage"]["downloaded"].as_u64() > Some(256 << 10);
    let session = eventually("the traffic shows", || pool.sessions().pop().filter(moved));
    let id = session["id"].as_str().unwrap();
    let shows_session = |text: &str| {
        let row = text
            .lines()
            .find(|line| line.contains(id))
            .unwrap_or_default();
        ["client", "gpu", "relay", " ms", " MiB", " KiB"]
            .iter()
            .all(|cell| row.contains(cell))
    };
    let status = succeed(pool.client().arg("status"));
    assert!(shows_session(&status), "{status}");

    let tmux = |arguments: &[&str]| {
        let mut tmux = Command::new("tmux");
        tmux.args(["-f", "/dev/null", "-S"])
            .arg(pool.home("tmux"))
            .args(arguments);
        tmux
    };
    let _server = Daemon::start(&mut tmux(&["-D"]));
    eventually("tmux starts", || pool.home("tmux").exists().then_some(()));
    let home = format!("LDGPU_HOME={}", pool.home("hub").display());
    let top = [env!("CARGO_BIN_EXE_ldgpu"), "top"];
    succeed(tmux(&["new-session", "-d", "-x", "140", "env", "-i", &home]).args(top));
    let screen = || succeed(&mut tmux(&["capture-pane", "-p"]));
    eventually("top shows the session", || {
        shows_session(&screen()).then_some(())
    });

    fails(pool.client().args(["end", id]), 2, "admin role");
    fails(
        pool.admin().args(["end", "nothing"]),
        2,
        "no session nothing",
    );
    succeed(pool.admin().args(["end", id]));
    eventually("top shows none", || {
        screen().contains("No sessions").then_some(())
    });
    is_lost(program, "ended the session");
    succeed(&mut tmux(&["send-keys", "q"]));
    eventually("top quits", || {
        succeed(&mut tmux(&["list-sessions"]))
            .is_empty()
            .then_some(())
    });
}

#[test]
fn programs_go_to_the_least_loaded_provider_that_is_not_drained() {
    let pool = Pool::new(&[]);
    let _providers = ["a", "b"].map(|name| pool.provide(name, &[]));
    let place = || succeed(pool.run(&[]).arg(squares()));
    let first = hold(&mut pool.run(&[]));
    assert!(first.log().contains("(ldgpu: a)") && place().contains("(ldgpu: b)"));
    succeed(pool.admin().args(["drain", "b"]));
    assert!(place().contains("(ldgpu: a)"));
    succeed(pool.admin().args(["drain", "b", "--undo"]));
    assert!(place().contains("(ldgpu: b)"));
}

#[test]
fn an_exclusive_run_fails_or_queues_and_says_so() {
    let pool = Pool::with_provider();
    let first = hold(&mut pool.run(&[]));
    fails(pool.run(&["--exclusive"]).arg("true"), 2, "is in use");
    let mut second = start_holding(&mut pool.run(&["--exclusive", "--wait"]));
    second.wait_for("waiting for a turn");
    eventually("it queues", || {
        (pool.status()[0]["queued"] == 1).then_some(())
    });
    finishes(first);
    second.wait_for("right on ");
    fails(pool.run(&[]).arg("true"), 2, "is in use");
    finishes(second);
}

#[test]
fn prometheus_scrapes_the_hub() {
    const NAME: &str = r#"lab "3" \ gpu"#;
    let mut pool = Pool::new(&[]);
    let _provider = pool.provide(NAME, &[]);
    let metrics = pool
        .hub
        .wait_for("metrics are at http://")
        .replace("/metrics", "");
    let job = format!(
        "{{job_name: ldgpu, scrape_interval: 1s, static_configs: [{{targets: ['{metrics}']}}]}}"
    );
    fs::write(
        pool.home("prometheus.yml"),
        format!("scrape_configs: [{job}]"),
    )
    .unwrap();
    let mut command = Command::new(cached("prometheus/usr/bin/prometheus"));
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command
        .arg("--web.listen-address=127.0.0.1:0")
        .current_dir(pool.home(""));
    let mut prometheus = Daemon::start(&mut command);
    let address = prometheus.wait_for("msg=\"Listening on\" address=");
    let sample = eventually("Prometheus has a sample", || {
        let (mut socket, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
        socket
            .write_all(b"GET /api/v1/query?query=ldgpu_devices HTTP/1.0\r\n\r\n")
            .unwrap();
        socket.read_to_string(&mut answer).unwrap();
        let body: Value = serde_json::from_str(answer.split_once("\r\n\r\n")?.1).ok()?;
        body["data"]["result"].get(0).cloned()
    });
    assert_eq!(
        (&sample["metric"]["provider"], &sample["value"][1]),
        (&NAME.into(), &"1".into())
    );
}

#[test]
fn logs_are_json_on_request() {
    let pool = Pool::new(&[]);
    let provider = Daemon::provider(pool.provider_command("gpu").env("LDGPU_LOG_FORMAT", "json"));
    for line in provider.log().lines() {
        let entry: Value = serde_json::from_str(line).unwrap();
        assert!(
            entry["level"].is_string() && entry["message"].is_string(),
            "{line}"
        );
    }
}
