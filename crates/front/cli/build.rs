//! Links `client/main.rs` as a shared object.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=client/exports.map");
    let exports = std::path::absolute("client/exports.map")?;
    let exports = format!("--version-script={}", exports.display());
    // The library keeps threads, so it must stay loaded after `dlclose`. Its calls to itself must
    // not bind to an ICD loader that has the same names.
    for argument in [
        "-shared",
        "-Wl,-z,nodelete,-Bsymbolic",
        "-Xlinker",
        &exports,
    ] {
        println!("cargo::rustc-link-arg-bin=libldgpu_opencl={argument}");
    }
    Ok(())
}
