//! `cargo xtask conformance`: runs other people's test suites natively and through ldgpu, and
//! compares them case by case. The native driver is the oracle.

mod programs;
mod suites;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use xshell::Shell;

use crate::pool::{self, Driver, Environment, Pool};
pub(crate) use suites::{PYOPENCL, Suite};

/// The cases that pass only natively, each with its reason.
const KNOWN: &str = include_str!("known.txt");

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The driver to compare with itself
    #[arg(long, value_enum, default_value = "pocl")]
    pub(crate) driver: Driver,
    /// Run only these suites [default: piglit, pyopencl, clblast, ffmpeg]
    #[arg(long, value_enum, value_delimiter = ',')]
    pub(crate) suite: Vec<Suite>,
    /// Run the conformance tests of this ready build of KhronosGroup/OpenCL-CTS
    #[arg(long, value_name = "DIR")]
    pub(crate) cts: Option<PathBuf>,
    /// Run only the jobs whose name contains one of these
    #[arg(long, value_name = "TEXT", value_delimiter = ',')]
    pub(crate) only: Vec<String>,
    /// Run every job of each suite, and not only the share that fits in CI
    #[arg(long)]
    pub(crate) all: bool,
    /// Run through ldgpu this many times, on the direct and the relayed route in turn
    #[arg(long, default_value_t = 1)]
    pub(crate) repeat: usize,
    /// Run natively only what does not pass through ldgpu
    #[arg(long)]
    pub(crate) lazy: bool,
    /// Use this program instead of building one
    #[arg(long, value_name = "FILE")]
    pub(crate) ldgpu: Option<PathBuf>,
}

/// One run of a program, which may hold many cases.
struct Job {
    /// Starts with its suite's name and a slash.
    name: String,
    command: Vec<OsString>,
    folder: Option<PathBuf>,
    seconds: u32,
    /// Reads the output, given whether the program succeeded. Cases are named within the job.
    judge: fn(&str, bool) -> Vec<(String, Verdict)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Verdict {
    /// Holds what must be the same on both sides, such as a checksum.
    Pass(String),
    Skip,
    Fail,
}

type Verdicts = BTreeMap<String, Verdict>;

#[derive(Default)]
struct Tally {
    cases: usize,
    passed: usize,
    lost: Vec<String>,
}

struct Bench<'a> {
    options: &'a Options,
    pool: Pool,
    driver: Environment,
    /// Holds each job's output, and is the working folder of those that have none.
    work: PathBuf,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> Result<()> {
    let ldgpu = options
        .ldgpu
        .clone()
        .map_or_else(|| pool::build(shell), |path| Ok(path.canonicalize()?))?;
    let driver_name = options
        .driver
        .to_possible_value()
        .map(|value| value.get_name().to_owned())
        .unwrap_or_default();
    let work = shell.create_dir(crate::target().join("conformance").join(&driver_name))?;
    let (mut jobs, mut hidden) = suites::gather(shell, options, &work)?;
    jobs.retain(|job| {
        options.only.is_empty() || options.only.iter().any(|text| job.name.contains(text))
    });
    ensure!(!jobs.is_empty(), "no job matches");
    hidden.push(work.clone());
    let driver = options.driver.install(shell)?;
    let bench = Bench {
        options,
        pool: Pool::start(&ldgpu, &driver, &hidden, &[])?,
        driver,
        work,
    };
    let (queue, results) = (Mutex::new(jobs.iter()), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(4)
        {
            scope.spawn(|| {
                while let Some(job) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                    let compared = bench.compare(job);
                    results
                        .lock()
                        .iter_mut()
                        .zip([compared])
                        .for_each(|(results, compared)| results.push(compared));
                }
            });
        }
    });
    let cases: Vec<_> = results.into_inner()?.into_iter().collect::<Result<_>>()?;
    report(
        &driver_name,
        cases.into_iter().flatten().collect(),
        &bench.work,
    )
}

impl Bench<'_> {
    /// For each case: whether it passed through ldgpu every time, and whether it was lost.
    fn compare(&self, job: &Job) -> Result<Vec<(String, (bool, bool))>> {
        let remote: Vec<_> = (0..self.options.repeat)
            .map(|round| self.run(job, Some(round)))
            .collect::<Result<_>>()?;
        let plain_pass = |verdicts: &Verdicts| {
            verdicts.len() == 1
                && verdicts
                    .values()
                    .all(|verdict| *verdict == Verdict::Pass(String::new()))
        };
        let native = match remote.first() {
            Some(first) if self.options.lazy && remote.iter().all(plain_pass) => first.clone(),
            _ => self.run(job, None)?,
        };
        ensure!(
            !native.is_empty(),
            "{} ran no case natively\nhint: its output is in {}",
            job.name,
            self.work.display()
        );
        let compare = |(case, native): (String, Verdict)| {
            let through = || remote.iter().map(|verdicts| verdicts.get(&case));
            let lost = matches!(native, Verdict::Pass(_))
                && through().any(|verdict| verdict != Some(&native));
            let passed =
                !lost && through().all(|verdict| matches!(verdict, Some(Verdict::Pass(_))));
            if lost {
                eprintln!("lost: {case}");
            }
            (case, (passed, lost))
        };
        Ok(native.into_iter().map(compare).collect())
    }

    /// Runs a job through ldgpu in the given round, or else natively.
    fn run(&self, job: &Job, round: Option<usize>) -> Result<Verdicts> {
        let mut command = match round {
            Some(_) => self.pool.client(),
            None => Command::new("env"),
        };
        match round {
            Some(round) => command.args(["run", "--route", ["direct", "relay"][round % 2], "--"]),
            None => command
                .envs(self.driver.clone())
                .env("POCL_CACHE_DIR", self.work.join("cache")),
        };
        // The limit is for hangs. It is wider through ldgpu, so that a case near it is not lost by chance.
        let seconds = job.seconds * if round.is_some() { 2 } else { 1 };
        let side = round.map_or("native".to_owned(), |round| format!("ldgpu{round}"));
        let path = self
            .work
            .join(format!("{}.{side}.log", job.name.replace('/', "-")));
        let log = File::create(&path)?;
        command
            .args(["timeout", "--kill-after=5", &seconds.to_string()])
            .args(&job.command);
        command
            .current_dir(job.folder.as_ref().unwrap_or(&self.work))
            .env("XDG_CACHE_HOME", self.work.join(format!("cache-{side}")));
        let status = command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .status()?;
        let verdicts = (job.judge)(&String::from_utf8_lossy(&fs::read(path)?), status.success());
        Ok(verdicts
            .into_iter()
            .map(|(case, verdict)| {
                (
                    format!("{}/{case}", job.name)
                        .trim_end_matches('/')
                        .to_owned(),
                    verdict,
                )
            })
            .collect())
    }
}

fn report(driver: &str, cases: BTreeMap<String, (bool, bool)>, work: &Path) -> Result<()> {
    let known: Vec<&str> = (KNOWN
        .lines()
        .filter_map(|line| line.split_once(" : ")?.0.split_once(' ')))
    .filter_map(|(drivers, case)| {
        drivers
            .split(',')
            .any(|name| name == driver)
            .then_some(case.trim())
    })
    .collect();
    let (mut suites, mut surprises) = (BTreeMap::<_, Tally>::new(), Vec::new());
    for (case, (passed, lost)) in cases {
        let tally = suites
            .entry(case.split('/').next().unwrap_or_default().to_owned())
            .or_default();
        tally.cases += 1;
        tally.passed += usize::from(passed);
        match (lost, known.contains(&case.as_str())) {
            (true, false) => surprises.push(format!("lost: {case}")),
            (false, true) if passed => {
                surprises.push(format!("passes, but is listed in known.txt: {case}"))
            }
            _ => {}
        }
        tally.lost.extend(lost.then_some(case));
    }
    println!(
        "{driver:<12} {:>6} {:>14} {:>19}",
        "cases", "pass by ldgpu", "pass only natively"
    );
    for (suite, tally) in &suites {
        println!(
            "{suite:<12} {:>6} {:>14} {:>19}",
            tally.cases,
            tally.passed,
            tally.lost.len()
        );
        if tally.passed == 0 {
            surprises.push(format!("nothing passes in {suite}"));
        }
    }
    ensure!(
        surprises.is_empty(),
        "{}\nhint: each job's output is in {}",
        surprises.join("\n"),
        work.display()
    );
    Ok(())
}
