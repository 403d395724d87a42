//! `cargo xtask bench-audit`: the audits beside the pipelines that people use in their place.

use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::install;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How often each command is timed
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> Result<()> {
    install::debian(shell, &["libssl-dev", "llvm-15-dev"])?;
    cmd!(shell, "cargo build --release --package ldgpu-cli").run()?;
    shell.set_var("LDGPU", crate::target().join("release/ldgpu"));
    let scratch = tempfile::tempdir()?;
    let _inside = shell.push_dir(scratch.path());
    let system = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let mut pairs = vec![
        (
            "libcrypto".into(),
            format!("{system}/libcrypto.a"),
            format!("{system}/libcrypto.so"),
        ),
        (
            "LLVM 15".into(),
            "/usr/lib/llvm-15/lib/libLLVM*.a".into(),
            format!("{system}/libLLVM-15.so.1"),
        ),
    ];
    for symbols in [50_000, 200_000, 800_000] {
        let library = generate(shell, scratch.path(), symbols)?;
        pairs.push((
            format!("{symbols} symbols"),
            format!("{library}.a"),
            format!("{library}.so"),
        ));
    }
    println!("| Input | ldgpu | CPU | Peer | CPU | Peer / ldgpu |\n|---|--:|--:|--:|--:|--:|");
    for (name, archives, shared) in pairs {
        let ours = format!("$LDGPU audit static {archives} --shared {shared}");
        let list = "llvm-nm-15 --defined-only --extern-only --no-sort --just-symbol-name";
        let peer = format!(
            "{list} -D {shared} | cut -d@ -f1 | sort -u > so & \
             {list} {archives} | sort -u > a; wait; comm -23 so a"
        );
        compare(shell, &name, [&ours, &peer], options.rounds)?;
    }
    let programs = [
        "$LDGPU audit deps /usr/bin",
        "ldd -r $(find /usr/bin -type f)",
    ];
    compare(shell, "`deps /usr/bin`", programs, options.rounds.min(3))
}

/// Runs the two scripts in turn, and prints the median time and the mean processor time of each.
fn compare(shell: &Shell, name: &str, scripts: [&str; 2], rounds: u16) -> Result<()> {
    let mut samples = [(Vec::new(), 0.0), (Vec::new(), 0.0)];
    // The first round fills the page cache.
    for round in 0..=rounds {
        for (script, (times, processor)) in scripts.iter().zip(&mut samples) {
            let mut command = Command::from(cmd!(shell, "bash -c {script}").env("LC_ALL", "C"));
            let (before, start) = (children_milliseconds()?, Instant::now());
            let status = command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()?;
            let elapsed = start.elapsed().as_secs_f64() * 1e3;
            ensure!(
                matches!(status.code(), Some(0 | 1)),
                "`{script}` failed: {status}"
            );
            if round > 0 {
                times.push(elapsed);
                *processor += (children_milliseconds()? - before) / f64::from(rounds);
            }
        }
    }
    let [(ours, our_cpu), (peer, peer_cpu)] =
        samples.map(|(times, processor)| (super::median(times), processor));
    let ratio = peer / ours;
    println!(
        "| {name} | {ours:.1} ms | {our_cpu:.0} ms | {peer:.1} ms | {peer_cpu:.0} ms | {ratio:.1} |"
    );
    Ok(())
}

/// `cutime` and `cstime`, which Linux gives in hundredths of a second.
fn children_milliseconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat
        .rsplit_once(") ")
        .context("no name in /proc/self/stat")?;
    let ticks = fields.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? * 10.0)
}

/// Builds a pair whose members have 1000 symbols, each of which needs one of the next member.
fn generate(shell: &Shell, folder: &Path, symbols: usize) -> Result<String> {
    let _inside = shell.push_dir(shell.create_dir(folder.join(symbols.to_string()))?);
    let mut objects = Vec::new();
    for first in (0..symbols).step_by(1000) {
        let mut source = String::from(".section .note.GNU-stack,\"\",%progbits\n.data\n");
        for symbol in first..first + 1000 {
            let next = (symbol + 1000) % symbols;
            writeln!(
                source,
                ".globl symbol_{symbol}\nsymbol_{symbol}: .quad symbol_{next}"
            )?;
        }
        let object = format!("{first}.o");
        cmd!(shell, "as -o {object}").stdin(source).quiet().run()?;
        objects.push(object);
    }
    let objects = &objects;
    cmd!(shell, "ar rc libx.a {objects...}").quiet().run()?;
    cmd!(shell, "cc -shared -s -o libx.so {objects...}")
        .quiet()
        .run()?;
    Ok(shell.current_dir().join("libx").display().to_string())
}
