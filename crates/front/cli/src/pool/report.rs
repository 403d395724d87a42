//! Tables for people and JSON for programs. Whatever a peer chose stays text in both.

use std::fmt::Display;
use std::io::Write;

use anyhow::Result;
use ldgpu_link::text::printable;
use serde::Serialize;
use tabwriter::TabWriter;

use crate::output::{print, print_json};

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
            print_json(value)
        } else {
            print(text(value)?)
        }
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
