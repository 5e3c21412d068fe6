//! What follows an input's name in a column's, such as the `3` of `obs_3` or the `vx` of `cmd_vx`.

use std::collections::BTreeSet;

pub struct Suffix {
    pub place: usize,
    /// The words before the numbers at its end.
    pub label: String,
    numbers: Vec<u64>,
    has_minus: bool,
    has_point: bool,
}

impl Suffix {
    /// `name` is the column's as it is written, and `rest` is the plain end of it.
    pub fn new(place: usize, name: &str, rest: &str) -> Suffix {
        let label = rest.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_');
        let numbers = rest[label.len()..].split('_').filter(|word| !word.is_empty());
        let is_digit = |c: char| c.is_ascii_digit();
        Suffix {
            place,
            label: label.trim_start_matches('_').to_owned(),
            numbers: numbers.map(|word| word.parse().unwrap_or(u64::MAX)).collect(),
            has_minus: name.split(['-', '\u{2212}']).skip(1).any(|it| it.starts_with(is_digit)),
            has_point: name.match_indices(['.', ',']).any(|(at, _)| {
                name[..at].ends_with(is_digit) && name[at + 1..].starts_with(is_digit)
            }),
        }
    }

    pub fn is_numbered(&self) -> bool {
        !self.numbers.is_empty()
    }
}

/// The places of numbered columns, in the order to take them. A count is sorted. Numbers with a
/// sign or a point are angles or times, whose order only the file knows. Any others give nothing,
/// since a column is missing or repeated.
pub fn in_order(mut numbered: Vec<&Suffix>) -> Option<Vec<usize>> {
    let has_minus = numbered.iter().any(|suffix| suffix.has_minus);
    if !has_minus && are_a_full_count(&numbered) {
        numbered.sort_unstable_by_key(|suffix| &suffix.numbers);
    } else if !has_minus && !numbered.iter().any(|suffix| suffix.has_point) {
        return None;
    }
    Some(numbered.iter().map(|suffix| suffix.place).collect())
}

/// Whether each axis counts from 0 or 1, and each element of the array has one column.
fn are_a_full_count(numbered: &[&Suffix]) -> bool {
    let mut all = BTreeSet::new();
    all.extend(numbered.iter().map(|suffix| &suffix.numbers[..]));
    let axes = all.first().map_or(0, |numbers| numbers.len());
    let times_length = |size: u64, axis: usize| {
        let along = || all.iter().map(|numbers| numbers[axis]);
        let first = along().min().filter(|&first| first <= 1)?;
        size.checked_mul((along().max()? - first).checked_add(1)?)
    };
    all.len() == numbered.len()
        && all.iter().all(|numbers| numbers.len() == axes)
        && (0..axes).try_fold(1, times_length) == Some(all.len() as u64)
}
