//! `rldb benchmark`. A fake that sleeps gives lower bounds only, so a busy machine fails nothing.

use std::collections::HashSet;

use rldb_tests::{BACKENDS, Sandbox, models};
use serde_json::{Value, json};

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

fn on_fake(flags: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    let run = sandbox.run(&format!("rldb benchmark pendulum.onnx --backend fake {flags}"));
    (sandbox, run.exits(0).only("benchmark"))
}

fn warns(record: &Value, part: &str) -> bool {
    record["warnings"].to_string().contains(part)
}

#[test]
fn a_record_has_what_it_takes_to_repeat_it() {
    let (sandbox, record) = on_fake("--num-runs=37 --batch-size 4 --seed 9");
    let hash = sandbox.run("sha256sum pendulum.onnx").stdout;
    assert_eq!(record["model"]["sha256"], hash[..64]);
    assert_eq!(
        (&record["schema"], &record["seed"], &record["batch_size"]),
        (&json!(1), &json!(9), &json!(4))
    );
    assert_eq!(
        (&record["backend"]["version"], &record["options"]["num_warmup"]),
        (&json!("1.2.3"), &json!("50"))
    );
    assert!(record["time"].is_string() && record["platform"]["arch"].is_string());
    for figure in ["load_ms", "first_action_ms", "peak_rss_mb"] {
        assert!(number(&record[figure]) > 0.0);
    }
    let samples: Vec<f64> =
        record["latency"]["latencies_ms"].as_array().unwrap().iter().map(number).collect();
    let throughput = 37.0 * 4.0 / samples.iter().sum::<f64>() * 1e3;
    assert!((number(&record["latency"]["throughput_fps"]) / throughput - 1.0).abs() < 1e-9);
    assert!(samples.len() == 37 && warns(&record, "459") && record.get("deadline").is_none());
}

#[test]
fn by_default_it_runs_for_a_second_and_a_histogram_takes_over() {
    let (_, record) = on_fake("");
    let counts =
        record["latency"]["histogram"].as_array().unwrap().iter().map(|pair| number(&pair[1]));
    assert_eq!(counts.sum::<f64>(), number(&record["latency"]["runs"]));
    assert!(record["latency"].get("latencies_ms").is_none() && !warns(&record, "too few"));
    assert!((0.0..=100.0).contains(&number(&record["system"]["cpu_utilization"])));
    assert!(
        number(&record["system"]["cpu_memory_used_mb"])
            < number(&record["system"]["cpu_memory_total_mb"])
    );
    assert!(record["system"].get("gpu_utilization").is_none());
    assert!(on_fake("--num-runs 5 --no-monitor").1.get("system").is_none());
}

#[test]
fn the_first_action_is_a_figure_of_its_own() {
    let (_, record) = on_fake(
        "--num-runs 5 --num-warmup 0 --backend-option sleep_us=300000 --backend-option only_run=0",
    );
    assert!(number(&record["first_action_ms"]) >= 300.0);
    assert!(number(&record["latency"]["min_ms"]) < number(&record["first_action_ms"]));
    assert_eq!(record["phases_ms"]["sleep"], 300.0);
}

#[test]
fn a_stall_in_a_control_loop_makes_the_ticks_behind_it_miss_too() {
    let (_, record) = on_fake(
        "--rate 100 --num-runs 30 --backend-option sleep_us=55000 --backend-option only_run=55",
    );
    let deadline = &record["deadline"];
    assert_eq!((&deadline["ticks"], &deadline["rate_hz"]), (&json!(30), &json!(100.0)));
    assert!(number(&deadline["misses"]) >= 5.0 && number(&deadline["worst_response_ms"]) >= 55.0);
    assert!(
        number(&deadline["lateness"]["max_ms"]) >= 45.0 && warns(&record, "deadlines were missed")
    );
}

#[test]
fn a_backend_slower_than_the_period_misses_every_tick_of_the_duration() {
    let (_, record) =
        on_fake("--rate 100 --duration 0.3 --num-warmup 0 --backend-option sleep_us=50000");
    assert_eq!(
        (&record["deadline"]["ticks"], &record["deadline"]["misses"]),
        (&json!(30), &json!(30))
    );
    assert!(
        number(&record["deadline"]["unserved_ticks"]) >= 20.0 && warns(&record, "takes too long")
    );
}

#[test]
fn a_deadline_can_be_set_without_a_rate() {
    let (_, record) = on_fake("--num-runs 10 --deadline-ms 0.5 --backend-option sleep_us=600");
    assert_eq!(record["deadline"]["misses"], 10);
    assert!(record["deadline"].get("rate_hz").is_none());
}

#[test]
fn candidates_take_turns_on_the_same_varied_inputs() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("one", &[]);
    sandbox.fake_backend("two", &[]);
    let flags = "--num-runs 100 --num-warmup 0 --backend-option log=log";
    sandbox
        .run(&format!("rldb benchmark pendulum.onnx --backend one --backend two {flags}"))
        .exits(0);
    let log = sandbox.text("log");
    let runs: Vec<(&str, &str)> = log.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let inputs_of =
        |name| runs.iter().filter(|run| run.0 == name).map(|run| run.1).collect::<Vec<_>>();
    assert_eq!(inputs_of("one"), inputs_of("two"));
    assert_eq!(inputs_of("one").iter().collect::<HashSet<_>>().len(), 101);
    // The first actions, then ten rounds.
    assert_eq!(runs.chunk_by(|a, b| a.0 == b.0).count(), 2 + 2 * 10);
}

#[test]
fn real_observations_are_cycled_through() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    sandbox.write("log.csv", "a,b,c\n1,0,0\n2,0,0\n");
    let flags = "--observations log.csv --num-runs 2 --num-warmup 0 --backend-option log=log";
    sandbox.run(&format!("rldb benchmark pendulum.onnx --backend fake {flags}")).exits(0);
    assert_eq!(sandbox.text("log"), "fake 1\nfake 2\nfake 1\n");
}

#[test]
fn models_backends_and_batch_sizes_make_one_call() {
    let sandbox = Sandbox::default();
    sandbox.model("lstm.onnx", &models::lstm());
    sandbox.model("masked.onnx", &models::masked_choice());
    let run = sandbox.run("rldb benchmark lstm.onnx masked.onnx --backend all --batch-size 1,8 --num-runs 20 --profile");
    let records = run.exits(0).records("benchmark");
    assert_eq!(records.len(), 2 * BACKENDS.len() * 2);
    assert!(records.iter().all(|record| !record["profile"].as_array().unwrap().is_empty()));
    assert_eq!(records.last().unwrap()["computed_outputs"], json!(["action", "scores"]));
}

#[test]
fn nan_actions_and_unused_threads_are_warned_of() {
    let (_, record) = on_fake("--num-runs 10 --threads 4 --backend-option at_run=nan");
    assert!(warns(&record, "10 runs gave NaN") && warns(&record, "uses 1 of the 4 threads"));
}

#[test]
fn pinning_reaches_the_worker_and_a_refusal_is_an_error() {
    let mut sandbox = Sandbox::default();
    let allowed =
        sandbox.run("grep Cpus_allowed_list /proc/self/status | grep -oE '[0-9]+$'").stdout;
    let cpu = allowed.trim();
    sandbox.write(
        "launch",
        "(sleep 1; grep Cpus_allowed_list /proc/$$/status >&2) </dev/null & exec \"$@\"",
    );
    sandbox.set("RLDB_LAUNCHER", "sh launch");
    let run =
        sandbox.run(&format!("rldb benchmark pendulum.onnx --cpu {cpu} --rate 10 --duration 3"));
    assert_eq!(
        run.exits(0).says(&[&format!(":\t{cpu}\n")]).only("benchmark")["options"]["cpu"],
        cpu
    );
    sandbox.run("rldb benchmark pendulum.onnx --cpu 1023").exits(2).says(&["CPU 1023", "--cpu"]);
}

#[test]
fn priority_and_locked_memory_are_had_or_refused_with_a_remedy() {
    let sandbox = Sandbox::default();
    for (flag, option, value) in
        [("--priority 10", "priority", "10"), ("--lock-memory", "lock_memory", "true")]
    {
        let run =
            sandbox.run(&format!("rldb benchmark pendulum.onnx --rate 500 --num-runs 10 {flag}"));
        match run.status {
            Some(0) => assert_eq!(run.only("benchmark")["options"][option], value),
            _ => drop(run.exits(2).says(&["was refused", "ulimit"])),
        }
    }
}

#[test]
fn a_limit_on_locked_memory_is_named_before_any_timing() {
    let sandbox = Sandbox::default();
    // The limit is the worker's alone, so that the first check passes if it can. Root is held to
    // one only without that capability.
    let launcher = "ulimit -l 64
        [ $(id -u) != 0 ] || set -- setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock \"$@\"
        exec \"$@\"";
    sandbox.write("launch", launcher);
    let line = "RLDB_LAUNCHER='sh launch' rldb benchmark pendulum.onnx --num-runs 10 --lock-memory";
    let run = sandbox.run(line).exits(2).says(&["locking memory was refused", "ulimit -l"]);
    assert!(run.records("benchmark").is_empty());
    assert!(run.only("error")["message"].as_str().unwrap().ends_with("(--lock-memory)"));
}

#[test]
fn bad_flags_are_usage_errors() {
    let sandbox = Sandbox::default();
    for flags in [
        "--num-runs 0",
        "--rate nan",
        "--rate -1",
        "--batch-size 0",
        "--duration inf",
        "--obs-shape a",
        "--what",
    ] {
        let run = sandbox.run(&format!("rldb benchmark pendulum.onnx {flags}")).exits(2);
        assert!(run.says(&[flags.split(' ').next().unwrap()]).stdout.is_empty());
    }
    sandbox.run("rldb benchmark").exits(2).says(&["name a model"]);
    sandbox.run("rldb").exits(2).says(&["--help"]);
    sandbox.run("rldb benchmark --help").exits(0).prints(&["--rate", "Example"]);
}
