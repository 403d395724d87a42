//! What one library's headers declare, in one version.

use std::collections::BTreeMap;

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) types: BTreeMap<String, Definition>,
    pub(crate) constants: BTreeMap<String, Constant>,
    /// By the name that C source uses, which a macro may turn into another symbol.
    pub(crate) functions: BTreeMap<String, Function>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Type {
    Void,
    Scalar(Scalar),
    Named(String),
    Pointer { to: Box<Type>, constant: bool },
    Array(Box<Type>, usize),
    Function(Box<Signature>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Scalar {
    pub(crate) rust: &'static str,
    pub(crate) size: usize,
    pub(crate) float: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Signature {
    pub(crate) parameters: Vec<(String, Type)>,
    pub(crate) result: Type,
}

pub(crate) enum Definition {
    Alias(Type),
    Opaque,
    Enum(Scalar),
    Record(Record),
}

pub(crate) struct Record {
    pub(crate) union: bool,
    pub(crate) size: usize,
    pub(crate) alignment: usize,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    /// None for an anonymous struct or union.
    pub(crate) name: Option<String>,
    pub(crate) offset: usize,
    pub(crate) kind: Type,
}

pub(crate) struct Constant {
    pub(crate) kind: Type,
    pub(crate) value: i128,
    /// Whether an enum declares it, rather than a macro.
    pub(crate) enumerator: bool,
}

#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) symbol: String,
    pub(crate) signature: Signature,
    /// The name and version under which `cuGetProcAddress` gives it out.
    pub(crate) procedure: Option<(String, u32)>,
}

impl Model {
    /// The type behind any aliases.
    pub(crate) fn resolve<'a>(&'a self, kind: &'a Type) -> &'a Type {
        match self.definition(kind) {
            Some(Definition::Alias(target)) => self.resolve(target),
            _ => kind,
        }
    }

    pub(crate) fn definition(&self, kind: &Type) -> Option<&Definition> {
        match kind {
            Type::Named(name) => self.types.get(name),
            _ => None,
        }
    }

    /// Whether `kind` is the type called `name`, under any alias.
    pub(crate) fn is(&self, kind: &Type, name: &str) -> bool {
        self.resolve(kind) == self.resolve(&Type::Named(name.to_owned()))
    }
}
