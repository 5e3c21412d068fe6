//! Checkpoints of rsl_rl, rl_games and skrl. `tests/python/make_checkpoints.py` makes the small ones.

use rldb_tests::{BACKENDS, Sandbox, in_repository, reference_data};

const RSL_RL: &str = "rsl_rl_mlp/model_9.pt";
const RL_GAMES: &str = "rl_games_mlp/nn/last.pth";
const SKRL: &str = "skrl_td3/checkpoints/best_agent.pt";

fn with_runs() -> Sandbox {
    let sandbox = Sandbox::default();
    let runs = in_repository("tests/fixtures/checkpoints");
    sandbox.run(&format!("cp -r '{}'/* .", runs.display())).exits(0);
    sandbox
}

fn yaml_of(checkpoint: &str) -> String {
    format!("{}/params/agent.yaml", checkpoint.split('/').next().unwrap())
}

#[test]
fn each_gives_its_library_s_actions_on_every_backend_and_opset() {
    let sandbox = with_runs();
    let listed = sandbox.run("ls */*.pt */*/*.pt*").exits(0).stdout;
    assert_eq!(listed.lines().count(), 10);
    for checkpoint in listed.lines() {
        let golden = format!("--golden {}/golden.npz", checkpoint.split('/').next().unwrap());
        let run = sandbox.run(&format!("rldb verify {checkpoint} {golden} --backend all"));
        assert_eq!(run.exits(0).backends("verification"), BACKENDS, "{checkpoint}");
        for opset in [11, 21] {
            let export = format!("rldb export {checkpoint} a.onnx --opset {opset}");
            sandbox.run(&format!("{export} && rldb verify a.onnx {golden} --backend ort")).exits(0);
        }
    }
}

#[test]
fn the_record_lists_what_is_built_in_and_the_yaml_is_not_overwritten() {
    let sandbox = with_runs();
    let record = sandbox.run(&format!("rldb export {RL_GAMES} a.onnx")).exits(0).only("model");
    let steps = [
        "observations clipped to [-6, 6]",
        "observations normalised",
        "normalised observations clipped to [-5, 5]",
        "the network's outputs clipped to [-1, 1]",
        "actions rescaled to [-3, 3]",
    ];
    assert_eq!(record["built_in"], serde_json::json!(steps));
    assert!(record["options"]["files_read"].as_str().unwrap().ends_with("params/agent.yaml"));
    let (yaml, before) = (yaml_of(RL_GAMES), sandbox.read(&yaml_of(RL_GAMES)));
    sandbox.run(&format!("rldb inspect {RL_GAMES} --output {yaml}")).exits(2);
    assert_eq!(sandbox.read(&yaml), before);
}

#[test]
fn the_yaml_is_found_from_any_folder_and_through_a_link_and_the_name_is_no_matter() {
    let sandbox = with_runs();
    let verify = |model| format!("rldb verify {model} --golden \"$golden\"");
    let line = format!(
        "golden=$PWD/rl_games_mlp/golden.npz; ln -s {RL_GAMES} latest && {} && cd rl_games_mlp/nn \
         && cp last.pth last.zip && {}",
        verify("latest"),
        verify("last.zip")
    );
    sandbox.run(&line).exits(0);
}

#[test]
fn what_no_file_records_is_asked_for() {
    let sandbox = with_runs();
    sandbox.run("for run in */; do mv $run/params/agent.yaml $run/own.yaml; done").exits(0);
    let refusals = [
        (RSL_RL, "", "--activation"),
        (RSL_RL, "--activation warp", "choose from elu"),
        ("rsl_rl_gru_beta/model_9.pt", "--activation mish", "--config"),
        (RL_GAMES, "--action-low -3 --action-high 3", "--activation"),
        (RL_GAMES, "--activation elu", "--action-low and --action-high"),
        (RL_GAMES, "", "--action-low and --action-high"),
        (RL_GAMES, "--activation elu --action-low -3", "--action-low and --action-high"),
        ("rl_games_multi_discrete/nn/last.pth", "--activation tanh", "--config"),
        (SKRL, "--activation relu", "--config"),
        (SKRL, "--config absent.yaml", "absent.yaml"),
        (SKRL, "--config rsl_rl_mlp/own.yaml", "`models.policy` is missing"),
        (RSL_RL, "--config rsl_rl_mlp/own.yaml --activation relu", "is not relu"),
        (RSL_RL, "--activation elu --normalize no", "takes no choice"),
        (RL_GAMES, "--config rl_games_mlp/own.yaml --action-low -1 --action-high 1", "[-3, 3]"),
    ];
    for (checkpoint, flags, words) in refusals {
        sandbox
            .run(&format!("rldb export {checkpoint} a.onnx {flags}"))
            .exits(2)
            .says(&[checkpoint, words]);
    }
    assert!(!sandbox.path("a.onnx").exists());
    for flags in
        ["--config rsl_rl_mlp/own.yaml", "--activation ELU --action-low -0.8 --action-high 0.8"]
    {
        sandbox
            .run(&format!("rldb verify {RSL_RL} --golden rsl_rl_mlp/golden.npz {flags}"))
            .exits(0);
    }
}

#[test]
fn a_yaml_that_does_not_fit_or_names_an_unknown_class_is_refused() {
    let (gru, lstm) = ("rsl_rl_gru_beta/model_9.pt", "rl_games_multi_discrete/nn/last.pth");
    let edits = [
        (RSL_RL, "- 3", "- 4", "hidden_dims"),
        (RSL_RL, "obs_normalization: true", "obs_normalization: false", "normaliser"),
        (RSL_RL, "MLPModel", "my.models:MLPModel", "my.models:MLPModel"),
        (RSL_RL, "MLPModel", "RNNModel", "actor.class_name"),
        (RSL_RL, "GaussianDistribution", "BetaDistribution", "distribution"),
        (RSL_RL, "PPO", "MyPPO", "MyPPO"),
        (RSL_RL, "activation: elu", "activation: elu\n  last_activation: tanh", "last_activation"),
        (RSL_RL, "GaussianDistribution", "GaussianDistribution\n    squash: true", "squash"),
        (RSL_RL, "clip_actions: 0.8", "clip_actions: wide", "not a number"),
        (gru, "distribution_cfg:", "distribution_cfg: {}\n  other:", "does not name its class"),
        (gru, "rnn_type: gru", "rnn_type: lstm", "GRU"),
        (gru, "rnn_num_layers: 2", "rnn_num_layers: 1", "rnn_num_layers"),
        (gru, "BetaDistribution", "GaussianDistribution", "distribution"),
        (RL_GAMES, "actor_critic", "resnet_actor_critic", "resnet_actor_critic"),
        (RL_GAMES, "a2c_logstd", "a2c_tanh", "continuous_a2c_tanh"),
        (RL_GAMES, "normalize_input: true", "normalize_input: false", "normaliser"),
        (RL_GAMES, "activation: elu", "activation: ${..act}", "unknown activation"),
        (RL_GAMES, "clip_actions: 3.0", "clip_actions: .inf", "--action-low"),
        (lstm, "before_mlp: true", "before_mlp: false", "takes"),
        (SKRL, "relu", "gelu", "gelu"),
        (SKRL, "2 * tanh(ACTIONS)", "tanh(ACTIONS) + 1", "output"),
        (SKRL, "input: OBSERVATIONS", "input: OBSERVATIONS[:, :5]", "whole observation"),
        (SKRL, "RunningStandardScaler", "null", "observation_preprocessor"),
        (SKRL, "DeterministicMixin", "DeterministicMixin\n    clip_actions: true", "--action-low"),
    ];
    let sandbox = with_runs();
    for (checkpoint, from, to, words) in edits {
        let text = sandbox.text(&yaml_of(checkpoint));
        assert!(text.contains(from), "{from}");
        sandbox.write("edited.yaml", text.replacen(from, to, 1));
        sandbox
            .run(&format!("rldb inspect {checkpoint} --config edited.yaml"))
            .exits(2)
            .says(&[words]);
    }
}

#[test]
fn a_yaml_as_mjlab_or_an_upgraded_isaac_lab_saves_it_is_read() {
    let sandbox = with_runs();
    let verify = |run: &str| format!("rldb verify {run}/model_9.pt --golden {run}/golden.npz");
    sandbox.run("sed -i /class_name/d rsl_rl_{gru_beta,residual}/params/agent.yaml").exits(0);
    for run in ["rsl_rl_gru_beta", "rsl_rl_residual"] {
        sandbox.run(&verify(run)).exits(0);
    }
    let unfilled = "sed -i 's/obs_normalization: true/obs_normalization: {}/; 1i empirical_normalization: true'";
    sandbox.run(&format!("{unfilled} {} && {}", yaml_of(RSL_RL), verify("rsl_rl_mlp"))).exits(0);
}

#[test]
fn a_scaler_or_a_clip_is_never_left_out_silently() {
    let sandbox = with_runs();
    let text = sandbox.text(&yaml_of(SKRL)).replace("RunningStandardScaler", "null");
    sandbox.write(&yaml_of(SKRL), text.replace("OBSERVATIONS", "STATES"));
    sandbox.run(&format!("rldb inspect {SKRL}")).exits(2).says(&["observation_preprocessor"]);
    let alone = format!("cp {RSL_RL} a.pt && rldb export a.pt --activation elu");
    sandbox.run(&alone).exits(0).says(&["no clip is built in"]);
}

#[test]
fn a_weight_that_would_go_unused_and_a_file_that_is_cut_or_foreign_are_named() {
    let sandbox = with_runs();
    // A name of the same length keeps the pickle sound. Python's zipfile gives it a new checksum.
    let rename = |from: &str, to: &str| {
        let script = format!(
            "import zipfile as z; a = z.ZipFile('{RSL_RL}'); b = z.ZipFile('rsl_rl_mlp/b.pt', 'w'); \
             [b.writestr(n, a.read(n).replace(b'{from}', b'{to}')) for n in a.namelist()]; b.close()"
        );
        format!("python3 -c \"{script}\" && rldb inspect rsl_rl_mlp/b.pt")
    };
    sandbox
        .run(&rename("obs_normalizer._var", "estimator.0.weights"))
        .exits(2)
        .says(&["estimator.0.weights"]);
    sandbox
        .run(&rename("actor_state_dict", "other_state_dict"))
        .exits(2)
        .says(&["PyTorch checkpoint (other_state_dict"]);
    sandbox.write("lfs.pt", "version https://git-lfs.github.com/spec/v1\n");
    sandbox.run("rldb export lfs.pt").exits(2).says(&["git lfs pull"]);
    // This pickle would make the file `ran`.
    let call = "cos\\nsystem\\nX\\x09\\0\\0\\0touch ran\\x85R0";
    sandbox.run(&rename("\\x80\\x02}", &format!("\\x80\\x02{call}}}"))).exits(0);
    assert!(!sandbox.path("ran").exists());
    let cut = format!("head -c 3000 {RSL_RL} > cut.pt && rldb export cut.pt");
    sandbox.run(&cut).exits(2).says(&["cut.pt", "truncated"]);
}

#[test]
fn isaac_gym_s_yaml_keeps_the_action_space_at_one() {
    let sandbox = with_runs();
    let yaml = sandbox.text(&yaml_of(RL_GAMES)).replace('\n', "\n  ");
    let task = "task:\n  env: {clipObservations: 6.0, clipActions: 0.5}";
    sandbox.write("rl_games_mlp/config.yaml", format!("{task}\ntrain:\n  {yaml}"));
    let run = sandbox.run(&format!("rm -r rl_games_mlp/params && rldb inspect {RL_GAMES}"));
    let steps = run.exits(0).only("model")["built_in"].to_string();
    assert!(steps.ends_with("[-1, 1]\",\"actions clipped to [-0.5, 0.5]\"]"), "{steps}");
}

#[test]
fn flags_go_to_the_checkpoint_and_not_to_the_onnx_file_beside_it() {
    let sandbox = with_runs();
    let flags = "--activation elu --action-low -0.1 --action-high 0.1";
    let export = format!("rm -r rsl_rl_mlp/params && rldb export {RSL_RL}");
    sandbox
        .run(&format!(
            "{export} clipped.onnx {flags} && rldb export {RSL_RL} raw.onnx --activation elu"
        ))
        .exits(0);
    let compare = |model| {
        format!(
            "rldb compare {RSL_RL} {model} {flags} --observations rsl_rl_mlp/golden.npz --allow-caution"
        )
    };
    sandbox.run(&compare("clipped.onnx")).exits(0);
    // A clip that rldb added in memory would pass a file that leaves its bounds on the robot.
    sandbox.run(&compare("raw.onnx")).exits(1);
    sandbox.run(&format!("rldb benchmark {RSL_RL} raw.onnx {flags} --num-runs 20")).exits(0);
    sandbox.run("rldb verify raw.onnx --action-low -1").exits(2).says(&["rldb export"]);
    sandbox.run("rldb inspect raw.onnx --activation elu").exits(2).says(&["ONNX already"]);
}

#[test]
#[ignore = "needs RLDB_TEST_DATA"]
fn reference_data_matches_on_every_backend_and_is_refused_without_any_of_its_flags() {
    let folder = reference_data().join("checkpoints");
    let table = std::fs::read_to_string(folder.join("models.tsv")).unwrap();
    assert!(table.lines().count() > 44);
    let sandbox = Sandbox::default();
    let run = |line: String| sandbox.run(&format!("out=$PWD; cd '{}' && {line}", folder.display()));
    for row in table.lines().skip(1) {
        let cells: Vec<&str> = row.split('\t').collect();
        let (checkpoint, golden) = (cells[0], cells[1]);
        // An Orbax folder needs Python, and has a test of its own.
        if folder.join(checkpoint).is_dir() {
            continue;
        }
        let flags = Vec::from_iter(cells[4].split(' ').filter(|&flag| flag != "-"));
        let export = |name, flags: &[&str]| {
            format!(
                "PATH=${{PATH%%:*}} rldb export '{checkpoint}' \"$out/{name}\" {}",
                flags.join(" ")
            )
        };
        let verified = run(format!(
            "{} && {} && cmp \"$out\"/?.onnx && rldb verify \"$out/a.onnx\" --golden '{golden}' --backend all",
            export("a.onnx", &flags),
            export("b.onnx", &flags)
        ));
        assert_eq!(verified.exits(0).backends("verification"), BACKENDS, "{checkpoint}");
        run(format!("rldb verify '{checkpoint}' --golden '{golden}' {}", flags.join(" "))).exits(0);
        for flag in &flags {
            let others = Vec::from_iter(flags.iter().copied().filter(|other| other != flag));
            run(export("c.onnx", &others)).exits(2).says(&[flag.split('=').next().unwrap()]);
        }
    }
}
