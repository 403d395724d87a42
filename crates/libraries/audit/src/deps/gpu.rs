//! The GPU libraries that a file cannot load without, and those that must never be shipped.

use std::fs;
use std::sync::LazyLock;

use ldgpu_binary::{Binary, Loader, Origin, Settings};
use ldgpu_finder::catalogue::{self, Entry, Family};
use memchr::memmem;

use super::collect::Collection;
use super::{GpuLibrary, Load};
use crate::{Finding, Item, Kind};

pub(super) struct Survey {
    pub(super) libraries: Vec<GpuLibrary>,
    pub(super) findings: Vec<Finding>,
}

impl Survey {
    pub(super) fn new(load: &Load<'_>, collection: &Collection) -> Self {
        let resolution = &load.resolution;
        let is_gpu: Vec<_> = resolution
            .objects
            .iter()
            .map(|o| entry_of(&o.binary).is_some())
            .collect();
        let (mut libraries, mut linked) = (Vec::new(), Vec::new());
        let mut note = |library: GpuLibrary, needed_by: usize| {
            // What one GPU library needs of another is its maker's business.
            if !is_gpu[needed_by] && !library.bundled {
                let detail = match library.bytes {
                    _ if library.driver => "the driver, so nothing starts without a GPU".into(),
                    Some(bytes) => megabytes(bytes),
                    None => "not found here, so its size is unknown".into(),
                };
                linked.push(
                    Item::new(library.name.clone())
                        .needed_by(load.name(needed_by))
                        .detail(detail),
                );
            }
            libraries.push(library);
        };
        let (mut stubs, mut drivers) = (Vec::new(), Vec::new());
        for object in &resolution.objects {
            let Some(entry) = entry_of(&object.binary) else {
                continue;
            };
            let binary = &object.binary;
            let bundled = is_bundled(load, binary, object.origin);
            let is_stub = is_stub(binary);
            let name = binary.soname().unwrap_or(&object.name);
            let item = || Item::new(name.to_owned()).detail(collection.show(binary.path()));
            if is_stub {
                stubs.push(item());
            } else if bundled && is_driver(entry) {
                drivers.push(item());
            }
            if let Some(needed_by) = object.needed_by {
                let library = GpuLibrary {
                    name: object.name.clone(),
                    bytes: (!is_stub).then(|| binary.size()),
                    driver: is_driver(entry),
                    bundled,
                };
                note(library, needed_by);
            }
        }
        let mut seen = foldhash::HashSet::default();
        for missing in resolution
            .missing
            .iter()
            .filter(|missing| seen.insert(&missing.name))
        {
            if let Some(entry) = identify(&missing.name) {
                let library = GpuLibrary {
                    name: missing.name.clone(),
                    bytes: None,
                    driver: is_driver(entry),
                    bundled: false,
                };
                note(library, missing.needed_by);
            }
        }
        let names = linked.iter().filter_map(|item| identify(item.name.raw()));
        let names: Vec<_> = names.map(|entry| entry.name).collect();
        let findings = [
            Finding::warning(
                Kind::HardLink,
                "GPU libraries without which it cannot load",
                format!(
                    "`ldgpu stub {} -o DIR` writes stand-ins that load them on first use",
                    names.join(" ")
                ),
                linked,
            ),
            Finding::fault(
                Kind::BundledDriver,
                "driver libraries that are shipped along",
                "leave them out, since they must match the user's kernel module; \
                 `ldgpu stub` loads the user's own on first use",
                drivers,
            ),
            Finding::fault(
                Kind::LinkStub,
                "link stubs, in which every call fails",
                "keep stubs out of packages, RUNPATHs and LD_LIBRARY_PATH; \
                 `ldgpu stub` builds without the real library and loads it on first use",
                stubs,
            ),
        ];
        Self {
            libraries,
            findings: findings.into_iter().flatten().collect(),
        }
    }
}

/// A size in millions of bytes.
pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

/// The finder knows a stub by its folder or soname. One that was bundled may have lost both.
pub(super) fn is_stub(binary: &Binary) -> bool {
    const LARGEST: u64 = 4 << 20;
    let says_so = |text: &[u8]| {
        let phrases: [&[u8]; 2] = [b"using the stub version of", b"is a stub library"];
        phrases
            .iter()
            .any(|phrase| memmem::find(text, phrase).is_some())
    };
    entry_of(binary).is_some_and(|entry| {
        catalogue::is_link_stub(binary)
            || (is_driver(entry) && binary.needed().is_empty() && binary.imports().is_empty())
            || (binary.size() < LARGEST && binary.section(".rodata").is_some_and(says_so))
    })
}

/// Whether a library comes with the audited file, and is not simply this machine's own.
fn is_bundled(load: &Load<'_>, binary: &Binary, origin: Origin) -> bool {
    static SYSTEM: LazyLock<Loader> = LazyLock::new(|| Loader::new(Settings::clean()));
    let is_shipped = match &load.subject.shipped_in {
        Some(folder) => fs::canonicalize(binary.path()).is_ok_and(|real| real.starts_with(folder)),
        None => {
            let lists = [load.subject.binary.rpath(), load.subject.binary.runpath()];
            let mut lists = lists.into_iter().flatten();
            matches!(origin, Origin::Rpath | Origin::Runpath)
                && lists.any(|list| list.to_string_lossy().contains("ORIGIN"))
        }
    };
    let is_installed = |name| {
        let candidates = SYSTEM.candidates(name, binary.machine(), &[]);
        candidates
            .iter()
            .flat_map(|c| &c.binary)
            .any(|found| found.same_file(binary))
    };
    is_shipped && !binary.soname().is_some_and(is_installed)
}

fn is_driver(entry: &Entry) -> bool {
    entry.family() == Family::Driver || entry.name == "nvidia-opencl"
}

fn entry_of(binary: &Binary) -> Option<&'static Entry> {
    identify(
        binary
            .soname()
            .or_else(|| binary.path().file_name()?.to_str())?,
    )
}

/// auditwheel renames `libcuda.so.1` to `libcuda-0123abcd.so.1` when it bundles it.
fn identify(name: &str) -> Option<&'static Entry> {
    let (stem, rest) = name.split_at(name.find(".so")?);
    let is_hash = |text: &str| text.len() == 8 && text.bytes().all(|b| b.is_ascii_hexdigit());
    let stem = match stem.rsplit_once('-') {
        Some((stem, hash)) if is_hash(hash) => stem,
        _ => stem,
    };
    // The renamed file keeps its whole version, which for a driver is not the soname's.
    let (entry, _) = catalogue::identify(&format!("{stem}{rest}"))
        .or_else(|| catalogue::identify(&format!("{stem}.so")))?;
    // NVPL is in the catalogue, and runs on the processor.
    (!entry.name.starts_with("nvpl")).then_some(entry)
}
