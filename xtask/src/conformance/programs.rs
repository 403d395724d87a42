//! Whole applications, whose results through ldgpu must be their native ones.

use std::path::PathBuf;

use anyhow::Result;
use xshell::Shell;

use super::Job;
use super::suites::{lines_with, single};
use crate::install;

pub(super) fn jobs(shell: &Shell, folders: &mut Vec<PathBuf>) -> Result<Vec<Job>> {
    install::debian(shell, &["clpeak", "hashcat"])?;
    let python = install::python(shell, "applications", &["opencv-python-headless", "openmm"])?;
    folders.extend([python.clone(), "/usr/share/hashcat".into()]);
    let script = |name: &str| {
        let command = [
            python.join("bin/python"),
            crate::root().join(format!("xtask/programs/{name}.py")),
        ];
        let judge = |output: &str, succeeded| {
            single(
                succeeded && output.contains("result:"),
                lines_with(output, "result:"),
            )
        };
        Job::new(format!("programs/{name}"), &command, 900, judge)
    };
    // The hash is the MD5 of "ldgpu".
    let hashcat = "hashcat --force --quiet --potfile-disable --restore-disable --logfile-disable --session=$$ -D 1,2 -O -a 3 -m 0 \
                   $(printf ldgpu | md5sum | cut -c-32) ?l?l?l?l?l";
    let complete = |output: &str, succeeded| {
        single(
            succeeded && output.contains("launch latency") && !output.contains("skipped"),
            String::new(),
        )
    };
    Ok(vec![
        Job::new("programs/clpeak".into(), &["clpeak"], 1800, complete),
        Job::new(
            "programs/hashcat".into(),
            &["sh", "-fc", hashcat],
            900,
            |output, _| single(output.contains(":ldgpu"), String::new()),
        ),
        script("filters"),
        script("molecules"),
    ])
}
