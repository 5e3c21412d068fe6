//! A figure that a record leaves out would be read as zero. It is worked out, or the record refused.

use serde_json::{Value, json};

use crate::statistics::{mean, standard_deviation};

pub fn completed(mut record: Value) -> Result<Value, String> {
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
