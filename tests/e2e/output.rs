//! Where records go.

use rldb_tests::{Sandbox, built, on_terminal};

const QUICK: &str = "rldb benchmark pendulum.onnx --num-runs 20";

#[test]
fn output_keeps_records_or_a_report_by_its_extension() {
    let sandbox = Sandbox::default();
    let run = sandbox.run(&format!("{QUICK} --output run.jsonl")).exits(0);
    assert_eq!(sandbox.text("run.jsonl"), run.stdout);
    sandbox.run(&format!("{QUICK} -o run.md")).exits(0).only("benchmark");
    assert!(sandbox.text("run.md").contains("| pendulum.onnx | native  |"));
    sandbox.run(&format!("{QUICK} -o run.html")).exits(0);
    assert!(sandbox.text("run.html").contains("<td>native</td>"));
}

#[test]
fn without_the_report_program_the_json_is_kept() {
    let sandbox = Sandbox::default();
    let line = format!(
        "install -D {} alone/rldb && PATH=$PWD/alone {QUICK} -o run.md",
        built("rldb").display()
    );
    let run = sandbox.run(&line).exits(0).says(&["rldb-report", "run.md.jsonl"]);
    assert_eq!(sandbox.text("run.md.jsonl"), run.stdout);
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_work() {
    let sandbox = Sandbox::default();
    for (output, part) in
        [("missing/run.jsonl", "cannot write missing/run.jsonl"), ("run.xyz", ".jsonl")]
    {
        let run = sandbox.run(&format!("{QUICK} -o {output}")).exits(2).says(&[part]);
        assert!(run.records("benchmark").is_empty());
    }
}

#[test]
fn no_input_and_no_earlier_result_is_lost() {
    let sandbox = Sandbox::default();
    sandbox
        .run("cp pendulum.onnx model.json && rldb inspect model.json -o ./model.json")
        .exits(2)
        .says(&["is an input"]);
    assert_eq!(sandbox.read("model.json"), sandbox.read("pendulum.onnx"));
    sandbox.write("run.jsonl", "earlier");
    sandbox.run("rldb benchmark typo.onnx -o run.jsonl").exits(2);
    assert_eq!(sandbox.text("run.jsonl"), "earlier");
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() {
    let sandbox = Sandbox::default();
    let large = "rldb benchmark pendulum.onnx --num-runs 50000 --batch-size 1,2";
    sandbox.run(&format!("{large} | head -c 1")).exits(0);
    sandbox.run(&format!("{large} -o run.jsonl | head -c 1")).exits(0);
    assert_eq!(sandbox.text("run.jsonl").lines().count(), 2);
    sandbox.run(&format!("{QUICK} > /dev/full")).exits(2).says(&["standard output"]);
}

#[test]
fn a_closed_pipe_does_not_open_a_gate() {
    let sandbox = Sandbox::default();
    sandbox.fake_backend("fake", &[]);
    let verify =
        "rldb verify pendulum.onnx --golden pendulum.golden.npz --backend native --backend fake";
    sandbox.run(&format!("{verify} | true")).exits(1);
}

#[test]
fn a_terminal_gets_a_table() {
    let run = Sandbox::default().run(&on_terminal(QUICK));
    assert!(
        !run.exits(0).prints(&["Back to back", "pendulum.onnx  native"]).stdout.contains("schema")
    );
}
