//! TorchScript files, on a machine that has no Python.

use std::path::{Path, PathBuf};

use rldb_tests::{BACKENDS, Sandbox, built, files_under, in_repository, reference_data};

const WITHOUT_PYTHON: &str = "PATH=/nowhere RLDB_PYTHON=/nowhere/python";

fn rldb(arguments: &str) -> String {
    format!("{WITHOUT_PYTHON} '{}' {arguments}", built("rldb").display())
}

fn fixture(name: &str) -> PathBuf {
    in_repository("tests/fixtures/torchscript").join(name)
}

/// It also exports to the same bytes twice.
fn assert_matches(model: &Path, golden: &Path, flags: &str) {
    let (model, golden) = (model.display(), golden.display());
    let [first, second] =
        ["a", "b"].map(|name| rldb(&format!("export '{model}' {name}.onnx {flags} >/dev/null")));
    let verify = rldb(&format!("verify '{model}' --golden '{golden}' --backend all {flags}"));
    let run = Sandbox::default().run(&format!("{first} && {second} && cmp ?.onnx && {verify}"));
    assert_eq!(run.exits(0).backends("verification"), BACKENDS, "{model}");
}

#[test]
fn scripted_traced_and_frozen_files_give_the_actions_that_pytorch_gave() {
    let goldens = files_under(&fixture(""), ".golden.npz");
    assert!(goldens.len() >= 10);
    for golden in goldens {
        let model = golden.with_extension("").with_extension("pt");
        let is_open = model.ends_with("prefix_scripted.pt");
        assert_matches(&model, &golden, if is_open { "--obs-shape obs=6" } else { "" });
    }
}

#[test]
fn an_export_that_pytorch_did_not_check_claims_no_check() {
    let sandbox = Sandbox::default();
    sandbox.copy(&fixture("lstm_layers_scripted.pt"), "policy.pt");
    let record = sandbox
        .run(&rldb("export policy.pt --obs-shape 6 --action-high 0.5"))
        .exits(0)
        .only("model");
    assert!(record["passed"].is_null() && record["golden"].is_null(), "{record}");
    assert!(record["built_in"][1].as_str().unwrap().contains("clipped"), "{record}");
    assert!(!sandbox.path("policy.golden.npz").exists());
    sandbox.run(&rldb("export policy.pt --python python3")).exits(2).says(&["does not start"]);
    sandbox.run(&rldb("export policy.pt again.pt")).exits(2).says(&["does not start"]);
}

#[test]
fn a_refusal_names_its_reason_and_the_way_on() {
    let sandbox = Sandbox::default();
    sandbox.copy(&fixture("samples_scripted.pt"), "samples.pt");
    sandbox.copy(&fixture("prefix_scripted.pt"), "prefix.pt");
    let words = ["torch.randn_like", "rldb install torch", "rldb export"];
    let run = sandbox.run(&rldb("benchmark samples.pt")).exits(2).says(&words);
    assert_eq!(run.only("error")["code"], "needs_pytorch");
    sandbox.run(&rldb("export samples.pt")).exits(2).says(&words).says(&["does not start"]);
    sandbox.run(&rldb("export prefix.pt")).exits(2).says(&["several sizes", "--obs-shape"]);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_file_in_the_reference_data_matches_its_golden_with_no_flag() {
    let folders = ["torchscript", "legged", "checkpoints/torchscript"];
    let models = folders.map(|folder| files_under(&reference_data().join(folder), ".pt")).concat();
    assert!(models.len() >= 14);
    for model in models {
        let goldens = [model.with_extension("golden.npz"), model.with_file_name("golden.npz")];
        assert_matches(&model, goldens.iter().find(|golden| golden.exists()).unwrap(), "");
    }
}
