//! `ldgpu audit static`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use ldgpu_audit::Finding;
use ldgpu_audit::archives::{Auditor, Report, Request};

use super::{Output, text};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("input").required(true))]
pub(crate) struct Options {
    /// Archives, objects or linker scripts in link order, then any shared libraries that they need
    #[arg(value_name = "ARCHIVE", group = "input")]
    archives: Vec<PathBuf>,
    /// The shared library whose exports the archives must offer
    #[arg(long, value_name = "LIBRARY", conflicts_with_all = ["pkg_config", "prefix"])]
    shared: Vec<PathBuf>,
    /// Audit the static link line of this pkg-config package
    #[arg(long, value_name = "NAME", group = "input")]
    pkg_config: Vec<String>,
    /// Audit each archive in or below this folder against the shared library beside it
    #[arg(long, value_name = "FOLDER", group = "input")]
    prefix: Option<PathBuf>,
    /// A library that the archives may depend on
    #[arg(short = 'l', value_name = "NAME")]
    libraries: Vec<String>,
    /// A folder to look for libraries in
    #[arg(short = 'L', value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    /// The archives must also be fit to go into a shared library
    #[arg(long)]
    pic: bool,
    #[command(flatten)]
    output: Output,
}

impl Options {
    pub(super) fn run(self) -> anyhow::Result<ExitCode> {
        let auditor = Auditor::new()?;
        let base = Request {
            archives: self.archives,
            shared: self.shared,
            libraries: self.libraries,
            folders: self.folders,
            pic: self.pic,
            ..Request::default()
        };
        let requests = if let Some(prefix) = &self.prefix {
            auditor.pairs(prefix, &base)?
        } else if self.pkg_config.is_empty() {
            vec![base]
        } else {
            let packages = self
                .pkg_config
                .iter()
                .map(|name| auditor.package(name, &base));
            packages.collect::<Result<_, _>>()?
        };
        self.output
            .finish(requests.iter().map(|request| auditor.audit(request)))
    }
}

impl super::Report for Report {
    fn findings(&mut self) -> (&str, &mut Vec<Finding>) {
        (&self.subject, &mut self.findings)
    }

    fn print(reports: &[Self], out: &mut dyn Write) -> io::Result<()> {
        if let [report] = reports {
            return print(report, out);
        }
        let in_full = reports.len() <= text::FEW;
        for report in reports.iter().filter(|r| in_full || !r.findings.is_empty()) {
            print(report, out)?;
            writeln!(out)?;
        }
        text::total(
            out,
            "library pair",
            reports.iter().map(|report| &report.findings[..]),
        )
    }
}

fn print(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut subject = text::some(&report.archives, 3);
    if !report.shared.is_empty() {
        subject += &format!(" against {}", text::some(&report.shared, 3));
    }
    let members = text::counted(report.members, "member");
    let symbols = text::counted(report.public_symbols, "public symbol");
    writeln!(
        out,
        "{subject} ({members}, {symbols}): {}",
        text::verdict(&report.findings)
    )?;
    text::findings(out, &report.findings)?;
    writeln!(out)?;
    let dependencies = report.dependencies.iter();
    let dependencies: Vec<_> = dependencies
        .map(|dependency| {
            format!(
                "{} ({})",
                text::file_name(&dependency.path),
                dependency.symbols
            )
        })
        .collect();
    if !dependencies.is_empty() {
        writeln!(
            out,
            "symbols from other libraries: {}",
            text::some(&dependencies, 8)
        )?;
    }
    match &report.link_line {
        Some(line) => {
            let words: Vec<_> = line.iter().map(|word| text::quoted(word)).collect();
            writeln!(out, "link with: {}", words.join(" "))
        }
        None => writeln!(out, "no link line works for all of it"),
    }
}
