//! Splits the code that `torch.jit.save` prints, which is a small part of Python, into tokens.

use super::value::MAX_TEXT_BYTES;

/// No variable has one of these names, so what follows one is a path and never an attribute.
const NAMESPACES: &[&str] = &["torch", "ops", "__torch__", "CONSTANTS"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A dotted name in one of the namespaces, such as `torch.relu`.
    Path(&'a str),
    Int(i64),
    Float(f64),
    /// As it is written. Escapes matter only where texts are compared, and are refused there.
    Text(&'a str),
    /// Any other byte.
    Mark(u8),
}

/// Takes one statement's tokens from `source`. It ends with the first line that closes every bracket.
pub fn next_line<'a>(source: &mut &'a str) -> Vec<Token<'a>> {
    let (mut tokens, mut open) = (Vec::new(), 0);
    while let Some(&first) = source.as_bytes().first() {
        let (token, length) = token_at(source);
        *source = &source[length..];
        match first {
            b'\n' if open <= 0 => break,
            b' ' | b'\n' | b'\r' => continue,
            b'(' | b'[' | b'{' => open += 1,
            b')' | b']' | b'}' => open -= 1,
            _ => {}
        }
        tokens.push(if length > MAX_TEXT_BYTES { Token::Mark(0) } else { token });
    }
    tokens
}

/// With its length. `source` is not empty.
fn token_at(source: &str) -> (Token<'_>, usize) {
    let bytes = source.as_bytes();
    let end_of = |goes_on: &dyn Fn(usize) -> bool| {
        (1..bytes.len()).find(|&at| !goes_on(at)).unwrap_or(bytes.len())
    };
    let is_letter =
        |at: usize| bytes[at].is_ascii_alphanumeric() || matches!(bytes[at], b'_' | 128..);
    match bytes[0] {
        b'"' => {
            let mut end = 1;
            while end < bytes.len() && bytes[end] != b'"' {
                end += 1 + usize::from(bytes[end] == b'\\');
            }
            match source.get(1..end).filter(|_| end < bytes.len()) {
                Some(text) => (Token::Text(text), end + 1),
                None => (Token::Mark(0), bytes.len()),
            }
        }
        b'0'..=b'9' => {
            let is_sign = |at: usize| matches!(bytes[at - 1..=at], [b'e', b'+' | b'-']);
            let number = &source[..end_of(&|at| is_letter(at) || bytes[at] == b'.' || is_sign(at))];
            let token =
                number.parse().map(Token::Int).or_else(|_| number.parse().map(Token::Float));
            (token.unwrap_or(Token::Mark(0)), number.len())
        }
        _ if is_letter(0) => {
            let word = &source[..end_of(&is_letter)];
            if !NAMESPACES.contains(&word) {
                return (Token::Word(word), word.len());
            }
            let path = &source[..end_of(&|at| is_letter(at) || bytes[at] == b'.')];
            (Token::Path(path), path.len())
        }
        other => (Token::Mark(other), 1),
    }
}
