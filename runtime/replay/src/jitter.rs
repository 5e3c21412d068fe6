//! Moves a log's values by as much as rounding may have moved them.
//!
//! The robot's policy saw the values before they were rounded. Running it on jittered ones shows how
//! far that alone can move its actions.

use crate::{Portion, Rounding};

/// The portion with each value of these arrays moved up or down by `size` times its largest
/// rounding error. The same `seed` gives the same directions.
///
/// A value that stays the same, or moves down a history, keeps its error, and a policy may add those
/// up. So equal values move alike, except for seed 0, which is for a robot that stands still.
pub fn jittered(
    portion: &Portion,
    roundings: &[(String, Rounding)],
    size: f64,
    seed: u64,
) -> Portion {
    let mut portion = portion.clone();
    for (key, values) in &mut portion.arrays {
        let Some((_, rounding)) = roundings.iter().find(|(own, _)| own == key) else { continue };
        let width = values.len() / portion.rows;
        for column in 0..width {
            // A value that is always zero is hidden by its scale, and a normaliser may magnify it.
            if values.iter().skip(column).step_by(width).all(|&value| value == 0.0) {
                continue;
            }
            for (at, value) in values.iter_mut().enumerate().skip(column).step_by(width) {
                let place = (portion.first_row * width + at) as u64;
                let is_up = toss(if seed == 0 { place } else { value.to_bits() }, seed);
                *value += rounding.error(*value) * if is_up { size } else { -size };
            }
        }
    }
    portion
}

/// The top bit of SplitMix64.
fn toss(number: u64, seed: u64) -> bool {
    let mixed = number.wrapping_add((seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 63 == 0
}
