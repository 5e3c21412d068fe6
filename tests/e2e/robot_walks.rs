//! The example quadruped, in each command that takes a task. They need MuJoCo's library.

use rldb_tests::{Sandbox, in_repository};
use serde_json::{Value, json};

use crate::evaluate::numbers;

/// With episodes of two seconds, which have one push.
fn with_quadruped() -> Sandbox {
    let sandbox = Sandbox::default();
    for name in ["robot.xml", "task.yaml", "policy.onnx"] {
        sandbox.copy(&in_repository("examples/quadruped").join(name), name);
    }
    let task = sandbox.text("task.yaml");
    let short = task.replace("seconds: 10", "seconds: 2").replace("push_every: 2", "push_every: 1");
    assert_ne!(task, short);
    sandbox.write("task.yaml", short);
    sandbox
}

fn run(sandbox: &Sandbox, command: &str, flags: &str) -> rldb_tests::Run {
    sandbox.run(&format!("rldb {command} policy.onnx --env task.yaml {flags}"))
}

fn evaluation(sandbox: &Sandbox, flags: &str) -> Value {
    run(sandbox, "evaluate", &format!("--n-episodes 4 {flags}")).exits(0).only("evaluation")
}

/// The records of a benchmark whose every run took this long.
fn write_latencies(sandbox: &Sandbox, ms: f64) {
    let mut record =
        sandbox.run("rldb benchmark policy.onnx --num-runs 5").exits(0).only("benchmark");
    record["latency"]["latencies_ms"] = json!([ms]);
    sandbox.write("device.jsonl", record.to_string());
}

#[test]
fn the_results_do_not_depend_on_the_number_of_cores() {
    let sandbox = with_quadruped();
    for backend in ["native", "ort"] {
        let [one, three] = [1, 3].map(|threads| {
            evaluation(&sandbox, &format!("--backend {backend} --num-threads {threads}"))
        });
        assert_eq!(
            (&one["returns"], &one["locomotion"]),
            (&three["returns"], &three["locomotion"])
        );
        assert_eq!((&one["failures"], &one["warnings"]), (&json!(0), &json!([])));
    }
}

#[test]
fn each_delay_gives_a_result_and_is_rounded_up_to_physics_steps() {
    let sandbox = with_quadruped();
    let all = run(&sandbox, "evaluate", "--n-episodes 4 --delay-ms 0,9,12,20,200")
        .exits(0)
        .records("evaluation");
    let delays = |field| Vec::from_iter(all.iter().map(|it| it["delay"][field].as_f64().unwrap()));
    assert_eq!(delays("ms"), [0.0, 9.0, 12.0, 20.0, 200.0]);
    assert_eq!(delays("applied_ms"), [0.0, 12.0, 12.0, 20.0, 200.0]);
    assert_eq!(all[0]["returns"], evaluation(&sandbox, "")["returns"]);
    assert_ne!(all[0]["returns"], all[1]["returns"]);
    assert_eq!(all[1]["returns"], all[2]["returns"]);
    assert_eq!(all[3]["returns"], evaluation(&sandbox, "--delay-steps 1")["returns"]);
    let mean = |at: usize| all[at]["mean_reward"].as_f64().unwrap();
    assert!(mean(4) < 0.9 * mean(0));
    write_latencies(&sandbox, 9.0);
    assert_eq!(all[1]["returns"], evaluation(&sandbox, "--latency-from device.jsonl")["returns"]);
}

#[test]
fn compare_delays_both_models_or_one_against_itself() {
    let sandbox = with_quadruped();
    let flags = "--n-episodes 20 --reward-tolerance 20% --num-samples 100 --delay-ms";
    let alone = run(&sandbox, "compare", &format!("{flags} 4,200")).exits(1).records("comparison");
    assert_eq!([&alone[0]["verdict"], &alone[1]["verdict"]], ["pass", "fail"]);
    assert_eq!(alone[0]["reward"]["reference_returns"], alone[1]["reward"]["reference_returns"]);
    assert_eq!(
        alone[1]["reward"]["candidate_failures"],
        alone[1]["reward"]["candidate_locomotion"]["falls"]
    );
    assert_eq!(alone[0]["joint_names"][2], "FL_knee");
    let twice = run(&sandbox, "compare policy.onnx", &format!("{flags} 200")).exits(1);
    assert_eq!(twice.only("comparison")["reward"], alone[1]["reward"]);
    // A field that ONNX does not know makes another file of the same policy.
    sandbox.write("copy.onnx", [sandbox.read("policy.onnx"), vec![0xf8, 0x07, 0]].concat());
    let both =
        run(&sandbox, "compare copy.onnx", &format!("{flags} 4")).exits(0).only("comparison");
    assert_eq!(both["reward"]["reference_returns"], alone[0]["reward"]["candidate_returns"]);
    assert_eq!(
        (&both["reward"]["mean_difference"], &both["delay"]["ms"]),
        (&json!(0.0), &json!(4.0))
    );
}

#[test]
fn an_error_inside_a_step_names_the_step_and_leaves_no_log() {
    let sandbox = with_quadruped();
    // This is enough until its feet touch the floor.
    let robot =
        sandbox.text("robot.xml").replace("<worldbody>", "<size memory=\"9K\"/><worldbody>");
    sandbox.write("robot.xml", robot);
    run(&sandbox, "evaluate", "--n-episodes 1").exits(2).says(&[
        "in task.yaml, at step",
        "of seed 0",
        "memory",
    ]);
    assert!(!sandbox.path("MUJOCO_LOG.TXT").exists());
}

#[test]
fn the_worst_episode_is_kept_as_it_was_played() {
    let record = evaluation(&with_quadruped(), "--worst-episode --delay-ms 8");
    let drawn: f64 = numbers(&record["worst_scene"]["rewards"]).iter().sum();
    assert!((drawn - record["worst_episodes"][0]["reward"].as_f64().unwrap()).abs() < 1e-5);
    assert_eq!(record["worst_scene"]["poses"].as_array().unwrap().len(), 100);
}

#[test]
fn each_margin_passed_and_a_little_more_did_not() {
    let sandbox = with_quadruped();
    // That is within its margin, and still it would miss ticks.
    write_latencies(&sandbox, 25.0);
    let flags = "--n-episodes 20 --reward-tolerance 20% --latency-from device.jsonl";
    let margin = run(&sandbox, "margin", flags).exits(0).only("margin");
    for (name, unit) in [("delay_ms", 4.0), ("push_speed", 0.1), ("sensor_noise", 0.25)] {
        let most = margin[name].as_f64().unwrap();
        let trials = margin["trials"].as_array().unwrap().iter();
        let mut trials =
            trials.filter(|it| it["disturbance"] == name).skip_while(|it| it["amount"] != most);
        let (last, next) = (trials.next().unwrap(), trials.next().unwrap());
        assert!(last["verdict"] == "pass" && next["verdict"] != "pass", "{name}");
        assert!(next["amount"].as_f64().unwrap() <= 1.1 * most + unit + 1e-9, "{name}");
    }
    let summary = margin["summary"].as_str().unwrap();
    assert!(summary.contains(&format!(
        "walks with up to {} ms of delay",
        margin["delay_ms"].as_f64().unwrap()
    )));
    assert!(
        summary.ends_with("answers within 25 ms, which is longer than a step.")
            && margin["passed"] == false
    );
    run(&sandbox, "margin", "--n-episodes 5").exits(2).says(&["5 episodes are too few"]);
}

#[test]
fn tune_gives_its_final_verdict_under_harder_pushes() {
    let sandbox = with_quadruped();
    let flags = "--backend native --n-episodes 10 --reward-tolerance 40% --goal size";
    let candidates = run(&sandbox, "tune", flags).exits(0).records("candidate");
    let (chosen, others) = candidates.split_last().unwrap();
    assert_eq!((&chosen["chosen"], &chosen["reward"]["push_speed"]), (&json!(true), &json!(1.0)));
    let mut searched =
        others.iter().filter(|it| it["stage"] != "final" && it["reward"].is_object());
    assert!(searched.next().unwrap()["reward"]["push_speed"].is_null());
}
