//! The RL Zoo's YAML files, as the JSON values that an agent's own settings come in.

use anyhow::{Context, Result};
use rldb_yaml::{Node, Value as Yaml};
use serde_json::{Map, Value};

/// A mapping, or an `OrderedDict` as PyYAML writes it: a list that holds a list of pairs.
pub fn settings(text: &str) -> Result<Map<String, Value>> {
    let pair = |pair: &Value| Some((pair[0].as_str()?.to_owned(), pair.get(1)?.clone()));
    match as_json(rldb_yaml::parse(text)?) {
        Value::Null => Some(Map::new()),
        Value::Object(settings) => Some(settings),
        other => other[0].as_array().and_then(|pairs| {
            let mut settings = Map::new();
            settings.extend(pairs.iter().map(pair).collect::<Option<Vec<_>>>()?);
            Some(settings)
        }),
    }
    .context("it holds no settings")
}

fn as_json(node: Node) -> Value {
    match node.value {
        Yaml::Null => Value::Null,
        Yaml::Bool(flag) => flag.into(),
        Yaml::Integer(integer) => integer.into(),
        Yaml::Real(real) => real.into(),
        Yaml::Text(text) => text.into(),
        Yaml::List(items) => Value::Array(items.into_iter().map(as_json).collect()),
        Yaml::Map(entries) => {
            let mut map = Map::new();
            for (key, node) in entries {
                map.insert(key, as_json(node));
            }
            Value::Object(map)
        }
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
}
