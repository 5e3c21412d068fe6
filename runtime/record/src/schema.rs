//! The records' JSON Schema: what the programs write, and what later versions may add to it.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use crate::{Record, SCHEMA};

/// A name carries its unit. The first ending that fits counts.
const UNITS: [(&str, &str); 16] = [
    ("_m_per_s", "metres a second"),
    ("_rad_per_s", "radians a second"),
    ("bytes_per_s", "bytes a second"),
    ("steps_per_s", "steps a second"),
    ("frames_per_s", "frames a second"),
    ("_fps", "actions a second"),
    ("_ms", "milliseconds"),
    ("_s", "seconds"),
    ("_hz", "hertz"),
    ("_mhz", "megahertz"),
    ("_bytes", "bytes"),
    ("_mb", "units of 2^20 bytes"),
    ("_gb", "units of 2^30 bytes"),
    ("_w", "watts"),
    ("_mj", "millijoules"),
    ("_c", "degrees Celsius"),
];

/// The schema of one record, in the 2020-12 dialect.
pub fn json_schema() -> Value {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let generator = settings.with_transform(RecursiveTransform(tidy)).into_generator();
    let mut schema = generator.into_root_schema_for::<Record>().to_value();

    // A choice of one would refuse the kinds of later versions.
    let kinds = schema.as_object_mut().and_then(|schema| schema.remove("oneOf"));
    let branch = |kind: &Value| {
        json!({
            "if": { "properties": kind["properties"], "required": ["kind"] },
            "then": { "$ref": kind["$ref"] },
        })
    };
    schema["allOf"] = kinds.iter().filter_map(Value::as_array).flatten().map(branch).collect();
    schema["properties"]["kind"] = json!({
        "type": "string",
        "description": "Decides the other fields. Later versions add kinds: skip those that you do not know.",
    });
    schema["properties"]["schema"] = json!({
        "const": SCHEMA,
        "description": schema["properties"]["schema"]["description"],
    });
    // A server's `listening` and the errors of `deploy.sh` have nothing else in common with the rest.
    schema["required"] = json!(["schema", "kind"]);
    schema["title"] = json!("An rldb record");
    schema
}

fn tidy(schema: &mut Schema) {
    // A missing figure is not zero, and strict validators refuse formats such as `uint64`.
    schema.remove("default");
    schema.remove("format");
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace("\n\n", " ").replace('\n', " ");
    }
    let fields = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, field) in fields.into_iter().flatten() {
        forbid_null(field);
        let unit = UNITS.iter().find(|(ending, _)| name.ends_with(ending));
        if let (Some((_, unit)), Some(text)) = (unit, field["description"].as_str()) {
            field["description"] = json!(format!("{text} In {unit}."));
        }
    }
}

/// An optional field is left out, and never `null`.
fn forbid_null(field: &mut Value) {
    let Some(field) = field.as_object_mut() else { return };
    if let Some(Value::Array(types)) = field.get("type") {
        field["type"] = types[0].clone();
    }
    if let Some(choices) = field.remove("anyOf") {
        field.insert("$ref".to_owned(), choices[0]["$ref"].clone());
    }
}
