//! A list of numbers in one cell, as Python, NumPy or PyTorch prints it.

/// NumPy's mark for the values that it does not print.
pub const ELISION: &str = "...";

/// The items of `[1, 2]`, `[[1. 2.] [3. 4.]]`, `(1, 2)` or `array([1, 2], dtype=float32)`, in the
/// order in which they are written.
pub fn items(cell: &str) -> Option<impl Iterator<Item = &str>> {
    let inside = match cell.split_once('(') {
        // A tuple has a space after its commas, which tells it from an accountant's `(1,5)`.
        Some(("", rest)) if rest.contains(", ") || rest.ends_with(",)") => {
            rest.strip_suffix(')')?
        }
        Some((maker, rest)) if is_maker(maker) && rest.ends_with(')') => {
            rest.split_once('[')?.1.rsplit_once(']')?.0
        }
        _ => cell.strip_prefix('[')?.strip_suffix(']')?,
    };
    // `[1] [2]` is two lists, and not one.
    let mut depth = 0;
    let is_one = inside.bytes().all(|byte| {
        depth += step(byte);
        depth >= 0
    });
    (is_one && depth == 0).then(|| words(inside))
}

/// Whether this is what NumPy or PyTorch prints before a value's bracket.
pub fn is_maker(name: &str) -> bool {
    matches!(name, "array" | "tensor" | "Array") || name.starts_with("np.")
}

/// The words between commas, spaces and brackets. NumPy prints `list(row)` as
/// `[np.float32(0.5), ...]`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || ",[]()".contains(c));
    words.filter(|word| !word.is_empty() && !word.starts_with("np."))
}

/// How many more brackets this opens than it closes.
pub fn opened(text: &str) -> isize {
    text.bytes().map(step).sum()
}

fn step(byte: u8) -> isize {
    isize::from(byte == b'[') - isize::from(byte == b']')
}

/// Whether this could be a piece of a list of numbers.
pub fn is_piece(text: &str) -> bool {
    words(text).all(|word| word == ELISION || super::number::plain_number(word).is_some())
}
