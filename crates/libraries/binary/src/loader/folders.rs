//! The lists of folders that the loader goes through.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Origin, Settings};
use crate::elf::os_string;
use crate::{Architecture, Binary, Format, Kind, Machine};

/// The steps of the search in order. The cache's step has no folders.
pub(super) fn lists(
    settings: &Settings,
    machine: Machine,
    requesters: &[&Binary],
) -> Vec<(Origin, Vec<PathBuf>)> {
    if machine.format == Format::Pe {
        let beside = requesters
            .iter()
            .rev()
            .filter_map(|binary| binary.path().parent());
        let path = std::env::split_paths(&settings.library_path);
        return vec![
            (Origin::Beside, beside.map(Path::to_owned).collect()),
            (
                Origin::Default,
                vec![settings.root.join("System32"), settings.root.clone()],
            ),
            (
                Origin::LibraryPath,
                path.filter(|folder| !folder.as_os_str().is_empty())
                    .collect(),
            ),
        ];
    }
    let asker = requesters.first().copied();
    let runpath = asker.and_then(Binary::runpath);
    let mut lists = Vec::new();
    if runpath.is_none() {
        for binary in requesters
            .iter()
            .filter(|binary| binary.runpath().is_none())
        {
            lists.extend(
                binary
                    .rpath()
                    .map(|list| (Origin::Rpath, split(list, b":", machine, Some(binary)))),
            );
        }
    }
    let program = requesters.last().copied();
    lists.push((
        Origin::LibraryPath,
        split(&settings.library_path, b":;", machine, program),
    ));
    lists.extend(runpath.map(|list| (Origin::Runpath, split(list, b":", machine, asker))));
    lists.push((Origin::Cache, Vec::new()));
    if !asker.is_some_and(Binary::skips_default_folders) {
        lists.push((Origin::Default, defaults(settings, machine)));
    }
    lists
}

/// The folders from which a file linked with `-z nodefaultlib` takes nothing, even by the cache.
pub(super) fn forbidden(
    settings: &Settings,
    machine: Machine,
    requesters: &[&Binary],
) -> Vec<PathBuf> {
    match requesters.first() {
        Some(asker) if asker.skips_default_folders() => defaults(settings, machine),
        _ => Vec::new(),
    }
}

fn defaults(settings: &Settings, machine: Machine) -> Vec<PathBuf> {
    let own = library_folder(machine);
    let mut folders = vec![
        settings.root.join(&own),
        settings.root.join("usr").join(&own),
    ];
    if own.starts_with("lib/") {
        folders.extend([settings.root.join("lib"), settings.root.join("usr/lib")]);
    }
    folders
}

/// The value of `$LIB`, which the distribution builds into its loader.
fn library_folder(machine: Machine) -> String {
    static DEBIAN: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| Path::new("/etc/debian_version").exists());
    match machine.multiarch() {
        Some(multiarch) if *DEBIAN => format!("lib/{multiarch}"),
        _ if machine.wide => "lib64".into(),
        _ => "lib".into(),
    }
}

/// An empty list has no folders, but an empty element of a list is the working folder.
fn split(
    list: &OsStr,
    separators: &[u8],
    machine: Machine,
    owner: Option<&Binary>,
) -> Vec<PathBuf> {
    let elements = list
        .as_encoded_bytes()
        .split(|byte| separators.contains(byte));
    elements
        .filter(|_| !list.is_empty())
        .map(|element| {
            expand(
                if element.is_empty() { b"." } else { element },
                machine,
                owner,
            )
        })
        .collect()
}

/// Replaces `$ORIGIN`, `$LIB` and `$PLATFORM`, with or without braces.
pub(super) fn expand(text: &[u8], machine: Machine, owner: Option<&Binary>) -> PathBuf {
    let mut pieces = text.split(|byte| *byte == b'$');
    let mut path = os_string(pieces.next().unwrap_or_default());
    for piece in pieces {
        let after = |token: &str| match piece.strip_prefix(b"{") {
            Some(braced) => braced.strip_prefix(token.as_bytes())?.strip_prefix(b"}"),
            None => piece.strip_prefix(token.as_bytes()).filter(|rest| {
                !rest
                    .first()
                    .is_some_and(|next| next.is_ascii_alphanumeric() || *next == b'_')
            }),
        };
        let (value, rest) = if let Some(rest) = after("ORIGIN")
            && let Some(origin) = owner.and_then(origin)
        {
            (origin.into_os_string(), rest)
        } else if let Some(rest) = after("LIB") {
            (library_folder(machine).into(), rest)
        } else if let Some(rest) = after("PLATFORM") {
            (platform(machine).into(), rest)
        } else {
            ("$".into(), piece)
        };
        path.push(value);
        path.push(os_string(rest));
    }
    path.into()
}

/// A program's origin comes from the kernel, with links followed. A library's is the folder that it
/// was found in.
fn origin(binary: &Binary) -> Option<PathBuf> {
    let path = match binary.kind() {
        Kind::Program => fs::canonicalize(binary.path()),
        Kind::Library => std::path::absolute(binary.path()),
    };
    Some(path.ok()?.parent()?.to_owned())
}

fn platform(machine: Machine) -> &'static str {
    match machine.architecture {
        Architecture::X86_64 if is_haswell() => "haswell",
        Architecture::X86_64 => "x86_64",
        Architecture::X86 => "i686",
        Architecture::Aarch64 => "aarch64",
        Architecture::Arm | Architecture::Other(_) => "v7l",
    }
}

/// glibc renames the platform on those of Intel's processors that have AVX2 and its companions.
fn is_haswell() -> bool {
    cfg_select! {
        target_arch = "x86_64" => std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu" && levels().contains(&"x86-64-v3"),
        _ => false,
    }
}

/// The path of `name` in a folder. Windows ignores letter case, so its files do so anywhere.
pub(super) fn entry(folder: &Path, name: &str, machine: Machine) -> PathBuf {
    if machine.format == Format::Pe && !cfg!(windows) {
        let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
        if let Some(entry) = entries.find(|entry| entry.file_name().eq_ignore_ascii_case(name)) {
            return entry.path();
        }
    }
    folder.join(name)
}

/// The subfolders of `folder` that this machine's loader prefers to it, then the folder itself.
pub(super) fn variants(folder: &Path) -> Vec<PathBuf> {
    if !folder.is_dir() {
        return Vec::new();
    }
    let mut variants = Vec::new();
    let hwcaps = folder.join("glibc-hwcaps");
    if glibc_minor() >= Some(33) && hwcaps.is_dir() {
        variants.extend(
            levels()
                .iter()
                .map(|level| hwcaps.join(level))
                .filter(|level| level.is_dir()),
        );
    }
    if glibc_minor().is_some_and(|minor| minor < 37) {
        nested(
            folder,
            &["tls", "haswell", "avx512_1", std::env::consts::ARCH],
            &mut variants,
        );
    }
    variants.push(folder.to_owned());
    variants
}

/// Before glibc 2.37, every ordered choice of `names` is a subfolder too, the longest first.
fn nested(folder: &Path, names: &[&str], variants: &mut Vec<PathBuf>) {
    for (index, name) in names.iter().enumerate() {
        let inner = folder.join(name);
        let supported = || match *name {
            "haswell" => is_haswell(),
            "avx512_1" => is_haswell() && levels().contains(&"x86-64-v4"),
            _ => true,
        };
        if inner.is_dir() && supported() {
            nested(&inner, &names[index + 1..], variants);
            variants.push(inner);
        }
    }
}

/// The `glibc-hwcaps` levels that this processor supports, the best first.
pub(super) fn levels() -> &'static [&'static str] {
    cfg_select! {
        target_arch = "x86_64" => {
            macro_rules! has {
                ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
            }
            let supported = [
                has!("cmpxchg16b" "popcnt" "sse3" "sse4.1" "sse4.2" "ssse3"),
                has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe"),
                has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"),
            ];
            let count = supported.iter().take_while(|level| **level).count();
            &["x86-64-v4", "x86-64-v3", "x86-64-v2"][3 - count..]
        }
        _ => &[],
    }
}

fn glibc_minor() -> Option<u32> {
    cfg_select! {
        all(target_os = "linux", target_env = "gnu") => {
            // SAFETY: the function takes nothing and returns a static C string.
            let version = unsafe { std::ffi::CStr::from_ptr(libc::gnu_get_libc_version()) };
            version.to_str().ok()?.split('.').nth(1)?.parse().ok()
        }
        _ => None,
    }
}
