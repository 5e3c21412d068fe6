//! A bundle's YAML and its initial values are taken or refused, whatever they hold.

use std::path::Path;

use rldb_fuzz::Target;
use rldb_onnx::signature::{Overrides, Signature};

use super::{FORMAT, safetensors};
use crate::Options;
use crate::fuzz::fixture;

const YAML: &str = "leapp/two_stage_feedback.yaml";

#[test]
fn a_bundles_yaml() {
    #[rustfmt::skip]
    let words: &[&[u8]] = &[
        b"[]", b"{}", b"null", b"-1", b"0", b"99999999999", b"bool", b"int64", b"jit", b"kp", b"../",
        b"policy", b"estimator", b"policy/raw_action", b"policy/joint_targets", b"features", b", ",
        b"estimator/last_action", b"joint_pos", b"started_in", b"policy.onnx", b"\n", b"  ", b"#",
    ];
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(YAML);
    // Without its checksums more mutations reach the graph, and no time goes into hashing.
    let text = String::from_utf8(fixture(YAML)).unwrap();
    let lines: Vec<&str> = text.lines().filter(|line| !line.contains("sum: ")).collect();
    Target::new("LEAPP YAML").tokens(words).usual_runs(500).bytes(&[lines.join("\n")], |bytes| {
        let imported = FORMAT.import(&path, bytes, &Options::default());
        imported.is_ok_and(|it| Signature::of(&it.model, &Overrides::default()).is_ok())
    });
}

#[test]
fn initial_values() {
    let words: &[&[u8]] = &[b"BOOL", b"F64", b"BF16", b"[]", b"0", b"-1", b"18446744073709551615"];
    let seed = fixture("leapp/two_stage_feedback_initial_values.safetensors");
    Target::new("safetensors")
        .tokens(words)
        .bytes(&[seed], |bytes| safetensors::read(bytes).is_ok());
}
