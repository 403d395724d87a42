//! `ldgpu doctor`.

use std::fmt;
use std::process::ExitCode;
use std::time::Duration;

use ldgpu_finder::Finder;
use ldgpu_finder::doctor::{Problem, Report, section};
use ldgpu_link::text::printable;
use ldgpu_link::{Pool, PoolError};
use serde::Serialize;

use super::Common;
use crate::output::{print, print_json};

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Whole {
    #[serde(flatten)]
    report: Report,
    pool: Option<PoolState>,
}

#[derive(Serialize)]
struct PoolState {
    hub: String,
    /// `None` if the hub did not answer.
    platforms: Option<Vec<Offered>>,
}

#[derive(Serialize)]
struct Offered {
    provider: String,
    name: String,
    devices: Vec<String>,
}

pub(super) fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let mut report = Finder::for_this_process().doctor(options.common.cuda)?;
    let pool = pool(&mut report.problems);
    let whole = Whole { report, pool };
    if options.common.json {
        print_json(&whole)?;
    } else {
        let pool =
            fmt::from_fn(|f| section(f, "Pool", whole.pool.iter().flat_map(PoolState::lines)));
        print(format!(
            "{}{pool}{}",
            whole.report.inventory(),
            whole.report.findings()
        ))?;
    }
    Ok(ExitCode::from(u8::from(!whole.report.problems.is_empty())))
}

fn pool(problems: &mut Vec<Problem>) -> Option<PoolState> {
    let mut failed = |error: PoolError| {
        if !matches!(error, PoolError::NoTicket) {
            let text = error.to_string();
            let (cause, fix) = text
                .split_once("\nhint: ")
                .unwrap_or((&text, "run `ldgpu status`"));
            problems.push(Problem::new(cause, None, fix));
        }
    };
    let pool = Pool::from_environment().map_err(&mut failed).ok()?;
    let offers = pool
        .offers(crate::opencl::API, Duration::from_secs(5))
        .map_err(failed)
        .ok();
    let offered = |offer: ldgpu_link::Offer| Offered {
        provider: offer.provider,
        name: offer.platform.name,
        devices: offer
            .platform
            .devices
            .into_iter()
            .map(|device| device.name)
            .collect(),
    };
    Some(PoolState {
        hub: pool.ticket().hub.to_string(),
        platforms: offers.map(|offers| offers.into_iter().map(offered).collect()),
    })
}

impl PoolState {
    fn lines(&self) -> Vec<String> {
        let state = match self.platforms.as_deref() {
            None => ", which cannot be used",
            Some([]) => ", where nothing is on offer",
            Some(_) => "",
        };
        let platforms = self.platforms.iter().flatten().map(|platform| {
            printable(&format!(
                "  {}: {} ({})",
                platform.provider,
                platform.name,
                platform.devices.join(", ")
            ))
        });
        [format!("hub {}{state}", self.hub)]
            .into_iter()
            .chain(platforms)
            .collect()
    }
}
