//! Streams, exit statuses, and the parts of the doctor's report that are not about CUDA.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use crate::{LDGPU, Layout, Outcome, assert_says, cache};

#[test]
fn a_wrong_question_is_status_2_and_no_answer_is_status_1() {
    let mut layout = Layout::new();
    layout.set("PYTHONPATH", cache("wheels-12"));
    for (arguments, said) in [
        (&["find", "cublaz"][..], "ldgpu find --list"),
        (&["find", "cudart", "--cuda", "9"], "major versions"),
        (
            &["find", "libcudart.so.13", "--cuda", "12"],
            "is for CUDA 13, not 12",
        ),
        (&["find", "nvcc", "--kind", "library"], "no library called"),
    ] {
        let refused = layout.ldgpu(arguments).expect(2);
        assert_says(&refused.stderr, &[said]);
        assert_eq!(refused.stdout, "");
    }
    let missing = layout
        .ldgpu(&["find", "cudart", "--cuda", "11", "--json"])
        .expect(1)
        .json();
    assert!(missing["path"].is_null());
    let candidate = &missing["explanation"]["candidates"][0];
    assert_eq!(
        (&candidate["source"], &candidate["reason"]["kind"]),
        (&"site-packages".into(), &"other_cuda".into())
    );
    assert_eq!(
        layout
            .ldgpu(&["find", "cudart", "libdevice"])
            .expect(0)
            .stdout
            .lines()
            .count(),
        2
    );
}

#[test]
fn an_unreadable_folder_is_passed_and_named() {
    // Another user has to reach all of this, which the cache's folder may not allow.
    let folder = tempfile::tempdir().unwrap();
    let at = |path| folder.path().join(path);
    let mode = |path, mode| fs::set_permissions(at(path), Permissions::from_mode(mode)).unwrap();
    for name in ["closed", "unlisted"] {
        fs::create_dir(at(name)).unwrap();
        let cudart = cache("wheels-12").join("nvidia/cuda_runtime/lib/libcudart.so.12");
        fs::copy(cudart, at(name).join("libcudart.so.12")).unwrap();
    }
    // A copy made by this process could still be open for writing in another thread's fork.
    Outcome::of(std::process::Command::new("cp").arg(LDGPU).arg(at("ldgpu"))).expect(0);
    for (path, bits) in [("", 0o755), ("closed", 0), ("unlisted", 0o111)] {
        mode(path, bits);
    }
    let mut command = Layout::new().command(at("ldgpu"));
    if folder.path().metadata().unwrap().uid() == 0 {
        command.uid(65534).gid(65534);
    }
    command.env(
        "LD_LIBRARY_PATH",
        std::env::join_paths(["closed", "unlisted"].map(at)).unwrap(),
    );
    let found = Outcome::of(command.args(["find", "cudart", "--cuda", "12", "--all"]));
    mode("closed", 0o755);
    mode("unlisted", 0o755);
    assert_says(
        &found.expect(0).stdout,
        &[
            "closed (LD_LIBRARY_PATH): permission denied",
            "unlisted/libcudart.so.12 (LD_LIBRARY_PATH): chosen",
        ],
    );
}

#[test]
fn the_doctor_shows_opencl_platforms() {
    let report = Layout::new()
        .set("OCL_ICD_VENDORS", "pocl.icd")
        .ldgpu(&["doctor", "--json"])
        .json();
    let platform = &report["opencl"][0]["platforms"][0];
    assert_eq!(platform["name"], "Portable Computing Language");
    assert_ne!(platform["devices"][0].as_str().unwrap(), "");
    assert!(report["pool"].is_null());
}

#[test]
fn the_doctor_shows_the_pool_and_says_when_its_hub_is_gone() {
    let mut layout = Layout::new();
    let mut hub = layout
        .command(LDGPU)
        .args(["hub", "--listen", "127.0.0.1:0"])
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(hub.stderr.take().unwrap()).lines();
    let started = log.any(|line| line.unwrap().contains("127.0.0.1:"));
    let ticket = layout.ldgpu(&["ticket", "new", "doctor", "--role", "client"]);
    let running = layout
        .set("LDGPU_TICKET", ticket.stdout.trim())
        .ldgpu(&["doctor"]);
    hub.kill().unwrap();
    hub.wait().unwrap();
    assert!(started);
    ticket.expect(0);
    assert_says(&running.stdout, &["hub 127.0.0.1:", "nothing is on offer"]);

    let dead = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    layout.set("LDGPU_HUB", dead.local_addr().unwrap().to_string());
    std::thread::spawn(move || dead.incoming().for_each(drop));
    assert_says(
        &layout.ldgpu(&["doctor"]).expect(1).stdout,
        &["cannot reach the hub", "fix: check that"],
    );
}
