//! The command line of `rldb` and `rldb-net`.

use rldb_tests::Sandbox;

#[test]
fn a_flag_takes_its_value_after_an_equals_sign() {
    let sandbox = Sandbox::default();
    let line = "rldb benchmark pendulum.onnx --no-monitor --num-runs=7 -o=a=b.jsonl";
    assert_eq!(sandbox.run(line).exits(0).only("benchmark")["latency"]["runs"], 7);
    assert!(sandbox.path("a=b.jsonl").exists());
}

#[test]
fn a_value_that_looks_like_a_flag_stays_whole() {
    let sandbox = Sandbox::default();
    sandbox.run("rldb inspect pendulum.onnx -o --a=b.jsonl --backend native").exits(0);
    assert!(sandbox.path("--a=b.jsonl").exists());
}

#[test]
fn help_is_given_wherever_it_is_asked_for() {
    let sandbox = Sandbox::default();
    for (line, usage) in [
        ("rldb help tune", "Usage: rldb tune"),
        ("rldb --help tune", "Usage: rldb tune"),
        ("rldb tune -h --rate 0", "Usage: rldb tune"),
        ("rldb help", "Commands:"),
        ("rldb-net help serve", "Usage: rldb-net serve"),
    ] {
        sandbox.run(line).exits(0).prints(&[usage, "Examples:"]);
    }
}

#[test]
fn a_usage_error_says_what_was_probably_meant() {
    let sandbox = Sandbox::default();
    for (line, parts) in [
        ("rldb benchmrk a.onnx", ["did you mean benchmark?", "`rldb --help`"]),
        ("rldb evaluate a --n_episodes=3", ["mean --n-episodes?", "`rldb evaluate --help`"]),
        ("rldb inspect a.onnx --ouput b", ["did you mean --output?", "`rldb inspect --help`"]),
        ("rldb inspect a.onnx --colour", ["argument: --colour\n", "`rldb inspect --help`"]),
        ("rldb benchmark a.onnx --profile=true", ["--profile takes no value", "--help"]),
        ("rldb-net", ["a command is needed", "`rldb-net --help`"]),
    ] {
        sandbox.run(line).exits(2).says(&parts);
    }
}
