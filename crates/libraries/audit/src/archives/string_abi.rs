//! Recognises a symbol that exists, but for the other of libstdc++'s two `std::string` types.

use foldhash::HashMap;
use memchr::memmem;

use super::link::Id;
use super::resolve::Resolved;
use super::supplier::Standing;
use crate::{Item, Name};

pub(super) const HINT: &str = "build everything with the same value of -D_GLIBCXX_USE_CXX11_ABI";

/// The definition that a name would have matched, had both been built alike.
pub(super) struct Counterpart {
    place: String,
    new_abi: bool,
}

impl Counterpart {
    pub(super) fn describe(&self, item: Item) -> Item {
        let value = u8::from(self.new_abi);
        item.found_in(&self.place)
            .detail(format!("defined with _GLIBCXX_USE_CXX11_ABI={value}"))
    }
}

pub(super) fn counterparts(resolved: &Resolved<'_>, lacking: &[Id]) -> HashMap<Id, Counterpart> {
    let link = &resolved.link;
    // Demangling is slow, so only definitions that begin like a lacking name get that far.
    let mut beginnings = foldhash::HashSet::default();
    let mut names = Vec::new();
    for (id, name) in lacking.iter().map(|id| (*id, link.key(*id).name)) {
        if let Some(beginning) = beginning(name) {
            beginnings.insert((beginning, !is_new(name)));
            names.push((id, name));
        }
    }
    let mut defined = HashMap::default();
    if !names.is_empty() {
        let mut consider = |name: &[u8], place: &dyn Fn() -> String| {
            if beginning(name).is_some_and(|start| beginnings.contains(&(start, is_new(name)))) {
                defined
                    .entry((neutral(name), is_new(name)))
                    .or_insert_with(place);
            }
        };
        for (index, member) in link.members.iter().enumerate() {
            for (_, symbol) in member.definitions() {
                consider(symbol.key.name, &|| link.label(index));
            }
        }
        let declared = |standing| {
            matches!(
                standing,
                Standing::Given | Standing::Named | Standing::Needed
            )
        };
        for supplier in resolved.suppliers.iter().filter(|s| declared(s.standing)) {
            let file = &supplier.file;
            file.each_name(|key| consider(key.name, &|| file.path.display().to_string()));
        }
    }
    if defined.is_empty() {
        return HashMap::default();
    }
    let counterpart = |(id, name): (Id, &[u8])| {
        let new_abi = !is_new(name);
        let place = defined.get(&(neutral(name), new_abi))?.clone();
        Some((id, Counterpart { place, new_abi }))
    };
    names.into_iter().filter_map(counterpart).collect()
}

/// The new types are in `std::__cxx11`, and a function that returns one is tagged `cxx11`.
fn is_new(name: &[u8]) -> bool {
    memmem::find(name, b"cxx11").is_some()
}

/// A mangled name's leading identifiers, which the ABI leaves alone.
fn beginning(name: &[u8]) -> Option<&[u8]> {
    let start = name.strip_prefix(b"_Z")?;
    let start = &start[start.iter().position(u8::is_ascii_digit)?..];
    let mut end = 0;
    loop {
        let rest = start.get(end..)?;
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        match str::from_utf8(&rest[..digits]).ok()?.parse::<u16>() {
            Ok(length) => end += digits + usize::from(length),
            Err(_) => return Some(&start[..end]),
        }
    }
}

/// A spelling that is the same under both ABIs.
fn neutral(name: &[u8]) -> String {
    let mut text = Name::from(name).readable();
    for (from, to) in [
        (" ", ""),
        ("[abi:cxx11]", ""),
        ("__cxx11::", ""),
        (
            "basic_string<char,std::char_traits<char>,std::allocator<char>>",
            "string",
        ),
    ] {
        text = text.replace(from, to);
    }
    text
}
