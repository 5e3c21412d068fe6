//! Reads typed values from YAML. Each error names its line and its key.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;

use anyhow::{Error, Result, anyhow};
use rldb_yaml::{Node, Value};

use crate::{Bounds, Named};

/// No gain, scale or distance of a real robot comes near it, and sums of such numbers stay finite.
const LARGEST: f64 = 1e12;
pub const ANY: RangeInclusive<f64> = -LARGEST..=LARGEST;
pub const NOT_NEGATIVE: RangeInclusive<f64> = 0.0..=LARGEST;

/// A value, with the key that it stands under.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    key: &'a str,
    node: &'a Node,
}

/// A mapping whose keys are all known, and each there once.
#[derive(Clone, Copy)]
pub struct Fields<'a>(Field<'a>);

impl<'a> Fields<'a> {
    /// A key with nothing after it is there, and so an error: it was meant to have a value.
    pub fn optional(self, key: &'a str) -> Option<Field<'a>> {
        self.0.node.get(key).map(|node| Field { key, node })
    }

    pub fn required(self, key: &'a str) -> Result<Field<'a>> {
        self.optional(key).ok_or_else(|| self.0.error(format!("has no '{key}'; add it")))
    }

    pub fn number_or(self, key: &'a str, usual: f64, range: RangeInclusive<f64>) -> Result<f64> {
        self.optional(key).map_or(Ok(usual), |field| field.number(range))
    }

    /// The bounds of each of `count` values, which are infinite if the key is absent.
    pub fn clip(self, key: &'a str, count: Count<'_>) -> Result<Vec<Bounds>> {
        self.optional(key).map_or(Ok(vec![Bounds::NONE; count.0]), |field| field.clip(count))
    }
}

/// How many values a list needs, and what they are for, such as `joint`.
pub type Count<'a> = (usize, &'a str);

impl<'a> Field<'a> {
    pub fn new(key: &'a str, node: &'a Node) -> Field<'a> {
        Field { key, node }
    }

    /// For an item of a list, which has no key of its own.
    pub fn called(self, key: &'a str) -> Field<'a> {
        Field { key, ..self }
    }

    pub fn line(self) -> usize {
        self.node.line
    }

    pub fn is_list(self) -> bool {
        self.node.as_list().is_some()
    }

    /// `complaint` follows the key's name.
    pub fn error(self, complaint: impl Display) -> Error {
        anyhow!("line {}: {} {complaint}", self.line(), self.key)
    }

    fn is_not(self, wanted: impl Display) -> Error {
        let found = match &self.node.value {
            Value::Null => "empty".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            Value::Integer(integer) => integer.to_string(),
            Value::Real(real) => format!("{real:?}"),
            Value::Text(text) => quoted(text),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Map(_) => "a mapping".to_owned(),
        };
        self.error(format!("is {found}; make it {wanted}"))
    }

    pub fn fields(self, known: &[&str]) -> Result<Fields<'a>> {
        let wanted = || self.is_not(format!("a mapping with keys among {}", known.join(", ")));
        let mut seen = HashSet::new();
        for (key, Node { line, .. }) in self.node.as_map().ok_or_else(wanted)? {
            let (shown, place) = (quoted(key), self.key);
            anyhow::ensure!(
                known.contains(&key.as_str()),
                "line {line}: {shown} is no key of {place}; use one of {}",
                known.join(", ")
            );
            anyhow::ensure!(seen.insert(key), "line {line}: {place} has {shown} twice; remove one");
        }
        Ok(Fields(self))
    }

    /// The value of one key, before it is known which others belong.
    pub fn peek(self, key: &'a str) -> Option<Field<'a>> {
        self.node.get(key).map(|node| Field { key, node })
    }

    pub fn items(self, most: usize) -> Result<Vec<Field<'a>>> {
        let items = self.node.as_list().filter(|items| (1..=most).contains(&items.len()));
        let items = items.ok_or_else(|| self.is_not(format!("a list of 1 to {most}")))?;
        Ok(items.iter().map(|node| Field { node, ..self }).collect())
    }

    pub fn flag(self) -> Result<bool> {
        let Value::Bool(flag) = self.node.value else { return Err(self.is_not("true or false")) };
        Ok(flag)
    }

    /// Infinity counts as the range's end where that is infinite too.
    pub fn number(self, range: RangeInclusive<f64>) -> Result<f64> {
        let number = self.node.as_number().or_else(|| self.node.as_text()?.trim().parse().ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| {
            self.is_not(match range.into_inner() {
                _ if number.is_none() => "a number such as -0.25".to_owned(),
                (low, high) => format!("a number from {low:?} to {high:?}"),
            })
        })
    }

    pub fn whole_number(self, most: u32) -> Result<u32> {
        let number = self.number(1.0..=f64::from(most)).ok().filter(|number| number.fract() == 0.0);
        let wanted = || self.is_not(format!("a whole number from 1 to {most}"));
        Ok(number.ok_or_else(wanted)? as u32)
    }

    /// Whatever its case.
    pub fn choice(self, known: &[&'static str]) -> Result<&'static str> {
        let text = self.node.as_text().unwrap_or_default();
        let found = known.iter().find(|word| word.eq_ignore_ascii_case(text));
        found.copied().ok_or_else(|| self.is_not(format!("one of {}", known.join(", "))))
    }

    /// A robot's joints may be named by numbers.
    pub fn name(self) -> Result<Named> {
        let name = match &self.node.value {
            Value::Text(text) if !text.is_empty() && !text.contains(char::is_control) => {
                text.clone()
            }
            Value::Integer(integer) => integer.to_string(),
            _ => return Err(self.is_not("a name")),
        };
        Ok(Named { name, line: self.line() })
    }

    /// No two are alike.
    pub fn names(self, most: usize) -> Result<Vec<Named>> {
        let mut seen = HashSet::new();
        let once = |item: Field<'_>| {
            let named = item.name()?;
            match seen.insert(named.name.clone()) {
                true => Ok(named),
                false => Err(item.error(format!("has {} twice; mend one", quoted(&named.name)))),
            }
        };
        self.items(most)?.into_iter().map(once).collect()
    }

    /// A list with exactly `count` items.
    pub fn exactly(self, (count, each): Count<'_>) -> Result<Vec<Field<'a>>> {
        let items = self.node.as_list().filter(|items| items.len() == count);
        let wanted = || self.is_not(format!("a list of {count}, with a value for each {each}"));
        Ok(items.ok_or_else(wanted)?.iter().map(|node| Field { node, ..self }).collect())
    }

    /// Such a list, or one value that stands for all its items.
    pub fn each(self, count: Count<'_>) -> Result<Vec<Field<'a>>> {
        if self.is_list() { self.exactly(count) } else { Ok(vec![self; count.0]) }
    }

    pub fn numbers(self, count: Count<'_>, range: RangeInclusive<f64>) -> Result<Vec<f64>> {
        self.each(count)?.into_iter().map(|item| item.number(range.clone())).collect()
    }

    /// `[low, high]`, or one number for both.
    pub fn span(self, range: RangeInclusive<f64>) -> Result<Bounds> {
        let ends = self.numbers((2, "end, low and high"), range)?;
        self.ordered(ends[0], ends[1])
    }

    /// `x` for -x to x, or `{low: ..., high: ...}`. Each number may be a list. A bare list is always
    /// one for each value, since `[low, high]` could not be told from it where there are two.
    pub fn clip(self, count: Count<'_>) -> Result<Vec<Bounds>> {
        if self.node.as_map().is_none() {
            let ends = self.numbers(count, 0.0..=f64::INFINITY).map_err(|error| {
                anyhow!("{error}. Unequal ends are written {{low: -1, high: 2}}")
            })?;
            return Ok(ends.into_iter().map(|high| Bounds { low: -high, high }).collect());
        }
        let fields = self.fields(&["low", "high"])?;
        let end = |key, absent, range| match fields.optional(key) {
            Some(field) => field.numbers(count, range),
            None => Ok(vec![absent; count.0]),
        };
        let lows = end("low", f64::NEG_INFINITY, f64::NEG_INFINITY..=LARGEST)?;
        let highs = end("high", f64::INFINITY, -LARGEST..=f64::INFINITY)?;
        lows.into_iter().zip(highs).map(|(low, high)| self.ordered(low, high)).collect()
    }

    fn ordered(self, low: f64, high: f64) -> Result<Bounds> {
        match low <= high {
            true => Ok(Bounds { low, high }),
            false => Err(self.error(format!("runs from {low} down to {high}; swap the two"))),
        }
    }
}

/// A character that only looks right, such as a word processor's minus, is shown by its code.
pub fn quoted(text: &str) -> String {
    const MOST_SHOWN: usize = 60;
    let show = |c: char| match c.is_alphanumeric() || c.is_ascii_graphic() || c == ' ' {
        true => c.to_string(),
        false => c.escape_unicode().to_string(),
    };
    format!("'{}'", text.chars().take(MOST_SHOWN).map(show).collect::<String>())
}
