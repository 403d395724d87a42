//! `/metrics` for Prometheus and `/health`, over plain HTTP.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ldgpu_link::Route;
use ldgpu_service::{Lobby, Visitor};
use prometheus::{GaugeVec, IntCounter, Opts, Registry, TEXT_FORMAT, TextEncoder};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::Shared;

const REQUEST_LIMIT: u64 = 16 << 10;

#[derive(Default)]
pub(crate) struct Counters {
    sessions: AtomicU64,
    refusals: AtomicU64,
}

impl Counters {
    pub(crate) fn count_session(&self) {
        self.sessions.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn count_refusal(&self) {
        self.refusals.fetch_add(1, Ordering::Relaxed);
    }
}

pub(crate) async fn serve(hub: Arc<Shared>, mut lobby: Lobby) {
    loop {
        let Visitor { socket, mut seat } = lobby.accept().await;
        let hub = hub.clone();
        tokio::spawn(async move { seat.hold(respond(&hub, socket)).await });
    }
}

async fn respond(hub: &Shared, mut socket: TcpStream) -> io::Result<()> {
    let (status, body) = match read_path(&mut socket).await?.split('?').next() {
        Some("/health") => ("200 OK", "ok\n".to_owned()),
        Some("/metrics") => ("200 OK", render(hub).map_err(io::Error::other)?),
        _ => ("404 Not Found", "try /metrics or /health\n".to_owned()),
    };
    let length = body.len();
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {TEXT_FORMAT}; charset=utf-8\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    );
    socket.write_all(response.as_bytes()).await
}

async fn read_path(socket: &mut TcpStream) -> io::Result<String> {
    let (mut head, mut socket) = (Vec::new(), socket.take(REQUEST_LIMIT));
    while socket.read_buf(&mut head).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request
            .parse(&head)
            .map_err(io::Error::other)?
            .is_complete()
        {
            return Ok(request.path.unwrap_or_default().to_owned());
        }
    }
    Err(io::ErrorKind::UnexpectedEof.into())
}

fn render(hub: &Shared) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("ldgpu".into()), None)?;
    let counter = |name: &str, help: &str, value| {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        registry.register(Box::new(counter))
    };
    let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
    counter(
        "sessions_opened_total",
        "Sessions opened",
        read(&hub.counters.sessions),
    )?;
    let refusals = read(&hub.counters.refusals);
    counter(
        "tickets_refused_total",
        "Connections with an unknown, revoked or expired ticket",
        refusals,
    )?;
    counter(
        "relayed_bytes_total",
        "Bytes relayed",
        hub.relay.pipes.moved(),
    )?;

    let gauge = |name: &str, help: &str, labels: &[&str]| {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        registry.register(Box::new(gauge.clone())).map(|()| gauge)
    };
    let providers = gauge("providers", "Connected providers", &[])?;
    let draining = gauge(
        "provider_draining",
        "1 if it takes no new sessions",
        &["provider"],
    )?;
    let queued = gauge(
        "sessions_queued",
        "Sessions waiting to start",
        &["provider"],
    )?;
    let devices = gauge("devices", "Devices on offer", &["provider", "device"])?;
    let sessions = gauge(
        "sessions",
        "Running sessions",
        &["provider", "owner", "route"],
    )?;
    let memory = gauge(
        "worker_memory_bytes",
        "Workers' resident memory",
        &["provider", "owner"],
    )?;
    let device_memory = gauge(
        "device_memory_bytes",
        "Sessions' objects on devices",
        &["provider", "owner"],
    )?;
    let status = hub.status();
    providers
        .with_label_values::<&str>(&[])
        .set(status.len() as f64);
    for provider in &status {
        let name = provider.name.as_str();
        draining
            .with_label_values(&[name])
            .set(f64::from(provider.draining));
        queued
            .with_label_values(&[name])
            .set(provider.queued as f64);
        for device in provider.platforms.iter().flatten() {
            devices.with_label_values(&[name, &device.name]).inc();
        }
        for session in &provider.sessions {
            let route = session.route.map_or("none", Route::name);
            sessions
                .with_label_values(&[name, &session.owner, route])
                .inc();
            memory
                .with_label_values(&[name, &session.owner])
                .add(session.usage.memory as f64);
            device_memory
                .with_label_values(&[name, &session.owner])
                .add(session.usage.device_memory as f64);
        }
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}
