//! Numbers, lists and names as YAML that reads back the same, in PyYAML too.

use rldb_task::Bounds;

use crate::field::is_printable;

/// `None` where nothing is clipped.
pub fn clip(bounds: &[Bounds]) -> Option<String> {
    let (lows, highs): (Vec<f64>, Vec<f64>) = bounds.iter().map(|it| (it.low, it.high)).unzip();
    match bounds.iter().all(|it| it.low == -it.high) {
        true if highs.iter().all(|&high| high == f64::INFINITY) => None,
        true => Some(numbers(&highs)),
        false => Some(format!("{{low: {}, high: {}}}", numbers(&lows), numbers(&highs))),
    }
}

/// One number where all are alike.
pub fn numbers(values: &[f64]) -> String {
    match values {
        [first, rest @ ..] if rest.iter().all(|value| value == first) => number(*first),
        _ => list(values),
    }
}

pub fn list(values: &[f64]) -> String {
    bracketed(values.iter().map(|&value| number(value)).collect())
}

pub fn bracketed(items: Vec<String>) -> String {
    format!("[{}]", items.join(", "))
}

/// As a person wrote it, before it went through a float32 or a multiplication.
pub fn number(value: f64) -> String {
    match value {
        f64::INFINITY => ".inf".to_owned(),
        f64::NEG_INFINITY => "-.inf".to_owned(),
        _ if f64::from(value as f32) == value => (value as f32 + 0.0).to_string(),
        _ => format!("{value:.11e}").parse().unwrap_or(value).to_string(),
    }
}

/// A name stays text whatever it holds. A space after a comma is escaped, since lines break there.
pub fn quoted(name: &str) -> String {
    const WORDS: [&str; 10] =
        ["null", "true", "false", "yes", "no", "on", "off", "inf", "nan", "infinity"];
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_./-".contains(c);
    let starts_well =
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/') || name.starts_with("../");
    if starts_well
        && name.chars().all(is_plain)
        && !WORDS.iter().any(|it| it.eq_ignore_ascii_case(name))
    {
        return name.to_owned();
    }
    let mut text = String::from('"');
    for c in name.chars() {
        match c {
            '"' | '\\' => text.extend(['\\', c]),
            ' ' if text.ends_with(',') => text += "\\x20",
            _ if is_printable(c) => text.push(c),
            _ => text += &format!("\\U{:08x}", u32::from(c)),
        }
    }
    text + "\""
}
