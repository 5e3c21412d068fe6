//! Brax's pickles and Orbax folders. `tests/python/make_brax_fixtures.py` makes the fixtures.

use rldb_tests::{BACKENDS, Sandbox, in_repository, reference_data};
use serde_json::json;

const STEP: &str = "run/checkpoints/000000000100";
const ALL_FLAGS: &str = "--activation tanh --normalize yes --obs-key state";

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::default();
    let fixtures = in_repository("tests/fixtures/brax");
    let config = format!("{STEP}/ppo_network_config.json");
    sandbox.run(&format!("cp -R '{}'/* . && cp {config} c.json", fixtures.display())).exits(0);
    sandbox
}

fn verify(sandbox: &Sandbox, model_and_flags: &str, golden: &str) {
    let line = format!("rldb verify {model_and_flags} --golden '{golden}' --backend all");
    assert_eq!(sandbox.run(&line).exits(0).backends("verification"), BACKENDS, "{line}");
}

#[test]
fn each_form_gives_the_actions_that_brax_gave() {
    let sandbox = with_fixtures();
    for (name, flags) in [
        ("apg", "--activation elu --normalize yes"),
        ("ars", "--normalize yes"),
        ("old_ppo", "--activation gelu --normalize no"),
        ("clipped", "--config c.json"),
    ] {
        verify(&sandbox, &format!("{name}.pkl {flags}"), &format!("{name}.golden.npz"));
    }
    let export = format!("rldb export clipped.pkl --config c.json {ALL_FLAGS} --action-high 2");
    let built_in = json!([
        "the observation is the entry 'state'",
        "observations normalised",
        "mean squashed by softsign, times 2.5",
        "actions clipped to [-inf, 2]"
    ]);
    assert_eq!(sandbox.run(&export).exits(0).only("model")["built_in"], built_in);
}

#[test]
fn nothing_that_changes_an_action_is_guessed() {
    let sandbox = with_fixtures();
    let inspect = |flags: &str| sandbox.run(&format!("rldb inspect clipped.pkl {flags}"));
    inspect("").exits(2).says(&[
        "--activation",
        "--normalize",
        "--obs-key",
        "'privileged', 'state'",
    ]);
    inspect("--activation tanh --normalize yes").exits(2).says(&["--obs-key"]);
    inspect("--activation tanh --normalize no").exits(0);
    inspect(ALL_FLAGS).exits(0).prints(&["mean_clip_scale"]);
    inspect("--activation tanh --normalize yes --obs-key x").exits(2).says(&["no observation 'x'"]);
    for flag in ["--activation relu", "--normalize no", "--obs-key privileged"] {
        inspect(&format!("--config c.json {flag}")).exits(2).says(&["another was given"]);
    }
    let of_another_run = sandbox.run("rldb inspect apg.pkl --config c.json");
    of_another_run.exits(2).says(&["[5,3] for policy_hidden_layer_sizes", "[6,5]"]);
    sandbox.write("c.json", r#"{"network_factory_kwargs": {"mean_clip": 2.5}}"#);
    inspect(&format!("{ALL_FLAGS} --config c.json")).exits(0).prints(&["mean_clip_scale"]);
    sandbox.write("c.json", r#"{"ctrl_dt": 0.02}"#);
    inspect("--config c.json").exits(2).says(&["no network_factory_kwargs"]);
}

#[test]
fn its_flags_leave_torchscript_beside_it_alone() {
    let sandbox = with_fixtures();
    sandbox.copy(&in_repository("tests/fixtures/torchscript/mlp_scripted.pt"), "policy.pt");
    let flags = "--activation elu --normalize yes --num-runs 5";
    sandbox.run(&format!("rldb benchmark apg.pkl policy.pt {flags}")).exits(0);
    sandbox.run(&format!("rldb benchmark policy.pt {flags}")).exits(2);
}

#[test]
fn a_file_that_cannot_be_read_is_named_for_what_it_is() {
    let sandbox = with_fixtures();
    let renamed = |from: &str, to: &str| {
        let mut bytes = sandbox.read("apg.pkl");
        let at = bytes.windows(from.len()).position(|window| window == from.as_bytes()).unwrap();
        bytes[at..][..to.len()].copy_from_slice(to.as_bytes());
        bytes
    };
    for (contents, cause) in [
        (sandbox.read("apg.pkl")[..900].to_vec(), "a Brax policy, but its pickle is truncated"),
        (renamed("LayerNorm_0", "BatchNorm_0"), "which the graph would leave unused"),
        (renamed("LayerNorm_0", "CNN_"), "vision networks"),
        (renamed("RunningStatisticsState", "Clipped"), "not Brax's class"),
        (b"\x80\x02cos\nmkdir\nX\x04\0\0\0mark\x85R.".to_vec(), "pickle that calls os.mkdir"),
        (b"\x80\x04}.".to_vec(), "a Python pickle, but no policy"),
    ] {
        sandbox.write("params", contents);
        sandbox.run("rldb inspect params --activation elu --normalize yes").exits(2).says(&[cause]);
    }
    assert!(!sandbox.path("mark").exists());
}

#[test]
fn an_orbax_folder_gives_the_graph_of_its_pickle_by_any_of_its_names() {
    let sandbox = with_fixtures();
    verify(&sandbox, STEP, "clipped.golden.npz");
    let export = "rldb export clipped.pkl --config c.json && rldb export run/";
    sandbox.run(&format!("{export} && cmp clipped.onnx run_100.onnx")).exits(0);
    let id = |path: &str| {
        sandbox.run(&format!("rldb inspect {path}")).exits(0).only("model")["model"].clone()
    };
    let first = id("run/checkpoints");
    assert_eq!(first["path"], STEP);
    sandbox.write(&format!("{STEP}/notes.txt"), "not a part of it");
    assert_eq!(id(&format!("{STEP}/_METADATA")), first);
    sandbox.write(&format!("{STEP}/d/more"), "1");
    assert_ne!(id(STEP)["sha256"], first["sha256"]);

    let several =
        sandbox.run(&format!("cp -R {STEP} run/checkpoints/000000000200 && rldb inspect run"));
    several.exits(2).says(&["2 steps: run/checkpoints/000000000200, run/checkpoints/000000000100"]);
}

#[test]
fn an_orbax_folder_that_cannot_be_read_is_named_for_what_it_is() {
    for (damage, cause) in [
        ("rm -r d", "Orbax checkpoint that is damaged or incomplete"),
        ("rm _METADATA", "without its _METADATA"),
        ("echo 'version https://git-lfs' >manifest.ocdbt", "Git LFS pointer"),
        ("mv d .. && ln -s ../d d", "symbolic link"),
        ("rm ppo_network_config.json", "--activation"),
        ("export RLDB_PYTHON=/nowhere", "rldb install orbax"),
    ] {
        let line = format!("cd {STEP} && {damage} && rldb inspect .");
        with_fixtures().run(&line).exits(2).says(&[cause]);
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn reference_data_matches_with_the_listed_flags_and_is_refused_without_each() {
    let folder = reference_data().join("checkpoints");
    let table = std::fs::read_to_string(folder.join("models.tsv")).unwrap();
    let rows = Vec::from_iter(table.lines().filter(|row| row.starts_with("brax/")));
    assert!(rows.len() >= 5);
    for row in rows {
        let cells = Vec::from_iter(row.split('\t'));
        let model = format!("'{}'", folder.join(cells[0]).display());
        let flags = Vec::from_iter(cells[4].split(' ').filter(|flag| *flag != "-"));
        let sandbox = Sandbox::default();
        let golden = folder.join(cells[1]).display().to_string();
        verify(&sandbox, &format!("{model} {}", flags.join(" ")), &golden);
        for flag in &flags {
            let others = flags.join(" ").replace(flag, "");
            let name = flag.split('=').next().unwrap();
            sandbox.run(&format!("rldb export {model} {others}")).exits(2).says(&[name]);
        }
    }
}
