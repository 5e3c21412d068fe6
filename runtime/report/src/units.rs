//! Numbers as people read them.

/// Three significant digits, or all of those before the point.
pub fn significant(value: f64) -> String {
    let decimals = [99.95, 9.995].iter().filter(|&&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}

pub fn time(ms: f64) -> String {
    match ms.abs() {
        ..0.0009995 => format!("{:.0} ns", ms * 1e6),
        ..0.9995 => format!("{} µs", significant(ms * 1e3)),
        ..999.5 => format!("{} ms", significant(ms)),
        _ => format!("{} s", significant(ms / 1e3)),
    }
}

pub fn bytes(count: u64) -> String {
    match count {
        ..1024 => format!("{count} B"),
        1024..1_048_576 => format!("{} KB", significant(count as f64 / 1024.0)),
        _ => megabytes(count as f64 / 1_048_576.0),
    }
}

pub fn megabytes(mb: f64) -> String {
    format!("{} MB", significant(mb))
}

pub fn percent(value: f64) -> String {
    format!("{value:.0}%")
}

/// With commas between the thousands.
pub fn count(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", count(value / 1000), value % 1000),
    }
}

pub fn rate(per_second: f64) -> String {
    if per_second < 100.0 { significant(per_second) } else { count(per_second.round() as u64) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_scale_from_nanoseconds_to_seconds() {
        let shown = [0.000_042, 0.000_999_9, 0.012_345, 0.999_9, 20.0, 61_000.0].map(time);
        assert_eq!(shown, ["42 ns", "1.00 µs", "12.3 µs", "1.00 ms", "20.0 ms", "61.0 s"]);
    }

    #[test]
    fn counts_are_grouped_in_thousands() {
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
    }
}
