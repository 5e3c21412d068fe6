//! The cells of a training log that hold no number, or only the start of one.

pub use rldb_arrays::table::Decimal;
use rldb_arrays::table::is_number;

pub fn is_blank(cell: &str) -> bool {
    matches!(cell, "" | "-" | "NA" | "N/A" | "n/a" | "#N/A" | "null" | "NULL" | "None")
}

/// Whether a number has the digits and the exponent that those above it have, the nearest first.
pub fn looks_whole(cell: &str, above: &[&str]) -> bool {
    let decimals = |cell: &str| cell.rfind(['.', ',']).map_or(0, |mark| cell.len() - mark);
    let exponent = |cell: &str| Some(cell.rsplit_once(['e', 'E'])?.1.len()).filter(|&n| n > 0);
    let has_digits = match above.iter().map(|cell| decimals(cell)).min() {
        None => true,
        Some(0) => above.iter().any(|other| other.len() <= cell.len()),
        // The shortest text that stands for a float varies by a few digits.
        Some(fewest) => decimals(cell) + if fewest > 8 { 2 } else { 0 } >= fewest,
    };
    let has_exponent = match exponent(cell) {
        Some(length) => length >= "-05".len(),
        None => above.is_empty() || above.iter().take(3).any(|cell| exponent(cell).is_none()),
    };
    let is_word = !cell.contains(|c: char| c.is_ascii_digit());
    is_number(cell) && (is_word || (has_digits && has_exponent && !cell.ends_with(['.', ','])))
}
