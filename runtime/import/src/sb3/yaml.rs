//! The RL Zoo's YAML files, as plain data. A Python tag is kept as text, and never acted on.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};
use yaml_rust2::Yaml;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

const MAX_DEPTH: usize = 32;
/// Counted in bytes of text, and once more for an anchor and for each use of it.
const MAX_SIZE: usize = 1 << 20;
const SIZE_OF_A_VALUE: usize = 8;

pub fn read_text(path: &Path) -> Result<String> {
    ensure!(path.metadata()?.len() <= MAX_SIZE as u64, "it is over the limit of 1 MB");
    let text = io::read_to_string(rldb_console::text(File::open(path)?.take(MAX_SIZE as u64)))?;
    // The parser would take a zero for the end of the file.
    ensure!(!text.contains('\0'), "it is damaged, or UTF-16 without a byte order mark");
    Ok(text)
}

/// A mapping, or an `OrderedDict` as PyYAML writes it: a list that holds a list of pairs.
pub fn settings(text: &str) -> Result<Map<String, Value>> {
    let parser = Parser::new_from_str(text);
    let mut reader = Reader { parser, anchors: HashMap::new(), size: 0 };
    let pair = |pair: &Value| Some((pair[0].as_str()?.to_owned(), pair.get(1)?.clone()));
    match reader.value(0)? {
        None | Some(Value::Null) => Some(Map::new()),
        Some(Value::Object(settings)) => Some(settings),
        Some(other) => other[0].as_array().and_then(|pairs| pairs.iter().map(pair).collect()),
    }
    .context("it holds no settings")
}

struct Reader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// Each with the size that it added.
    anchors: HashMap<usize, (Value, usize)>,
    size: usize,
}

impl Reader<'_> {
    /// `None` at the end of a list, a mapping or the file.
    fn value(&mut self, depth: usize) -> Result<Option<Value>> {
        ensure!(depth <= MAX_DEPTH, "it nests deeper than the limit of {MAX_DEPTH}");
        ensure!(self.size <= MAX_SIZE, "it expands to more than the limit of 1 MB");
        let size_before = self.size;
        self.size += SIZE_OF_A_VALUE;
        let (value, anchor) = match self.parser.next_token()?.0 {
            Event::StreamStart | Event::DocumentStart | Event::Nothing => return self.value(depth),
            Event::SequenceEnd | Event::MappingEnd | Event::DocumentEnd | Event::StreamEnd => {
                return Ok(None);
            }
            Event::Alias(anchor) => {
                // An alias within an alias deepens the value without deepening this recursion.
                let Some((value, size)) = self.anchors.get(&anchor) else {
                    bail!("an alias refers to itself")
                };
                ensure!(
                    depth + depth_of(value) <= MAX_DEPTH,
                    "it nests deeper than the limit of {MAX_DEPTH}"
                );
                self.size += size;
                return Ok(Some(value.clone()));
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.size += text.len();
                let python_name =
                    tag.and_then(|tag| Some(tag.suffix.strip_prefix("python/name:")?.into()));
                (python_name.unwrap_or_else(|| scalar(text, style)), anchor)
            }
            Event::SequenceStart(anchor, _) => (self.items(depth)?.into(), anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth)?.into(), anchor),
        };
        if anchor > 0 {
            let size = self.size - size_before;
            self.anchors.insert(anchor, (Value::clone(&value), size));
            self.size += size;
        }
        Ok(Some(value))
    }

    fn mapping(&mut self, depth: usize) -> Result<Map<String, Value>> {
        let mut mapping = Map::new();
        let mut items = self.items(depth)?.into_iter();
        while let Some((key, value)) = items.next().zip(items.next()) {
            let key = key.as_str().map_or_else(|| key.to_string(), String::from);
            // The text of a mapping that is a key doubles in length at each level.
            self.size += key.len();
            if key != "<<" {
                mapping.insert(key, value);
                continue;
            }
            let merged = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
            for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
                if !mapping.contains_key(key) {
                    mapping.insert(key.clone(), value.clone());
                }
            }
        }
        Ok(mapping)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Value>> {
        std::iter::from_fn(|| self.value(depth + 1).transpose()).collect()
    }
}

fn depth_of(value: &Value) -> usize {
    let children = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(Map::values));
    children.map(|child| 1 + depth_of(child)).max().unwrap_or(0)
}

fn scalar(text: String, style: TScalarStyle) -> Value {
    match Yaml::from_str(&text) {
        _ if style != TScalarStyle::Plain => text.into(),
        Yaml::Null => Value::Null,
        Yaml::Boolean(flag) => flag.into(),
        Yaml::Integer(int) => int.into(),
        real @ Yaml::Real(_) => real.as_f64().into(),
        // PyYAML follows YAML 1.1, which has more such words.
        _ => match &*text {
            "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
            "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
            "Null" | "NULL" => Value::Null,
            _ => text.into(),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_ordered_dict_reads_as_a_mapping_does() {
        let ordered = "!!python/object/apply:collections.OrderedDict
- - - normalize
    - true
  - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.ReLU ''\n";
        let expected =
            json!({"normalize": true, "policy_kwargs": {"activation_fn": "torch.nn.ReLU"}});
        assert_eq!(Value::from(settings(ordered).unwrap()), expected);
        assert_eq!(Value::from(settings(&format!("{expected}\r\n")).unwrap()), expected);
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        let text = "\u{feff}normalize: true";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read_text(file.path()).unwrap(), "normalize: true");
        }
    }

    #[test]
    fn merges_and_flags_read_as_in_pyyaml() {
        let read = settings("a: &a {normalize: no, n: 1, s: 'on'}\nn: 2\n<<: *a\n").unwrap();
        assert_eq!(
            [&read["normalize"], &read["n"], &read["s"]],
            [&json!(false), &json!(2), &json!("on")]
        );
    }

    #[test]
    fn aliases_and_nesting_stop_at_their_limits() {
        let doubling: String =
            (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        let keys_in_keys = format!("{}'\"'{}", "{? ".repeat(31), ": 1}".repeat(31));
        for text in [format!("a0: &a0 x\n{doubling}"), "- ".repeat(10_000) + "x", keys_in_keys] {
            assert!(settings(&text).unwrap_err().to_string().contains("limit"));
        }
    }
}
