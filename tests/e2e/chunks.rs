//! Policies that give the actions of several steps in one call. No test asserts a speed: the fake
//! backend sleeps for longer than a tick, and each deadline is generous.

use rldb_onnx::Model;
use rldb_onnx::build::{Builder, dims};
use rldb_tensor::DataType::{F32, I64};
use rldb_tests::models::{floats, tensor};
use rldb_tests::{Sandbox, in_repository};
use serde_json::{Value, json};

/// Ends `graph` with its `flat` value, times `gains`, as an action of `steps` by `width`.
fn end_in_chunk(graph: &mut Builder, flat: &str, gains: &[f64], [steps, width]: [usize; 2]) {
    let shape = graph.weight(&tensor(I64, &[3], &[0.0, -1.0, width as f64]));
    let rows = graph.op("Reshape", &[flat, &shape], &[]);
    let gains = graph.weight(&floats(&[steps, width], gains));
    graph.node("Mul", &[&rows, &gains], &["action"], &[]);
    graph.output("action", F32, dims(&format!("batch,{steps},{width}")));
}

/// An example policy's action for each step of a chunk, times that step's gain.
fn in_chunks(example: &str, width: usize, gains: &[f64]) -> Builder {
    let example = Model::read(&in_repository(example)).unwrap();
    let mut graph = Builder { proto: example.proto().clone() };
    graph.proto.graph.outputs.clear();
    graph.rename(&example.outputs()[0].name, "one");
    let each = Vec::from_iter(gains.iter().flat_map(|&gain| vec![gain; width]));
    end_in_chunk(&mut graph, "one", &each, [gains.len(), width]);
    graph
}

/// Chunks of 5 steps for three joints. `gain` multiplies each value, by its step and its joint.
fn arm(gain: impl Fn(usize, usize) -> f64) -> Builder {
    let mut graph = Builder::new(17);
    graph.input("observation", F32, dims("batch,3"));
    let gains = Vec::from_iter((0..15).map(|at| gain(at / 3, at % 3)));
    end_in_chunk(&mut graph, "observation", &gains, [5, 3]);
    graph.metadata("joint_names", "shoulder,elbow,wrist");
    graph
}

fn with_chunks(gains: &[f64]) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.model("chunks.onnx", &in_chunks("examples/pendulum.onnx", 1, gains));
    sandbox
}

/// The record of a device whose every call takes this long.
fn benchmark_of(ms: u32) -> String {
    let latency = json!({"mean_ms": ms, "std_ms": 0, "min_ms": ms, "max_ms": ms, "p50_ms": ms,
        "p90_ms": ms, "p95_ms": ms, "p99_ms": ms, "p999_ms": ms, "throughput_fps": 1000 / ms,
        "latencies_ms": [ms]});
    json!({"schema": 1, "kind": "benchmark", "batch_size": 1, "latency": latency}).to_string()
}

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
}

fn has_code(record: &Value, code: &str) -> bool {
    record["warning_codes"].as_array().unwrap().contains(&code.into())
}

#[test]
fn a_slow_call_that_serves_many_ticks_misses_none_and_says_what_that_assumes() {
    let sandbox = with_chunks(&[1.0; 500]);
    sandbox.fake_backend("slow", &["CHUNK=500"]);
    let line = "rldb benchmark chunks.onnx --backend slow --backend-option sleep_us=2000 \
                --rate 1000 --num-runs 2 --num-warmup 0 --no-monitor";
    let run = sandbox.run(line).exits(0).says(&["chunk of 500 steps", "--chunk-steps N"]);
    assert_eq!(run.only("benchmark")["deadline"]["misses"], 2);

    let run = sandbox.run(&format!("{line} --chunk-steps 500 | tee run.jsonl")).exits(0);
    let record = run.only("benchmark");
    let figures = ["rate_hz", "deadline_ms", "chunk_steps", "ticks", "misses", "blocking_misses"];
    let figures = figures.map(|key| record["deadline"][key].as_f64().unwrap());
    assert_eq!(figures, [1000.0, 500.0, 500.0, 2.0, 0.0, 2.0]);
    assert!(has_code(&record, "chunk_blocks") && !has_code(&record, "looks_like_chunk"));
    let report = sandbox.run("rldb-report run.jsonl --format markdown").exits(0);
    report.prints(&["in chunks of 500", "beside the control loop", "over one tick"]);
}

#[test]
fn a_control_loop_lasts_its_usual_ticks_or_its_duration_and_not_that_many_chunks() {
    let sandbox = with_chunks(&[1.0; 20]);
    let calls = |length: &str| {
        let line = format!("rldb benchmark chunks.onnx --rate 400 --no-monitor {length}");
        sandbox.run(&line).exits(0).only("benchmark")["deadline"]["ticks"].take()
    };
    assert_eq!(calls("--chunk-steps 20"), 25);
    assert_eq!(calls("--chunk-steps 10 --duration 0.1"), 4);
}

#[test]
fn a_number_of_steps_that_is_missing_or_does_not_fit_is_refused() {
    let sandbox = with_chunks(&[1.0; 4]);
    for (line, cause) in [
        ("evaluate chunks.onnx --env Pendulum-v1", "chunk of 4 steps"),
        ("tune chunks.onnx --env Pendulum-v1", "chunk of 4 steps"),
        ("evaluate chunks.onnx --env Pendulum-v1 --chunk-steps 5", "1 to 4, not 5"),
        ("benchmark chunks.onnx --rate 50 --chunk-steps 5", "1 to 4, not 5"),
        ("benchmark pendulum.onnx --rate 50 --chunk-steps 5", "no chunk"),
        ("tune pendulum.onnx --no-env --chunk-steps 5", "no chunk"),
    ] {
        let run = sandbox.run(&format!("rldb {line}")).exits(2).says(&[cause, "--chunk-steps N"]);
        assert_eq!(run.only("error")["code"], "chunk_steps");
    }
}

#[test]
fn the_first_steps_of_each_chunk_are_played_in_order_and_each_episode_asks_anew() {
    let sandbox = with_chunks(&[1.0, 0.5, 0.25, 9.0]);
    let line = "rldb record chunks.onnx --env Pendulum-v1 --chunk-steps 3 --n-episodes 2 \
                --max-episode-steps 8";
    let episodes = sandbox.run(line).exits(0).records("episode");
    assert_eq!(episodes.len(), 2);
    for episode in episodes {
        let actions = episode["trace"]["actions"].as_array().unwrap();
        let actions = Vec::from_iter(actions.iter().flat_map(numbers));
        assert_eq!(actions.len(), 8);
        for (step, action) in actions.iter().enumerate() {
            let expected = actions[step - step % 3] * [1.0, 0.5, 0.25][step % 3];
            assert!((action - expected).abs() < 1e-5 && *action != 0.0, "{actions:?}");
        }
    }
}

#[test]
fn one_step_of_each_chunk_is_the_plain_policy_and_lanes_do_not_share_a_chunk() {
    let sandbox = with_chunks(&[1.0; 4]);
    let returns = |flags: &str| {
        let line = format!("rldb evaluate --env Pendulum-v1 --n-episodes 6 {flags}");
        numbers(&sandbox.run(&line).exits(0).only("evaluation")["returns"])
    };
    let plain = returns("pendulum.onnx");
    assert_eq!(returns("chunks.onnx --chunk-steps 1"), plain);
    let held = returns("chunks.onnx --chunk-steps 3 --n-envs 1");
    assert_ne!(held, plain);
    assert_eq!(returns("chunks.onnx --chunk-steps 3 --n-envs 4"), held);

    // A call of 120 ms is two steps late, and leaves the processor free for the next chunk.
    sandbox.write("slow.jsonl", benchmark_of(120));
    let late = returns("chunks.onnx --chunk-steps 3 --delay-steps 2");
    assert_ne!(late, held);
    assert_eq!(returns("chunks.onnx --chunk-steps 3 --latency-from slow.jsonl"), late);
}

#[test]
fn a_robot_gets_each_step_of_a_chunk_as_late_as_its_call_was() {
    let sandbox = Sandbox::default();
    sandbox.model("chunks.onnx", &in_chunks("examples/quadruped/policy.onnx", 12, &[1.0; 3]));
    sandbox.write("slow.jsonl", benchmark_of(30));
    let task = in_repository("examples/quadruped/task.yaml");
    let earned = |flags: &str| {
        let line = format!(
            "rldb evaluate chunks.onnx --env '{}' --chunk-steps 2 --n-episodes 1 --max-episode-steps 40 {flags}",
            task.display()
        );
        sandbox.run(&line).exits(0).only("evaluation")["mean_reward"].take()
    };
    let late = earned("--delay-ms 30");
    assert_ne!(late, earned(""));
    assert_eq!(late, earned("--latency-from slow.jsonl"));
}

#[test]
fn tune_judges_and_times_in_chunks_and_the_model_remembers_their_steps() {
    let sandbox = with_chunks(&[1.0; 4]);
    let line = "rldb tune chunks.onnx --env Pendulum-v1 --n-episodes 4 --backend native \
                --rate 100 --chunk-steps 2 --max-misses 100 --duration 0.06 --output-model best.onnx";
    let chosen = sandbox.run(line).exits(0).records("candidate").pop().unwrap();
    assert_eq!(
        [&chosen["deadline"]["deadline_ms"], &chosen["deadline"]["ticks"]],
        [&json!(20.0), &json!(3)]
    );
    for (line, kind) in [
        ("evaluate best.onnx --env Pendulum-v1 --n-episodes 1", "evaluation"),
        ("benchmark best.onnx --rate 1000 --num-runs 2", "benchmark"),
        (
            "compare chunks.onnx best.onnx --env Pendulum-v1 --n-episodes 2 --allow-caution",
            "comparison",
        ),
        ("calibrate Pendulum-v1 --model best.onnx", "calibration"),
    ] {
        let record = sandbox.run(&format!("rldb {line}")).exits(0).only(kind);
        assert_eq!(record["options"]["chunk_steps"], "2", "{line}");
    }
}

#[test]
fn a_margin_holds_a_slow_call_against_the_chunk_and_not_against_one_step() {
    let sandbox = with_chunks(&[1.0; 4]);
    let line = "rldb benchmark chunks.onnx --rate 1000 --num-runs 1 --chunk-steps 4";
    let mut slow = sandbox.run(line).exits(0).only("benchmark");
    slow["deadline"]["worst_response_ms"] = json!(60_000);
    sandbox.write("slow.jsonl", slow.to_string());
    let summary = |step_ms: u32| {
        let line = format!(
            "rldb margin chunks.onnx --env Pendulum-v1 --chunk-steps 4 --n-episodes 8 \
             --max-episode-steps 5 --reward-tolerance 1000 --latency-from slow.jsonl --step-ms {step_ms}"
        );
        sandbox.run(&line).exits(0).only("margin")
    };
    let (fits, outlasts) = (summary(20_000), summary(10_000));
    assert!(fits["passed"] == true && has_code(&fits, "chunk_blocks"), "{fits}");
    assert!(outlasts["summary"].as_str().unwrap().contains("longer than a chunk"), "{outlasts}");
}

#[test]
fn errors_are_by_joint_and_one_bad_step_is_not_averaged_away() {
    let sandbox = Sandbox::default();
    sandbox.model("arm.onnx", &arm(|_, _| 1.0));
    sandbox.model("dead.onnx", &arm(|step, joint| f64::from((step, joint) != (3, 1))));
    sandbox.model("scaled.onnx", &arm(|_, joint| if joint == 2 { 2.0 } else { 1.0 }));

    let run = sandbox.run("rldb compare arm.onnx dead.onnx | tee run.jsonl").exits(1);
    let record = run.says(&["a scale of 0 in elbow", "at step 3"]).only("comparison");
    let is_off = |key| Vec::from_iter(numbers(&record[key]).into_iter().map(|it| it > 0.9));
    assert_eq!(is_off("per_dimension_error"), [false, true, false]);
    assert_eq!(is_off("per_step_error"), [false, false, false, true, false]);
    assert_eq!([&record["verdict"], &record["num_samples"]], [&json!("fail"), &json!(1000)]);
    sandbox.run("rldb-report run.jsonl").exits(0).prints(&["chunks of 5 steps", "elbow"]);
    let scaled = sandbox.run("rldb compare arm.onnx scaled.onnx").exits(1).only("comparison");
    assert!(scaled["faults"][0].as_str().unwrap().contains("broken export"), "{scaled}");

    let golden =
        [("observations", floats(&[1, 3], &[1.0; 3])), ("actions", floats(&[1, 5, 3], &[1.0; 15]))];
    sandbox.arrays("golden.npz", &golden);
    let run = sandbox.run("rldb verify dead.onnx --golden golden.npz");
    run.exits(1).says(&["row 0, step 3, elbow is 0, expected 1"]);
}

#[test]
fn a_scale_in_one_step_is_a_broken_export() {
    let sandbox = Sandbox::default();
    sandbox.model("arm.onnx", &arm(|_, _| 1.0));
    let gain = |step: usize, joint: usize| if (step, joint) == (0, 1) { 1.25 } else { 1.0 };
    sandbox.model("scaled.onnx", &arm(gain));
    let run = sandbox.run("rldb compare arm.onnx scaled.onnx --allow-caution");
    run.exits(1).says(&["broken export", "1.25 in elbow", "at step 0"]);
}

#[test]
fn a_chunk_that_an_export_has_clipped_is_still_a_chunk() {
    let sandbox = Sandbox::default();
    sandbox.model("arm.onnx", &arm(|_, _| 1.0));
    sandbox.run("rldb export arm.onnx clipped.onnx --action-low -1 --action-high 1").exits(0);
    sandbox.run("rldb benchmark clipped.onnx --chunk-steps 2 --num-runs 1").exits(0);
}

#[test]
fn no_model_passes_with_stored_steps_that_were_not_judged() {
    let sandbox = Sandbox::default();
    for steps in ["2", "5"] {
        let mut graph = in_chunks("examples/pendulum.onnx", 1, &[1.0; 5]);
        graph.metadata("rldb.chunk_steps", steps);
        sandbox.model(&format!("by{steps}.onnx"), &graph);
    }
    sandbox.run("rldb compare by2.onnx by5.onnx --no-env").exits(2).says(&["number of steps"]);
    sandbox.run("rldb compare by2.onnx by5.onnx --no-env --chunk-steps 2").exits(0);

    let line = "rldb quantize by5.onnx --no-env --mode fp16 --chunk-steps 1 --allow-caution \
                --output made.onnx";
    sandbox.run(line).exits(0);
    let made = sandbox.run("rldb inspect made.onnx").exits(0).only("model");
    assert_eq!(made["metadata"]["rldb.chunk_steps"], Value::Null);
}
