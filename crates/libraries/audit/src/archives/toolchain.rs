//! What a link gets without asking: the compiler's folders, and the symbols that the linker makes.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{Error, Problem};

/// The folders that `$CC` searches for libraries, then the linker's own.
pub(crate) fn folders() -> Result<Vec<PathBuf>, Error> {
    let answer = ask("CC", "cc", &["-print-search-dirs"], Problem::Toolchain)?;
    let list = answer.lines().find_map(|l| l.strip_prefix("libraries: ="));
    let listed = env::split_paths(list.unwrap_or_default()).chain(["/usr/local/lib".into()]);
    let mut folders = Vec::new();
    for folder in listed.flat_map(fs::canonicalize) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    Ok(folders)
}

/// The output of the tool that a variable names, with arguments of its own as `make` allows.
pub(super) fn ask(
    variable: &str,
    default: &str,
    arguments: &[&str],
    problem: fn(String) -> Problem,
) -> Result<String, Error> {
    let words = env::var(variable).ok().and_then(|line| shlex::split(&line));
    let mut words = words.iter().flatten();
    let program = words.next().map_or(default, String::as_str);
    let failed = |reason| problem(reason).at(Path::new(program));
    let mut command = Command::new(program);
    let output = command
        .args(words)
        .args(arguments)
        .env("LC_ALL", "C")
        .output();
    let output = output.map_err(|error| failed(format!("it cannot be run: {error}")))?;
    if !output.status.success() {
        let text = String::from_utf8_lossy(&output.stderr);
        let reason = text.lines().next().unwrap_or("it failed");
        return Err(failed(reason.to_owned()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Whether the linker, the start-up files or the program itself define a name.
pub(super) fn provides(name: &[u8]) -> bool {
    const NAMES: &str = "main _start _init _fini __dso_handle __TMC_END__ _IO_stdin_used \
        __data_start data_start _dl_relocate_static_pie _GLOBAL_OFFSET_TABLE_ _DYNAMIC \
        _TLS_MODULE_BASE_ __tls_get_addr __GNU_EH_FRAME_HDR __ehdr_start __executable_start \
        etext _etext __etext edata _edata end _end __end__ __bss_start __bss_start__ __bss_end__ \
        _bss_end__ __preinit_array_start __preinit_array_end __init_array_start __init_array_end \
        __fini_array_start __fini_array_end __rela_iplt_start __rela_iplt_end __rel_iplt_start \
        __rel_iplt_end __tdata_start __exidx_start __exidx_end .TOC. __global_pointer$";
    static SET: std::sync::LazyLock<foldhash::HashSet<&[u8]>> =
        std::sync::LazyLock::new(|| NAMES.split(' ').map(str::as_bytes).collect());
    SET.contains(name)
}

/// The section whose start or end a name stands for. The linker defines it if the section exists.
pub(super) fn bounded_section(name: &[u8]) -> Option<&[u8]> {
    (name.strip_prefix(b"__start_")).or_else(|| name.strip_prefix(b"__stop_"))
}
