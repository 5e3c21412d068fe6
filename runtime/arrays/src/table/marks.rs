//! Whether the points or commas in a table's numbers are decimal marks, or group thousands.

use anyhow::{Result, ensure};

use crate::shown;

#[derive(Default)]
pub struct Marks {
    has_point: bool,
    has_comma: bool,
    has_whole_number: bool,
    /// A number such as `0.5` or `1234,567` shows that its mark is a decimal one.
    is_decimal: bool,
    /// The first number that could be grouped, such as `1,234`, and its line.
    doubtful: Option<(String, u64)>,
}

impl Marks {
    pub fn add(&mut self, number: &str, line: u64) -> Result<()> {
        let Some(at) = number.find(['.', ',']) else {
            self.has_whole_number = true;
            return Ok(());
        };
        self.has_point |= number.as_bytes()[at] == b'.';
        self.has_comma |= number.as_bytes()[at] == b',';
        ensure!(
            !(self.has_point && self.has_comma),
            "by '{}' on line {line}, its numbers have both points and commas, so one may group \
             thousands; save it with one decimal mark and no grouping",
            shown(number)
        );
        if !self.is_decimal {
            let (before, after) = (number[..at].trim_start_matches('-'), &number[at + 1..]);
            let may_be_grouped = (1..=3).contains(&before.len())
                && !before.starts_with('0')
                && after.len() == 3
                && after.bytes().all(|byte| byte.is_ascii_digit());
            self.is_decimal = !may_be_grouped;
            self.doubtful.get_or_insert_with(|| (number.to_owned(), line));
        }
        Ok(())
    }

    /// A logger that writes three decimals writes them for every number.
    pub fn doubt(&self) -> Option<String> {
        let (number, line) = self.doubtful.as_ref()?;
        (self.has_whole_number && !self.is_decimal).then(|| {
            format!(
                "'{number}' on line {line} is taken to have three decimals; if the mark groups \
                 thousands, save the file without grouping"
            )
        })
    }
}
