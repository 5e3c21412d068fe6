//! How late the actions were: in words, and as the axis of a chart.

use rldb_record::Delay;

use super::locomotion::failures_title;
use crate::chart::{Axis, Chart, Scale, Series, Style, Unit};
use crate::units::{count, milliseconds, reward, share, time};

/// What a policy earned under one amount of a disturbance.
pub struct Outcome {
    pub amount: f64,
    pub mean: f64,
    pub interval: Option<[f64; 2]>,
    pub failures: Option<u64>,
    pub episodes: u64,
}

pub fn name(delay: &Delay) -> String {
    match (delay.ms, delay.steps) {
        (Some(ms), _) => milliseconds(ms),
        (_, Some(1)) => "1 step".to_owned(),
        (_, Some(steps)) => format!("{steps} steps"),
        _ => "measured".to_owned(),
    }
}

/// What the delay was rounded up to, if it was.
pub fn rounded(delay: &Delay) -> Option<String> {
    Some(milliseconds(delay.applied_ms?)).filter(|applied| *applied != name(delay))
}

/// Where a result lies along [`axis`]. A delay in steps, or a measured one, has no place there.
pub fn place(delay: Option<&Delay>) -> Option<f64> {
    delay.map_or(Some(0.0), |delay| delay.ms.map(|ms| delay.applied_ms.unwrap_or(ms)))
}

pub fn axis() -> Axis {
    Axis::new("delay", Unit::Suffix(" ms"), Scale::FromZero)
}

/// A fixed time says all of this by itself.
pub fn lateness(delay: &Delay) -> Option<String> {
    let parts = [
        Some(format!("The action was late on {} of the steps", share(delay.late_share))),
        delay.step_ms.map(|ms| format!("a step is {}", time(ms))),
        delay.latency_p50_ms.map(|ms| format!("the median latency is {}", time(ms))),
        delay.latency_max_ms.map(|ms| format!("the longest is {}", time(ms))),
        delay.measured_on.as_ref().map(|origin| format!("measured on {origin}")),
    ];
    delay.ms.is_none().then(|| parts.into_iter().flatten().collect::<Vec<_>>().join("; ") + ".")
}

/// Return and failures against `x`, with a line for each name that has several amounts.
pub fn charts(x: &Axis, is_robot: bool, lines: Vec<(String, Vec<Outcome>)>) -> [Chart; 2] {
    let y = Axis::new("mean return", Unit::Plain, Scale::Linear);
    let mut returns = Chart::new(format!("Return against {}", x.title), x.clone(), y);
    let noun = failures_title(is_robot);
    let title = format!("{}{} against {}", noun[..1].to_uppercase(), &noun[1..], x.title);
    let y = Axis::new("share of the episodes", Unit::Suffix("%"), Scale::FromZero);
    let mut failures = Chart::new(title, x.clone(), y);
    let unit = if let Unit::Suffix(unit) = x.unit { unit } else { "" };
    let mut highest: f64 = 10.0;
    for (name, mut all) in lines {
        all.sort_by(|a, b| a.amount.total_cmp(&b.amount));
        if all.iter().all(|it| it.amount == all[0].amount) {
            continue;
        }
        let detail = |it: &Outcome, what: String| {
            format!(
                "{}{unit}: {what} in {} episodes",
                crate::units::amount(it.amount),
                count(it.episodes)
            )
        };
        returns.series.push(Series {
            details: all.iter().map(|it| detail(it, reward(it.mean))).collect(),
            intervals: all.iter().map(|it| it.interval).collect::<Option<_>>().unwrap_or_default(),
            ..Series::new(&name, Style::LineWithDots, all.iter().map(|it| (it.amount, it.mean)))
        });
        let percent =
            |it: &Outcome| it.failures.map_or(f64::NAN, |n| 100.0 * n as f64 / it.episodes as f64);
        highest = all.iter().map(percent).fold(highest, f64::max).min(100.0);
        let counted = |it: &Outcome| format!("{} {noun}", count(it.failures.unwrap_or(0)));
        failures.series.push(Series {
            details: all.iter().map(|it| detail(it, counted(it))).collect(),
            ..Series::new(name, Style::LineWithDots, all.iter().map(|it| (it.amount, percent(it))))
        });
    }
    // Left to itself, an axis of zeros would run to 1%, and make one fall look like many.
    failures.y.limits = Some([-0.05 * highest, 1.08 * highest]);
    [returns, failures]
}
