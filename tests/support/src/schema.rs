//! `docs/records.schema.json`, as a validator that knows nothing of the types applies it.

use std::sync::LazyLock;

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::Value;

pub static RECORD_SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../docs/records.schema.json")).unwrap()
});

static COMPILED: LazyLock<(Schemas, SchemaIndex)> = LazyLock::new(|| {
    let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
    compiler.add_resource("urn:rldb:record", RECORD_SCHEMA.clone()).unwrap();
    let root = compiler.compile("urn:rldb:record", &mut schemas).unwrap();
    (schemas, root)
});

/// The error names each place where the record breaks the schema.
pub fn validate(record: &Value) -> Result<(), String> {
    let (schemas, root) = &*COMPILED;
    schemas.validate(record, *root).map_err(|error| format!("{error:#}"))
}
