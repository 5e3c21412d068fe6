//! Energy per action, from the mean power over a stretch in which one candidate ran.

use rldb_record::{Energy, System, fill};

/// NVML's power is a mean over the last second, and no other sensor lags more.
pub const SETTLING_S: f64 = 1.0;
/// The settling, and 20 steps of the slowest energy counter.
pub const STRETCH_S: f64 = 3.0;
const MIN_SAMPLED_READINGS: u64 = 5;
const MIN_COVERED_SHARE: f64 = 0.7;
/// A smaller rise over idle is within a sensor's own noise.
const MIN_RISE: f64 = 0.01;

/// What the power sensor saw of a stretch.
#[derive(Debug, Clone, Default)]
pub struct Draw {
    pub sensor: String,
    pub method: String,
    /// The mean once the sensor had settled, or failing that of the whole stretch.
    pub power_w: Option<f64>,
    pub idle_power_w: Option<f64>,
    pub duration_s: f64,
    pub actions: u64,
    /// The time that the settled readings stand for.
    pub covered_s: f64,
    /// How many those are. `None` for a counter, which misses nothing between two.
    pub sampled_readings: Option<u64>,
    /// The sensor is the GPU's alone, and the GPU was not seen to work.
    pub misses_the_work: bool,
}

impl Draw {
    pub fn write_to(self, system: &mut System) {
        let per_action_mj = |watts: f64| watts * self.duration_s * 1e3 / self.actions as f64;
        let power_w = self.power_w.filter(|&watts| watts > 0.0 && self.actions > 0);
        let risen = power_w.zip(self.idle_power_w);
        let risen = risen.filter(|(busy, idle)| busy - idle > MIN_RISE * idle);
        system.energy_per_action_mj = power_w.map(per_action_mj);
        system.energy_per_action_above_idle_mj =
            risen.map(|(busy, idle)| per_action_mj(busy - idle));
        let reason = self.doubt();
        system.energy = Some(fill!(Energy {
            sensor: self.sensor,
            method: self.method,
            power_w,
            idle_power_w: self.idle_power_w,
            duration_s: self.duration_s,
            actions: self.actions,
            reliable: reason.is_none(),
            reason,
        }));
    }

    fn doubt(&self) -> Option<String> {
        let Draw { duration_s, covered_s, .. } = *self;
        let is_sparse = covered_s < MIN_COVERED_SHARE * (duration_s - SETTLING_S)
            || self.sampled_readings.is_some_and(|count| count < MIN_SAMPLED_READINGS);
        // A control loop's ticks are rounded to a whole number.
        Some(if duration_s < 0.9 * STRETCH_S {
            format!(
                "the run took {duration_s:.2} s, and the sensor needs {STRETCH_S} s; give \
                 --duration {STRETCH_S} or more"
            )
        } else if is_sparse {
            format!(
                "readings cover {covered_s:.1} s of {duration_s:.1} s, or are too few; lower \
                 --interval-ms, or see with `rldb monitor` whether the sensor works"
            )
        } else if self.power_w.is_none_or(|watts| watts <= 0.0) {
            "the sensor read no power; see with `rldb monitor` whether it works".to_owned()
        } else if self.misses_the_work {
            "only the GPU's power can be read, and the GPU was not seen to work; run as root for \
             the CPU's RAPL counters, or give --gpu-index the GPU in use"
                .to_owned()
        } else {
            return None;
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(change: impl FnOnce(&mut Draw)) -> System {
        let mut draw = Draw {
            power_w: Some(10.0),
            idle_power_w: Some(4.0),
            duration_s: 3.0,
            actions: 1500,
            covered_s: 1.9,
            sampled_readings: Some(19),
            ..Draw::default()
        };
        change(&mut draw);
        let mut system = System::default();
        draw.write_to(&mut system);
        system
    }

    #[test]
    fn energy_is_power_times_time_over_actions() {
        let figures = |it: System| (it.energy_per_action_mj, it.energy_per_action_above_idle_mj);
        assert_eq!(figures(measured(|_| {})), (Some(20.0), Some(12.0)));
        assert_eq!(figures(measured(|draw| draw.idle_power_w = Some(9.95))), (Some(20.0), None));
        assert_eq!(figures(measured(|draw| draw.power_w = Some(0.0))), (None, None));
    }

    #[test]
    fn a_figure_that_the_sensor_cannot_support_is_unreliable() {
        let reason = |system: System| system.energy.unwrap().reason.unwrap();
        assert!(measured(|_| {}).energy.unwrap().reliable);
        assert!(reason(measured(|draw| draw.duration_s = 1.0)).contains("--duration 3"));
        assert!(reason(measured(|draw| draw.covered_s = 0.5)).contains("0.5 s of 3.0 s"));
        assert!(reason(measured(|draw| draw.sampled_readings = Some(2))).contains("--interval-ms"));
        assert!(reason(measured(|draw| draw.misses_the_work = true)).contains("RAPL"));
    }
}
