//! `docs/records.schema.json` and `docs/records.md` against the types.

use std::fs;

use rldb_record::json_schema;
use serde_json::Value;

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs");

/// Each field of the record itself and of its parts, with its name.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let owners = schema["$defs"].as_object().unwrap().values().chain([schema]);
    owners.filter_map(|owner| owner["properties"].as_object()).flatten()
}

#[test]
fn the_published_schema_is_that_of_the_types() {
    let path = format!("{DOCS}/records.schema.json");
    if std::env::var_os("RLDB_WRITE_SCHEMA").is_some() {
        // This type writes the keywords in their usual order.
        let schema = schemars::Schema::try_from(json_schema()).unwrap();
        fs::write(&path, serde_json::to_string_pretty(&schema).unwrap() + "\n").unwrap();
    }
    let published = serde_json::from_slice(&fs::read(path).unwrap_or_default()).ok();
    assert!(
        published == Some(json_schema()),
        "docs/records.schema.json is stale; run `RLDB_WRITE_SCHEMA=1 cargo test -p rldb-record`"
    );
}

#[test]
fn every_field_has_a_description() {
    let schema = json_schema();
    let bare = fields(&schema).filter(|(_, field)| !field["description"].is_string());
    let bare: Vec<_> = bare.map(|(name, _)| name).collect();
    assert!(bare.is_empty(), "give these fields a doc comment: {bare:?}");
}

#[test]
fn the_manual_names_every_kind_and_field() {
    let page = |name| fs::read_to_string(format!("{DOCS}/{name}.md")).unwrap();
    let manual = page("records") + &page("quantize");
    let quoted = manual.split('`').flat_map(|part| part.rsplit('.').next());
    let quoted: Vec<&str> = quoted.collect();

    let schema = json_schema();
    let branches = schema["allOf"].as_array().unwrap().iter();
    let kinds = branches.map(|kind| kind["if"]["properties"]["kind"]["const"].as_str().unwrap());
    let names = fields(&schema).map(|(name, _)| name.as_str()).chain(kinds);
    let missing: Vec<_> = names.filter(|name| !quoted.contains(name)).collect();
    assert!(missing.is_empty(), "add these to docs/records.md: {missing:?}");
}

#[test]
fn the_manual_names_every_code() {
    let manual = fs::read_to_string(format!("{DOCS}/records.md")).unwrap();
    let lines = include_str!("../src/codes.rs").lines();
    let variants = lines.filter_map(|line| line.strip_prefix("    ")?.strip_suffix(','));
    let codes = Vec::from_iter(variants.filter(|name| name.chars().all(char::is_alphabetic)));
    let plain = manual.replace('_', "");
    let is_named = |code: &&&str| plain.contains(&format!("`{}`", code.to_lowercase()));
    let missing = Vec::from_iter(codes.iter().filter(|code| !is_named(code)));
    assert!(codes.len() > 50 && missing.is_empty(), "add these to docs/records.md: {missing:?}");
}
