//! Decides whether code that was compiled for one version can talk to a library of the other.
//!
//! Names of types and `const` do not matter. A record is the same if it keeps its size and every
//! field keeps its name, place and type. The newer may put reserved space to use, or add members
//! to a union, as minor versions also do.

use crate::libraries::is_sized_by_its_caller;
use crate::model::{Definition, Model, Record, Scalar, Signature, Type};

#[derive(Clone, Copy)]
pub(crate) struct Comparison<'a> {
    pub(crate) old: &'a Model,
    pub(crate) new: &'a Model,
}

/// The records under comparison. Meeting one again proves nothing against it.
type Open = Vec<String>;

impl<'a> Comparison<'a> {
    pub(crate) fn same_signature(self, old: &Signature, new: &Signature) -> bool {
        self.signatures(old, new, &mut Open::new())
    }

    pub(crate) fn same_type(self, old: &Type, new: &Type) -> bool {
        self.types(old, new, &mut Open::new())
    }

    fn signatures(self, old: &Signature, new: &Signature, open: &mut Open) -> bool {
        let mut pairs = old.parameters.iter().zip(&new.parameters);
        old.parameters.len() == new.parameters.len()
            && pairs.all(|(old, new)| self.types(&old.1, &new.1, open))
            && self.types(&old.result, &new.result, open)
    }

    fn types(self, old: &Type, new: &Type, open: &mut Open) -> bool {
        let (old, new) = (self.old.resolve(old), self.new.resolve(new));
        if let (Some(old), Some(new)) = (number(self.old, old), number(self.new, new)) {
            return (old.size, old.float) == (new.size, new.float);
        }
        match (old, new) {
            (Type::Void, Type::Void) => true,
            (Type::Pointer { to: old, .. }, Type::Pointer { to: new, .. }) => {
                self.types(old, new, open)
            }
            (Type::Array(old, old_length), Type::Array(new, new_length)) => {
                old_length == new_length && self.types(old, new, open)
            }
            (Type::Function(old), Type::Function(new)) => self.signatures(old, new, open),
            (Type::Named(name), Type::Named(new_name)) => {
                match (self.old.definition(old), self.new.definition(new)) {
                    (Some(Definition::Opaque), Some(Definition::Opaque)) => name == new_name,
                    (Some(Definition::Record(old)), Some(Definition::Record(new))) => {
                        if open.contains(name) || is_sized_by_its_caller(name) {
                            return true;
                        }
                        open.push(name.clone());
                        let same = self.records(old, new, open);
                        open.pop();
                        same
                    }
                    _ => false,
                }
            }
            _ => false,
        }
    }

    fn records(self, old: &'a Record, new: &'a Record, open: &mut Open) -> bool {
        let kept = leaves(self.new, new);
        (old.size, old.alignment) == (new.size, new.alignment)
            && leaves(self.old, old).iter().all(|old| {
                kept.iter().any(|new| {
                    (&old.path, old.offset) == (&new.path, new.offset)
                        && self.types(old.kind, new.kind, open)
                })
            })
    }
}

fn number(model: &Model, kind: &Type) -> Option<Scalar> {
    match (kind, model.definition(kind)) {
        (Type::Scalar(scalar), _) | (_, Some(Definition::Enum(scalar))) => Some(*scalar),
        _ => None,
    }
}

/// A field that is no record, at any depth.
struct Leaf<'a> {
    path: Vec<&'a str>,
    offset: usize,
    kind: &'a Type,
}

fn leaves<'a>(model: &'a Model, record: &'a Record) -> Vec<Leaf<'a>> {
    let mut found = Vec::new();
    for field in &record.fields {
        let name = field.name.as_deref();
        if name.is_some_and(is_reserved) {
            continue;
        }
        let inner = match model.definition(model.resolve(&field.kind)) {
            Some(Definition::Record(inner)) => leaves(model, inner),
            _ => vec![Leaf {
                path: Vec::new(),
                offset: 0,
                kind: &field.kind,
            }],
        };
        found.extend(inner.into_iter().map(|leaf| Leaf {
            path: name.into_iter().chain(leaf.path).collect(),
            offset: field.offset + leaf.offset,
            kind: leaf.kind,
        }));
    }
    found
}

fn is_reserved(field: &str) -> bool {
    let stem = field.trim_end_matches(|letter: char| letter.is_ascii_digit());
    ["reserved", "pad", "_oversize", "_internal_padding"].contains(&stem)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Field;

    const INTEGER: Type = Type::Scalar(Scalar {
        rust: "i32",
        size: 4,
        float: false,
    });

    fn with_record(fields: &[&str]) -> Model {
        let field = |(place, name): (usize, &&str)| Field {
            name: Some((*name).to_owned()),
            offset: 4 * place,
            kind: INTEGER,
        };
        let record = Definition::Record(Record {
            union: false,
            size: 4 * fields.len(),
            alignment: 4,
            fields: fields.iter().enumerate().map(field).collect(),
        });
        Model {
            types: [("record".to_owned(), record)].into(),
            ..Model::default()
        }
    }

    fn same_behind_a_pointer(old: &[&str], new: &[&str]) -> bool {
        let pointer = Type::Pointer {
            to: Box::new(Type::Named("record".to_owned())),
            constant: false,
        };
        let (old, new) = (&with_record(old), &with_record(new));
        Comparison { old, new }.same_type(&pointer, &pointer)
    }

    #[test]
    fn reserved_space_may_be_put_to_use() {
        assert!(same_behind_a_pointer(&["a", "reserved1"], &["a", "b"]));
    }

    #[test]
    fn a_record_that_grows_differs() {
        assert!(!same_behind_a_pointer(&["a"], &["a", "reserved"]));
    }

    #[test]
    fn a_field_that_moves_or_goes_differs() {
        assert!(!same_behind_a_pointer(&["a", "b"], &["b", "a"]));
        assert!(!same_behind_a_pointer(&["a", "b"], &["a", "reserved"]));
    }
}
