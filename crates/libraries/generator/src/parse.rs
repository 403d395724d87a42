//! Reads declarations with libclang. Headers are read as C++, because C sees fewer functions.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clang::diagnostic::Severity;
use clang::token::TokenKind;
use clang::{
    Entity, EntityKind, EntityVisitResult, EvaluationResult, Index, StorageClass, TranslationUnit,
    TypeKind, Unsaved,
};

use crate::libraries::{Library, Variant};
use crate::model::{Constant, Definition, Field, Function, Model, Record, Scalar, Signature, Type};

/// What the library's own headers declare, and every type that this needs.
pub(crate) fn parse(
    index: &Index,
    folders: &[PathBuf],
    library: &Library,
    variant: &Variant,
) -> Result<Model> {
    let mut source = String::new();
    for define in variant.defines {
        writeln!(source, "#define {define}")?;
    }
    for include in variant.includes {
        writeln!(source, "#include <{include}>")?;
    }
    let owned = |entity: &Entity| {
        let place = entity.get_location().map(|at| at.get_expansion_location());
        let path = place.and_then(|place| Some(place.file?.get_path()));
        let mut own = variant.includes.iter().chain(library.also_owns);
        path.is_some_and(|path| own.any(|header| path.ends_with(header)))
    };

    let unit = compile(index, folders, &source)?;
    let diagnostics = unit.get_diagnostics();
    if let Some(error) = diagnostics
        .iter()
        .find(|diagnostic| diagnostic.get_severity() >= Severity::Error)
    {
        bail!("{error}");
    }
    // Only the compiler knows what a macro comes to, so each is put to it in a second pass. Those
    // that are no expression fail there, and are passed over.
    let macros: BTreeMap<_, _> = declarations(unit.get_entity())
        .iter()
        .filter(|entity| entity.get_kind() == EntityKind::MacroDefinition && owned(entity))
        .filter_map(simple_macro)
        .collect();
    for name in macros.keys() {
        writeln!(source, "static const auto {TYPE_PROBE}{name} = {name};")?;
        writeln!(
            source,
            "static const long long {VALUE_PROBE}{name} = (long long)({name});"
        )?;
    }

    let unit = compile(index, folders, &source)?;
    let all = declarations(unit.get_entity());
    let mut reader = Reader::new(&all);
    for entity in all.iter().filter(|entity| owned(entity)) {
        let name = entity.get_name().unwrap_or_default();
        reader
            .declaration(entity)
            .with_context(|| format!("in {name}"))?;
    }
    let probes: HashMap<_, _> = all
        .iter()
        .filter(|entity| entity.get_kind() == EntityKind::VarDecl)
        .filter(|entity| !entity.is_invalid_declaration())
        .filter_map(|entity| Some((entity.get_name()?, *entity)))
        .collect();
    for (name, body) in &macros {
        let probe = |prefix| probes.get(&format!("{prefix}{name}")).copied();
        reader
            .definition_by_macro(name, body, probe(TYPE_PROBE), probe(VALUE_PROBE))
            .with_context(|| format!("in {name}"))?;
    }
    // `cuMemAlloc_v2` is bound as `cuMemAlloc` alone, which is how programs write it.
    for (name, symbol) in &reader.renamed {
        let suffixed = ["_v", "_pt"].iter().any(|mark| symbol.contains(mark));
        if suffixed && name != symbol {
            reader.model.functions.remove(symbol);
        }
    }
    Ok(reader.model)
}

const TYPE_PROBE: &str = "type_of_";
const VALUE_PROBE: &str = "value_of_";

fn compile<'a>(index: &'a Index, folders: &[PathBuf], source: &str) -> Result<TranslationUnit<'a>> {
    let mut arguments = vec!["-std=c++17".to_owned(), "-ferror-limit=0".to_owned()];
    arguments.extend(folders.iter().map(|path| format!("-I{}", path.display())));
    let mut parser = index.parser("headers.cpp");
    parser
        .arguments(&arguments)
        .unsaved(&[Unsaved::new("headers.cpp", source)])
        .detailed_preprocessing_record(true)
        .skip_function_bodies(true);
    Ok(parser.parse()?)
}

/// What a scope declares, `extern "C"` blocks included.
fn declarations(scope: Entity) -> Vec<Entity> {
    let flatten = |entity: Entity<'_>| {
        matches!(
            entity.get_kind(),
            EntityKind::LinkageSpec | EntityKind::UnexposedDecl
        )
    };
    let mut found = Vec::new();
    for child in scope.get_children() {
        if flatten(child) {
            found.extend(declarations(child));
        } else {
            found.push(child);
        }
    }
    found
}

/// The name and text of a public macro that could stand for a value, a type or a function.
fn simple_macro(entity: &Entity) -> Option<(String, String)> {
    let name = entity.get_name()?;
    let tokens = entity.get_range()?.tokenize();
    let words = tokens.iter().skip(1);
    let body: String = words
        .filter(|token| token.get_kind() != TokenKind::Comment)
        .map(|token| token.get_spelling())
        .collect();
    let simple = !entity.is_function_like_macro() && !body.contains(['{', ';', '[']);
    (simple && !body.is_empty() && !name.starts_with('_')).then_some((name, body))
}

struct Reader<'a> {
    model: Model,
    /// The names given to structs, unions and enums that have none of their own.
    given_names: HashMap<Entity<'a>, String>,
    /// The macros that stand for functions, each with the function's symbol.
    renamed: Vec<(String, String)>,
}

impl<'a> Reader<'a> {
    fn new(all: &[Entity<'a>]) -> Self {
        let named_by_typedef = |entity: &Entity<'a>| {
            let target = entity.get_typedef_underlying_type()?.get_declaration()?;
            target.get_name().is_none().then_some(())?;
            Some((target, entity.get_name()?))
        };
        Self {
            model: Model::default(),
            given_names: all.iter().rev().filter_map(named_by_typedef).collect(),
            renamed: Vec::new(),
        }
    }

    fn declaration(&mut self, entity: &Entity<'a>) -> Result<()> {
        match entity.get_kind() {
            EntityKind::FunctionDecl => self.function(entity),
            EntityKind::EnumDecl if self.name_of(entity).is_none() => {
                self.enumerators(entity, &Type::Scalar(underlying(entity)?))
            }
            EntityKind::EnumDecl
            | EntityKind::StructDecl
            | EntityKind::UnionDecl
            | EntityKind::TypedefDecl => self.kind(type_of(entity)?, "").map(drop),
            _ => Ok(()),
        }
    }

    fn function(&mut self, entity: &Entity<'a>) -> Result<()> {
        let symbol = entity.get_name().context("a function has no name")?;
        let local = entity.get_storage_class() == Some(StorageClass::Static);
        if local || entity.is_inline_function() || entity.get_mangled_name() != entity.get_name() {
            return Ok(());
        }
        let mut signature = self.signature(type_of(entity)?)?;
        let arguments = entity.get_arguments().unwrap_or_default();
        for ((name, _), argument) in signature.parameters.iter_mut().zip(arguments) {
            if let Some(own) = argument.get_name() {
                *name = own;
            }
        }
        let function = Function {
            symbol: symbol.clone(),
            signature,
            procedure: None,
        };
        self.model.functions.insert(symbol, function);
        Ok(())
    }

    fn signature(&mut self, function: clang::Type<'a>) -> Result<Signature> {
        ensure!(
            !function.is_variadic(),
            "variadic functions have no binding"
        );
        let mut parameters = Vec::new();
        let types = function.get_argument_types().context("no prototype")?;
        for (place, parameter) in types.into_iter().enumerate() {
            let kind = self.kind(parameter, "")?;
            // An array that is a parameter is a pointer.
            let kind = match self.model.resolve(&kind) {
                Type::Array(element, _) => Type::Pointer {
                    to: element.clone(),
                    constant: is_constant(parameter),
                },
                _ => kind,
            };
            parameters.push((format!("argument{place}"), kind));
        }
        let result = self.kind(function.get_result_type().context("no result")?, "")?;
        Ok(Signature { parameters, result })
    }

    /// Converts a type, and defines what it names. One that has no name is called `fallback`.
    fn kind(&mut self, kind: clang::Type<'a>, fallback: &str) -> Result<Type> {
        let unknown = || format!("no binding for the type {}", kind.get_display_name());
        Ok(match kind.get_kind() {
            TypeKind::Void => Type::Void,
            TypeKind::Elaborated => {
                self.kind(kind.get_elaborated_type().with_context(unknown)?, fallback)?
            }
            TypeKind::Auto | TypeKind::Unexposed => {
                ensure!(kind != kind.get_canonical_type(), unknown());
                self.kind(kind.get_canonical_type(), fallback)?
            }
            TypeKind::Pointer => {
                let target = kind.get_pointee_type().with_context(unknown)?;
                Type::Pointer {
                    to: Box::new(self.kind(target, fallback)?),
                    constant: is_constant(target),
                }
            }
            TypeKind::ConstantArray | TypeKind::IncompleteArray => {
                let element =
                    self.kind(kind.get_element_type().with_context(unknown)?, fallback)?;
                Type::Array(Box::new(element), kind.get_size().unwrap_or(0))
            }
            TypeKind::FunctionPrototype => Type::Function(Box::new(self.signature(kind)?)),
            TypeKind::Typedef => self.typedef(&kind.get_declaration().with_context(unknown)?)?,
            TypeKind::Record | TypeKind::Enum => {
                self.tagged(&kind.get_declaration().with_context(unknown)?, fallback)?
            }
            _ => Type::Scalar(scalar(kind).with_context(unknown)?),
        })
    }

    fn typedef(&mut self, entity: &Entity<'a>) -> Result<Type> {
        let name = entity.get_name().context("a typedef has no name")?;
        let target = entity.get_typedef_underlying_type().context("no type")?;
        let standard = match name.as_str() {
            "FILE" => return Ok(Type::Void),
            "size_t" | "uintptr_t" => Some("usize"),
            // These are `long` here and `long long` on Windows.
            "int64_t" => Some("i64"),
            "uint64_t" => Some("u64"),
            _ if entity.is_in_system_header() => return self.kind(target, &name),
            _ => None,
        };
        if let Some(rust) = standard {
            let own = scalar(target).context("not a number")?;
            return Ok(Type::Scalar(Scalar { rust, ..own }));
        }
        let named = Type::Named(name.clone());
        let target = self.kind(target, &format!("{name}_target"))?;
        if target != named {
            self.model.types.insert(name, Definition::Alias(target));
        }
        Ok(named)
    }

    fn tagged(&mut self, entity: &Entity<'a>, fallback: &str) -> Result<Type> {
        let entity = &entity.get_definition().unwrap_or(*entity);
        let name = self.name_of(entity).unwrap_or_else(|| fallback.to_owned());
        ensure!(!name.is_empty(), "a type has no name");
        self.given_names.insert(*entity, name.clone());
        let named = Type::Named(name.clone());
        if self.model.types.contains_key(&name) {
            return Ok(named);
        }
        // Standing in for the definition ends the recursion of records that point at themselves.
        self.model.types.insert(name.clone(), Definition::Opaque);
        if entity.get_kind() == EntityKind::EnumDecl {
            let definition = Definition::Enum(underlying(entity)?);
            self.model.types.insert(name, definition);
            self.enumerators(entity, &named)?;
        } else if entity.is_definition() {
            let definition = Definition::Record(self.record(entity, &name)?);
            self.model.types.insert(name, definition);
        }
        Ok(named)
    }

    fn name_of(&self, entity: &Entity<'a>) -> Option<String> {
        let given = self.given_names.get(entity).cloned();
        given.or_else(|| entity.get_name())
    }

    fn enumerators(&mut self, entity: &Entity<'a>, kind: &Type) -> Result<()> {
        let signed = underlying(entity)?.rust.starts_with('i');
        for child in entity.get_children() {
            if let (Some(name), Some(value)) = (child.get_name(), child.get_enum_constant_value()) {
                let constant = Constant {
                    kind: kind.clone(),
                    value: if signed {
                        value.0.into()
                    } else {
                        value.1.into()
                    },
                    enumerator: matches!(kind, Type::Named(_)),
                };
                self.model.constants.insert(name, constant);
            }
        }
        Ok(())
    }

    fn record(&mut self, entity: &Entity<'a>, name: &str) -> Result<Record> {
        let own = type_of(entity)?;
        let union = entity.get_kind() == EntityKind::UnionDecl;
        let mut fields = Vec::new();
        let mut end = 0_usize;
        for (place, field) in own.get_fields().unwrap_or_default().iter().enumerate() {
            ensure!(!field.is_bit_field(), "bit fields have no binding");
            let (kind, offset) = (type_of(field)?, field.get_offset_of_field()? / 8);
            let natural = end.next_multiple_of(kind.get_alignof()?);
            ensure!(
                union || offset == natural,
                "{name} is not laid out as repr(C) would"
            );
            end = offset + kind.get_sizeof().unwrap_or(0);
            let label = field.get_name().unwrap_or_else(|| place.to_string());
            fields.push(Field {
                name: field.get_name(),
                offset,
                kind: self.kind(kind, &format!("{name}_{label}"))?,
            });
        }
        Ok(Record {
            union,
            size: own.get_sizeof()?,
            alignment: own.get_alignof()?,
            fields,
        })
    }

    fn definition_by_macro(
        &mut self,
        name: &str,
        body: &str,
        type_probe: Option<Entity<'a>>,
        value_probe: Option<Entity<'a>>,
    ) -> Result<()> {
        if self.model.types.contains_key(body) {
            let alias = Definition::Alias(Type::Named(body.to_owned()));
            self.model.types.entry(name.to_owned()).or_insert(alias);
            return Ok(());
        }
        let Some(probe) = type_probe else {
            return Ok(());
        };
        if let Some(symbol) = function_named_in(&probe) {
            if let Some(function) = self.model.functions.get(&symbol).cloned() {
                self.model.functions.insert(name.to_owned(), function);
                self.renamed.push((name.to_owned(), symbol));
            }
            return Ok(());
        }
        let own = type_of(&probe)?.get_canonical_type();
        let value = value_probe.and_then(|probe| probe.evaluate());
        let Some(EvaluationResult::SignedInteger(value)) = value else {
            return Ok(());
        };
        let kind = match self.kind(own, "") {
            // A flag is an `int` to the compiler, but the functions that take it want `unsigned`.
            Ok(Type::Scalar(own)) if own.rust == "i32" && value >= 0 => {
                Type::Scalar(Scalar { rust: "u32", ..own })
            }
            // The constants that are `long` here come from `sizeof`.
            Ok(Type::Scalar(own)) if own.rust == "c_ulong" => {
                let rust = if u32::try_from(value).is_ok() {
                    "u32"
                } else {
                    "u64"
                };
                Type::Scalar(Scalar { rust, ..own })
            }
            Ok(Type::Scalar(own)) if own.float => return Ok(()),
            Ok(kind) => kind,
            // A constant of an enum that has no name is there under its first spelling.
            Err(_) => return Ok(()),
        };
        let signed = matches!(&kind, Type::Scalar(own) if !own.rust.starts_with('u'));
        let constant = Constant {
            value: if signed || matches!(kind, Type::Named(_)) {
                value.into()
            } else {
                value.cast_unsigned().into()
            },
            kind,
            enumerator: false,
        };
        self.model.constants.entry(name.into()).or_insert(constant);
        Ok(())
    }
}

fn function_named_in(probe: &Entity) -> Option<String> {
    let mut found = None;
    probe.visit_children(|child, _| match child.get_reference() {
        Some(target) if target.get_kind() == EntityKind::FunctionDecl => {
            found = target.get_name();
            EntityVisitResult::Break
        }
        _ => EntityVisitResult::Recurse,
    });
    found
}

fn type_of<'a>(entity: &Entity<'a>) -> Result<clang::Type<'a>> {
    entity.get_type().context("a declaration has no type")
}

fn is_constant(kind: clang::Type) -> bool {
    kind.get_canonical_type().is_const_qualified()
        || kind.get_element_type().is_some_and(is_constant)
}

fn underlying(entity: &Entity) -> Result<Scalar> {
    let kind = entity.get_enum_underlying_type();
    kind.and_then(scalar).context("an enum has no integer type")
}

fn scalar(kind: clang::Type) -> Option<Scalar> {
    let rust = match kind.get_canonical_type().get_kind() {
        TypeKind::Bool => "bool",
        TypeKind::CharS | TypeKind::CharU => "c_char",
        TypeKind::SChar => "i8",
        TypeKind::UChar => "u8",
        TypeKind::Short => "i16",
        TypeKind::UShort => "u16",
        TypeKind::Int => "i32",
        TypeKind::UInt => "u32",
        TypeKind::Long => "c_long",
        TypeKind::ULong => "c_ulong",
        TypeKind::LongLong => "i64",
        TypeKind::ULongLong => "u64",
        TypeKind::Float => "f32",
        TypeKind::Double => "f64",
        _ => return None,
    };
    Some(Scalar {
        rust,
        size: kind.get_sizeof().ok()?,
        float: rust.starts_with('f'),
    })
}
