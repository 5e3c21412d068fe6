//! What the commands and the server do with several heads, declared scores, an input that marks an
//! episode's start, and inputs that the action never reads.

use rldb_onnx::build::{Builder, dims};
use rldb_tensor::DataType::{Bool, F32, I64};
use rldb_tests::Sandbox;
use rldb_tests::models::{self, floats, tensor};
use serde_json::{Value, json};

use crate::remote::Server;
use crate::role_inference::graph;

const ROWS: usize = 200;

fn observations(width: usize) -> rldb_tensor::Tensor {
    let values = (0..ROWS * width).map(|at| (at as f64 * 0.7).powi(2).sin());
    floats(&[ROWS, width], &values.collect::<Vec<_>>())
}

fn negated(mut model: Builder, output: &str) -> Builder {
    let mut nodes = model.proto.graph.nodes.iter_mut();
    nodes.find(|node| node.outputs[0] == output).unwrap().op_type = "Neg".to_owned();
    model
}

fn values(sandbox: &Sandbox, arguments: &str, key: &str) -> Value {
    sandbox.run(&format!("rldb infer {arguments}")).exits(0).only("inference")["values"][key]
        .clone()
}

/// For Pendulum. Its action is some damping, and a count of the episode's steps in hundredths. The
/// count starts from -1 only where `flag` says so: from a state of zero it would start from 0.
fn counting(flag: &str) -> Builder {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims("batch,3"));
    model.input("count_in", F32, dims("batch,1"));
    model.input(flag, Bool, dims("batch,1"));
    let [first, step] = [-1.0, 0.01].map(|value| model.weight(&floats(&[], &[value])));
    let gains = model.weight(&floats(&[3, 1], &[0.0, 0.0, -0.1]));
    let next = model.op("Add", &["count_in", &step], &[]);
    model.node("Where", &[flag, &first, &next], &["count_out"], &[]);
    let damping = model.op("MatMul", &["obs", &gains], &[]);
    model.node("Add", &["count_out", &damping], &["action"], &[]);
    model.output("action", F32, dims("batch,1"));
    model.output("count_out", F32, dims("batch,1"));
    model
}

/// [`models::linear`], with a table that `time_step` picks a row of, as BeyondMimic's motions.
fn with_motion() -> Builder {
    let mut model = models::linear("batch,");
    model.input("time_step", I64, dims("batch"));
    let motion = model.weight(&floats(&[2, 2], &[5.0, 6.0, 7.0, 8.0]));
    model.node("Gather", &[&motion, "time_step"], &["joint_pos"], &[]);
    model.output("joint_pos", F32, dims("batch,2"));
    model
}

#[test]
fn a_broken_head_or_a_broken_joint_target_fails() {
    let sandbox = Sandbox::default();
    sandbox.arrays("one.npz", &[("observations", observations(4))]);
    let both = [("obs.imu", observations(4)), ("obs.joint_pos_in", observations(4))];
    sandbox.arrays("two.npz", &both);
    for (inputs, outputs, broken, file) in [
        ("obs", "leg_actions=6 wheel_actions", "wheel_actions", "one.npz"),
        ("imu joint_pos_in", "joint_pos_out est_lin_vel=3", "joint_pos_out", "two.npz"),
    ] {
        sandbox.model("good.onnx", &graph(inputs, outputs));
        sandbox.model("bad.onnx", &negated(graph(inputs, outputs), broken));
        for (candidate, status, verdict) in [("good", 0, "pass"), ("bad", 1, "fail")] {
            let line = format!("rldb compare good.onnx {candidate}.onnx --observations {file}");
            assert_eq!(sandbox.run(&line).exits(status).only("comparison")["verdict"], verdict);
        }
    }
}

#[test]
fn an_ambiguous_model_is_refused_unless_all_outputs_are_treated_alike() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &graph("obs", "left right"));
    sandbox.arrays("rows.npz", &[("observations", observations(4))]);
    for line in [
        "rldb inspect m.onnx",
        "rldb benchmark m.onnx",
        "rldb infer m.onnx --observations rows.npz",
        "rldb verify m.onnx",
        "rldb compare m.onnx m.onnx --observations rows.npz",
        "rldb quantize m.onnx -o q.onnx",
        "rldb export m.onnx -o e.onnx",
        "rldb-net serve m.onnx --listen ws://:0",
    ] {
        sandbox.run(line).exits(2).says(&["'left'", "'right'", "--action-output"]);
    }
    sandbox.arrays("calls.npz", &[("in.obs", floats(&[1, 1, 4], &[1.0; 4]))]);
    assert!(values(&sandbox, "m.onnx --observations calls.npz", "out.right").is_array());
}

#[test]
fn heads_are_joined_in_the_order_of_the_flags_and_written_files_keep_them_apart() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &graph("obs=64", "left=2 right=3"));
    sandbox.arrays("rows.npz", &[("observations", observations(64))]);
    let flags = "--action-output right --action-output left";
    let infer = format!("rldb infer m.onnx {flags} --observations rows.npz");
    sandbox.run(&format!("{infer} -o all.npz && {infer} -o joined.npy")).exits(0);
    let first_row =
        |key: &str, width: usize| sandbox.array("all.npz", key).to_f64()[..width].to_vec();
    let heads = [first_row("actions.right", 3), first_row("actions.left", 2)];
    assert_eq!(first_row("actions", 5), heads.concat());
    let joined = sandbox.array("joined.npy", "observations");
    assert_eq!(joined, sandbox.array("all.npz", "actions"));
    sandbox.arrays("golden.npz", &[("observations", observations(64)), ("actions", joined)]);
    sandbox.run(&format!("rldb verify m.onnx {flags} --golden golden.npz")).exits(0);
    for address in &Server::start(&sandbox, &format!("m.onnx {flags}")).addresses {
        sandbox.run(&format!("rldb verify {address} --golden golden.npz")).exits(0);
    }

    let line = format!("rldb quantize m.onnx {flags} --mode fp16 -o q.onnx");
    let outputs = sandbox.run(&line).exits(0).only("model")["outputs"].clone();
    let described = |at: usize| [&outputs[at]["name"], &outputs[at]["action_part"]];
    assert_eq!(json!([described(0), described(1)]), json!([["left", 1], ["right", 0]]));
}

#[test]
fn declared_scores_are_judged_by_their_argmax_and_fit_no_continuous_space() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &graph("obs", "output"));
    sandbox.arrays("rows.npz", &[("observations", observations(4))]);
    let line = "rldb compare m.onnx m.onnx --observations rows.npz --scores-output output";
    assert_eq!(sandbox.run(line).exits(0).only("comparison")["action_agreement"], 1.0);
    sandbox.model("two.onnx", &graph("obs", "a b=2"));
    sandbox.model("bad.onnx", &negated(graph("obs", "a b=2"), "b"));
    let line = "rldb compare two.onnx bad.onnx --observations rows.npz";
    let run = sandbox.run(&format!("{line} --scores-output a --scores-output b")).exits(1);
    assert_eq!(run.only("comparison")["action_agreement"], 0.0);
    sandbox.run("rldb inspect m.onnx --scores-output output | rldb-report").prints(&["as scores"]);
    let line = "rldb evaluate pendulum.onnx --env Pendulum-v1 --scores-output action";
    sandbox.run(line).exits(2).says(&["discrete"]);
}

#[test]
fn the_flag_of_an_episodes_start_is_set_at_each_reset_and_only_then() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &counting("episode_starts"));
    sandbox.model("odd.onnx", &counting("fresh"));
    let rows = ("observations", floats(&[4, 3], &[0.0; 12]));
    let starts = ("episode_starts", tensor(Bool, &[4], &[1.0, 0.0, 1.0, 0.0]));
    let actions = ("actions", floats(&[4, 1], &[-1.0, -0.99, -1.0, -0.99]));
    sandbox.arrays("golden.npz", &[rows, starts, actions]);

    // The same policy, counting from a state of zero and with no flag.
    let mut plain = counting("flag");
    plain.proto.graph.inputs.pop();
    plain.proto.graph.nodes[1] =
        rldb_onnx::build::node("Identity", &["add/0"], &["count_out"], &[]);
    let offset = plain.weight(&floats(&[], &[-1.01]));
    plain.rename("action", "count");
    plain.node("Add", &["count", &offset], &["action"], &[]);
    sandbox.model("plain.onnx", &plain);
    let returns = |model: &str| {
        let line = format!("rldb evaluate {model} --env Pendulum-v1 --n-episodes 5 --n-envs 2");
        let line = if model.contains("://") { line.replace(" --n-envs 2", "") } else { line };
        let record = sandbox.run(&line).exits(0).only("evaluation");
        serde_json::from_value::<Vec<f64>>(record["returns"].clone()).unwrap()
    };
    let expected = returns("plain.onnx");

    let server = Server::start(&sandbox, "odd.onnx --episode-start-input fresh");
    let mut models = vec!["m.onnx".to_owned(), "odd.onnx --episode-start-input fresh".to_owned()];
    for (address, side) in server.addresses.iter().flat_map(|a| [(a, "client"), (a, "server")]) {
        models.push(format!("{address} --backend-option state={side}"));
    }
    for model in &models {
        sandbox.run(&format!("rldb verify {model} --golden golden.npz")).exits(0);
        for (got, expected) in returns(model).iter().zip(&expected) {
            assert!((got - expected).abs() < 0.1, "{model}: {got}, not {expected}");
        }
    }
    sandbox.run("rldb verify m.onnx --golden golden.npz --batch-size 3").exits(0);
    sandbox.run("rldb verify m.onnx && rldb benchmark m.onnx --num-runs 20").exits(0);
    sandbox
        .run("rldb evaluate odd.onnx --env Pendulum-v1")
        .exits(2)
        .says(&["--episode-start-input"]);
}

#[test]
fn an_input_that_the_action_never_reads_needs_no_observations() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &with_motion());
    sandbox.write("log.csv", "obs_0,obs_1,obs_2\n1,2,4\n");
    let server = Server::start(&sandbox, "m.onnx");
    for model in server.addresses.iter().map(String::as_str).chain(["m.onnx"]) {
        let actions = values(&sandbox, &format!("{model} --observations log.csv"), "actions");
        assert_eq!(actions, json!([[3.0, -6.0]]));
    }
    for (file, text) in
        [("timed.csv", "time_step,obs_0,obs_1,obs_2\n1,1,2,4\n"), ("bare.csv", "1.0,2.0,4.0\n")]
    {
        sandbox.write(file, text);
        let actions = values(&sandbox, &format!("m.onnx --observations {file}"), "actions");
        assert_eq!(actions, json!([[3.0, -6.0]]));
    }
    let step = ("in.time_step", tensor(I64, &[1, 1], &[1.0]));
    sandbox.arrays("calls.npz", &[("in.obs", floats(&[1, 1, 3], &[0.0; 3])), step]);
    let motion = values(&sandbox, "m.onnx --observations calls.npz", "out.joint_pos");
    assert_eq!(motion, json!([[7.0, 8.0]]));

    sandbox.model("critic.onnx", &graph("obs=3 ?truth", "action=1 value=64<tower:truth"));
    sandbox.run("rldb evaluate critic.onnx --env Pendulum-v1 --n-episodes 1").exits(0);
    sandbox.arrays("rows.npz", &[("observations", observations(3))]);
    let line = "rldb quantize critic.onnx --mode static --calibration-file rows.npz -o q.onnx";
    let record = sandbox.run(line).exits(0).only("model");
    let tower = record["quantization"]["layers"].as_array().unwrap().last().unwrap();
    assert_eq!(
        (&tower["precision"], &record["inputs"][1]["role"]),
        (&json!("fp32"), &json!("unused"))
    );
}

#[test]
fn what_is_built_into_another_exporters_file_is_unknown() {
    let sandbox = Sandbox::default();
    sandbox.model("m.onnx", &models::linear("batch,"));
    assert_eq!(sandbox.run("rldb inspect m.onnx").only("model")["built_in"], json!(["unknown"]));
    sandbox.run("rldb inspect m.onnx | rldb-report").prints(&["Built in: unknown"]);
    assert_eq!(sandbox.run("rldb inspect pendulum.onnx").only("model")["built_in"][0], "tanh");
}

#[test]
fn export_clips_what_comes_out_of_an_onnx_file_and_not_what_is_fed_back() {
    let sandbox = Sandbox::default();
    // Its action is the running sum, and its state is computed from that action.
    let mut summing = Builder::new(9);
    summing.input("obs", F32, dims("batch,2"));
    summing.input("last_action_in", F32, dims("batch,2"));
    summing.node("Add", &["obs", "last_action_in"], &["mu"], &[]);
    summing.node("Identity", &["mu"], &["last_action_out"], &[]);
    summing.output("mu", F32, dims("batch,open"));
    summing.output("last_action_out", F32, dims("batch,2"));
    summing.metadata("joint_names", "hip,knee");
    sandbox.model("m.onnx", &summing);
    sandbox.arrays("rows.npz", &[("observations", floats(&[2, 2], &[5.0, -5.0, -4.5, 4.5]))]);
    let actions =
        |file: &str| values(&sandbox, &format!("{file} --observations rows.npz"), "actions");

    let line = "rldb export m.onnx --action-low -1 --action-high 1,2 -o once.onnx";
    assert_eq!(sandbox.run(line).exits(0).only("model")["metadata"]["joint_names"], "hip,knee");
    assert_eq!(actions("once.onnx"), json!([[1.0, -1.0], [0.5, -0.5]]));
    let record = sandbox.run("rldb export once.onnx --action-low 0 -o twice.onnx").only("model");
    assert_eq!(actions("twice.onnx"), json!([[1.0, 0.0], [0.5, 0.0]]));
    let steps = ["unknown", "actions clipped to their own bounds", "actions clipped to [0, inf]"];
    assert_eq!(record["built_in"], json!(steps));
    let space = record["metadata"]["rldb.action_space"].as_str().unwrap();
    let expected =
        json!({"type": "Box", "shape": [2], "dtype": "float32", "low": 0.0, "high": [1.0, 2.0]});
    assert_eq!(serde_json::from_str::<Value>(space).unwrap(), expected);

    sandbox.model("heads.onnx", &graph("obs=2", "left=1 right=2"));
    let flags = "--action-output right --action-output left";
    let bounds = "--action-low 7,8,9 --action-high 10";
    sandbox.run(&format!("rldb export heads.onnx {flags} {bounds} -o both.onnx")).exits(0);
    assert_eq!(actions(&format!("both.onnx {flags}"))[0], json!([7.0, 8.0, 9.0]));

    sandbox.model("choice.onnx", &models::masked_choice());
    for (arguments, part) in [
        ("choice.onnx --action-high 1", "discrete"),
        ("m.onnx --action-high 1 --scores-output mu", "discrete"),
        ("m.onnx --action-high 1,2,3", "one value, or 2"),
        ("m.onnx --action-low 2 --action-high 1", "above"),
    ] {
        sandbox.run(&format!("rldb export {arguments} -o refused.onnx")).exits(2).says(&[part]);
    }
}
