//! What `rldb-report` refuses as too large, within a cap on memory and time.

use rldb_tests::{Run, Sandbox};

const SOUND: &str = "{\"schema\": 1, \"kind\": \"error\", \"message\": \"still shown\"}\n";

#[track_caller]
fn refused(contents: &str, command: &str, parts: &[&str]) -> Run {
    let sandbox = Sandbox::default();
    sandbox.write("run/in.csv", contents);
    sandbox.run_capped(&format!("rldb-report {command}")).exits(2).says(parts)
}

#[track_caller]
fn check_record(field: &str, cause: &str) {
    let text = format!("{{\"schema\": 1, \"a\": {field}}}\n{SOUND}");
    refused(&text, "- < run/in.csv", &["standard input: line 1", cause]).prints(&["still shown"]);
}

#[test]
fn an_input_without_end_is_refused() {
    refused("", "/dev/zero", &["/dev/zero", "more than 200 MB", "JSON Lines"]);
    refused("", "stats /dev/zero", &["/dev/zero has more than 200 MB"]);
    let run = Sandbox::default().run_capped("yes '{}' | rldb-report");
    run.exits(2).says(&["from line 1001 on", "1,000 records are broken"]);
}

#[test]
fn a_record_that_is_too_large_or_too_deep_costs_only_itself() {
    check_record(&format!("[{}0]", "0,".repeat(10_000_000)), "more than 10,000,000 values");
    check_record(&format!("[{}0]", "{\"a\":0},".repeat(500_000)), "more than 500,000 objects");
    check_record(&("[".repeat(100_000) + &"]".repeat(100_000)), "nested more than 127 deep");
}

#[test]
fn an_episode_that_is_too_long_is_not_drawn() {
    let rows = "[0,0],".repeat(100_000);
    let trace = format!(
        r#"{{"frames_per_s": 30, "observations": [{rows}[0,0]], "actions": [], "rewards": []}}"#
    );
    let episode = format!(
        r#"{{"schema": 1, "kind": "episode", "env_id": "MountainCar-v0", "reward": 0, "trace": {trace}}}"#
    );
    refused(&episode, "run/in.csv -o a.gif", &["episode 0", "more than 100,000 steps"]);
}

#[test]
fn a_log_that_is_too_large_is_refused() {
    let table = |columns| format!("step{}\n1{}\n", ",a".repeat(columns), ",1".repeat(columns));
    refused(&table(2000), "stats run/in.csv", &["run/in.csv", "more than 2,000 columns"]);
    refused(&",".repeat(20_000_001), "stats run/in.csv", &["more than 20,000,000 cells"]);
    refused(&table(700), "plot-all run -o a.png", &["60 million pixels", ".svg"]);
    let sandbox = Sandbox::default();
    sandbox.write("run/loss.csv", "1,1,1\n");
    let run = sandbox.run_capped("ln -s /dev/zero run/params.json; rldb-report plot-all run");
    run.exits(2).says(&["params.json has more than 1 MB"]).prints(&["loss"]);
}

#[test]
fn one_long_name_does_not_widen_every_row() {
    let episode = |video: &str| {
        format!("{{\"schema\": 1, \"kind\": \"episode\", \"reward\": 0, \"video\": \"{video}\"}}\n")
    };
    let sandbox = Sandbox::default();
    sandbox.write("in.jsonl", episode(&"a".repeat(500_000)) + &episode("b").repeat(2000));
    let text = sandbox.run_capped("rldb-report in.jsonl --format md").exits(0).stdout;
    assert!(text.len() < 2 << 20);
}
