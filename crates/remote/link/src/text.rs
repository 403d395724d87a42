//! Keeps words that a peer chose from acting on a terminal or a log.

/// The most characters in the name of a ticket or a provider.
pub const NAME_LIMIT: usize = 64;

/// `text` on one line, with control and direction-changing characters spelled out as escapes.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_active(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Whether `name` may name a ticket or a provider.
pub fn is_name(name: &str) -> bool {
    (1..=NAME_LIMIT).contains(&name.chars().count())
        && name.trim() == name
        && !name.contains(is_active)
}

fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_what_would_act() {
        assert_eq!(printable("Zoë's \"H100\" 显卡"), "Zoë's \"H100\" 显卡");
        assert_eq!(printable("a\r\n\x1b[2J\u{202e}"), r"a\r\n\u{1b}[2J\u{202e}");
    }

    #[test]
    fn names_are_short_visible_lines() {
        assert!(is_name("lab 3/Zoë"));
        for bad in ["", " a", "a\nb", "a\0", &"x".repeat(NAME_LIMIT + 1)] {
            assert!(!is_name(bad), "{bad:?}");
        }
    }
}
