//! The audit commands.

mod archives;
mod deps;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use ldgpu_audit::{Baseline, Error, Finding, Severity};

use crate::output;
use serde::Serialize;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say whether archives will link, or whether binaries will load
    #[command(subcommand)]
    Audit(Audit),
}

#[derive(clap::Subcommand)]
pub(crate) enum Audit {
    /// Would the archives link, and do they offer all that the shared library does?
    Static(Box<archives::Options>),
    /// What programs, libraries and wheels need at load time, and whether they would get it
    Deps(deps::Options),
}

/// The options of both audits.
#[derive(clap::Args)]
struct Output {
    /// Accept the findings that this file lists
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write a baseline that accepts all of today's findings
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// Print everything, as JSON
    #[arg(long)]
    json: bool,
}

/// The report of either audit.
trait Report: Serialize + Sized {
    /// What a baseline calls it, and what is wrong with it.
    fn findings(&mut self) -> (&str, &mut Vec<Finding>);

    fn print(reports: &[Self], out: &mut dyn Write) -> io::Result<()>;
}

#[derive(Serialize)]
struct Document<R> {
    format: u32,
    faults: usize,
    warnings: usize,
    /// The items that the baseline accepted.
    accepted: usize,
    unreadable: Vec<Unreadable>,
    reports: Vec<R>,
}

#[derive(Serialize)]
struct Unreadable {
    path: String,
    error: String,
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<ExitCode> {
        let Self::Audit(audit) = self;
        match audit {
            Audit::Static(options) => options.run(),
            Audit::Deps(options) => options.run(),
        }
    }
}

impl Output {
    /// Applies the baseline to the outcomes, prints them and gives the exit status.
    fn finish<R: Report>(
        &self,
        outcomes: impl IntoIterator<Item = Result<R, Error>>,
    ) -> anyhow::Result<ExitCode> {
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        let (mut reports, mut unreadable) = (Vec::new(), Vec::new());
        for outcome in outcomes {
            match outcome {
                Ok(report) => reports.push(report),
                Err(error) => {
                    for (index, line) in error.to_string().lines().enumerate() {
                        let prefix = if index == 0 { "ldgpu: " } else { "" };
                        eprintln!("{prefix}{}", text::printable(line));
                    }
                    unreadable.push(Unreadable {
                        path: error.path.display().to_string(),
                        error: error.problem.to_string(),
                    });
                }
            }
        }
        let baseline = match &self.write_baseline {
            Some(path) if unreadable.is_empty() => {
                let subjects = reports.iter_mut().map(Report::findings);
                Some(Baseline::write(
                    path,
                    subjects.map(|(name, findings)| (name, &findings[..])),
                )?)
            }
            _ => baseline,
        };
        let accepted = baseline.map_or(0, |baseline| accept(baseline, &mut reports));
        let mut count = |severity| {
            let findings = reports.iter_mut().flat_map(|report| report.findings().1);
            findings
                .filter(|finding| finding.severity == severity)
                .count()
        };
        let document = Document {
            format: 1,
            faults: count(Severity::Fault),
            warnings: count(Severity::Warning),
            accepted,
            unreadable,
            reports,
        };
        self.print(&document).context("cannot write the report")?;
        Ok(match document.unreadable.len() {
            0 => u8::from(document.faults > 0).into(),
            _ => crate::FAILED.into(),
        })
    }

    fn print<R: Report>(&self, document: &Document<R>) -> anyhow::Result<()> {
        if self.json {
            output::print_json(document)
        } else if !document.reports.is_empty() || document.unreadable.is_empty() {
            output::stream(|out| R::print(&document.reports, out))
        } else {
            Ok(())
        }
    }
}

fn accept<R: Report>(mut baseline: Baseline, reports: &mut [R]) -> usize {
    let subjects = reports.iter_mut().map(Report::findings);
    let accepted = subjects
        .map(|(subject, findings)| baseline.apply(subject, findings))
        .sum();
    eprintln!("The baseline accepts {}.", text::counted(accepted, "item"));
    let unused: Vec<_> = baseline
        .unused_lines()
        .map(|line| line.to_string())
        .collect();
    if !unused.is_empty() {
        eprintln!("Its lines that match nothing: {}", text::some(&unused, 10));
    }
    accepted
}
