//! The disturbances of a `margin` record, which its report and the gate both go through.

use rldb_record::{Margin, MarginTrial};

use crate::units::amount;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Disturbance {
    /// In the record.
    pub field: &'static str,
    /// In a sentence.
    pub name: &'static str,
    /// At the start of one.
    pub title: &'static str,
    /// What the gate calls its margin.
    pub measure: &'static str,
    /// Written after an amount.
    pub unit: &'static str,
}

impl Disturbance {
    pub const DELAY: Disturbance = Disturbance {
        field: "delay_ms",
        name: "delay",
        title: "Delay",
        measure: "delay margin",
        unit: " ms",
    };
    pub const PUSH: Disturbance = Disturbance {
        field: "push_speed",
        name: "push",
        title: "Push",
        measure: "push margin",
        unit: " m/s",
    };
    const NOISE: Disturbance = Disturbance {
        field: "sensor_noise",
        name: "sensor noise",
        title: "Added sensor noise, as a multiple of the usual",
        measure: "noise margin",
        unit: "×",
    };
    pub const ALL: [Disturbance; 3] = [Disturbance::DELAY, Disturbance::PUSH, Disturbance::NOISE];

    pub fn of(trial: &MarginTrial) -> Option<Disturbance> {
        Disturbance::ALL.into_iter().find(|known| known.field == trial.disturbance)
    }

    pub fn shown(self, value: f64) -> String {
        amount(value) + self.unit
    }

    /// The most that passed.
    pub fn margin(self, margin: &Margin) -> Option<f64> {
        match self {
            Disturbance::DELAY => margin.delay_ms,
            Disturbance::PUSH => margin.push_speed,
            _ => margin.sensor_noise,
        }
    }

    /// How much of it the undisturbed policy meets.
    pub fn undisturbed(self, margin: &Margin) -> f64 {
        if self == Disturbance::PUSH { margin.undisturbed.amount } else { 0.0 }
    }

    pub fn trials(self, margin: &Margin) -> impl Iterator<Item = &MarginTrial> {
        margin.trials.iter().filter(move |trial| trial.disturbance == self.field)
    }

    /// The mildest trial beyond the margin.
    pub fn next_trial(self, margin: &Margin) -> Option<&MarginTrial> {
        let most = self.margin(margin)?;
        let beyond = self.trials(margin).filter(|trial| trial.amount > most);
        beyond.min_by(|a, b| a.amount.total_cmp(&b.amount))
    }
}
