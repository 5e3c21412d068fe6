//! Turns one JSON object into a record.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Benchmark, Body, Record, SCHEMA};

/// The kinds of record that a program reads: [`Body`] for all of them, or an enum of its own that
/// is tagged in the same way and has only those that it wants.
pub trait Kinds: DeserializeOwned {
    fn as_benchmark(&mut self) -> Option<&mut Benchmark>;
}

impl Kinds for Body {
    fn as_benchmark(&mut self) -> Option<&mut Benchmark> {
        if let Body::Benchmark(benchmark) = self { Some(benchmark) } else { None }
    }
}

/// An error is the rest of a sentence that begins with the record's line.
pub fn record<B: Kinds>(mut json: Value) -> Result<Record<B>, String> {
    // A later schema may not fit today's types, so its number is looked at first.
    if let Some(schema) = json["schema"].as_u64().filter(|&schema| schema > SCHEMA.into()) {
        return Err(format!("has schema {schema}; use a newer rldb"));
    }
    if json["kind"] == "evaluation" {
        summarize_returns(&mut json);
    }
    if let Some(field) = missing_figure(&json) {
        return Err(format!("has no `{field}`; mend or delete it"));
    }
    // The samples are most of a file, and serde would copy them twice to find the record's kind.
    let is_benchmark = json["kind"] == "benchmark";
    let samples = json.pointer_mut("/latency/latencies_ms").filter(|_| is_benchmark);
    let samples = samples.map(Value::take).unwrap_or_default();

    let wrong = |error| format!("is not an rldb record ({error}); mend or delete it");
    let mut record: Record<B> = serde_json::from_value(json).map_err(wrong)?;
    if let Some(benchmark) = record.body.as_benchmark() {
        benchmark.latency.latencies_ms = serde_json::from_value(samples).map_err(wrong)?;
    }
    Ok(record)
}

/// The first figure that the record lacks, of those that its type would otherwise read as zero.
fn missing_figure(record: &Value) -> Option<&'static str> {
    let (owner, needed): (_, &[&str]) = match record["kind"].as_str()? {
        "evaluation" => (record, &["mean_reward", "std_reward"]),
        "episode" => (record, &["reward"]),
        "comparison" | "candidate" if record["reward"].is_object() => (
            &record["reward"],
            &["reference_mean", "candidate_mean", "mean_difference", "interval"],
        ),
        _ => return None,
    };
    needed.iter().copied().find(|&field| owner[field].is_null())
}

/// Works out from an evaluation's returns those of its figures that it leaves out.
fn summarize_returns(evaluation: &mut Value) {
    let returns = evaluation["returns"].as_array().into_iter().flatten();
    let returns: Vec<f64> = returns.filter_map(Value::as_f64).collect();
    let count = returns.len() as f64;
    let mean = returns.iter().sum::<f64>() / count;
    let variance = returns.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count;
    let figures = [
        ("mean_reward", json!(mean)),
        ("std_reward", json!(variance.sqrt())),
        ("eval_episodes", json!(returns.len())),
    ];
    for (field, figure) in figures {
        if !returns.is_empty() && evaluation[field].is_null() {
            evaluation[field] = figure;
        }
    }
}
