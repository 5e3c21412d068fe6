//! Ctrl-C and its kin at each stage of the work, and progress on a terminal.

use rldb_tests::{Run, Sandbox, on_terminal};

use crate::evaluate::with_fakes;

const HUNG_BENCHMARK: &str = "rldb benchmark pendulum.onnx --num-runs 20 --rate 1000 --backend \
    native --backend fake --backend-option at_run=hang --backend-option from_run=55";
/// Stands for an interpreter that is slow to start, and has a child.
const FAKE_PYTHON: &str = "#!/bin/sh\nsleep 600 & touch started; wait";

/// Runs `line` in a process group of its own, and `kill` once `ready` succeeds. `$pid` is its id.
/// Fails if any process or temporary file is left, at once or after `settling` tries.
fn signalled(sandbox: &Sandbox, line: &str, ready: &str, kill: &str, settling: u32) -> Run {
    let run = sandbox.run(&format!(
        "here=$PWD; mkdir -p tmp; rm -f out started
        TMPDIR=$here/tmp env --default-signal setsid {line} >out & pid=$!
        until {ready}; do kill -0 $pid || exit; sleep 0.01; done
        {kill}; wait $pid; status=$?; cd /
        left() {{ find /proc/[0-9]*/cwd -maxdepth 0 -lname \"$here\" 2>/dev/null; }}
        for ((try = 0; try < {settling}; try++)); do [[ $(left) ]] && sleep 0.01 || break; done
        {{ left; find \"$here\" -name '.rldb-*' -o -path \"$here/tmp/*\"; }} >\"$here/left\"
        cat \"$here/out\"; exit $status"
    ));
    assert_eq!(sandbox.text("left"), "", "{line}; {kill}: {}", run.stderr);
    assert!(!run.stderr.contains("error:"), "{line}; {kill}: {}", run.stderr);
    run
}

/// Runs `line` on a terminal, and presses Ctrl-C once that shows `pattern`.
fn with_ctrl_c_at(sandbox: &Sandbox, line: &str, pattern: &str) -> Run {
    let command = on_terminal(&format!("exec env --default-signal {line}"));
    sandbox.run(&format!(
        "until grep -qs '{pattern}' seen && printf '\\003' || [[ -e ended ]]
        do sleep 0.02; done | (trap 'touch ended' EXIT; {command} | tee seen)"
    ))
}

#[test]
fn each_signal_ends_a_hung_backend_and_keeps_the_finished_records() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    for (name, status) in [("INT", 130), ("TERM", 143), ("HUP", 129)] {
        // The last is what `timeout` does.
        for targets in ["$pid", "-$pid", "$pid -$pid"] {
            sandbox.write("run.jsonl", "earlier");
            let (line, kill) =
                (format!("{HUNG_BENCHMARK} -o run.jsonl"), format!("kill -{name} -- {targets}"));
            let run = signalled(&sandbox, &line, "[[ -s out ]]", &kill, 0).exits(status);
            assert_eq!(run.backends("benchmark"), ["native"]);
            assert_eq!(sandbox.text("run.jsonl"), run.stdout);
        }
    }
    signalled(&sandbox, HUNG_BENCHMARK, "[[ -s out ]]", "kill -KILL $pid", 2000).exits(137);
}

#[test]
fn ctrl_c_on_a_terminal_still_gives_the_table_and_the_report() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    let run = with_ctrl_c_at(&sandbox, &format!("{HUNG_BENCHMARK} -o run.md"), "tick.* on fake");
    run.exits(130).prints(&["pendulum.onnx  native"]);
    assert!(sandbox.text("run.md").contains("| pendulum.onnx | native  |"));
}

#[test]
fn an_interrupted_tuning_keeps_its_candidates_and_chooses_none() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    // The fake first runs when the search is over and the timing begins.
    let line = "rldb tune pendulum.onnx --no-env --duration 600 --backend native --backend fake \
                --backend-option log=started -o run.jsonl";
    let run = signalled(&sandbox, line, "[[ -s started ]]", "kill -INT -- -$pid", 0).exits(130);
    let records = run.records("candidate");
    assert!(records.len() >= 5 && sandbox.text("run.jsonl") == run.stdout);
    assert!(records.iter().all(|record| record["chosen"] != true && record["verdict"] != "pass"));
    assert!(!sandbox.path("pendulum_tuned.onnx").exists());
    run.says(&["cut short, so nothing was chosen"]);
}

#[test]
fn a_file_or_a_reader_that_never_answers_does_not_hold_up_the_end() {
    let sandbox = Sandbox::default();
    sandbox.write("run.jsonl", "earlier");
    sandbox.run("mkfifo slow.onnx unread").exits(0);
    let line = "rldb inspect slow.onnx -o run.jsonl";
    signalled(&sandbox, line, "exec 7>slow.onnx", "kill -TERM $pid", 0).exits(143);
    assert_eq!(sandbox.text("run.jsonl"), "earlier");

    let line = "sh -c 'exec rldb benchmark pendulum.onnx --num-runs 50000 -o run.jsonl >unread'";
    signalled(&sandbox, line, "exec 7<unread; read -rn 1 <&7", "kill -TERM $pid", 0).exits(143);
    assert!(sandbox.text("run.jsonl").ends_with("}\n"));
}

#[test]
fn python_and_its_children_go_too() {
    let mut sandbox = with_fakes();
    sandbox.write("python", FAKE_PYTHON);
    sandbox.run("chmod +x python").exits(0);
    sandbox.set("RLDB_HOME", sandbox.path("home").to_str().unwrap());
    let started = "[[ -e started ]]";
    for line in [
        "install gymnasium",
        "export any:factory --allow-code --obs-shape 4 -o any.onnx",
        "calibrate --minari any/data-v0",
    ] {
        let line = format!("rldb {line} --python ./python");
        signalled(&sandbox, &line, started, "kill -TERM $pid", 0).exits(143);
    }
}

#[test]
fn an_environment_is_closed_and_its_unfinished_video_removed() {
    let sandbox = with_fakes();
    let line = "rldb record dqn.d3 --env fake_envs:FakeCounts-v0 --n-episodes 9999 --env-kwargs \
                '{\"length\": 40, \"closed\": \"closed\"}'";
    let run = signalled(&sandbox, line, "[[ -s out ]]", "kill -INT -- -$pid", 0).exits(130);
    assert!(sandbox.path("closed").exists() && run.records("evaluation").is_empty());
}

#[test]
fn the_shells_own_children_and_an_ignored_signal_are_left_alone() {
    let sandbox = Sandbox::default();
    let line = "bash -c 'exec nohup rldb monitor --interval-ms 5 > >(cat; echo whole >&2)'";
    let kill = "kill -HUP $pid; kill -TERM $pid";
    signalled(&sandbox, line, "[[ -s out ]]", kill, 2000).exits(143).says(&["whole"]);
}

#[test]
fn a_step_that_stands_still_counts_its_seconds_on_a_terminal_alone() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    let line = "rldb verify pendulum.onnx --backend fake --backend-option at_load=hang";
    with_ctrl_c_at(&sandbox, line, "fake.* ([0-9]* s)").exits(130);
    let piped = sandbox.run("rldb evaluate pendulum.onnx --env Pendulum-v1 --n-episodes 9");
    assert_eq!(piped.exits(0).stderr, "");
}
