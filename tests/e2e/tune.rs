//! `rldb tune`. No test asserts a speed: a deadline is either impossible or generous.

use rldb_onnx::build::{Builder, dims};
use rldb_tensor::DataType;
use rldb_tests::models::floats;
use rldb_tests::{Run, Sandbox, reference_data};
use serde_json::Value;

const QUICK: &str = "--backend native --duration 0.01";

fn chosen(run: &Run) -> Value {
    let candidates = run.records("candidate");
    assert!(candidates.iter().all(|one| !one["reason"].as_str().unwrap().is_empty()));
    assert_eq!(candidates.iter().filter(|one| one["chosen"] == true).count(), 1);
    candidates.last().cloned().filter(|last| last["chosen"] == true).unwrap()
}

#[test]
fn every_form_is_tried_on_every_backend_and_the_smallest_that_passes_is_written() {
    let sandbox = Sandbox::default();
    let flags = "--goal size --n-episodes 200 --rate 1000 --deadline-ms 5000 --duration 0.02";
    let run = sandbox
        .run(&format!("rldb tune pendulum.onnx --env Pendulum-v1 {flags} --output-model best.onnx"))
        .exits(0);
    let (all, winner) = (run.records("candidate"), chosen(&run));
    for backend in rldb_tests::BACKENDS {
        let timed =
            |one: &&Value| one["backend"]["name"] == backend && one["deadline"]["ticks"] == 20;
        assert_eq!(all.iter().filter(timed).count(), 5, "{backend}");
    }
    assert_eq!(
        all.iter().filter_map(|one| one["size_bytes"].as_u64()).min(),
        winner["size_bytes"].as_u64()
    );
    assert_eq!(winner["size_bytes"], sandbox.read("best.onnx").len());
    let searched =
        all.iter().find(|one| one["mode"] == "fp16" && one["backend"]["name"] == "native").unwrap();
    assert_ne!(searched["reward"]["first_seed"], winner["reward"]["first_seed"]);
    let reference =
        all.iter().find(|one| one["mode"] == "fp32" && one["backend"]["name"] == "native").unwrap();
    assert_eq!(reference["reward"]["candidate_mean"], searched["reward"]["reference_mean"]);
    assert_eq!(reference["reward"]["interval"], serde_json::json!([0.0, 0.0]));
    let fresh =
        sandbox.run("rldb compare pendulum.onnx best.onnx --env Pendulum-v1 --n-episodes 200");
    assert_eq!(fresh.exits(0).only("comparison")["verdict"], "pass");
}

#[test]
fn fp32_wins_where_nothing_else_is_shown_to_keep_the_reward() {
    let sandbox = Sandbox::default();
    let line =
        format!("rldb tune pendulum.onnx --env Pendulum-v1 --goal size --n-episodes 5 {QUICK}");
    let run = sandbox.run(&line).exits(0);
    assert_eq!(chosen(&run)["mode"], "fp32");
    assert_eq!(run.records("candidate").iter().filter(|one| one["stage"] == "search").count(), 4);
    sandbox.run("rldb verify pendulum_tuned.onnx --golden pendulum.golden.npz").exits(0);
}

#[test]
fn nothing_is_written_when_no_candidate_meets_the_deadline() {
    let sandbox = Sandbox::default();
    let run = sandbox
        .run(&format!("rldb tune pendulum.onnx --no-env --deadline-ms 0.000001 {QUICK}"))
        .exits(1);
    let missed = |one: &&Value| one["reason"].as_str().unwrap().contains("misses the deadline");
    assert!(run.records("candidate").iter().filter(missed).count() >= 2);
    assert!(!sandbox.path("pendulum_tuned.onnx").exists());
}

#[test]
fn candidates_are_timed_under_the_scheduling_that_is_asked_for() {
    let sandbox = Sandbox::default();
    let tune = |cpu| format!("rldb tune pendulum.onnx --no-env {QUICK} --cpu {cpu}");
    let first = "$(grep ^Cpus_allowed_list /proc/self/status | grep -oE '[0-9]+' | sed -n 1p)";
    let cpu = sandbox.run(&format!("printf %s {first}")).stdout;
    assert_eq!(chosen(&sandbox.run(&tune(first)).exits(0))["options"]["cpu"], cpu);
    sandbox.run(&tune("1023")).exits(2).says(&["CPU 1023", "--cpu"]);
}

/// Two layers of 64 by 64. One weight of the first dwarfs the others, and meets an input that is
/// always zero, so that rounding wipes out all that matters in that layer.
fn fragile() -> Builder {
    let mut graph = Builder::new(17);
    let mut flow = graph.input("obs", DataType::F32, dims("batch,64"));
    for (name, outlier) in [("fragile", 1000.0), ("sturdy", 0.0)] {
        let weight = |at: u32| if at < 64 { outlier } else { f64::from(at * at % 97).sin() / 4.0 };
        let weights =
            graph.weight(&floats(&[64, 64], &(0..64 * 64).map(weight).collect::<Vec<_>>()));
        flow = graph.op("MatMul", &[&flow, &weights], &[]);
        name.clone_into(&mut graph.proto.graph.nodes.last_mut().unwrap().name);
    }
    graph.rename(&flow, "action");
    graph.output("action", DataType::F32, dims("batch,64"));
    graph
}

#[test]
fn a_sensitive_layer_is_kept_wide_judged_on_a_held_out_part_of_a_log() {
    let sandbox = Sandbox::default();
    sandbox.model("policy.onnx", &fragile());
    let value =
        |at: u32| if at.is_multiple_of(64) { 0.0 } else { f64::from(at % 1009).powi(2).sin() };
    sandbox.arrays(
        "log.npz",
        &[("observations", floats(&[400, 64], &(0..400 * 64).map(value).collect::<Vec<_>>()))],
    );
    let run =
        sandbox.run(&format!("rldb tune policy.onnx --observations log.npz {QUICK}")).exits(0);
    let weights =
        run.records("candidate").into_iter().find(|one| one["mode"] == "weights").unwrap();
    assert_eq!(
        (&weights["kept_layers"], &weights["verdict"]),
        (&["fragile"].into(), &"pass".into())
    );
    assert!(chosen(&run)["reason"].as_str().unwrap().contains("reward was not checked"));
}

#[test]
fn a_log_that_does_not_fit_is_an_error_and_a_short_one_a_warning() {
    let sandbox = Sandbox::default();
    sandbox.write("narrow.csv", "1,2\n".repeat(40));
    sandbox.write("short.csv", "1,0,0.5\n0,1,2\n".repeat(20));
    let tune = |log| {
        sandbox.run(&format!("rldb tune pendulum.onnx --no-env --observations {log} {QUICK}"))
    };
    tune("narrow.csv").exits(2).says(&["narrow.csv"]);
    tune("short.csv").exits(0).says(&["only 10 observations"]);
}

#[test]
fn the_tuned_model_never_replaces_its_source() {
    let run = Sandbox::default().run("rldb tune pendulum.onnx --output-model pendulum.onnx");
    run.exits(2).says(&["is an input"]);
}

/// `scripts/figures tuning` does the same for every agent.
#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn fragile_agents_in_the_reference_data_shrink_three_times_and_pass_on_fresh_seeds() {
    let sandbox = Sandbox::default();
    for (agent, episodes) in
        [("dqn/CartPole-v1_1/CartPole-v1", 100), ("qrdqn/MountainCar-v0_1/MountainCar-v0", 300)]
    {
        let agent =
            format!("'{}/zoo/{agent}.zip' --n-episodes {episodes}", reference_data().display());
        sandbox
            .run(&format!("rldb tune {agent} --goal size --output-model small.onnx {QUICK}"))
            .exits(0);
        let record =
            sandbox.run(&format!("rldb compare {agent} small.onnx")).exits(0).only("comparison");
        assert!(
            record["verdict"] == "pass" && record["size_ratio"].as_f64().unwrap() >= 3.0,
            "{agent}"
        );
    }
}
