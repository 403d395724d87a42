//! Puts together what the client library has recorded in each of a program's processes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use bytesize::ByteSize;
use ldgpu_opencl_protocol::settings::Statistics;

/// How many calls are named.
const COSTLIEST: usize = 8;

pub(super) fn print_statistics(folder: &Path) -> Result<()> {
    let mut routes: BTreeMap<_, (usize, Statistics)> = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some() {
            let one: Statistics = serde_json::from_slice(&fs::read(path)?)?;
            let (sessions, all) = routes.entry((one.provider, one.route)).or_default();
            *sessions += 1;
            (all.sent, all.received) = (all.sent + one.sent, all.received + one.received);
            all.connections += one.connections;
            for (call, (trips, seconds)) in one.calls {
                let total = all.calls.entry(call).or_default();
                *total = (total.0 + trips, total.1 + seconds);
            }
        }
    }
    if routes.is_empty() {
        eprintln!("ldgpu: the program started no session");
    }
    for ((provider, route), (sessions, all)) in routes {
        let mut calls: Vec<_> = all.calls.into_iter().collect();
        calls.sort_by_key(|(_, (trips, _))| std::cmp::Reverse(*trips));
        let (trips, seconds) = calls
            .iter()
            .fold((0, 0.0), |sum, (_, cost)| (sum.0 + cost.0, sum.1 + cost.1));
        eprintln!("ldgpu: statistics for {provider}");
        eprintln!("  route        {route}");
        eprintln!("  sessions     {sessions}");
        eprintln!("  connections  {}", all.connections);
        eprintln!("  sent         {} bytes ({})", all.sent, ByteSize(all.sent));
        eprintln!(
            "  received     {} bytes ({})",
            all.received,
            ByteSize(all.received)
        );
        eprintln!("  waiting      {seconds:.3} s");
        eprintln!("  round trips  {trips}");
        for (call, (trips, seconds)) in calls.iter().take(COSTLIEST) {
            eprintln!("    {call:<30} {trips:>9} {seconds:>9.3} s");
        }
    }
    Ok(())
}

pub(super) fn write_trace(folder: &Path, file: File) -> Result<()> {
    let (mut trace, mut separator) = (BufWriter::new(file), "");
    write!(trace, "[")?;
    for entry in fs::read_dir(folder)? {
        for line in BufReader::new(File::open(entry?.path())?).lines() {
            write!(
                trace,
                "{}\n{}",
                std::mem::replace(&mut separator, ","),
                line?
            )?;
        }
    }
    writeln!(trace, "\n]")?;
    Ok(trace.flush()?)
}
