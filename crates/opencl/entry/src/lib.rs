//! Turns an ordinary function into one of OpenCL's C entry points.

#![forbid(unsafe_code)]

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{FnArg, GenericArgument, Ident, ItemFn, PathArguments, ReturnType, Type};

/// `#[entry(clName)]` adds a private C function of that name for the dispatch table, and an exported
/// twin for programs that link the library directly. Panics stop there.
///
/// A parameter of one of the types in `api::c` stands for the C parameters that it is made from.
/// `Outcome` becomes an error code, and `Outcome<T>` a result with a last parameter for the code.
#[proc_macro_attribute]
pub fn entry(
    name: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let name = syn::parse_macro_input!(name as Ident);
    let function = syn::parse_macro_input!(item as ItemFn);
    let (mut names, mut types, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for input in &function.sig.inputs {
        let FnArg::Typed(input) = input else { continue };
        let (rust, parts) = (&input.ty, c_parameters(&input.ty));
        let own: Vec<_> = (0..parts.len().max(1))
            .map(|part| format_ident!("p{}", names.len() + part))
            .collect();
        if parts.is_empty() {
            arguments.push(quote!(#(#own)*));
            types.push(quote!(#rust));
        } else {
            arguments.push(quote!(<#rust>::from_c(#(#own),*)));
            types.extend(parts);
        }
        names.extend(own);
    }
    let (inner, text) = (&function.sig.ident, name.to_string());
    let call = quote!(crate::api::c::guard(#text, || #inner(#(#arguments),*)));
    let returned = match &function.sig.output {
        ReturnType::Type(_, returned) => (**returned).clone(),
        ReturnType::Default => syn::parse_quote!(()),
    };
    let (output, body) = match outline(&returned) {
        Some((outer, None)) if outer == "Outcome" => {
            (quote!(i32), quote!(crate::api::c::code(#call)))
        }
        Some((outer, Some(value))) if outer == "Outcome" => {
            names.push(format_ident!("code"));
            types.push(quote!(*mut i32));
            (
                quote!(#value),
                quote!(crate::api::c::result(#call, crate::api::c::Out::from_c(code))),
            )
        }
        _ => (quote!(#returned), quote!(#call.unwrap_or_default())),
    };
    quote! {
        #[allow(clippy::too_many_arguments)]
        #function

        #[allow(non_snake_case, unused_unsafe, clippy::unused_unit)]
        pub(crate) unsafe extern "C" fn #name(#(#names: #types),*) -> #output {
            // The caller keeps the promises that the specification asks for.
            unsafe { #body }
        }

        const _: () = {
            #[allow(clippy::unused_unit)]
            #[unsafe(export_name = #text)]
            unsafe extern "C" fn exported(#(#names: #types),*) -> #output {
                unsafe { #name(#(#names),*) }
            }
        };
    }
    .into()
}

/// Empty for a type that C has too.
fn c_parameters(rust: &Type) -> Vec<TokenStream> {
    let (count, void) = (quote!(u32), quote!(::std::ffi::c_void));
    match outline(rust)
        .as_ref()
        .map(|(outer, item)| (outer.as_str(), item))
    {
        Some(("List", item)) => vec![count, quote!(*const #item)],
        Some(("Room", item)) => vec![count, quote!(*mut #item), quote!(*mut u32)],
        Some(("In" | "Properties", item)) => vec![quote!(*const #item)],
        Some(("Out", item)) => vec![quote!(*mut #item)],
        Some(("Triple", _)) => vec![quote!(*const usize)],
        Some(("Text", _)) => vec![quote!(*const ::std::ffi::c_char)],
        Some(("Bytes", _)) => vec![quote!(*const #void), quote!(usize)],
        Some(("SizeAndBytes", _)) => vec![quote!(usize), quote!(*const #void)],
        Some(("Answer", _)) => vec![quote!(usize), quote!(*mut #void), quote!(*mut usize)],
        Some(("Events", _)) => vec![count, quote!(*const *mut #void), quote!(*mut *mut #void)],
        _ => Vec::new(),
    }
}

/// A type's name and its first argument.
fn outline(rust: &Type) -> Option<(String, Option<&Type>)> {
    let Type::Path(path) = rust else { return None };
    let last = path.path.segments.last()?;
    let item = match &last.arguments {
        PathArguments::AngleBracketed(list) => match list.args.first() {
            Some(GenericArgument::Type(item)) => Some(item),
            _ => None,
        },
        _ => None,
    };
    Some((last.ident.to_string(), item))
}
