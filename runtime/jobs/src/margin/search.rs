//! Finds the most of a disturbance that passes, given that more of it does no less harm.

use anyhow::Result;

/// In the disturbance's own units.
#[derive(Clone, Copy)]
pub struct Scale {
    /// A trial that fails stops early, so it is cheaper to begin too high than too low.
    pub first: u64,
    pub most: u64,
}

/// The result has itself passed, unless it is 0, and the least that failed is within one unit or a
/// tenth of it.
pub fn largest_passing(scale: Scale, passes: &mut dyn FnMut(u64) -> Result<bool>) -> Result<u64> {
    let (mut passed, mut failed, mut next) = (0, None, scale.first);
    loop {
        match passes(next)? {
            true => passed = next,
            false => failed = Some(next),
        }
        next = match failed {
            None if passed < scale.most => (2 * passed).min(scale.most),
            Some(failed) if failed - passed > (passed / 10).max(1) => passed.midpoint(failed),
            _ => return Ok(passed),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_passed_and_is_within_a_tenth_of_the_truth() {
        for truth in 0..=200 {
            let mut tried = Vec::new();
            let mut passes = |units| {
                tried.push(units);
                Ok(units <= truth)
            };
            let found = largest_passing(Scale { first: 16, most: 128 }, &mut passes).unwrap();
            assert!(found <= truth && found + found / 10 >= truth.min(128), "{truth}: {found}");
            assert!((found == 0 || tried.contains(&found)) && tried.len() <= 8, "{tried:?}");
        }
    }
}
