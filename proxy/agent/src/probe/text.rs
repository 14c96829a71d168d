//! Text from a database or a program, made fit for a reason.

const MAX_CHARACTERS: usize = 240;

/// One line of bounded length, with nothing in it that a terminal would act on.
pub fn printable(text: &str) -> String {
    let mut characters = text.trim().chars();
    let mut line = String::new();
    for character in characters.by_ref().take(MAX_CHARACTERS) {
        match character {
            '"' | '\'' | '\\' => line.push(character),
            _ => line.extend(character.escape_debug()),
        }
    }
    if characters.next().is_some() {
        line.push_str("...");
    }
    line
}

/// Editors on Windows put one at the start of a file.
pub fn without_byte_order_mark(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_cuts() {
        assert_eq!(printable("ORA-1: \"é\"\n\x1b[2J\n"), "ORA-1: \"é\"\\n\\u{1b}[2J");
        assert_eq!(printable(&"x".repeat(9999)).len(), MAX_CHARACTERS + 3);
    }
}
