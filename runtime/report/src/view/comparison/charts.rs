//! The evidence for a verdict, drawn.

use rldb_record::{ActionError, RewardComparison};

use crate::chart::{Axis, Chart, Place, Scale, Series, Style, Unit};
use crate::units::{count, interval, reward};

const EPISODES: usize = 2000;
pub const DEVIATION_TITLE: &str = "RMS error / deviation";

pub fn of_reward(earned: &RewardComparison) -> Vec<Chart> {
    vec![paired(earned), differences(earned)]
}

/// Each episode's number and its two returns, the largest loss first. Where there are too many,
/// the worst stay, and the others are thinned evenly.
fn episodes(earned: &RewardComparison, chart: &mut Chart) -> Vec<(usize, usize, f64, f64)> {
    let mut all: Vec<_> =
        earned.reference_returns.iter().zip(&earned.candidate_returns).enumerate().collect();
    all.sort_by(|(_, a), (_, b)| (a.1 - a.0).total_cmp(&(b.1 - b.0)));
    let step = if all.len() > EPISODES { all.len().div_ceil(EPISODES / 2) } else { 1 };
    if step > 1 {
        let total = count(all.len() as u64);
        let worst = count(EPISODES as u64 / 2);
        chart.note(format!(
            "Of {total} episodes, this shows the worst {worst} and 1 in {step} of the others."
        ));
    }
    let kept =
        all.into_iter().enumerate().filter(|(rank, _)| *rank < EPISODES / 2 || rank % step == 0);
    kept.map(|(rank, (episode, (&ours, &theirs)))| (rank, episode, ours, theirs)).collect()
}

fn detail(
    earned: &RewardComparison,
    &(_, episode, reference, candidate): &(usize, usize, f64, f64),
) -> String {
    let seed = earned.first_seed.wrapping_add(episode as u64);
    format!("seed {seed}: reference {}, candidate {}", reward(reference), reward(candidate))
}

fn paired(earned: &RewardComparison) -> Chart {
    let axis = |title| Axis::new(title, Unit::Plain, Scale::Linear);
    let mut chart =
        Chart::new("Paired returns", axis("reference's return"), axis("candidate's return"));
    chart.note("Each dot is one seed. Below the line, the candidate earned less.");
    let episodes = episodes(earned, &mut chart);
    let references = || episodes.iter().map(|it| it.2);
    let ends = [references().reduce(f64::min), references().reduce(f64::max)];
    chart.series = vec![
        Series {
            details: episodes.iter().map(|it| detail(earned, it)).collect(),
            ..Series::new("episodes", Style::Dots, episodes.iter().map(|it| (it.2, it.3)))
        },
        Series::new("equal returns", Style::Dashes, ends.into_iter().flatten().map(|it| (it, it))),
    ];
    chart
}

fn differences(earned: &RewardComparison) -> Chart {
    let x = Axis::new("episodes, from the largest loss", Unit::Count, Scale::Linear);
    let mut chart = Chart::new("Change in return", x, change_axis());
    chart.note(format!("The mean change has a 95% interval of {}.", interval(earned.interval)));
    let episodes = episodes(earned, &mut chart);
    chart.series.push(Series {
        details: episodes.iter().map(|it| detail(earned, it)).collect(),
        ..Series::new("", Style::Dots, episodes.iter().map(|it| (it.0 as f64 + 1.0, it.3 - it.2)))
    });
    mark_tolerance(&mut chart, earned);
    chart
}

pub fn change_axis() -> Axis {
    Axis::new("change in return", Unit::Plain, Scale::Linear)
}

pub fn mark_tolerance(chart: &mut Chart, earned: &RewardComparison) {
    let label = format!("accepted mean loss {}", reward(earned.tolerance));
    chart.mark(label, Place::Y(-earned.tolerance));
}

pub fn by_dimension(errors: &ActionError) -> Chart {
    let (title, values) = match &errors.per_dimension_error {
        Some(errors) => (DEVIATION_TITLE, &errors[..]),
        None => ("MSE", errors.per_dimension_mse.as_deref().unwrap_or_default()),
    };
    let error = Axis::new(title, Unit::Plain, Scale::FromZero);
    let places = (0..).map(f64::from);
    let (x, y, points): (_, _, Vec<(f64, f64)>) = match &errors.joint_names {
        Some(names) if names.len() == values.len() && names.len() <= super::DIMENSION_ROWS => {
            (error, Axis::rows(names.iter().cloned()), values.iter().copied().zip(places).collect())
        }
        _ => {
            let x = Axis::new(dimension_kind(errors), Unit::Count, Scale::Linear);
            (x, error, places.zip(values.iter().copied()).collect())
        }
    };
    let mut chart = Chart::new("Error by action dimension", x, y);
    // A single bar says no more than the table.
    chart.series.extend((values.len() > 1).then(|| Series::new("", Style::Bars, points)));
    chart
}

pub fn by_step(errors: &ActionError) -> Chart {
    let x = Axis::new("step of the chunk", Unit::Count, Scale::Linear);
    let y = Axis::new(DEVIATION_TITLE, Unit::Plain, Scale::FromZero);
    let mut chart = Chart::new("Error of the worst joint, by step", x, y);
    chart.series.extend(errors.per_step_error.as_ref().map(|errors| {
        Series::new("", Style::Bars, (0..).map(f64::from).zip(errors.iter().copied()))
    }));
    chart
}

pub fn dimension_kind(errors: &ActionError) -> &'static str {
    if errors.errors_of.as_deref() == Some("scores") { "score" } else { "action" }
}

pub fn range_title(errors: &ActionError) -> &'static str {
    match errors.range_basis.as_deref() {
        Some("observed") => "RMS error / observed range",
        _ => "RMS error / range",
    }
}
