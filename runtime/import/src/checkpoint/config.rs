//! The YAML of a training run.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rldb_record::ErrorCode;
use rldb_yaml::{Node, Value};

pub struct Config {
    pub path: PathBuf,
    root: Node,
}

/// One value of the file, which may be missing, with the way to it for messages.
#[derive(Clone)]
pub struct Section<'a> {
    file: &'a Path,
    key: String,
    node: Option<&'a Node>,
}

impl Config {
    /// The file that is `given`, or else the first of `places` that there is.
    pub fn find(
        checkpoint: &Path,
        places: &[&str],
        given: Option<&Path>,
    ) -> Result<Option<Config>> {
        // A link such as `latest.pt` leads into its run. In a hub's cache it leads out of it.
        let paths = [checkpoint.canonicalize(), std::path::absolute(checkpoint)];
        let mut candidates = Vec::new();
        for folder in paths.iter().flatten().filter_map(|path| path.parent()) {
            candidates.extend(places.iter().filter_map(|place| match place.split_once("/../") {
                Some((name, rest)) => {
                    Some(folder.parent().filter(|_| folder.ends_with(name))?.join(rest))
                }
                None => Some(folder.join(place)),
            }));
        }
        let found = || candidates.into_iter().find(|path| path.is_file());
        let Some(path) = given.map(PathBuf::from).or_else(found) else { return Ok(None) };
        match rldb_yaml::read_text(&path).and_then(|text| rldb_yaml::parse(&text)) {
            Ok(root) => Ok(Some(Config { path, root })),
            Err(error) => bail!(ErrorCode::RunConfig.with(format!(
                "its run's YAML, {}, cannot be read: {error:#}; name the file that the run saved",
                path.display()
            ))),
        }
    }

    pub fn root(&self) -> Section<'_> {
        Section { file: &self.path, key: String::new(), node: Some(&self.root) }
    }
}

impl<'a> Section<'a> {
    fn part(&self, key: impl Display, node: Option<&'a Node>) -> Section<'a> {
        let dot = if self.key.is_empty() { "" } else { "." };
        Section { file: self.file, key: format!("{}{dot}{key}", self.key), node }
    }

    /// By a key, or several with dots between.
    pub fn at(&self, keys: &str) -> Section<'a> {
        self.part(keys, self.node.and_then(|node| keys.split('.').try_fold(node, Node::get)))
    }

    /// Even as `null`.
    pub fn is_written(&self) -> bool {
        self.node.is_some()
    }

    /// Isaac Lab writes `{}` for a field that was never set, and rl_games has `None` as text.
    fn value(&self) -> Option<&'a Value> {
        self.node.map(|node| &node.value).filter(|value| match value {
            Value::Null => false,
            Value::Map(entries) => !entries.is_empty(),
            Value::Text(text) => text != "None",
            _ => true,
        })
    }

    /// Written as `{}`, which to Python is not `None`.
    pub fn is_empty_map(&self) -> bool {
        self.node.and_then(Node::as_map).is_some_and(<[_]>::is_empty)
    }

    pub fn is_set(&self) -> bool {
        self.value().is_some()
    }

    /// This, or `other` where only that is set.
    pub fn or(self, other: Section<'a>) -> Section<'a> {
        if !self.is_set() && other.is_set() { other } else { self }
    }

    /// `problem` completes a sentence about the value.
    pub fn error(&self, problem: &str) -> rldb_record::Error {
        let line = self.node.map(|node| format!(", line {}", node.line)).unwrap_or_default();
        let (file, key) = (self.file.display(), self.key.escape_debug());
        ErrorCode::RunConfig.with(format!("in {file}{line}, `{key}` {problem}"))
    }

    pub fn mismatch(&self, problem: &str) -> rldb_record::Error {
        self.error(&format!("{problem}; name the YAML that this checkpoint's own run saved"))
    }

    pub fn unsupported(&self, problem: &str) -> rldb_record::Error {
        ErrorCode::Other.with(self.error(&format!("{problem}; {}", super::AS_MODULE)).message)
    }

    pub fn required(self) -> Result<Section<'a>> {
        ensure!(self.is_set(), self.mismatch("is missing"));
        Ok(self)
    }

    pub fn as_text(&self) -> Option<&'a str> {
        self.node?.as_text()
    }

    /// With `None` as it is written, since that also names an activation.
    pub fn text(&self) -> Result<Option<&'a str>> {
        ensure!(self.as_text().is_some() || !self.is_set(), self.mismatch("is not a name"));
        Ok(self.as_text())
    }

    pub fn flag(&self) -> Result<Option<bool>> {
        match self.value() {
            None => Ok(None),
            Some(&Value::Bool(flag)) => Ok(Some(flag)),
            Some(&Value::Integer(flag @ (0 | 1))) => Ok(Some(flag == 1)),
            _ => bail!(self.mismatch("is neither true nor false")),
        }
    }

    pub fn is_true(&self) -> Result<bool> {
        Ok(self.flag()? == Some(true))
    }

    pub fn number(&self) -> Result<Option<f64>> {
        let number = match self.value() {
            None => return Ok(None),
            // To PyYAML, 1e-8 is text.
            Some(Value::Text(text)) => text.parse().ok(),
            Some(_) => self.node.and_then(Node::as_number),
        };
        ensure!(number.is_some_and(|it| !it.is_nan()), self.mismatch("is not a number"));
        Ok(number)
    }

    /// The size of a clip, unless it is absent or infinite.
    pub fn limit(&self) -> Result<Option<f64>> {
        let limit = self.number()?;
        ensure!(limit.is_none_or(|limit| limit > 0.0), self.mismatch("is not above zero"));
        Ok(limit.filter(|&limit| (limit as f32).is_finite()))
    }

    /// The items of a list. Any other value that is set is a list of itself.
    pub fn items(&self) -> Vec<Section<'a>> {
        let Some(items) = self.node.and_then(Node::as_list) else {
            return Vec::from_iter(self.is_set().then(|| self.clone()));
        };
        items.iter().enumerate().map(|(at, item)| self.part(at, Some(item))).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.node.and_then(Node::as_map).into_iter().flatten().map(|(key, _)| key.as_str())
    }

    /// Which of `known` the value names, whatever its case, if it is set. Another class could
    /// compute anything from the same weights. The name may come after a module of `package`.
    pub fn class(&self, package: &str, known: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(written) = self.text()?.filter(|_| self.is_set()) else { return Ok(None) };
        let name = match written.strip_prefix(package).and_then(|rest| rest.strip_prefix('.')) {
            Some(rest) => rest.rsplit(['.', ':']).next().unwrap_or(rest),
            None => written,
        };
        match known.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(class) => Ok(Some(class)),
            None => bail!(self.unsupported(&format!(
                "is {written:?}, which is not one that rldb knows ({})",
                known.join(", ")
            ))),
        }
    }

    /// Where it is set, it must say whether the weights have `what`.
    pub fn check_presence(&self, is_there: bool, what: &str) -> Result<()> {
        let (value, have) = if is_there { ("false", "have") } else { ("true", "lack") };
        ensure!(
            self.flag()?.is_none_or(|flag| flag == is_there),
            self.mismatch(&format!("is {value}, but the weights {have} {what}"))
        );
        Ok(())
    }

    /// Where it is set, it must be the number, or the list of numbers, that the weights show.
    /// rsl_rl writes -1 for the size of the layers' `input`.
    pub fn check_sizes(&self, sizes: &[usize], input: usize) -> Result<()> {
        let items = self.items();
        let mut fits = items.len() == sizes.len();
        for (item, &size) in items.iter().zip(sizes) {
            let stated = item.number()?;
            fits &= stated == Some(size as f64) || (stated == Some(-1.0) && size == input);
        }
        ensure!(
            fits || !self.is_set(),
            self.mismatch(&format!("does not fit the weights, which show {sizes:?}"))
        );
        Ok(())
    }
}
