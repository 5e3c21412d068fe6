//! How much of a change chance may explain.

use statrs::distribution::{ContinuousCDF, Normal};

use crate::statistics::student;

/// The chance of a false alarm that one measure may take.
#[derive(Debug, Clone, Copy)]
pub struct SignificanceLevel(f64);

impl SignificanceLevel {
    /// Any one alarm fails the gate, so the measures share 5% between them (Bonferroni).
    pub fn among(measures: usize) -> SignificanceLevel {
        SignificanceLevel(0.05 / measures.max(1) as f64)
    }

    /// How many standard errors chance may give, if they have these degrees of freedom.
    pub fn student(self, freedom: f64) -> f64 {
        student(1.0 - self.0, freedom)
    }

    pub fn normal(self) -> f64 {
        Normal::standard().inverse_cdf(1.0 - self.0)
    }
}
