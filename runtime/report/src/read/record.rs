//! A record from its JSON.

use rldb_record::{Body, Record, SCHEMA};
use serde_json::{Value, json};

use crate::statistics::{mean, standard_deviation};

pub fn from_json(mut value: Value) -> Result<Record, String> {
    if let Some(schema) = value["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        return Err(format!("has schema {schema}; use a newer rldb-report"));
    }
    let wrong = |error| format!("is not an rldb record ({error}); mend or delete it");
    // The samples are most of a file, and serde would copy them twice to find the record's kind.
    let is_benchmark = value["kind"] == "benchmark";
    let samples = value.pointer_mut("/latency/latencies_ms").filter(|_| is_benchmark);
    let samples = samples.map(Value::take).unwrap_or_default();
    let mut record: Record = serde_json::from_value(completed(value)?).map_err(wrong)?;
    if let Body::Benchmark(benchmark) = &mut record.body {
        benchmark.latency.latencies_ms = serde_json::from_value(samples).map_err(wrong)?;
        benchmark.non_finite_runs =
            benchmark.non_finite_runs.or_else(|| warned_of(&record.warnings));
    }
    Ok(record)
}

/// A record from before `non_finite_runs` tells of them only in a warning.
fn warned_of(warnings: &[String]) -> Option<u64> {
    let warning = warnings.iter().find(|text| text.contains("NaN or infinite actions"))?;
    Some(warning.split(' ').next()?.parse().unwrap_or(1))
}

/// A figure that a record leaves out would be read as zero. It is worked out, or the record refused.
fn completed(mut record: Value) -> Result<Value, String> {
    let (owner, needed): (_, &[&str]) = match record["kind"].as_str() {
        Some("evaluation") => {
            sum_up_returns(&mut record);
            (&record, &["mean_reward", "std_reward"])
        }
        Some("episode") => (&record, &["reward"]),
        Some("comparison" | "candidate") if record["reward"].is_object() => (
            &record["reward"],
            &["reference_mean", "candidate_mean", "mean_difference", "interval"],
        ),
        _ => return Ok(record),
    };
    match needed.iter().find(|&&field| owner[field].is_null()) {
        Some(field) => Err(format!("has no `{field}`; mend or delete it")),
        None => Ok(record),
    }
}

fn sum_up_returns(evaluation: &mut Value) {
    let returns = evaluation["returns"].as_array().into_iter().flatten();
    let returns: Vec<f64> = returns.filter_map(Value::as_f64).collect();
    let figures = [
        ("mean_reward", json!(mean(&returns))),
        ("std_reward", json!(standard_deviation(&returns))),
        ("eval_episodes", json!(returns.len())),
    ];
    for (field, figure) in figures {
        if !returns.is_empty() && evaluation[field].is_null() {
            evaluation[field] = figure;
        }
    }
}
