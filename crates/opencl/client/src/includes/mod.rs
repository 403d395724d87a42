//! Finds the client's files that a program's source names, so that they can go with it.
//!
//! Conditions are not evaluated: a file counts as named if any branch includes it. The provider has
//! no say in which files are read.

mod lexer;
mod macros;
mod options;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use ldgpu_opencl_protocol::{ByteBuf, Includes, MIRROR};
use ldgpu_stream::MESSAGE_LIMIT;

use lexer::{Directive, Token};
use macros::Macros;

/// What a build sends beside its source.
pub(crate) struct Gathered {
    /// The options without their `-I`.
    pub(crate) options: Vec<u8>,
    pub(crate) includes: Includes,
    /// The embedded headers, rewritten like the source.
    pub(crate) headers: Vec<(ByteBuf, ByteBuf)>,
}

/// A text that may include others.
struct Unit {
    text: Vec<u8>,
    /// Where it is, for a file.
    path: Option<PathBuf>,
    includes: Vec<Directive>,
}

#[derive(Default)]
struct Search {
    folders: Vec<PathBuf>,
    macros: Macros,
    units: Vec<Unit>,
    /// The file that each path has led to, and all of those.
    tried: BTreeMap<PathBuf, Option<PathBuf>>,
    read: BTreeSet<PathBuf>,
    waypoints: BTreeSet<PathBuf>,
    links: BTreeMap<PathBuf, PathBuf>,
}

pub(crate) fn gather(source: &[u8], options: &[u8], headers: &[(&[u8], &[u8])]) -> Gathered {
    gather_in(Path::new("."), source, options, headers)
}

fn gather_in(
    working: &Path,
    source: &[u8],
    options: &[u8],
    headers: &[(&[u8], &[u8])],
) -> Gathered {
    let options = options::read(options);
    let folders = [PathBuf::new()].into_iter().chain(options.folders);
    let folders = folders
        .filter_map(|folder| working.join(folder).canonicalize().ok())
        .collect();
    let mut search = Search {
        folders,
        ..Search::default()
    };
    options
        .definitions
        .iter()
        .for_each(|definition| search.macros.define(&lexer::tokens(definition)));
    for text in [source]
        .into_iter()
        .chain(headers.iter().map(|(_, text)| *text))
    {
        search.add(text.to_vec(), None);
    }
    // A header may define the macro that an earlier include is built from.
    let mut rewritten = Vec::new();
    while rewritten.len() < search.units.len() {
        rewritten.clear();
        let known = search.units.len();
        while rewritten.len() < search.units.len() {
            rewritten.push(search.follow(rewritten.len()));
        }
        rewritten.truncate(known);
    }
    let bytes = |path: PathBuf| ByteBuf::from(path.into_os_string().into_vec());
    let mut gathered = Gathered {
        options: options.rest,
        includes: Includes::default(),
        headers: Vec::new(),
    };
    for (position, (unit, rewritten)) in search.units.into_iter().zip(rewritten).enumerate() {
        match (unit.path, position.checked_sub(1)) {
            (Some(path), _) => {
                let real = search.links.get(&path).cloned().unwrap_or(path);
                let text = rewritten.unwrap_or(unit.text);
                gathered.includes.files.push((bytes(real), text.into()));
            }
            (None, Some(header)) => gathered.headers.push((
                ByteBuf::from(headers[header].0),
                rewritten.unwrap_or(unit.text).into(),
            )),
            (None, None) => gathered.includes.source = rewritten.map(ByteBuf::from),
        }
    }
    if !gathered.includes.files.is_empty() {
        gathered.includes.folders = search.folders.into_iter().map(bytes).collect();
        gathered.includes.waypoints = search.waypoints.into_iter().map(bytes).collect();
        let links = search.links.into_iter();
        gathered.includes.links = links.map(|(link, to)| (bytes(link), bytes(to))).collect();
    }
    gathered
}

impl Search {
    fn add(&mut self, text: Vec<u8>, path: Option<PathBuf>) {
        let (definitions, includes): (Vec<_>, Vec<_>) = lexer::directives(&text)
            .into_iter()
            .partition(|directive| directive.defines);
        definitions
            .iter()
            .for_each(|definition| self.macros.define(&definition.operand));
        self.units.push(Unit {
            text,
            path,
            includes,
        });
    }

    /// Reads what one unit includes. Returns its text with absolute names pointed at the worker's
    /// copy, if it has any.
    fn follow(&mut self, position: usize) -> Option<Vec<u8>> {
        let beside = self.units[position]
            .path
            .as_deref()
            .and_then(Path::parent)
            .map(Path::to_owned);
        let mut rewritten: Option<Vec<u8>> = None;
        for directive in self.units[position].includes.clone().into_iter().rev() {
            let names: Vec<_> = self
                .macros
                .expansions(&directive.operand)
                .iter()
                .filter_map(|tokens| header_name(tokens))
                .collect();
            let found: Vec<_> = names
                .iter()
                .filter_map(|name| self.find(name, beside.as_deref(), directive.next))
                .collect();
            if let [(name, path)] = &found[..]
                && name.is_absolute()
            {
                let literal =
                    [b"\"", MIRROR.as_bytes(), path.as_os_str().as_bytes(), b"\""].concat();
                let text = rewritten.get_or_insert_with(|| self.units[position].text.clone());
                text.splice(directive.span, literal);
            }
        }
        rewritten
    }

    /// Reads the first file of this name, or `all` of them, and returns it with its path.
    fn find<'a>(
        &mut self,
        (name, quoted): &'a (PathBuf, bool),
        beside: Option<&Path>,
        all: bool,
    ) -> Option<(&'a Path, PathBuf)> {
        let folders = beside
            .filter(|_| *quoted)
            .into_iter()
            .chain(self.folders.iter().map(PathBuf::as_path));
        let candidates: Vec<_> = folders.map(|folder| folder.join(name)).collect();
        let mut found = candidates
            .iter()
            .filter_map(|candidate| self.read(candidate));
        let path = if all { found.last() } else { found.next() };
        Some((name, path?))
    }

    /// Returns the file's name within its real folder.
    fn read(&mut self, candidate: &Path) -> Option<PathBuf> {
        if let Some(known) = self.tried.get(candidate) {
            return known.clone();
        }
        let path = self.read_new(candidate);
        self.tried.insert(candidate.to_owned(), path.clone());
        path
    }

    fn read_new(&mut self, candidate: &Path) -> Option<PathBuf> {
        let folder = candidate.parent().filter(|_| candidate.is_file())?;
        let path = folder.canonicalize().ok()?.join(candidate.file_name()?);
        if !self.read.contains(&path) {
            let (file, mut text) = (std::fs::File::open(&path).ok()?, Vec::new());
            file.take(MESSAGE_LIMIT as u64)
                .read_to_end(&mut text)
                .ok()?;
            self.read.insert(path.clone());
            self.add(text, Some(path.clone()));
        }
        self.note_way(candidate).ok()?;
        Some(path)
    }

    /// Notes the links and folders without which `path` would not lead to the same file on the worker.
    fn note_way(&mut self, path: &Path) -> std::io::Result<()> {
        let mut real = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                self.waypoints.insert(real.clone());
                real.pop();
                continue;
            }
            real.push(component);
            if real.is_symlink() {
                let target = real.canonicalize()?;
                self.links
                    .insert(std::mem::replace(&mut real, target.clone()), target);
            }
        }
        Ok(())
    }
}

/// The name in `"name"` or `<name>`, and whether it was quoted.
fn header_name(tokens: &[Token]) -> Option<(PathBuf, bool)> {
    let text = lexer::spell(tokens);
    let (open, rest) = text.split_first()?;
    let close = match open {
        b'"' => b'"',
        b'<' => b'>',
        _ => return None,
    };
    let name = &rest[..rest.iter().position(|byte| *byte == close)?];
    Some((OsStr::from_bytes(name).into(), close == b'"'))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The names of the files that are sent, and the rewritten source.
    fn sent(files: &[(&str, &str)], source: &str, options: &str) -> (Vec<String>, Option<String>) {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap().display().to_string();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let [source, options] = [source, options].map(|text| text.replace("ROOT", &root));
        let includes =
            gather_in(folder.path(), source.as_bytes(), options.as_bytes(), &[]).includes;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(&root, "ROOT");
        let mut names: Vec<_> = includes
            .files
            .iter()
            .map(|(path, _)| text(path).replace("ROOT/", ""))
            .collect();
        names.sort();
        (names, includes.source.map(|source| text(&source)))
    }

    #[test]
    fn only_named_files_are_sent() {
        let files = [
            ("a.h", "#include \"a.h\"\n"),
            ("my dir/b.h", "# include \"../deep/c.h\""),
            ("deep/c.h", ""),
            ("secret.h", ""),
        ];
        let source = "\u{feff}#include <a.h>\r\n/* #include \"secret.h\"\n*/ #inc\\\r\nlude \"b.h\" // x\n// #include \"secret.h\"\nchar *s = \"#include <secret.h>\";";
        assert_eq!(
            sent(&files, source, "-DX -I \"my dir\""),
            (
                vec!["a.h".into(), "deep/c.h".into(), "my dir/b.h".into()],
                None
            )
        );
    }

    #[test]
    fn names_can_be_built_by_macros() {
        let files = [
            ("k/float_ops.h", ""),
            ("k/int_ops.h", ""),
            ("k/half_ops.h", ""),
            ("text.h", "#define S(x) #x\n#define TEXT(x) S(x)\n"),
        ];
        let source = "#include \"text.h\"\n#define J(a, b) a##b\n#define JOIN(a, b) J(a, b)\n\
                      #if X\n#define T float\n#else\n#define T int\n#endif\n#include TEXT(DIR/JOIN(T, _ops).h)";
        assert_eq!(
            sent(&files, source, "-D DIR=k").0,
            ["k/float_ops.h", "k/int_ops.h", "text.h"]
        );
    }

    #[test]
    fn absolute_names_are_pointed_at_the_copy() {
        let (names, source) = sent(
            &[("a.h", ""), ("b.h", "")],
            "#include \"ROOT/a.h\" // a\n#include B\nx",
            "-DB=<ROOT/b.h>",
        );
        assert_eq!(names, ["a.h", "b.h"]);
        assert_eq!(
            source.unwrap(),
            "#include \"ldgpu-clientROOT/a.h\" // a\n#include \"ldgpu-clientROOT/b.h\"\nx"
        );
    }

    #[test]
    fn runaway_macros_and_odd_files_end_quickly() {
        let doubling: String = (0..40)
            .map(|n| format!("#define M{n} M{0} M{0}\n", n + 1))
            .collect();
        let source = format!(
            "{doubling}#include M0\n#define A A\n#include A\n#include \"/dev/zero\"\n#include \".\"\n#include"
        );
        assert_eq!(sent(&[], &source, "-I"), (vec![], None));
    }
}
