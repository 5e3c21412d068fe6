//! Charts of the samples: their distribution, their tail, and their order.

use rldb_record::Latency;

use super::{ChartRows, Row};
use crate::chart::{Axis, Chart, Place, Scale, Series, Style, Unit, thinned};
use crate::units::{share, time};
use crate::view::listed;

const BINS: usize = 90;
const POINTS_IN_ORDER: usize = 600;
const MARKED_DEADLINES: usize = 4;

/// Each value with how often it occurred, the slowest first.
type Samples = Vec<(f64, u64)>;

pub fn charts(shown: &ChartRows<'_>) -> Vec<Chart> {
    let samples: Vec<Samples> = shown.rows.iter().map(|row| samples(&row.body.latency)).collect();
    vec![
        with_deadlines(with_late(distribution(shown, &samples), shown), Place::X, shown),
        with_deadlines(tail(shown, &samples), Place::Y, shown),
        with_deadlines(with_late(in_order(shown), shown), Place::Y, shown),
    ]
}

fn with_deadlines(mut chart: Chart, place: fn(f64) -> Place, shown: &ChartRows<'_>) -> Chart {
    let deadlines = shown.rows.iter().filter_map(|row| row.body.deadline.as_ref()?.deadline_ms);
    let mut deadlines: Vec<f64> = deadlines.collect();
    deadlines.sort_by(f64::total_cmp);
    deadlines.dedup();
    for &ms in deadlines.iter().take(MARKED_DEADLINES) {
        chart.mark(format!("deadline {}", time(ms)), place(ms));
    }
    chart
}

/// Notes who missed deadlines. Their runs may all lie under the line, since waits are not drawn.
fn with_late(mut chart: Chart, shown: &ChartRows<'_>) -> Chart {
    let late = shown.rows.iter().zip(&shown.names).filter(|(row, _)| {
        row.body.deadline.as_ref().is_some_and(|it| it.rate_hz.is_some() && it.misses > 0)
    });
    if let Some(names) = listed(late.map(|(_, name)| name.clone())) {
        chart.note(format!(
            "The wait before a run is not drawn. With it, these missed deadlines: {names}."
        ));
    }
    chart
}

fn samples(latency: &Latency) -> Samples {
    let mut samples: Samples = match (&latency.latencies_ms, &latency.histogram) {
        (Some(all), _) => all.iter().map(|&ms| (ms, 1)).collect(),
        (_, Some(buckets)) => {
            buckets.iter().map(|&(edge, n)| (edge.min(latency.max_ms), n)).collect()
        }
        _ => Vec::new(),
    };
    samples.retain(|&(ms, times)| ms > 0.0 && times > 0);
    samples.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    samples
}

fn total(samples: &Samples) -> f64 {
    samples.iter().map(|sample| sample.1 as f64).sum()
}

fn latency_axis() -> Axis {
    Axis::new("latency", Unit::Time, Scale::Log)
}

fn distribution(shown: &ChartRows<'_>, all: &[Samples]) -> Chart {
    let y = Axis::new("share of runs", Unit::Suffix("%"), Scale::FromZero);
    let mut chart = Chart::new("Latency distribution", latency_axis(), y);
    let low = all.iter().filter_map(|it| Some(it.last()?.0)).fold(f64::MAX, f64::min).ln();
    let high =
        all.iter().filter_map(|it| Some(it.first()?.0)).fold(f64::MIN_POSITIVE, f64::max).ln();
    let width = ((high - low) / BINS as f64).max(1e-3);
    for (at, samples) in all.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
        // An empty bin at each end brings the line down to zero.
        let mut shares = [0.0; BINS + 2];
        let total = total(samples);
        for &(ms, times) in samples {
            shares[1 + (((ms.ln() - low) / width) as usize).min(BINS - 1)] +=
                100.0 * times as f64 / total;
        }
        let first = shares.iter().position(|&it| it > 0.0).unwrap_or(1) - 1;
        let last = shares.iter().rposition(|&it| it > 0.0).unwrap_or(0) + 1;
        let points =
            (first..=last).map(|bin| ((low + (bin as f64 - 0.5) * width).exp(), shares[bin]));
        chart.series.push(shown.series(at, Style::Line, points));
    }
    chart.note("Each line ends at its slowest run.");
    shown.note_absent(&mut chart, "samples");
    chart
}

/// Along x go the nines of a percentile: 1 is p90, 2 is p99.
fn tail(shown: &ChartRows<'_>, all: &[Samples]) -> Chart {
    let names = ["p90", "p99", "p99.9", "p99.99", "p99.999", "p99.9999"];
    let ticks = (1..).map(f64::from).zip(names).chain([(2f64.log10(), "p50")]);
    let ticks = Scale::Ticks(ticks.map(|(at, name)| (at, name.to_owned())).collect());
    let mut chart =
        Chart::new("Latency tail", Axis::new("percentile", Unit::Plain, ticks), latency_axis());
    for (at, samples) in all.iter().enumerate() {
        let latency = &shown.rows[at].body.latency;
        let points = if samples.is_empty() { percentiles(latency) } else { slowest_half(samples) };
        chart.series.push(described(shown.series(at, Style::Line, points)));
    }
    chart.note("Each line ends at its slowest run.");
    for (at, row) in shown.rows.iter().enumerate() {
        let Some(points) = responses(row) else { continue };
        let mut series = described(shown.series(at, Style::Dashes, points));
        series.name += ", response";
        chart.series.push(series);
    }
    if chart.series.len() > all.len() {
        chart.note(
            "A response also counts the wait since the tick was due, and decides a miss. Only \
             its median, p99 and worst are recorded.",
        );
    }
    chart
}

fn described(mut series: Series) -> Series {
    let detail = |(at, &(nines, ms)): (usize, &(f64, f64))| match at + 1 == series.points.len() {
        true => format!("slowest: {}", time(ms)),
        false => format!("slowest {}: {} or more", share(10f64.powf(-nines)), time(ms)),
    };
    series.details = series.points.iter().enumerate().map(detail).collect();
    series
}

/// The k-th slowest of n stands at n / k. The ranks thin out towards the median, never the tail.
fn slowest_half(samples: &Samples) -> Vec<(f64, f64)> {
    let total = total(samples);
    let mut points = Vec::new();
    let mut rank = 1.0;
    let mut passed = 0.0;
    let median = (total / 2.0).ceil();
    for &(ms, times) in samples {
        passed += times as f64;
        while rank <= passed.min(median) {
            points.push(((total / rank).log10(), ms));
            rank = if rank == median { f64::MAX } else { (rank * 1.12).ceil().min(median) };
        }
    }
    points.reverse();
    points
}

/// The tail of a record that has no samples, from its percentiles.
fn percentiles(it: &Latency) -> Vec<(f64, f64)> {
    let known = [
        (2.0, it.p50_ms),
        (10.0, it.p90_ms),
        (20.0, it.p95_ms),
        (1e2, it.p99_ms),
        (1e3, it.p999_ms),
    ];
    ending_with(&known, it.runs.map_or(1e4, |runs| runs as f64), it.max_ms)
}

fn responses(row: &Row<'_>) -> Option<Vec<(f64, f64)>> {
    let deadline = row.body.deadline.as_ref().filter(|it| it.rate_hz.is_some())?;
    let it = deadline.response.as_ref()?;
    let worst = it.max_ms.max(deadline.worst_response_ms.unwrap_or(0.0));
    Some(ending_with(&[(2.0, it.p50_ms), (1e2, it.p99_ms)], deadline.ticks as f64, worst))
}

/// Each of `known` is the latency that one run in so many reaches.
fn ending_with(known: &[(f64, f64)], runs: f64, slowest: f64) -> Vec<(f64, f64)> {
    let supported = known.iter().copied().filter(|&(one_in, _)| one_in < runs);
    supported.chain([(runs, slowest)]).map(|(one_in, ms)| (one_in.log10(), ms)).collect()
}

fn in_order(shown: &ChartRows<'_>) -> Chart {
    let x = Axis::new("run", Unit::Count, Scale::Linear);
    let mut chart = Chart::new("Latency over time", x, latency_axis());
    let mut is_thinned = false;
    for (at, row) in shown.rows.iter().enumerate() {
        let Some(all) = &row.body.latency.latencies_ms else { continue };
        let points: Vec<(f64, f64)> = (1..).map(f64::from).zip(all.iter().copied()).collect();
        is_thinned |= points.len() > POINTS_IN_ORDER;
        chart.series.push(shown.series(at, Style::Line, thinned(&points, POINTS_IN_ORDER)));
    }
    if is_thinned {
        chart.note("Long runs show the fastest and the slowest of each stretch.");
    }
    shown.note_absent(&mut chart, "samples in order");
    chart
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tail_runs_from_the_median_to_each_of_the_slowest_samples() {
        let points = slowest_half(&vec![(9.0, 1), (8.0, 1), (2.0, 998), (1.0, 99_000)]);
        assert!(points.len() < 120);
        assert_eq!(points[0], (2f64.log10(), 1.0));
        assert_eq!(points[points.len() - 2..], [(5e4f64.log10(), 8.0), (5.0, 9.0)]);
        assert!(points.iter().all(|&(nines, ms)| (nines >= 2.0) == (ms >= 2.0)));
        assert_eq!(slowest_half(&vec![(3.0, 1)]), [(0.0, 3.0)]);
    }
}
