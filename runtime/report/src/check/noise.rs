//! How much of a change chance may explain.

use statrs::distribution::{ContinuousCDF, Normal};

use crate::statistics::student;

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
        student(1.0 - self.0, freedom)
    }

    pub fn normal(self) -> f64 {
        Normal::standard().inverse_cdf(1.0 - self.0)
    }
}
