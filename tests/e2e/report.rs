//! `rldb-report`.

use rldb_tests::Sandbox;
use serde_json::json;

fn record(backend: &str, p50_ms: f64) -> String {
    let mut latency = json!({"throughput_fps": 1e3 / p50_ms, "round_p50_ms": [p50_ms * 0.99, p50_ms, p50_ms * 1.01]});
    for field in ["mean", "std", "min", "max", "p50", "p90", "p95", "p99", "p999"] {
        latency[format!("{field}_ms")] = json!(p50_ms);
    }
    let (model, backend) = (json!({"path": "a/<b>|p.onnx"}), json!({"name": backend}));
    json!({"schema": 1, "kind": "benchmark", "model": model, "backend": backend, "batch_size": 1, "latency": latency}).to_string() + "\n"
}

#[test]
fn rows_are_compared_with_the_fastest_and_its_uncertainty() {
    let sandbox = Sandbox::default();
    sandbox.write("a.jsonl", record("slow", 0.03) + &record("near", 0.010_1));
    sandbox.write("b.jsonl", record("quick", 0.01));
    let parts = ["30.0 µs", "3.00× (2.9", "1.01× (0.9", "a tie", "fastest"];
    sandbox.run("rldb-report a.jsonl - < b.jsonl").exits(0).prints(&parts);
    sandbox
        .run("cat a.jsonl b.jsonl | rldb-report --format=markdown")
        .exits(0)
        .prints(&parts)
        .prints(&[r"| \<b\>\|p.onnx |"]);
}

#[test]
fn every_command_pipes_into_it() {
    let sandbox = Sandbox::default();
    for (command, part) in [
        ("info", "Platform"),
        ("inspect pendulum.onnx", "multiply-adds"),
        ("infer pendulum.onnx --observations pendulum.golden.npz", "more rows"),
        ("verify pendulum.onnx", "pass"),
        (
            "benchmark pendulum.onnx --backend all --rate 200 --duration 0.1 --profile",
            "Control loop at 200 Hz",
        ),
    ] {
        sandbox.run(&format!("rldb {command} | rldb-report")).exits(0).prints(&[part]);
    }
    sandbox.run("rldb inspect no.onnx | rldb-report").exits(2).prints(&["Errors", "no.onnx"]);
}

#[test]
fn a_broken_line_is_an_error_and_the_rest_is_shown() {
    let sandbox = Sandbox::default();
    sandbox.write("run.jsonl", record("one", 1.0) + "{\"schema\": 1, \"ki\n" + &record("two", 2.0));
    sandbox
        .run("rldb-report run.jsonl")
        .exits(2)
        .says(&["run.jsonl: line 2"])
        .prints(&["one", "two"]);
    sandbox.run("rldb-report < /dev/null").exits(2).says(&["no records"]);
    sandbox
        .run("rldb-report --format markdown -o run.jsonl < run.jsonl")
        .exits(2)
        .says(&["is an input"]);
}
