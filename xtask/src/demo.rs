//! `cargo xtask demo`: a whole pool on this machine, and a real program running through it.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::install;
use crate::pool::{self, Pool};

const NEXT: &str = "
To do the same between two machines, copy ldgpu and libldgpu_opencl from target/release to both.

  With the GPU:  ldgpu hub &
                 ldgpu ticket new gpu --role provider | ldgpu join && ldgpu provide
  Without it:    ssh GPU-MACHINE ldgpu ticket new me --role client | ldgpu join && ldgpu run -- PROGRAM";

pub(crate) fn run(shell: &Shell) -> Result<()> {
    let program = pool::compile(shell, "xtask/programs/mandelbrot.c")?;
    let ldgpu = pool::build(shell)?;
    if cmd!(shell, "{ldgpu} provide --list")
        .quiet()
        .ignore_stdout()
        .ignore_stderr()
        .run()
        .is_err()
    {
        eprintln!("This machine has no OpenCL driver, so PoCL will offer its CPU.");
        install::debian(shell, &["pocl-opencl-icd"])?;
    }
    eprintln!("\nStarting a hub and a provider on loopback.");
    let pool = Pool::start(&ldgpu, &Vec::new(), &[], &[])?;
    eprintln!("\n$ ldgpu devices");
    ensure!(
        pool.client().arg("devices").status()?.success(),
        "the pool could not be listed"
    );
    eprintln!("\n$ ldgpu run --stats -- mandelbrot mandelbrot.bmp");
    let picture = crate::target().join("mandelbrot.bmp");
    ensure!(
        pool.client()
            .args(["run", "--stats", "--"])
            .args([program, picture])
            .status()?
            .success(),
        "the program failed"
    );
    eprintln!("{NEXT}");
    Ok(())
}
