//! Observations in, actions out.

use rldb_onnx::build::{Builder, dims};
use rldb_onnx::metadata;
use rldb_policy::DataType::{F32, U8};
use rldb_policy::ErrorKind::{Argument, Backend, Model, NotFinite};
use rldb_policy::{Tensor, WarningCode};
use rldb_tests::models;

use crate::{assert_refused, open, without_allocating};

/// Its output is its input, where that is not negative.
fn passing(output: &str, row: &str) -> Builder {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims(&format!("batch,{row}")));
    model.node("Relu", &["obs"], &[output], &[]);
    model.output(output, F32, dims(&format!("batch,{row}")));
    model
}

#[test]
fn any_kind_of_batch_axis_takes_one_observation() {
    for batch in ["batch,", "1,", "4,", ""] {
        let mut policy = open(&models::linear(batch), &[]).unwrap();
        assert_eq!((policy.observation_size(), policy.action_size()), (3, 2));
        assert!(!policy.is_discrete() && policy.inputs()[0].shape == [3]);
        assert_eq!(without_allocating(|| policy.act(&[1.0, 2.0, 3.0])).unwrap(), [3.0, -4.0]);
        let wide = [Tensor::new("", &[1f64, 0.5, 0.0])];
        assert_eq!(without_allocating(|| policy.act_tensors(&wide, &[])).unwrap(), [1.5, 0.5]);
        assert_refused(policy.act(&[1.0; 4]), Argument, "has 4 values, and the policy takes 3");
        assert_refused(policy.act_masked(&[1.0; 3], &[true]), Argument, "takes no mask");
        let huge = [Tensor::new("obs", &[0.0, 1e300, 0.0])];
        assert_refused(policy.act_tensors(&huge, &[]), Argument, "cannot hold value 1");
    }
}

#[test]
fn a_refused_step_leaves_the_state_as_it_was_and_allocates_nothing() {
    let mut policy = open(&models::accumulator(), &[]).unwrap();
    assert_eq!(policy.act(&[3e38]).unwrap(), [3e38]);
    for (bad, part) in [(f32::NAN, "'obs' is NaN"), (f32::INFINITY, "is inf"), (3e38, "gave inf")] {
        assert_refused(without_allocating(|| policy.act(&[bad]).map(drop)), NotFinite, part);
    }
    assert_eq!(policy.act(&[-3e38]).unwrap(), [0.0]);
    assert_eq!(policy.act(&[2.0]).unwrap(), [2.0]);
    without_allocating(|| policy.reset()).unwrap();
    assert_eq!(policy.act(&[5.0]).unwrap(), [5.0]);
    let held = Vec::from_iter((0..9).map(|count| policy.act(&[0.0; 11][..count + 2]).unwrap_err()));
    assert!(held[0].to_string().contains("has 2") && held[8].to_string().contains("has 10"));
}

#[test]
fn a_state_that_overflows_behind_a_sound_action_is_refused() {
    let mut model = passing("action", "1");
    model.input("sum_in", F32, dims("batch,1"));
    model.node("Add", &["sum_in", "obs"], &["sum_out"], &[]);
    model.output("sum_out", F32, dims("batch,1"));
    let mut policy = open(&model, &[("state", "sum_in=sum_out")]).unwrap();
    policy.act(&[3e38]).unwrap();
    assert_refused(policy.act(&[3e38]), NotFinite, "'sum_out'");
    assert_eq!(policy.act(&[1.0]).unwrap(), [1.0]);
}

#[test]
fn named_tensors_are_converted_and_a_mask_holds_for_one_action() {
    let mut policy = open(&models::masked_choice(), &[]).unwrap();
    assert!(policy.is_discrete() && policy.inputs()[0].data_type == U8);
    assert_eq!((policy.observation_size(), policy.mask_size()), (0, 3));
    assert_refused(policy.act(&[0.0; 4]), Argument, "named tensor");
    let mut act = |pixels: &[f32], mode: i32, mask: &[bool]| {
        let mode = [mode];
        let tensors = [Tensor::new("mode", &mode), Tensor::new("pixels", pixels)];
        policy.act_tensors(&tensors, mask).map(|action| action[0])
    };
    without_allocating(|| {
        assert_eq!(act(&[1.0, 2.0, 3.0], 0, &[true, true, false]).unwrap(), 1.0);
        assert_eq!(act(&[1.0, 2.0, 3.0], 0, &[]).unwrap(), 2.0);
        assert_eq!(act(&[1.0, 2.0, 3.0], 1, &[]).unwrap(), 0.0);
        assert!(act(&[0.0; 3], 0, &[false; 3]).is_err());
    });
    assert_refused(act(&[0.0; 3], 0, &[false; 3]), Argument, "allows no action");
    assert_refused(act(&[0.0; 3], 0, &[true; 2]), Argument, "has 2 flags");
    for pixel in [0.5, -1.0, 256.0] {
        assert_refused(
            act(&[0.0, pixel, 0.0], 0, &[]),
            Argument,
            "uint8, which cannot hold value 1",
        );
    }
    assert_refused(act(&[0.0; 2], 0, &[]), Argument, "'pixels' has 2 values");
    assert_refused(act(&[0.0; 3], 7, &[]), Backend, "native failed");
    let (pixels, mode) = (Tensor::new("pixels", &[9u8, 0, 0]), Tensor::new("mode", &[0i64]));
    assert_eq!(policy.act_tensors(&[pixels, mode], &[]).unwrap(), [0.0]);
    assert_refused(policy.act_tensors(&[pixels], &[]), Argument, "'mode' needs exactly one");
    assert_refused(policy.act_tensors(&[pixels, mode, mode], &[]), Argument, "exactly one");
    assert_refused(policy.act_tensors(&[Tensor::new("x", &[0u8])], &[]), Argument, "no 'x'");
}

#[test]
fn one_flat_observation_fills_several_inputs_in_the_stated_order() {
    let mut model = models::masked_choice();
    model.metadata(metadata::OBSERVATION_ROW, "mode\npixels");
    let mut policy = open(&model, &[]).unwrap();
    assert_eq!((policy.observation_size(), &*policy.inputs()[0].name), (4, "mode"));
    assert_eq!(without_allocating(|| policy.act(&[0.0, 1.0, 5.0, 3.0])).unwrap(), [1.0]);
    assert_eq!(policy.act(&[1.0, 1.0, 5.0, 3.0]).unwrap(), [0.0]);
}

#[test]
fn a_model_that_ends_at_its_scores_gives_the_best_that_is_allowed() {
    let mut guessed = open(&passing("q_values", "3"), &[]).unwrap();
    assert_eq!(guessed.act(&[1.0, 3.0, 2.0]).unwrap(), [1.0]);
    assert!(guessed.warnings().iter().any(|it| it.code == WarningCode::GuessedScores));

    let options = [("action_output", "y"), ("scores_output", "y")];
    let mut told = open(&passing("y", "3"), &options).unwrap();
    let action = without_allocating(|| told.act_masked(&[1.0, 3.0, 2.0], &[true, false, true]));
    assert_eq!(action.unwrap(), [2.0]);
    assert_eq!(told.warnings(), []);

    let mut model = passing("y", "4");
    model.metadata(metadata::ACTION_SPACE, r#"{"type":"MultiDiscrete","nvec":[2,2]}"#);
    let mut parts = open(&model, &[]).unwrap();
    assert_eq!(parts.act(&[1.0, 2.0, 4.0, 3.0]).unwrap(), [1.0, 0.0]);
    assert_refused(parts.act_masked(&[0.0; 4], &[true, true, false, false]), Argument, "no action");
}

#[test]
fn an_index_counts_from_zero_wherever_the_space_starts() {
    let mut model = passing("scores", "3");
    model.node("ArgMax", &["scores"], &["action"], &[("axis", rldb_onnx::build::Value::Int(1))]);
    model.output("action", rldb_policy::DataType::I64, dims("batch,1"));
    model.metadata(metadata::ACTION_SPACE, r#"{"type":"Discrete","n":3,"start":-1}"#);
    let mut policy = open(&model, &[]).unwrap();
    assert_eq!(policy.act(&[1.0, 2.0, 3.0]).unwrap(), [2.0]);
    assert_eq!(policy.act_masked(&[3.0, 2.0, 1.0], &[false, true, true]).unwrap(), [1.0]);
}

#[test]
fn a_nan_behind_an_argmax_is_refused_and_minus_infinity_is_not() {
    let mut model = Builder::new(17);
    model.input("obs", F32, dims("batch,2"));
    model.node("Log", &["obs"], &["logits"], &[]);
    model.node("ArgMax", &["logits"], &["action"], &[("axis", rldb_onnx::build::Value::Int(1))]);
    model.output("action", rldb_policy::DataType::I64, dims("batch,1"));
    model.output("logits", F32, dims("batch,2"));
    let mut policy = open(&model, &[]).unwrap();
    assert_eq!(policy.act(&[0.0, 1.0]).unwrap(), [1.0]);
    assert_eq!(policy.act_masked(&[1.0, 2.0], &[true, false]).unwrap(), [0.0]);
    assert_refused(policy.act(&[1.0, -1.0]), NotFinite, "NaN as value 1 of 'logits'");
}

#[test]
fn an_action_of_floats_and_indices_is_not_called_discrete() {
    let mut model = passing("continuous_actions", "2");
    let axis = [("axis", rldb_onnx::build::Value::Int(1))];
    model.node("ArgMax", &["obs"], &["discrete_actions"], &axis);
    model.output("discrete_actions", rldb_policy::DataType::I64, dims("batch,1"));
    let mut policy = open(&model, &[]).unwrap();
    // Python would cut each value down to a whole number.
    assert!(!policy.is_discrete());
    assert_eq!(policy.act(&[0.25, 0.75]).unwrap(), [0.25, 0.75, 1.0]);
}

#[test]
fn a_chunk_is_asked_for_once_in_so_many_steps() {
    let mut model = passing("actions", "3,2");
    let whole = open(&model, &[]).unwrap();
    assert_eq!((whole.action_size(), whole.warnings()[0].code), (6, WarningCode::LooksLikeChunk));
    assert_refused(open(&model, &[("chunk_steps", "4")]), Model, "the option chunk_steps");
    model.metadata(metadata::CHUNK_STEPS, "2");
    let mut policy = open(&model, &[]).unwrap();
    let (first, second) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [7.0; 6]);
    without_allocating(|| {
        assert_eq!(policy.act(&first).unwrap(), [1.0, 2.0]);
        assert!(policy.act(&[f32::NAN; 6]).is_err());
        assert_eq!(policy.act(&second).unwrap(), [3.0, 4.0]);
        assert_eq!(policy.act(&second).unwrap(), [7.0, 7.0]);
        policy.reset().unwrap();
        assert_eq!(policy.act(&first).unwrap(), [1.0, 2.0]);
    });
}

#[test]
fn a_policy_may_change_threads() {
    let mut policy = open(&models::accumulator(), &[]).unwrap();
    policy.act(&[1.0]).unwrap();
    assert_eq!(std::thread::spawn(move || policy.act(&[2.0]).unwrap()[0]).join().unwrap(), 3.0);
}
