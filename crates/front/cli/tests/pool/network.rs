//! Hub, provider and client on three hosts, with nothing but default settings.

use crate::harness::*;
use crate::support::*;

#[test]
fn a_provider_that_accepts_no_connection_is_reached_through_the_relay() {
    let hub = Host::new();
    let (gpu, laptop) = (hub.neighbour(), hub.neighbour());
    for (n, host) in [(1, &gpu), (2, &laptop)] {
        let pid = host.pid();
        hub.shell(&format!(
            "ip link add to{n} type veth peer name eth0 netns {pid}
             ip address add 10.0.{n}.1/24 dev to{n}; ip link set to{n} up"
        ));
        host.shell(&format!(
            "ip address add 10.0.{n}.2/24 dev eth0; ip link set eth0 up
             ip route add default via 10.0.{n}.1"
        ));
    }
    hub.shell("echo 1 >/proc/sys/net/ipv4/ip_forward");
    eventually("the links are up", || {
        (!hub.shell("ip link").contains("NO-CARRIER")).then_some(())
    });
    let folder = tempfile::tempdir().unwrap();
    let on = |host: &Host, arguments: &[&str]| {
        host.enter(ldgpu(&folder.path().join(host.pid().to_string())).args(arguments))
    };

    let mut running_hub = Daemon::start(&mut on(&hub, &["hub"]));
    assert!(
        running_hub
            .wait_for("new tickets name ")
            .starts_with("10.0.")
    );
    for (host, role) in [(&gpu, "provider"), (&laptop, "client")] {
        let ticket = succeed(&mut on(&hub, &["ticket", "new", role, "--role", role]));
        succeed(&mut on(host, &["join", &ticket]));
    }
    let _provider = Daemon::provider(&mut on(&gpu, &["provide", "--name", "gpu"]));
    let route = || {
        let status = succeed(&mut on(&hub, &["status", "--json"]));
        let status: serde_json::Value = serde_json::from_str(&status).unwrap();
        status[0]["sessions"].as_array().unwrap().last().unwrap()["route"].clone()
    };

    let direct = hold(&mut on(&laptop, &["run", "--route", "direct"]));
    assert_eq!(route(), "direct");
    finishes(direct);
    gpu.shell(
        "nft 'add table inet wall
              add chain inet wall input { type filter hook input priority 0; }
              add rule inet wall input tcp flags & (syn | ack) == syn drop'",
    );
    eventually("the first session ends", || {
        succeed(&mut on(&hub, &["status"]))
            .contains("No sessions")
            .then_some(())
    });
    let program = hold(&mut on(&laptop, &["run"]));
    assert!(program.log().contains("(ldgpu: gpu)"));
    assert_eq!(route(), "relay");
    finishes(program);
}
