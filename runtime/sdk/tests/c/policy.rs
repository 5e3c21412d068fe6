//! `rldb_policy`.

use rldb_arrays::Arrays;
use rldb_onnx::metadata;
use rldb_policy::Policy;
use rldb_tests::{in_repository, models};

use crate::{BACKENDS, Program, assert_near, rows_of};

#[test]
fn each_kind_of_policy_gives_its_golden_actions() {
    let program = Program::new("act.c");
    let agents = ["dqn_cartpole.d3", "ppo_lstm_cartpole.zip", "ppo_dict.zip"];
    let agents = agents.map(|file| in_repository("tests/fixtures/agents").join(file));
    for model in agents.into_iter().chain([in_repository("examples/pendulum.onnx")]) {
        let path = model.with_extension("golden.npz");
        let (golden, policy) = (Arrays::read(&path).unwrap(), Policy::open(&model).unwrap());
        let actions = rows_of(&golden, "actions").unwrap();
        let mut rows = rows_of(&golden, "episode_starts").unwrap_or(vec![vec![0.0]; actions.len()]);
        for input in policy.inputs() {
            let own = rows_of(&golden, &format!("obs.{}", input.name));
            let own = own.or_else(|| rows_of(&golden, "observations")).unwrap();
            rows.iter_mut().zip(own).for_each(|(row, own)| row.extend(own));
        }
        rows.iter_mut().for_each(|row| row.extend(vec![1.0; policy.mask_size()]));
        let (model, checked) = (model.to_str().unwrap(), format!("golden={}", path.display()));
        assert_near(&program.play_with_faults(&[model], "native", &rows), &actions, model);
        let on_ort = program.play_with_faults(&[model, "backend=ort", &checked], "ort", &rows);
        assert_near(&on_ort, &actions, model);
    }
}

#[test]
fn a_mask_is_obeyed_on_the_backend_that_the_model_stores() {
    let program = Program::new("act.c");
    let rows = [[0, 1, 2, 3, 0, 1, 9, 1], [0, 1, 2, 3, 0, 1, 200, 0], [0, 1, 2, 3, 0, 0, 0, 0]];
    let rows = rows.map(|row| row.map(|value: u8| f32::from(value)).to_vec());
    for (backend, order) in BACKENDS.into_iter().flat_map(|it| [(it, ""), (it, "pixels\nmode")]) {
        let mut model = models::masked_choice();
        model.metadata(metadata::BACKEND, &format!(r#"{{"name":"{backend}"}}"#));
        model.metadata(metadata::OBSERVATION_ROW, order);
        program.sandbox.model("model.onnx", &model);
        assert_eq!(
            program.play(&["model.onnx"], backend, &rows),
            [[0.0, 2.0], [0.0, 1.0], [1.0, 1.0]]
        );
    }
}

#[test]
fn the_stored_options_reach_the_plugin() {
    let (program, mut model) = (Program::new("act.c"), models::linear("batch,"));
    model.metadata(metadata::BACKEND, r#"{"name":"ort","options":{"optimization":"wild"}}"#);
    program.sandbox.model("model.onnx", &model);
    program.run(&["model.onnx"]).exits(1).says(&["kind 4", "wild"]);
}
