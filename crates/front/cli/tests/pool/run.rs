//! `ldgpu run` stays out of its program's way.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::errors::fails;
use crate::harness::*;
use crate::support::squares;

#[test]
fn streams_arguments_and_endings_pass_through() {
    let pool = Pool::with_provider();
    let mut command = pool.run(&[]);
    command.args([
        "sh",
        "-c",
        "cat; echo \"$1\" >&2; exit 41",
        "sh",
        "--stats $HOME",
    ]);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"in\xff").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"in\xff"[..], &b"--stats $HOME\n"[..])
    );
    assert_eq!(output.status.code(), Some(41));
    for (name, number) in [("SEGV", 11), ("KILL", 9), ("PIPE", 13), ("INT", 2)] {
        let mut command = pool.run(&[]);
        command.args([
            "env",
            "--default-signal",
            "sh",
            "-c",
            &format!("ulimit -c 0; kill -{name} $$"),
        ]);
        assert_eq!(command.status().unwrap().signal(), Some(number));
    }
    fails(
        pool.run(&[]).arg("no-such-program"),
        127,
        "cannot run no-such-program",
    );
}

#[test]
fn signals_reach_the_program() {
    let pool = Pool::with_provider();
    let script =
        "trap 'echo usr1' USR1; trap 'exit 7' TERM; echo pid $$; while :; do sleep 0.05; done";
    let mut run = Daemon::start(pool.run(&[]).args(["sh", "-c", script]));
    run.wait_for("pid ");
    run.signal(Signal::USR1);
    run.wait_for("usr1");
    run.signal(Signal::TERM);
    assert_eq!(run.wait().code(), Some(7));

    let mut run = Daemon::start(pool.run(&[]).args(["sh", "-c", script]));
    let program = Path::new("/proc").join(run.wait_for("pid ")).join("exe");
    run.kill();
    eventually("the program dies too", || (!program.exists()).then_some(()));
}

#[test]
fn a_signal_that_is_ignored_stays_ignored() {
    let pool = Pool::with_provider();
    let mut inner = pool.run(&[]);
    inner.args(["sh", "-c", "kill -HUP $$; echo alive"]);
    assert_eq!(
        succeed(&mut wrapped(Command::new("nohup"), &inner)),
        "alive\n"
    );
}

#[test]
fn with_no_hub_a_private_pool_lasts_for_the_program() {
    let home = tempfile::tempdir().unwrap();
    let mut command = ldgpu(home.path());
    command.args(["run", "--", env!("CARGO_BIN_EXE_ldgpu"), "devices"]);
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(
        output.status.success() && stdout.contains("\nlocal "),
        "{stdout}{stderr}"
    );
    assert!(
        stderr.contains("private pool") && stderr.lines().count() == 1,
        "{stderr}"
    );
    assert_eq!(
        home.path()
            .join("cache/workers")
            .read_dir()
            .unwrap()
            .count(),
        0
    );
    assert!(!home.path().join("hub").exists());
}

/// There its session's leader, which is outside, has no process id.
#[test]
fn it_runs_as_the_first_process_of_a_container() {
    let pool = Pool::with_provider();
    let mut container = unshare();
    container.args(["--pid", "--fork"]);
    succeed(&mut wrapped(container, pool.run(&[]).arg(squares())));
}

#[test]
fn the_hub_s_own_user_runs_on_its_pool_and_can_wait_for_a_provider() {
    let pool = Pool::new(&[]);
    let mut program = Daemon::start(pool.admin().args(["run", "--wait"]).arg(squares()));
    program.wait_for("waiting for a provider");
    let _provider = pool.provide("gpu", &[]);
    assert!(program.wait().success() && program.log().contains("(ldgpu: gpu)"));
}
