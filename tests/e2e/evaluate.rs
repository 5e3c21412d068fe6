//! `rldb evaluate`. The tests of fake environments need Gymnasium in `RLDB_PYTHON`.

use rldb_tests::{BACKENDS, Sandbox, in_repository, models, reference_data};
use serde_json::{Value, json};

const PENDULUM: &str = "rldb evaluate pendulum.onnx --env Pendulum-v1";

/// With the fake environments on the import path, and two policies that fit them and CartPole.
pub fn with_fakes() -> Sandbox {
    let mut sandbox = Sandbox::default();
    sandbox.set("PYTHONPATH", in_repository("tests/fixtures/envs").to_str().unwrap());
    sandbox.copy(&in_repository("tests/fixtures/agents/dqn_cartpole.d3"), "dqn.d3");
    sandbox.copy(&in_repository("tests/fixtures/agents/ppo_lstm_cartpole.zip"), "lstm.zip");
    sandbox
}

pub fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().unwrap().iter().map(|value| value.as_f64().unwrap()).collect()
}

fn evaluation(sandbox: &Sandbox, line: &str) -> Value {
    sandbox.run(line).exits(0).only("evaluation")
}

#[test]
fn a_seed_gives_its_episode_however_the_work_is_split_and_in_gymnasium_too() {
    let sandbox = Sandbox::default();
    let returns = |flags: &str| {
        numbers(&evaluation(&sandbox, &format!("rldb evaluate pendulum.onnx {flags}"))["returns"])
    };
    let alone = returns("--env Pendulum-v1 --n-episodes 7 --n-envs 1");
    assert_eq!(alone.len(), 7);
    assert!(alone.iter().all(|&reward| (-400.0..0.0).contains(&reward)), "{alone:?}");
    assert_eq!(returns("--env Pendulum-v1 -n 1500 --n-envs 5 --num-threads 3"), alone);
    assert_eq!(returns("--env-id Pendulum-v1 --n-episodes 2 --seed 5"), alone[5..]);
    let real = returns("--env-header \"env = gym.make('Pendulum-v1')\" --n-episodes 2");
    assert_eq!(real.len(), 2);
    assert!(real.iter().zip(&alone).all(|(real, ours)| (real - ours).abs() < 1e-2), "{real:?}");
}

#[test]
fn each_environment_has_its_own_state_on_every_backend() {
    let (sandbox, line) = (with_fakes(), "rldb evaluate lstm.zip --env CartPole-v1 --n-episodes 9");
    let alone = evaluation(&sandbox, &format!("{line} --n-envs 1"));
    let run = sandbox.run(&format!("{line} --n-envs 4 --num-threads 1 --backend all")).exits(0);
    assert_eq!(run.backends("evaluation"), BACKENDS);
    run.records("evaluation").iter().for_each(|all| assert_eq!(all["returns"], alone["returns"]));
}

#[test]
fn sampled_actions_repeat_by_seed() {
    let (sandbox, line) = (with_fakes(), "rldb evaluate lstm.zip --env CartPole-v1 --n-episodes 9");
    let returns = |flags: &str| evaluation(&sandbox, &format!("{line} {flags}"))["returns"].clone();
    let sampled = returns("--stochastic");
    assert_eq!(returns("--stochastic --n-envs 1"), sampled);
    assert_ne!(returns(""), sampled);
    sandbox.run(&format!("{PENDULUM} --stochastic")).exits(2).says(&["agent's own file"]);
}

#[test]
fn late_actions_lower_the_return_and_a_short_latency_does_not() {
    let sandbox = Sandbox::default();
    let with = |flags: &str| evaluation(&sandbox, &format!("{PENDULUM} --n-episodes 10 {flags}"));
    let mean = |record: &Value| record["mean_reward"].as_f64().unwrap();
    let on_time = with("");
    assert!(mean(&with("--delay-steps 4")) < mean(&on_time) - 200.0);

    let mut measured = sandbox.run("rldb benchmark pendulum.onnx --num-runs 20").only("benchmark");
    let mut replayed = |latency_ms: f64, flags: &str| {
        measured["latency"]["latencies_ms"] = json!([latency_ms]);
        // As two files that Windows saved, end to end.
        sandbox.write("in.jsonl", format!("\u{feff}{{}}\r\n\u{feff}{measured}\r\n"));
        with(&format!("--latency-from in.jsonl {flags}"))
    };
    assert_eq!(replayed(5.0, "")["returns"], on_time["returns"]);
    let late = replayed(160.0, "");
    assert!(mean(&late) < mean(&on_time) - 200.0);
    assert_eq!(late["delay"]["step_ms"], 50.0);
    assert_eq!(replayed(320.0, "--step-ms 100")["returns"], late["returns"]);
}

#[test]
fn the_reward_log_has_each_episode_and_its_success() {
    let sandbox = with_fakes();
    let line =
        "rldb evaluate dqn.d3 --env fake_envs:FakeSucceeds-v0 --n-episodes 4 --reward-log log";
    assert_eq!(evaluation(&sandbox, line)["success_rate"], 0.5);
    let log = sandbox.text("log/monitor.csv");
    let lines: Vec<&str> = log.lines().collect();
    assert!(lines[0].starts_with("#{") && lines[1] == "r,l,t,is_success", "{log}");
    assert!(lines[2].starts_with("5.000000,5,") && lines[2].ends_with(",True"), "{log}");
    assert!(lines.len() == 6 && lines[5].ends_with(",False"), "{log}");
}

#[test]
fn a_models_arguments_follow_its_environment_and_are_never_dropped_in_silence() {
    let sandbox = Sandbox::default();
    sandbox.copy(&in_repository("examples/pendulum.zip"), "agent.zip");
    sandbox.write("config.yml", "policy: MlpPolicy");
    sandbox.write("args.yml", "{env: Pendulum-v0, env_kwargs: {max_episode_steps: 7}}");
    let line = "rldb evaluate agent.zip --n-episodes 1";
    assert_eq!(evaluation(&sandbox, &format!("{line} --env Pendulum-v1"))["eval_timesteps"], 7);
    let header = format!("{line} --env-header \"env = gym.make('Pendulum-v1')\"");
    sandbox.run(&header).exits(0).says(&["trained with the arguments {\"max_episode_steps\":7}"]);
}

#[test]
fn what_does_not_fit_is_refused_with_the_reason() {
    let sandbox = with_fakes();
    sandbox.model("linear.onnx", &models::linear("batch,"));
    sandbox.write("other.jsonl", "{\"kind\": \"model\"}");
    for (flags, part) in [
        ("linear.onnx", "names no environment"),
        ("linear.onnx --env Pendulum-v1", "gives 2 action values, and the action space has 1"),
        ("pendulum.onnx --env CartPole-v1", "takes [3], and CartPole-v1 gives [4]"),
        ("pendulum.onnx --env Pendulum-v1 --latency-from other.jsonl", "no benchmark"),
        ("pendulum.onnx --env Pendulum-v1 --latency-from dqn.d3", "not JSON"),
        ("dqn.d3 --env fake_envs:FakeRaises-v0", "the motor is too hot"),
    ] {
        let run = sandbox.run(&format!("rldb evaluate {flags}")).exits(2).says(&[part]);
        assert!(run.records("evaluation").is_empty());
    }
}

/// Signals `$1` once the environment hangs, and waits for its processes and the workers to end.
const STOP: &str = r#"
set -m
env --default-signal=INT rldb evaluate dqn.d3 --env fake_envs:FakeHangs-v0 --env-kwargs '{"pids": "pids"}' &
until [ -e pids.hangs ]; do kill -0 $! || exit 9; sleep 0.02; done
cat /proc/$!/task/*/children >>pids
kill $1$!
wait $!
status=$?
for pid in $(cat pids); do
    while grep -qs '^State:.[^Z]' /proc/$pid/status; do [ $SECONDS -lt 60 ] || exit 8; sleep 0.02; done
done
exit $status"#;

#[test]
fn neither_ctrl_c_nor_a_kill_leaves_a_process() {
    std::thread::scope(|scope| {
        for (signal, status) in [("-INT -", 130), ("-KILL ", 137)] {
            scope.spawn(move || {
                let sandbox = with_fakes();
                sandbox.write("stop.sh", STOP);
                sandbox.run(&format!("bash stop.sh '{signal}'; exit $(($? - {status}))")).exits(0);
            });
        }
    });
}

/// The cells of each row of `returns.tsv`.
pub fn reference_returns() -> Vec<Vec<String>> {
    let table = std::fs::read_to_string(reference_data().join("returns.tsv")).unwrap();
    table.lines().skip(1).map(|row| row.split('\t').map(String::from).collect()).collect()
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn each_agent_of_the_reference_data_earns_gymnasiums_return_on_18_of_20_seeds() {
    let (sandbox, rows) = (Sandbox::default(), reference_returns());
    assert_eq!(rows.len(), 21);
    for row in rows {
        let agent = reference_data().join(format!("zoo/{}/{1}_1/{1}.zip", row[0], row[1]));
        let line = format!("rldb evaluate '{}' --n-episodes 20", agent.display());
        let ours = numbers(&evaluation(&sandbox, &line)["returns"]);
        let theirs = row[6].split(',').map(|cell| cell.parse::<f64>().unwrap());
        let close = theirs.zip(&ours).filter(|(a, b)| (a - *b).abs() <= 0.01 * a.abs()).count();
        assert!(close >= 18, "{close} for {row:?}: {ours:?}");
    }
}
