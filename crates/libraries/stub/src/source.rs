//! Fills in `stub.c`.

use crate::{Function, Lookup, Returns, Stub};

impl Stub {
    /// The stand-ins, as one file that compiles as C or C++ for either processor.
    pub fn source(&self) -> String {
        let identifier = self.identifier();
        let statuses = self.statuses.map_or("0, 0".to_owned(), |statuses| {
            format!("{}, {}", statuses.library_absent, statuses.function_absent)
        });
        let (mut lines, mut by_version) = (Vec::new(), Vec::new());
        for (place, function) in self.functions.iter().enumerate() {
            let name = &function.name;
            if !matches!(function.lookup, Lookup::Versioned { default: false, .. }) {
                lines.push(self.definition(name, function));
            }
            if let Lookup::Versioned { version, .. } = &function.lookup
                && !version.contains(['+', '-'])
            {
                let symbol = format!("{identifier}_{place}");
                by_version.push(self.definition(&symbol, function));
                by_version.push(format!(".symver {symbol}, {name}@{version}"));
            }
        }
        lines.extend(self.variables.iter().flat_map(|name| self.refusal(name)));
        let cuda = self
            .cuda
            .map(|major| format!("#define LDGPU_BUILT_FOR {major}\n"));
        let soname = self.soname.as_deref();
        let soname = soname.map(|text| format!("#define LDGPU_SONAME {}\n", literal(text)));
        let name = self.catalogue_name.as_deref();
        let name = name.map(|text| format!("#define LDGPU_NAME {}\n", literal(text)));
        let settings: String = [name, soname, cuda].into_iter().flatten().collect();
        // No text from the library has a `%` left in it, so none is taken for a placeholder.
        include_str!("stub.c")
            .replace("%X86_64%", &assembly(include_str!("x86_64.s").lines()))
            .replace("%AARCH64%", &assembly(include_str!("aarch64.s").lines()))
            .replace("%LIBRARY%", &identifier)
            .replace("%STATUSES%", &statuses)
            .replace("%SETTINGS%", &settings)
            .replace(
                "%BY_VERSION%",
                &assembly(by_version.iter().map(String::as_str)),
            )
            .replace("%FUNCTIONS%", &assembly(lines.iter().map(String::as_str)))
    }

    /// Whether a file's contents are stand-ins, of any library.
    pub fn wrote(contents: &[u8]) -> bool {
        contents.starts_with(b"/* Written by `ldgpu stub`.")
    }

    /// The name of the library's record, which differs for any two names.
    fn identifier(&self) -> String {
        let spell = |letter: char| match letter {
            _ if letter.is_ascii_alphanumeric() => letter.to_string(),
            _ => format!("_{:02x}", u32::from(letter)),
        };
        let name: String = self.name.chars().map(spell).collect();
        format!("ldgpu_stub_{name}")
    }

    fn definition(&self, symbol: &str, function: &Function) -> String {
        // The numbers are those of `stub.c`.
        let returns = match function.returns {
            _ if self.statuses.is_none() => 0,
            Returns::Status => 1,
            Returns::Zero => 2,
            Returns::Text => 3,
            Returns::TextArgument => 4,
            Returns::Memory(size) => size,
        };
        let name = &function.name;
        let text = match &function.lookup {
            Lookup::Plain => name.clone(),
            Lookup::AcrossVersions(others) => format!("{name} {others}"),
            Lookup::Versioned { version, .. } => format!("{name} {version}"),
        };
        format!("ldgpu_function {symbol}, {returns}, \"{text}\"")
    }

    /// GNU ld prints such a section when something refers to the symbol, before it fails the link.
    fn refusal(&self, variable: &str) -> [String; 3] {
        let library = &self.name;
        [
            format!(".pushsection .gnu.warning.{variable}"),
            format!(
                ".asciz \"{variable} is a variable of lib{library}, and only functions can have \
                 stand-ins: get its address from ldgpu_symbol\""
            ),
            ".popsection".to_owned(),
        ]
    }
}

/// Lines of assembly as C strings, without their comments.
fn assembly<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let code = lines.filter(|line| !line.is_empty() && !line.trim_start().starts_with("//"));
    let quote = |line: &str| {
        let escaped = line.replace('\\', "\\\\").replace('"', "\\\"");
        format!("    \"{escaped}\\n\"")
    };
    code.map(quote).collect::<Vec<_>>().join("\n")
}

/// Any text as a C string.
fn literal(text: &str) -> String {
    let spell = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"._-+".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(spell).collect::<String>())
}
