//! Findings as short text. Long lists are cut here, and whole in `--json`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use ldgpu_audit::{Finding, Item, Name, Severity};

/// With more subjects than this, only the findings are shown.
pub(super) const FEW: usize = 8;
const GROUPS: usize = 5;
const NAMES: usize = 3;
/// The most characters of a name that are shown.
const WIDTH: usize = 120;
const STRING: &str =
    "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";

pub(super) fn findings(out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
    for finding in findings {
        let Finding {
            kind,
            summary,
            hint,
            ..
        } = finding;
        let severity = match finding.severity {
            Severity::Fault => "fault",
            Severity::Warning => "warning",
        };
        let count = distinct(finding.items.iter()).len();
        writeln!(out, "\n{severity} [{kind}]: {summary} ({count})")?;
        items(out, &finding.items)?;
        if !finding.breaks.is_empty() {
            let bare = |name| shown(name).split('(').next().map(String::from);
            let first: Vec<_> = finding.breaks.iter().take(NAMES).filter_map(bare).collect();
            let rest = more(finding.breaks.len(), NAMES);
            writeln!(out, "  breaks: {}{rest}", first.join(", "))?;
        }
        if let Some(cause) = &finding.cause {
            writeln!(out, "  cause: {}", printable(cause))?;
        }
        writeln!(out, "  hint: {}", printable(hint))?;
    }
    Ok(())
}

/// Groups items by where they are to be found, or else by what needs them.
fn items(out: &mut dyn Write, items: &[Item]) -> io::Result<()> {
    let mut groups = BTreeMap::<_, Vec<&Item>>::new();
    for item in items {
        let needed_by = item
            .needed_by
            .as_deref()
            .filter(|_| item.found_in.is_none());
        groups
            .entry((item.found_in.as_deref(), needed_by))
            .or_default()
            .push(item);
    }
    for ((found_in, _), items) in groups.iter().take(GROUPS) {
        let mut users: Vec<_> = items
            .iter()
            .filter_map(|item| item.needed_by.as_ref())
            .collect();
        users.dedup();
        let heading = match (found_in.map(printable), some(&users, 2)) {
            (None, users) if users.is_empty() => None,
            (None, users) => Some(format!("needed by {users}")),
            (Some(place), users) if users.is_empty() => Some(format!("in {place}")),
            (Some(place), users) => Some(format!("in {place}, needed by {users}")),
        };
        if let Some(heading) = &heading {
            writeln!(out, "  {heading}:")?;
        }
        let items = distinct(items.iter().copied());
        let limit = if groups.len() == 1 { 8 } else { NAMES };
        for item in items.iter().take(limit) {
            let detail = item
                .detail
                .as_deref()
                .map(|d| format!(": {}", printable(d)));
            writeln!(
                out,
                "    {}{}",
                shown(&item.name),
                detail.unwrap_or_default()
            )?;
        }
        if items.len() > limit {
            writeln!(out, "   {}", more(items.len(), limit))?;
        }
    }
    if groups.len() > GROUPS {
        writeln!(out, " {} places", more(groups.len(), GROUPS))?;
    }
    Ok(())
}

/// One item for each name.
fn distinct<'a>(items: impl Iterator<Item = &'a Item>) -> Vec<&'a Item> {
    let mut items: Vec<_> = items.collect();
    items.sort_by_key(|item| &item.name);
    items.dedup_by_key(|item| &item.name);
    items
}

pub(super) fn verdict(findings: &[Finding]) -> String {
    let faults = findings
        .iter()
        .filter(|f| f.severity == Severity::Fault)
        .count();
    let text = match faults {
        0 => "no faults".into(),
        _ => counted(faults, "fault"),
    };
    match findings.len() - faults {
        0 => text,
        warnings => format!("{text}, {}", counted(warnings, "warning")),
    }
}

/// The last line of a report on several subjects.
pub(super) fn total<'a>(
    out: &mut dyn Write,
    noun: &str,
    subjects: impl ExactSizeIterator<Item = &'a [Finding]>,
) -> io::Result<()> {
    let all = counted(subjects.len(), noun);
    let faulty = subjects.filter(|findings| findings.iter().any(|f| f.severity == Severity::Fault));
    writeln!(out, "{all} audited, {} with faults", faulty.count())
}

/// The first few of a list.
pub(super) fn some(texts: &[impl AsRef<str>], limit: usize) -> String {
    let first = texts
        .iter()
        .take(limit)
        .map(|text| printable(text.as_ref()));
    Vec::from_iter(first).join(", ") + &more(texts.len(), limit)
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Names come from the files under audit, and must not steer the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A word as a shell needs it. Quotes around `-Wl,` would only get in the way of `$(…)`.
pub(super) fn quoted(word: &str) -> String {
    let quote = |part| shlex::try_quote(part).unwrap_or_default();
    let parts = word.split(',').map(|part| {
        if part.is_empty() {
            part.into()
        } else {
            quote(part)
        }
    });
    printable(&Vec::from_iter(parts).join(","))
}

fn more(count: usize, limit: usize) -> String {
    match count.saturating_sub(limit) {
        0 => String::new(),
        rest => format!(" and {rest} more"),
    }
}

fn shown(name: &Name) -> String {
    let text = printable(&name.readable()).replace(STRING, "std::string");
    match text.char_indices().nth(WIDTH) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
