//! Prints the nanoseconds that a warm call takes: linked in the ordinary way, then through the
//! bindings. `cargo xtask bench-load` supplies NVRTC to the linker, and runs this.

use std::time::Instant;

const CALLS: u32 = 100_000;

unsafe extern "C" {
    fn nvrtcVersion(major: *mut i32, minor: *mut i32) -> u32;
}

#[inline(never)]
fn time(mut succeeds: impl FnMut(&mut i32, &mut i32) -> bool) -> f64 {
    let (mut major, mut minor, start) = (0, 0, Instant::now());
    for _ in 0..CALLS {
        assert!(succeeds(&mut major, &mut minor));
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

fn main() {
    let (mut linked, mut lazy) = (f64::MAX, f64::MAX);
    for _ in 0..200 {
        // SAFETY: both pointers are to live variables.
        unsafe {
            linked = linked.min(time(|major, minor| nvrtcVersion(major, minor) == 0));
            lazy = lazy.min(time(|major, minor| {
                ldgpu::cuda::nvrtc::nvrtcVersion(major, minor).is_ok()
            }));
        }
    }
    println!("{linked} {lazy}");
}
