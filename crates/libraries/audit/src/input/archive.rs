//! The members and the index of an archive. An object file reads as an archive of one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::ReadRef;
use object::archive::Header;
use object::read::archive::{ArchiveFile, ArchiveOffset};
use rayon::prelude::*;

use super::format::Format;
use super::object::Object;
use super::{Files, Key, NameBudget, bitcode, gcc_lto};
use crate::{Error, Problem};

pub(crate) struct Archive<'a> {
    pub(crate) path: PathBuf,
    pub(crate) members: Vec<Member<'a>>,
    /// Whether it is a lone object, which a link takes whether or not anything needs it.
    pub(crate) is_object: bool,
}

pub(crate) struct Member<'a> {
    pub(crate) name: &'a [u8],
    pub(crate) data: &'a [u8],
    pub(crate) object: Object<'a>,
    /// What it is, if it is not an object.
    pub(crate) stray: Option<Format>,
    /// Whether the archive's index leads to it.
    pub(crate) indexed: bool,
}

/// A member that has been located and not read.
struct Entry<'a> {
    name: &'a [u8],
    data: &'a [u8],
    /// Where its header lies, which is how the index refers to it.
    offset: u64,
}

impl<'a> Archive<'a> {
    pub(crate) fn read(files: &'a Files, path: &Path) -> Result<Self, Error> {
        let data = files.map(path).map_err(|problem| problem.at(path))?;
        Self::parse(files, path, data)
    }

    fn parse(files: &'a Files, path: &Path, data: &'a [u8]) -> Result<Self, Error> {
        let is_object = Format::of(data) != Format::Archive;
        let members = if is_object {
            vec![Member::parse(b"", data, true).map_err(|problem| problem.at(path))?]
        } else {
            let (entries, indexed) = locate(files, path, data)?;
            let parse = |(entry, indexed): (Entry<'a>, bool)| {
                Member::parse(entry.name, entry.data, indexed)
                    .map_err(|problem| problem.at(member_path(path, entry.name).as_ref()))
            };
            let members = entries.into_par_iter().zip(indexed).map(parse);
            // Collected in two steps, so that the first error is always the one reported.
            let members: Vec<_> = members.collect();
            members.into_iter().collect::<Result<_, _>>()?
        };
        Ok(Self {
            path: path.to_owned(),
            members,
            is_object,
        })
    }
}

impl<'a> Member<'a> {
    fn parse(name: &'a [u8], data: &'a [u8], indexed: bool) -> Result<Self, Problem> {
        let (object, stray) = match Format::of(data) {
            Format::Object => (Object::parse_elf(data)?, None),
            Format::Bitcode => (bitcode::parse(data)?, None),
            Format::Foreign(format) => return Err(Problem::NotElf(format)),
            other => (Object::default(), Some(other)),
        };
        Ok(Self {
            name,
            data,
            object,
            stray,
            indexed,
        })
    }
}

/// Visits the names that an archive defines, from its index where it has one. An archive that
/// cannot be read defines nothing.
pub(crate) fn each_name(path: &Path, visit: impl FnMut(Key<'_>)) {
    let files = Files::default();
    let data = files.map(path).unwrap_or_default();
    if let Ok(Some(index)) = ArchiveFile::parse(data).and_then(|archive| archive.symbols()) {
        let symbols = index.map_while(Result::ok);
        symbols.map(|s| Key::defined(s.name())).for_each(visit);
    } else if let Ok(archive) = Archive::parse(&files, path, data) {
        let symbols = archive.members.iter().flat_map(|m| &m.object.symbols);
        let defined = symbols.filter(|symbol| symbol.is_defined());
        defined.map(|symbol| symbol.key).for_each(visit);
    }
}

/// `archive(member)`, as linkers write it.
pub(crate) fn member_path(archive: &Path, member: &[u8]) -> String {
    match member {
        [] => archive.display().to_string(),
        _ => format!("{}({})", archive.display(), String::from_utf8_lossy(member)),
    }
}

/// The members, and for each whether the index has it.
fn locate<'a>(
    files: &'a Files,
    path: &Path,
    data: &'a [u8],
) -> Result<(Vec<Entry<'a>>, Vec<bool>), Error> {
    let failed = |problem: Problem| problem.at(path);
    let archive = ArchiveFile::parse(data).map_err(|error| failed(error.into()))?;
    let entries = if archive.is_thin() {
        thin_entries(files, path, data)?
    } else {
        entries(&archive, data).map_err(failed)?
    };
    let indexed = indexed(&archive, &entries).map_err(failed)?;
    Ok((entries, indexed))
}

fn entries<'a>(archive: &ArchiveFile<'a>, data: &'a [u8]) -> Result<Vec<Entry<'a>>, Problem> {
    let mut names = NameBudget::new(data);
    let entry = |member: object::Result<object::read::archive::ArchiveMember<'a>>| {
        let member = member?;
        let header = member.header().map_or(0, |h| std::ptr::from_ref(h).addr());
        Ok(Entry {
            name: names.spend(member.name())?,
            data: member.data(data)?,
            offset: header.wrapping_sub(data.as_ptr().addr()) as u64,
        })
    };
    archive.members().map(entry).collect()
}

fn indexed(archive: &ArchiveFile<'_>, entries: &[Entry<'_>]) -> Result<Vec<bool>, Problem> {
    let mut indexed = vec![false; entries.len()];
    let mut last = None;
    for symbol in archive.symbols()?.into_iter().flatten() {
        let symbol = symbol?;
        let offset = symbol.offset().0;
        if last != Some(offset) && symbol.name() != gcc_lto::SLIM_MARKER {
            let found = entries.binary_search_by_key(&offset, |entry| entry.offset);
            let absent = |_| Problem::Damaged("its index names a member that it lacks".into());
            indexed[found.map_err(absent)?] = true;
            last = Some(offset);
        }
    }
    Ok(indexed)
}

/// A thin archive's member is named `/NAME`, or `/NAME:OFFSET` when it lies in an ordinary archive.
/// The `object` crate does not read the second form, which `ar T` writes when it merges archives.
fn thin_entries<'a>(
    files: &'a Files,
    path: &Path,
    data: &'a [u8],
) -> Result<Vec<Entry<'a>>, Error> {
    let damaged = || Problem::Damaged("a member's header is invalid".into()).at(path);
    let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
    let word = |field: &'a [u8]| field.split(|byte| *byte == b' ').next().unwrap_or(field);
    let mut mapped = foldhash::HashMap::default();
    let (mut entries, mut names) = (Vec::new(), &[][..]);
    let mut next = object::archive::THIN_MAGIC.len() as u64;
    while next < data.len() as u64 {
        let offset = next;
        let header: &Header = data.read(&mut next).map_err(|_| damaged())?;
        let (name, inner) = match word(&header.name) {
            special @ (b"/" | b"//" | b"/SYM64/") => {
                let size = number(word(&header.size)).ok_or_else(damaged)?;
                let body = data.read_bytes(&mut next, size).map_err(|_| damaged())?;
                next += size % 2;
                if special == b"//" {
                    names = body;
                }
                continue;
            }
            [b'/', reference @ ..] => {
                let mut numbers = reference.split(|byte| *byte == b':').map(number);
                let start = numbers
                    .next()
                    .flatten()
                    .and_then(|n| usize::try_from(n).ok());
                let line = start.and_then(|at| names.get(at..)?.split(|b| *b == b'\n').next());
                (line.ok_or_else(damaged)?, numbers.next().flatten())
            }
            short => (short, None),
        };
        let name = name.strip_suffix(b"/").unwrap_or(name);
        let outside = path.with_file_name(OsStr::from_bytes(name));
        let failed = |problem: Problem| problem.at(member_path(path, name).as_ref());
        let file = match mapped.get(name) {
            Some(file) => *file,
            None => files.map(&outside).map_err(failed)?,
        };
        mapped.insert(name, file);
        let (name, data) = match inner {
            Some(inner) => ArchiveFile::parse(file)
                .and_then(|archive| archive.member(ArchiveOffset(inner)))
                .and_then(|member| Ok((member.name(), member.data(file)?)))
                .map_err(|error| failed(error.into()))?,
            None => (name, file),
        };
        if data.starts_with(&object::archive::THIN_MAGIC) {
            let nested = "a thin archive cannot hold itself, or another thin archive";
            return Err(failed(Problem::Damaged(nested.into())));
        }
        entries.push(Entry { name, data, offset });
    }
    Ok(entries)
}
