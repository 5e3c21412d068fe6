//! Graphs that sample their action, against the libraries' own samples from the same draws.
//! `tests/python/make_sampling_fixtures.py` made those.

use std::collections::BTreeSet;
use std::path::Path;

use rldb_import::{Format, Options};
use rldb_onnx::signature::{Overrides, Signature};
use rldb_onnx::{Model, metadata};
use rldb_tests::{BACKENDS, Sandbox, files_under, in_repository, reference_data};

fn sampling(path: &Path, opset: i64) -> Model {
    let bytes = std::fs::read(path).unwrap();
    let options = Options { stochastic: true, opset: Some(opset), ..Options::default() };
    Format::of(path, &bytes).unwrap().import(path, &bytes, &options).unwrap().model
}

#[test]
fn a_draw_gives_the_action_that_the_library_samples_from_it() {
    let sandbox = Sandbox::default();
    let folder = in_repository("tests/fixtures/sampling");
    let agents = [files_under(&folder, "zip"), files_under(&folder, "d3")].concat();
    assert_eq!(agents.len(), 10);
    for (agent, opset) in agents.iter().zip([11, 17, 21].into_iter().cycle()) {
        let (model, name) = (sampling(agent, opset), agent.file_stem().unwrap().to_str().unwrap());
        assert_eq!(model.metadata(metadata::NOISE), name.rsplit('_').next());
        let signature = Signature::of(&model, &Overrides::default()).unwrap();
        assert_ne!(signature.inputs[signature.main_input].port.name, metadata::NOISE_INPUT);
        assert_eq!(signature.doubts, []);

        sandbox.write(&format!("{name}.onnx"), model.encode());
        sandbox.copy(&agent.with_extension("npz"), "golden.npz");
        let run =
            sandbox.run(&format!("rldb verify {name}.onnx --golden golden.npz --backend all"));
        assert_eq!(run.exits(0).backends("verification"), BACKENDS);
    }
}

#[test]
fn an_agent_that_is_discrete_or_never_sampled_takes_no_noise() {
    for (agent, noise) in [
        ("examples/pendulum.zip", Some("none")),
        ("tests/fixtures/agents/dqn_cartpole.d3", Some("none")),
        ("tests/fixtures/agents/ppo_lstm_cartpole.zip", None),
    ] {
        let model = sampling(&in_repository(agent), 17);
        assert_eq!(model.metadata(metadata::NOISE), noise);
        assert!(model.inputs().iter().all(|input| input.name != metadata::NOISE_INPUT));
    }
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_continuous_agent_of_the_zoo_in_the_reference_data_says_how_it_is_sampled() {
    let mut kinds = BTreeSet::new();
    for agent in files_under(&reference_data().join("zoo"), "zip") {
        let model = sampling(&agent, 17);
        if model.metadata(metadata::ACTION_SPACE).unwrap().contains("Box") {
            kinds.insert(model.metadata(metadata::NOISE).map(String::from));
        }
    }
    assert_eq!(kinds, ["episode", "none", "step"].map(|kind| Some(kind.to_owned())).into());
}
