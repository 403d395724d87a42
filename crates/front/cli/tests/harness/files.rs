//! Where the tests find the repository, the build and the downloads.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::path::{Path, PathBuf};

pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../..")
        .join(path)
}

/// A file beside the program under test.
pub(crate) fn built(name: &str) -> PathBuf {
    Path::new(env!("CARGO_BIN_EXE_ldgpu")).with_file_name(name)
}

/// Something that `cargo xtask test` has installed.
pub(crate) fn cached(path: &str) -> PathBuf {
    let usual = || Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("test-cache");
    let cache = std::env::var_os("LDGPU_TEST_CACHE").map_or_else(usual, PathBuf::from);
    let path = cache.join(path);
    assert!(path.exists(), "no {path:?}: `cargo xtask test` installs it");
    path
}
