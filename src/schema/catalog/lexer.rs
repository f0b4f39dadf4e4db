//! Splits SQL or PL/pgSQL into tokens. It takes any text, and never fails.

use crate::pg::wait;

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    /// A keyword, a name without quotes, a number, or a parameter such as `$1`. Its text is in lower case.
    Word,
    QuotedName,
    String,
    Symbol,
}

#[derive(Clone)]
pub struct Token {
    pub class: Class,
    /// Without its quotes.
    pub text: String,
}

impl Token {
    /// Whether it is that keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.class, Class::Word | Class::Symbol) && self.text == text
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn name(&self) -> Option<&str> {
        matches!(self.class, Class::Word | Class::QuotedName).then_some(&self.text)
    }
}

pub fn tokens(source: &str) -> impl Iterator<Item = Token> {
    let mut at = 0;
    let pieces = std::iter::from_fn(move || {
        let first = source[at..].chars().next()?;
        wait::check_for_interrupts();
        let rest = &source[at..];
        let run = |goes_on: fn(char) -> bool| rest.find(|c| !goes_on(c)).unwrap_or(rest.len());
        let (length, token) = if first.is_ascii_whitespace() {
            (1, None)
        } else if rest.starts_with("--") {
            (run(|c| c != '\n'), None)
        } else if rest.starts_with("/*") {
            (comment(rest), None)
        } else if let Some((length, text)) = string(rest) {
            (length, Some((Class::String, text)))
        } else if first == '"' {
            let (length, text) = quoted(rest, false);
            (length, Some((Class::QuotedName, text)))
        } else if is_in_word(first) {
            let length = run(is_in_word);
            (length, Some((Class::Word, rest[..length].to_ascii_lowercase())))
        } else {
            let length = if rest.starts_with(":=") { 2 } else { 1 };
            (length, Some((Class::Symbol, rest[..length].into())))
        };
        at += length;
        Some(token.map(|(class, text)| Token { class, text }))
    });
    pieces.flatten()
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

/// The length of a comment, which may nest.
fn comment(text: &str) -> usize {
    let (mut depth, mut at) = (0, 0);
    while let Some(pair) = text.as_bytes().get(at..at + 2) {
        let change = i32::from(pair == b"/*") - i32::from(pair == b"*/");
        (depth, at) = (depth + change, at + 1 + change.unsigned_abs() as usize);
        if depth == 0 {
            return at;
        }
    }
    text.len()
}

/// The length and the contents of a string of any form.
fn string(text: &str) -> Option<(usize, String)> {
    if text.starts_with('\'') {
        return Some(quoted(text, false));
    }
    if let Some(rest) = text.strip_prefix(['e', 'E']).filter(|rest| rest.starts_with('\'')) {
        let (length, contents) = quoted(rest, true);
        return Some((length + 1, contents));
    }
    let name = text.strip_prefix('$').filter(|rest| !rest.starts_with(char::is_numeric))?;
    let length =
        name.find(|c| c == '$' || !is_in_word(c)).filter(|end| name[*end..].starts_with('$'))?;
    let (tag, body) = text.split_at(length + 2);
    let contents = body.split(tag).next()?;
    Some((text.len().min(contents.len() + 2 * tag.len()), contents.into()))
}

/// For text that begins with its quote, which is doubled inside.
fn quoted(text: &str, has_escapes: bool) -> (usize, String) {
    let (quote, mut contents) = (char::from(text.as_bytes()[0]), String::new());
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((at, c)) = characters.next() {
        if c == '\\' && has_escapes {
            contents.extend(characters.next().map(|(_, escaped)| escaped));
        } else if c != quote || characters.next_if(|(_, next)| *next == quote).is_some() {
            contents.push(c);
        } else {
            return (at + 1, contents);
        }
    }
    (text.len(), contents)
}
