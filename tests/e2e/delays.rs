//! Delays and margins outside robot tasks. The fake environment needs Gymnasium in `RLDB_PYTHON`.

use rldb_onnx::build::{Builder, dims};
use rldb_tensor::DataType::F32;
use rldb_tests::{Sandbox, models};
use serde_json::json;

use crate::evaluate::with_fakes;

#[test]
fn a_delay_in_milliseconds_becomes_whole_steps() {
    let (sandbox, line) =
        (Sandbox::default(), "rldb evaluate pendulum.onnx --env Pendulum-v1 --n-episodes 3");
    let run = sandbox.run(&format!("{line} --delay-ms 60")).exits(0).says(&["became 100 ms"]);
    let in_steps = sandbox.run(&format!("{line} --delay-steps 2")).exits(0).only("evaluation");
    assert_eq!(run.only("evaluation")["returns"], in_steps["returns"]);
    sandbox.run(&format!("{line} --delay-ms 1 --delay-steps 1")).exits(2).says(&["only one of"]);
    sandbox.run(&format!("{line} --delay-ms 5,-1")).exits(2).says(&["such as 20 or 0,20,40"]);
}

#[test]
fn outside_a_robot_task_the_margin_is_the_delay_alone() {
    let line = "rldb margin pendulum.onnx --env Pendulum-v1 --rate 20 --duration 0.2";
    let margin =
        Sandbox::default().run(&format!("{line} --reward-tolerance 60%")).exits(0).only("margin");
    assert!(margin["push_speed"].is_null() && margin["sensor_noise"].is_null());
    assert_eq!(margin["resolution_ms"], 50.0);
    assert!([50.0, 100.0].contains(&margin["delay_ms"].as_f64().unwrap()), "{}", margin["summary"]);
    assert!(margin["summary"].as_str().unwrap().contains("this device answers within"));
    let slow = "rldb benchmark pendulum.onnx --num-runs 5 | sed 's/\"latencies_ms\":./&900,/' >slow.jsonl; \
                rldb margin pendulum.onnx --env Pendulum-v1 --latency-from slow.jsonl --n-episodes 100";
    let run = Sandbox::default().run(slow).exits(0).says(&["within 900 ms, which is too late"]);
    assert_eq!(run.only("margin")["passed"], false);
}

/// Its action is 1 less its last one, which it reads from an echo of half its size.
fn alternating() -> Builder {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims("batch,2"));
    let (weights, bias) = (models::floats(&[2, 1], &[0.0, -2.0]), models::floats(&[1], &[1.0]));
    let (weights, bias) = (model.weight(&weights), model.weight(&bias));
    model.node("Gemm", &["obs", &weights, &bias], &["actions"], &[]);
    model.output("actions", F32, dims("batch,1"));
    model
}

#[test]
fn a_policy_sees_its_own_action_in_an_environments_echo() {
    let sandbox = with_fakes();
    sandbox.model("alternating.onnx", &alternating());
    let line = "rldb evaluate alternating.onnx --env fake_envs:FakeEchoes-v0 --n-episodes 1";
    let run = sandbox.run(&format!("{line} --delay-steps 3")).exits(0);
    // Each of the 50 steps pays but those three, which repeat the first action.
    let record = run.says(&["repeats the action in 1 of its observed values"]).only("evaluation");
    assert_eq!(record["returns"], json!([47.0]));
    let squashed = format!("{line} --delay-ms 50 --env-kwargs '{{\"is_squashed\": true}}'");
    sandbox.run(&squashed).exits(2).says(&["value 1 of its observation repeats action 0"]);
}
