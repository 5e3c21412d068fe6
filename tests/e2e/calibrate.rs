//! `rldb calibrate`, and the commands that read its files.

use rldb_tests::Sandbox;

use crate::evaluate::{numbers, with_fakes};

#[test]
fn a_seed_and_a_strategy_decide_the_file() {
    let sandbox = Sandbox::default();
    let collect = |flags: &str| {
        let line = format!("rldb calibrate Pendulum-v1 --model pendulum.onnx -n 100 {flags}");
        sandbox.run(&line).exits(0);
        sandbox.array("calibration.npz", "observations")
    };
    let mixed = collect("-s mixed");
    assert_eq!(mixed.shape(), [100, 3]);
    assert!(collect("-s mixed --seed 42 --n-envs 3 --num-threads 2") == mixed);
    for flags in ["-s mixed --seed 7", "-s random", "-s policy"] {
        assert!(collect(flags) != mixed, "{flags}");
    }
}

#[test]
fn the_samples_span_many_episodes_and_the_statistics_are_theirs() {
    let sandbox = with_fakes();
    let line = "rldb calibrate fake_envs:FakeCounts-v0 --env-kwargs '{\"length\": 40}' -n 50";
    let record = sandbox.run(line).exits(0).only("calibration");
    let values: Vec<f64> = sandbox.array("calibration.npz", "observations").iter_f64().collect();
    let column = |at: usize| values.iter().skip(at).step_by(4).copied();
    // The fake observes its seed and its step.
    assert!(column(0).eq((42..52).flat_map(|seed| [f64::from(seed); 5])));
    assert!(column(1).any(|step| step > 30.0));
    assert_eq!((&record["episodes"], &record["strategy"]), (&10.into(), &"random".into()));
    let statistics = &record["arrays"][0];
    assert_eq!(numbers(&statistics["mean"])[..2], [46.5, column(1).sum::<f64>() / 50.0]);
    assert_eq!((numbers(&statistics["min"])[0], numbers(&statistics["max"])[0]), (42.0, 51.0));
    assert!((numbers(&statistics["std"])[0] - 8.25f64.sqrt()).abs() < 1e-9);
}

#[test]
fn the_other_commands_read_the_file_and_a_recurrent_policy_gets_whole_openings() {
    let sandbox = with_fakes();
    sandbox.run("rldb calibrate CartPole-v1 --sb3-model lstm.zip -n 40 -o seen.npz").exits(0);
    let starts: Vec<f64> = sandbox.array("seen.npz", "episode_starts").iter_f64().collect();
    assert_eq!(starts[..2], [1.0, 0.0]);
    for line in [
        "infer lstm.zip --observations seen.npz --output actions.npz",
        "benchmark lstm.zip --observations seen.npz --num-runs 5",
        "quantize dqn.d3 -m static --calibration-file seen.npz -o small.onnx",
    ] {
        sandbox.run(&format!("rldb {line}")).exits(0);
    }
    assert_eq!(sandbox.array("actions.npz", "actions").len(), 40);
}

#[test]
fn what_cannot_be_collected_is_refused_and_writes_nothing() {
    let sandbox = Sandbox::default();
    for (flags, part) in [
        ("", "name an environment"),
        ("Pendulum-v1 -s mixed", "add --model"),
        ("Pendulum-v1 -o seen.csv", "end its name in .npz"),
        ("CartPole-v1 --model pendulum.onnx", "CartPole-v1 gives [4]"),
        ("--minari any/data-v0 --frame-stack 4", "drop the wrappers"),
    ] {
        sandbox.run(&format!("rldb calibrate {flags}")).exits(2).says(&[part]);
    }
    assert!(!sandbox.path("calibration.npz").exists());
}
