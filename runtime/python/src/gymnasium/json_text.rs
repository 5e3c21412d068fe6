//! A JSON object in a format that does not describe itself, where it has to travel as text.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

pub fn serialize<S: Serializer>(object: &Map<String, Value>, to: S) -> Result<S::Ok, S::Error> {
    match to.is_human_readable() {
        true => object.serialize(to),
        false => Value::Object(object.clone()).to_string().serialize(to),
    }
}

pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Map<String, Value>, D::Error> {
    match serde_json::from_str(&String::deserialize(from)?) {
        Ok(Value::Object(object)) => Ok(object),
        _ => Err(de::Error::custom("not a JSON object")),
    }
}
