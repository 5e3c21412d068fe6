//! A robot's log, with more in it than the observations, through each command that takes one.

use std::fmt::Write;

use rldb_tensor::DataType::F16;
use rldb_tensor::Tensor;
use rldb_tests::Sandbox;
use rldb_tests::models::{self, floats, tensor};
use serde_json::json;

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
    for file in ["log.csv", "timed.csv"] {
        sandbox.write(file, sandbox.text(file).replace("obs_", "state_"));
    }
    let listed = "columns 1 (time), 2-4 (state_0..state_2), 5-6 (act_0..act_1)";
    let infer =
        |file| sandbox.run(&format!("rldb infer model.onnx --observations {file}")).exits(2);
    infer("timed.csv").says(&[
        "takes 3 values a row, and got 6",
        listed,
        "'timed.csv:state_0..state_2'",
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
    infer("").exits(2).says(&["'log.csv:obs.pixels=FIRST-LAST,obs.mode=FIRST-LAST'"]);
    for choice in [":obs.pixels=r..b,obs.mode=mode", ":OBS.Pixels=R..B", ":r..b"] {
        let record = infer(choice).exits(0).only("inference");
        assert_eq!(record["values"]["actions"], json!([[1.0], [0.0]]));
    }
    sandbox.write("log.csv", "Mode,pixels,action_masks\n0,[1 9 3],[ True False  True]\n");
    let values = infer("").exits(0).only("inference")["values"].take();
    assert_eq!([&values["actions"], &values["masked_actions"]], [&json!([[1.0]]), &json!([[2.0]])]);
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

#[test]
fn columns_with_the_inputs_name_serve_every_command_unchosen() {
    let sandbox = sandbox();
    let run = sandbox.run("rldb infer model.onnx --observations log.csv").exits(0);
    assert_eq!(run.only("inference")["values"]["actions"][59][0], 61.0);
    assert_eq!(run.stderr, "");
    for line in [
        "verify model.onnx --backend native --golden 'log.csv:actions=act_*'",
        "verify model.onnx --backend native --observations log.csv",
        "benchmark model.onnx --num-runs 5 --no-monitor --observations log.csv",
        "quantize model.onnx --mode static --calibration-file log.csv -o small.onnx",
        "compare model.onnx model.onnx --observations log.csv",
        "tune model.onnx --backend native --duration 0.01 --observations log.csv",
    ] {
        sandbox.run(&format!("rldb {line}")).exits(0);
    }
}

#[test]
fn columns_with_the_joints_names_go_in_the_models_order() {
    let sandbox = Sandbox::default();
    let mut model = models::linear("batch,");
    model.metadata("joint_names", "x,y,z");
    sandbox.model("model.onnx", &model);
    sandbox.write("log.csv", "Z,Y,X\n3,2,1\n");
    let run = sandbox.run("rldb infer model.onnx --observations log.csv").exits(0);
    let run = run.says(&["in the order of the model's joints"]);
    assert_eq!(run.only("inference")["values"]["actions"], json!([[3.0, -4.0]]));
}

#[test]
fn an_index_never_fills_up_a_row_that_is_too_short() {
    let sandbox = sandbox();
    sandbox.write("log.csv", "Unnamed: 0,a,b\n0,1.5,2\n1,4.5,5\n");
    let run = sandbox.run("rldb infer model.onnx --observations log.csv");
    run.exits(2).says(&["takes 3 values a row, and got 2", "left out as pandas' index"]);
}

#[test]
fn the_chosen_array_is_used_whatever_else_the_file_holds() {
    let sandbox = sandbox();
    let rows = |first: f64| floats(&[40, 3], &[first, 0.0, 0.0].repeat(40));
    for rival in ["obs.obs", "in.obs", "observations", "OBS.Obs"] {
        sandbox.arrays("log.npz", &[(rival, rows(1.0)), ("states", rows(7.0))]);
        for (choice, expected) in [(":states", 7.0), (":obs.OBS=States", 7.0), ("", 1.0)] {
            let run = sandbox.run(&format!("rldb infer model.onnx --observations log.npz{choice}"));
            let values = run.exits(0).only("inference")["values"].take();
            let actions = values.as_object().unwrap().values().next().unwrap();
            assert_eq!(actions[0][0], expected, "{rival}{choice}");
        }
    }
}

#[test]
fn an_array_whose_name_only_begins_like_an_observations_is_left_alone() {
    let sandbox = sandbox();
    let rows = floats(&[40, 3], &Vec::from_iter((0..120).map(f64::from)));
    let other = || floats(&[3], &[0.0, f64::NAN, 0.0]);
    let stored = [("observations", rows), ("obs_mean", other()), ("stress_obs_std", other())];
    sandbox.arrays("log.npz", &stored);
    for line in [
        "infer model.onnx",
        "quantize model.onnx --mode fp16 -o small.onnx",
        "tune model.onnx --backend native --duration 0.01",
    ] {
        let run = sandbox.run(&format!("rldb {line} --observations log.npz")).exits(0);
        assert!(!run.stderr.contains("obs_mean"), "{line}: {}", run.stderr);
    }
}

#[test]
fn a_benchmark_reads_only_the_rows_that_it_uses() {
    let sandbox = Sandbox::default();
    let mut model = rldb_onnx::build::Builder::new(17);
    model.input("obs", F16, rldb_onnx::build::dims("batch,2097152"));
    model.node("Identity", &["obs"], &["action"], &[]);
    model.output("action", F16, rldb_onnx::build::dims("batch,2097152"));
    sandbox.model("wide.onnx", &model);
    let benchmark = "rldb benchmark --num-runs 1 --num-warmup 0 --no-monitor";
    // The pipe never ends, and serves both sizes of batch.
    let endless = "pendulum.onnx --batch-size 1,7 --observations <(yes 0.5,1,2)";
    let run = sandbox.run_capped(&format!("{benchmark} {endless}")).exits(0);
    assert_eq!(run.says(&["only the first 349525 observations"]).records("benchmark").len(), 2);

    // Two rows are used, and the third is not even there.
    sandbox.arrays("log.npy", &[("", Tensor::filled(F16, &[3, 1 << 21], 0.0).unwrap())]);
    let cut = format!("truncate -s -100 log.npy; {benchmark} wide.onnx --observations log.npy");
    sandbox.run(&cut).exits(0).says(&["only the first 2 observations"]);
    // Here the first axis is that of one observation, and is not cut.
    sandbox.arrays("log.npy", &[("", Tensor::filled(F16, &[1 << 21], 0.0).unwrap())]);
    let run = sandbox.run(&format!("{benchmark} wide.onnx --observations log.npy")).exits(0);
    assert!(!run.stderr.contains("only the first"), "{}", run.stderr);
}
