//! CLara's programs, flags and variables.

use std::os::unix::process::CommandExt;

use crate::harness::*;

#[test]
fn clarad_and_clarac_make_a_pool_that_agent_addr_finds() {
    let mut pool = Pool::new(&[]);
    let provider_ticket = pool.ticket("gpu", "provider");
    pool.hub.kill();
    // The tickets name the old address, so only the flags and variables lead to this one.
    let mut clarad = pool.admin();
    pool.hub =
        Daemon::start(
            clarad
                .arg0("/usr/bin/clarad")
                .args(["-a", "127.0.0.1", "-p", "0", "-b"]),
        );
    let rest = pool.hub.wait_for("listening on 127.0.0.1:");
    let port = rest.split(',').next().unwrap();

    let listed = succeed(pool.machine("gpu").arg0("clarac").arg("-l"));
    assert!(listed.lines().nth(1).unwrap().starts_with("0 "), "{listed}");
    let mut clarac = pool.machine("gpu");
    clarac
        .arg0("clarac")
        .args(["-a", "localhost", "-p", port, "-d", "0"]);
    let _provider = Daemon::provider(clarac.env("LDGPU_TICKET", provider_ticket));

    let agent = [("AGENT_ADDR", "127.0.0.1"), ("AGENT_PORT", port)];
    let devices = succeed(pool.client().envs(agent).arg("devices"));
    assert_eq!(devices.lines().count(), 2, "{devices}");
}
