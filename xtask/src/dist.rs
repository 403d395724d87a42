//! `cargo xtask dist`: a tarball, a Debian package and a wheel, for this machine's architecture.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::install;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CLIENT: &str = "lib/ldgpu/libldgpu_opencl.so";
const LINKED: [&str; 3] = ["bin/ldgpu", "lib/libldgpu.so", CLIENT];

pub(crate) fn run(shell: &Shell) -> Result<()> {
    let folder = crate::target().join("dist");
    release(shell, &folder)?;
    for file in shell.read_dir(folder)? {
        println!("{}", file.display());
    }
    Ok(())
}

/// Builds all three into `folder`.
pub(crate) fn release(shell: &Shell, folder: &Path) -> Result<()> {
    cmd!(shell, "cargo build --locked --release --package ldgpu-cli").run()?;
    cmd!(shell, "cargo build --locked --release --package ldgpu-c").run()?;
    pack(shell, &crate::target().join("release"), folder)?;
    wheel(shell, folder)
}

/// Replaces `folder` with one that holds the tarball and the Debian package of `build`.
pub(crate) fn pack(shell: &Shell, build: &Path, folder: &Path) -> Result<()> {
    install::debian(shell, &["binutils", "dpkg-dev"])?;
    shell.remove_path(folder)?;
    shell.create_dir(folder)?;
    let scratch = tempfile::tempdir()?;
    let name = format!("ldgpu-{VERSION}-{}-linux", std::env::consts::ARCH);
    let prefix = scratch.path().join(&name);
    cmd!(shell, "deploy/install.sh {prefix} {build}").run()?;
    let _in_scratch = shell.push_dir(scratch.path());
    let linked = LINKED.map(|file| prefix.join(file));
    cmd!(shell, "strip {linked...}").run()?;
    cmd!(shell, "strip --strip-debug {prefix}/lib/libldgpu.a").run()?;
    cmd!(
        shell,
        "tar --create --gzip --sort=name --owner=0 --group=0 --file {folder}/{name}.tar.gz {name}"
    )
    .run()?;
    debian(shell, &prefix, folder)
}

/// Works in the current folder, and uses up `prefix`.
fn debian(shell: &Shell, prefix: &Path, folder: &Path) -> Result<()> {
    let (sources, icd) = (
        crate::root().join("deploy/debian"),
        "/etc/OpenCL/vendors/ldgpu.icd",
    );
    let root = shell.create_dir("debian/tmp")?;
    std::fs::rename(prefix, root.join("usr"))?;
    shell.write_file(format!("debian/tmp{icd}"), format!("/usr/{CLIENT}\n"))?;
    shell.create_dir(root.join("etc/ldgpu"))?;
    shell.write_file(root.join("DEBIAN/conffiles"), format!("{icd}\n"))?;
    shell.write_file(root.join("DEBIAN/triggers"), "activate-noawait ldconfig\n")?;
    cmd!(
        shell,
        "install {sources}/postinst {sources}/postrm {sources}/prerm {root}/DEBIAN"
    )
    .run()?;
    // Debian's zsh reads `site-functions` only under /usr/local.
    cmd!(
        shell,
        "mv {root}/usr/share/zsh/site-functions {root}/usr/share/zsh/vendor-completions"
    )
    .run()?;
    cmd!(shell, "gzip --recursive --no-name {root}/usr/share/man").run()?;
    cmd!(shell, "chmod --recursive u=rwX,go=rX {root}").run()?;
    // dpkg-shlibdeps insists on this file.
    shell.write_file("debian/control", "")?;
    let linked = LINKED.map(|file| root.join("usr").join(file));
    let libraries = cmd!(shell, "dpkg-shlibdeps -O {linked...}").read()?;
    let control = shell
        .read_file(sources.join("control"))?
        .replace("@VERSION@", VERSION)
        .replace(
            "@ARCHITECTURE@",
            &cmd!(shell, "dpkg --print-architecture").read()?,
        )
        .replace(
            "@LIBRARIES@",
            libraries.trim_start_matches("shlibs:Depends="),
        );
    shell.write_file(root.join("DEBIAN/control"), control)?;
    Ok(cmd!(
        shell,
        "dpkg-deb --root-owner-group -Zgzip --build {root} {folder}"
    )
    .run()?)
}

/// Adds the wheel to `folder`, tagged with the oldest C library that it runs on.
pub(crate) fn wheel(shell: &Shell, folder: &Path) -> Result<()> {
    let tools = install::python(shell, "wheel", &["auditwheel==6.*", "patchelf"])?.join("bin");
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    cmd!(
        shell,
        "{tools}/pip wheel --quiet --no-deps --wheel-dir {scratch} ."
    )
    .run()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let path: Vec<PathBuf> = [tools.clone()]
        .into_iter()
        .chain(std::env::split_paths(&path))
        .collect();
    let built = shell.read_dir(scratch)?;
    Ok(cmd!(
        shell,
        "{tools}/auditwheel repair --strip --wheel-dir {folder} {built...}"
    )
    .env("PATH", std::env::join_paths(path)?)
    .run()?)
}
