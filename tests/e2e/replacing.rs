//! Which files a command may replace, and what a replaced file keeps.

use std::os::unix::fs::MetadataExt;

use rldb_tests::{Sandbox, built, in_repository, models};

use crate::evaluate::with_fakes;

const ZOO: &str = "rldb zoo --log-dir agents --no-hub -n 200";
const TRAINING_LOG: &str = "#{\"t_start\": 1.0, \"env_id\": \"Pendulum-v1\"}\nr,l,t\n-1200,200,0\n";

/// `other.onnx` comes from another exporter.
fn sandbox() -> Sandbox {
    let sandbox = with_fakes();
    for name in ["agent.zip", "agents/td3/Pendulum-v1_1/Pendulum-v1.zip"] {
        sandbox.copy(&in_repository("examples/pendulum.zip"), name);
    }
    sandbox.model("models/other.onnx", &models::linear("batch,"));
    sandbox
}

/// The user's file stops the command before it has any result. Its own is replaced.
#[track_caller]
fn keeps_only_theirs(sandbox: &Sandbox, line: &str, file: &str, theirs: &[u8]) {
    sandbox.write(file, theirs);
    let run = sandbox.run(line).exits(2).says(&[file, "is already there", "move it away, or"]);
    assert_eq!((run.stdout.lines().count(), run.records("error").len()), (1, 1), "{line}");
    assert_eq!(sandbox.read(file), theirs);
    std::fs::remove_file(sandbox.path(file)).unwrap();
    let inodes = [(); 2].map(|()| {
        sandbox.run(line).exits(0);
        // While it is open, no new file can get its number.
        let file = std::fs::File::open(sandbox.path(file)).unwrap();
        (file.metadata().unwrap().ino(), file)
    });
    assert_ne!(inodes[0].0, inodes[1].0, "{line}");
}

#[test]
fn a_model_under_a_default_name_is_replaced_only_if_rldb_wrote_it() {
    let sandbox = sandbox();
    let theirs = sandbox.read("models/other.onnx");
    sandbox.write("log.csv", "0.5,1,2\n1,0,-2\n".repeat(40));
    let tune =
        "rldb tune models/other.onnx --observations log.csv --backend native --duration 0.01";
    for (line, file) in [
        ("rldb export agent.zip", "agent.onnx"),
        ("rldb export models/other.onnx", "other.onnx"),
        ("rldb quantize agent.zip --no-env --mode fp16", "agent_fp16.onnx"),
        (tune, "other_tuned.onnx"),
    ] {
        keeps_only_theirs(&sandbox, line, file, &theirs);
    }
    sandbox.write("agent.onnx", "mine");
    sandbox.run("rldb export agent.zip").exits(2);
    sandbox.run("rldb export agent.zip -o agent.onnx").exits(0);
}

#[test]
fn so_are_observations_and_videos() {
    let sandbox = sandbox();
    let theirs = std::fs::read(in_repository("tests/fixtures/arrays/compressed.npz")).unwrap();
    keeps_only_theirs(&sandbox, "rldb calibrate Pendulum-v1 -n 5", "calibration.npz", &theirs);
    for (flags, file) in [
        ("pendulum.onnx --env Pendulum-v1 --max-episode-steps 2", "videos/Pendulum-v1-seed-1.gif"),
        ("dqn.d3 --env fake_envs:FakeCounts-v0", "videos/fake_envs_FakeCounts-v0-seed-1.gif"),
        (
            "dqn.d3 --env fake_envs:FakeCounts-v0 --format mp4",
            "videos/fake_envs_FakeCounts-v0-seed-1.mp4",
        ),
    ] {
        let line = format!("rldb record {flags} --seed 0 --n-episodes 2");
        keeps_only_theirs(&sandbox, &line, file, b"GIF89a of my own");
        sandbox
            .run(&format!("mv {file} a.gif; chmod 600 a.gif; ln -s ../a.gif {file}; {line}"))
            .exits(0);
        assert!(sandbox.path(file).is_symlink());
        assert_eq!(sandbox.path(file).metadata().unwrap().mode() & 0o777, 0o600);
        if file.ends_with(".gif") {
            // The first release wrote the same bytes, less the comment.
            let (mut gif, comment) = (sandbox.read(file), b"!\xfe\x10Recorded by rldb\0");
            let at = gif.windows(comment.len()).position(|part| part == comment).unwrap();
            gif.drain(at..at + comment.len());
            sandbox.write(file, gif);
            sandbox.run(&line).exits(0);
        }
        std::fs::remove_file(sandbox.path(file)).unwrap();
    }
}

#[test]
fn so_are_the_zoos_tables_and_results() {
    let sandbox = sandbox();
    let theirs = b"## Performance of trained agents\n\n| algo | env_id |\n\n```sh\nrldb zoo\n```\n";
    for file in ["logs/benchmark/benchmark.md", "benchmark.md"] {
        keeps_only_theirs(&sandbox, ZOO, file, theirs);
    }
    sandbox.run(&format!("echo 'My notes' >>benchmark.md; {ZOO}")).exits(2);
    let result = "logs/benchmark/td3/Pendulum-v1_1.jsonl";
    sandbox.write(result, "{\"mine\": 1}\n");
    sandbox.run(&format!("rm benchmark.md; {ZOO}")).exits(2).says(&[result, "--benchmark-dir"]);
    assert_eq!(sandbox.text(result), "{\"mine\": 1}\n");
}

#[test]
fn so_are_the_files_beside_a_named_one() {
    let sandbox = sandbox();
    let alone = format!("install -D {} alone/rldb && PATH=$PWD/alone", built("rldb").display());
    let line = format!("{alone} rldb inspect pendulum.onnx -o a.md");
    keeps_only_theirs(&sandbox, &line, "a.md.jsonl", b"{}\n");

    // Neither TensorRT nor PyTorch is asked for before the name is found to be taken.
    sandbox.write("a.engine.json", "{\"kind\": \"model\"}");
    sandbox.run("rldb export agent.zip a.engine").exits(2).says(&["a.engine.json is already"]);
    sandbox.run("echo mine | tee a.golden.npz a.export.golden.npz").exits(0);
    let run = sandbox.run("rldb export policy:build a.onnx --python /bin/false");
    run.exits(2).says(&["a.export.golden.npz is already"]);
}

#[test]
fn a_training_log_is_kept_even_when_it_is_named() {
    let sandbox = sandbox();
    let evaluate = "rldb evaluate pendulum.onnx --env Pendulum-v1 --n-episodes 1";
    for (flag, file) in [
        ("--reward-log run", "run/monitor.csv"),
        ("--reward-log run/0.monitor.csv", "run/0.monitor.csv"),
        ("--output monitor.csv", "monitor.csv"),
    ] {
        keeps_only_theirs(&sandbox, &format!("{evaluate} {flag}"), file, TRAINING_LOG.as_bytes());
    }
    sandbox.write("run/monitor.csv", TRAINING_LOG);
    let report =
        format!("ln -s run/monitor.csv a.csv; {evaluate} >a.jsonl; rldb-report a.jsonl -o a.csv");
    sandbox.run(&report).exits(2).says(&["a.csv is already there"]);
    assert_eq!(sandbox.text("run/monitor.csv"), TRAINING_LOG);
}

#[test]
fn what_the_first_release_wrote_counts_as_ours() {
    let sandbox = sandbox();
    for (stored, file, line) in [
        ("plain.onnx", "agent.onnx", "rldb export agent.zip"),
        ("pytorch.onnx", "agent.onnx", "rldb export agent.zip"),
        ("calibration.npz", "calibration.npz", "rldb calibrate Pendulum-v1 -n 5"),
        ("monitor.csv", "monitor.csv", "rldb evaluate agent.zip --env Pendulum-v1 --reward-log ."),
    ] {
        sandbox.copy(&in_repository("tests/stored/0.1").join(stored), file);
        let old = sandbox.read(file);
        sandbox.run(line).exits(0);
        assert!(stored == "plain.onnx" || sandbox.read(file) != old, "{stored}");
    }
}

#[test]
fn each_program_keeps_a_files_mode_and_follows_its_link() {
    let sandbox = sandbox();
    for (line, suffix) in [
        ("rldb export agent.zip", "onnx"),
        ("rldb inspect pendulum.onnx", "jsonl"),
        ("rldb inspect pendulum.onnx", "md"),
        ("rldb-report own.jsonl", "html"),
    ] {
        let (link, own) = (format!("link.{suffix}"), format!("own.{suffix}"));
        // At first the link leads to no file.
        sandbox.run(&format!("ln -s {own} {link}; {line} -o {link}")).exits(0);
        sandbox.run(&format!("chmod 640 {own}; : >{own}; {line} -o {link}")).exits(0);
        assert!(sandbox.path(&link).is_symlink() && !sandbox.read(&own).is_empty());
        assert_eq!(sandbox.path(&own).metadata().unwrap().mode() & 0o777, 0o640);
    }
}
