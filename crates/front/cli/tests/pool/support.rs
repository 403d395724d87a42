//! An OpenCL program to run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use crate::harness::*;

/// The program of `squares.c`.
pub(crate) fn squares() -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("squares");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/pool/squares.c");
        let fresh = program.with_extension(std::process::id().to_string());
        succeed(
            Command::new("cc")
                .args([source, "-lOpenCL", "-o"])
                .arg(&fresh),
        );
        std::fs::rename(fresh, &program).unwrap();
        program
    })
}

/// Starts a program that has a session, and keeps it until [`Daemon::wait`] lets it go on.
pub(crate) fn hold(run: &mut Command) -> Daemon {
    let mut program = start_holding(run);
    program.wait_for("right on ");
    program
}

/// The same, without waiting for its first result.
pub(crate) fn start_holding(run: &mut Command) -> Daemon {
    Daemon::start(run.arg(squares()).arg("hold").stdin(Stdio::piped()))
}

/// Lets a holding program go on, and checks that it ends well.
#[track_caller]
pub(crate) fn finishes(mut program: Daemon) {
    assert!(program.wait().success() && program.log().contains("right again"));
}

/// Lets a holding program go on, and checks that it fails and is told `why`.
#[track_caller]
pub(crate) fn is_lost(mut program: Daemon, why: &str) {
    assert_eq!(program.wait().code(), Some(1));
    assert!(program.log().contains(why) && !program.log().contains("right again"));
}
