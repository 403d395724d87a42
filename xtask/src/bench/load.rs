//! `cargo xtask bench-load`: warm calls beside ordinary linking, and Python beside cuda-pathfinder.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::areas::loader::{CUDA_13, wheel_environment};

const ROUNDS: usize = 31;

pub(crate) fn run(shell: &Shell) -> Result<()> {
    let wheels = CUDA_13.install(shell)?;
    let scratch = tempfile::tempdir()?;
    calls(shell, &wheels, scratch.path())?;
    imports(shell, &wheels, scratch.path())
}

fn calls(shell: &Shell, wheels: &Path, scratch: &Path) -> Result<()> {
    let cuda = wheels.join("nvidia/cu13");
    let (nvrtc, release) = (
        cuda.join("lib/libnvrtc.so.13"),
        crate::target().join("release"),
    );
    cmd!(
        shell,
        "cargo build --release --package ldgpu-cli --package ldgpu-c"
    )
    .run()?;
    cmd!(shell, "cargo rustc --release --package ldgpu --bench calls --features nvrtc -- -Clink-arg={nvrtc} --emit=link={scratch}/rust").run()?;
    cmd!(shell, "{release}/ldgpu stub nvrtc -o {scratch}").run()?;
    let compile = || {
        cmd!(
            shell,
            "cc -O2 -I{cuda}/include crates/libraries/loader/benches/calls.c"
        )
    };
    let (linked, stubbed) = (scratch.join("linked"), scratch.join("stubbed"));
    compile()
        .arg(&nvrtc)
        .args(["-lm", "-o"])
        .arg(&linked)
        .run()?;
    let stand_ins = [scratch.join("nvrtc_stubs.c"), release.join("libldgpu.a")];
    compile()
        .args(stand_ins)
        .args(["-lm", "-o"])
        .arg(&stubbed)
        .run()?;

    let mut best = [f64::MAX; 4];
    for _ in 0..ROUNDS {
        let mut times = Vec::new();
        for program in [&scratch.join("rust"), &linked, &stubbed] {
            let command = cmd!(shell, "{program}").env("LD_LIBRARY_PATH", cuda.join("lib"));
            times.extend(command.read()?.split(' ').map(str::parse::<f64>));
        }
        for (best, time) in best.iter_mut().zip(times) {
            *best = best.min(time?);
        }
    }
    println!(
        "\n{:24}{:>10}{:>10}",
        "nvrtcVersion, best ns", "linked", "ldgpu"
    );
    println!("{:24}{:10.2}{:10.2}", "Rust", best[0], best[1]);
    println!(
        "{:24}{:10.2}{:10.2}\n",
        "C, through a stand-in", best[2], best[3]
    );
    Ok(())
}

fn imports(shell: &Shell, wheels: &Path, scratch: &Path) -> Result<()> {
    let python = wheel_environment(shell, scratch)?.join("bin/python");
    let ask = "import site; print(site.getsitepackages()[0])";
    let site = cmd!(shell, "{python} -c {ask}").read()?;
    symlink(wheels.join("nvidia"), Path::new(&site).join("nvidia"))?;
    let programs = [
        "from cuda import pathfinder; pathfinder.load_nvidia_dynamic_lib('cudart')",
        "from ldgpu import pathfinder; pathfinder.load_nvidia_dynamic_lib('cudart')",
        "import ldgpu; ldgpu.load('cudart')",
        "import ldgpu; ldgpu.find('cudart')",
    ];
    let mut times = programs.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for (program, times) in programs.iter().zip(&mut times) {
            let timed = format!(
                "from time import perf_counter as now; start = now(); {program}; print(now() - start)"
            );
            times.push(cmd!(shell, "{python} -c {timed}").read()?.parse::<f64>()?);
        }
    }
    let medians = times.map(super::median);
    let peer = medians[0];
    println!("\n{:>10}{:>8}  in a new interpreter", "median ms", "ratio");
    for (program, median) in programs.iter().zip(medians) {
        println!("{:10.2}{:8.1}  {program}", median * 1e3, peer / median);
    }
    Ok(())
}
