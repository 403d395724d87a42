//! Names as a report shows them. Demangling waits until a name is printed, since most never are.

use serde::ser::SerializeMap;

/// The name of a symbol, member or library, spelled as in the file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(String);

impl Name {
    /// The name as the linker sees it.
    pub fn raw(&self) -> &str {
        &self.0
    }

    /// The name as it was written in C++ or Rust, or `None` when it is not mangled.
    pub fn demangled(&self) -> Option<String> {
        let (symbol, version) = self.0.split_at(self.0.find('@').unwrap_or(self.0.len()));
        Some(demangle(symbol)? + version)
    }

    /// The demangled name where there is one.
    pub fn readable(&self) -> String {
        self.demangled().unwrap_or_else(|| self.0.clone())
    }
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into_owned())
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", &self.0)?;
        if let Some(demangled) = self.demangled() {
            map.serialize_entry("demangled", &demangled)?;
        }
        map.end()
    }
}

fn demangle(symbol: &str) -> Option<String> {
    // Rust's older scheme is also valid C++, and differs by the hash that ends it.
    let hash = symbol.len().saturating_sub(20);
    if (symbol.starts_with("_R") || symbol.as_bytes()[hash..].starts_with(b"17h"))
        && let Ok(name) = rustc_demangle::try_demangle(symbol)
    {
        return Some(format!("{name:#}"));
    }
    // Without the prefix, the demangler would read a C name such as `i` as a type.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let mut text = Bounded(String::new());
    cpp_demangle::Symbol::new(symbol)
        .ok()?
        .structured_demangle(&mut text, &cpp_demangle::DemangleOptions::new())
        .ok()?;
    Some(text.0)
}

/// Back-references let a short mangled name stand for gigabytes of text. Such a name stays mangled.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 16 {
            return Err(std::fmt::Error);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn demangles_cpp_and_rust_and_leaves_c_alone() {
        for (raw, readable) in [
            ("_ZN3foo3barEi", "foo::bar(int)"),
            ("_ZN3foo3barEi@V_1", "foo::bar(int)@V_1"),
            ("_ZN3foo3bar17h0123456789abcdefE", "foo::bar"),
            ("_RNvC3foo3bar", "foo::bar"),
            ("i", "i"),
        ] {
            assert_eq!(Name::from(raw.as_bytes()).readable(), readable);
        }
    }
}
