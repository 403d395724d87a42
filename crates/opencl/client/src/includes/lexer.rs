//! As much of the C preprocessor's lexer as it takes to find definitions and includes.

use std::ops::Range;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Token {
    pub(super) text: Vec<u8>,
    /// White space comes before it.
    pub(super) spaced: bool,
}

#[derive(Clone)]
pub(super) struct Directive {
    /// It is a `#define`; otherwise it names a header.
    pub(super) defines: bool,
    /// It is an `#include_next`.
    pub(super) next: bool,
    pub(super) operand: Vec<Token>,
    /// Where the operand is in the text.
    pub(super) span: Range<usize>,
}

pub(super) fn directives(text: &[u8]) -> Vec<Directive> {
    let mut lexer = Lexer {
        text,
        at: if text.starts_with("\u{feff}".as_bytes()) {
            3
        } else {
            0
        },
    };
    let mut directives = Vec::new();
    while lexer.peek().is_some() {
        let line = lexer.line(true);
        let mut add = |name: &[u8], operand: &[(Token, Range<usize>)]| {
            if let Some(((_, first), (_, last))) = operand.first().zip(operand.last()) {
                let operand = operand.iter().map(|(token, _)| token.clone()).collect();
                directives.push(Directive {
                    defines: name == b"define",
                    next: name.ends_with(b"_next"),
                    operand,
                    span: first.start..last.end,
                });
            }
        };
        for (position, (token, _)) in line.iter().enumerate() {
            let rest = &line[position + 1..];
            match token.text.as_slice() {
                name @ (b"define" | b"import" | b"include" | b"include_next") if position == 1 => {
                    add(name, rest)
                }
                name @ (b"__has_include" | b"__has_include_next") => {
                    let end = rest
                        .iter()
                        .position(|(token, _)| token.text == b")")
                        .unwrap_or(0);
                    add(name, rest.get(1..end).unwrap_or_default());
                }
                _ => {}
            }
        }
    }
    directives
}

pub(super) fn tokens(line: &[u8]) -> Vec<Token> {
    Lexer { text: line, at: 0 }
        .line(false)
        .into_iter()
        .map(|(token, _)| token)
        .collect()
}

/// The tokens as text, with one space where they had any.
pub(super) fn spell(tokens: &[Token]) -> Vec<u8> {
    let mut text = Vec::new();
    for token in tokens {
        text.extend((token.spaced && !text.is_empty()).then_some(b' '));
        text.extend(&token.text);
    }
    text
}

struct Lexer<'a> {
    text: &'a [u8],
    at: usize,
}

impl Lexer<'_> {
    /// The next byte, after any line continuations.
    fn peek(&mut self) -> Option<u8> {
        loop {
            self.at += match self.text[self.at..] {
                [b'\\', b'\n', ..] => 2,
                [b'\\', b'\r', b'\n', ..] => 3,
                _ => return self.text.get(self.at).copied(),
            };
        }
    }

    fn take_if(&mut self, wanted: impl FnOnce(u8) -> bool) -> Option<u8> {
        self.peek()
            .filter(|byte| wanted(*byte))
            .inspect(|_| self.at += 1)
    }

    /// The tokens up to the end of the line, or none if `only_directives` and it is not one.
    fn line(&mut self, only_directives: bool) -> Vec<(Token, Range<usize>)> {
        let in_line = |byte: u8| byte != b'\n' && byte != b'\r';
        let in_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
        let (mut tokens, mut text, mut spaced, mut wanted) = (Vec::new(), Vec::new(), false, None);
        while let Some(first) = self.take_if(|_| true).filter(|byte| in_line(*byte)) {
            let (start, mut end) = (self.at - 1, self.at);
            text.clear();
            text.push(first);
            match first {
                b'/' if self.take_if(|byte| byte == b'/').is_some() => {
                    while self.take_if(in_line).is_some() {}
                    continue;
                }
                b'/' if self.take_if(|byte| byte == b'*').is_some() => {
                    while (self.take_if(|_| true)).is_some_and(|byte| {
                        byte != b'*' || self.take_if(|byte| byte == b'/').is_none()
                    }) {}
                    spaced = true;
                    continue;
                }
                b' ' | b'\t' | 0x0b | 0x0c => {
                    spaced = true;
                    continue;
                }
                b'"' | b'\'' => {
                    while let Some(byte) = self.take_if(in_line) {
                        text.push(byte);
                        text.extend(self.take_if(|next| byte == b'\\' && in_line(next)));
                        end = self.at;
                        if byte == first {
                            break;
                        }
                    }
                }
                _ => {
                    while let Some(byte) = self
                        .take_if(|byte| in_word(first) && in_word(byte) || [first, byte] == *b"##")
                    {
                        text.push(byte);
                        end = self.at;
                    }
                }
            }
            if *wanted.get_or_insert(!only_directives || text == b"#") {
                tokens.push((
                    Token {
                        text: text.clone(),
                        spaced,
                    },
                    start..end,
                ));
            }
            spaced = false;
        }
        tokens
    }
}
