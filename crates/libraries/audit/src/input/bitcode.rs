//! The symbol table that LLVM stores beside a bitcode module for linkers (`llvm::irsymtab`).
//!
//! The module itself is skipped, so the reader does not depend on the version of the IR.

use super::object::{Object, Role, Symbol};
use super::{Key, NameBudget};
use crate::Problem;

pub(super) const MAGIC: &[u8] = b"BC\xc0\xde";

const STRING_BLOCK: u32 = 23;
const SYMBOL_BLOCK: u32 = 25;

/// Bits of a symbol's flags.
const VISIBILITY: u32 = 0b11;
const UNDEFINED: u32 = 1 << 3;
const WEAK: u32 = 1 << 4;
const COMMON: u32 = 1 << 5;
const GLOBAL: u32 = 1 << 10;
const FORMAT_SPECIFIC: u32 = 1 << 11;
const EXECUTABLE: u32 = 1 << 13;

pub(super) fn parse(data: &[u8]) -> Result<Object<'_>, Problem> {
    let damaged = || Problem::Damaged("its bitcode is invalid".into());
    let (mut strings, mut table) = (None, None);
    let mut rest = &data[MAGIC.len()..];
    // Fewer bytes than a block's header are padding.
    while rest.len() >= 8 {
        let (id, width, body) = next_block(&mut rest).ok_or_else(damaged)?;
        match id {
            STRING_BLOCK => strings = blob(body, width),
            SYMBOL_BLOCK => table = blob(body, width),
            _ => {}
        }
    }
    let (Some(strings), Some(table)) = (strings, table) else {
        return Err(Problem::OpaqueLto("LLVM bitcode"));
    };
    let object = read_table(table, strings).ok_or_else(damaged)?;
    let mut names = NameBudget::new(data);
    let symbols = object.entries.into_iter().map(|(name, comdat, flags)| {
        let role = match (flags & UNDEFINED != 0, flags & (WEAK | COMMON) != 0) {
            (true, true) => Role::Optional,
            (true, false) => Role::Needed,
            (false, false) if comdat == u32::MAX => Role::Strong,
            (false, _) => Role::Mergeable,
        };
        Ok(Symbol {
            key: Key::defined(names.spend(name)?),
            role,
            function: flags & EXECUTABLE != 0,
            thread_local: None,
            hidden: flags & VISIBILITY != 0,
            used: true,
            relative: false,
        })
    });
    Ok(Object {
        symbols: symbols.collect::<Result<_, Problem>>()?,
        source: object.source,
        has_initializer: object.has_initializer,
        ..Object::default()
    })
}

struct Table<'a> {
    /// The name, COMDAT index and flags of each global symbol.
    entries: Vec<(&'a [u8], u32, u32)>,
    source: &'a [u8],
    has_initializer: bool,
}

/// The table is little-endian words, in which a string or an array is an offset and a length.
fn read_table<'a>(table: &[u8], strings: &'a [u8]) -> Option<Table<'a>> {
    const SYMBOLS: usize = 7;
    const SOURCE: usize = 13;
    const SYMBOL_BYTES: usize = 24;
    let word = |bytes: &[u8], index: usize| {
        Some(u32::from_le_bytes(*bytes.get(index * 4..)?.first_chunk()?))
    };
    let string = |bytes: &[u8], index: usize| {
        strings
            .get(word(bytes, index)? as usize..)?
            .get(..word(bytes, index + 1)? as usize)
    };
    let mut result = Table {
        entries: Vec::new(),
        source: string(table, SOURCE)?,
        has_initializer: false,
    };
    let length = (word(table, SYMBOLS + 1)? as usize).checked_mul(SYMBOL_BYTES)?;
    let symbols = table.get(word(table, SYMBOLS)? as usize..)?.get(..length)?;
    for symbol in symbols.chunks_exact(SYMBOL_BYTES) {
        let (name, flags) = (string(symbol, 0)?, word(symbol, 5)?);
        result.has_initializer |= name == b"llvm.global_ctors";
        if flags & (GLOBAL | FORMAT_SPECIFIC) == GLOBAL {
            result.entries.push((name, word(symbol, 4)?, flags));
        }
    }
    Some(result)
}

/// Takes a top-level block off `rest`, and gives its id, the width of its entry codes and its body.
fn next_block<'a>(rest: &mut &'a [u8]) -> Option<(u32, u32, &'a [u8])> {
    const ENTER_BLOCK: u32 = 1;
    let mut bits = Bits { data: rest, at: 0 };
    (bits.fixed(2)? == ENTER_BLOCK).then_some(())?;
    let (id, width) = (bits.variable(8)?, bits.variable(4)?);
    let (words, after) = bits.aligned()?.split_first_chunk()?;
    let length = (u32::from_le_bytes(*words) as usize).checked_mul(4)?;
    let (body, after) = after.split_at_checked(length)?;
    *rest = after;
    Some((id, width, body))
}

/// Both blocks define one abbreviation, a literal code and a blob, and use it once.
fn blob(body: &[u8], width: u32) -> Option<&[u8]> {
    const DEFINE_ABBREVIATION: u32 = 2;
    const FIRST_ABBREVIATION: u32 = 4;
    const BLOB: u32 = 5;
    let mut bits = Bits { data: body, at: 0 };
    let expected = [
        (width, DEFINE_ABBREVIATION),
        (5, 2),
        (1, 1),
        (8, 1),
        (1, 0),
        (3, BLOB),
        (width, FIRST_ABBREVIATION),
    ];
    for (width, value) in expected {
        (bits.fixed(width)? == value).then_some(())?;
    }
    let length = bits.variable(6)?;
    bits.aligned()?.get(..length as usize)
}

struct Bits<'a> {
    data: &'a [u8],
    at: usize,
}

impl<'a> Bits<'a> {
    fn fixed(&mut self, width: u32) -> Option<u32> {
        (0..width).try_fold(0, |value, place| {
            let bit = self.data.get(self.at / 8)? >> (self.at % 8) & 1;
            self.at += 1;
            Some(value | u32::from(bit).checked_shl(place)?)
        })
    }

    /// A number in chunks of `width` bits, whose top bit says that another follows.
    fn variable(&mut self, width: u32) -> Option<u32> {
        let more = 1 << (width - 1);
        let (mut value, mut shift) = (0, 0);
        loop {
            let chunk = self.fixed(width)?;
            value |= (chunk & !more).checked_shl(shift)?;
            if chunk & more == 0 {
                return Some(value);
            }
            shift += width - 1;
        }
    }

    /// The bytes from the next 32-bit boundary on.
    fn aligned(self) -> Option<&'a [u8]> {
        self.data.get(self.at.div_ceil(32) * 4..)
    }
}
