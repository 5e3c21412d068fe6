//! `rldb zoo`. No test reaches the real hub: each has `--no-hub` or its own `HF_ENDPOINT`.

use rldb_tests::{Run, Sandbox, in_repository, reference_data};
use serde_json::Value;

use crate::evaluate::reference_returns;

const ZOO: &str = "rldb zoo --log-dir zoo --no-hub -n 600";
const RUNS: [&str; 3] = ["ppo/Pendulum-v1_1", "ppo_lstm/CartPole-v1_1", "td3/Pendulum-v1_1"];
const STATISTICS: &str = "zoo/ppo/Pendulum-v1_1/Pendulum-v1/vecnormalize.pkl";

fn with_zoo() -> Sandbox {
    let sandbox = Sandbox::default();
    for (from, to) in [
        ("tests/fixtures/agents/ppo_vecnormalize.zip", "zoo/ppo/Pendulum-v1_1/Pendulum-v1.zip"),
        ("tests/fixtures/agents/ppo_vecnormalize.vecnormalize.pkl", STATISTICS),
        (
            "tests/fixtures/agents/ppo_lstm_cartpole.zip",
            "zoo/ppo_lstm/CartPole-v1_1/CartPole-v1.zip",
        ),
        ("examples/pendulum.zip", "zoo/td3/Pendulum-v1_1/Pendulum-v1.zip"),
        ("examples/pendulum.zip", "zoo/.hidden/Pendulum-v1_1/Pendulum-v1.zip"),
    ] {
        sandbox.copy(&in_repository(from), to);
    }
    for (run, config) in
        RUNS.iter().zip(["normalize: true", "n_timesteps: 1.0e+5", "n_timesteps: 1000000"])
    {
        let env_id = run.split_once('/').unwrap().1.trim_end_matches("_1");
        sandbox.write(&format!("zoo/{run}/{env_id}/config.yml"), config);
        sandbox.write(&format!("zoo/{run}/{env_id}/args.yml"), format!("env: {env_id}"));
    }
    sandbox
}

fn column(run: &Run, field: &str) -> Vec<Value> {
    run.records("evaluation").iter().map(|record| record[field].clone()).collect()
}

fn kept(run: &Run) -> usize {
    run.stderr.matches("keeps its earlier result").count()
}

/// The cells of a Markdown table's rows, less its rule.
fn rows(table: &str) -> Vec<Vec<String>> {
    let lines = table.lines().filter(|line| line.starts_with('|') && !line.contains("--"));
    let cell = |text: &str| text.trim().replace('\\', "");
    lines.map(|line| line.trim_matches('|').split('|').map(cell).collect()).collect()
}

#[test]
fn the_table_is_the_zoos_and_test_mode_keeps_it_out_of_the_current_folder() {
    let sandbox = with_zoo();
    let test = sandbox.run(&format!("{ZOO} --test-mode")).exits(0).only("evaluation");
    assert!(!sandbox.path("benchmark.md").exists());
    assert_eq!(column(&sandbox.run(ZOO).exits(0), "zoo_run"), RUNS);
    let table = sandbox.text("benchmark.md");
    assert_eq!(table, sandbox.text("logs/benchmark/benchmark.md"));
    let rows = rows(&table);
    let titles = "algo env_id mean_reward std_reward n_timesteps eval_timesteps eval_episodes";
    assert_eq!(rows[0][..8].join(" "), format!("{titles} latency_p50"));
    assert_eq!(rows[1][2], format!("{:.3}", test["mean_reward"].as_f64().unwrap()));
    assert_eq!([&rows[2][0], &rows[2][4]], ["ppo_lstm", "100k"]);
    assert_eq!(rows[3][4..7], ["1M", "600", "3"]);
}

#[test]
fn only_a_result_whose_model_and_options_are_unchanged_is_kept() {
    let sandbox = with_zoo();
    let line = format!("{ZOO} --env Pendulum-v1");
    let first = sandbox.run(&line).exits(0);
    assert_eq!(sandbox.run(&format!("{line} --num-threads 1")).exits(0).stdout, first.stdout);

    let mut statistics = sandbox.read(STATISTICS);
    let clip = statistics.windows(8).position(|bytes| bytes == 1.5f64.to_be_bytes()).unwrap();
    statistics[clip..][..8].copy_from_slice(&0.1f64.to_be_bytes());
    sandbox.write(STATISTICS, statistics);
    let second = sandbox.run(&line).exits(0);
    assert_eq!(kept(&second), 1);
    assert_ne!(column(&second, "returns")[0], column(&first, "returns")[0]);
    assert_eq!(kept(&sandbox.run(&format!("{line} --algo td3 --seed 1")).exits(0)), 0);
}

#[test]
fn a_broken_agent_is_named_once_and_the_others_go_on() {
    let sandbox = with_zoo();
    sandbox.write("zoo/a2c/Acrobot-v1_1/Acrobot-v1.zip", "not a zip");
    sandbox.write("zoo/ppo_lstm/CartPole-v1_1/CartPole-v1/config.yml", "env_wrapper: my.Blur");
    let run = sandbox.run(ZOO).exits(2).says(&["the wrapper my.Blur"]);
    assert_eq!(run.stderr.matches("a2c/Acrobot-v1_1").count(), 1, "{}", run.stderr);
    assert_eq!(rows(&sandbox.text("benchmark.md")).len(), 3);
}

#[test]
fn shards_share_the_agents_and_leave_the_whole_table() {
    let sandbox = with_zoo();
    // Stands for a folder that is read-only, which nothing is to root.
    sandbox.write("benchmark.md/taken", "");
    let both = format!("{ZOO} --shard 1/2 >a & {ZOO} --shard 2/2 >b && wait $! && cat a b");
    let run = sandbox.run(&both).exits(0).says(&["so it is in logs/benchmark alone"]);
    let mut runs = column(&run, "zoo_run");
    runs.sort_by_key(Value::to_string);
    assert_eq!(runs, RUNS);
    assert_eq!(rows(&sandbox.text("logs/benchmark/benchmark.md")).len(), 4);
}

#[test]
fn the_fake_hubs_agents_are_downloaded_and_being_offline_is_a_warning() {
    let sandbox = with_zoo();
    let script = format!(
        "coproc \"${{RLDB_PYTHON:-python3}}\" '{}' zoo
        read -r port <&${{COPROC[0]}}
        export HF_ENDPOINT=http://127.0.0.1:$port no_proxy=127.0.0.1 HF_HUB_OFFLINE=
        rldb zoo --log-dir fetched --algo ppo -n 600 || exit
        kill $COPROC_PID; wait
        rldb zoo --log-dir fetched -n 600 --benchmark-dir offline && {ZOO} --algo ppo --benchmark-dir own",
        in_repository("tests/fixtures/fake_hub.py").display()
    );
    let run = sandbox.run(&script).exits(0).says(&["warning: going on without the hub's agents"]);
    let returns = column(&run, "returns");
    assert_eq!(returns, vec![returns[0].clone(); 3]);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn the_zoo_of_the_reference_data_earns_its_published_means_though_killed_and_restarted() {
    let (sandbox, published) = (Sandbox::default(), reference_returns());
    let envs: String = published.iter().map(|row| format!(" --env {}", row[1])).collect();
    let folder = reference_data().join("zoo");
    let line = format!("rldb zoo --log-dir '{}' --no-hub -n 30000{envs}", folder.display());
    let killed = format!("mkfifo out; {line} >out & head -n 3 out; kill -9 $!; wait");
    let before = column(&sandbox.run(&killed), "returns");
    // The first is worked out again, and the next two are kept.
    std::fs::remove_file(sandbox.path("logs/benchmark/a2c/CartPole-v1_1.jsonl")).unwrap();
    let run = sandbox.run(&line).exits(0);
    assert!(kept(&run) >= 2 && column(&run, "returns")[..3] == before);

    let records = run.records("evaluation");
    assert_eq!(records.len(), published.len());
    for row in published {
        let is_its = |record: &&Value| record["algo"] == row[0] && record["env_id"] == row[1];
        let record = records.iter().find(is_its).unwrap();
        let [mean, std, count] =
            ["mean_reward", "std_reward", "eval_episodes"].map(|key| record[key].as_f64().unwrap());
        let [their_mean, their_std] = [4, 5].map(|at| row[at].parse::<f64>().unwrap());
        let bound = 3.0 * ((std * std + their_std * their_std) / count).sqrt();
        assert!((mean - their_mean).abs() <= bound, "{mean} for {:?}", &row[..6]);
    }
}
