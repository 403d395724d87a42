//! What a worker can reach. The same probe runs unconfined, to show that each attempt can succeed.

use std::fs;
use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::process::{Command, Stdio};

use ldgpu_link::RouteChoice;
use ldgpu_provider::Error;
use ldgpu_provider::confine::Confinement;

use crate::rig::*;

/// The attempts that succeed in a worker, under Landlock's `abi` or with no confinement.
fn probe(abi: Option<u32>) -> Vec<String> {
    let rig = Rig::new();
    let (private, tools) = (
        rig.folder.path().join("private"),
        rig.folder.path().join("tools"),
    );
    let (probe, readable) = (tools.join("probe"), tools.join("readable"));
    for file in [&private.join("secret"), &readable] {
        fs::create_dir(file.parent().unwrap()).unwrap();
        fs::write(file, "kept").unwrap();
    }
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pool/probe.c");
    assert!(
        Command::new("cc")
            .args([source, "-o"])
            .arg(&probe)
            .status()
            .unwrap()
            .success()
    );
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let _stream = UnixListener::bind(private.join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(private.join("datagram")).unwrap();
    let mut other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();

    let mut config = rig.config("gpu");
    let launcher = &mut config.launcher;
    launcher.confinement = None;
    if let Some(abi) = abi {
        let worker = std::mem::replace(&mut launcher.program, "/usr/bin/env".into());
        let through_env = [
            format!("LDGPU_LANDLOCK_ABI={abi}").into(),
            worker.clone().into(),
        ];
        launcher.arguments.splice(..0, through_env);
        launcher.confinement = Some(Confinement {
            allowed: vec![tools, worker],
            ..Confinement::default()
        });
    }
    let _provider = Running::start(config).unwrap();
    let (pid, port) = (other.id(), port.local_addr().unwrap().port());
    let script = format!("cd $TMPDIR; {probe:?} {private:?} {readable:?} {pid} {port}");
    let output = shell(&open(&rig.client("ada", RouteChoice::Auto)), &script);
    other.wait().unwrap();
    output.lines().map(str::to_owned).collect()
}

#[test]
fn a_worker_reaches_no_file_socket_or_process_of_the_provider() {
    let attempts = include_str!("probe.c").matches("    report(\"").count();
    let unconfined = probe(None);
    assert_eq!(unconfined.len(), attempts + 1, "{unconfined:?}");
    for abi in [2, u32::from(u8::MAX)] {
        assert_eq!(probe(Some(abi)), ["done"], "ABI {abi}");
    }
}

#[test]
fn a_worker_has_no_capabilities_and_only_a_drivers_variables() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let dialer = open(&rig.client("ada", RouteChoice::Auto));
    let status = shell(&dialer, "cat /proc/$PPID/status");
    for line in ["CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"] {
        assert!(status.contains(line), "{status}");
    }
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    assert_eq!(shell(&dialer, "echo \"[$CARGO_MANIFEST_DIR]\""), "[]\n");
}

/// NVIDIA's driver does both when it starts, and gives up if either fails.
#[test]
fn a_worker_can_name_its_threads_and_listen_on_an_abstract_socket() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let dialer = open(&rig.client("ada", RouteChoice::Auto));
    let mut answer = [0];
    Talk::start(&dialer, "start like NVIDIA")
        .stream
        .read_exact(&mut answer)
        .unwrap();
    assert_eq!(&answer, b".");
}

#[test]
fn a_drivers_prefix_is_open_only_where_it_holds_software() {
    let rig = Rig::new();
    let prefix = rig.folder.path().join("somebody's home");
    let files = [
        "lib/libacme.so.1",
        "bin/ld",
        "share/acme/kernel.h",
        "share/keyrings/login",
        "diary",
    ];
    for file in files {
        fs::create_dir_all(prefix.join(file).parent().unwrap()).unwrap();
        fs::write(prefix.join(file), format!("{file}\n")).unwrap();
    }
    let mut config = rig.config("gpu");
    config.platforms[0].driver_files = vec![prefix.join(files[0])];
    let _provider = Running::start(config.clone()).unwrap();
    let script = format!("cd {prefix:?} && cat {} 2>/dev/null", files.join(" "));
    let read = shell(&open(&rig.client("ada", RouteChoice::Auto)), &script);
    assert_eq!(Vec::from_iter(read.lines()), files[..3]);

    config.launcher.confinement.as_mut().unwrap().secrets = vec![prefix.join("bin/ld")];
    assert!(matches!(Running::start(config), Err(Error::Exposed(..))));
}

#[test]
fn a_compile_cache_follows_its_ticket_and_no_other() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let [ada, bob] = ["ada", "bob"].map(|name| rig.client(name, RouteChoice::Auto));
    let look = "cat $XDG_CACHE_HOME/kernel $TMPDIR/scratch 2>/dev/null";
    let first = open(&ada);
    let home = shell(
        &first,
        "echo built | tee $XDG_CACHE_HOME/kernel >$TMPDIR/scratch; echo $HOME",
    );
    let intruder = open(&bob);
    assert!(shell(&intruder, &format!("ls {home}")).contains("Permission denied"));
    leave(&first);
    assert_eq!(shell(&open(&bob), look), "");
    assert_eq!(shell(&open(&ada), look), "built\n");
}

#[test]
fn a_cache_that_lacks_the_drivers_folders_gets_them() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let ada = rig.client("ada", RouteChoice::Auto);
    let first = open(&ada);
    shell(&first, "rmdir $XDG_CACHE_HOME; echo kept >$HOME/note");
    leave(&first);
    assert_eq!(
        shell(&open(&ada), "cat $HOME/note; ls -A $HOME"),
        "kept\n.cache\nnote\n"
    );
}
