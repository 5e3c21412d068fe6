//! Any checkpoint and any YAML is taken or refused. `tests/python/make_checkpoints.py` makes the seeds.

use std::path::Path;

use rand::seq::IndexedRandom;
use rldb_fuzz::{Target, mutated};

use super::FORMAT;
use crate::Options;
use crate::fuzz::{OPERATIONS, fixture, member, unzipped, with_member};

const RUNS: [(&str, &str); 9] = [
    ("rsl_rl_mlp", "model_9.pt"),
    ("rsl_rl_gru_beta", "model_9.pt"),
    ("rsl_rl_residual", "model_9.pt"),
    ("rl_games_mlp", "nn/last.pth"),
    ("rl_games_d2rl_batch_norm", "nn/last.pth"),
    ("rl_games_multi_discrete", "nn/last.pth"),
    ("skrl_containers", "checkpoints/best_agent.pt"),
    ("skrl_td3", "checkpoints/best_agent.pt"),
    ("skrl_dqn", "checkpoints/best_agent.pt"),
];
#[rustfmt::skip]
const YAML_WORDS: &[&[u8]] = &[
    b"null", b"{}", b"[]", b"None", b"true", b"false", b"-1", b"0", b".inf", b".nan", b"1e999", b"- ",
    b": ", b"\n", b"&a ", b"*a", b"*", b"(", b")", b",", b"ACTIONS", b"STATES", b"concatenate([net, net])",
];

/// Each run's checkpoint, and its YAML.
fn runs() -> [(Vec<u8>, Vec<u8>); 9] {
    let read = |run, file| fixture(&format!("checkpoints/{run}/{file}"));
    RUNS.map(|(run, file)| (read(run, file), read(run, "params/agent.yaml")))
}

fn imports(checkpoint: &[u8], config: &Path) -> bool {
    let options = Options { config: Some(config.into()), ..Options::default() };
    FORMAT.import(Path::new(""), checkpoint, &options).is_ok()
}

#[test]
fn weights() {
    let runs = runs().map(|(checkpoint, yaml)| {
        let config = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&config, yaml).unwrap();
        assert!(imports(&checkpoint, config.path()));
        (unzipped(&checkpoint), config)
    });
    Target::new("rsl_rl, rl_games and skrl checkpoints").usual_runs(500).cases(|random| {
        let (members, config) = runs.choose(random).unwrap();
        let pickle = mutated(member(members, "data.pkl"), OPERATIONS, random);
        imports(&with_member(members, "data.pkl", &pickle), config.path())
    });
}

#[test]
fn configs() {
    let (runs, config) = (runs(), tempfile::NamedTempFile::new().unwrap());
    Target::new("rsl_rl, rl_games and skrl YAML").usual_runs(500).cases(|random| {
        let (checkpoint, yaml) = runs.choose(random).unwrap();
        let mut text = mutated(yaml, YAML_WORDS, random);
        // Padded to one size, since shortening a file is slow on some file systems.
        text.resize(text.len().max(4096), b'\n');
        let file = config.as_file();
        std::os::unix::fs::FileExt::write_all_at(file, &text, 0).unwrap();
        file.set_len(text.len() as u64).unwrap();
        imports(checkpoint, config.path())
    });
}
