//! From the parser's events to a tree, within limits on its depth and on what aliases expand to.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow, bail, ensure};
use yaml_rust2::Yaml;
use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::{MAX_SIZE, Node, Value};

const MAX_DEPTH: usize = 32;
const SIZE_OF_A_VALUE: usize = 8;

/// The text's one document. An empty one is null.
pub fn parse(text: &str) -> Result<Node> {
    let mut reader =
        Reader { parser: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 };
    let Some(first) = reader.node(0)? else { return Ok(Node { line: 1, value: Value::Null }) };
    // What follows a mistake in the indentation shows only when the parser reads on.
    reader.node(0)?;
    if let Some(second) = reader.node(0)?.filter(|second| !second.is_null()) {
        bail!("line {}: a second document begins; remove the --- before it", second.line);
    }
    Ok(first)
}

struct Reader<'a> {
    parser: Parser<std::str::Chars<'a>>,
    /// Each with the size that it added.
    anchors: HashMap<usize, (Value, usize)>,
    size: usize,
}

impl Reader<'_> {
    /// `None` at the end of a list, a mapping or a document.
    fn node(&mut self, depth: usize) -> Result<Option<Node>> {
        ensure!(depth <= MAX_DEPTH, "it nests deeper than the limit of {MAX_DEPTH}");
        ensure!(self.size <= MAX_SIZE, "it expands to more than the limit of 1 MB");
        let size_before = self.size;
        self.size += SIZE_OF_A_VALUE;
        let (event, marker) = self.parser.next_token().map_err(|error| {
            anyhow!(
                "line {}: it is not YAML ({}); check the brackets, and indent with spaces",
                error.marker().line(),
                error.info()
            )
        })?;
        let line = marker.line();
        let (value, anchor) = match event {
            Event::StreamStart | Event::DocumentStart | Event::Nothing => return self.node(depth),
            Event::SequenceEnd | Event::MappingEnd | Event::DocumentEnd | Event::StreamEnd => {
                return Ok(None);
            }
            Event::Alias(anchor) => {
                let Some((value, size)) = self.anchors.get(&anchor) else {
                    bail!("line {line}: an alias refers to itself")
                };
                // An alias within an alias deepens the value without deepening this recursion.
                ensure!(
                    depth + depth_of(value) <= MAX_DEPTH,
                    "it nests deeper than the limit of {MAX_DEPTH}"
                );
                self.size += size;
                return Ok(Some(Node { line, value: value.clone() }));
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.size += text.len();
                let python_name =
                    tag.and_then(|tag| Some(tag.suffix.strip_prefix("python/name:")?.to_owned()));
                (python_name.map_or_else(|| scalar(text, style), Value::Text), anchor)
            }
            Event::SequenceStart(anchor, _) => (Value::List(self.items(depth)?), anchor),
            Event::MappingStart(anchor, _) => (Value::Map(self.entries(depth)?), anchor),
        };
        if anchor > 0 {
            let size = self.size - size_before;
            self.anchors.insert(anchor, (value.clone(), size));
            self.size += size;
        }
        Ok(Some(Node { line, value }))
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<(String, Node)>> {
        let (mut entries, mut merged) = (Vec::new(), Vec::new());
        let mut items = self.items(depth)?.into_iter();
        while let Some((key, Node { value, .. })) = items.next().zip(items.next()) {
            match (name_of(key.value), value) {
                (name, Value::Map(more)) if name == "<<" => merged.extend(more),
                (name, Value::List(maps)) if name == "<<" => {
                    merged.extend(maps.iter().filter_map(Node::as_map).flatten().cloned());
                }
                (name, value) => entries.push((name, Node { line: key.line, value })),
            }
        }
        if !merged.is_empty() {
            let mut taken: HashSet<String> = entries.iter().map(|(key, _)| key.clone()).collect();
            entries.extend(merged.into_iter().filter(|(key, _)| taken.insert(key.clone())));
        }
        Ok(entries)
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>> {
        std::iter::from_fn(|| self.node(depth + 1).transpose()).collect()
    }
}

/// No file that rldb reads has a use for a key that is a list or a mapping.
fn name_of(key: Value) -> String {
    match key {
        Value::Text(text) => text,
        Value::Null => "null".to_owned(),
        Value::Bool(flag) => flag.to_string(),
        Value::Integer(integer) => integer.to_string(),
        Value::Real(real) => real.to_string(),
        Value::List(_) | Value::Map(_) => "?".to_owned(),
    }
}

fn depth_of(value: &Value) -> usize {
    let deepest = match value {
        Value::List(items) => items.iter().map(|item| depth_of(&item.value)).max(),
        Value::Map(entries) => entries.iter().map(|(_, node)| depth_of(&node.value)).max(),
        _ => None,
    };
    deepest.map_or(0, |depth| depth + 1)
}

fn scalar(text: String, style: TScalarStyle) -> Value {
    match Yaml::from_str(&text) {
        _ if style != TScalarStyle::Plain => Value::Text(text),
        Yaml::Null => Value::Null,
        Yaml::Boolean(flag) => Value::Bool(flag),
        Yaml::Integer(integer) => Value::Integer(integer),
        real @ Yaml::Real(_) => real.as_f64().map_or(Value::Text(text), Value::Real),
        // PyYAML follows YAML 1.1, which has more such words.
        _ => match &*text {
            "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Value::Bool(true),
            "no" | "No" | "NO" | "off" | "Off" | "OFF" => Value::Bool(false),
            "Null" | "NULL" => Value::Null,
            _ => Value::Text(text),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_and_flags_read_as_in_pyyaml() {
        let read = parse("a: &a {normalize: no, n: 1, s: 'on'}\nn: 2\n<<: *a\n").unwrap();
        assert_eq!(
            ["normalize", "n", "s"].map(|key| read.get(key).unwrap().value.clone()),
            [Value::Bool(false), Value::Integer(2), Value::Text("on".to_owned())]
        );
    }

    #[test]
    fn a_value_has_the_line_of_its_key_and_an_item_its_own() {
        let read = parse("# A comment.\r\nlist:\r\n- a\r\n- b\r\n").unwrap();
        let list = read.get("list").unwrap();
        assert_eq!((list.line, list.as_list().unwrap()[1].line), (2, 4));
    }

    #[test]
    fn nothing_after_the_first_document_is_lost_unseen() {
        assert!(parse("a: 1\n---\n").is_ok());
        for text in ["a: 1\n---\nb: 2\n", "  a: 1\nb: 2\n"] {
            assert!(parse(text).unwrap_err().to_string().starts_with("line "), "{text}");
        }
    }

    #[test]
    fn aliases_and_nesting_stop_at_their_limits() {
        let doubling: String =
            (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
        for text in [format!("a0: &a0 x\n{doubling}"), "- ".repeat(10_000) + "x"] {
            assert!(parse(&text).unwrap_err().to_string().contains("limit"));
        }
    }
}
