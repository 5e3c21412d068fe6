//! `tests/python/make_brax_fixtures.py` makes the seeds.

use std::path::Path;

use rldb_fuzz::Target;

use super::{Actor, Config, FORMAT, Saved, Settings};
use crate::archive::Budget;
use crate::fuzz::{JSON_WORDS, OPERATIONS, fixture};
use crate::pickle::Pickle;
use crate::{Options, refuse_other_pickle};

#[test]
fn pickles() {
    let seeds = ["apg", "ars", "clipped", "old_ppo"].map(|it| fixture(&format!("brax/{it}.pkl")));
    let options =
        Options { activation: Some("elu".into()), normalize: Some(true), ..Options::default() };
    let with_key = Options { obs_key: Some("state".into()), ..options.clone() };
    Target::new("Brax pickle").tokens(OPERATIONS).bytes(&seeds, |bytes| {
        let imports = |options| FORMAT.import(Path::new("/nowhere/params"), bytes, options).is_ok();
        let is_named = refuse_other_pickle(bytes).is_err();
        (imports(&options) || imports(&with_key)) && is_named && (FORMAT.recognises)(bytes)
    });
}

#[test]
fn network_configs() {
    let bytes = fixture("brax/clipped.pkl");
    let pickle = Pickle::parse(&bytes).unwrap();
    let saved = Saved::read(pickle.root()).unwrap();
    let actor = Actor::read(saved.policy, &Budget::for_file_of(0)).unwrap();
    let seed = fixture("brax/run/checkpoints/000000000100/ppo_network_config.json");
    Target::new("Brax network config").tokens(JSON_WORDS).bytes(&[seed], |text| {
        Config::parse(text, String::new()).is_ok_and(|config| {
            Settings::settle(&saved, &actor, &config, &Options::default()).is_ok()
                && config.mean_clip_scale().is_ok()
        })
    });
}
