//! Lists and counts, as a diagnosis words them.

/// A sentence lists no more items than this. The record has them all.
const MAX_LISTED: usize = 6;

/// Such as `a, b, c`. A long list ends as in `and 4 more`.
pub fn with_commas(items: &[String]) -> String {
    if items.len() <= MAX_LISTED {
        return items.join(", ");
    }
    let (shown, others) = items.split_at(MAX_LISTED - 1);
    format!("{} and {} more", shown.join(", "), others.len())
}

/// Such as `a, b and c`. A long list ends as in `and 4 more`.
pub fn listed(items: &[String]) -> String {
    match items {
        [others @ .., last] if (2..=MAX_LISTED).contains(&items.len()) => {
            format!("{} and {last}", others.join(", "))
        }
        _ => with_commas(items),
    }
}

/// Such as `1 row` or `2 rows`.
pub fn rows(count: usize) -> String {
    format!("{count} row{}", if count == 1 { "" } else { "s" })
}
