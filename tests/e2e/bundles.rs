//! LEAPP's bundles, and the flat rows that they take.

use rldb_onnx::Model;
use rldb_onnx::build::{Builder, Value, dims};
use rldb_onnx::signature::{OutputRole, Overrides, Signature};
use rldb_tensor::DataType::{Bool, F32, I64};
use rldb_tests::models::{floats, tensor};
use rldb_tests::{BACKENDS, Sandbox, files_under, in_repository, reference_data};

use crate::remote::Server;

const YAML: &str = "walk/two_stage_feedback.yaml";
const GOLDEN: &str = "walk/two_stage_feedback.golden.npz";

/// LEAPP itself wrote this one, and gave its golden actions.
fn with_walk() -> Sandbox {
    let sandbox = Sandbox::default();
    for file in files_under(&in_repository("tests/fixtures/leapp"), "") {
        sandbox.copy(&file, &format!("walk/{}", file.file_name().unwrap().display()));
    }
    sandbox
}

/// Each tensor as `name:role`. The model must open without a warning.
pub fn roles(sandbox: &Sandbox, model: &str) -> String {
    let record = sandbox.run(&format!("rldb inspect {model}")).exits(0).only("model");
    assert!(record["warnings"].as_array().is_none_or(Vec::is_empty), "{}", record["warnings"]);
    let tensors = ["inputs", "outputs"].into_iter().flat_map(|it| record[it].as_array().unwrap());
    let each = tensors.map(|it| format!("{}:{}", it["name"], it["role"]).replace('"', ""));
    each.collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn verify(sandbox: &Sandbox, model: &str, golden: &str) {
    let run = sandbox.run(&format!("rldb verify {model} --golden {golden} --backend all"));
    assert_eq!(run.exits(0).backends("verification"), BACKENDS);
}

#[test]
fn a_bundle_its_folder_and_its_export_act_as_leapp_does() {
    let sandbox = with_walk();
    // As an editor on Windows would save it, under a name that says nothing.
    let text = format!("\u{feff}{}", sandbox.text(YAML).replace('\n', "\r\n"));
    sandbox.write("walk/saved", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    let line =
        "rldb export walk/ a.onnx && rldb export walk/saved b.onnx && rldb export b.onnx c.onnx";
    sandbox.run(&format!("{line} && cmp a.onnx b.onnx && cmp a.onnx c.onnx")).exits(0);
    for model in [YAML, "a.onnx"] {
        verify(&sandbox, model, GOLDEN);
    }
    let model = Model::read(&sandbox.path("a.onnx")).unwrap();
    assert_eq!(model.metadata("joint_names"), Some("joint_0,joint_1,joint_2,joint_3"));
    assert_eq!(model.metadata("rldb.frequency_hz"), Some("50"));
    sandbox.run("rldb export walk walk/policy.onnx").exits(2);
}

#[test]
fn torchscript_stages_act_as_leapp_does_with_or_without_a_batch_axis() {
    for name in ["scripted", "mixed"] {
        let (sandbox, bundle) =
            (Sandbox::default(), in_repository("tests/fixtures/leapp_jit").join(name));
        sandbox.copy(&bundle.join(format!("{name}.golden.npz")), "golden.npz");
        sandbox.run(&format!("rldb export '{}' joined.onnx", bundle.display())).exits(0);
        assert!(roles(&sandbox, "joined.onnx").contains("joint_targets:action kp:other"));
        verify(&sandbox, "joined.onnx", "golden.npz");
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn each_bundle_in_the_reference_data_matches_its_golden_before_and_after_export() {
    let bundles = files_under(&reference_data().join("checkpoints/leapp"), ".yaml");
    assert!(bundles.len() >= 2);
    for yaml in bundles {
        let (sandbox, golden) = (Sandbox::default(), yaml.with_extension("golden.npz"));
        let [yaml, golden] = [yaml, golden].map(|path| format!("'{}'", path.display()));
        sandbox.run(&format!("rldb export {yaml} a.onnx")).exits(0);
        verify(&sandbox, &yaml, &golden);
        verify(&sandbox, "a.onnx", &golden);
    }
}

#[test]
fn every_command_takes_joined_rows_and_a_quantized_bundle_keeps_its_roles() {
    let sandbox = with_walk();
    let calibrated = format!("--mode static --calibration-file {GOLDEN}");
    sandbox.run(&format!("rldb quantize walk {calibrated} --output int8.onnx")).exits(0);
    assert_eq!(roles(&sandbox, "int8.onnx"), roles(&sandbox, "walk"));
    sandbox.run(&format!("rldb verify int8.onnx --golden {GOLDEN} --atol 0.1")).exits(0);
    let run = sandbox.run(&format!("rldb benchmark walk --observations {GOLDEN} --num-runs 5"));
    assert!(!run.exits(0).stderr.contains("got noise"));
    let run = sandbox.run(&format!("rldb compare walk {YAML} --observations {GOLDEN}"));
    assert_eq!(run.exits(0).only("comparison")["action_max_error"], 0.0);

    let server = Server::start(&sandbox, "walk --backend native");
    for address in &server.addresses {
        sandbox.run(&format!("rldb verify {address} --golden {GOLDEN}")).exits(0);
    }
    sandbox.write("short.csv", "1,2,3,4,5,6,7,8,9.5\n");
    let run = sandbox.run("rldb infer walk --observations short.csv").exits(2);
    run.says(&["11 values (joint_pos 4, joint_vel 4, command 3)"]);
}

#[test]
fn a_bundle_that_is_damaged_or_ambiguous_is_refused_with_the_cause() {
    let sandbox = with_walk();
    let original = sandbox.text(YAML);
    sandbox.write("walk/pointer", "version https://git-lfs.github.com/spec/v1\n");
    sandbox.run("cp walk/policy.onnx outside.onnx && ln -s ../outside.onnx walk/link").exits(0);
    let swapped =
        "- name: joint_vel\n      dtype: float32\n      shape: [1, 4]\n    - name: joint_pos";
    for (from, to, cause) in [
        ("sha256sum: 9e8f", "sha256sum: 0e8f", "checksum"),
        ("path: policy.onnx", "path: ../outside.onnx", "outside the model's folder"),
        ("path: policy.onnx", "path: link", "outside the model's folder"),
        ("path: policy.onnx", "path: absent.onnx", "copied along"),
        ("path: policy.onnx", "path: pointer", "git lfs pull"),
        ("path: policy.onnx", "path: null", "dry run"),
        ("backend: onnx", "backend: pt2", "its backend is pt2"),
        ("backend: onnx", "backend: jit", "TorchScript"),
        ("dtype: float32", "dtype: bfloat16", "line 4: 'joint_pos' is bfloat16"),
        ("shape: [1, 3]", "shape: [1, 5]", "command float32 [1, 3]"),
        ("- name: joint_pos", swapped, "listed twice"),
        ("[policy/features]", "[policy/feature]", "no stage has the input"),
        ("[joint_pos, joint_vel, command]", "[joint_pos, joint_vel]", "nothing feeds"),
        (
            "[joint_pos, joint_vel, command]",
            "[joint_pos, joint_vel, command, memory_in]",
            "fed twice",
        ),
        ("[estimator/memory_in]", "[estimator/history_in]", "another type or shape"),
        ("  feedback_flow:\n", "", "the order of the models"),
        ("two_stage_feedback_initial_values.safetensors", "policy.onnx", "not safetensors"),
        ("pipeline:", "agent:", "no LEAPP bundle"),
    ] {
        assert!(original.contains(from), "{from}");
        sandbox.write(YAML, original.replacen(from, to, 1));
        sandbox.run(&format!("rldb inspect {YAML}")).exits(2).says(&[YAML, cause]);
    }
}

/// Its names mislead: the action is `memory`, and `hidden` is observed, by two stages apart. It has
/// three types, two opsets, a constant gain, and a target that is fed back and so not listed.
const ODD: &str = "
models:
  filter:
    inputs:
    - {name: hidden, dtype: float32, shape: [ROWS, 2], element_names: [[knee, hip]]}
    - {name: mode, dtype: int64, shape: '[ROWS, 1]'}
    - {name: obs, dtype: float32, shape: [ROWS, 2]}
    - {name: odd, dtype: bool, shape: [ROWS, 1]}
    outputs:
    - {name: action, dtype: float32, shape: [ROWS, 2]}
    - {name: even, dtype: bool, shape: [ROWS, 1]}
    parameters: {model_path: filter.onnx, backend: onnx}
  head:
    inputs:
    - {name: x, dtype: float32, shape: [ROWS, 2]}
    - {name: y, dtype: float32, shape: [ROWS, 2]}
    - {name: hidden, dtype: float32, shape: [ROWS, 2]}
    outputs:
    - {name: memory, dtype: float32, shape: [ROWS, 2], kind: target/joint/position,
       axes: [null, {names: [hip, knee]}]}
    - {name: gains, dtype: float32, shape: [ROWS, 2], kind: kp}
    parameters: {model_path: parts/head.onnx, backend: onnx}
pipeline:
  data_flow: {filter/action: [head/x, head/y]}
  feedback_flow: {head/memory: [filter/obs], filter/even: [filter/odd]}
  initial_values: first.safetensors
  inputs: {head: [hidden], filter: [mode, hidden]}
  outputs: {head: [gains]}
";

/// `memory = 2 (filter/hidden + mode + the last memory at every other step) - head/hidden`.
fn with_odd(rows: usize) -> Sandbox {
    let (sandbox, shape) = (Sandbox::default(), |width| dims(&format!("{rows},{width}")));
    let mut filter = Builder::new(11);
    for (name, kind, width) in
        [("hidden", F32, 2), ("mode", I64, 1), ("obs", F32, 2), ("odd", Bool, 1)]
    {
        filter.input(name, kind, shape(width));
    }
    let [mode, odd] = ["mode", "odd"].map(|it| filter.op("Cast", &[it], &[("to", Value::Int(1))]));
    let last = filter.op("Mul", &["obs", &odd], &[]);
    filter.node("Sum", &["hidden", &mode, &last], &["action"], &[]);
    filter.node("Not", &["odd"], &["even"], &[]);
    filter.output("action", F32, shape(2));
    filter.output("even", Bool, shape(1));
    sandbox.model("filter.onnx", &filter);

    let mut head = Builder::new(18);
    for name in ["x", "y", "hidden"] {
        head.input(name, F32, dims("batch,2"));
    }
    let both = head.op("Add", &["x", "y"], &[]);
    head.node("Sub", &[&both, "hidden"], &["memory"], &[]);
    let gains = head.weight(&floats(&[rows, 2], &vec![40.0; 2 * rows]));
    head.output("memory", F32, dims("batch,2"));
    head.output(&gains, F32, shape(2));
    sandbox.model("parts/head.onnx", &head);

    let (split, end) = (8 * rows, 9 * rows);
    let header = serde_json::json!({
        "filter/obs": {"dtype": "F32", "shape": [rows, 2], "data_offsets": [0, split]},
        "filter/odd": {"dtype": "BOOL", "shape": [rows, 1], "data_offsets": [split, end]},
    });
    let (header, first) = (header.to_string(), floats(&[rows, 2], &[10.0, 20.0].repeat(rows)));
    let length = (header.len() as u64).to_le_bytes();
    let parts = [&length, header.as_bytes(), first.bytes(), &vec![1; rows]];
    sandbox.write("first.safetensors", parts.concat());
    sandbox.write("odd.yaml", ODD.replace("ROWS", &rows.to_string()));
    sandbox
}

fn write_golden(sandbox: &Sandbox, actions: [f64; 8]) {
    let observations = floats(&[4, 5], &[1.0, 2.0, 3.0, 4.0, 5.0].repeat(4));
    let starts = tensor(Bool, &[4], &[1.0, 0.0, 0.0, 1.0]);
    let actions = floats(&[4, 2], &actions);
    let arrays = [("observations", observations), ("episode_starts", starts), ("actions", actions)];
    sandbox.arrays("golden.npz", &arrays);
}

#[test]
fn the_roles_are_the_bundles_own_whatever_the_names_suggest() {
    for rows in [1, 3] {
        let sandbox = with_odd(rows);
        sandbox.run("rldb export odd.yaml odd.onnx").exits(0).says(&["no sha256sum"]);
        assert_eq!(
            roles(&sandbox, "odd.onnx"),
            "head/hidden:observation mode:observation filter/hidden:observation obs:state odd:state \
             started_in:state memory:action gains:other memory_fed_back:state even:state \
             started_out:state"
        );
        write_golden(&sandbox, [33.0, 54.0, 13.0, 14.0, 39.0, 42.0, 33.0, 54.0]);
        verify(&sandbox, "odd.onnx", "golden.npz");

        // An engine has only the ports and the metadata, and its inputs may come in any order.
        let model = Model::read(&sandbox.path("odd.onnx")).unwrap();
        let inputs = Vec::from_iter(model.inputs().iter().rev().cloned());
        let stated = |key: &str| model.metadata(key);
        let engine = Signature::of_ports(&inputs, model.outputs(), &stated, &Overrides::default());
        let engine = engine.unwrap();
        assert_eq!(engine.joined_row(), [(5, 0..2), (4, 2..3), (3, 3..5)]);
        assert_eq!(engine.output_indices(OutputRole::Action), [0]);
    }
}

#[test]
fn a_clip_changes_the_action_and_not_what_is_fed_back() {
    let sandbox = with_odd(1);
    write_golden(&sandbox, [33.0, 50.0, 20.0, 20.0, 39.0, 42.0, 33.0, 50.0]);
    verify(&sandbox, "odd.yaml --action-low 20 --action-high 50", "golden.npz");
}

#[test]
fn a_logs_joints_are_put_in_the_order_of_the_inputs_and_not_of_the_action() {
    let sandbox = with_odd(1);
    let header = "head_hidden_0,head_hidden_1,mode,filter_hidden_hip,filter_hidden_knee";
    sandbox.write("log.csv", format!("{header}\n1,2,3,5,4\n"));
    sandbox.run("rldb infer odd.yaml --observations log.csv --output out.npz").exits(0);
    assert_eq!(sandbox.array("out.npz", "actions").to_f64(), [33.0, 54.0]);
}

#[test]
fn the_action_that_an_export_is_given_is_kept() {
    let sandbox = with_odd(1);
    let unmarked = sandbox.text("odd.yaml").replace("kind: target/joint/position,", "");
    let outputs = "outputs: {head: [memory], filter: [action]}";
    sandbox.write("odd.yaml", unmarked.replace("outputs: {head: [gains]}", outputs));
    sandbox.run("rldb export odd.yaml odd.onnx --action-output memory").exits(0);
    assert!(roles(&sandbox, "odd.onnx").contains("memory:action action:other"));
}
