//! The library keeps threads, so it must stay loaded after `dlclose`. Its calls to itself must not
//! bind to an ICD loader that has the same names.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-Bsymbolic");
}
