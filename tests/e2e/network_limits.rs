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

/// Sends `SIGTERM` to the job `$pid` once the fake backend's log `runs` has `count` runs in it.
fn terminate_at_run(count: usize) -> String {
    format!(
        "until (( $(grep -c fake runs) >= {count} )); do kill -0 $pid || exit; sleep 0.02; done
        kill $pid; wait $pid"
    )
}

#[test]
fn a_signal_ends_the_server_while_its_backend_hangs() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &["REQUIRED_ONLY"]);
    sandbox.write("runs", "");
    let line = "timeout --foreground -s KILL 60 rldb-net serve pendulum.onnx --backend fake \
                --backend-option at_run=hang --backend-option log=runs --listen ws://:0 >out & pid=$!
                until grep -qs listening out; do kill -0 $pid || exit; sleep 0.02; done
                rldb inspect $(grep -o 'ws://[0-9.:]*' out) &>/dev/null &";
    sandbox.run(&format!("{line}\n{}", terminate_at_run(1))).exits(0).says(&["still busy"]);
}

#[test]
fn a_signal_ends_an_agent_while_its_backend_hangs() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &["REQUIRED_ONLY"]);
    sandbox.write("runs", "");
    let line = format!(
        "{TRAINER} >out & trap \"kill $!\" EXIT
        until grep -qs listening out; do kill -0 $! || exit; sleep 0.02; done
        timeout --foreground -s KILL 60 rldb-net agent pendulum.onnx --env Pendulum-v1 --backend fake \
            --trainer $(grep -o 'zmq://[0-9.:]*' out) --backend-option at_run=hang \
            --backend-option from_run=300 --backend-option log=runs & pid=$!"
    );
    let run = sandbox.run(&format!("{line}\n{}", terminate_at_run(301)));
    run.exits(143).says(&["hangs"]).only("episode");
}
