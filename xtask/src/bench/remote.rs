//! `cargo xtask bench`: times the native driver, PoCL-Remote, and ldgpu on both routes in one run.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::link;
use super::table::Table;
use crate::conformance::PYOPENCL;
use crate::install;
use crate::pool::{self, Driver, Environment, Pool};

const SIDES: [&str; 4] = ["native", "peer", "direct", "relay"];
const SMALL: &str = "launch_wait launch_read launch_burst solver_step temporaries timed_event";
/// The peer has no SVM, and its run ends there.
const WIDE: &str = "overlap image_write image_read image_tile rect_read thin_read create_512k read_256k \
                    write_256k map_read map_small frame fresh_write query cached_build \
                    callback beside_bulk threads svm_copy";
const TRANSFERS: &str =
    "frame write_noise write_sparse read_sparse write_sparse_256k read_sparse_256k";
/// Under load about one wait in a hundred loses a time slice, so one run's 99th percentile is anything.
const LOADED_RUNS: usize = 8;
/// The time that a provider is given to start its next spare worker.
const SPARE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Measure only these parts
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Each figure is the median of this many interleaved rounds
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Write the chart of clbench's gains here
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// The program to measure, in a network namespace that has been made for it
    #[arg(long, hide = true)]
    isolated: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Clbench,
    Wide,
    Links,
    Programs,
    Load,
}

struct Bench {
    ldgpu: PathBuf,
    driver: Environment,
    pool: Pool,
    rounds: usize,
}

pub(crate) fn run(shell: &Shell, options: &Options) -> Result<()> {
    let driver = Driver::Pocl7.install(shell)?;
    let sources = [
        "crates/front/cli/tests/programs/clbench.c",
        "xtask/programs/wide.c",
        "xtask/programs/wirefloor.c",
        "xtask/programs/waitfloor.c",
    ];
    let [clbench, wide, wirefloor, waitfloor] = sources.map(|source| pool::compile(shell, source));
    let (clbench, wide) = (clbench?, wide?);
    install::debian(shell, &["clblast-tests", "ffmpeg", "iproute2"])?;
    let python = install::python(shell, "pyopencl", &[PYOPENCL, "mako", "pytest"])?;
    let Some(ldgpu) = options.isolated.clone() else {
        cmd!(
            shell,
            "cargo build --release --package ldgpu-link --example tlsfloor"
        )
        .run()?;
        // The peer's server listens on every interface, whatever it is told.
        let (ldgpu, xtask, arguments) = (
            pool::build(shell)?,
            std::env::current_exe()?,
            std::env::args_os().skip(1),
        );
        return Ok(cmd!(
            shell,
            "unshare --map-root-user --net {xtask} {arguments...} --isolated {ldgpu}"
        )
        .quiet()
        .run()?);
    };
    cmd!(shell, "ip link set lo up").quiet().run()?;
    let bench = Bench {
        pool: Pool::start(&ldgpu, &driver, &[], &[])?,
        ldgpu,
        driver,
        rounds: options.rounds,
    };
    let tlsfloor = crate::target().join("release/examples/tlsfloor");
    let wanted = |part| options.parts.is_empty() || options.parts.contains(&part);
    if wanted(Part::Clbench) {
        let table = bench.clbench(&clbench, [&wirefloor?, &tlsfloor], &waitfloor?)?;
        if let Some(path) = &options.chart {
            fs::write(path, table.chart())?;
        }
    }
    if wanted(Part::Wide) {
        bench.wide(&clbench, &wide)?;
    }
    if wanted(Part::Links) {
        bench.links(shell, &clbench, &wide)?;
    }
    if wanted(Part::Programs) {
        bench.programs(&python)?;
    }
    if wanted(Part::Load) {
        bench.load(&wide)?;
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&command.stderr(Stdio::null()).output()?.stdout).into_owned())
}

/// As [`output`], with the time to the first line as `run_to_result`. That includes `ldgpu run`'s own start.
fn from_launch(command: &mut Command) -> Result<String> {
    let began = Instant::now();
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut lines = BufReader::new(child.stdout.take().context("no output")?);
    ensure!(!lines.fill_buf()?.is_empty(), "the program printed nothing");
    let took = began.elapsed().as_micros();
    let rest = std::io::read_to_string(lines)?;
    child.wait()?;
    Ok(format!("run_to_result {took} us\n{rest}"))
}

impl Bench {
    fn compare(&self, mut measure: impl FnMut(&'static str) -> Result<String>) -> Result<Table> {
        let mut table = Table::default();
        for side in SIDES.into_iter().cycle().take(self.rounds * SIDES.len()) {
            table.read(side, &measure(side)?);
        }
        Ok(table)
    }

    /// Gives `work` a command to which it adds a program.
    fn on(&self, side: &str, work: impl FnOnce(&mut Command) -> Result<String>) -> Result<String> {
        let mut local = Command::new("timeout");
        local
            .args(["--signal=KILL", "60"])
            .envs(self.driver.clone());
        match side {
            "native" => work(&mut local),
            "peer" => {
                let mut server = Command::new(install::cache().join("pocl7/bin/pocld"));
                server
                    .args(["-a", "127.0.0.1", "-p", "10998"])
                    .envs(self.driver.clone())
                    .env("POCL_DISCOVERY", "0");
                let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
                while output(Command::new("ss").args(["-Hltn", "sport = :10999"]))?.is_empty() {
                    ensure!(server.try_wait()?.is_none(), "the peer's server has exited");
                    thread::sleep(Duration::from_millis(50));
                }
                // Its client hangs unless standard input is open and idle.
                let (idle, _writer) = std::io::pipe()?;
                local
                    .env("POCL_DEVICES", "remote")
                    .env("POCL_REMOTE0_PARAMETERS", "127.0.0.1:10998/0");
                let figures = work(local.env("POCL_DISCOVERY", "0").stdin(idle));
                server.kill().and_then(|()| server.wait())?;
                figures
            }
            route => {
                thread::sleep(SPARE);
                work(self.pool.client().args(["run", "--route", route, "--"]))
            }
        }
    }

    /// The limits are measured in the same rounds: the bare `wires`, and the driver behind a bare wire.
    fn clbench(&self, clbench: &Path, wires: [&Path; 2], waitfloor: &Path) -> Result<Table> {
        let (mut wire_limits, mut wait_limits) = (Table::default(), Table::default());
        let table = self.compare(|side| {
            if side == "native" {
                for wire in wires {
                    wire_limits.read("loopback", &output(&mut Command::new(wire))?);
                }
            } else if side != "peer" {
                let relay = (side == "relay").then_some(side);
                let limits = self.on("native", |local| output(local.arg(waitfloor).args(relay)))?;
                wait_limits.read(side, &limits);
            }
            self.on(side, |command| output(command.arg(clbench)))
        })?;
        table.print("clbench");
        wait_limits.print("limit behind bare TCP");
        wire_limits.print("wire");
        Ok(table)
    }

    fn wide(&self, clbench: &Path, wide: &Path) -> Result<()> {
        let eight = |command: &mut Command| {
            let began = Instant::now();
            command.arg(clbench).args(["-s", "0", "-m", "16"]);
            command.stdout(Stdio::null()).stderr(Stdio::null());
            let clients: Vec<Child> = (0..8).map(|_| command.spawn()).collect::<Result<_, _>>()?;
            let passes = |mut client: Child| client.wait().is_ok_and(|status| status.success());
            Ok(
                match clients
                    .into_iter()
                    .map(passes)
                    .filter(|passed| *passed)
                    .count()
                {
                    8 => format!("eight_clients {} s", began.elapsed().as_secs_f64()),
                    _ => String::new(),
                },
            )
        };
        let cases = |command: &mut Command| output(command.arg(wide).args(WIDE.split_whitespace()));
        let each = |side| Ok(self.on(side, cases)? + &self.on(side, eight)?);
        self.compare(each)?.print("wide");
        Ok(())
    }

    fn links(&self, shell: &Shell, clbench: &Path, wide: &Path) -> Result<()> {
        let (port, round_trip) = ("127.0.0.1:7000", Duration::from_millis(10));
        let provider = [
            "--listen",
            port,
            "--advertise",
            &link::delayed(port, round_trip)?,
        ];
        let far = Pool::start(&self.ldgpu, &self.driver, &[], &provider)?;
        let hub = link::delayed(far.address.clone().leak(), round_trip)?;
        let cases =
            |command: &mut Command| from_launch(command.arg(wide).args(TRANSFERS.split(' ')));
        let small = |command: &mut Command| {
            output(
                command
                    .arg(clbench)
                    .args(["-s", "0.2"])
                    .args(SMALL.split(' ')),
            )
        };
        let from_afar = || {
            thread::sleep(SPARE);
            let mut run = far.client();
            run.args(["run", "--route", "direct", "--"])
                .env("LDGPU_HUB", &hub);
            run
        };
        let mut table = Table::default();
        for _ in 0..self.rounds {
            let both = || Ok(self.on("direct", small)? + &self.on("direct", cases)?);
            table.read("loopback", &both()?);
            table.read(
                "10 ms away",
                &(small(&mut from_afar())? + &cases(&mut from_afar())?),
            );
            table.read("1 Gbit/s", &link::limited(shell, "1gbit", both)?);
            table.read("100 Mbit/s", &link::limited(shell, "100mbit", both)?);
        }
        table.print("links");
        Ok(())
    }

    fn programs(&self, python: &Path) -> Result<()> {
        let ffmpeg = "ffmpeg -nostdin -init_hw_device opencl=cl:0.0 -filter_hw_device cl -f lavfi -i testsrc2=640x360 \
                      -frames:v 20 -vf format=rgba,hwupload,sobel_opencl,hwdownload,format=rgba -f null -";
        let arrays = [
            python.join("bin/python"),
            crate::root().join("xtask/programs/arrays.py"),
        ];
        let programs: [(_, Vec<PathBuf>); 4] = [
            ("clblast_xaxpy", vec!["clblast_test_xaxpy".into()]),
            (
                "ffmpeg_sobel",
                ffmpeg.split_whitespace().map(PathBuf::from).collect(),
            ),
            ("pyopencl_arrays", arrays.to_vec()),
            (
                "pyopencl_zeroed",
                [&arrays[..], &["zeroed".into()]].concat(),
            ),
        ];
        let time = |side, name, program: &[PathBuf]| {
            self.on(side, |command| {
                let began = Instant::now();
                let status = command
                    .args(program)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .status()?;
                Ok(if status.success() {
                    format!("{name} {} s\n", began.elapsed().as_secs_f64())
                } else {
                    String::new()
                })
            })
        };
        let all = |side| {
            programs
                .iter()
                .map(|(name, program)| time(side, *name, program))
                .collect::<Result<String>>()
        };
        // Compile caches are filled first.
        ["native", "direct"]
            .into_iter()
            .try_for_each(|side| all(side).map(drop))?;
        self.compare(all)?.print("programs");
        for (name, program) in &programs {
            let report = self
                .pool
                .client()
                .args(["run", "--stats", "--"])
                .args(program)
                .output()?
                .stderr;
            let is_cost = |line: &&str| {
                ["  sent", "  received", "  round trips"]
                    .iter()
                    .any(|start| line.starts_with(start))
            };
            println!(
                "{name}:{}",
                String::from_utf8_lossy(&report)
                    .lines()
                    .filter(is_cost)
                    .collect::<String>()
            );
        }
        Ok(())
    }

    fn load(&self, wide: &Path) -> Result<()> {
        let mut idle = self
            .pool
            .client()
            .args(["run", "--"])
            .arg(wide)
            .arg("idle")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        BufReader::new(idle.stdout.take().context("no output")?).read_line(&mut String::new())?;
        thread::sleep(Duration::from_secs(2));
        let roots: Vec<_> = self.pool.processes().chain([idle.id()]).collect();
        let used = || {
            roots
                .iter()
                .map(|root| nanoseconds_used(*root))
                .sum::<u64>()
        };
        let before = used();
        thread::sleep(Duration::from_secs(10));
        println!(
            "\nIdle, the hub, provider, workers and client together use {:.3}% of one core.",
            (used() - before) as f64 / 1e8
        );
        idle.stdin.take();
        idle.wait()?;
        let never = [self.driver.clone(), vec![("LDGPU_SPIN", "0".into())]].concat();
        let never = Pool::start(&self.ldgpu, &never, &[], &["--pass-env", "LDGPU_SPIN"])?;
        let hog = |_| {
            Command::new("sh")
                .args(["-c", "while :; do :; done"])
                .spawn()
        };
        let hogs: Vec<Child> = (0..thread::available_parallelism()?.get())
            .map(hog)
            .collect::<Result<_, _>>()?;
        let mut table = Table::default();
        for (side, pool, spin) in [
            ("as shipped", &self.pool, "1"),
            ("never spinning", &never, "0"),
        ]
        .into_iter()
        .cycle()
        .take(2 * LOADED_RUNS * self.rounds)
        {
            let figures = output(
                pool.client()
                    .args(["run", "--"])
                    .arg(wide)
                    .args(["launch_wait", "launch_p99"])
                    .env("LDGPU_SPIN", spin),
            );
            table.read(side, &figures.unwrap_or_default());
        }
        hogs.into_iter()
            .try_for_each(|mut hog| hog.kill().and_then(|()| hog.wait().map(drop)))?;
        table.print("with every core busy");
        Ok(())
    }
}

/// The processor time of every thread of a process and of its descendants.
fn nanoseconds_used(process: u32) -> u64 {
    let of_thread = |thread: fs::DirEntry| {
        let numbers = |file| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        let children = numbers("children")
            .split_whitespace()
            .flat_map(str::parse)
            .map(nanoseconds_used)
            .sum::<u64>();
        children
            + numbers("schedstat")
                .split(' ')
                .next()
                .and_then(|time| time.parse().ok())
                .unwrap_or(0)
    };
    fs::read_dir(format!("/proc/{process}/task"))
        .into_iter()
        .flatten()
        .flatten()
        .map(of_thread)
        .sum()
}
