//! Expands the macros in the operand of an `#include`.

use std::cell::Cell;
use std::collections::HashMap;

use super::lexer::{self, Token};

/// How many mixtures of alternative definitions are tried for one operand.
const MIXTURES: usize = 64;
/// How many tokens one expansion may make.
const BUDGET: usize = 10_000;
const DEPTH: usize = 64;

#[derive(PartialEq, Eq)]
struct Definition {
    parameters: Option<Vec<Vec<u8>>>,
    body: Vec<Token>,
}

/// Every definition that each name has in any branch.
#[derive(Default)]
pub(super) struct Macros(HashMap<Vec<u8>, Vec<Definition>>);

struct Expansion<'a> {
    macros: &'a Macros,
    /// The digits of this number choose among definitions, as each name is first met.
    mixture: usize,
    mixtures: usize,
    chosen: HashMap<&'a [u8], &'a Definition>,
    active: Vec<&'a [u8]>,
    budget: &'a Cell<usize>,
}

impl Macros {
    pub(super) fn define(&mut self, tokens: &[Token]) {
        let Some((name, rest)) = tokens.split_first() else {
            return;
        };
        let takes_arguments = rest
            .first()
            .is_some_and(|open| open.text == b"(" && !open.spaced);
        let definition = match arguments(rest).filter(|_| takes_arguments) {
            Some((lists, body)) => Definition {
                parameters: Some(lists.iter().map(|list| lexer::spell(list)).collect()),
                body: body.to_vec(),
            },
            None => Definition {
                parameters: None,
                body: rest.to_vec(),
            },
        };
        let known = self.0.entry(name.text.clone()).or_default();
        if known.len() < MIXTURES && !known.contains(&definition) {
            known.push(definition);
        }
    }

    /// What `operand` may expand to.
    pub(super) fn expansions(&self, operand: &[Token]) -> Vec<Vec<Token>> {
        if operand
            .first()
            .is_some_and(|first| matches!(first.text.first(), Some(b'"' | b'<')))
        {
            return vec![operand.to_vec()];
        }
        let (mut results, mut mixture, mut mixtures) = (Vec::new(), 0, 1);
        while mixture < mixtures.min(MIXTURES) {
            let budget = Cell::new(BUDGET);
            let mut expansion = Expansion {
                macros: self,
                mixture,
                mixtures: 1,
                chosen: HashMap::new(),
                active: Vec::new(),
                budget: &budget,
            };
            results.extend(
                expansion
                    .expand(operand, 0)
                    .filter(|result| !results.contains(result)),
            );
            (mixture, mixtures) = (mixture + 1, mixtures.max(expansion.mixtures));
        }
        results
    }
}

impl<'a> Expansion<'a> {
    fn definition(&mut self, name: &[u8]) -> Option<(&'a [u8], &'a Definition)> {
        let (name, known) = self
            .macros
            .0
            .get_key_value(name)
            .filter(|_| !self.active.contains(&name))?;
        let choose = || {
            let choice = &known[self.mixture % known.len()];
            (self.mixture, self.mixtures) = (
                self.mixture / known.len(),
                self.mixtures.saturating_mul(known.len()),
            );
            choice
        };
        Some((name, self.chosen.entry(name).or_insert_with(choose)))
    }

    fn expand(&mut self, mut tokens: &[Token], depth: usize) -> Option<Vec<Token>> {
        self.budget.set(
            self.budget
                .get()
                .checked_sub(tokens.len() + 1)
                .filter(|_| depth < DEPTH)?,
        );
        let mut result = Vec::new();
        while let Some((token, rest)) = tokens.split_first() {
            tokens = rest;
            let (name, body) = match (self.definition(&token.text), arguments(rest)) {
                (
                    Some((
                        name,
                        Definition {
                            parameters: None,
                            body,
                        },
                    )),
                    _,
                ) => (name, self.substitute(body, &[], &[], depth)?),
                (
                    Some((
                        name,
                        Definition {
                            parameters: Some(parameters),
                            body,
                        },
                    )),
                    Some((lists, rest)),
                ) => {
                    tokens = rest;
                    (name, self.substitute(body, parameters, &lists, depth)?)
                }
                _ => {
                    result.push(token.clone());
                    continue;
                }
            };
            self.active.push(name);
            let expanded = self.expand(&body, depth + 1)?;
            self.active.pop();
            append(&mut result, expanded, token.spaced);
        }
        Some(result)
    }

    fn substitute(
        &mut self,
        body: &[Token],
        parameters: &[Vec<u8>],
        lists: &[&[Token]],
        depth: usize,
    ) -> Option<Vec<Token>> {
        let mut result: Vec<Token> = Vec::new();
        for (position, token) in body
            .iter()
            .enumerate()
            .filter(|(_, token)| token.text[0] != b'#')
        {
            let text_at = |position: usize| body.get(position).map(|token| token.text.as_slice());
            let (before, after) = (text_at(position.wrapping_sub(1)), text_at(position + 1));
            let is_named = |parameter: &Vec<u8>| {
                *parameter == token.text || parameter == b"..." && token.text == b"__VA_ARGS__"
            };
            let argument = parameters
                .iter()
                .position(is_named)
                .and_then(|index| lists.get(index));
            let mut tokens = match argument {
                None => vec![token.clone()],
                Some(list) if before == Some(b"#") => vec![Token {
                    text: [b"\"", &lexer::spell(list)[..], b"\""].concat(),
                    spaced: false,
                }],
                Some(list) if before == Some(b"##") || after == Some(b"##") => list.to_vec(),
                Some(list) => self.expand(list, depth + 1)?,
            };
            if let Some(last) = result
                .last_mut()
                .filter(|_| before == Some(b"##") && !tokens.is_empty())
            {
                last.text.extend(tokens.remove(0).text);
                result.extend(tokens);
            } else {
                append(&mut result, tokens, token.spaced);
            }
        }
        Some(result)
    }
}

/// The first of `tokens` takes the spacing of what they replace.
fn append(result: &mut Vec<Token>, mut tokens: Vec<Token>, spaced: bool) {
    if let Some(first) = tokens.first_mut() {
        first.spaced = spaced;
    }
    result.append(&mut tokens);
}

/// Splits `(a, b) rest` into its lists and the rest.
fn arguments(tokens: &[Token]) -> Option<(Vec<&[Token]>, &[Token])> {
    tokens.first().filter(|open| open.text == b"(")?;
    let (mut lists, mut start, mut depth) = (Vec::new(), 1, 0);
    for (position, token) in tokens.iter().enumerate().skip(1) {
        match (token.text.as_slice(), depth) {
            (end @ (b"," | b")"), 0) => {
                lists.push(&tokens[start..position]);
                start = position + 1;
                if end == b")" {
                    return Some((lists, &tokens[start..]));
                }
            }
            (b"(", _) => depth += 1,
            (b")", _) => depth -= 1,
            _ => {}
        }
    }
    None
}
