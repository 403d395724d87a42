//! A TCP proxy on loopback that resets connections at seeded points, slows down or falls silent.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::harness::*;

pub(crate) struct Proxy {
    listener: TcpListener,
    state: Arc<State>,
}

struct State {
    /// How many more connections to reset, and after how many bytes the next one.
    cuts: AtomicUsize,
    fuse: Mutex<(fastrand::Rng, usize)>,
    silent: AtomicBool,
    slow: AtomicBool,
}

impl Proxy {
    /// A pool in which every connection of a client's sessions passes through the proxy.
    pub(crate) fn in_pool(route: &str, options: &[&str]) -> (Self, Pool, std::process::Command) {
        let fuse = Mutex::new((fastrand::Rng::with_seed(7), 600_000));
        let state = Arc::new(State {
            cuts: 0.into(),
            fuse,
            silent: false.into(),
            slow: false.into(),
        });
        let proxy = Self {
            listener: TcpListener::bind("127.0.0.1:0").unwrap(),
            state,
        };
        let (mut pool, own) = (Pool::new(&[]), proxy.address());
        // No other test uses the hub's address, so a fixed port there is free.
        let port = SocketAddr::new(pool.address.ip(), 7000);
        let listen = port.to_string();
        pool.provider = Some(pool.provide(
            "gpu",
            &[&["--listen", &listen, "--advertise", &own], options].concat(),
        ));
        let mut run = pool.run(&["--route", route, "--stats"]);
        run.envs((route == "relay").then_some(("LDGPU_HUB", &own)));
        proxy.forward_to(if route == "relay" { pool.address } else { port });
        (proxy, pool, run)
    }

    pub(crate) fn address(&self) -> String {
        self.listener.local_addr().unwrap().to_string()
    }

    pub(crate) fn cut(&self, times: usize) {
        self.state.cuts.store(times, SeqCst);
    }

    pub(crate) fn cuts_left(&self) -> usize {
        self.state.cuts.load(SeqCst)
    }

    /// Cuts one connection, after this many more bytes.
    pub(crate) fn cut_after(&self, bytes: usize) {
        self.state.fuse.lock().unwrap().1 = bytes;
        self.cut(1);
    }

    pub(crate) fn slow_down(&self) {
        self.state.slow.store(true, SeqCst);
    }

    pub(crate) fn silence(&self, silent: bool) {
        self.state.silent.store(silent, SeqCst);
    }

    fn forward_to(&self, target: SocketAddr) {
        let (listener, state) = (self.listener.try_clone().unwrap(), self.state.clone());
        thread::spawn(move || {
            for near in listener.incoming().map_while(Result::ok) {
                let Ok(far) = TcpStream::connect(target) else {
                    continue;
                };
                let ends = Arc::new([near, far]);
                for from in [0, 1] {
                    let (ends, state) = (ends.clone(), state.clone());
                    thread::spawn(move || state.carry(&ends[from], &ends[1 - from]));
                }
            }
        });
    }
}

impl State {
    fn carry(&self, mut from: &TcpStream, mut to: &TcpStream) {
        let mut bytes = vec![0; 64 << 10];
        let _ = to.set_nodelay(true);
        while let Ok(length @ 1..) = from.read(&mut bytes) {
            while self.silent.load(SeqCst) {
                thread::sleep(Duration::from_millis(20));
            }
            if self.slow.load(SeqCst) {
                thread::sleep(Duration::from_millis(3));
            }
            let cut = self.cut_within(length);
            if to.write_all(&bytes[..cut.unwrap_or(length)]).is_err() || cut.is_some() {
                // With no linger, closing sends a reset.
                for end in [from, to] {
                    let _ = rustix::net::sockopt::set_socket_linger(end, Some(Duration::ZERO));
                    let _ = end.shutdown(Shutdown::Read);
                }
                return;
            }
        }
        let _ = to.shutdown(Shutdown::Read);
    }

    fn cut_within(&self, length: usize) -> Option<usize> {
        let (random, fuse) = &mut *self.fuse.lock().unwrap();
        if self.cuts.load(SeqCst) == 0 {
            return None;
        }
        if *fuse >= length {
            *fuse -= length;
            return None;
        }
        self.cuts.fetch_sub(1, SeqCst);
        // Short fuses fall in handshakes and commands, and long ones in transfers.
        let longest = 1 << random.u32(12..20);
        Some(std::mem::replace(fuse, random.usize(..longest)))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.silence(false);
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
    }
}
