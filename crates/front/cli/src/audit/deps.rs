//! `ldgpu audit deps`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use ldgpu_audit::Finding;
use ldgpu_audit::deps::{self, Report};

use super::{Output, text};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Programs, shared libraries, folders and wheels
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Options {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        self.output.finish(deps::audit(&self.files))
    }
}

impl super::Report for Report {
    fn findings(&mut self) -> (&str, &mut Vec<Finding>) {
        (&self.subject, &mut self.findings)
    }

    fn print(reports: &[Self], out: &mut dyn Write) -> io::Result<()> {
        let in_full = reports.len() <= text::FEW;
        for report in reports.iter().filter(|r| in_full || !r.findings.is_empty()) {
            let path = text::printable(&report.path);
            writeln!(out, "{path}: {}", text::verdict(&report.findings))?;
            if in_full {
                libraries(report, out)?;
            }
            text::findings(out, &report.findings)?;
            if report.bundle_bytes > 0 {
                let size = deps::megabytes(report.bundle_bytes);
                writeln!(out, "\nbundling its GPU libraries would add {size}")?;
            }
            if reports.len() == 1 {
                return Ok(());
            }
            writeln!(out)?;
        }
        text::total(
            out,
            "ELF file",
            reports.iter().map(|report| &report.findings[..]),
        )
    }
}

fn libraries(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    for library in &report.libraries {
        let place = match (&library.path, library.origin) {
            (Some(path), Some(origin)) => format!("{path} ({origin})"),
            _ => "not found".into(),
        };
        writeln!(
            out,
            "  {}",
            text::printable(&format!("{} => {place}", library.name))
        )?;
    }
    Ok(())
}
