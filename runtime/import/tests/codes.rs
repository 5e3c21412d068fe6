//! Errors and warnings carry a code, by which a program adds the flag to try.

use std::path::Path;

use anyhow::Result;
use rldb_import::{Format, Imported, Options, with_raw_frames};
use rldb_record::{ErrorCode, WarningCode};

fn import(path: &Path, options: &Options) -> Result<Imported> {
    let bytes = std::fs::read(path)?;
    Format::of(path, &bytes).unwrap().import(path, &bytes, options)
}

fn fixtures() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/agents"))
}

#[track_caller]
fn check<T>(result: Result<T>, code: ErrorCode) {
    let error = result.err().expect("it is refused");
    let coded = error.chain().find_map(|cause| cause.downcast_ref::<rldb_record::Error>());
    assert_eq!(coded.map(|coded| coded.code), Some(code), "{error:#}");
    assert!(!format!("{error:#}").contains(" --"), "{error:#}");
}

#[test]
fn a_refusal_has_its_code_in_the_chain() {
    let plain = Options::default;
    check(import(&fixtures().join("ppo_custom_extractor.zip"), &plain()), ErrorCode::NeedsCode);
    let dqn = |options| import(&fixtures().join("dqn_cartpole.d3"), &options);
    check(dqn(Options { algo: Some("sac".to_owned()), ..plain() }), ErrorCode::Algorithm);
    check(dqn(Options { opset: Some(7), ..plain() }), ErrorCode::Opset);
    check(dqn(Options { action_high: Some(vec![1.0]), ..plain() }), ErrorCode::ActionBounds);
    check(with_raw_frames(&dqn(plain()).unwrap().model, [210, 160]), ErrorCode::RawFrames);
}

#[test]
fn the_files_beside_an_agent_give_coded_warnings_and_errors() {
    let folder = tempfile::tempdir().unwrap();
    let agent = folder.path().join("agent.zip");
    std::fs::copy(fixtures().join("ppo_lstm_cartpole.zip"), &agent).unwrap();
    std::fs::create_dir(folder.path().join("agent")).unwrap();
    let with_config = |text: &str| {
        std::fs::write(folder.path().join("agent/config.yml"), text).unwrap();
        import(&agent, &Options::default())
    };
    let warnings = with_config("env_wrapper: my.Blur").unwrap().warnings;
    assert_eq!(Vec::from_iter(warnings.iter().map(|it| it.code)), [WarningCode::NeedsWrappers]);
    check(with_config("normalize: true"), ErrorCode::Normalization);
}
