//! A table's columns: choosing among them, and listing them for someone who has to.

use std::fmt::{self, Write};
use std::ops::Range;

use anyhow::{Result, bail, ensure};

use crate::shown;

pub const MAX_COLUMNS: usize = 1_000_000;
const MAX_LISTED: usize = 100;

/// What loggers call the columns that only say when a row was written.
const BOOKKEEPING: &str = "t time times timestamp stamp time_s step steps timestep index episode";

#[derive(Debug, Default)]
pub struct Columns {
    pub(crate) count: usize,
    /// Empty without a header.
    pub(crate) names: Vec<String>,
}

impl Columns {
    /// The places of the columns that `items` stand for, in the order of the items.
    pub(crate) fn pick(&self, items: &[&str]) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        for item in items {
            let before = places.len();
            if let Some((start, end)) = item.split_once('*') {
                for (place, name) in self.names.iter().enumerate() {
                    let fits = name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
                    places.extend((fits && !name.is_empty()).then_some(place));
                }
            } else {
                places.extend(self.range(item)?.take(MAX_COLUMNS + 1));
            }
            ensure!(places.len() > before, "'{item}' matches no column; it has {self}");
            ensure!(places.len() <= MAX_COLUMNS, "over {MAX_COLUMNS} columns are chosen");
        }
        Ok(places)
    }

    fn range(&self, item: &str) -> Result<Range<usize>> {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (Ok(first), Ok(last)) = (first.parse::<usize>(), last.parse::<usize>()) else {
            let (first, last) = item.split_once("..").unwrap_or((item, item));
            return Ok(self.named(first)?..self.named(last)? + 1);
        };
        ensure!(
            item.contains('-') || self.named(item).is_err(),
            "'{item}' is both a place and a name; write {item}-{item} for the place, or \
             {item}..{item} for the name"
        );
        ensure!(first > 0 && last <= self.count, "'{item}' is out of range; it has {self}");
        Ok(first - 1..last)
    }

    fn named(&self, name: &str) -> Result<usize> {
        let mut places = (0..self.names.len()).filter(|&place| self.names[place] == name);
        match (places.next(), places.next()) {
            (Some(place), None) if !name.is_empty() => Ok(place),
            (_, None) => bail!(
                "no column is named '{name}'; it has {self}. Choose by name, by FIRST..LAST with \
                 names, or by FIRST-LAST with places"
            ),
            _ => bail!("several columns are named '{name}'; choose by place from its {self}"),
        }
    }

    /// What is suspect about taking these columns, in this order, as one array.
    pub(crate) fn doubts(&self, places: &[usize], were_chosen: bool, notes: &mut Vec<String>) {
        let name = |place: usize| self.names.get(place).map_or("", String::as_str);
        let is_bookkeeping = |&&place: &&usize| {
            let plain = name(place).trim_start_matches(['%', '_']);
            BOOKKEEPING.split(' ').any(|word| word.eq_ignore_ascii_case(plain))
        };
        if let Some(&place) = places.iter().find(is_bookkeeping).filter(|_| !were_chosen) {
            notes.push(format!(
                "the column '{}' is taken to be part of the observation; if it is not, choose the \
                 columns, as in FILE:2-{}",
                name(place),
                self.count
            ));
        }
        for pair in places.windows(2) {
            let (earlier, later) = (numbered(name(pair[0])), numbered(name(pair[1])));
            // Sorted as text, 10 comes before 2.
            if pair[1] == pair[0] + 1 && earlier.0 == later.0 && earlier.1 > later.1 {
                let (earlier, later) = (shown(name(pair[0])), shown(name(pair[1])));
                return notes.push(format!(
                    "'{earlier}' is taken before '{later}', as in the file; for another order, \
                     list the columns after the file's name"
                ));
            }
        }
    }

    /// Stretches of columns whose names differ only in their last number.
    fn runs(&self) -> impl Iterator<Item = &[String]> {
        self.names.chunk_by(|one, next| numbered(one).0 == numbered(next).0)
    }

    /// The one run of `count` columns, as it would be chosen.
    pub fn only_run_of(&self, count: usize) -> Option<String> {
        let mut fitting = self.runs().filter(|run| run.len() == count && count > 1);
        let run = fitting.next().filter(|_| fitting.next().is_none())?;
        Some(format!("{}..{}", shown(&run[0]), shown(&run[count - 1])))
    }
}

/// A name less its last number, and that number: `data[12]` gives `data[` and 12.
fn numbered(name: &str) -> (&str, Option<u64>) {
    let name = name.trim_end_matches(']');
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (stem, name[stem.len()..].parse().ok())
}

impl fmt::Display for Columns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.names.is_empty() {
            return write!(f, "columns 1-{}, with no names", self.count);
        }
        f.write_str("columns")?;
        let mut place = 1;
        for run in self.runs().take(MAX_LISTED) {
            write!(f, "{} {place}", if place > 1 { "," } else { "" })?;
            place += run.len();
            match run {
                [first, .., last] => write!(f, "-{} ({}..{}", place - 1, shown(first), shown(last)),
                _ => write!(f, " ({}", shown(&run[0])),
            }?;
            f.write_char(')')?;
        }
        if place <= self.count { write!(f, " and more, up to {}", self.count) } else { Ok(()) }
    }
}
