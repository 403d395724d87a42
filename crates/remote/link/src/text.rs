//! Keeps words that a peer chose from acting on a terminal or a log.

/// The most characters in the name of a ticket or a provider.
pub const NAME_LIMIT: usize = 64;

/// `text` on one line, with control and invisible characters spelled out as escapes.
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

/// Controls, line separators, and Unicode's default ignorable code points, which show as nothing.
fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(
            u32::from(character),
            0xad | 0x34f | 0x61c | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f | 0x200b..=0x200f
                | 0x2028..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f | 0xfeff | 0xffa0
                | 0xfff0..=0xfff8 | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff
        )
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
        for bad in [
            "",
            " a",
            "a\nb",
            "a\0",
            "c\u{200b}",
            "\u{3164}",
            &"x".repeat(NAME_LIMIT + 1),
        ] {
            assert!(!is_name(bad), "{bad:?}");
        }
    }
}
