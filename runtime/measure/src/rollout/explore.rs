//! Actions that are drawn at random.

use rand::Rng;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64;
use rldb_env::Slot;

/// From the distributions of Gymnasium's `sample`, among the actions that the mask allows.
pub fn random_action(
    bounds: &[(f64, f64)],
    is_discrete: bool,
    slot: &mut Slot,
    random: &mut Pcg64,
) {
    let mut mask = &slot.mask[..];
    slot.action.clear();
    slot.action.extend(bounds.iter().map(|&(low, high)| {
        let share: f64 = random.random();
        if is_discrete {
            let count = high - low + 1.0;
            let own = mask.split_off(..count as usize).unwrap_or_default();
            let allowed = || (0..own.len()).filter(|&choice| own[choice]);
            let chosen = allowed().nth((share * allowed().count() as f64) as usize);
            return low + chosen.map_or((share * count).floor(), |choice| choice as f64);
        }
        let exponential = -(1.0 - share).ln();
        match (low.is_finite(), high.is_finite()) {
            (true, true) => low + share * (high - low),
            (true, false) => low + exponential,
            (false, true) => high - exponential,
            (false, false) => random.sample(StandardNormal),
        }
    }));
}

/// An action that was within its bounds stays within them.
pub fn dither(bounds: &[(f64, f64)], share: f64, action: &mut [f64], random: &mut Pcg64) {
    for (value, &(low, high)) in action.iter_mut().zip(bounds) {
        let change = share * (high - low).min(2.0) * (2.0 * random.random::<f64>() - 1.0);
        // At a bound, the change goes the other way, so that no two actions are alike.
        let leaves = (low..=high).contains(value) && !(low..=high).contains(&(*value + change));
        *value += if leaves { -change } else { change };
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_random_action_is_one_that_the_mask_allows() {
        let mut random = Pcg64::seed_from_u64(1);
        let mut slot = Slot { mask: vec![false, true, true, true, false], ..Slot::default() };
        let mut seen = std::collections::BTreeSet::new();
        for _ in 0..100 {
            random_action(&[(5.0, 7.0), (0.0, 1.0)], true, &mut slot, &mut random);
            seen.insert((slot.action[0] as i64, slot.action[1] as i64));
        }
        assert_eq!(Vec::from_iter(seen), [(6, 0), (7, 0)]);
    }
}
