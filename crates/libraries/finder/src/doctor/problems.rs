//! Turns what the search and the child processes saw into causes and fixes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{OpenClDriver, Problem, Report, loads};
use crate::catalogue::library;
use crate::disk::{parent, real};
use crate::{Basis, Explanation, Finder, Found, ProbeError, Reason, Source, answer, probe};

/// Starting many GPUs, or mapping gigabytes from a cold disk, takes longer than asking a version.
const PATIENCE: u32 = 3;

const USE_ENV: &str = "run `eval \"$(ldgpu env)\"` before the program";

impl Finder {
    pub(super) fn diagnose(&self, failures: &[Explanation], report: &mut Report) {
        for failure in failures {
            unusable(failure, report);
        }
        self.shadows(report);
        passed_over(report);
        self.variables(report);
        for found in &report.libraries {
            for warning in &found.warnings {
                let fix = "install this library again, whole, and remove its other releases from the system loader's path";
                report.problems.push(Problem::new(
                    format!("{}: {warning}", found.name),
                    Some(&found.path),
                    fix,
                ));
            }
        }
        self.try_driver(failures, report);
        self.try_set(report);
        self.try_opencl(report);
    }

    /// Where a program that leaves it to the system loader would get a file that was rejected.
    fn shadows(&self, report: &mut Report) {
        let loads = loads(&report.libraries);
        let mut rivals: BTreeMap<PathBuf, Vec<&str>> = BTreeMap::new();
        for astray in Self::new(self.environment.afresh()).astray(&loads) {
            let asker = astray.asker.map_or("a program", |asker| &asker.soname);
            let Some(reached) = astray.reached else {
                // Python's packages load their wheels by path, and that is all that wheels are for.
                let is_driver = astray.load.name == "cuda";
                if astray.asker.is_some() != is_driver {
                    let cause = format!(
                        "when {asker} asks for {}, the system loader finds none",
                        astray.load.soname
                    );
                    let list = if is_driver {
                        &mut report.problems
                    } else {
                        &mut report.notes
                    };
                    list.push(Problem::new(cause, Some(&astray.load.path), USE_ENV));
                }
                continue;
            };
            let found = report
                .libraries
                .iter()
                .find(|found| found.path == astray.load.path);
            let mut candidates = found.iter().flat_map(|found| &found.explanation.candidates);
            let reason = candidates
                .find(|candidate| real(&candidate.path) == real(&reached.path))
                .and_then(|candidate| candidate.reason());
            let is_harmful = match reason {
                // A program may be built for that other version, but a library of the set is not.
                Some(Reason::OtherCuda { .. }) => astray.asker.is_some(),
                Some(reason) => !reason.is_harmless(),
                // The name of NVRTC's builtins holds all that must agree. Other parts' names do not.
                None if found.is_none() => astray.load.name != "nvrtc" || reached.binary.is_err(),
                None => astray.load.source == Source::Wsl,
            };
            if !is_harmful {
                rivals
                    .entry(parent(&reached.path).to_owned())
                    .or_default()
                    .push(astray.name);
                continue;
            }
            let mut cause = format!(
                "when {asker} asks for {}, this file ({}) shadows {}",
                astray.name,
                reached.origin,
                astray.load.path.display()
            );
            let why = reason
                .map(ToString::to_string)
                .or_else(|| Some(reached.binary.as_ref().err()?.to_string()));
            cause.extend(why.map(|why| format!(": {why}")));
            let fix = match reached.origin {
                ldgpu_binary::Origin::LibraryPath => format!(
                    "{USE_ENV}, or take {} off {}",
                    parent(&reached.path).display(),
                    reached.origin
                ),
                _ => USE_ENV.to_owned(),
            };
            report
                .problems
                .push(Problem::new(cause, Some(&reached.path), fix));
        }
        for (folder, names) in rivals {
            let cause = format!(
                "the system loader would take other copies of {} from this folder",
                names.join(", ")
            );
            report
                .notes
                .push(Problem::new(cause, Some(&folder), USE_ENV));
        }
    }

    fn variables(&self, report: &mut Report) {
        let names = [
            "CUDA_PATH",
            "CUDA_HOME",
            "CONDA_PREFIX",
            "VIRTUAL_ENV",
            "CUDNN_PATH",
            "NCCL_HOME",
            "ROCM_PATH",
        ];
        let places = names.map(|name| self.named_by(name));
        for place in places.iter().flatten() {
            if let Some(problem) = &place.problem {
                let cause = format!(
                    "{} names a folder that cannot be used: {problem}",
                    place.source
                );
                report.notes.push(Problem::new(
                    cause,
                    Some(&place.path),
                    format!("correct or unset {}", place.source),
                ));
            }
        }
        if let [Some(path), Some(home), ..] = &places
            && real(&path.path) != real(&home.path)
        {
            let cause = format!(
                "CUDA_HOME differs from CUDA_PATH, {}, which comes first",
                path.path.display()
            );
            report.notes.push(Problem::new(
                cause,
                Some(&home.path),
                "set both to one toolkit",
            ));
        }
    }

    fn try_driver(&self, failures: &[Explanation], report: &mut Report) {
        let Some(driver) = report.libraries.iter().find(|found| found.name == "cuda") else {
            if failures.iter().all(|failure| failure.name != "cuda") {
                let fix = answer::install(library("cuda"), None);
                if let Some(kernel) = &report.kernel_driver {
                    let cause = format!(
                        "the kernel has NVIDIA's module {kernel}, but there is no driver library"
                    );
                    report.problems.push(Problem::new(cause, None, fix));
                } else if report.cuda.is_some() {
                    report.notes.push(Problem::new(
                        "there is no NVIDIA driver, so kernels can be compiled but not run",
                        None,
                        fix,
                    ));
                }
            }
            return;
        };
        let (cause, fix) = match probe::driver_devices(
            &driver.load_order,
            self.environment.probe_limit * PATIENCE,
        ) {
            Ok(answer) => {
                report.devices = answer.devices;
                match answer.status {
                    // A driver that the caller has started refuses to start again in a fork.
                    Some(3) if driver.source == Source::Loaded => return,
                    Some(status @ 1..) => start_failure(status),
                    _ => return,
                }
            }
            Err(ProbeError::NotRun(_)) => return,
            Err(error) => (
                format!("the driver {error}"),
                "install NVIDIA's driver again",
            ),
        };
        report
            .problems
            .push(Problem::new(cause, Some(&driver.path), fix));
    }

    fn try_set(&self, report: &mut Report) {
        if report.libraries.is_empty() {
            return;
        }
        let limit = self.environment.probe_limit * PATIENCE;
        let whole = match probe::load(&loads(&report.libraries), limit) {
            Ok(_) => return report.loads = Some(true),
            Err(ProbeError::NotRun(_)) => return,
            Err(error) => error,
        };
        report.loads = Some(false);
        // Each is tried after what it needs, so that only the first to fail is blamed.
        let mut libraries: Vec<&Found> = report.libraries.iter().collect();
        libraries.sort_by_key(|found| found.load_order.len());
        let mut failed: Vec<&Path> = Vec::new();
        for found in libraries {
            if found
                .load_order
                .iter()
                .all(|load| !failed.contains(&&*load.path))
                && let Err(error) = probe::load(&found.load_order, limit)
            {
                failed.push(&found.path);
                let install = answer::install(library(found.name), found.cuda);
                let cause = format!("{} {error}", found.name);
                report.problems.push(Problem::new(
                    cause,
                    Some(&found.path),
                    Reason::Probe { error }.fix(&install),
                ));
            }
        }
        if failed.is_empty() {
            let cause = format!("each library loads alone, but the whole set {whole}");
            report.problems.push(Problem::new(
                cause,
                None,
                "remove the libraries that are not used, until the rest load",
            ));
        }
    }

    fn try_opencl(&self, report: &mut Report) {
        for vendor in self.opencl_vendors() {
            let outcome = probe::opencl_platforms(
                vendor.library.as_ref(),
                self.environment.probe_limit * PATIENCE,
            );
            let file = vendor.file.as_deref().unwrap_or(vendor.library.as_ref());
            match &outcome {
                Ok(_) | Err(ProbeError::NotRun(_)) => {}
                Err(error) => {
                    let cause = format!("the OpenCL driver {:?} {error}", vendor.library);
                    report.problems.push(Problem::new(
                        cause,
                        Some(file),
                        "install that driver, or remove this registration",
                    ));
                }
            }
            report.opencl.push(OpenClDriver {
                library: vendor.library,
                registered_by: vendor.file,
                platforms: outcome.unwrap_or_default(),
            });
        }
        let loader = library("OpenCL");
        if !report.opencl.is_empty() && self.choose(loader, None).chosen.is_none() {
            let cause =
                "there are OpenCL drivers, but no OpenCL loader for programs to reach them by";
            report.problems.push(Problem::new(
                cause,
                None,
                "install your system's OpenCL loader, such as Debian's ocl-icd-libopencl1",
            ));
        }
    }
}

/// A library of which no copy is in the set.
fn unusable(failure: &Explanation, report: &mut Report) {
    let Some((candidate, reason)) = failure.nearest() else {
        if failure.candidates.is_empty() {
            let cause = format!("cannot find {}", failure.name);
            report
                .problems
                .push(Problem::new(cause, None, failure.hint()));
        }
        return;
    };
    let problem = Problem::new(
        format!("{} cannot be used: {reason}", failure.name),
        Some(&candidate.path),
        failure.hint(),
    );
    // Another version's libraries do no harm by being there, unless this version was asked for.
    let is_harmless = reason.is_harmless() && report.basis != Some(Basis::Asked);
    let list = if is_harmless {
        &mut report.notes
    } else {
        &mut report.problems
    };
    // One unreadable folder, or one old driver, stands in the way of every library.
    let is_driver = matches!(reason, Reason::DriverTooOld { .. });
    if !list
        .iter()
        .any(|known| known.file == problem.file || is_driver && known.fix == problem.fix)
    {
        list.push(problem);
    }
}

/// Bad copies of libraries for which a good one was found.
fn passed_over(report: &mut Report) {
    for found in &report.libraries {
        for candidate in &found.explanation.candidates {
            let Some(reason) = candidate.reason().filter(|reason| !reason.is_harmless()) else {
                continue;
            };
            let is_told = |told: &Problem| {
                told.file
                    .as_deref()
                    .is_some_and(|file| real(file) == real(&candidate.path))
            };
            if candidate.source == Source::Compat
                || report.problems.iter().chain(&report.notes).any(is_told)
            {
                continue;
            }
            let fix = reason.fix(&answer::install(library(found.name), found.cuda));
            // Python's packages load their own copies by path, with no second try.
            let is_own = matches!(candidate.source, Source::SitePackages | Source::Conda);
            let list = if is_own {
                &mut report.problems
            } else {
                &mut report.notes
            };
            list.push(Problem::new(
                format!("a copy of {} was passed over: {reason}", found.name),
                Some(&candidate.path),
                fix,
            ));
        }
    }
}

/// What an error of `cuInit` means, by the `CUresult` values in `cuda.h`.
fn start_failure(status: i32) -> (String, &'static str) {
    let (meaning, fix) = match status {
        100 => (
            "it sees no device",
            "check CUDA_VISIBLE_DEVICES, that the kernel's module is loaded, and that /dev/nvidia* can be opened",
        ),
        802 => (
            "the system is not ready",
            "start nvidia-fabricmanager, of the driver's own version",
        ),
        803 => (
            "it does not match the kernel's module",
            "restart the machine if the driver was just updated",
        ),
        804 => (
            "this GPU does not take a compat driver",
            "take the compat folder off the system loader's path",
        ),
        _ => (
            "it failed",
            "look at `dmesg` for NVRM's messages; after a suspend, reload the module nvidia_uvm",
        ),
    };
    (
        format!("the driver does not start: {meaning} (cuInit gives {status})"),
        fix,
    )
}

impl Problem {
    /// A problem.
    pub fn new(cause: impl Into<String>, file: Option<&Path>, fix: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            file: file.map(Path::to_owned),
            fix: fix.into(),
        }
    }
}
