//! The outside suites: where their cases come from, and how their verdicts are read.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{Job, Options, Verdict, programs};
use crate::install;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Suite {
    Piglit,
    Pyopencl,
    Clblast,
    Ffmpeg,
    /// clpeak, and applications from other fields
    Programs,
}

pub(crate) const PYOPENCL: &str = "pyopencl==2026.1.5";

/// The jobs, and the folders that they come from.
pub(super) fn gather(
    shell: &Shell,
    options: &Options,
    work: &Path,
) -> Result<(Vec<Job>, Vec<PathBuf>)> {
    let (mut jobs, mut folders) = (Vec::new(), Vec::new());
    let usual = [
        Suite::Clblast,
        Suite::Pyopencl,
        Suite::Piglit,
        Suite::Ffmpeg,
    ];
    let suites = if options.suite.is_empty() && options.cts.is_none() {
        &usual[..]
    } else {
        &options.suite
    };
    for suite in suites {
        jobs.extend(match suite {
            Suite::Piglit => piglit(shell, options.all, &mut folders)?,
            Suite::Pyopencl => pyopencl(shell, &mut folders)?,
            Suite::Clblast => clblast(shell, options.all)?,
            Suite::Ffmpeg => ffmpeg(shell, work)?,
            Suite::Programs => programs::jobs(shell, &mut folders)?,
        });
    }
    if let Some(build) = &options.cts {
        let build = build
            .canonicalize()
            .with_context(|| format!("cannot find {}", build.display()))?;
        jobs.extend(cts(shell, &build)?);
        folders.push(build);
    }
    Ok((jobs, folders))
}

impl Job {
    pub(super) fn new(
        name: String,
        command: &[impl AsRef<OsStr>],
        seconds: u32,
        judge: fn(&str, bool) -> Vec<(String, Verdict)>,
    ) -> Self {
        Self {
            name,
            command: command.iter().map(OsString::from).collect(),
            folder: None,
            seconds,
            judge,
        }
    }
}

/// The verdict of a job that is one case.
pub(super) fn single(passed: bool, evidence: String) -> Vec<(String, Verdict)> {
    vec![(
        String::new(),
        if passed {
            Verdict::Pass(evidence)
        } else {
            Verdict::Fail
        },
    )]
}

/// The lines that hold `text`.
pub(super) fn lines_with(output: &str, text: &str) -> String {
    output
        .lines()
        .filter(|line| line.contains(text))
        .collect::<Vec<_>>()
        .join("\n")
}

fn stem(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn piglit(shell: &Shell, all: bool, folders: &mut Vec<PathBuf>) -> Result<Vec<Job>> {
    install::debian(shell, &["piglit"])?;
    let files = cmd!(shell, "dpkg --listfiles piglit").quiet().read()?;
    let tester = files
        .lines()
        .find(|file| file.ends_with("/bin/cl-program-tester"))
        .context("piglit has no OpenCL tests")?;
    folders.extend(Path::new(tester).ancestors().nth(2).map(Path::to_owned));
    let judge = |output: &str, _| match lines_with(output, "PIGLIT: {\"result\"") {
        result if result.contains("skip") => vec![(String::new(), Verdict::Skip)],
        result => single(result.contains("pass"), String::new()),
    };
    let is_program = |file: &&str| {
        ["/bin/cl-api-", "/bin/cl-custom-", "/bin/cl-program-"]
            .iter()
            .any(|kind| file.contains(kind))
            && *file != tester
    };
    let mut jobs: Vec<_> = files
        .lines()
        .filter(is_program)
        .map(|file| Job::new(format!("piglit/{}", stem(file)), &[file], 120, judge))
        .collect();
    let sources = files
        .lines()
        .filter(|file| file.ends_with(".cl") || file.ends_with(".program_test"));
    for (number, (file, name)) in sources
        .filter_map(|file| Some((file, file.split_once("/tests/cl/program/")?.1)))
        .enumerate()
    {
        // Each of these runs the compiler, which is most of their time.
        if all
            || number % 12 == 0
            || ["include", "image", "sampler", "local-memory"]
                .iter()
                .any(|word| name.contains(word))
        {
            let job = Job::new(format!("piglit/{name}"), &[tester, file], 240, judge);
            jobs.push(Job {
                folder: folders.last().cloned(),
                ..job
            });
        }
    }
    Ok(jobs)
}

fn pyopencl(shell: &Shell, folders: &mut Vec<PathBuf>) -> Result<Vec<Job>> {
    let python = install::python(shell, "pyopencl", &[PYOPENCL, "mako", "pytest"])?;
    // The wheel has no tests.
    let tests = install::cached(shell, "pyopencl-tests", &[PYOPENCL], |prefix| {
        cmd!(shell, "{python}/bin/pip download --quiet --no-deps --no-binary pyopencl --dest {prefix} {PYOPENCL}").run()?;
        let archive = shell
            .read_dir(prefix)?
            .into_iter()
            .next()
            .context("pip downloaded nothing")?;
        let pattern = "*/test/*";
        Ok(cmd!(shell, "tar --extract --file {archive} --directory {prefix} --strip-components=2 --wildcards {pattern}").run()?)
    })?;
    folders.extend([python.clone(), tests.clone()]);
    let judge = |output: &str, _| {
        let case = |line: &str| {
            let line = line.split_once("::")?.1;
            let words = [
                " PASSED", " FAILED", " SKIPPED", " XFAIL", " XPASS", " ERROR",
            ];
            let name = &line[..words.iter().find_map(|word| line.rfind(word))?];
            // The first parameter describes the device.
            let device = name.split_once("<context").zip(name.rsplit_once(">>"));
            let name = device.map_or(name.to_owned(), |((start, _), (_, end))| {
                [start, end].concat()
            });
            let verdict = if line.contains(" PASSED") {
                Verdict::Pass(String::new())
            } else {
                Verdict::Fail
            };
            Some((name.replace("[]", ""), verdict))
        };
        output
            .lines()
            .filter(|line| line.starts_with("test_"))
            .filter_map(case)
            .collect()
    };
    let job = |file: &str| {
        let pytest = python.join("bin/pytest").display().to_string();
        let command = [
            &pytest,
            "--verbose",
            "--config-file=/dev/null",
            "--rootdir=.",
            "-pno:cacheprovider",
            &format!("{file}.py"),
        ];
        Job {
            folder: Some(tests.clone()),
            ..Job::new(format!("pyopencl/{file}"), &command, 900, judge)
        }
    };
    Ok(["test_wrapper", "test_enqueue_copy"].map(job).into())
}

fn clblast(shell: &Shell, all: bool) -> Result<Vec<Job>> {
    install::debian(shell, &["clblast-tests"])?;
    let judge = |output: &str, _| {
        single(
            output.contains("test(s) passed"),
            lines_with(output, " test(s) "),
        )
    };
    let routines = if all {
        &["xgemm", "xgemv", "xdot", "xaxpy"][..]
    } else {
        &["xdot", "xaxpy"]
    };
    Ok(routines
        .iter()
        .map(|routine| {
            Job::new(
                format!("clblast/{routine}"),
                &[format!("clblast_test_{routine}")],
                1800,
                judge,
            )
        })
        .collect())
}

fn ffmpeg(shell: &Shell, work: &Path) -> Result<Vec<Job>> {
    install::debian(shell, &["ffmpeg"])?;
    let kernel =
        "kernel void invert(write_only image2d_t to, uint frame, read_only image2d_t from) {
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        write_imagef(to, at, 1 - read_imagef(from, CLK_FILTER_NEAREST, at)); }";
    shell.write_file(work.join("invert.cl"), kernel)?;
    let filters = [
        ("avgblur", "avgblur_opencl=3"),
        ("convolution", "convolution_opencl=0 -1 0 -1 5 -1 0 -1 0"),
        ("dilation", "dilation_opencl"),
        (
            "overlay",
            "split[a][b];[b]transpose_opencl[c];[a][c]overlay_opencl=20:10",
        ),
        ("pad", "pad_opencl=400:300:8:8"),
        ("program", "program_opencl=invert.cl:invert"),
        ("sobel", "sobel_opencl"),
        ("transpose", "transpose_opencl"),
        ("unsharp", "unsharp_opencl"),
    ];
    let judge = |output: &str, succeeded| {
        single(
            succeeded && output.contains(", 0x"),
            lines_with(output, ", 0x"),
        )
    };
    let job = |(name, filter): (&str, &str)| {
        let graph = format!("format=rgba,hwupload,{filter},hwdownload,format=rgba");
        let start = "ffmpeg -nostdin -v error -init_hw_device opencl=cl:0.0 -filter_hw_device cl -f lavfi -i testsrc2=320x240 -frames:v 4 -vf";
        let command: Vec<&str> = start
            .split(' ')
            .chain([graph.as_str(), "-f", "framecrc", "-"])
            .collect();
        Job::new(format!("ffmpeg/{name}"), &command, 240, judge)
    };
    Ok(filters.map(job).into())
}

fn cts(shell: &Shell, build: &Path) -> Result<Vec<Job>> {
    let suites = "api basic buffers compiler computeinfo events mem_host_flags multiples printf profiling svm \
                  device_partition device_timer cl_copy_images cl_fill_images cl_read_write_images cl_get_info";
    let judge = |output: &str, succeeded| match output.contains("not supported")
        && !output.contains(" passed")
        || output.contains("SKIPPED")
    {
        true => vec![(String::new(), Verdict::Skip)],
        false => single(succeeded && output.contains("PASSED"), String::new()),
    };
    let mut jobs = Vec::new();
    for suite in suites.split_whitespace() {
        let program = cmd!(
            shell,
            "find {build} -type f -name test_{suite} -print -quit"
        )
        .quiet()
        .read()?;
        anyhow::ensure!(
            !program.is_empty(),
            "{} has no test_{suite}",
            build.display()
        );
        for case in cmd!(shell, "{program} --list")
            .quiet()
            .ignore_status()
            .read()?
            .lines()
            .filter_map(|line| line.strip_prefix('\t'))
        {
            let command: Vec<&str> = [program.as_str(), case]
                .into_iter()
                .chain(suite.starts_with("cl_").then_some("small_images"))
                .collect();
            jobs.push(Job {
                folder: Path::new(&program).parent().map(Path::to_owned),
                ..Job::new(format!("cts/{suite}/{case}"), &command, 300, judge)
            });
        }
    }
    Ok(jobs)
}
