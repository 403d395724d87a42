//! Tables for people and JSON for programs. Whatever a peer chose stays text in both.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use ldgpu_link::text::printable;
use serde::Serialize;
use tabwriter::TabWriter;

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    /// Prints `value`, as `text` puts it unless JSON is wanted.
    pub(super) fn print<T: Serialize>(
        self,
        value: &T,
        text: impl FnOnce(&T) -> Result<String>,
    ) -> Result<()> {
        if self.json {
            print(&(serde_json::to_string_pretty(value)? + "\n"))
        } else {
            print(&text(value)?)
        }
    }
}

/// Writes to standard output. A reader that has seen enough is no failure.
pub(crate) fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

pub(super) fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().iec().to_string()
}

/// Rows of cells, lined up in columns.
pub(super) struct Table(String);

impl Table {
    pub(super) fn new(headings: &[&str]) -> Self {
        Self(headings.join("\t") + "\n")
    }

    pub(super) fn row(&mut self, cells: &[&dyn Display]) {
        let cells: Vec<_> = cells
            .iter()
            .map(|cell| printable(&cell.to_string()))
            .collect();
        self.0 += &(cells.join("\t") + "\n");
    }

    pub(super) fn finish(self) -> Result<String> {
        let mut lined_up = TabWriter::new(Vec::new());
        lined_up.write_all(self.0.as_bytes())?;
        Ok(String::from_utf8(lined_up.into_inner()?)?)
    }
}
