//! The range that a model's continuous actions must stay in.

use std::fmt;

use crate::ActionSpace;

/// A quantized model can pass its bound by a step of its output, which is 0.4% of the range in INT8.
const ROUNDING_SHARE: f64 = 0.01;

/// For each value of an action, the least and the greatest. It is empty for discrete actions.
#[derive(Debug, Default)]
pub struct Bounds(Vec<(f64, f64)>);

/// An error of its own type, since it is the model's fault and never the caller's.
#[derive(Debug)]
pub struct OutOfBounds {
    index: usize,
    value: f64,
    bounds: (f64, f64),
}

impl Bounds {
    /// What all the continuous spaces of this width allow: the environment's, and the model's own.
    pub fn within<'a>(spaces: impl IntoIterator<Item = &'a ActionSpace>, width: usize) -> Bounds {
        let mut narrowest = Vec::new();
        for space in spaces.into_iter().filter(|space| space.width() == width) {
            let ActionSpace::Continuous(own) = space else { continue };
            narrowest.resize(width, (f64::NEG_INFINITY, f64::INFINITY));
            for ((low, high), own) in narrowest.iter_mut().zip(own) {
                (*low, *high) = (low.max(own.0), high.min(own.1));
            }
        }
        Bounds(narrowest)
    }

    /// Clips a value that is outside by no more than rounding explains, and fails on any other.
    pub fn enforce(&self, action: &mut [f64]) -> Result<(), OutOfBounds> {
        for (index, (value, &(low, high))) in action.iter_mut().zip(&self.0).enumerate() {
            let nearest = value.max(low).min(high);
            if nearest == *value {
                continue;
            }
            // A range that is open at one end, or is a single point, gives no scale of its own.
            let range = Some(high - low).filter(|range| range.is_finite() && *range > 0.0);
            if (*value - nearest).abs() > ROUNDING_SHARE * range.unwrap_or(nearest.abs().max(1.0)) {
                return Err(OutOfBounds { index, value: *value, bounds: (low, high) });
            }
            // The trajectory holds float32, and must hold what the environment got.
            *value = f64::from(nearest as f32);
        }
        Ok(())
    }
}

impl fmt::Display for OutOfBounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let OutOfBounds { index, value, bounds: (low, high) } = *self;
        let [value, low, high] = [value, low, high].map(|number| number as f32);
        write!(
            f,
            "its action {index} is {value}, outside the bounds [{low}, {high}]; the export may \
             lack its rescaling, or the clip that it was trained with"
        )
    }
}

impl std::error::Error for OutOfBounds {}

#[cfg(test)]
mod tests {
    use super::*;

    fn enforced(spaces: &[(f64, f64)], value: f64) -> Option<f64> {
        let spaces = Vec::from_iter(spaces.iter().map(|&own| ActionSpace::Continuous(vec![own])));
        let mut action = [value];
        Bounds::within(&spaces, 1).enforce(&mut action).ok().map(|()| action[0])
    }

    #[test]
    fn rounding_is_clipped_and_anything_more_is_an_error() {
        let results = [1.5, -2.03, 2.05, -100.0].map(|value| enforced(&[(-2.0, 2.0)], value));
        assert_eq!(results, [Some(1.5), Some(-2.0), None, None]);
        let results = [1e9, -0.001, -0.5].map(|value| enforced(&[(0.0, f64::INFINITY)], value));
        assert_eq!(results, [Some(1e9), Some(0.0), None]);
        assert_eq!(enforced(&[], 1e9), Some(1e9));
    }

    #[test]
    fn the_narrowest_of_the_spaces_counts() {
        let results = [-2.0, 0.5, 2.0].map(|value| enforced(&[(-1.0, 5.0), (-5.0, 1.0)], value));
        assert_eq!(results, [None, Some(0.5), None]);
    }
}
