//! `rldb export` of SB3 and d3rlpy files. `tests/python` checks it against the libraries
//! themselves.

use rldb_tests::{BACKENDS, Sandbox, files_under, in_repository};
use serde_json::{Value, json};

const ZOO_CONFIG: &str =
    "!!python/object/apply:collections.OrderedDict\n- - - normalize\n    - true\n";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::default();
    for file in files_under(&in_repository("tests/fixtures/agents"), "") {
        sandbox.copy(&file, file.file_name().unwrap().to_str().unwrap());
    }
    sandbox.copy(&in_repository("examples/pendulum.zip"), "pendulum.zip");
    sandbox
}

/// Writes `pendulum.zip` again as `changed.zip`, after Python has had its way with `members`.
pub fn rezip(sandbox: &Sandbox, change: &str) {
    let script = format!(
        "import base64, io, json, zipfile
def unzip(file): z = zipfile.ZipFile(file); return {{name: z.read(name) for name in z.namelist()}}
def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, 'w', zipfile.ZIP_DEFLATED) as z:
        for name, contents in members.items(): z.writestr(name, contents)
    return out.getvalue()
def set_pickle(key, pickle):
    data = json.loads(members['data'])
    data[key] = {{':serialized:': base64.b64encode(pickle).decode()}}
    members['data'] = json.dumps(data)
def edit_weights(old, new):
    inner = unzip(io.BytesIO(members['policy.pth']))
    members['policy.pth'] = zipped({{name: contents.replace(old, new, 1) for name, contents in inner.items()}})
members = unzip('pendulum.zip')
{change}
open('changed.zip', 'wb').write(zipped(members))"
    );
    sandbox.write("rezip.py", script);
    sandbox.run("python3 rezip.py").exits(0);
}

fn metadata(record: &Value, key: &str) -> Value {
    serde_json::from_str(record["metadata"][format!("rldb.{key}")].as_str().unwrap()).unwrap()
}

#[test]
fn an_agent_acts_alike_exported_and_as_it_is() {
    let sandbox = sandbox();
    for agent in [
        "pendulum.zip",
        "ppo_vecnormalize.zip",
        "ppo_lstm_cartpole.zip",
        "ppo_dict.zip",
        "dqn_cartpole.d3",
    ] {
        let golden =
            format!("--golden {}.golden.npz --backend all", agent.split('.').next().unwrap());
        let line = format!(
            "rldb export {agent} out.onnx && rldb verify out.onnx {golden} && rldb verify {agent} \
             {golden}"
        );
        assert_eq!(
            sandbox.run(&line).exits(0).backends("verification"),
            [BACKENDS, BACKENDS].concat()
        );
    }
}

#[test]
fn the_export_is_the_same_bytes_every_time_and_holds_no_critic() {
    let sandbox = sandbox();
    let record = sandbox.run("rm pendulum.onnx && rldb export pendulum").exits(0).only("model");
    assert_eq!(
        sandbox.read("pendulum.onnx"),
        std::fs::read(in_repository("examples/pendulum.onnx")).unwrap()
    );
    // Three layers, and the actions' scale.
    assert_eq!(record["parameters"], (3 + 1) * 64 + (64 + 1) * 64 + (64 + 1) + 1);
    assert_eq!(
        (&record["algo"], &record["opset"], &record["path"]),
        (&json!("td3"), &json!(17), &json!("pendulum.onnx"))
    );
    assert_eq!(record["built_in"], json!(["tanh", "actions rescaled to [-2, 2]"]));
    assert_eq!(metadata(&record, "action_space")["high"], 2.0);
}

#[test]
fn flags_that_contradict_the_file_are_errors() {
    let sandbox = sandbox();
    sandbox.run("rldb export pendulum.zip -a TD3 -o out.onnx").exits(0);
    for (flags, part) in [
        ("pendulum.zip --algo sac", "trained with td3, not sac"),
        ("pendulum.zip --opset 7", "11 to 21"),
        ("pendulum.zip --obs-shape 4", "not [4]; correct it, or leave it out (--obs-shape"),
        ("pendulum.zip --action-low 1,2", "one value, or 1"),
        ("dqn_cartpole.d3 --action-high 1", "discrete"),
        (
            "ppo_lstm_cartpole.zip --vecnormalize ppo_vecnormalize.vecnormalize.pkl",
            "does not observe",
        ),
        ("pendulum.zip --vecnormalize dqn_cartpole.d3", "not a saved VecNormalize"),
        ("pendulum.onnx --opset 13", "ONNX already"),
        ("ppo_custom_extractor.zip", "--allow-code"),
    ] {
        sandbox.run(&format!("rldb export {flags} -o refused.onnx")).exits(2).says(&[part]);
        assert!(!sandbox.path("refused.onnx").exists());
    }
    sandbox.run("rldb export pendulum.onnx").exits(2).says(&["is an input"]);
}

#[test]
fn action_bounds_clip() {
    let sandbox = sandbox();
    let infer = "rldb infer out.onnx --observations pendulum.golden.npz -o out.npz";
    sandbox
        .run(&format!(
            "rldb export pendulum.zip out.onnx --action-low -0.5 --action-high=1 && {infer}"
        ))
        .exits(0);
    let record = sandbox.run("rldb export out.onnx again.onnx --action-high 0.25").only("model");
    let space = metadata(&record, "action_space");
    assert_eq!((space["low"].as_f64(), space["high"].as_f64()), (Some(-0.5), Some(0.25)));
    let actions = sandbox.array("out.npz", "actions").to_f64().into_iter();
    assert_eq!(
        (actions.clone().reduce(f64::min), actions.reduce(f64::max)),
        (Some(-0.5), Some(1.0))
    );
}

#[test]
fn the_zoos_files_are_found_and_missing_statistics_are_refused() {
    let sandbox = sandbox();
    let wrappers =
        "  - - env_wrapper\n    - - my.Skip:\n          n: 2\n  - - frame_stack\n    - 4\n";
    sandbox.write("run/Pendulum-v1/config.yml", format!("{ZOO_CONFIG}{wrappers}"));
    sandbox.run("cp ppo_vecnormalize.zip run/Pendulum-v1.zip && cp ppo_vecnormalize.zip run/best_model.zip").exits(0);
    sandbox
        .run("rldb export run/Pendulum-v1.zip")
        .exits(2)
        .says(&["config.yml", "vecnormalize.pkl is missing"]);
    sandbox
        .run("rldb export run/Pendulum-v1.zip --vecnormalize none")
        .exits(0)
        .says(&["normalise them yourself"]);

    sandbox.run("mv ppo_vecnormalize.vecnormalize.pkl run/Pendulum-v1/vecnormalize.pkl").exits(0);
    for agent in ["run/Pendulum-v1", "run/best_model.zip"] {
        sandbox.run(&format!("rldb verify {agent} --golden ppo_vecnormalize.golden.npz")).exits(0);
    }
    let record = sandbox
        .run("rldb export run/Pendulum-v1.zip")
        .exits(0)
        .says(&["Skip, VecFrameStack"])
        .only("model");
    assert_eq!(
        (&record["env_id"], &record["built_in"][0]),
        (&json!("Pendulum-v1"), &json!("VecNormalize, clipped to ±1.5"))
    );
    assert_eq!(metadata(&record, "wrappers")[0], json!({"name": "my.Skip", "kwargs": {"n": 2}}));
}

#[test]
fn a_hubs_files_give_the_environments_settings_and_every_form_of_wrapper() {
    let sandbox = sandbox();
    let config =
        "n_timesteps: 20000.0\nenv_wrapper: [my.A, {my.B: }]\nvec_env_wrapper: {my.C: {n: 2}}";
    sandbox.write("hub/config.yml", config);
    sandbox.write("hub/args.yml", "env: Pendulum-v1\nenv_kwargs: null");
    sandbox.write("hub/env_kwargs.yml", "g: 9.81\nrender_mode: rgb_array");
    let export = || {
        sandbox.run("cp pendulum.zip hub && rldb export hub/pendulum.zip").exits(0).only("model")
    };
    let record = export();
    assert_eq!(metadata(&record, "env_kwargs"), json!({"g": 9.81}));
    assert_eq!(metadata(&record, "planned_timesteps"), 20_000);
    let wrappers = [("my.A", json!({})), ("my.B", json!({})), ("my.C", json!({"n": 2}))];
    let wrappers = wrappers.map(|(name, kwargs)| json!({"name": name, "kwargs": kwargs}));
    assert_eq!(metadata(&record, "wrappers"), json!(wrappers));
    sandbox.write("hub/args.yml", "env_kwargs: {g: 1.62}");
    assert_eq!(metadata(&export(), "env_kwargs"), json!({"g": 1.62}));
}

#[test]
fn statistics_that_are_lost_or_could_be_anothers_are_not_passed_over() {
    let sandbox = sandbox();
    sandbox.run("mv ppo_vecnormalize.vecnormalize.pkl stats").exits(0);
    sandbox.run("rldb export ppo_vecnormalize.zip").exits(2).says(&["trained under VecNormalize"]);
    sandbox
        .run("cp stats vec_normalize.pkl && rldb export ppo_vecnormalize.zip")
        .exits(2)
        .says(&["may belong to any"]);
    let on_policy_without = "{'gae_lambda': 1, '_last_obs': 1, '_last_original_obs': None}";
    rezip(
        &sandbox,
        &format!("members['data'] = json.dumps(json.loads(members['data']) | {on_policy_without})"),
    );
    sandbox.run("mkdir stale && cp changed.zip vec_normalize.pkl stale").exits(0);
    sandbox.run("rldb export stale/changed.zip").exits(2).says(&["trained without it"]);
    sandbox.run("mkdir odd && cp pendulum.zip odd && cp stats odd/my_norm_stats.pkl").exits(0);
    sandbox
        .run("rldb export odd/pendulum.zip odd.onnx")
        .exits(0)
        .says(&["my_norm_stats.pkl was not built in"]);
    sandbox.write("mine/configs/config.yml", "lr: 0.001");
    let own =
        "cp ppo_vecnormalize.zip mine/best_model.zip && cp stats mine/best_model_vecnormalize.pkl";
    sandbox
        .run(&format!("{own} && rldb verify mine/best_model --golden ppo_vecnormalize.golden.npz"))
        .exits(0);
    let alone = "mkdir hub && cp ppo_vecnormalize.zip vec_normalize.pkl hub";
    sandbox
        .run(&format!(
            "{alone} && rldb verify hub/ppo_vecnormalize --golden ppo_vecnormalize.golden.npz"
        ))
        .exits(0);
}

#[test]
fn a_rezipped_archive_works_with_or_without_a_top_folder() {
    let sandbox = sandbox();
    let with_folder = "members = {'my agent/' + name: data for name, data in members.items()} | {'__MACOSX/._policy.pth': 'x'}";
    for change in ["", with_folder] {
        rezip(&sandbox, change);
        sandbox
            .run("cp changed.zip no_suffix && rldb verify no_suffix --golden pendulum.golden.npz")
            .exits(0);
    }
}

#[test]
fn a_pickle_that_names_os_system_does_nothing() {
    let sandbox = sandbox();
    let call = r"b'\x80\x02cos\nsystem\nX\x09\0\0\0touch ran\x85R.'";
    for (key, status) in
        [("lr_schedule", 0), ("policy_class", 2), ("observation_space", 2), ("policy_kwargs", 2)]
    {
        rezip(
            &sandbox,
            &format!("set_pickle('{key}', {call}); open('call.d3', 'wb').write({call})"),
        );
        sandbox.run("rldb export changed.zip").exits(status);
    }
    sandbox.run("rldb export call.d3").exits(2);
    sandbox.run("rldb export pendulum.zip out.onnx --vecnormalize call.d3").exits(2);
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn hostile_and_broken_files_are_refused_in_little_memory_and_time() {
    let sandbox = sandbox();
    let export = |file: &str| {
        sandbox
            .run(&format!("ulimit -v 300000 -t 5; rldb export {file} out.onnx"))
            .exits(2)
            .says(&[file])
    };
    for (change, part) in [
        ("members['policy.pth'] = bytes(400 << 20)", "would unpack to more than"),
        ("members['data'] = '[' * 100000", "'data' is damaged"),
        (
            r"set_pickle('action_space', b'\x80\x02N' + b'\x85' * 2000000 + b'.')",
            "limit of 1000000 operations",
        ),
        (r"set_pickle('action_space', b'\x80\x04\x8e' + b'\x7f' * 8)", "truncated or damaged"),
        (r"edit_weights(b'K@K\x03\x86', b'J\0\0\0\x40J\0\0\0\x40\x86')", "limit of 2 GiB"),
        (r"edit_weights(b'K@K\x03\x86', b'M\0\x10K\x03\x86')", "outside its storage"),
        (
            r"edit_weights(unzip(io.BytesIO(members['policy.pth']))['archive/data/0'][:4], b'\xff' * 4)",
            "NaN",
        ),
        ("members['data'] = '[' + '{\"\":0},' * 500000 + '0]'", "would unpack to more than"),
        ("members.update({str(n): '' for n in range(20000)})", "limit of 20000 members"),
        // One long text from the memo, as the key of a great many entries.
        (
            r"set_pickle('policy_kwargs', b'\x80\x04}X\0\0\x10\0' + 'é'.encode() * (1 << 19) + b'\x940(' + b'h\0N' * 200000 + b'\x8c\ractivation_fnNu.')",
            "its activation is",
        ),
        ("del members['policy.pth']", "no policy.pth"),
    ] {
        rezip(&sandbox, change);
        export("changed.zip").says(&[part]);
    }
    for (whole, cut) in [("pendulum.zip", "cut.zip"), ("dqn_cartpole.d3", "cut.d3")] {
        sandbox.write(cut, &sandbox.read(whole)[..20_000]);
        export(cut).says(&["truncated"]);
    }
}
