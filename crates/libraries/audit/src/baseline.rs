//! Baseline files: the findings that a project knows about and accepts.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::Deserialize;
use serde::de::value::{Error as KindError, StrDeserializer};
use wildmatch::WildMatch;

use crate::{Error, Finding, Kind, Problem};

const HEADER: &str = "ldgpu-baseline";
const VERSION: &str = "1";

/// The entries of a baseline file, and which of them have matched.
#[derive(Debug, Default)]
pub struct Baseline {
    sections: Vec<Section>,
    /// The line of each entry that has matched nothing so far.
    unused: BTreeSet<usize>,
}

#[derive(Debug)]
struct Section {
    subject: WildMatch,
    /// Written baselines hold thousands of plain names, which must not cost a scan each.
    names: HashMap<Kind, HashMap<String, usize>>,
    patterns: Vec<(Kind, WildMatch, usize)>,
}

impl Baseline {
    /// Reads a baseline file.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let text = crate::input::read_text(path).map_err(|problem| problem.at(path))?;
        Self::parse(&text).map_err(|problem| problem.at(path))
    }

    /// Removes the accepted items from the findings about `subject`, and returns their number.
    pub fn apply(&mut self, subject: &str, findings: &mut Vec<Finding>) -> usize {
        let mut accepted = 0;
        for section in self.sections.iter().filter(|s| s.subject.matches(subject)) {
            for finding in findings.iter_mut() {
                finding.items.retain(|item| {
                    let line = section.line_accepting(finding.kind, &item.name);
                    if let Some(line) = line {
                        self.unused.remove(&line);
                        accepted += 1;
                    }
                    line.is_none()
                });
            }
        }
        findings.retain(|finding| !finding.items.is_empty());
        accepted
    }

    /// The lines whose entries have matched nothing.
    pub fn unused_lines(&self) -> impl Iterator<Item = usize> {
        self.unused.iter().copied()
    }

    /// Writes the baseline that accepts exactly these findings, given by subject. It replaces no
    /// file that is not a baseline.
    pub fn write<'a>(
        path: &Path,
        subjects: impl IntoIterator<Item = (&'a str, &'a [Finding])>,
    ) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|metadata| metadata.len() > 0) && Self::read(path).is_err() {
            return Err(Problem::NotABaseline.at(path));
        }
        let text = Self::text(subjects);
        std::fs::write(path, &text).map_err(|error| Problem::io(path, &error).at(path))?;
        Self::parse(&text).map_err(|problem| problem.at(path))
    }

    fn text<'a>(subjects: impl IntoIterator<Item = (&'a str, &'a [Finding])>) -> String {
        let mut sections = BTreeMap::<_, BTreeSet<_>>::new();
        for (subject, findings) in subjects {
            for finding in findings {
                let entries = finding.items.iter().map(|item| (finding.kind, &item.name));
                sections.entry(subject).or_default().extend(entries);
            }
        }
        // A line break in a name must not start an entry of its own.
        let one_line = |text: &str| text.replace(char::is_control, "?");
        let mut text = format!("{HEADER} {VERSION}\n");
        for (subject, entries) in sections {
            text += &format!("\n[{}]\n", one_line(subject));
            for (kind, name) in entries {
                text += &format!("{kind} {}\n", one_line(name.raw()));
            }
        }
        text
    }

    fn parse(text: &str) -> Result<Self, Problem> {
        let mut lines = (1..)
            .zip(text.lines())
            .map(|(number, line)| (number, without_comment(line).trim()))
            .filter(|(_, line)| !line.is_empty());
        let refuse = |line, reason| Problem::Baseline { line, reason };
        let (number, header) = lines.next().unwrap_or((1, ""));
        match split_word(header) {
            (word, VERSION) if word.eq_ignore_ascii_case(HEADER) => {}
            (word, version) if word.eq_ignore_ascii_case(HEADER) => {
                let reason = format!("the format is `{version}`; this ldgpu reads {VERSION}");
                return Err(refuse(number, reason));
            }
            _ => return Err(refuse(number, format!("expected `{HEADER} {VERSION}`"))),
        }
        let mut baseline = Self::default();
        let mut section = Section::new("*");
        for (number, line) in lines {
            if let Some(subject) = line.strip_prefix('[').and_then(|l| l.strip_suffix(']')) {
                let next = Section::new(subject.trim());
                baseline
                    .sections
                    .push(std::mem::replace(&mut section, next));
                continue;
            }
            let (kind, name) = split_word(line);
            let kind = kind.to_ascii_lowercase();
            let kind = Kind::deserialize(StrDeserializer::<KindError>::new(&kind))
                .map_err(|error| refuse(number, error.to_string().replace("variant", "kind")))?;
            if name.is_empty() {
                return Err(refuse(number, format!("`{kind}` needs a name, or `*`")));
            }
            if name.contains(['*', '?']) {
                section.patterns.push((kind, WildMatch::new(name), number));
            } else {
                let names = section.names.entry(kind).or_default();
                names.entry(name.to_owned()).or_insert(number);
            }
            baseline.unused.insert(number);
        }
        baseline.sections.push(section);
        Ok(baseline)
    }
}

impl Section {
    fn new(subject: &str) -> Self {
        Self {
            subject: WildMatch::new(subject),
            names: HashMap::new(),
            patterns: Vec::new(),
        }
    }

    fn line_accepting(&self, kind: Kind, name: &crate::Name) -> Option<usize> {
        let find = |text: &str| {
            let named = self.names.get(&kind).and_then(|names| names.get(text));
            named.copied().or_else(|| {
                let mut patterns = self.patterns.iter();
                Some(patterns.find(|p| p.0 == kind && p.1.matches(text))?.2)
            })
        };
        find(name.raw()).or_else(|| find(&name.demangled()?))
    }
}

/// A `#` inside a word is part of it: demangled lambdas have one.
fn without_comment(line: &str) -> &str {
    let comment = line
        .match_indices('#')
        .find(|(at, _)| *at == 0 || line[..*at].ends_with(char::is_whitespace));
    comment.map_or(line, |(at, _)| &line[..at])
}

fn split_word(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (word, rest.trim())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Item;

    fn missing(names: &[&str]) -> Vec<Finding> {
        let items = names.iter().map(|name| Item::new(name.as_bytes()));
        Vec::from_iter(Finding::fault(Kind::MissingExport, "", "", items.collect()))
    }

    #[test]
    fn matches_names_patterns_and_demangled_names_in_their_section_only() {
        let text = "# known\r\nLDGPU-Baseline\t1\r\n\r\nundefined-symbol d\r\n[ liba.* ]\r\n  \
                    Missing-Export  a # why\r\nmissing-export foo::*\r\n[libb.a]\r\nmissing-export d";
        let mut baseline = Baseline::parse(text).unwrap();
        let mut findings = missing(&["a", "_ZN3foo3barEi", "d"]);
        assert_eq!(baseline.apply("liba.a", &mut findings), 2);
        assert_eq!(findings[0].items, [Item::new(&b"d"[..])]);
        assert_eq!(Vec::from_iter(baseline.unused_lines()), [4, 9]);
    }

    #[test]
    fn what_is_written_accepts_the_same_findings() {
        let mut findings = missing(&["a b", "line\nbreak", "{lambda()#1}"]);
        let text = Baseline::text([("lib one.a", &findings[..])]);
        let mut baseline = Baseline::parse(&text).unwrap();
        assert_eq!(baseline.apply("lib one.a", &mut findings), 3);
        assert!(findings.is_empty());
    }

    #[test]
    fn refusals_name_the_line() {
        for (text, message) in [
            ("", "line 1: expected `ldgpu-baseline 1`"),
            ("\nldgpu-baseline 2", "line 2: the format is `2`"),
            (
                "ldgpu-baseline 1\nmising x",
                "line 2: unknown kind `mising`",
            ),
            ("ldgpu-baseline 1\nhard-link", "line 2: `hard-link` needs a"),
        ] {
            let error = Baseline::parse(text).unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
