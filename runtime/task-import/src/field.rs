//! Reads typed values from another tool's file. Each error names the file, the line and the key.
//! Keys that are not asked for are passed over, since these files hold much that is no task's.

use std::fmt::Display;

use anyhow::{Error, Result, anyhow};
use rldb_task::Bounds;
use rldb_yaml::{Node, Value};

/// As many as a task may have.
pub const MAX_JOINTS: usize = 1000;
const MAX_COUNT: usize = 100_000;

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub file: &'a str,
    pub key: &'a str,
    pub node: &'a Node,
}

impl<'a> Field<'a> {
    /// `complaint` follows the key's name. A model's metadata has no lines.
    pub fn error(self, complaint: &dyn Display) -> Error {
        let (file, key) = (self.file, shown(self.key));
        match self.node.line {
            0 => anyhow!("{file}: {key} {complaint}"),
            line => anyhow!("{file}: line {line}: {key} {complaint}"),
        }
    }

    pub fn require(self, is_so: bool, complaint: &str) -> Result<()> {
        if is_so { Ok(()) } else { Err(self.error(&complaint)) }
    }

    pub fn is_not(self, wanted: &str) -> Error {
        let found = match &self.node.value {
            Value::Text(text) => format!("'{}'", shown(text)),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Map(_) => "a mapping".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            _ => self.node.as_number().map_or("empty".to_owned(), |number| number.to_string()),
        };
        self.error(&format_args!("is {found}; make it {wanted}"))
    }

    /// What lies under keys that are joined by dots. Python's `None` counts as absent.
    pub fn get(self, path: &'a str) -> Option<Field<'a>> {
        path.split('.').try_fold(self, |field, key| {
            let node = field.node.get(key).filter(|node| !node.is_null())?;
            Some(Field { key, node, ..self })
        })
    }

    pub fn has(self, path: &str) -> bool {
        Field { ..self }.get(path).is_some()
    }

    pub fn need(self, path: &'a str) -> Result<Field<'a>> {
        self.get(path).ok_or_else(|| self.error(&format_args!("has no '{path}'; add it")))
    }

    pub fn is_list(self) -> bool {
        self.node.as_list().is_some()
    }

    pub fn is_map(self) -> bool {
        self.node.as_map().is_some()
    }

    /// A mapping's values in the file's order, less those that are `None`.
    pub fn entries(self) -> Vec<Field<'a>> {
        let entries = self.node.as_map().unwrap_or_default().iter();
        entries
            .filter(|it| !it.1.is_null())
            .map(|(key, node)| Field { key, node, ..self })
            .collect()
    }

    /// A lone value counts as a list of one.
    pub fn items(self) -> Vec<Field<'a>> {
        let items = self.node.as_list().unwrap_or(std::slice::from_ref(self.node));
        items.iter().map(|node| Field { node, ..self }).collect()
    }

    pub fn text(self) -> Result<&'a str> {
        self.node.as_text().ok_or_else(|| self.is_not("a name"))
    }

    /// Empty where there is none.
    pub fn text_at(self, path: &'a str) -> &'a str {
        self.get(path).and_then(|field| field.node.as_text()).unwrap_or_default()
    }

    pub fn flag(self) -> Result<bool> {
        match &self.node.value {
            Value::Bool(flag) => Ok(*flag),
            Value::Text(text) if text == "True" || text == "False" => Ok(text == "True"),
            _ => {
                self.number().map(|number| number != 0.0).map_err(|_| self.is_not("true or false"))
            }
        }
    }

    pub fn flag_or(self, path: &'a str, usual: bool) -> Result<bool> {
        self.get(path).map_or(Ok(usual), Field::flag)
    }

    /// It may be infinite.
    pub fn limit(self) -> Result<f64> {
        let number = self.node.as_number().or_else(|| self.node.as_text()?.trim().parse().ok());
        number.filter(|number| !number.is_nan()).ok_or_else(|| self.is_not("a number such as 0.25"))
    }

    pub fn number(self) -> Result<f64> {
        Some(self.limit()?).filter(|number| number.is_finite()).ok_or_else(|| self.is_not("finite"))
    }

    pub fn seconds(self) -> Result<f64> {
        let seconds = Some(self.number()?).filter(|seconds| (1e-5..=100.0).contains(seconds));
        seconds.ok_or_else(|| self.is_not("a time in seconds, such as 0.02"))
    }

    pub fn count(self) -> Result<usize> {
        self.index(MAX_COUNT + 1)
    }

    fn index(self, end: usize) -> Result<usize> {
        match self.number() {
            Ok(number) if number.fract() == 0.0 && (0.0..end as f64).contains(&number) => {
                Ok(number as usize)
            }
            _ => Err(self.is_not(&format!("a whole number that is 0 or more, and below {end}"))),
        }
    }

    /// Places in a list of `end` items, no two alike.
    pub fn indices(self, end: usize) -> Result<Vec<usize>> {
        let mut indices = Vec::new();
        for item in self.items() {
            let index = item.index(end)?;
            if indices.contains(&index) {
                return Err(item.error(&format_args!("has {index} twice; mend one")));
            }
            indices.push(index);
        }
        Ok(indices)
    }

    /// A list of `count`, or one value that stands for them all.
    pub fn each(self, count: usize) -> Result<Vec<Field<'a>>> {
        match self.items() {
            items if items.len() == count => Ok(items),
            _ if self.is_list() => Err(self.is_not(&format!("a list of {count}"))),
            _ => Ok(vec![self; count]),
        }
    }

    pub fn numbers(self, count: usize) -> Result<Vec<f64>> {
        self.each(count)?.into_iter().map(Field::number).collect()
    }

    pub fn numbers_or(self, path: &'a str, count: usize, usual: f64) -> Result<Vec<f64>> {
        self.get(path).map_or(Ok(vec![usual; count]), |field| field.numbers(count))
    }

    pub fn bounds(self) -> Result<Bounds> {
        let [low, high] = self.items()[..] else { return Err(self.is_not("[low, high]")) };
        let (low, high) = (low.limit()?, high.limit()?);
        self.require(low <= high, "has its high end first; swap the two")?;
        Ok(Bounds { low, high })
    }

    /// One pair for each of `count` values, or one for all.
    pub fn bounds_of_each(self, path: &'a str, count: usize) -> Result<Vec<Bounds>> {
        match self.get(path) {
            None => Ok(vec![Bounds::NONE; count]),
            Some(field) if field.items().iter().any(|item| item.is_list()) => {
                field.each(count)?.into_iter().map(Field::bounds).collect()
            }
            Some(field) => Ok(vec![field.bounds()?; count]),
        }
    }
}

/// Someone else's text, fit for one line of a message or a comment.
pub fn shown(text: &str) -> String {
    const MOST_SHOWN: usize = 100;
    text.chars().take(MOST_SHOWN).map(|c| if is_printable(c) { c } else { '?' }).collect()
}

pub fn is_printable(c: char) -> bool {
    c == ' ' || c.is_ascii_graphic() || c.is_alphanumeric()
}
