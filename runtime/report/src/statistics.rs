//! The statistics that reports and the gate share.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The summed squares of the distances from the mean.
pub fn squares(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

/// Panics if there are no values.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// The population standard deviation, which divides by n as NumPy's does.
pub fn standard_deviation(values: &[f64]) -> f64 {
    let rough = mean(values);
    // A second pass takes out the rounding of a large mean.
    let distances: Vec<f64> = values.iter().map(|value| value - rough).collect();
    (squares(&distances) / values.len() as f64).sqrt()
}

pub fn variance_of_mean(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    squares(values) / (count - 1.0) / count
}

/// The quantile of Student's t, which is infinite if there are no degrees of freedom.
pub fn student(share: f64, freedom: f64) -> f64 {
    let t = StudentsT::new(0.0, 1.0, freedom.min(1000.0));
    t.map_or(f64::INFINITY, |t| t.inverse_cdf(share))
}

/// The standard error of the difference of two means, and its degrees of freedom (Welch, 1947).
/// `None` unless each side has two values.
pub fn welch(a: &[f64], b: &[f64]) -> Option<(f64, f64)> {
    let variance = variance_of_mean(a) + variance_of_mean(b);
    let term = |values| (variance_of_mean(values) / variance).powi(2) / (values.len() as f64 - 1.0);
    let freedom = if variance == 0.0 { 1.0 } else { 1.0 / (term(a) + term(b)) };
    (a.len().min(b.len()) > 1 && variance.is_finite()).then_some((variance.sqrt(), freedom))
}
