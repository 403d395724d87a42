//! Spells declarations as the input of the macros in `loader/src/cuda/macros.rs`, one to a line.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::libraries::Library;
use crate::model::{Definition, Model, Record, Signature, Type};

/// Where a declaration comes from, and how it names other types.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) model: &'a Model,
    pub(crate) library: &'a Library,
    /// The types that must be written with `v13::`.
    pub(crate) from_v13: &'a BTreeSet<&'a String>,
}

/// Lines by name. Adding a name twice is harmless.
#[derive(Default)]
pub(crate) struct Module {
    aliases: BTreeMap<String, String>,
    opaque: BTreeMap<String, String>,
    enums: BTreeMap<String, Enum>,
    records: BTreeMap<String, String>,
    constants: BTreeMap<String, String>,
    functions: BTreeMap<String, String>,
}

/// An enum's integer type, and its constants by value.
type Enum = (&'static str, BTreeSet<(i128, String)>);

impl Module {
    pub(crate) fn add_type(&mut self, scope: Scope, name: &str) {
        let (lines, line) = match &scope.model.types[name] {
            Definition::Alias(target) => (
                &mut self.aliases,
                format!("{name} = {};", scope.kind(target)),
            ),
            Definition::Opaque => (&mut self.opaque, format!("{name};")),
            Definition::Record(record) => (&mut self.records, scope.record(name, record)),
            Definition::Enum(integer) => {
                self.enums.entry(name.to_owned()).or_default().0 = integer.rust;
                return;
            }
        };
        lines.insert(name.to_owned(), line);
    }

    /// Types must be added first.
    pub(crate) fn add_constant(&mut self, scope: Scope, name: &str) {
        let constant = &scope.model.constants[name];
        let (kind, value) = (scope.kind(&constant.kind), constant.value);
        if let Some((_, own)) = self.enums.get_mut(&kind).filter(|_| constant.enumerator) {
            own.insert((value, name.to_owned()));
            return;
        }
        let value = match &constant.kind {
            Type::Named(_) => format!("{kind}({value})"),
            Type::Pointer { .. } => format!("without_provenance_mut({value})"),
            _ => value.to_string(),
        };
        let line = format!("{name}: {kind} = {value};");
        self.constants.insert(name.to_owned(), line);
    }

    /// `lookup` is a variant of the loader's `Lookup`; none means an export of the same name.
    pub(crate) fn add_function(&mut self, scope: Scope, name: &str, lookup: Option<String>) {
        let Signature { parameters, result } = &scope.model.functions[name].signature;
        let parameter = |(name, kind): &(String, Type)| {
            format!("{}: {}", scope.identifier(name), scope.kind(kind))
        };
        let parameters: Vec<_> = parameters.iter().map(parameter).collect();
        let style = if scope.model.is(result, scope.library.status) {
            "status"
        } else {
            "value"
        };
        let result = match result {
            Type::Void => "()".to_owned(),
            other => scope.kind(other),
        };
        let lookup = lookup.map(|text| format!(" = {text}")).unwrap_or_default();
        let line = format!(
            "{style} {name}({}) -> {result}{lookup};",
            parameters.join(", ")
        );
        self.functions.insert(name.to_owned(), line);
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let enums = self.enums.iter().map(|(name, (integer, constants))| {
            let constants = constants
                .iter()
                .map(|(value, name)| format!("{name} = {value}"));
            let list = constants.collect::<Vec<_>>().join(", ");
            (name.clone(), format!("{name}: {integer} {{ {list} }}"))
        });
        for (name, lines) in [
            ("aliases", &self.aliases),
            ("opaque", &self.opaque),
            ("enums", &enums.collect()),
            ("records", &self.records),
            ("constants", &self.constants),
            ("functions", &self.functions),
        ] {
            if !lines.is_empty() {
                writeln!(f, "\n{name}! {{")?;
                lines.values().try_for_each(|line| writeln!(f, "{line}"))?;
                writeln!(f, "}}")?;
            }
        }
        Ok(())
    }
}

impl Scope<'_> {
    fn kind(self, kind: &Type) -> String {
        match kind {
            Type::Void => "c_void".to_owned(),
            Type::Scalar(scalar) => scalar.rust.to_owned(),
            Type::Named(name) if self.from_v13.contains(name) => format!("v13::{name}"),
            Type::Named(name) => name.clone(),
            Type::Pointer { to, .. } if matches!(self.model.resolve(to), Type::Function(_)) => {
                format!("Option<{}>", self.kind(to))
            }
            Type::Pointer { to, constant: true } => format!("*const {}", self.kind(to)),
            Type::Pointer { to, .. } => format!("*mut {}", self.kind(to)),
            Type::Array(element, length) => format!("[{}; {length}]", self.kind(element)),
            Type::Function(signature) => {
                let parameters = signature.parameters.iter();
                let list: Vec<_> = parameters.map(|(_, kind)| self.kind(kind)).collect();
                let result = match &signature.result {
                    Type::Void => String::new(),
                    other => format!(" -> {}", self.kind(other)),
                };
                format!("unsafe extern \"C\" fn({}){result}", list.join(", "))
            }
        }
    }

    fn record(self, name: &str, record: &Record) -> String {
        let mut anonymous = 0;
        let mut fields = Vec::new();
        for field in &record.fields {
            let label = field.name.as_deref().map(without_keyword);
            let label = label.unwrap_or_else(|| {
                anonymous += 1;
                match anonymous {
                    1 => "anonymous".to_owned(),
                    later => format!("anonymous{later}"),
                }
            });
            fields.push(format!("{label}: {}", self.kind(&field.kind)));
        }
        let keyword = if record.union { "union" } else { "struct" };
        let (size, alignment, fields) = (record.size, record.alignment, fields.join(", "));
        format!("{keyword} {name} [{size}, {alignment}] {{ {fields} }}")
    }

    /// A parameter that is named like a constant or an enum would be read as a pattern.
    fn identifier(self, name: &str) -> String {
        if self.model.types.contains_key(name) || self.model.constants.contains_key(name) {
            format!("{name}_")
        } else {
            without_keyword(name)
        }
    }
}

fn without_keyword(name: &str) -> String {
    let keywords = [
        "fn", "gen", "in", "loop", "match", "mod", "ref", "type", "use",
    ];
    let suffix = if keywords.contains(&name) { "_" } else { "" };
    format!("{name}{suffix}")
}
