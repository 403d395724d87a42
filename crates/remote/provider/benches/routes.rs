//! What each route costs, with the echo worker at its end: `cargo bench -p ldgpu-provider`.

#![allow(clippy::unwrap_used, reason = "a failure here is the benchmark's")]

#[allow(dead_code, reason = "the pool tests use the rest")]
#[path = "../tests/pool/rig.rs"]
mod rig;

use std::io::{Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use rig::*;

const STREAMED: u32 = 256 << 20;

fn main() {
    let rig = Rig::new();
    let _provider = rig.provide("gpu");
    let pools = ROUTES.map(|route| rig.client(route.name(), route));
    for pool in pools.iter().cycle().take(4) {
        let start = median(9, || {
            // The provider gets time to start its next spare.
            thread::sleep(Duration::from_millis(100));
            let began = Instant::now();
            let dialer = open(pool);
            Talk::echo(&dialer);
            let elapsed = began.elapsed();
            leave(&dialer);
            elapsed
        });
        let dialer = open(pool);
        let mut talk = Talk::echo(&dialer);
        let round_trip = median(5001, || timed(|| talk.check(8)));
        let megabyte = vec![0; 1 << 20];
        let streaming = median(5, || {
            let mut stream = Talk::start(&dialer, &format!("swallow {STREAMED}"))
                .stream
                .sock;
            stream.read_exact(&mut [0]).unwrap();
            timed(|| {
                (0..STREAMED >> 20).for_each(|_| stream.write_all(&megabyte).unwrap());
                stream.read_exact(&mut [0]).unwrap();
            })
        });
        let rate = f64::from(STREAMED) / streaming.as_secs_f64() / 1e9;
        let route = talk.route;
        println!(
            "{route:6}  first echo {start:8.2?}  round trip {round_trip:8.1?}  bare stream {rate:.2} GB/s"
        );
        leave(&dialer);
    }
}

fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn median(runs: usize, run: impl FnMut() -> Duration) -> Duration {
    let mut times: Vec<_> = std::iter::repeat_with(run).take(runs).collect();
    times.sort();
    times[runs / 2]
}
