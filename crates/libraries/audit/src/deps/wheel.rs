//! Unpacks the ELF files of wheels to where an installer would put them, and nothing else.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use zip::ZipArchive;

use crate::input::Files;
use crate::input::format::Format;
use crate::{Error, Problem};

/// Real wheels unpack to a few times their size. Small ones may hold mostly padding.
const RATIO: u128 = 100;
const ALWAYS_ALLOWED: u128 = 64 << 20;
const MOST: u128 = 32 << 30;

const SITE_PACKAGES: &str = "lib/python3/site-packages";

pub(super) struct Installed {
    pub(super) path: PathBuf,
    /// `WHEEL/ENTRY`.
    pub(super) shown: String,
    /// Whether it is in another prefix already.
    pub(super) is_copy: bool,
}

/// Installs into prefixes below `root`. Builds of one project for several Pythons would overwrite
/// each other, so each gets a prefix, which it shares with the projects that have one wheel.
pub(super) fn install(wheels: &[PathBuf], root: &Path) -> Vec<Result<Installed, Error>> {
    let mut projects = BTreeMap::<_, Vec<&Path>>::new();
    for wheel in wheels {
        let name = wheel.file_name().unwrap_or_default().to_string_lossy();
        let project = name.split('-').next().unwrap_or_default().to_lowercase();
        projects.entry(project).or_default().push(wheel);
    }
    let prefixes = projects.values().map(Vec::len).max().unwrap_or(0);
    let prefix = |number: usize| root.join(number.to_string());
    let jobs = projects.values().flat_map(|builds| {
        let copies = if builds.len() == 1 { 1..prefixes } else { 0..0 };
        builds
            .iter()
            .enumerate()
            .map(move |(n, wheel)| (n, *wheel, copies.clone()))
    });
    let install = |(number, wheel, copies): (usize, &Path, std::ops::Range<usize>)| {
        let mut installed = Vec::new();
        for (entry, place) in BTreeMap::from_iter(unpack(wheel, &prefix(number))?) {
            let file = |number, is_copy| Installed {
                path: prefix(number).join(&place),
                shown: wheel.join(&entry).display().to_string(),
                is_copy,
            };
            let original = file(number, false);
            for copy in copies.clone().map(|number| file(number, true)) {
                let link = |path: &Path| fs::hard_link(&original.path, path);
                if create(&copy.path, link)?.is_some() {
                    installed.push(copy);
                }
            }
            installed.push(original);
        }
        Ok(installed)
    };
    let outcomes = Vec::from_iter(jobs).into_par_iter().flat_map_iter(|job| {
        let wheel = job.1;
        match install(job) {
            Ok(files) => files.into_iter().map(Ok).collect(),
            Err(problem) => vec![Err(Problem::at(problem, wheel))],
        }
    });
    outcomes.collect()
}

/// Returns the name of each ELF entry, and its place below `prefix`.
fn unpack(wheel: &Path, prefix: &Path) -> Result<Vec<(PathBuf, PathBuf)>, Problem> {
    let files = Files::default();
    let data = files.map(wheel)?;
    let archive = ZipArchive::new(Cursor::new(data)).map_err(damaged)?;
    let size = |index| {
        Ok(u128::from(
            archive.by_index_data(index).map_err(damaged)?.size(),
        ))
    };
    let total = (0..archive.len())
        .map(size)
        .sum::<Result<u128, Problem>>()?;
    if total > (data.len() as u128 * RATIO).clamp(ALWAYS_ALLOWED, MOST) {
        return Err(Problem::TooLarge {
            what: "its unpacked size",
            limit: "100 times its own size, or 32 GiB",
        });
    }
    let unpack_entry = |archive: &mut ZipArchive<_>, index| {
        let mut entry = archive.by_index(index).map_err(damaged)?;
        let outside = || Problem::Damaged("an entry's path leads out of it".into());
        let name = entry.enclosed_name().ok_or_else(outside)?;
        let size = entry.size();
        let mut head = Vec::new();
        let read = (&mut entry)
            .take(Format::HEAD as u64)
            .read_to_end(&mut head);
        read.map_err(damaged)?;
        let (format, place) = (Format::of(&head), place(&name));
        if format != Format::Linked {
            return Ok((format, None));
        }
        // Where two wheels have one file, an installer keeps only one too.
        let Some(file) = create(&prefix.join(&place), File::create_new)? else {
            return Ok((format, None));
        };
        copy(&mut Cursor::new(head).chain(entry), size, file)?;
        Ok((format, Some((name, place))))
    };
    let entries = (0..archive.len()).into_par_iter();
    let entries = entries.map_with(archive.clone(), unpack_entry);
    let (formats, unpacked): (Vec<_>, Vec<_>) = entries.collect::<Result<_, Problem>>()?;
    let is_portable = wheel.to_string_lossy().ends_with("-any.whl");
    let foreign = formats
        .iter()
        .find(|format| matches!(format, Format::Foreign(_)));
    match foreign {
        Some(format) if !is_portable && !formats.contains(&Format::Linked) => {
            Err(Problem::ForeignWheel(format.name()))
        }
        _ => Ok(unpacked.into_iter().flatten().collect()),
    }
}

/// Writes an entry, which must have the size that it declared: the limit was checked against that.
fn copy(entry: &mut impl Read, size: u64, file: File) -> Result<(), Problem> {
    let mut entry = entry.take(size.saturating_add(1));
    let mut file = BufWriter::new(file);
    let mut buffer = vec![0; 1 << 18];
    loop {
        match entry.read(&mut buffer).map_err(damaged)? {
            0 if entry.limit() == 1 => return file.flush().map_err(Problem::Scratch),
            0 => return Err(damaged("an entry does not have the size that it declares")),
            count => file.write_all(&buffer[..count]).map_err(Problem::Scratch)?,
        }
    }
}

/// Makes a file and the folders above it. `None` means that it exists.
fn create<'a, T>(
    path: &'a Path,
    make: impl FnOnce(&'a Path) -> io::Result<T>,
) -> Result<Option<T>, Problem> {
    fs::create_dir_all(path.with_file_name("")).map_err(Problem::Scratch)?;
    match make(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
        outcome => outcome.map(Some).map_err(Problem::Scratch),
    }
}

/// The wheel format sends `NAME.data/KEY/…` to the installation path of that key.
fn place(entry: &Path) -> PathBuf {
    // The entry stays within the wheel, but could still climb out of a folder that is renamed here.
    let mut normal = PathBuf::new();
    for part in entry.components() {
        match part {
            std::path::Component::ParentDir => _ = normal.pop(),
            std::path::Component::Normal(name) => normal.push(name),
            _ => {}
        }
    }
    let mut parts = normal.iter();
    let is_data = parts
        .next()
        .is_some_and(|top| top.as_encoded_bytes().ends_with(b".data"));
    let folder = match parts
        .next()
        .and_then(|key| key.to_str())
        .filter(|_| is_data)
    {
        Some("purelib" | "platlib") => SITE_PACKAGES,
        Some("scripts") => "bin",
        Some("data") => "",
        _ => return Path::new(SITE_PACKAGES).join(normal),
    };
    Path::new(folder).join(parts.as_path())
}

fn damaged(cause: impl ToString) -> Problem {
    Problem::Damaged(cause.to_string())
}
