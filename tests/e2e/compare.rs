//! `rldb compare`, and the verdict that `rldb quantize` ends with.

use rldb_onnx::build::{Builder, dims};
use rldb_tensor::DataType;
use rldb_tests::models::{floats, linear};
use rldb_tests::{Sandbox, reference_data};
use serde_json::Value;

/// One dense layer, with a row of `weights` for each input.
fn dense(weights: &[&[f64]], output: &str) -> Builder {
    let mut graph = Builder::new(17);
    let (inputs, outputs) = (weights.len(), weights[0].len());
    let observation = graph.input("obs", DataType::F32, dims(&format!("batch,{inputs}")));
    let weights = graph.weight(&floats(&[inputs, outputs], &weights.concat()));
    graph.node("MatMul", &[&observation, &weights], &[output], &[]);
    graph.output(output, DataType::F32, dims(&format!("batch,{outputs}")));
    graph
}

/// A linear controller that balances CartPole, or with a `sign` of -1 topples it.
fn balancer(sign: f64) -> Builder {
    let gains = [0.05, 0.2, 3.0, 1.0].map(|gain| [0.0, sign * gain]);
    dense(&gains.each_ref().map(|row| &row[..]), "scores")
}

fn text<'a>(record: &'a Value, key: &str) -> &'a str {
    record[key].as_str().unwrap()
}

#[test]
fn a_policy_passes_against_itself_by_reward_on_paired_seeds() {
    let run = Sandbox::default().run("rldb compare pendulum.onnx pendulum.onnx --env Pendulum-v1");
    let record = run.exits(0).only("comparison");
    assert_eq!((text(&record, "verdict"), text(&record, "basis")), ("pass", "reward"));
    let reward = &record["reward"];
    assert_eq!((&reward["episodes"], &reward["mean_difference"]), (&1000.into(), &0.0.into()));
    assert_eq!(reward["reference_returns"], reward["candidate_returns"]);
    assert_eq!((&record["action_mse"], &record["num_samples"]), (&0.0.into(), &1000.into()));
    assert!(record["candidate"]["saturation"].as_f64().unwrap() > 0.0);
    assert!(record["candidate"]["latency"]["p50_ms"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_few_episodes_cannot_pass_unless_the_tolerance_is_wide() {
    let sandbox = Sandbox::default();
    let compare = |flags: &str, status| {
        let line = format!(
            "rldb compare pendulum.onnx pendulum.onnx --env Pendulum-v1 --n-episodes 5 {flags}"
        );
        sandbox.run(&line).exits(status).only("comparison")
    };
    let few = compare("", 1);
    assert_eq!(
        (text(&few, "verdict"), text(&few, "caution_cause")),
        ("caution", "too_little_evidence")
    );
    assert!(text(&few, "recommendation").contains("--n-episodes 80"), "{few}");
    assert_eq!(compare("--allow-caution", 0)["verdict"], "caution");
    assert_eq!(compare("--reward-tolerance 200", 0)["verdict"], "pass");
}

#[test]
fn lost_reward_fails_the_gate_and_swapped_actions_are_named() {
    let sandbox = Sandbox::default();
    sandbox.model("good.onnx", &balancer(1.0));
    sandbox.model("swapped.onnx", &balancer(-1.0));
    let run = sandbox.run("rldb compare good.onnx swapped.onnx --env CartPole-v1 --n-episodes 50");
    let record = run.exits(1).only("comparison");
    assert_eq!((text(&record, "verdict"), &record["action_agreement"]), ("fail", &0.0.into()));
    assert!(text(&record, "recommendation").contains("broken export"));
}

#[test]
fn without_an_environment_actions_decide_and_it_says_so() {
    let sandbox = Sandbox::default();
    sandbox.model("a.onnx", &dense(&[&[1.0, 0.0], &[0.0, 1.0]], "action"));
    let mut cases =
        [(0.004, 1.0, "pass", 0), (0.0, 2.0, "fail", 1), (1.0, 0.0, "fail", 1)].into_iter();
    let diagnoses = cases.by_ref().map(|(crossed, straight, verdict, status)| {
        sandbox.model("b.onnx", &dense(&[&[straight, crossed], &[crossed, straight]], "out"));
        let record = sandbox
            .run("rldb compare a.onnx b.onnx")
            .exits(status)
            .says(&["noise"])
            .only("comparison");
        assert_eq!((text(&record, "verdict"), text(&record, "basis")), (verdict, "actions"));
        assert_eq!(text(&record, "recommendation").contains("Reward was not checked"), status == 0);
        record["diagnosis"].as_str().unwrap_or_default().to_owned()
    });
    let [none, scaled, reordered] = &diagnoses.collect::<Vec<_>>()[..] else { panic!() };
    assert!(none.is_empty() && scaled.contains("scale of 2") && reordered.contains("[1, 0]"));
}

#[test]
fn one_model_is_compared_on_two_backends_with_the_users_observations() {
    let sandbox = Sandbox::default();
    let flags = "--no-env --observations pendulum.golden.npz --num-samples 10";
    let line = format!("rldb compare pendulum.onnx --backend native --backend ort {flags}");
    let record = sandbox.run(&line).exits(0).only("comparison");
    let backends = ["reference", "candidate"].map(|side| text(&record[side]["backend"], "name"));
    assert_eq!((backends, &record["num_samples"]), (["native", "ort"], &10.into()));
    assert!(record["action_max_error"].as_f64().unwrap() < 1e-4);
    sandbox.run("rldb compare pendulum.onnx").exits(2).says(&["two models", "two backends"]);
}

#[test]
fn a_candidate_that_gives_nan_fails_with_or_without_an_environment() {
    let sandbox = Sandbox::default();
    sandbox.model("nan.onnx", &dense(&[&[f64::NAN], &[0.0], &[0.0]], "action"));
    for flags in ["--no-env", "--env Pendulum-v1 --n-episodes 10"] {
        let run = sandbox.run(&format!("rldb compare pendulum.onnx nan.onnx {flags}"));
        assert!(text(&run.exits(1).only("comparison"), "recommendation").contains("NaN"));
    }
}

#[test]
fn a_reference_that_gives_nan_is_an_error_and_is_never_tuned() {
    let sandbox = Sandbox::default();
    sandbox.model("nan.onnx", &dense(&[&[f64::NAN], &[0.0], &[0.0]], "action"));
    for command in ["compare nan.onnx pendulum.onnx", "tune nan.onnx --backend native"] {
        let run = sandbox.run(&format!("rldb {command} --no-env"));
        run.exits(2).says(&["the reference nan.onnx gives NaN"]);
    }
}

#[test]
fn a_candidate_that_ignores_its_mask_fails() {
    let sandbox = Sandbox::default();
    for (name, forbidden) in [("obeys.onnx", Some(-1e8)), ("ignores.onnx", None)] {
        let mut graph = Builder::new(17);
        let scores = graph.input("obs", DataType::F32, dims("batch,3"));
        let mask = graph.input("action_masks", DataType::Bool, dims("batch,3"));
        let other = forbidden.map_or(scores.clone(), |score| graph.weight(&floats(&[], &[score])));
        graph.node("Where", &[&mask, &scores, &other], &["scores"], &[]);
        graph.output("scores", DataType::F32, dims("batch,3"));
        sandbox.model(name, &graph);
    }
    sandbox.run("rldb compare obeys.onnx obeys.onnx").exits(0);
    sandbox.run("rldb compare obeys.onnx ignores.onnx").exits(1);
}

#[test]
fn policies_with_other_actions_are_refused() {
    let sandbox = Sandbox::default();
    sandbox.model("two.onnx", &linear("batch,"));
    sandbox
        .run("rldb compare pendulum.onnx two.onnx --no-env")
        .exits(2)
        .says(&["two.onnx", "2 values"]);
    sandbox
        .run("rldb compare pendulum.onnx two.onnx --env Pendulum-v1")
        .exits(2)
        .says(&["two.onnx", "2 action values"]);
}

#[test]
fn quantize_calibrates_in_an_environment_and_ends_with_its_verdict() {
    let run = Sandbox::default()
        .run("rldb quantize pendulum.onnx -m static --env Pendulum-v1 --n-episodes 200")
        .exits(0);
    let (model, verdict) = (run.only("model"), run.only("comparison"));
    assert_eq!(model["quantization"]["calibration"], "Pendulum-v1");
    assert_eq!((text(&verdict, "verdict"), text(&verdict, "basis")), ("pass", "reward"));
    assert_eq!(verdict["candidate"]["model"]["sha256"], model["model"]["sha256"]);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn the_stock_static_cartpole_in_the_reference_data_does_not_pass() {
    let stem = reference_data().join("quantized/ppo_CartPole-v1");
    let line =
        format!("rldb compare '{0}.fp32.onnx' '{0}.static.onnx' --env CartPole-v1", stem.display());
    let record = Sandbox::default().run(&line).only("comparison");
    assert!(text(&record, "verdict") != "pass" && text(&record, "basis") == "reward", "{record}");
}
