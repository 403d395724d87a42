//! The files in `deploy/`, against the real schedulers, each in a network namespace of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::harness::*;
use crate::support::*;

fn deploy(file: &str) -> PathBuf {
    repository("deploy").join(file)
}

/// Makes commands for `host` that run in `folder`, from words with spaces between them.
fn commands<'a>(
    host: &'a Host,
    folder: &'a Path,
    tools: &Path,
) -> impl Fn(&str) -> Command + use<'a> {
    let program = Path::new(env!("CARGO_BIN_EXE_ldgpu")).parent().unwrap();
    let path = format!(
        "{}:{}:{}",
        tools.display(),
        program.display(),
        env::var("PATH").unwrap()
    );
    move |words| {
        let mut command = Command::new("env");
        let mut command = host.enter(command.args(words.split_whitespace()).env("PATH", &path));
        command
            .current_dir(folder)
            .env("HOME", folder)
            .env("LDGPU_HOME", folder);
        command.env("SLURM_CONF", folder.join("slurm.conf"));
        command
    }
}

#[test]
#[ignore = "slow: downloads Kubernetes"]
fn a_real_api_server_accepts_the_manifests_under_the_restricted_policy() {
    let (host, folder) = (Host::new(), tempfile::tempdir().unwrap());
    let command = commands(&host, folder.path(), &cached("kubernetes/bin"));
    succeed(&mut command("openssl genrsa -out key 2048"));
    fs::write(
        folder.path().join("tokens"),
        "test,admin,admin,system:masters\n",
    )
    .unwrap();
    let _etcd = Daemon::start(&mut command("etcd"));
    let _server = Daemon::start(&mut command(
        "kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=. --token-auth-file=tokens
         --bind-address=127.0.0.1 --advertise-address=10.0.0.1 --endpoint-reconciler-type=none
         --service-account-key-file=key --service-account-signing-key-file=key
         --service-account-issuer=test --service-cluster-ip-range=10.1.0.0/24",
    ));
    let kubectl = |words: &str| {
        command(&format!(
            "kubectl -s https://127.0.0.1:6443 --insecure-skip-tls-verify --token=test {words}"
        ))
    };
    let mut restrict =
        kubectl("label namespace default pod-security.kubernetes.io/warn=restricted");
    eventually("the server is up", || {
        restrict.output().unwrap().status.success().then_some(())
    });
    let mut apply = kubectl("apply --validate=strict --warnings-as-errors -f");
    assert_eq!(
        succeed(apply.arg(deploy("kubernetes")))
            .matches(" created")
            .count(),
        4
    );
}

#[test]
#[ignore = "slow: installs Slurm, and needs root"]
fn a_slurm_job_lends_its_device_until_it_is_told_to_stop() {
    let (host, folder) = (Host::new(), tempfile::tempdir().unwrap());
    // Slurm's name lookups find nothing on a host that has only a loopback address.
    host.shell("ip address add 10.0.0.1/32 dev lo");
    let command = commands(&host, folder.path(), Path::new("/usr/sbin"));
    let (here, node) = (
        folder.path().display(),
        succeed(&mut command("hostname -s")),
    );
    let node = node.trim();
    let configuration = format!(
        "ClusterName=test\nSlurmctldHost={node}(127.0.0.1)\nAuthInfo=socket={here}/munge
         StateSaveLocation={here}\nSlurmdSpoolDir={here}\nProctrackType=proctrack/linuxproc
         SlurmctldPidFile={here}/ctld.pid\nSlurmdPidFile={here}/d.pid
         NodeName={node} NodeAddr=127.0.0.1\nPartitionName=all Nodes=ALL Default=YES\n"
    );
    fs::write(folder.path().join("slurm.conf"), configuration).unwrap();
    succeed(&mut command("mungekey -k key"));
    let _munge = Daemon::start(&mut command(&format!(
        "munged -F -f --key-file=key -S {here}/munge --pid-file=munge.pid --seed-file=seed"
    )));
    eventually("munge starts", || {
        folder.path().join("munge").exists().then_some(())
    });
    let _slurm = ["slurmctld -D -i", "slurmd -D"].map(|words| Daemon::start(&mut command(words)));
    let _hub = Daemon::start(&mut command("ldgpu hub --listen 127.0.0.1"));
    for role in ["provider", "client"] {
        let ticket = succeed(&mut command(&format!(
            "ldgpu ticket new {role} --role {role}"
        )));
        succeed(command("ldgpu join").arg(ticket));
    }

    let job = succeed(command("sbatch --parsable --time=60").arg(deploy("slurm/lend.sbatch")));
    let prints = |words: &str, text: &str| {
        let printed = || String::from_utf8(command(words).output().unwrap().stdout).unwrap();
        eventually(&format!("`{words}` prints {text}"), || {
            printed().contains(text).then_some(())
        });
    };
    prints("ldgpu devices", &format!("slurm-{}", job.trim()));
    let program = hold(&mut command("ldgpu run"));
    succeed(&mut command(&format!(
        "scancel --batch --signal=TERM {job}"
    )));
    prints("ldgpu status", "draining");
    finishes(program);
    prints(&format!("scontrol show job {job}"), "JobState=COMPLETED");
}

#[test]
#[ignore = "slow: installs systemd"]
fn systemd_accepts_the_units() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["ldgpu-hub.service", "ldgpu-provider.service"] {
        let unit = fs::read_to_string(deploy("systemd").join(name)).unwrap();
        let built = format!("ExecStart={}", env!("CARGO_BIN_EXE_ldgpu"));
        let file = folder.path().join(name);
        fs::write(&file, unit.replace("ExecStart=ldgpu", &built)).unwrap();
        let analyze =
            |words: &[&str]| succeed(Command::new("systemd-analyze").args(words).arg(&file));
        analyze(&["verify", "--recursive-errors=no"]);
        analyze(&["security", "--offline=true", "--threshold=30"]);
    }
}
