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
