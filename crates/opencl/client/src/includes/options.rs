//! Reads the folders and definitions out of a build's options.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub(super) struct Options {
    pub(super) folders: Vec<PathBuf>,
    /// Each as it would follow `#define`.
    pub(super) definitions: Vec<Vec<u8>>,
    /// The options as they were, apart from `-I`.
    pub(super) rest: Vec<u8>,
}

pub(super) fn read(text: &[u8]) -> Options {
    let mut options = Options {
        folders: Vec::new(),
        definitions: Vec::new(),
        rest: Vec::new(),
    };
    let (mut words, mut kept_to) = (words(text).into_iter(), 0);
    while let Some(word) = words.next() {
        let value = match text[word.clone()] {
            [b'-', b'I' | b'D'] => words.next(),
            [b'-', b'I' | b'D', ..] => Some(word.start + 2..word.end),
            _ => None,
        };
        let Some(value) = value else { continue };
        let (end, value) = (value.end, &text[value]);
        if text[word.start + 1] == b'I' {
            options
                .folders
                .push(OsString::from_vec(unquote(value)).into());
            options.rest.extend(&text[kept_to..word.start]);
            kept_to = end;
        } else {
            // Drivers differ in whether quotes reach the preprocessor.
            for mut definition in [value.to_vec(), unquote(value)] {
                match definition.iter_mut().find(|byte| **byte == b'=') {
                    Some(equals) => *equals = b' ',
                    None => definition.extend(b" 1"),
                }
                options.definitions.push(definition);
            }
        }
    }
    options.rest.extend(&text[kept_to..]);
    options
}

/// Splits at white space that is not in double quotes or behind a backslash.
fn words(text: &[u8]) -> Vec<Range<usize>> {
    let (mut words, mut start, mut quoted, mut escaped) = (Vec::new(), 0, false, false);
    for (position, byte) in text.iter().enumerate() {
        if byte.is_ascii_whitespace() && !quoted && !escaped {
            words.push(start..position);
            start = position + 1;
        }
        quoted ^= *byte == b'"' && !escaped;
        escaped = *byte == b'\\' && !escaped;
    }
    words.push(start..text.len());
    words.retain(|word| !word.is_empty());
    words
}

fn unquote(word: &[u8]) -> Vec<u8> {
    let mut escaped = false;
    let keep = |byte: &u8| {
        let literal = std::mem::replace(&mut escaped, false);
        escaped = !literal && *byte == b'\\';
        literal || !matches!(byte, b'"' | b'\\')
    };
    word.iter().copied().filter(keep).collect()
}
