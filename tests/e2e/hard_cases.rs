//! Full disks, numbers out of range and policies that give NaN, in the commands that measure.

use rldb_onnx::build::{Builder, Value, dims};
use rldb_tensor::DataType::{Bool, F32, I64, U8};
use rldb_tests::{Sandbox, in_repository, models};

use crate::evaluate::with_fakes;

/// Stands for a full disk: each write to a file fails, and pipes go on.
const FULL: &str = "ulimit -f 0;";
const PENDULUM: &str = "pendulum.onnx --env Pendulum-v1";

/// It takes four values and a mask, and chooses the best of two scores in its graph.
fn chooser(weight: f64) -> Builder {
    let mut model = Builder::new(17);
    model.input("observation", F32, dims("batch,4"));
    model.input("action_masks", Bool, dims("batch,2"));
    let weights = model.weight(&models::floats(&[4, 2], &[weight; 8]));
    let lowest = model.weight(&models::floats(&[], &[-1e8]));
    model.node("MatMul", &["observation", &weights], &["scores"], &[]);
    let allowed = model.op("Where", &["action_masks", "scores", &lowest], &[]);
    let one_each = [("axis", Value::Int(1)), ("keepdims", Value::Int(0))];
    model.node("ArgMax", &[&allowed], &["action"], &one_each);
    model.output("action", I64, dims("batch"));
    model.output("scores", F32, dims("batch,2"));
    model
}

#[test]
fn a_full_disk_spoils_no_old_file_and_loses_no_result() {
    let sandbox = Sandbox::default();
    sandbox.copy(&in_repository("examples/pendulum.zip"), "zoo/td3/Pendulum-v1_1/Pendulum-v1.zip");
    let evaluate = format!("evaluate {PENDULUM} --n-episodes 1");
    for (line, file, kind) in [
        (&*format!("{evaluate} -o"), "é t.jsonl", "evaluation"),
        (&format!("{evaluate} -o"), "é t.md", "evaluation"),
        (&format!("{evaluate} --reward-log"), "é t.csv", "evaluation"),
        (
            "tune pendulum.onnx --no-env --backend native --duration 0.01 --output-model",
            "é t.onnx",
            "candidate",
        ),
        ("calibrate Pendulum-v1 -n 5 -o", "é t.npz", "error"),
    ] {
        sandbox.write(file, "earlier");
        let run = sandbox.run(&format!("{FULL} rldb {line} '{file}'")).exits(2).says(&[file]);
        assert!(
            !run.records(kind).is_empty() && !run.stdout.contains("\"output_model\""),
            "{line}"
        );
        assert_eq!(sandbox.text(file), "earlier");
    }
    let zoo = format!("{FULL} rldb zoo --log-dir zoo --no-hub --test-mode --env Pendulum-v1 -n 9");
    sandbox.write("zoo/td3/Pendulum-v1_1/Pendulum-v1/args.yml", "env: Pendulum-v1");
    sandbox.run(&zoo).exits(2).says(&["cannot be kept"]).only("evaluation");
    assert_eq!(sandbox.run("find . -name '.rldb-*'").stdout, "");
}

#[test]
fn a_full_standard_output_leaves_the_file_all_the_results() {
    let sandbox = Sandbox::default();
    let line = "rldb benchmark pendulum.onnx --num-runs 9 --batch-size 1,2 -o run.jsonl >/dev/full";
    let run = sandbox.run(line).exits(2);
    assert_eq!(run.stderr.matches("cannot write to standard output").count(), 1);
    assert_eq!(sandbox.run("cat run.jsonl").records("benchmark").len(), 2);
}

/// Not even root can make a file in `/proc`.
#[test]
fn a_read_only_folder_is_refused_by_name() {
    for line in [
        "benchmark pendulum.onnx -o /proc/it.html",
        "monitor -o /proc/it.jsonl",
        "calibrate Pendulum-v1 -o /proc/it.npz",
        "tune pendulum.onnx --output-model /proc/it.onnx",
        &format!("evaluate {PENDULUM} --reward-log /proc/it"),
        &format!("record {PENDULUM} --out /proc/it"),
    ] {
        let run = Sandbox::default().run(&format!("rldb {line}"));
        run.exits(2).says(&["/proc/it", "writable"]).only("error");
    }
}

#[test]
fn numbers_out_of_range_are_refused() {
    let sandbox = Sandbox::default();
    for (command, flags) in [
        (
            "benchmark pendulum.onnx",
            "num-runs duration rate deadline-ms batch-size threads timeout",
        ),
        ("evaluate pendulum.onnx", "n-episodes n-timesteps n-envs num-threads frame-stack step-ms"),
        ("compare pendulum.onnx", "n-episodes num-samples max-episode-steps"),
        ("calibrate", "num-samples"),
        ("monitor", "duration interval-ms"),
    ] {
        for flag in flags.split(' ') {
            for value in ["0", "-1", "nan", "inf", "10000000000000"] {
                let run = sandbox.run_capped(&format!("rldb {command} --{flag}={value}"));
                run.exits(2).says(&[flag, " from "]);
            }
        }
    }
    let line = format!("rldb record {PENDULUM} --n-episodes 10001");
    sandbox.run_capped(&line).exits(2).says(&["at most 10000 episodes"]);
}

#[test]
fn latencies_beyond_the_limits_are_refused() {
    let sandbox = Sandbox::default();
    let benchmark = sandbox.run("rldb benchmark pendulum.onnx --num-runs 1 --no-monitor").stdout;
    sandbox.write("many.jsonl", benchmark.repeat(1001));
    sandbox.write("long.jsonl", format!("{{\"a\":[{}0]}}", "0,".repeat(10_000_001)));
    for (file, limit) in [
        ("many.jsonl", "1000 benchmarks"),
        ("long.jsonl", "10,000,000 values"),
        ("huge.jsonl", "200 MB"),
    ] {
        let line =
            format!("truncate -s 9G huge.jsonl; rldb evaluate {PENDULUM} --latency-from {file}");
        sandbox.run_capped(&line).exits(2).says(&[file, limit]);
    }
}

#[test]
fn scores_that_are_nan_earn_nothing_though_the_argmax_hides_them() {
    let sandbox = Sandbox::default();
    sandbox.model("sound.onnx", &chooser(1.0));
    sandbox.model("nan.onnx", &chooser(f64::NAN));
    for command in ["evaluate", "tune", "record", "calibrate --model"] {
        let run = sandbox.run(&format!("rldb {command} nan.onnx --env CartPole-v1"));
        run.exits(2).says(&["NaN"]).only("error");
    }
    // The sound one's scores tie, so the two choose alike.
    for flags in ["--env CartPole-v1 --n-episodes 99", "--num-samples 9"] {
        let run = sandbox.run(&format!("rldb compare sound.onnx nan.onnx {flags}")).exits(1);
        assert!(run.only("comparison")["recommendation"].as_str().unwrap().contains("NaN"));
    }
    let run = sandbox.run("rldb benchmark nan.onnx --num-runs 9").exits(0).says(&["NaN"]);
    assert_eq!(run.only("benchmark")["non_finite_runs"], 9);
}

#[test]
fn an_observation_that_the_input_cannot_hold_earns_nothing() {
    let (sandbox, mut model) = (Sandbox::default(), Builder::new(17));
    model.input("observation", U8, dims("batch,4"));
    let floats = model.op("Cast", &["observation"], &[("to", Value::Int(1))]);
    let weights = model.weight(&models::floats(&[4, 2], &[1.0; 8]));
    model.node("MatMul", &[&floats, &weights], &["scores"], &[]);
    model.output("scores", F32, dims("batch,2"));
    sandbox.model("bytes.onnx", &model);
    let run = sandbox.run("rldb evaluate bytes.onnx --env CartPole-v1 --n-episodes 1");
    run.exits(2).says(&["'observation' takes uint8, which cannot hold"]).only("error");
}

#[test]
fn wrappers_and_samples_beyond_the_limits_are_refused() {
    let sandbox = Sandbox::default();
    let line = "rldb calibrate Pendulum-v1 -n 1000000 --frame-stack 100";
    sandbox.run_capped(line).exits(2).only("error");
    for (command, beyond) in [
        ("benchmark", "cpu=1024 gpu-index=1024 priority=100 num-warmup=-1 obs-shape=2147483649"),
        ("evaluate", "delay-steps=1000001 target-return=1e16"),
        ("tune", "max-misses=101 mse-threshold=1000001 reward-tolerance=-1"),
        ("quantize", "percentile=49"),
    ] {
        for flag in beyond.split(' ') {
            let run = sandbox.run_capped(&format!("rldb {command} pendulum.onnx --{flag}"));
            run.exits(2).says(&[flag.split_once('=').unwrap().0, "expected"]);
        }
    }
}

#[test]
fn a_calibration_file_holds_each_steps_mask_for_a_policy_that_takes_one() {
    let sandbox = with_fakes();
    sandbox.model("masked.onnx", &chooser(1.0));
    sandbox.run("rldb calibrate fake_envs:FakeMasks-v0 --model masked.onnx -n 20").exits(0);
    sandbox
        .run("rldb infer masked.onnx --observations calibration.npz --output acted.npz")
        .exits(0);
    // The fake observes its step, and allows only that step's parity.
    let observed = sandbox.array("calibration.npz", "observations").to_f64();
    let parities: Vec<f64> = observed.chunks(4).map(|row| row[1] % 2.0).collect();
    assert!(parities.contains(&1.0));
    assert_eq!(sandbox.array("acted.npz", "masked_actions").to_f64(), parities);
}
