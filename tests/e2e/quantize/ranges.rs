//! The default ranges of `static`, and the count of what they clip.

use rldb_tensor::DataType::F32;
use rldb_tensor::Tensor;
use rldb_tests::{Sandbox, in_repository};
use serde_json::json;

use super::{mlp, mlp_after, mse_on, of_layers, quantize, random, sandbox_with, times};

/// Calibrates on `rows.npz`, and gives the error on `unseen` with the default ranges and `minmax`.
fn static_errors(sandbox: &Sandbox, unseen: &Tensor) -> [f64; 2] {
    ["", "--ranges minmax"].map(|flags| {
        quantize(sandbox, &format!("-m static --calibration-file rows.npz {flags}"));
        mse_on(sandbox, unseen.clone())
    })
}

#[test]
fn static_ranges_hold_at_nearly_twice_the_calibration_data() {
    let sandbox = sandbox_with(&mlp(&[40, 64, 64, 40]), random(&[200, 40], 1));
    let [calm, _] = static_errors(&sandbox, &random(&[100, 40], 2));
    let [pushed, clipped] = static_errors(&sandbox, &times(&random(&[100, 40], 2), 1.9));
    assert!(pushed < 2.0 * calm && clipped > 100.0 * pushed, "{calm} {pushed} {clipped}");
}

#[test]
fn headroom_costs_no_precision_after_a_rectifier_or_a_bounded_function() {
    for function in ["Relu", "Elu", "Tanh", "Sigmoid"] {
        let model = mlp_after(&[40, 40], |model, input| model.op(function, &[&input], &[]));
        let sandbox = sandbox_with(&model, times(&random(&[200, 40], 1), 8.0));
        let [roomy, tight] = static_errors(&sandbox, &times(&random(&[200, 40], 2), 8.0));
        assert!(roomy < 1.2 * tight, "{function}: {roomy} against {tight}");
    }
}

#[test]
fn small_inputs_keep_their_detail_beside_large_ones_and_a_constant_one_keeps_its_room() {
    // The first input is in a unit 30 times as large as the others', and has smaller weights.
    let mut model = mlp(&[40, 40]);
    let scaled = |tensor: Tensor, first: f64, last: f64| {
        let factors = [&[first][..], &[1.0; 38], &[last]].concat();
        let values = tensor.iter_f64().zip(factors.iter().cycle()).map(|(value, by)| value * by);
        Tensor::from_f64(F32, tensor.shape(), values).unwrap()
    };
    let weights = scaled(random(&[40, 40], 7), 1.0 / 30.0, 0.1);
    model.proto.graph.initializers[0].raw_data = Some(weights.bytes().to_vec().into());
    // The last is a command that calibration never gave.
    let sandbox = sandbox_with(&model, scaled(random(&[200, 40], 1), 30.0, 0.0));
    let [roomy, tight] = static_errors(&sandbox, &scaled(random(&[100, 40], 2), 30.0, 50.0));
    assert!(roomy < tight / 20.0, "{roomy} against {tight}");
    let [roomy, tight] = static_errors(&sandbox, &scaled(random(&[100, 40], 2), 30.0, 0.0));
    assert!(roomy < tight / 20.0, "{roomy} against {tight}");
}

#[test]
fn an_input_that_only_jittered_in_calibration_is_not_clipped_at_its_usual_size() {
    // Beside one large input, the last is a command that stayed near zero.
    let rows = |seed, last: f64| {
        let factors = [&[8.0][..], &[0.1; 38], &[last]].concat();
        let rows = random(&[200, 40], seed);
        let values = rows.iter_f64().zip(factors.iter().cycle()).map(|(value, by)| value * by);
        Tensor::from_f64(F32, &[200, 40], values).unwrap()
    };
    let mut model = mlp(&[40, 40]);
    let mut weights: Vec<f64> = random(&[40, 40], 7).iter_f64().collect();
    weights.iter_mut().step_by(40).for_each(|of_the_large| *of_the_large /= 80.0);
    let weights = Tensor::from_f64(F32, &[40, 40], weights).unwrap();
    model.proto.graph.initializers[0].raw_data = Some(weights.bytes().to_vec().into());
    let [roomy, tight] = static_errors(&sandbox_with(&model, rows(1, 0.02)), &rows(2, 2.0));
    assert!(roomy < tight, "{roomy} against {tight}");
}

#[test]
fn clipping_is_counted_on_rows_that_the_ranges_were_not_fitted_to() {
    // One input of every tenth row is far out.
    let wild = random(&[50, 40], 2);
    let wild =
        wild.iter_f64().enumerate().map(|(at, value)| if at % 400 == 0 { 9.0 } else { value });
    let wild = Tensor::from_f64(F32, &[50, 40], wild).unwrap();
    let sandbox = sandbox_with(&mlp(&[40, 40, 40]), random(&[150, 40], 1));
    let both = Tensor::concat(&[&random(&[150, 40], 1), &wild], 0).unwrap();
    sandbox.arrays("both.npz", &[("observations", both)]);
    sandbox.arrays("wild.npz", &[("observations", wild)]);
    let line = "rldb quantize net.onnx -m static --keep fc1 --calibration-file";
    for (files, held_out) in
        [("rows.npz --observations wild.npz", "wild.npz"), ("both.npz", "last quarter of both.npz")]
    {
        let record = sandbox.run(&format!("{line} {files}")).only("model");
        let report = &record["quantization"];
        assert!(report["held_out"].as_str().unwrap().contains(held_out));
        assert_eq!(report["held_out_samples"], 50);
        assert_eq!(report["held_out_clipped_sample_share"], 0.1);
        assert_eq!(report["held_out_clipped_share"], 0.0025);
        assert_eq!(of_layers(report, "held_out_clipped_share"), json!([0.0025, null]));
        assert_eq!(record["warning_codes"], json!(["clipped_activations"]));
    }
    let shown = sandbox.run(&format!("{line} both.npz | rldb-report"));
    shown.prints(&["0.25% of the activations, in 10% of 50 held-out samples", "layer 'fc0'"]);

    let record = sandbox.run(&format!("{line} rows.npz")).exits(0).only("model");
    assert_eq!(record["quantization"]["held_out_clipped_share"], 0.0);
    assert_eq!(record["warnings"], json!([]));
    for unmeasured in ["-m static", "-m dynamic --calibration-file both.npz"] {
        assert!(quantize(&sandbox, unmeasured)["held_out_clipped_share"].is_null());
    }
}

#[test]
fn in_a_robot_task_clipping_is_counted_under_harder_pushes() {
    let sandbox = Sandbox::default();
    for name in ["policy.onnx", "robot.xml", "task.yaml"] {
        sandbox.copy(&in_repository(&format!("examples/quadruped/{name}")), name);
    }
    let short = sandbox.text("task.yaml").replace("seconds: 10", "seconds: 0.3");
    sandbox.write("task.yaml", short.replace("push_every: 2", "push_every: 0.1"));
    let [roomy, tight] = ["headroom", "minmax"].map(|ranges| {
        let flags = "--env task.yaml --calibration-samples 400 --n-episodes 2";
        let line = format!("rldb quantize policy.onnx -m static --ranges {ranges} {flags}");
        let report = sandbox.run(&line).only("model")["quantization"].take();
        assert_eq!(report["held_out"], "new episodes of task.yaml with pushes of up to 1 m/s");
        assert_eq!(report["held_out_samples"], 100);
        report["held_out_clipped_sample_share"].as_f64().unwrap()
    });
    assert!(roomy < tight, "{roomy} against {tight}");
}
