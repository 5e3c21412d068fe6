//! The statistics that the measures share.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// The chance of a false alarm that one measure may take.
#[derive(Debug, Clone, Copy)]
pub struct Risk(f64);

impl Risk {
    /// Any one alarm fails the gate, so the measures share 5% between them (Bonferroni).
    pub fn among(measures: usize) -> Risk {
        Risk(0.05 / measures.max(1) as f64)
    }

    /// How many standard errors chance may give, when they were estimated with this freedom.
    pub fn student(self, freedom: f64) -> f64 {
        let t = StudentsT::new(0.0, 1.0, freedom.min(1000.0));
        t.map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - self.0))
    }

    pub fn normal(self) -> f64 {
        Normal::standard().inverse_cdf(1.0 - self.0)
    }
}

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// The summed squares of the distances from the mean.
pub fn squares(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

/// It needs a value.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}
