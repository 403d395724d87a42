//! The paths for GPUs and their hosts, on a CPU device that `pretend.c` disguises as one and on the
//! cores that `cores.c` makes up.

use std::path::PathBuf;
use std::process::Command;

use crate::harness::*;
use crate::support::*;

fn shared_object(pool: &Pool, name: &str) -> PathBuf {
    let object = pool.home(name).join("object.so");
    std::fs::create_dir(pool.home(name)).unwrap();
    succeed(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .arg(&object)
            .arg(source(name)),
    );
    object
}

fn disguised(faulting: bool) -> Pool {
    let mut pool = Pool::new(&[]);
    let layer = shared_object(&pool, "pretend");
    let mut provider = pool.provider_command("gpu");
    provider
        .env("OPENCL_LAYERS", layer)
        .envs(faulting.then_some(("OPENCL_PRETEND_FAULT", "1")));
    pool.provider = Some(Daemon::provider(&mut provider));
    pool
}

#[test]
fn transfers_pass_through_pinned_memory() {
    let pool = disguised(false);
    let run = || pool.run(&["--device", "GPU"]);
    succeed(&mut scenario(run(), &["exactly_once", "8"]));
    succeed(&mut scenario(run(), &["reads_as_zeros"]));
    succeed(
        run()
            .arg(program("corners"))
            .arg("padding_is_never_written"),
    );
}

#[test]
fn a_faulted_kernel_fails_although_the_driver_marks_it_complete() {
    let pool = disguised(true);
    let output = passes(Daemon::start(&mut scenario(pool.run(&[]), &["faults"])));
    assert!(
        output.contains("a command failed on gpu with error -5"),
        "{output}"
    );
}

#[test]
fn transfers_keep_their_order_over_several_lanes() {
    for as_gpu in [false, true] {
        let mut pool = Pool::new(&[]);
        let cores = shared_object(&pool, "cores");
        let mut provider = pool.provider_command("gpu");
        provider
            .args(["--pass-env", "LD_PRELOAD", "--allow"])
            .arg(&cores)
            .env("LD_PRELOAD", &cores)
            .envs(as_gpu.then(|| ("OPENCL_LAYERS", shared_object(&pool, "pretend"))));
        pool.provider = Some(Daemon::provider(&mut provider));
        let mut run = pool.run(&["--stats"]);
        run.env("LD_PRELOAD", &cores);
        let output = passes(Daemon::start(&mut scenario(run, &["keeps_order"])));
        assert!(statistic(&output, "connections") >= 5, "{output}");
    }
}

#[test]
fn only_the_driver_of_a_cpu_gets_batch_threads() {
    for (pool, on_cpu) in [(Pool::with_provider(), true), (disguised(false), false)] {
        let program = start(&mut scenario(pool.run(&[]), &["holds"]));
        let worker = worker(&pool);
        let is_batch = |thread: PathBuf| {
            let stat = std::fs::read_to_string(thread.join("stat")).unwrap_or_default();
            // The 41st field is the policy, and the name before it may hold spaces.
            stat.rsplit(')').next().unwrap().split(' ').nth(39) == Some("3")
        };
        let mut threads = std::fs::read_dir(format!("/proc/{worker}/task")).unwrap();
        assert_eq!(
            threads.any(|thread| is_batch(thread.unwrap().path())),
            on_cpu
        );
        assert!(!is_batch(format!("/proc/{worker}").into()));
        passes(program);
    }
}

#[test]
fn finishing_behind_a_refused_command_waits_for_those_before_it() {
    let pool = disguised(false);
    let printed = succeed(&mut scenario(pool.run(&[]), &["finishes_behind_a_refusal"]));
    assert_eq!(printed, "ended\nfinished\npassed\n");
}
