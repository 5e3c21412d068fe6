//! Which tensor gets which role, for graphs of the shapes and names that exporters write.

use rldb_onnx::build::{Builder, Value, dims};
use rldb_onnx::signature::{OutputRole, Overrides, Signature, Topic};
use rldb_onnx::{Model, Port};
use rldb_policy::internal::code_of;
use rldb_tensor::DataType::{Bool, F32, I64};
use rldb_tests::models::{floats, tensor};
use rldb_tests::{files_under, reference_data};

const HIDDEN: usize = 8;

/// A tensor is `name` or `name=length`. Every input goes into one trunk, unless it starts with `?`.
/// An output is a head on that trunk, or what follows its `<` says how it is made:
///
/// | `<x` | `<best:x` | `<sum:x` | `<tower:x` | `<cut` | `<stored` |
/// |---|---|---|---|---|---|
/// | `x`, scaled | its argmax | its sum | a layer on input `x` alone | from a shared layer | a weight |
///
/// `<flag:x` is where `x` is above 1, and `<flat:x` is its sum with no axis but the batch.
pub fn graph(inputs: &str, outputs: &str) -> Builder {
    let sized = |text: &str| {
        let (name, length) = text.split_once('=').unwrap_or((text, "4"));
        (name.trim_start_matches('?').to_owned(), length.parse::<usize>().unwrap())
    };
    let mut model = Builder::new(17);
    model.proto.producer_name = "pytorch".to_owned();
    let layer = |model: &mut Builder, from: &str, shape: [usize; 2]| {
        let first = model.proto.graph.nodes.len() * 100;
        let values = (first..first + shape[0] * shape[1]).map(|at| (at as f64).sin() / 2.0);
        let weights = model.weight(&floats(&shape, &values.collect::<Vec<_>>()));
        model.op("MatMul", &[from, &weights], &[])
    };
    let (mut read, mut width) = (Vec::new(), 0);
    for text in inputs.split(' ') {
        let (name, length) = sized(text);
        model.input(&name, F32, dims(&format!("batch,{length}")));
        if !text.starts_with('?') {
            read.push(name);
            width += length;
        }
    }
    let read: Vec<&str> = read.iter().map(String::as_str).collect();
    let joined = model.op("Concat", &read, &[("axis", Value::Int(1))]);
    let trunk = layer(&mut model, &joined, [width, HIDDEN]);
    let trunk = model.op("Tanh", &[&trunk], &[]);
    let shared = layer(&mut model, &trunk, [HIDDEN, 32]);
    let whole = |model: &mut Builder, n: usize| model.weight(&tensor(I64, &[1], &[n as f64]));
    for (place, text) in outputs.split(' ').enumerate() {
        let (port, recipe) = text.split_once('<').unwrap_or((text, ""));
        let (name, length) = sized(port);
        let made = match recipe.split_once(':').unwrap_or((recipe, "")) {
            ("", _) => layer(&mut model, &trunk, [HIDDEN, length]),
            ("tower", input) => layer(&mut model, input, [4, length]),
            ("best", of) => model.op("ArgMax", &[of], &[("axis", Value::Int(1))]),
            ("sum", of) => {
                let axes = whole(&mut model, 1);
                model.op("ReduceSum", &[of, &axes], &[])
            }
            ("flat", of) => {
                let axes = whole(&mut model, 1);
                model.op("ReduceSum", &[of, &axes], &[("keepdims", Value::Int(0))])
            }
            ("flag", of) => {
                let one = model.weight(&floats(&[], &[1.0]));
                model.op("Greater", &[of, &one], &[])
            }
            ("cut", _) => {
                let [start, end, axis] =
                    [8 * place, 8 * place + length, 1].map(|n| whole(&mut model, n));
                model.op("Slice", &[&shared, &start, &end, &axis], &[])
            }
            ("stored", _) => model.weight(&floats(&[1, length], &vec![1.0; length])),
            (of, _) => {
                let scale = model.weight(&floats(&[], &[0.25]));
                model.op("Mul", &[of, &scale], &[])
            }
        };
        model.node("Identity", &[&made], &[&name], &[]);
        let row = format!("batch,{length}");
        match recipe.split(':').next() {
            Some("best") => model.output(&name, I64, dims(&row)),
            Some("flag") => model.output(&name, Bool, dims(&row)),
            Some("flat") => model.output(&name, F32, dims("batch")),
            _ => model.output(&name, F32, dims(&row)),
        };
    }
    model
}

/// The action's heads in order, and then each tensor that is not a plain observation or `other`.
fn summary(signature: &Signature) -> String {
    let names = |role| signature.outputs_with(role).map(|output| output.port.name.clone());
    let mut all = vec![names(OutputRole::Action).collect::<Vec<_>>().join("+")];
    all.extend(names(OutputRole::Scores).map(|name| format!("{name}:scores")));
    for input in &signature.inputs {
        all.extend(match (input.role.fed_from(), input.role.name()) {
            (Some(output), _) => Some(format!("{}<{output}", input.port.name)),
            (_, "observation") => None,
            (_, role) => Some(format!("{}:{role}", input.port.name)),
        });
    }
    all.join(" ")
}

fn infer(inputs: &str, outputs: &str, overrides: &Overrides) -> Result<String, String> {
    let signature = Signature::of(&graph(inputs, outputs).finish().unwrap(), overrides);
    signature
        .map(|signature| summary(&signature))
        .map_err(|error| format!("{:?}: {error}", code_of(&error)))
}

#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    for &(inputs, outputs, expected) in cases {
        let found = infer(inputs, outputs, &Overrides::default());
        assert_eq!(found.as_deref(), Ok(expected), "{inputs} -> {outputs}");
    }
}

#[test]
fn an_action_that_is_named_like_an_input_is_not_state() {
    check(&[
        ("imu joint_pos_in", "joint_pos_out est_lin_vel=3", "joint_pos_out"),
        ("imu joint_pos_in", "value=1 joint_pos_out", "joint_pos_out"),
        ("imu joint_pos", "critic=1 next_joint_pos", "next_joint_pos"),
        ("imu joint_state_in", "joint_state_out latent=6", "joint_state_out"),
        ("imu q_in", "q_out value=1", "q_out"),
        ("imu action_in", "action_out value=1", "action_out"),
        ("imu joint_pos_in h_in", "h_out joint_pos_out", "joint_pos_out h_in<h_out"),
        (
            "base joint_pos_in last_action_in",
            "last_action_out joint_pos_out<last_action_out joint_pos_kp_gains<stored",
            "joint_pos_out last_action_in<last_action_out",
        ),
        ("imu joint_pos_in", "actions joint_pos_out<actions", "actions"),
        ("features", "raw_action joint_targets<raw_action", "joint_targets"),
        ("obs prev_actions", "actions", "actions"),
        ("obs h_in", "features=6 h_out", "features h_in<h_out"),
        ("obs state=3", "actions est_lin_vel=3", "actions"),
    ]);
}

#[test]
fn the_heads_of_an_action_are_joined() {
    check(&[
        ("obs", "leg_actions=6 wheel_actions", "leg_actions+wheel_actions"),
        ("obs", "armAction=6<cut value=1 gripperAction=1<cut", "armAction+gripperAction"),
        ("obs", "action_0 action_1", "action_0+action_1"),
        ("obs", "action_v=1 action_w=1", "action_v+action_w"),
        ("obs z_in=5", "leg_act wheel_act z_out=5", "leg_act+wheel_act z_in<z_out"),
        (
            "obs",
            "move_logits jump_logits move_action=1<best:move_logits jump_action=1<best:jump_logits",
            "move_action+jump_action move_logits:scores jump_logits:scores",
        ),
        (
            "obs",
            "continuous_actions deterministic_continuous_actions",
            "deterministic_continuous_actions",
        ),
    ]);
}

#[test]
fn other_forms_of_the_action_and_side_results_leave_no_doubt() {
    check(&[
        ("obs", "actions actions_scaled<actions", "actions"),
        ("obs", "actions leg_actions<actions", "actions"),
        ("obs", "actions joint_pos<obs aux features", "actions"),
        ("obs", "raw_action clipped_action<raw_action", "clipped_action"),
        // As Stable Baselines3's guide exports a policy: actions, values and log-probabilities.
        ("obs", "36 22=1<tower:obs 50=1<sum:36", "36"),
        ("obs", "53=1 24=1<tower:obs 51<flat:53", "53"),
        ("obs", "output 24=1 51<flat:output", "output"),
        ("obs", "mus sigmas values=1", "mus"),
        ("obs", "actions action_logprobs=1 action_dist_inputs=8 vf_preds=1", "actions"),
        ("obs", "action_dist_inputs vf_preds=1", "action_dist_inputs"),
        ("obs", "action_mean action_variance", "action_mean"),
        ("obs", "action_loc action_scale", "action_loc"),
        ("obs", "loc scale", "loc"),
        ("obs", "output stds neglogp=1 v=1", "output"),
        ("obs", "joint_targets pred_lin_vel=3", "joint_targets"),
        ("obs z_in", "mu z_out", "mu z_in<z_out"),
        ("obs state_in", "cmd_vel=2 state_out", "cmd_vel state_in<state_out"),
        ("obs", "19 20=1<best:19", "20"),
        ("obs", "21=1<tower:obs logits", "logits"),
        ("obs phase_in", "phase_out<phase_in y", "y phase_in<phase_out"),
    ]);
}

#[test]
fn two_plausible_readings_are_refused_with_a_code() {
    for (inputs, outputs) in [
        ("obs", "left right"),
        ("obs", "output_0<cut output_1<cut"),
        ("obs", "output_0 output_1=1"),
        ("obs", "output_0=1<tower:obs output_1"),
        ("obs", "arm=6 gripper=1<tower:obs"),
        ("obs", "action gripper_action=1"),
        ("obs", "actions<cut wheel_vel<cut"),
        ("obs", "leg_actions spin"),
        ("obs", "leg_actions leg_actions_scaled<leg_actions"),
        ("obs", "action_mean action_clipped<action_mean"),
        ("obs", "leg_mean wheel_mean"),
        ("obs", "move_logits jump_logits"),
        ("obs", "joint_pos joint_vel"),
        ("imu joint_pos_in", "joint_pos_out lin_vel=3"),
        ("imu z_in", "z_out y"),
        ("imu state_in", "state_out value=1"),
        ("obs", "actions<stored value=1"),
        // The last is not computed from the first, so it is not its log-probability.
        ("obs", "53=1 24=1 51<flat:24"),
        ("obs", "joint_pos_ref contact=2"),
        ("obs", "predicted_joint_pos base_lin_vel=3"),
        ("obs", "predicted_joint_pos gripper=1"),
        ("obs", "pred z=3"),
        ("obs", "output saturated<flag:output"),
        ("obs", "v=1 w=1"),
        ("obs", "v=1 steering=1"),
        ("obs", "arm_action gripper_value=1"),
        ("obs", "steering_value=1 throttle=1"),
        ("obs", "output mu=3 logvar=3"),
        ("obs", "output z_mean=3"),
        ("imu qpos_in", "qpos_out vel_mean=3"),
        ("imu state_in", "state_out lin_vel=3"),
    ] {
        let error = infer(inputs, outputs, &Overrides::default()).expect_err(outputs);
        assert!(error.starts_with("Action"), "{outputs}: {error}");
    }
}

#[test]
fn an_output_that_a_robot_may_act_on_is_named_where_it_is_not_judged() {
    for (outputs, unjudged) in [
        ("actions joint_targets<actions", Some("'joint_targets'")),
        ("actions hand=3", Some("'hand'")),
        ("actions grip=1", Some("'grip'")),
        ("actions value=1 joint_pos<obs", None),
        ("logits action=1<best:logits", None),
    ] {
        let model = graph("obs", outputs).finish().unwrap();
        let doubts = Signature::of(&model, &Overrides::default()).unwrap().doubts;
        let is_named =
            |name| doubts.iter().any(|it| it.message.contains(name) && it.topic == Topic::Action);
        assert!(unjudged.map_or(doubts.is_empty(), is_named), "{outputs}: {doubts:?}");
    }
}

#[test]
fn without_a_graph_the_names_decide() {
    let infer = |outputs: &[&str]| {
        let port = |name: &&str| Port::fixed(name, F32, &[1, 4]);
        let outputs: Vec<Port> = outputs.iter().map(port).collect();
        let signature =
            Signature::of_ports(&[port(&"obs")], &outputs, &|_| None, &Overrides::default());
        signature.ok().map(|signature| summary(&signature))
    };
    assert_eq!(infer(&["actions", "joint_pos"]).unwrap(), "actions");
    assert_eq!(infer(&["leg_actions", "arm_actions"]).unwrap(), "leg_actions+arm_actions");
    assert_eq!(infer(&["actions", "arm_actions"]), None);
    assert_eq!(infer(&["output_0", "output_1"]), None);
}

#[test]
fn an_episodes_start_and_unread_inputs_are_no_observations() {
    check(&[
        (
            "obs h_in episode_starts=1",
            "actions h_out",
            "actions h_in<h_out episode_starts:episode_start",
        ),
        ("obs h_in done=1", "actions h_out", "actions h_in<h_out done:episode_start"),
        ("obs h_in not_done=1", "actions h_out", "actions h_in<h_out"),
        ("obs done=1", "actions", "actions"),
        ("obs ?time_step=1", "actions clock=1<time_step", "actions time_step:unused"),
        ("x=2 ?critic_obs", "actions value=1<tower:critic_obs", "actions critic_obs:unused"),
        // It reaches the action a step later.
        ("obs h_in ?goal", "actions h_out<tower:goal", "actions h_in<h_out"),
        // A broken export must still be given its observation, for a check to see that it is ignored.
        ("?obs time_step=1", "actions", "actions"),
    ]);
}

#[test]
fn the_flags_settle_each_role() {
    let names = |list: &str| list.split_whitespace().map(String::from).collect::<Vec<_>>();
    let with = |outputs: &str, actions: &str, scores: &str| {
        let (action_outputs, scores_outputs) = (names(actions), names(scores));
        infer("obs", outputs, &Overrides { action_outputs, scores_outputs, ..Overrides::default() })
    };
    assert_eq!(with("a b d", "d a", "").unwrap(), "d+a");
    assert_eq!(with("value=1 output", "", "output").unwrap(), "output");
    assert_eq!(with("a b=1<best:a", "", "a").unwrap(), "b a:scores");
    assert_eq!(with("a b", "", "a b").unwrap(), "a+b");
    assert!(with("move_actions jump_actions", "", "move_actions").is_err());
    assert!(with("a b", "a a", "").unwrap_err().contains("twice"));
    assert!(with("a b=1<best:a", "", "b").unwrap_err().contains("scores, which are floats"));
    let episode_start_input = Some("flag".to_owned());
    let overrides = Overrides { episode_start_input, ..Overrides::default() };
    assert_eq!(infer("obs flag=1", "actions", &overrides).unwrap(), "actions flag:episode_start");
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn every_public_model_in_the_reference_data_gets_its_roles() {
    let lstm = "actions h_in<h_out c_in<c_out";
    let expected = [
        ("beyondmimic", "actions time_step:unused"),
        ("godot", "output state_ins<state_outs"),
        ("kscale", "actions buffer.1<x.3"),
        ("limx", "mlp_output"),
        ("foodcollector", "continuous_actions+discrete_actions action_masks:mask"),
        ("maze", "discrete_actions action_masks:mask"),
        ("go2_apg", "actions"),
        ("playground", "continuous_actions"),
        ("lstm", lstm),
        ("rl_gym", lstm),
        ("estimator", "features history_in<history_out memory_in<memory_out"),
        ("leapp", "joint_targets"),
    ];
    let folders = ["onnx", "legged", "checkpoints"].map(|folder| reference_data().join(folder));
    let files: Vec<_> = folders.iter().flat_map(|folder| files_under(folder, ".onnx")).collect();
    assert!(files.len() >= 32);
    for file in files {
        let name = file.strip_prefix(reference_data()).unwrap().display().to_string();
        let roles = expected.iter().find(|(part, _)| name.contains(part));
        let signature = Signature::of(&Model::read(&file).unwrap(), &Overrides::default());
        assert_eq!(summary(&signature.expect(&name)), roles.map_or("actions", |r| r.1), "{name}");
    }
}
