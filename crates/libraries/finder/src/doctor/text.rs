//! The report as text.

use std::fmt::{self, Display, Formatter};

use super::{Problem, Report};

impl Report {
    /// What is installed, without the problems.
    pub fn inventory(&self) -> impl Display {
        fmt::from_fn(|f| {
            section(f, "Driver", self.driver_lines())?;
            let toolkits = self.toolkits.iter().map(|toolkit| {
                let version = toolkit
                    .version
                    .as_ref()
                    .map(|version| format!("CUDA {version}, "));
                format!(
                    "{} ({}{})",
                    toolkit.path.display(),
                    version.unwrap_or_default(),
                    toolkit.source
                )
            });
            section(f, "Toolkits", toolkits)?;
            let sites = self
                .wheels
                .chunk_by(|a, b| a.site == b.site)
                .flat_map(|wheels| {
                    let lines = wheels
                        .iter()
                        .map(|wheel| format!("  {} {}", wheel.name, wheel.version));
                    [wheels[0].site.display().to_string()]
                        .into_iter()
                        .chain(lines)
                });
            section(f, "Wheels", sites)?;
            let opencl = self.opencl.iter().flat_map(|driver| {
                let platforms = driver.platforms.iter().flat_map(|platform| {
                    let devices = platform
                        .devices
                        .iter()
                        .map(|device| format!("    {device}"));
                    [format!("  {}, {}", platform.name, platform.version)]
                        .into_iter()
                        .chain(devices)
                });
                let none = driver
                    .platforms
                    .is_empty()
                    .then(|| "  no platform".to_owned());
                [driver.library.clone()]
                    .into_iter()
                    .chain(platforms)
                    .chain(none)
            });
            section(f, "OpenCL", opencl)?;
            section(f, "Libraries", self.library_lines())
        })
    }

    /// The notes and the problems.
    pub fn findings(&self) -> impl Display {
        fmt::from_fn(|f| {
            if !self.notes.is_empty() {
                section(f, "Notes", self.notes.iter().map(Problem::to_string))?;
            }
            section(f, "Problems", self.problems.iter().map(Problem::to_string))
        })
    }

    fn driver_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(driver) = &self.driver {
            lines.push(format!("{} ({})", driver.path.display(), driver.source));
            lines.extend(
                driver
                    .version
                    .iter()
                    .map(|version| format!("version {version}")),
            );
            lines.extend(
                driver
                    .cuda
                    .iter()
                    .map(|cuda| format!("supports CUDA {cuda}")),
            );
        }
        lines.extend(
            self.kernel_driver
                .iter()
                .map(|version| format!("kernel module {version}")),
        );
        lines.extend(
            self.devices
                .iter()
                .enumerate()
                .map(|(index, name)| format!("device {index}: {name}")),
        );
        lines
    }

    fn library_lines(&self) -> Vec<String> {
        let basis = self.cuda.zip(self.basis.as_ref());
        let mut lines: Vec<String> = basis
            .iter()
            .map(|(cuda, basis)| format!("the set is CUDA {cuda}: {basis}"))
            .collect();
        let width = self
            .libraries
            .iter()
            .map(|found| found.name.len())
            .max()
            .unwrap_or(0);
        lines.extend(self.libraries.iter().map(|found| {
            format!(
                "{:width$}  {} ({})",
                found.name,
                found.path.display(),
                found.source
            )
        }));
        lines.extend(self.loads.map(|loads| {
            format!(
                "a child process {} them all",
                if loads { "loaded" } else { "could not load" }
            )
        }));
        lines
    }
}

/// A heading, and the indented lines below it.
pub fn section(
    f: &mut Formatter<'_>,
    title: &str,
    lines: impl IntoIterator<Item = String>,
) -> fmt::Result {
    writeln!(f, "{title}")?;
    let mut lines = lines.into_iter().peekable();
    if lines.peek().is_none() {
        return writeln!(f, "  none");
    }
    lines.try_for_each(|line| writeln!(f, "  {}", line.replace('\n', "\n  ")))
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.inventory(), self.findings())
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "- {}", self.cause)?;
        if let Some(file) = &self.file {
            write!(f, "\n  file: {}", file.display())?;
        }
        write!(f, "\n  fix: {}", self.fix)
    }
}
