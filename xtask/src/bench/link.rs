//! Stand-ins for real links, on the benchmark's own loopback interface.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use xshell::{Shell, cmd};

/// Does `work` while the kernel holds loopback to `rate`, in `tc`'s units.
pub(super) fn limited<T>(shell: &Shell, rate: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // The bucket holds one of loopback's packets.
    cmd!(
        shell,
        "tc qdisc add dev lo root tbf rate {rate} burst 66k latency 20ms"
    )
    .quiet()
    .run()?;
    let outcome = work();
    cmd!(shell, "tc qdisc delete dev lo root").quiet().run()?;
    outcome
}

/// Returns the address of a proxy that leads to `target`, a `round_trip` away.
pub(super) fn delayed(target: &'static str, round_trip: Duration) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(target) else {
                continue;
            };
            let ends = Arc::new([near, far]);
            for from in [0, 1] {
                let ends = ends.clone();
                thread::spawn(move || carry(&ends[from], &ends[1 - from], round_trip));
            }
        }
    });
    Ok(address)
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, round_trip: Duration) {
    let _ = to.set_nodelay(true);
    // TCP's own handshake would have taken this long.
    let opened = Instant::now() + round_trip;
    // A bound here would be a window, and would limit the rate.
    let (sender, packets) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::scope(|scope| {
        scope.spawn(move || {
            for (due, bytes) in packets {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                let _ = to.write_all(&bytes);
            }
            let _ = to.shutdown(Shutdown::Write);
        });
        let mut bytes = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            let due = Instant::now().max(opened) + round_trip / 2;
            let _ = sender.send((due, bytes[..length].to_vec()));
        }
        drop(sender);
    });
}
