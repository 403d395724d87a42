//! `ldgpu status`.

use std::time::Duration;

use anyhow::Result;
use ldgpu_link::message::{ProviderStatus, Request, Response, SessionStatus};
use ldgpu_link::{Route, control};

use super::admin;
use super::report::{Format, Table, bytes};

pub(super) fn run(format: Format) -> Result<()> {
    format.print(&fetch()?, |providers| {
        Ok(provider_table(providers)? + "\n" + &session_table(&sessions(providers))?)
    })
}

pub(super) fn fetch() -> Result<Vec<ProviderStatus>> {
    match admin::ask(&Request::Status)? {
        Response::Status(providers) => Ok(providers),
        _ => Err(control::unexpected().into()),
    }
}

pub(super) fn provider_table(providers: &[ProviderStatus]) -> Result<String> {
    if providers.is_empty() {
        return Ok("No providers are connected.\n".to_owned());
    }
    let mut table = Table::new(&[
        "PROVIDER", "STATE", "DIRECT", "SESSIONS", "QUEUED", "DEVICE",
    ]);
    for provider in providers {
        let state = if provider.draining {
            "draining"
        } else {
            "ready"
        };
        let direct = provider
            .addresses
            .first()
            .map_or("no".to_owned(), ToString::to_string);
        let sessions = format!("{}/{}", provider.sessions.len(), provider.session_limit);
        let devices = provider.platforms.iter().flatten();
        let mut devices =
            devices.map(|device| format!("{} ({})", device.name, bytes(device.memory)));
        let first = devices.next().unwrap_or_default();
        table.row(&[
            &provider.name,
            &state,
            &direct,
            &sessions,
            &provider.queued,
            &first,
        ]);
        for device in devices {
            table.row(&[&"", &"", &"", &"", &"", &device]);
        }
    }
    table.finish()
}

/// Every session, with its provider's name.
pub(super) fn sessions(providers: &[ProviderStatus]) -> Vec<(&str, &SessionStatus)> {
    let sessions = providers
        .iter()
        .flat_map(|p| p.sessions.iter().map(|s| (p.name.as_str(), s)));
    sessions.collect()
}

pub(super) fn session_table(sessions: &[(&str, &SessionStatus)]) -> Result<String> {
    if sessions.is_empty() {
        return Ok("No sessions are running.\n".to_owned());
    }
    let mut table = Table::new(&[
        "SESSION",
        "OWNER",
        "PROVIDER",
        "ROUTE",
        "RTT",
        "DEVICE MEM",
        "HOST MEM",
        "UP",
        "DOWN",
        "AGE",
    ]);
    for (provider, session) in sessions {
        let usage = session.usage;
        let milliseconds = |us| format!("{:.2} ms", f64::from(us) / 1000.0);
        let exclusive = if session.exclusive {
            " (exclusive)"
        } else {
            ""
        };
        table.row(&[
            &session.id,
            &session.owner,
            &format!("{provider}{exclusive}"),
            &session.route.map_or("-", Route::name),
            &usage.round_trip_us.map_or("-".to_owned(), milliseconds),
            &bytes(usage.device_memory),
            &bytes(usage.memory),
            &bytes(usage.uploaded),
            &bytes(usage.downloaded),
            &humantime::format_duration(Duration::from_secs(session.age)),
        ]);
    }
    table.finish()
}
