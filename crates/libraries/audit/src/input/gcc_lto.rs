//! The symbol table that GCC writes for its linker plugin.

use object::Bytes;

use super::Key;
use super::object::{Role, Symbol};
use crate::Problem;

/// The only symbol in the ELF table of an object that has no machine code.
pub(super) const SLIM_MARKER: &[u8] = b"__gnu_lto_slim";
pub(super) const SYMBOL_SECTION: &[u8] = b".gnu.lto_.symtab";

pub(super) fn read_symbols<'a>(
    table: &'a [u8],
    symbols: &mut Vec<Symbol<'a>>,
) -> Result<(), Problem> {
    let mut table = Bytes(table);
    while !table.is_empty() {
        let symbol = read_symbol(&mut table)
            .ok_or_else(|| Problem::Damaged("its LTO symbol table is invalid".into()))?;
        symbols.push(symbol);
    }
    Ok(())
}

/// An entry is a name, a COMDAT key, a kind, a visibility, a size of 8 bytes and a slot of 4.
fn read_symbol<'a>(table: &mut Bytes<'a>) -> Option<Symbol<'a>> {
    let name = table.read_string().ok()?;
    let comdat = table.read_string().ok()?;
    let &[kind, visibility, ..] = table.read::<[u8; 14]>().ok()?;
    // The kinds are those of `ld_plugin_symbol_kind`.
    let role = match kind {
        0 if comdat.is_empty() => Role::Strong,
        0 | 1 | 4 => Role::Mergeable,
        2 => Role::Needed,
        3 => Role::Optional,
        _ => return None,
    };
    Some(Symbol {
        key: Key::defined(name),
        role,
        function: false,
        thread_local: None,
        hidden: visibility != 0,
        used: true,
        relative: false,
    })
}
