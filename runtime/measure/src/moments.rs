//! Means, deviations and Student's interval.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

/// Past this, Student's t has stopped changing in its fifth digit.
const MAX_FREEDOM: usize = 100_000;

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn sort(values: &mut [f64]) {
    values.sort_unstable_by(f64::total_cmp);
}

/// It divides by n.
pub fn deviation(values: &[f64]) -> f64 {
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
}

/// Student's two-sided 95% interval of the mean. It needs two values.
pub fn mean_interval(values: &[f64]) -> Option<[f64; 2]> {
    let freedom = values.len().checked_sub(1).filter(|&freedom| freedom > 0)?;
    let half = student_975(freedom) * deviation(values) / (freedom as f64).sqrt();
    Some([mean(values) - half, mean(values) + half])
}

fn student_975(freedom: usize) -> f64 {
    let freedom = freedom.min(MAX_FREEDOM);
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..44 {
        let angle = (low + high) / 2.0;
        *(if central_chance(angle, freedom) < 0.95 { &mut low } else { &mut high }) = angle;
    }
    low.tan() * (freedom as f64).sqrt()
}

/// The chance of |t| below `tan(angle) * sqrt(freedom)`: Abramowitz and Stegun, 26.7.3 and 26.7.4.
fn central_chance(angle: f64, freedom: usize) -> f64 {
    let (sin, cos) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut sum, mut term) = (0.0, if is_odd { cos } else { 1.0 });
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { FRAC_2_PI * (angle + sin * sum) } else { sin * sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn students_t_is_that_of_the_tables() {
        for (freedom, t) in [(1, 12.7062), (2, 4.3027), (5, 2.5706), (100, 1.9840), (999, 1.9623)] {
            assert!((student_975(freedom) - t).abs() < 1e-4, "{freedom}");
        }
    }

    #[test]
    fn an_interval_needs_two_values() {
        let [low, high] = mean_interval(&[1.0, 2.0, 3.0]).unwrap();
        assert!((low + 0.4841).abs() < 1e-4 && (high - 4.4841).abs() < 1e-4);
        assert_eq!(mean_interval(&[1.0]), None);
    }
}
