//! Real drivers in confined workers. The provider crate tests the confinement itself.

use std::process::Command;

use crate::harness::*;
use crate::support::*;

#[test]
fn under_landlock_abi_2_pocl_works_and_includes_none_of_the_providers_files() {
    let pool = Pool::new(&[]);
    let _provider = Daemon::provider(pool.provider_command("gpu").env("LDGPU_LANDLOCK_ABI", "2"));
    assert!(succeed(pool.run(&[]).arg(squares())).contains("(ldgpu: gpu)"));

    // The client would send a header that it can see, so it runs where this one is hidden.
    let folder = pool.home("provider-gpu");
    std::fs::write(folder.join("private.h"), "#error the_private_words\n").unwrap();
    let mut run = pool.run(&[]);
    run.arg(squares()).env(
        "PRELUDE",
        format!("#include {:?}", folder.join("private.h")),
    );
    let mut hidden = Command::new("unshare");
    hidden.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        "mount -t tmpfs none \"$0\"; exec \"$@\"",
    ]);
    hidden.arg(&folder);
    let output = String::from_utf8(wrapped(hidden, &run).output().unwrap().stdout).unwrap();
    assert!(
        output.contains("build failed") && !output.contains("the_private_words"),
        "{output}"
    );
}

#[test]
fn a_ticket_compiles_a_kernel_once_and_shares_it_with_no_other() {
    let pool = Pool::with_provider();
    let kernels = || {
        eventually("the session ends", || {
            pool.sessions().is_empty().then_some(())
        });
        let mut find = Command::new("find");
        find.arg(pool.home("provider-gpu/cache/homes")).args([
            "-name",
            "square.so",
            "-printf",
            "%i %T@\n",
        ]);
        succeed(&mut find)
    };
    succeed(pool.run(&[]).arg(squares()));
    let compiled = kernels();
    assert_eq!(compiled.lines().count(), 1);
    succeed(pool.run(&[]).arg(squares()));
    assert_eq!(kernels(), compiled);
    succeed(
        pool.run(&[])
            .arg(squares())
            .env("LDGPU_TICKET", pool.ticket("other", "client")),
    );
    assert_eq!(kernels().lines().count(), 2);
}

#[test]
#[ignore = "slow: downloads conda-forge's PoCL"]
fn a_driver_in_a_conda_prefix_needs_no_flags() {
    let pool = Pool::new(&[]);
    let mut provide = pool.provider_command("conda");
    provide.env("OCL_ICD_VENDORS", cached("pool-pocl/etc/OpenCL/vendors/"));
    let _provider = Daemon::provider(provide.env("LDGPU_LANDLOCK_ABI", "2"));
    let output = succeed(pool.run(&[]).arg(squares()));
    assert!(
        output.contains("PoCL 7") && output.contains("(ldgpu: conda)"),
        "{output}"
    );
}
