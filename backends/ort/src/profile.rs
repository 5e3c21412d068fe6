//! Reads the trace that ONNX Runtime writes when it profiles.

use anyhow::{Result, ensure};
use rldb_abi::OperatorTime;
use serde_json::Value;

/// Each node's mean time in a run, leaving out the first. The trace counts whole microseconds.
pub fn operator_times(trace: &[u8]) -> Result<Vec<OperatorTime>> {
    let events: Vec<Value> = serde_json::from_slice(trace)?;
    let mut times: Vec<OperatorTime> = Vec::new();
    // A run's event follows those of its nodes.
    let mut finished_runs = 0;
    for event in &events {
        let name = event["name"].as_str().unwrap_or_default();
        finished_runs += usize::from(name == "model_run");
        let Some(node) = name.strip_suffix("_kernel_time").filter(|_| finished_runs > 0) else {
            continue;
        };
        let ns = event["dur"].as_f64().unwrap_or(0.0) * 1e3;
        match times.iter_mut().find(|time| time.node == node) {
            Some(time) => time.mean_ns += ns,
            None => {
                let op_type = event["args"]["op_name"].as_str().unwrap_or_default().to_owned();
                times.push(OperatorTime { node: node.to_owned(), op_type, mean_ns: ns });
            }
        }
    }
    ensure!(finished_runs > 1, "the profile holds fewer than two runs");
    times.iter_mut().for_each(|time| time.mean_ns /= (finished_runs - 1) as f64);
    Ok(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_run_is_left_out_of_the_mean() {
        let run = |microseconds| {
            format!(
                r#"{{"name": "fc_kernel_time", "dur": {microseconds}, "args": {{"op_name": "Gemm"}}}},
                   {{"name": "model_run", "dur": 999}}"#
            )
        };
        let trace = format!("[{}, {}, {}]", run(500), run(4), run(6));
        let expected = OperatorTime { node: "fc".into(), op_type: "Gemm".into(), mean_ns: 5000.0 };
        assert_eq!(operator_times(trace.as_bytes()).unwrap(), [expected]);
    }
}
