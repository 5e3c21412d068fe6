//! Numbers as Python and spreadsheets write them.

/// What stands between a number's whole part and its fraction. The other one marks thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

const SPACES: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

impl Decimal {
    fn marks(self) -> (char, char) {
        if self == Decimal::Point { ('.', ',') } else { (',', '.') }
    }

    pub fn parse(self, cell: &str) -> Option<f64> {
        let (mark, thousands) = self.marks();
        if !cell.contains(thousands)
            && let Ok(value) = cell.parse()
        {
            return Some(value);
        }
        if let Some(truth) = ["false", "true"].iter().position(|is| cell.eq_ignore_ascii_case(is)) {
            return Some(truth as f64);
        }
        let (sign, digits) = cell.strip_prefix(['-', '−']).map_or(("", cell), |rest| ("-", rest));
        let (whole, rest) = digits.split_at(digits.find(mark).unwrap_or(digits.len()));
        let groups: Vec<&str> = whole.split(|c| c == thousands || SPACES.contains(&c)).collect();
        let has_digits = |group: &&str, lengths: std::ops::RangeInclusive<usize>| {
            lengths.contains(&group.len()) && group.bytes().all(|byte| byte.is_ascii_digit())
        };
        let is_grouped = has_digits(&groups[0], 1..=3)
            && !groups[0].starts_with('0')
            && groups[1..].iter().all(|group| has_digits(group, 3..=3));
        if (groups.len() > 1 && !is_grouped) || rest.contains(thousands) {
            return None;
        }
        format!("{sign}{}{}", groups.concat(), rest.replace(mark, ".")).parse().ok()
    }
}

pub fn is_number(cell: &str) -> bool {
    Decimal::Point.parse(cell).or_else(|| Decimal::Comma.parse(cell)).is_some()
}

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

#[cfg(test)]
mod tests {
    use super::*;

    fn check(cell: &str, with_point: Option<f64>, with_comma: Option<f64>) {
        let read = (Decimal::Point.parse(cell), Decimal::Comma.parse(cell));
        assert_eq!(read, (with_point, with_comma), "{cell}");
    }

    #[test]
    fn thousands_are_marked_only_in_groups_of_three() {
        check("1,234", Some(1234.0), Some(1.234));
        check("0,234", None, Some(0.234));
        check("12,34", None, Some(12.34));
        check("−1.234.567,5", None, Some(-1_234_567.5));
        check("1\u{202f}234.5", Some(1234.5), None);
        check("1,5E-05", None, Some(1.5e-5));
        check("1 2", None, None);
    }

    #[test]
    fn words_that_python_writes_are_numbers() {
        check("-inf", Some(f64::NEG_INFINITY), Some(f64::NEG_INFINITY));
        check("True", Some(1.0), Some(1.0));
        check("95%", None, None);
    }
}
