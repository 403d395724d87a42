//! The generated tables of what NVIDIA's libraries export in CUDA 12 and 13.

use std::collections::HashMap;

use crate::{Returns, Statuses};

#[derive(Clone, Copy)]
pub(crate) struct Table {
    pub(crate) link_name: &'static str,
    text: &'static str,
}

pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) returns: Returns,
    /// The last two columns, as they stand.
    pub(crate) counterparts: &'static str,
}

macro_rules! tables {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("exports/", $name, ".txt")))),*]
    };
}

const TABLES: &[(&str, &str)] = tables![
    "cublas",
    "cublasLt",
    "cuda",
    "cudart",
    "cufft",
    "curand",
    "cusolver",
    "cusparse",
    "nccl",
    "nvJitLink",
    "nvml",
    "nvrtc",
    "nvvm"
];

const GENERATED: &str = "the generator writes this form, and a test reads every table";

impl Table {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let &(name, text) = TABLES.iter().find(|table| table.0 == name)?;
        let link_name = if name == "nvml" { "nvidia-ml" } else { name };
        Some(Self { link_name, text })
    }

    pub(crate) fn statuses(self) -> Statuses {
        let first = self.lines().next().and_then(|line| line.split_once(' '));
        let (library, function) = first.expect(GENERATED);
        Statuses {
            library_absent: library.parse().expect(GENERATED),
            function_absent: function.parse().expect(GENERATED),
        }
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = Entry> {
        self.lines().skip(1).map(|line| {
            let (name, rest) = line.split_once(' ').expect(GENERATED);
            let (returns, counterparts) = rest.split_once(' ').expect(GENERATED);
            let returns = match returns {
                "status" => Returns::Status,
                "zero" => Returns::Zero,
                "text" => Returns::Text,
                "text-argument" => Returns::TextArgument,
                size => Returns::Memory(size.parse().expect(GENERATED)),
            };
            Entry {
                name,
                returns,
                counterparts,
            }
        })
    }

    pub(crate) fn returns(self) -> HashMap<&'static str, Returns> {
        let entries = self.entries();
        entries.map(|entry| (entry.name, entry.returns)).collect()
    }

    fn lines(self) -> impl Iterator<Item = &'static str> {
        self.text.lines().filter(|line| !line.starts_with('#'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_reads_and_never_reports_success() {
        for (name, _) in TABLES {
            let table = Table::named(name).unwrap();
            let statuses = table.statuses();
            assert!(statuses.library_absent != 0 && statuses.function_absent != 0);
            assert!(table.entries().count() > 10, "{name}");
        }
    }
}
