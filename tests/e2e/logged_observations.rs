//! A robot's log, with more in it than the observations, through each command that takes one.

use std::fmt::Write;

use rldb_tensor::DataType::F16;
use rldb_tests::Sandbox;
use rldb_tests::models::{self, floats, tensor};

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.model("model.onnx", &models::linear("batch,"));
    let mut log = "time,obs_0,obs_1,obs_2,act_0,act_1\n".to_owned();
    for n in 1..=60 {
        writeln!(log, "12:00:{n},{n},1,0.5,{},0", n + 1).unwrap();
    }
    sandbox.write("log.csv", &log);
    sandbox.write("timed.csv", log.replace("12:00:", ""));
    sandbox
}

#[test]
fn a_log_with_other_columns_is_refused_with_a_list_and_the_way_to_choose() {
    let sandbox = sandbox();
    let listed = "columns 1 (time), 2-4 (obs_0..obs_2), 5-6 (act_0..act_1)";
    let infer =
        |file| sandbox.run(&format!("rldb infer model.onnx --observations {file}")).exits(2);
    infer("timed.csv").says(&[
        "takes 3 values a row, and got 6",
        listed,
        "'timed.csv:obs_0..obs_2'",
    ]);
    infer("log.csv").says(&["line 2, column 1", listed]);
    infer("log.csv:ob_0").says(&["log.csv", "no column is named 'ob_0'", listed]);
}

#[test]
fn chosen_columns_serve_every_command() {
    let sandbox = sandbox();
    let record =
        sandbox.run("rldb infer model.onnx --observations log.csv:2-4").exits(0).only("inference");
    assert_eq!(record["observations"], "log.csv");
    assert_eq!(record["values"]["actions"][59][0], 61.0);
    for line in [
        "verify model.onnx --backend native --golden 'log.csv:obs_*,actions=act_*'",
        "verify model.onnx --backend native --observations log.csv:obs_0..obs_2",
        "benchmark model.onnx --num-runs 5 --no-monitor --observations 'log.csv:obs_*'",
        "quantize model.onnx --mode static --calibration-file log.csv:2-4 -o small.onnx",
        "compare model.onnx model.onnx --observations log.csv:2-4",
    ] {
        sandbox.run(&format!("rldb {line}")).exits(0);
    }
    sandbox.run("rldb verify model.onnx --golden log.csv:2-4,actions=6,5").exits(1);
}

#[test]
fn logged_discrete_actions_are_held_against_the_argmax_of_scores() {
    let verify = |place| format!("rldb verify model.onnx --golden log.csv:2-4,actions={place}");
    sandbox().run(&verify(6)).exits(0).says(&["argmax"]);
    sandbox().run(&verify(3)).exits(1);
}

#[test]
fn a_log_is_not_replaced_and_a_file_of_the_whole_name_wins() {
    let sandbox = sandbox();
    let log = sandbox.text("log.csv");
    sandbox.write("log.onnx", &log);
    for line in [
        "infer model.onnx --observations log.csv:2-4 -o log.csv",
        "benchmark model.onnx --observations log.csv:2-4 -o log.csv",
        "quantize model.onnx --calibration-file log.onnx:2-4 -o log.onnx",
        "tune model.onnx --observations log.onnx:2-4 --output-model log.onnx",
    ] {
        sandbox.run(&format!("rldb {line}")).exits(2).says(&["is an input"]);
    }
    assert_eq!([sandbox.text("log.csv"), sandbox.text("log.onnx")], [&*log; 2]);
    sandbox.write("log.csv:2-4", "7,0,0\n");
    for typed in ["log.csv:2-4", "log.csv:2-4:1-3", "<(cat log.csv:2-4)"] {
        let run = sandbox.run(&format!("rldb infer model.onnx --observations {typed}")).exits(0);
        assert_eq!(run.only("inference")["values"]["actions"][0][0], 7.0);
    }
}

#[test]
fn each_of_several_inputs_gets_its_own_columns() {
    let sandbox = Sandbox::default();
    sandbox.model("model.onnx", &models::masked_choice());
    sandbox.write("log.csv", "r,g,b,mode\n1,9,3,0\n1,2,3,1\n");
    let infer =
        |choice| sandbox.run(&format!("rldb infer model.onnx --observations log.csv{choice}"));
    for choice in ["", ":r..b"] {
        infer(choice).exits(2).says(&["'log.csv:obs.pixels=FIRST-LAST,obs.mode=FIRST-LAST'"]);
    }
    let record = infer(":obs.pixels=r..b,obs.mode=mode").exits(0).only("inference");
    assert_eq!(record["values"]["actions"], serde_json::json!([[1.0], [0.0]]));
}

#[test]
fn numpy_files_are_chosen_from_too_and_a_nan_is_pointed_out() {
    let sandbox = sandbox();
    sandbox.arrays("log.npy", &[("", tensor(F16, &[1, 4], &[9.0, 1.0, 2.0, 3.0]))]);
    sandbox.arrays("log.npz", &[("states", floats(&[2, 3], &[1.0, 2.0, 3.0, 0.0, f64::NAN, 0.0]))]);
    let infer = |file| sandbox.run(&format!("rldb infer model.onnx --observations {file}"));
    infer("log.npy").exits(2).says(&["columns 1-4"]);
    infer("log.npz").exits(2).says(&["'log.npz:NAME'"]);
    sandbox.write("gap.csv", "1,2,3\n0,NaN,0\n");
    let with_nan = ["log.npz:states", "gap.csv"].map(|file| infer(file).says(&["first in row 2"]));
    for run in with_nan.into_iter().chain([infer("log.npy:2-4")]) {
        assert_eq!(run.exits(0).only("inference")["values"]["actions"][0][1], -4.0);
    }
}
