//! The linker scripts that stand in for libraries, as `libm.a` and `libncurses.so` do.

use crate::Problem;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Entry<'a> {
    /// A path, or `-lNAME`.
    Input(&'a str),
    SearchFolder(&'a str),
}

/// The inputs that a script names, in order. Text that names none is not a script.
pub(super) fn parse(text: &str) -> Result<Vec<Entry<'_>>, Problem> {
    let mut tokens = Tokens(text);
    let mut entries = Vec::new();
    let mut is_script = false;
    while let Some(command) = tokens.next() {
        let make = match command {
            "INPUT" | "GROUP" => Entry::Input,
            "SEARCH_DIR" => Entry::SearchFolder,
            "INCLUDE" => {
                entries.extend(tokens.next().map(Entry::Input));
                is_script = true;
                continue;
            }
            "OUTPUT_FORMAT" | "OUTPUT_ARCH" | "TARGET" | "EXTERN" => {
                arguments(&mut tokens)?;
                continue;
            }
            _ if is_script => {
                return Err(Problem::ScriptCommand(command.chars().take(40).collect()));
            }
            _ => break,
        };
        is_script = true;
        entries.extend(arguments(&mut tokens)?.into_iter().map(make));
    }
    is_script.then_some(entries).ok_or(Problem::NotElf("text"))
}

fn arguments<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<&'a str>, Problem> {
    let mut arguments = Vec::new();
    let mut depth = 0_usize;
    for token in tokens {
        match token {
            "(" => depth += 1,
            _ if depth == 0 => break,
            ")" if depth == 1 => return Ok(arguments),
            ")" => depth -= 1,
            "AS_NEEDED" => {}
            argument => arguments.push(argument),
        }
    }
    Err(Problem::Damaged(
        "the linker script's parentheses do not match".into(),
    ))
}

struct Tokens<'a>(&'a str);

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let separates = |c: char| c.is_whitespace() || c == ',' || c == ';';
        let mut text = self.0.trim_start_matches(separates);
        while let Some((_, rest)) = (text.strip_prefix("/*").map(|rest| rest.split_once("*/")))
            .or_else(|| text.strip_prefix('#').map(|rest| rest.split_once('\n')))
            .map(Option::unwrap_or_default)
        {
            text = rest.trim_start_matches(separates);
        }
        let token;
        (token, self.0) = match text.chars().next()? {
            '"' => text[1..].split_once('"')?,
            '(' | ')' => text.split_at(1),
            _ => {
                let end = text.find(|c| separates(c) || c == '(' || c == ')');
                text.split_at(end.unwrap_or(text.len()))
            }
        };
        Some(token)
    }
}

#[cfg(test)]
mod tests {
    use super::Entry::{Input, SearchFolder};
    use super::*;

    #[test]
    fn reads_groups_comments_and_quotes() {
        let text = "/* GNU ld script\r\n*/ OUTPUT_FORMAT(elf64-x86-64)\r\nSEARCH_DIR(\"/a b\");\n\
                    # note\nGROUP ( libc.so.6,-ltinfo AS_NEEDED ( /lib/ld.so ) ) INCLUDE more";
        let expected = [
            SearchFolder("/a b"),
            Input("libc.so.6"),
            Input("-ltinfo"),
            Input("/lib/ld.so"),
            Input("more"),
        ];
        assert_eq!(parse(text).unwrap(), expected);
    }

    #[test]
    fn refuses_what_it_cannot_follow() {
        for text in ["hello", "/* open", "GROUP ( a", "INPUT(a) SECTIONS { }"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
