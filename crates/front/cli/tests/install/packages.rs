//! The tarball and the Debian package, unpacked. `system.rs` installs the package.

use std::process::Command;

use crate::harness::*;
use crate::support::*;

#[test]
fn the_tarball_works_wherever_it_is_unpacked() {
    let (folder, pool) = (scratch(), Pool::with_provider());
    let prefix = folder.path();
    let mut unpack = Command::new("tar");
    unpack.args(["--extract", "--strip-components=1", "--file"]);
    succeed(unpack.arg(package(".tar.gz")).current_dir(prefix));
    runs_clinfo(prefix);
    let says = |script: &str, text: &str| {
        let printed = succeed(&mut shell(prefix, prefix, script));
        assert!(printed.contains(text), "{script}: {printed}");
    };
    says("clarac -l", "Portable Computing Language");
    says("clarad --help", "-b");
    says(
        "pkg-config --modversion lib/pkgconfig/ldgpu.pc",
        env!("CARGO_PKG_VERSION"),
    );
    says(
        "groff -man -Tascii -P-cbou share/man/man1/ldgpu-ticket-new.1",
        "--role",
    );
    says(
        "source share/bash-completion/completions/ldgpu
         COMP_WORDS=(ldgpu ''); COMP_CWORD=1; _ldgpu ldgpu '' ldgpu; echo ${COMPREPLY[*]}",
        "top drain end find",
    );
    std::fs::copy(
        repository("crates/front/cli/tests/pool/squares.c"),
        prefix.join("a.c"),
    )
    .unwrap();
    std::fs::write(prefix.join("ticket"), &pool.client_ticket).unwrap();
    says(
        "cc a.c -Llib -lclara; LD_LIBRARY_PATH=lib LDGPU_TICKET_FILE=ticket ./a.out",
        "(ldgpu: gpu)",
    );
}

#[test]
fn the_debian_package_registers_the_client_library() {
    let (folder, package) = (scratch(), package(".deb"));
    let root = folder.path();
    succeed(
        Command::new("dpkg-deb")
            .arg("--extract")
            .args([&package, root]),
    );
    runs_clinfo(&root.join("usr"));
    let named = std::fs::read_to_string(root.join("etc/OpenCL/vendors/ldgpu.icd")).unwrap();
    assert!(root.join(named.trim().strip_prefix('/').unwrap()).is_file());
    let control = succeed(Command::new("dpkg-deb").arg("--field").arg(&package));
    assert!(
        control.contains("libc6 (>=") && control.contains("opencl-c-headers"),
        "{control}"
    );
}
