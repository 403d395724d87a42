//! `ldgpu devices`.

use std::process::ExitCode;

use anyhow::Result;
use ldgpu_link::control;
use ldgpu_link::message::{Request, Response};
use serde::Serialize;

use super::admin;
use super::report::{self, Format, Table};

pub(super) const EMPTY_POOL: &str = "the pool has no devices\nhint: run `ldgpu provide` on a machine with a GPU; `ldgpu status` shows providers that are draining";

#[derive(Serialize)]
struct Listed<'a> {
    provider: &'a str,
    api: &'a str,
    platform: &'a str,
    name: &'a str,
    kind: &'a str,
    memory: u64,
    sessions: u32,
    available: bool,
    direct: bool,
}

pub(super) fn run(format: Format) -> Result<ExitCode> {
    let request = Request::Offers {
        api: None,
        exclusive: false,
        choosing: false,
    };
    let Response::Offers(offers) = admin::ask(&request)? else {
        return Err(control::unexpected().into());
    };
    let listed = offers.iter().flat_map(|offer| {
        offer.platform.devices.iter().map(|device| Listed {
            provider: &offer.provider,
            api: &offer.platform.api,
            platform: &offer.platform.name,
            name: &device.name,
            kind: &device.kind,
            memory: device.memory,
            sessions: offer.sessions,
            available: offer.obstacle.is_none(),
            direct: offer.direct,
        })
    });
    let listed: Vec<_> = listed.collect();
    format.print(&listed, |listed| table(listed))?;
    if listed.is_empty() {
        eprintln!("ldgpu: {EMPTY_POOL}");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn table(listed: &[Listed]) -> Result<String> {
    if listed.is_empty() {
        return Ok(String::new());
    }
    let mut table = Table::new(&[
        "PROVIDER", "DEVICE", "KIND", "MEMORY", "PLATFORM", "SESSIONS",
    ]);
    for device in listed {
        let memory = report::bytes(device.memory);
        let note = if device.available { "" } else { " (taken)" };
        let sessions = format!("{}{note}", device.sessions);
        table.row(&[
            &device.provider,
            &device.name,
            &device.kind,
            &memory,
            &device.platform,
            &sessions,
        ]);
    }
    table.finish()
}
