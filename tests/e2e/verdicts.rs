//! Broken policies that a mean error, a mean return or noise would let through.

use rldb_onnx::build::{Builder, Value as Attribute, dims};
use rldb_onnx::proto::Entry;
use rldb_tensor::DataType;
use rldb_tests::models::floats;
use rldb_tests::{Run, Sandbox, reference_data};
use serde_json::Value;

const JOINTS: usize = 29;

/// A dense layer from `inputs` values, with this weight for each input and output.
fn dense(
    inputs: usize,
    output: &str,
    biases: &[f64],
    weight: impl Fn(usize, usize) -> f64,
) -> Builder {
    let (mut graph, width) = (Builder::new(17), biases.len());
    let observation = graph.input("obs", DataType::F32, dims(&format!("batch,{inputs}")));
    let weights: Vec<f64> = (0..inputs * width).map(|at| weight(at / width, at % width)).collect();
    let weights = graph.weight(&floats(&[inputs, width], &weights));
    let biases = graph.weight(&floats(&[width], biases));
    graph.node("Gemm", &[&observation, &weights, &biases], &[output], &[]);
    graph.output(output, DataType::F32, dims(&format!("batch,{width}")));
    graph
}

fn with_metadata(mut graph: Builder, entries: &[(&str, &str)]) -> Builder {
    let entry = |(key, value): &(&str, &str)| Entry { key: (*key).into(), value: (*value).into() };
    graph.proto.metadata_props.extend(entries.iter().map(entry));
    graph
}

/// Joint `j` follows the observation `source(j)`, and moves little: its deviation is 0.07.
fn humanoid(biases: &[f64], source: impl Fn(usize) -> Option<usize>) -> Builder {
    let names: Vec<String> = (0..JOINTS).map(|joint| format!("joint{joint}")).collect();
    let weight = |input, joint| if source(joint) == Some(input) { 0.1 } else { 0.0 };
    with_metadata(dense(JOINTS, "actions", biases, weight), &[("joint_names", &names.join(","))])
}

fn log(sandbox: &Sandbox, width: usize) {
    let values: Vec<f64> = (0..400 * width).map(|at| ((at % 10007).pow(2) as f64).sin()).collect();
    sandbox.arrays("log.npz", &[("observations", floats(&[400, width], &values))]);
}

fn recommendation(run: &Run) -> String {
    run.only("comparison")["recommendation"].as_str().unwrap().to_owned()
}

#[test]
fn one_joint_of_29_that_is_off_dead_or_swapped_fails_and_is_named() {
    let sandbox = Sandbox::default();
    log(&sandbox, JOINTS);
    let (none, mut off) = ([0.0; JOINTS], [0.0; JOINTS]);
    off[7] = 0.02;
    sandbox.model("good.onnx", &humanoid(&none, Some));
    let swapped = |joint| Some(if [7, 8].contains(&joint) { 15 - joint } else { joint });
    for (broken, finding) in [
        (humanoid(&off, Some), "an offset of 0.02 in joint7"),
        (humanoid(&none, |joint| (joint != 7).then_some(joint)), "a scale of 0 in joint7"),
        (humanoid(&none, swapped), "joint8 in place of joint7"),
    ] {
        sandbox.model("bad.onnx", &broken);
        let line = "rldb compare good.onnx bad.onnx --observations log.npz --allow-caution";
        let record = sandbox.run(&format!("{line} -o bad.jsonl")).exits(1).says(&[finding]);
        let record = record.only("comparison");
        assert!(record["verdict"] == "fail" && record["action_mse"].as_f64() < Some(0.001));
        assert!(record["worst_dimension_error"].as_f64() > Some(0.25), "{record}");
        let largest = &record["per_dimension_max_error"];
        assert!(largest[7].as_f64() > Some(0.019) && largest[6] == 0.0, "{largest}");
        sandbox.run("rldb-report bad.jsonl").exits(0).prints(&["joint28", "RMS error / deviation"]);
    }
}

#[test]
fn a_caution_exits_with_1_and_says_its_cause_and_what_would_settle_it() {
    let sandbox = Sandbox::default();
    log(&sandbox, 2);
    let mixing = |share| dense(2, "action", &[0.0], move |input, _| [0.1, 0.1 * share][input]);
    sandbox.model("good.onnx", &mixing(0.0));
    for (share, flags, cause, words) in [
        (0.2, "--observations log.npz", "harm", ["evidence of harm", "--env"]),
        (0.035, "", "too_little_evidence", ["too little evidence", "--observations"]),
    ] {
        sandbox.model("near.onnx", &mixing(share));
        let line = format!("rldb compare good.onnx near.onnx {flags}");
        let run = sandbox.run(&line).exits(1).says(&words).says(&["--env", "--allow-caution"]);
        let record = run.only("comparison");
        assert_eq!(
            (&record["verdict"], &record["caution_cause"]),
            (&"caution".into(), &cause.into())
        );
        assert!((record["worst_dimension_error"].as_f64().unwrap() / share - 1.0).abs() < 0.1);
        sandbox.run(&format!("{line} --allow-caution")).exits(0);
    }
    sandbox.run("rldb compare good.onnx near.onnx --observations log.npz").exits(0);
}

/// The example's policy, and then one more operator with this constant.
fn pendulum_then(sandbox: &Sandbox, name: &str, op: &str, constant: f64) {
    let model = rldb_onnx::Model::read(&sandbox.path("pendulum.onnx")).unwrap();
    let (mut graph, action) = (Builder::new(17), model.outputs()[0].name.clone());
    graph.proto = model.proto().clone();
    let mut made = graph.proto.graph.nodes.iter_mut().flat_map(|node| &mut node.outputs);
    "before".clone_into(made.find(|output| **output == action).unwrap());
    let constant =
        rldb_onnx::proto::TensorProto::from_tensor("constant", &floats(&[], &[constant]));
    graph.proto.graph.initializers.push(constant);
    graph.node(op, &["before", "constant"], &[&action], &[]);
    sandbox.model(name, &graph);
}

#[test]
fn a_scale_or_an_action_out_of_bounds_fails_though_the_simulator_forgives_it() {
    let sandbox = Sandbox::default();
    let compare = |scale: f64, flags: &str| {
        pendulum_then(&sandbox, "scaled.onnx", "Mul", scale);
        sandbox.run(&format!("rldb compare pendulum.onnx scaled.onnx {flags}"))
    };
    let by_reward =
        "--env Pendulum-v1 --n-episodes 100 --max-episode-steps 40 --reward-tolerance 1000";
    assert!(recommendation(&compare(0.8, by_reward).exits(1)).contains("a scale of 0.8"));
    let slight = recommendation(&compare(0.98, by_reward).exits(0));
    assert!(slight.contains("can replace") && slight.contains("a scale of 0.98"), "{slight}");
    for flags in [by_reward, "--no-env --observations pendulum.golden.npz"] {
        let record = compare(1.03, flags).exits(1).only("comparison");
        assert!(record["faults"][0].as_str().unwrap().contains("outside the bounds [-2, 2]"));
    }
}

#[test]
fn metadata_that_would_move_other_joints_or_move_them_further_fails() {
    let sandbox = Sandbox::default();
    let usual =
        [("joint_names", "hip,knee"), ("action_scale", "0.25"), ("default_joint_pos", "0.1,-0.3")];
    let write = |name, entries: &[(&str, &str)]| {
        let graph = dense(2, "actions", &[0.0; 2], |input, joint| f64::from(input == joint));
        sandbox.model(name, &with_metadata(graph, entries));
    };
    write("good.onnx", &usual);
    for (at, other) in ["knee,hip", "0.25,0.5", "0.1,0.3"].into_iter().enumerate() {
        let mut entries = usual;
        entries[at].1 = other;
        write("other.onnx", &entries);
        sandbox.run("rldb compare good.onnx other.onnx").exits(1).says(&[usual[at].0]);
    }
    write("other.onnx", &[("joint_names", "['hip', 'knee']"), ("action_scale", "0.250,0.250")]);
    sandbox.run("rldb compare good.onnx other.onnx").exits(0).says(&["lacks", "default_joint_pos"]);
}

#[test]
fn q_values_under_a_plain_name_do_not_pass_as_continuous_actions() {
    let sandbox = Sandbox::default();
    log(&sandbox, 2);
    let q_values = |name, advantage: f64| {
        dense(2, name, &[0.0; 2], move |input, action| match input {
            0 => 1.0,
            _ => [advantage, -advantage][action],
        })
    };
    let line = "rldb compare good.onnx bad.onnx --observations log.npz";
    for (name, status) in [("output", 1), ("wheel_actions", 0)] {
        sandbox.model("good.onnx", &q_values(name, 0.01));
        sandbox.model("bad.onnx", &q_values(name, -0.01));
        let advice = recommendation(&sandbox.run(line).exits(status));
        assert_eq!(advice.contains("--scores-output"), status == 1, "{advice}");
    }
}

#[test]
fn observations_that_saturate_the_reference_show_nothing() {
    let sandbox = Sandbox::default();
    let mut graph = Builder::new(17);
    graph.input("obs", DataType::F32, dims("batch,1"));
    graph.node("Tanh", &["obs"], &["action"], &[]);
    graph.output("action", DataType::F32, dims("batch,1"));
    sandbox.model("tanh.onnx", &graph);
    sandbox.write("far.csv", "50\n60\n".repeat(100));
    sandbox
        .run("rldb compare tanh.onnx tanh.onnx --observations far.csv")
        .exits(1)
        .says(&["one action"]);
}

#[test]
fn observations_with_one_choice_or_no_masks_show_too_little() {
    let sandbox = Sandbox::default();
    let choosing =
        |sign: f64| dense(1, "scores", &[9.0, 0.0], move |_, at| sign * at as f64 + sign);
    sandbox.model("good.onnx", &choosing(1.0));
    sandbox.model("negated.onnx", &choosing(-1.0));
    log(&sandbox, 1);
    let compare = |models| sandbox.run(&format!("rldb compare {models} --observations log.npz"));
    compare("good.onnx good.onnx").exits(0);
    compare("good.onnx negated.onnx").exits(1).says(&["one action"]);

    let mut masked = dense(2, "raw", &[0.0; 2], |input, at| f64::from(input == at));
    masked.proto.graph.outputs.clear();
    let mask = masked.input("action_masks", DataType::Bool, dims("batch,2"));
    let lowest = masked.weight(&floats(&[], &[-1e8]));
    masked.node("Where", &[&mask, "raw", &lowest], &["scores"], &[]);
    masked.output("scores", DataType::F32, dims("batch,2"));
    sandbox.model("masked.onnx", &masked);
    log(&sandbox, 2);
    compare("masked.onnx masked.onnx").exits(1).says(&["action_masks"]);
}

/// A controller that balances CartPole. A `lean` makes the cart drift, so that in some episodes it
/// reaches the end of its rail shortly before the time limit.
fn balancer(lean: f64) -> Builder {
    let gains = [0.0, 0.0, 3.0, 1.0];
    let mut graph = dense(4, "scores", &[0.0, lean], |input, action| action as f64 * gains[input]);
    let settings = [("axis", Attribute::Int(1)), ("keepdims", Attribute::Int(0))];
    graph.node("ArgMax", &["scores"], &["action"], &settings);
    graph.output("action", DataType::I64, dims("batch"));
    graph
}

#[test]
fn late_falls_fail_though_the_return_is_kept() {
    let sandbox = Sandbox::default();
    sandbox.model("good.onnx", &balancer(0.0));
    sandbox.model("drifts.onnx", &balancer(0.036));
    let line = "rldb compare good.onnx drifts.onnx --env CartPole-v1 --n-episodes 100";
    let run = sandbox.run(line).exits(1).says(&["it fails in"]);
    let record = run.only("comparison");
    let reward = &record["reward"];
    let figure = |value: &Value| value.as_f64().unwrap();
    assert!(record["verdict"] == "fail" && figure(&reward["failure_p_value"]) < 0.01);
    assert!(figure(&reward["interval"][0]) > -figure(&reward["tolerance"]), "{reward}");
    assert_eq!(reward["candidate_collapses"], 0);
    // The first hundred left it open, and the episodes that were added are those of the next seeds.
    let episodes = reward["episodes"].as_u64().unwrap();
    assert!((200..=500).contains(&episodes), "{episodes}");
    let line = format!("rldb evaluate drifts.onnx --env CartPole-v1 --n-episodes {episodes}");
    let evaluation = sandbox.run(&line).exits(0).only("evaluation");
    assert_eq!(evaluation["returns"], reward["candidate_returns"]);
    assert_eq!(evaluation["failures"], reward["candidate_failures"]);
}

#[test]
fn quantize_judges_on_rows_that_it_was_not_fitted_to_or_says_that_it_did_not_judge() {
    let sandbox = Sandbox::default();
    let weight = |input: usize, output: usize| ((input * 64 + output).pow(2) as f64).sin() / 16.0;
    sandbox.model("net.onnx", &dense(64, "actions", &[0.0; 64], weight));
    let blind = sandbox.run("rldb quantize net.onnx -m static -o blind.onnx").exits(0);
    assert!(blind.says(&["not judged", "--observations"]).records("comparison").is_empty());

    log(&sandbox, 64);
    let quantize = |name| {
        sandbox.run(&format!(
            "rldb quantize net.onnx -m static --observations {name}.npz -o {name}.onnx"
        ))
    };
    assert_eq!(quantize("log").exits(0).only("comparison")["verdict"], "pass");
    // The log ends with larger states than any before, as the next log may.
    let mut values = sandbox.array("log.npz", "observations").to_f64();
    values[300 * 64..].iter_mut().for_each(|value| *value *= 8.0);
    sandbox.arrays("pushed.npz", &[("observations", floats(&[400, 64], &values))]);
    quantize("pushed").exits(1).says(&["Do not deploy"]);
    assert!(sandbox.path("pushed.onnx").exists());
    let files = "--calibration-file copy.npz --observations pushed.npz";
    sandbox
        .run(&format!("cp pushed.npz copy.npz; rldb quantize net.onnx -m static {files}"))
        .exits(1);

    let line = "rldb quantize net.onnx -m static --calibration-file log.npz -o apart.onnx";
    let unjudged = sandbox.run(line).exits(0).says(&["not judged"]).only("model");
    assert!(unjudged["quantization"]["not_judged"].is_string());
    sandbox.arrays("next.npz", &[("observations", floats(&[100, 64], &values[300 * 64..]))]);
    let judged = sandbox.run(&format!("{line} --observations next.npz")).exits(1);
    assert_eq!(judged.only("comparison")["observations"], "next.npz");
}

#[test]
fn tune_takes_no_int8_form_on_noise_and_no_error_for_a_trifling_gain() {
    let sandbox = Sandbox::default();
    let tune = |flags: &str| {
        let line = format!("rldb tune pendulum.onnx --backend native --duration 0.05 {flags}");
        sandbox.run(&format!("{line} --output-model best.onnx")).exits(0).records("candidate")
    };
    let on_noise = tune("--no-env --goal size --allow-caution");
    let is_int8 = |one: &&Value| !one["mode"].as_str().unwrap().starts_with("fp");
    let reasons: Vec<_> =
        on_noise.iter().filter(is_int8).map(|one| one["reason"].to_string()).collect();
    assert!(
        reasons.len() == 3 && reasons.iter().all(|it| it.contains("noise cannot")),
        "{reasons:?}"
    );

    let at_rate = tune("--env Pendulum-v1 --n-episodes 200 --rate 20 --deadline-ms 5000");
    assert_eq!(at_rate.last().unwrap()["mode"], "fp32");
    assert!(
        at_rate.iter().filter(is_int8).all(|one| one["worst_dimension_error"].as_f64() > Some(0.0))
    );
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn no_damaged_walker_in_the_reference_data_passes_and_their_sources_mild_forms_do() {
    let (sandbox, legged) = (Sandbox::default(), reference_data().join("legged"));
    let damaged = rldb_tests::files_under(&legged.join("study"), ".onnx");
    assert_eq!(damaged.len(), 5);
    for path in damaged {
        let policy = path.file_name().unwrap().to_str().unwrap().split('.').next().unwrap();
        let source = format!("'{}/{policy}/policy.onnx' --no-env", legged.display());
        let states =
            format!("--observations '{}/study/{policy}.observations.npz'", legged.display());
        sandbox.run(&format!("rldb compare {source} '{}' {states}", path.display())).exits(1);
        for mode in ["fp16", "weights"] {
            sandbox.run(&format!("rldb quantize {source} -m {mode} -o mild.onnx")).exits(0);
            sandbox.run(&format!("rldb compare {source} mild.onnx {states}")).exits(0);
        }
    }
}
