//! Actions that leave their bounds. A simulator clips them, so reward does not show it, and a robot
//! may not clip.

use super::actions::{Acted, column, dimension_name};
use super::diagnosis::short;

/// FP16 may round a bound outwards by half of this share of it.
const ROUNDING: f64 = 1e-3;

/// Whether a value is further outside its bounds than rounding explains. Either may be infinite.
pub fn is_outside(value: f64, (low, high): (f64, f64)) -> bool {
    let finite = [low, high].into_iter().filter(|bound| bound.is_finite());
    let margin = ROUNDING * finite.map(f64::abs).fold(f64::from(f32::EPSILON), f64::max);
    value < low - margin || value > high + margin
}

/// Each continuous action in which only the candidate leaves the bounds, with a clause about it.
pub fn bounds_faults(
    reference: &Acted,
    candidate: &Acted,
    bounds: &[(f64, f64)],
    names: Option<&[String]>,
) -> Vec<(usize, String)> {
    let fault_in = |(at, &(low, high)): (usize, &(f64, f64))| {
        let furthest = |acted: &Acted| {
            let values = column(&acted.actions, at).into_iter();
            let excess = |value: &f64| (low - value).max(value - high);
            let outside = values.filter(|&value| is_outside(value, (low, high)));
            outside.max_by(|a, b| excess(a).total_cmp(&excess(b)))
        };
        let reached = furthest(candidate).filter(|_| furthest(reference).is_none())?;
        Some((
            at,
            format!(
                "{} reaches {}, outside the bounds [{}, {}] that the reference keeps to",
                dimension_name(names, at),
                reached as f32,
                short(low),
                short(high)
            ),
        ))
    };
    bounds.iter().enumerate().filter(|_| !reference.is_discrete).filter_map(fault_in).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(reference: f64, candidate: f64) -> Option<String> {
        let acted =
            |value| Acted { actions: vec![vec![0.0, 0.0], vec![0.0, value]], ..Acted::default() };
        let mut found =
            bounds_faults(&acted(reference), &acted(candidate), &[(-0.3, 0.3); 2], None);
        found.pop().map(|(_, clause)| clause)
    }

    #[test]
    fn only_the_candidates_own_excess_is_a_fault() {
        assert!(fault(0.3, -0.31).unwrap().starts_with("action 1 reaches -0.31, outside"));
        assert_eq!(fault(0.4, 0.41), None);
        // This is 0.3 in FP16.
        assert_eq!(fault(0.3, 0.300_048_8), None);
    }

    #[test]
    fn one_finite_bound_is_enough() {
        assert!(is_outside(-0.01, (0.0, f64::INFINITY)) && !is_outside(1e9, (0.0, f64::INFINITY)));
    }
}
