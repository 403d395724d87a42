//! The worker's paths for GPUs, on a CPU device that `pretend.c` disguises as one.

use std::process::Command;

use crate::harness::*;
use crate::support::*;

fn disguised(faulting: bool) -> Pool {
    let mut pool = Pool::new(&[]);
    let layer = pool.home("layer").join("pretend.so");
    std::fs::create_dir(pool.home("layer")).unwrap();
    succeed(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .arg(&layer)
            .arg(source("pretend")),
    );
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
