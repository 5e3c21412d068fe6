//! The zip's member `data`: JSON, with pickles in it for what JSON cannot hold.

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value};

use crate::archive::Budget;
use crate::pickle::{Object, Pickle};

pub struct Data(pub Map<String, Value>);

impl Data {
    pub fn parse(json: &[u8], budget: &Budget) -> Result<Data> {
        budget.spend_on_json(json)?;
        let data = serde_json::from_slice(&without_python_floats(json));
        data.map(Data)
            .map_err(|error| anyhow!("its member 'data' is damaged ({error}); save it again"))
    }

    pub fn timesteps(&self) -> Option<u64> {
        self.number("num_timesteps").map(|count| count as u64)
    }

    /// The chance of a random action, when a Q-learner's `predict` is not deterministic.
    pub fn exploration_rate(&self) -> Option<f64> {
        self.number("exploration_rate")
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        as_number(self.0.get(key)?)
    }

    /// A value that was not JSON. The printed copy beside it is cut short, so it is never used.
    pub fn unpickled<T>(
        &self,
        key: &str,
        read: impl FnOnce(Object<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(text) = self.0.get(key).and_then(|value| value[":serialized:"].as_str()) else {
            return Ok(None);
        };
        let bytes =
            STANDARD.decode(text).map_err(|_| anyhow!("its {key} is damaged; save it again"))?;
        read(Pickle::parse(&bytes).with_context(|| key.to_owned())?.root()).map(Some)
    }

    pub fn required<T>(&self, key: &str, read: impl FnOnce(Object<'_>) -> Result<T>) -> Result<T> {
        self.unpickled(key, read)?
            .with_context(|| format!("its data has no {key}; save it again without excluding that"))
    }

    pub fn names_class(&self, key: &str, part: &str) -> bool {
        let read =
            |class: Object<'_>| Ok(class.global().is_some_and(|(_, name)| name.contains(part)));
        matches!(self.unpickled(key, read), Ok(Some(true)))
    }
}

pub fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}

/// Python writes `NaN` and `Infinity`, which are not JSON. No setting that matters here is either.
fn without_python_floats(json: &[u8]) -> Vec<u8> {
    let (mut plain, mut rest, mut in_string) = (Vec::with_capacity(json.len()), json, false);
    while let Some(&byte) = rest.first() {
        let words: &[&[u8]] = if in_string { &[] } else { &[b"NaN", b"Infinity", b"-Infinity"] };
        if let Some(after) = words.iter().find_map(|word| rest.strip_prefix(*word)) {
            plain.extend(b"null");
            rest = after;
            continue;
        }
        in_string ^= byte == b'"';
        let (taken, after) = rest.split_at(if byte == b'\\' { rest.len().min(2) } else { 1 });
        plain.extend(taken);
        rest = after;
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pythons_floats_become_null_outside_strings() {
        let plain = without_python_floats(br#"{"a\"NaN": -Infinity, "b": [NaN, "Infinity"]}"#);
        assert_eq!(plain, br#"{"a\"NaN": null, "b": [null, "Infinity"]}"#);
    }
}
