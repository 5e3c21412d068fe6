//! What `rldb-net` refuses to read or to wait for. Its messages' limits are tested beside their
//! decoders.

use rldb_tests::Sandbox;

const TRAINER: &str = "timeout 60 rldb-net trainer --listen zmq://127.0.0.1:0";

#[test]
fn a_huge_model_is_withheld_unread() {
    let sandbox = Sandbox::default();
    let watch = |name: &str| {
        format!(
            "truncate -s 2G {name}; {TRAINER} --trajectories {name}.runs --watch {name} > {name}.log &
            (until grep -qs withheld {name}.log || ! kill -0 $!; do sleep 0.05; done; kill $!) &"
        )
    };
    let run = sandbox.run_capped(&format!("{} {} wait", watch("big.onnx"), watch("big.zip")));
    run.says(&["big.onnx was rejected", "64 MiB", "big.zip was rejected", "1 GiB"]);
}

#[test]
fn a_trainer_says_which_of_its_files_it_cannot_use() {
    let sandbox = Sandbox::default();
    let refuses = |line: &str, words| sandbox.run_capped(line).exits(2).says(words);
    refuses(&format!("{TRAINER} --token-file /dev/zero"), &["/dev/zero", "4096"]);
    refuses(&format!("{TRAINER} --trajectories pendulum.onnx/runs"), &["name another folder"]);
    let huge = "mkdir -p trajectories/.rldb; truncate -s 2G trajectories/.rldb/model";
    refuses(&format!("{huge}; {TRAINER}"), &[".rldb/model", "delete it", "damaged"]);
}

#[test]
fn a_backend_that_hangs_ends_the_server_with_the_reason() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &["REQUIRED_ONLY"]);
    sandbox.write("policy.fake", "any bytes");
    let line = "timeout 60 rldb-net serve policy.fake --backend fake --backend-option at_run=hang \
                --timeout 0.5 --listen ws://127.0.0.1:0 |
                { read -r line; rldb inspect $(grep -o 'ws://[0-9.:]*' <<< $line); cat; }";
    sandbox.run(line).exits(2).says(&["the backend was silent", "--timeout"]);
}
