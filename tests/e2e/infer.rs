//! `rldb infer`.

use rldb_onnx::build::Builder;
use rldb_tensor::DataType::{Bool, F64, I64, U8};
use rldb_tensor::Tensor;
use rldb_tests::models::{self, floats, tensor};
use rldb_tests::{BACKENDS, Sandbox};

const INFER: &str = "rldb infer model.onnx --observations in.npz --output out.npz";

fn sandbox_with(model: &Builder, arrays: &[(&str, Tensor)]) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.model("model.onnx", model);
    sandbox.arrays("in.npz", arrays);
    sandbox
}

fn check(model: &Builder, flags: &str, arrays: &[(&str, Tensor)], expected: &[(&str, Tensor)]) {
    let sandbox = sandbox_with(model, arrays);
    for backend in BACKENDS {
        sandbox.run(&format!("{INFER} --backend {backend} {flags}")).exits(0).only("inference");
        for (key, values) in expected {
            assert_eq!(sandbox.array("out.npz", key), *values, "{key} on {backend}");
        }
    }
}

#[test]
fn rows_give_the_same_actions_whatever_the_batch_axis() {
    let rows =
        [("observations", tensor(F64, &[3, 3], &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 0.0, 1.0, 0.0]))];
    let actions = [("actions", floats(&[3, 2], &[3.0, -4.0, 9.0, -7.0, 1.0, 1.0]))];
    for (batch, flags) in
        [("batch,", ""), ("batch,", "--batch-size 2"), ("1,", ""), ("2,", ""), ("", "")]
    {
        check(&models::linear(batch), flags, &rows, &actions);
    }
}

#[test]
fn state_is_carried_between_rows_and_reset_when_an_episode_starts() {
    let rows = ("observations", floats(&[4, 1], &[1.0, 2.0, 3.0, 4.0]));
    let starts = ("episode_starts", tensor(Bool, &[4], &[1.0, 0.0, 1.0, 0.0]));
    let sums = |values: &[f64]| [("actions", floats(&[4, 1], values))];
    for flags in ["", "--batch-size 3"] {
        check(
            &models::accumulator(),
            flags,
            &[rows.clone(), starts.clone()],
            &sums(&[1.0, 3.0, 3.0, 7.0]),
        );
    }
    check(&models::accumulator(), "", &[rows], &sums(&[1.0, 3.0, 6.0, 10.0]));
}

#[test]
fn whole_calls_are_independent_and_give_every_output() {
    let calls = [("in.obs", floats(&[2, 2, 1], &[1.0, 2.0, 3.0, 4.0]))];
    let expected = [("out.sum_out", floats(&[2, 1, 2, 1], &[1.0, 2.0, 3.0, 4.0]))];
    check(&models::accumulator(), "", &calls, &expected);
}

#[test]
fn several_inputs_go_by_name_and_a_mask_allows_everything_unless_given() {
    let arrays = [
        ("obs.pixels", tensor(U8, &[2, 3], &[1.0, 9.0, 3.0, 1.0, 2.0, 3.0])),
        ("obs.mode", tensor(F64, &[2], &[0.0, 1.0])),
        ("action_masks", tensor(Bool, &[2, 3], &[1.0, 0.0, 1.0, 0.0, 1.0, 0.0])),
    ];
    let expected = [
        ("actions", tensor(I64, &[2], &[1.0, 0.0])),
        ("masked_actions", tensor(I64, &[2], &[2.0, 1.0])),
    ];
    check(&models::masked_choice(), "", &arrays, &expected);
    sandbox_with(&models::masked_choice(), &arrays[..1])
        .run(INFER)
        .exits(2)
        .says(&["in.npz", "'obs.mode'"]);
}

#[test]
fn dynamic_int8_runs_one_row_at_a_time_even_in_a_batch() {
    // Under the second row's scale, the first would round to even numbers.
    let rows = floats(&[2, 2], &[3.0, 255.0, 0.0, 510.0]);
    check(
        &models::dynamic_int8(),
        "--batch-size 2",
        &[("observations", rows.clone())],
        &[("actions", rows)],
    );
}

#[test]
fn observations_that_do_not_fit_are_refused() {
    let refused = |model: Builder, arrays: &[(&str, Tensor)], part: &str| {
        let sandbox = sandbox_with(&model, arrays);
        sandbox.run(INFER).exits(2).says(&["in.npz", part]);
        assert!(!sandbox.path("out.npz").exists());
    };
    refused(models::linear("batch,"), &[("observations", floats(&[1, 4], &[0.0; 4]))], "[1, 4]");
    refused(models::linear("batch,"), &[("observations", floats(&[0, 3], &[]))], "no rows");
    refused(models::linear("batch,"), &[("states", floats(&[1, 3], &[0.0; 3]))], "[states]");
    refused(models::linear("batch,"), &[("obs.typo", floats(&[1, 3], &[0.0; 3]))], "'obs.typo'");
    refused(
        models::masked_choice(),
        &[("obs.pixels", floats(&[1, 3], &[0.5; 3]))],
        "the value 0.5",
    );
}

#[test]
fn csv_goes_in_and_out_and_without_a_file_the_record_has_the_values() {
    let sandbox = Sandbox::default();
    sandbox.model("model.onnx", &models::linear("batch,"));
    sandbox.write("mes données.csv", "a;b;c\r\n0,5;1;2\r\n");
    let infer = "rldb infer model.onnx --observations 'mes données.csv'";
    sandbox.run(&format!("{infer} -o out.csv")).exits(0);
    assert_eq!(sandbox.text("out.csv"), "actions_0,actions_1\n1.5,-3\n");
    assert_eq!(sandbox.run(infer).exits(0).only("inference")["values"]["actions"][0][1], -3.0);
    sandbox.run(&format!("{infer} -o 'mes données.csv'")).exits(2).says(&["is an input"]);
}
