//! `opencl-sys` supplies types and constants, and also asks the linker for `-lOpenCL`. The client
//! is an OpenCL library itself and the worker loads one at run time, so an empty archive answers.

fn main() -> std::io::Result<()> {
    let folder = std::env::var("OUT_DIR").map_err(std::io::Error::other)?;
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-search=native={folder}");
    std::fs::write(format!("{folder}/libOpenCL.a"), "!<arch>\n")
}
