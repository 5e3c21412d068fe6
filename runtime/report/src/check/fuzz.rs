//! Fuzzes the gate with records whose values were changed.

use argh::FromArgs;
use rand::Rng;
use rand::seq::IndexedRandom;
use rldb_fuzz::Target;

use super::{Check, gate, summary};
use crate::fuzz::values::{Seed, lines};

#[test]
fn any_values_are_judged_or_refused_and_nothing_passes_unjudged() {
    let check = Check::from_args(&["check"], &[]).unwrap();
    // The kinds that the gate judges come first.
    let seeds = Vec::from_iter(lines()[..10].iter().map(|line| Seed::new(line)));
    Target::new("records: the regression gate").usual_runs(1000).cases(|random| {
        let seed = seeds.choose(random).unwrap();
        let Some(changed) = seed.mutated(random) else { return false };
        let mut sides = [vec![seed.record.clone()], vec![changed.clone()]];
        if random.random_ratio(1, 4) {
            sides[random.random_range(0..2)].push(changed);
        }
        sides.rotate_left(random.random_range(0..2));
        let outcome = gate::judge(&sides[0], &sides[1], &check);
        summary::document(&outcome, outcome.has_failed(false), outcome.errors.len());
        let has_judged_all =
            outcome.missing.is_empty() && outcome.pairs.iter().any(|it| !it.findings.is_empty());
        assert!(has_judged_all || outcome.has_failed(false) || !outcome.errors.is_empty());
        outcome.errors.is_empty()
    });
}
