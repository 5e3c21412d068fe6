//! Power and temperature over time, for `monitor` and for benchmarks.

use rldb_record::System;

use crate::chart::{Axis, Chart, Scale, Series, Style, Unit, thinned};

const POINTS: usize = 1500;

type Sensor = (&'static str, fn(&System) -> Option<f64>);

const POWER: [Sensor; 3] =
    [("board", |it| it.board_power_w), ("GPU", |it| it.gpu_power_w), ("CPU", |it| it.cpu_power_w)];
const TEMPERATURE: [Sensor; 3] = [
    ("hottest", |it| it.temperatures_c.as_ref()?.values().copied().reduce(f64::max)),
    ("GPU", |it| it.gpu_temperature_c),
    ("CPU", |it| it.cpu_temperature_c),
];

/// A run's samples, with the empty series that gives its lines their name and colour.
pub type Run<'a> = (Series, Vec<&'a System>);

pub fn has_reading(sample: &System) -> bool {
    POWER.iter().chain(&TEMPERATURE).any(|(_, read)| read(sample).is_some())
}

pub fn charts(runs: &[Run<'_>]) -> Vec<Chart> {
    let power = Axis::new("power", Unit::Suffix(" W"), Scale::FromZero);
    let temperature = Axis::new("temperature", Unit::Suffix(" °C"), Scale::Linear);
    vec![
        chart("Power over time", power, &POWER, runs),
        chart("Temperature over time", temperature, &TEMPERATURE, runs),
    ]
}

fn chart(title: &str, y: Axis, sensors: &[Sensor], runs: &[Run<'_>]) -> Chart {
    // A log's lines may have no time, or one in whole seconds.
    let is_timed = runs.iter().flat_map(|run| &run.1).all(|sample| sample.elapsed_s.is_some());
    let x = match is_timed {
        true => Axis::new("time since monitoring began", Unit::Suffix(" s"), Scale::Linear),
        false => Axis::new("sample", Unit::Count, Scale::Linear),
    };
    let mut chart = Chart::new(title, x, y);
    let mut has_gaps = false;
    for (model, samples) in runs {
        let present =
            sensors.iter().filter(|(_, read)| samples.iter().any(|it| read(it).is_some()));
        // One run shows all of its sensors, and each of several its widest one.
        for (sensor, read) in present.take(if runs.len() == 1 { sensors.len() } else { 1 }) {
            let point = |(nth, sample): (u32, &&System)| {
                let at = sample.elapsed_s.filter(|_| is_timed).unwrap_or(nth.into());
                (at, read(sample).unwrap_or(f64::NAN))
            };
            let points: Vec<(f64, f64)> = (1..).zip(samples).map(point).collect();
            has_gaps |= points.iter().any(|point| point.1.is_nan());
            let name =
                format!("{}{}{sensor}", model.name, if model.name.is_empty() { "" } else { ", " });
            let colour = model.colour.filter(|_| runs.len() > 1);
            chart.series.push(Series {
                colour,
                ..Series::new(name, Style::Line, thinned(&points, POINTS))
            });
        }
    }
    if has_gaps {
        chart.note("A gap is a missing reading.");
    }
    chart
}

#[cfg(test)]
mod tests {
    use rldb_record::fill;

    use super::*;

    #[test]
    fn a_missing_reading_is_a_gap_and_a_missing_sensor_has_no_line() {
        let samples =
            [Some(5.0), None, Some(7.0)].map(|board_power_w| fill!(System { board_power_w }));
        let charts = charts(&[(Series::default(), samples.iter().collect())]);
        let (power, temperature) = (&charts[0], &charts[1]);
        let [board] = &power.series[..] else { panic!("{power:?}") };
        assert!(board.points[1].1.is_nan() && board.points[2] == (3.0, 7.0));
        assert!(!temperature.has_points());
    }
}
