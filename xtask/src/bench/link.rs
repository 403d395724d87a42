//! A stand-in for a real link: a TCP proxy on loopback that adds a delay and limits the rate.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) round_trip: Duration,
    pub(super) bytes_per_second: f64,
}

impl Link {
    /// Returns the address that leads to `target` over this link.
    pub(super) fn to(self, target: &'static str) -> Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?.to_string();
        // All connections share the link: this is when each direction is next free.
        let free = Arc::new([(); 2].map(|()| Mutex::new(Instant::now())));
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(target) else {
                    continue;
                };
                let ends = Arc::new([near, far]);
                for from in [0, 1] {
                    let (ends, free) = (ends.clone(), free.clone());
                    thread::spawn(move || self.carry(&ends[from], &ends[1 - from], &free[from]));
                }
            }
        });
        Ok(address)
    }

    fn carry(self, mut from: &TcpStream, mut to: &TcpStream, free: &Mutex<Instant>) {
        let _ = to.set_nodelay(true);
        // TCP's own handshake would have taken this long.
        let opened = Instant::now() + self.round_trip;
        let (sender, packets) = mpsc::sync_channel::<(Instant, Vec<u8>)>(16);
        thread::scope(|scope| {
            scope.spawn(move || {
                for (due, bytes) in packets {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    let _ = to.write_all(&bytes);
                }
                let _ = to.shutdown(Shutdown::Write);
            });
            let mut bytes = vec![0; 64 << 10];
            while let (Ok(length @ 1..), Ok(mut free)) = (from.read(&mut bytes), free.lock()) {
                *free = Instant::now().max(opened).max(*free)
                    + Duration::from_secs_f64(length as f64 / self.bytes_per_second);
                let due = *free + self.round_trip / 2;
                drop(free);
                let _ = sender.send((due, bytes[..length].to_vec()));
            }
            drop(sender);
        });
    }
}
