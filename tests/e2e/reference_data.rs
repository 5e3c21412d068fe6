//! Public policies, against the outputs that their own libraries gave in Python.

use rldb_tests::{BACKENDS, Sandbox, files_under, reference_data};

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_public_policy_benchmarks_on_ort_and_tract() {
    let models = files_under(&reference_data().join("onnx"), ".onnx");
    assert!(models.len() >= 13);
    for model in models {
        let line = format!(
            "rldb benchmark '{}' --backend ort --backend tract --num-runs 20",
            model.display()
        );
        let run = Sandbox::default().run(&line).exits(0);
        assert_eq!(run.backends("benchmark"), ["ort", "tract"]);
        assert_eq!(
            run.stderr.contains("samples its action"),
            !model.with_extension("golden.npz").exists()
        );
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_golden_matches_on_every_backend() {
    let goldens = files_under(&reference_data().join("onnx"), ".golden.npz");
    assert!(goldens.len() >= 11);
    for golden in goldens.iter().map(|golden| golden.display().to_string()) {
        let model = golden.replace(".golden.npz", ".onnx");
        for flags in [format!("--golden '{golden}'"), String::new()] {
            let run =
                Sandbox::default().run(&format!("rldb verify '{model}' --backend all {flags}"));
            assert_eq!(run.exits(0).backends("verification"), BACKENDS, "{model}");
        }
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_agent_matches_its_golden_on_every_backend_or_is_refused() {
    let table = std::fs::read_to_string(reference_data().join("models.tsv")).unwrap();
    assert!(table.lines().count() > 61);
    for row in table.lines().skip(1) {
        let cells: Vec<&str> = row.split('\t').collect();
        let (agent, algo) =
            (reference_data().join(cells[0]), cells[1].trim_start_matches("d3rlpy:"));
        let (golden, agent) = (agent.with_extension("golden.npz"), agent.display());
        let export = format!(
            "rldb export '{agent}' a.onnx --algo {algo} && rldb export '{agent}' b.onnx && cmp \
             ?.onnx"
        );
        let run = Sandbox::default().run(&format!(
            "{export} && rldb verify a.onnx --golden '{}' --backend all",
            golden.display()
        ));
        if row.contains("MUST REFUSE") {
            run.exits(2).says(&["custom features extractor", "--allow-code"]);
        } else {
            assert_eq!(run.exits(0).backends("verification"), BACKENDS, "{agent}");
        }
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn quantized_policies_give_the_exact_outputs_row_by_row() {
    let goldens = files_under(&reference_data().join("quantized"), ".outputs.npz");
    assert!(goldens.len() >= 3);
    for golden in goldens.iter().map(|golden| golden.display().to_string()) {
        for (form, key) in
            [("fp32", "fp32"), ("dynamic", "dynamic_exact"), ("static", "static_exact")]
        {
            let model = golden.replace("outputs.npz", &format!("{form}.onnx"));
            let line = format!("rldb verify '{model}' --golden '{golden}' --actions-key {key}");
            let on = |backend| Sandbox::default().run(&format!("{line} --backend {backend}"));
            on("tract").exits(0);
            let record = on("ort").exits(0).only("verification");
            assert_eq!(record["backend"]["options"]["session.x64quantprecision"], "1");
        }
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn tract_accepts_the_walking_policies_and_agrees_with_native() {
    let folders = ["legged", "checkpoints/leapp"].map(|f| reference_data().join(f));
    let models = Vec::from_iter(folders.iter().flat_map(|folder| files_under(folder, ".onnx")));
    assert!(models.len() >= 19);
    for model in models.iter().map(|model| model.display()) {
        let line = format!("rldb verify '{model}' --backend native --backend tract");
        let run = Sandbox::default().run(&line).exits(0);
        assert_eq!(run.backends("verification"), ["native", "tract"], "{model}");
    }
}
