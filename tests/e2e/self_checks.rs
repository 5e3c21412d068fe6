//! Faults that a model or a golden file shows by itself.

use rldb_onnx::build::{Builder, Value, dims};
use rldb_tensor::DataType::{F32, I64};
use rldb_tests::models::{self, floats, tensor};
use rldb_tests::{Sandbox, files_under, reference_data};

/// Each command that gives a verdict must refuse the model, and give the reason.
fn never_passes(model: &Builder, width: usize, reason: &str) {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", model);
    let values: Vec<f64> = (0..400 * width).map(|at| (at as f64).sin()).collect();
    let observations = floats(&[400, width], &values);
    sandbox.arrays("log.npz", &[("observations", observations.clone())]);
    sandbox.run("rldb infer m.onnx --observations log.npz -o out.npz").exits(0);
    let actions = sandbox.array("out.npz", "actions");
    sandbox.arrays("golden.npz", &[("observations", observations), ("actions", actions)]);
    for command in [
        "verify m.onnx",
        "verify m.onnx --golden golden.npz",
        "compare m.onnx m.onnx --allow-caution",
        "compare m.onnx m.onnx --observations log.npz",
    ] {
        sandbox.run(&format!("rldb {command}")).exits(1).says(&[reason]);
    }
    let tuning = sandbox.run("rldb tune m.onnx --observations log.npz --allow-caution").exits(1);
    tuning.says(&[reason]).prints(&[reason]);
    assert!(!sandbox.path("m_tuned.onnx").exists());
}

#[test]
fn a_normaliser_in_training_mode_never_passes() {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims("batch,3"));
    let mean = model.op("ReduceMean", &["obs"], &[("axes", Value::Ints(vec![0]))]);
    let centred = model.op("Sub", &["obs", &mean], &[]);
    let bias = model.weight(&floats(&[3], &[0.1, 0.2, 0.3]));
    model.node("Add", &[&centred, &bias], &["action"], &[]);
    model.output("action", F32, dims("batch,3"));
    never_passes(&model, 3, "ignores its observation");
}

#[test]
fn an_argmax_over_the_batch_never_passes_though_its_scores_vary() {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims("1,3"));
    let weights = model.weight(&floats(&[3, 2], &[1.0, 0.0, 1.0, 1.0, 0.0, -2.0]));
    model.node("MatMul", &["obs", &weights], &["scores"], &[]);
    model.node("ArgMax", &["scores"], &["action"], &[("axis", Value::Int(0))]);
    model.output("action", I64, dims("1,2"));
    model.output("scores", F32, dims("1,2"));
    never_passes(&model, 3, "ignores its observation");
}

#[test]
fn a_state_that_is_only_handed_back_is_no_memory() {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims("1,1,1"));
    model.input("h_in", F32, dims("1,1,1"));
    let weights = model.weight(&floats(&[1, 3, 1], &[0.5; 3]));
    let inputs = ["obs", &weights, &weights, "", "", "h_in"];
    model.node("GRU", &inputs, &["all", "hidden"], &[("hidden_size", Value::Int(1))]);
    model.node("Neg", &["hidden"], &["action"], &[]);
    model.node("Identity", &["h_in"], &["h_out"], &[]);
    model.output("action", F32, dims("1,1,1"));
    model.output("h_out", F32, dims("1,1,1"));
    never_passes(&model, 1, "has no memory");
}

#[test]
fn a_policy_that_plain_noise_saturates_is_not_taken_for_a_constant() {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims("batch,1"));
    let mean = model.weight(&floats(&[], &[300.0]));
    let centred = model.op("Sub", &["obs", &mean], &[]);
    model.node("Tanh", &[&centred], &["action"], &[]);
    model.output("action", F32, dims("batch,1"));
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &model);
    sandbox.run("rldb verify m.onnx").exits(0);
}

#[test]
fn a_recurrent_layer_that_takes_one_step_from_zeros_never_passes() {
    for (op, gates, has_zeros) in [("LSTM", 4, true), ("GRU", 3, false)] {
        let mut model = Builder::new(17);
        model.input("obs", F32, dims("batch,1"));
        let axes = model.weight(&tensor(I64, &[1], &[0.0]));
        let weights = model.weight(&floats(&[1, gates, 1], &vec![0.5; gates]));
        let step = model.op("Unsqueeze", &["obs", &axes], &[]);
        let shape = model.op("Shape", &[&step], &[]);
        let zeros = model.op("ConstantOfShape", &[&shape], &[]);
        let inputs = [&*step, &weights, &weights, "", "", &zeros, &zeros];
        let inputs = if has_zeros { &inputs[..] } else { &inputs[..3] };
        model.node(op, inputs, &["all", "hidden"], &[("hidden_size", Value::Int(1))]);
        model.node("Squeeze", &["hidden", &axes], &["action"], &[]);
        model.output("action", F32, dims("batch,1"));
        never_passes(&model, 1, "has no memory");

        let sandbox = Sandbox::default();
        sandbox.model("frozen.onnx", &model);
        sandbox.run("rldb inspect frozen.onnx").exits(0).says(&[op, "has no memory"]);
    }
}

#[test]
fn a_recurrent_layer_with_state_or_with_a_window_has_memory() {
    let sandbox = Sandbox::default();
    for model in [models::lstm(), models::window("GRU", 3)] {
        sandbox.model("m.onnx", &model);
        sandbox.run("rldb compare m.onnx m.onnx").exits(0);
    }
}

#[test]
fn observations_far_outside_the_graphs_normaliser_get_a_warning() {
    let sandbox = Sandbox::default();
    for (op, factors) in [("Div", [0.5, 0.1]), ("Mul", [2.0, 10.0])] {
        let mut model = Builder::new(17);
        model.input("obs", F32, dims("batch,2"));
        let [mean, factors] = [[0.0, 1.0], factors].map(|it| model.weight(&floats(&[2], &it)));
        let centred = model.op("Sub", &["obs", &mean], &[]);
        model.node(op, &[&centred, &factors], &["action"], &[]);
        model.output("action", F32, dims("batch,2"));
        sandbox.model("m.onnx", &model);
        let infer = |rows: &str| {
            sandbox.write("log.csv", rows);
            sandbox.run("rldb infer m.onnx --observations log.csv").exits(0)
        };
        infer("0.1,57\n-0.3,63\n0,52\n").says(&["log.csv", "value 1 ", "560 deviations", "units"]);
        // One row of a fall is no wrong unit.
        assert_eq!(
            infer("0.1,1.1\n-0.3,0.9\n40,9\n").only("inference")["warnings"],
            serde_json::json!([])
        );
    }
}

#[test]
fn an_array_of_a_golden_file_that_would_go_unchecked_is_an_error() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &models::linear("batch,"));
    let (rows, actions) = (floats(&[1, 3], &[1.0, 2.0, 3.0]), floats(&[1, 2], &[3.0, -4.0]));
    let verify = |more: &[(&str, &rldb_tensor::Tensor)]| {
        let all = [&[("observations", &rows), ("actions", &actions)], more].concat();
        let all: Vec<_> = all.into_iter().map(|(key, values)| (key, values.clone())).collect();
        sandbox.arrays("golden.npz", &all);
        sandbox.run("rldb verify m.onnx --golden golden.npz")
    };
    verify(&[("qpos", &rows), ("return_so_far", &actions)]).exits(0);
    let stress = ("stress_observations", &rows);
    verify(&[stress, ("stress_actions", &actions)]).exits(0);
    verify(&[stress]).exits(2).says(&["golden.npz", "no 'stress_actions'"]);
    verify(&[stress, ("stress_action", &actions)]).exits(2).says(&["'stress_action'", "unchecked"]);
    verify(&[("Expected Output", &actions)]).exits(2).says(&["'Expected Output'"]);
}

#[test]
fn float32_rounding_of_large_actions_is_no_failure() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &models::linear("batch,"));
    let rows = floats(&[1, 3], &[1000.0, 0.0, 0.0]);
    let verify = |actions: [f64; 2], flags: &str| {
        let golden = [("observations", rows.clone()), ("actions", floats(&[1, 2], &actions))];
        sandbox.arrays("golden.npz", &golden);
        sandbox.run(&format!("rldb verify m.onnx --golden golden.npz {flags}"))
    };
    verify([1000.001, 0.001], "").exits(0);
    verify([1000.001, 0.001], "--atol 1e-4").exits(1);
    verify([1000.0, 0.02], "").exits(1);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_walking_policy_in_the_reference_data_verifies_on_noise() {
    let sandbox = Sandbox::default();
    let policies = files_under(&reference_data().join("legged"), "policy.onnx");
    assert_eq!(policies.len(), 11);
    for policy in policies {
        sandbox.run(&format!("rldb verify '{}'", policy.display())).exits(0);
    }
}
