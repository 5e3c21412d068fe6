//! The backend that `tune` stores in its model, and what the other commands do with it.

use rldb_onnx::Model;
use rldb_tests::Sandbox;
use serde_json::{Value, json};

const KEY: &str = "rldb.backend";
const TUNE: &str = "rldb tune --no-env --duration 0.01";

fn stored(sandbox: &Sandbox, model: &str) -> Value {
    let record = sandbox.run(&format!("rldb inspect {model}")).exits(0).only("model");
    record["metadata"][KEY].as_str().map_or(Value::Null, |text| text.parse().unwrap())
}

/// The example policy as `tuned.onnx`, with this choice.
fn tuned_for(choice: &Value) -> Sandbox {
    let sandbox = Sandbox::default();
    let mut model = Model::read(&sandbox.path("pendulum.onnx")).unwrap();
    model.set_metadata(KEY, choice.to_string());
    sandbox.write("tuned.onnx", model.encode());
    sandbox
}

#[test]
fn the_choice_is_in_the_file_whose_hash_the_record_gives_and_auto_follows_it() {
    let sandbox = Sandbox::default();
    let options = "--backend-option optimization=basic --backend-option session.my_folder=/tmp";
    let line = format!(
        "{TUNE} pendulum.onnx --backend ort --threads 2 {options} --output-model best.onnx"
    );
    let run = sandbox.run(&line).exits(0).says(&["session.my_folder is not stored"]);
    let chosen = run.records("candidate").pop().unwrap();
    let expected = json!({"name": "ort", "options": {"optimization": "basic"}, "threads": 2});
    assert_eq!(stored(&sandbox, "best.onnx"), expected);
    let shown = sandbox.run("rldb inspect best.onnx | rldb-report").exits(0);
    shown.prints(&["Tuned for: ort, optimization=basic, 2 threads"]);

    let benchmark = |flags| sandbox.run(&format!("rldb benchmark best.onnx --num-runs 1 {flags}"));
    let record = benchmark("").exits(0).says(&["chose 2 threads"]).only("benchmark");
    assert_eq!(record["model"]["sha256"], chosen["output_sha256"]);
    assert_eq!(record["model"]["size_bytes"], chosen["size_bytes"]);
    assert_eq!(record["backend"]["options"]["optimization"], "basic");
    let overridden = benchmark("--backend-option optimization=none").exits(0).only("benchmark");
    assert_eq!(overridden["backend"]["options"]["optimization"], "none");
    assert_eq!(benchmark("--backend native").exits(0).backends("benchmark"), ["native"]);
}

#[test]
fn a_model_that_is_made_from_a_tuned_one_does_not_keep_its_choice() {
    let sandbox = tuned_for(&json!({"name": "absent"}));
    for line in [
        "rldb quantize tuned.onnx --no-env --mode fp16 --output made.onnx",
        "rldb export tuned.onnx made.onnx --action-low -1 --action-high 1",
    ] {
        sandbox.run(line).exits(0);
        assert_eq!(stored(&sandbox, "made.onnx"), Value::Null, "{line}");
    }
    sandbox.run(&format!("{TUNE} tuned.onnx --backend auto --output-model made.onnx")).exits(0);
    assert_eq!(
        stored(&sandbox, "made.onnx"),
        json!({"name": "native", "options": {}, "threads": 1})
    );
}

#[test]
fn where_the_backend_is_missing_auto_goes_on_and_says_so() {
    let line = "rldb verify tuned.onnx --golden pendulum.golden.npz";
    let run = tuned_for(&json!({"name": "absent"})).run(line).exits(0);
    let record = run.says(&["chose absent for it, and native runs it"]).only("verification");
    assert!(record["warning_codes"].as_array().unwrap().contains(&"not_as_tuned".into()));
}

#[test]
fn a_model_cannot_name_a_library_to_load_or_a_file_to_write() {
    for (choice, cause) in [
        (json!({"name": "plugins/librldb_fake.so"}), "no plain name"),
        (json!({"name": "fake", "options": {"log": "written"}}), "\"log\""),
    ] {
        let sandbox = tuned_for(&choice);
        sandbox.fake_backend("fake", &[]);
        let line = "rldb benchmark tuned.onnx --num-runs 1";
        sandbox.run(line).exits(2).says(&["tuned.onnx", KEY, cause, "--backend"]);
        sandbox.run(&format!("{line} --backend native")).exits(0);
        sandbox.run("rldb inspect tuned.onnx").exits(0).says(&[cause]);
        assert!(!sandbox.path("written").exists());
    }
}

#[test]
fn an_engine_is_built_with_the_options_that_were_judged_and_names_no_other_backend() {
    let sandbox = tuned_for(&json!({"name": "builder", "options": {"sleep_us": "7"}}));
    let export = |backend: &str| {
        sandbox.fake_backend(backend, &["BUILDS"]);
        let line = format!("rldb export tuned.onnx {backend}.engine --backend {backend}");
        let built = sandbox.run(&line).exits(0).only("model");
        (
            built["backend"]["options"]["sleep_us"].clone(),
            stored(&sandbox, &format!("{backend}.engine")),
        )
    };
    let own = json!({"name": "builder", "options": {}, "threads": 1});
    assert_eq!(export("builder"), ("7".into(), own));
    assert_eq!(export("another"), (Value::Null, Value::Null));
}
