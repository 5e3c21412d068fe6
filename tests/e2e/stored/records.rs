//! The stored records, against the schema, the types and the programs that read them.

use rldb_record::{Body, Record};
use rldb_tests::schema::{RECORD_SCHEMA, validate};
use rldb_tests::{files_under, in_repository};
use serde_json::{Value, json};

use super::{assert_near, kept_from};

/// Those of every release, with the zoo's results and the engines' labels.
fn stored() -> Vec<Value> {
    let folder = in_repository("tests/stored");
    let files = [".jsonl", ".json"].map(|suffix| files_under(&folder, suffix)).concat();
    let text: String = files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn first_of(kind: &str) -> Value {
    let found = stored().into_iter().find(|record| record["kind"] == kind);
    found.unwrap_or_else(|| panic!("add a record of kind {kind} to a new folder of tests/stored"))
}

/// A later version may add fields, so `again` may have more.
fn assert_kept(original: &Value, again: &Value, place: &str) {
    match (original, again) {
        (Value::Object(fields), _) => {
            assert!(again.is_object(), "{place} is lost");
            for (name, field) in fields {
                assert_kept(field, &again[name], &format!("{place}/{name}"));
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).for_each(|(item, other)| assert_kept(item, other, place));
        }
        // serde_json's parser may miss a float by its last bit.
        (Value::Number(number), Value::Number(_)) if number.is_f64() => {
            let number = number.as_f64().unwrap();
            assert_near(again, number, number.abs() * 4.0 * f64::EPSILON);
        }
        _ => assert_eq!(original, again, "{place}"),
    }
}

#[test]
fn every_kind_of_record_has_a_sample() {
    let branches = RECORD_SCHEMA["allOf"].as_array().unwrap();
    assert!(branches.len() >= 15);
    for branch in branches {
        first_of(branch["if"]["properties"]["kind"]["const"].as_str().unwrap());
    }
}

#[test]
fn each_fits_the_schema_and_loses_nothing_when_read_and_written_again() {
    for original in stored() {
        validate(&original).unwrap();
        let record: Record = serde_json::from_value(original.clone()).unwrap();
        let again = serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
        assert_kept(&original, &again, original["kind"].as_str().unwrap());
    }
}

#[test]
fn a_later_versions_fields_and_kinds_are_allowed() {
    let mut benchmark = first_of("benchmark");
    let known: Record = serde_json::from_value(benchmark.clone()).unwrap();
    (benchmark["later"], benchmark["latency"]["later_ms"]) = (json!([1]), json!(2.0));
    let later = json!({"schema": 1, "kind": "later", "latency": "its own"});
    for (record, body) in [(benchmark, known.body), (later, Body::Unknown)] {
        validate(&record).unwrap();
        assert_eq!(serde_json::from_value::<Record>(record).unwrap().body, body);
    }
}

#[test]
fn the_schema_refuses_a_wrong_type_and_a_missing_field() {
    for (kind, owner, field, wrong) in [
        ("benchmark", "/latency", "p99_ms", Some(json!("0.4"))),
        ("benchmark", "/latency", "p99_ms", None),
        ("benchmark", "", "batch_size", Some(json!(-1))),
        ("benchmark", "", "peak_rss_mb", Some(Value::Null)),
        ("comparison", "", "verdict", Some(json!("good"))),
        ("evaluation", "", "mean_reward", None),
        ("evaluation", "/model", "path", None),
        ("sample", "", "board_power_w", Some(json!([10.0]))),
        ("error", "", "message", None),
        ("listening", "", "kind", None),
        ("listening", "", "schema", Some(json!(2))),
    ] {
        let mut record = first_of(kind);
        let fields = record.pointer_mut(owner).unwrap().as_object_mut().unwrap();
        fields.remove(field).unwrap();
        fields.extend(wrong.map(|wrong| (field.to_owned(), wrong)));
        let error = validate(&record).expect_err(field);
        assert!(error.contains(field), "{error}");
    }
}

#[test]
fn a_report_shows_the_figures_of_every_kind() {
    let run = kept_from("0.1").run("rldb-report records.jsonl --format markdown").exits(0);
    run.prints(&[
        "Example CPU",
        "4,482 parameters",
        "-1.9999932",
        "4.4e-6",
        "341 ns",
        "0 of 80",
        "150 mJ",
        "-142.98",
        "12.00",
        "200 observations",
        "-8.06 to 2.72",
        "weights on native",
        "VDD_IN rail",
        "7.97 ms",
        "onnxruntime 1.32.0",
        "grpc://127.0.0.1:40975",
        "missing.onnx: No such file",
    ]);
}

#[test]
fn they_are_a_baseline_for_new_results() {
    let sandbox = kept_from("0.1");
    let line = "rldb evaluate plain.onnx --env Pendulum-v1 --n-episodes 5 \
                | rldb-report check --baseline records.jsonl --allow-missing -";
    sandbox.run(line).exits(0).prints(&["-142.98  -142.98", "5 paired seeds"]);
}

#[test]
fn the_latencies_of_a_histogram_and_of_a_control_loop_are_replayed() {
    let line =
        "rldb evaluate plain.onnx --env Pendulum-v1 --n-episodes 1 --latency-from records.jsonl";
    let records = kept_from("0.1").run(line).exits(0).records("evaluation");
    assert_near(&records[0]["delay"]["latency_p50_ms"], 0.000341, 1e-9);
    // The loop's median, and its median lateness.
    assert_near(&records[1]["delay"]["latency_p50_ms"], 0.0103 + 0.0807, 1e-4);
    assert_eq!(records[1]["delay"]["measured_on"], "native, Fake Jetson 234");
}
