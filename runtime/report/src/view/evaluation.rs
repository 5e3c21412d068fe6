//! What policies earn: a section for each environment, since only there do returns compare.

use std::collections::HashMap;

use rldb_record::{Calibration, Episode, Evaluation};

use super::delays::{self, Outcome};
use super::labels::{Row, table_of};
use super::locomotion::{self, STANDING, failures_title};
use super::{grouped, warnings};
use crate::chart::{Axis, Chart, Place, Scale, Series, Style, Unit, thinned};
use crate::document::{Document, TableOf};
use crate::settings::{chunk_steps, is_stochastic, task_hash};
use crate::statistics::mean;
use crate::units::{count, figure, interval, rate, reward, share};

const DRAWN_ROWS: usize = 8;
const STATISTICS_ROWS: usize = 32;

pub fn add(document: &mut Document, rows: Vec<Row<'_, Evaluation>>) {
    let sections = grouped(rows, |row| (&row.body.env_id, task_hash(row.record)));
    let mut versions = HashMap::<_, usize>::new();
    sections.iter().for_each(|rows| *versions.entry(&rows[0].body.env_id).or_default() += 1);
    for mut rows in sections {
        let is_robot = rows.iter().all(|row| row.body.locomotion.is_some());
        let by_delay = against_delay(&rows, is_robot);
        for row in &mut rows {
            let delay = row.body.delay.as_ref().map(delays::name);
            row.name.extend(delay.map(|delay| format!(", delay {delay}")));
        }
        let env_id = &rows[0].body.env_id;
        // A task file that was edited between two runs is another environment.
        let hash = task_hash(rows[0].record).filter(|_| versions[env_id] > 1);
        let version = hash.map_or(String::new(), |hash| format!(" ({hash:.8})"));
        document.heading(format!("Reward in {env_id}{version}"));
        let table = || {
            table_of(&rows)
                .text("actions", |row| is_stochastic(row.record).then(|| "sampled".to_owned()))
                .number("chunk steps", |row| chunk_steps(row.record).map(count))
                .number("delay", |row| row.body.delay.as_ref().map(delays::name))
        };
        document.table(
            table()
                .number("applied as", |row| delays::rounded(row.body.delay.as_ref()?))
                .number("mean", |row| reward(row.body.mean_reward))
                .number("95% interval", |row| row.body.mean_interval.map(interval))
                .number("std", |row| reward(row.body.std_reward))
                .number("IQM", |row| row.body.interquartile_mean.map(reward))
                .number(STANDING, |row| locomotion::standing(row.body.locomotion.as_ref()))
                .number("success", |row| row.body.success_rate.map(share))
                .number(failures_title(is_robot), |row| failures(row.body).map(count))
                .number("episodes", |row| count(row.body.eval_episodes)),
        );
        if rows.iter().any(|row| row.body.locomotion.is_some()) {
            document.table(locomotion::with_columns(table(), |row| row.body.locomotion.as_ref()));
        }
        document.list(rows.iter().filter_map(|row| match details(row.body) {
            details if details.is_empty() => None,
            details if rows.len() == 1 => Some(details),
            details => Some(format!("{}: {details}", row.name)),
        }));
        warnings::add(document, &rows);
        document.charts(by_delay.into_iter().chain([returns(&rows)]));
        // A page has room for few pictures, so the lowest returns come first.
        let worst = |row: &Row<'_, Evaluation>| row.body.worst_episodes.first().cloned();
        let earned = |row: &Row<'_, Evaluation>| worst(row).map_or(f64::MAX, |it| it.reward);
        rows.sort_by(|a, b| earned(a).total_cmp(&earned(b)));
        document.pictures(rows.iter().filter_map(|row| {
            let name = if rows.len() > 1 { format!(" of {}", row.name) } else { String::new() };
            let (seed, earned) = worst(row).map(|it| (it.seed, it.reward)).unzip();
            let scene = row.body.worst_scene.as_ref()?;
            Some(locomotion::picture(&format!("Worst episode{name}"), seed, earned, scene))
        }));
    }
}

fn failures(evaluation: &Evaluation) -> Option<u64> {
    evaluation.locomotion.as_ref().map(|walk| walk.falls).or(evaluation.failures)
}

/// A line for each policy that was played at several delays.
fn against_delay(rows: &[Row<'_, Evaluation>], is_robot: bool) -> [Chart; 2] {
    let outcome = |row: &&Row<'_, Evaluation>| {
        Some(Outcome {
            amount: delays::place(row.body.delay.as_ref())?,
            mean: row.body.mean_reward,
            interval: row.body.mean_interval,
            failures: failures(row.body),
            episodes: row.body.eval_episodes,
        })
    };
    let policies = grouped(rows, |row| (row.place, is_stochastic(row.record)));
    let lines = policies.iter().map(|same| {
        let manner = if is_stochastic(same[0].record) { ", sampled" } else { "" };
        (same[0].name.clone() + manner, same.iter().filter_map(outcome).collect())
    });
    let mut charts = delays::charts(&delays::axis(), is_robot, lines.collect());
    charts[0].note("The bars are 95% intervals.");
    if let Some(walk) = rows.iter().find_map(|row| row.body.locomotion.as_ref()) {
        charts[0].mark(STANDING, Place::Y(walk.standing_reward));
    }
    charts
}

fn returns(rows: &[Row<'_, Evaluation>]) -> Chart {
    let x = Axis::new("episodes, from the worst to the best", Unit::Suffix("%"), Scale::FromZero);
    let mut chart = Chart::new("Returns", x, Axis::new("return", Unit::Plain, Scale::Linear));
    for row in rows.iter().take(DRAWN_ROWS) {
        let mut returns = row.body.returns.clone();
        returns.sort_by(f64::total_cmp);
        let share = |at: usize| 100.0 * (at + 1) as f64 / returns.len() as f64;
        let points: Vec<_> = returns.iter().enumerate().map(|(at, &it)| (share(at), it)).collect();
        chart.series.push(Series::new(&row.name, Style::Line, thinned(&points, 1000)));
    }
    if rows.len() > DRAWN_ROWS {
        chart.note(format!("This shows the first {DRAWN_ROWS} of {} results.", rows.len()));
    }
    chart
}

fn details(evaluation: &Evaluation) -> String {
    let listed = |title: &str, items: Vec<String>| {
        (!items.is_empty()).then(|| format!("{title}: {}.", items.join(", ")))
    };
    let worst = evaluation.worst_episodes.iter();
    let worst = worst.map(|episode| format!("{} (seed {})", reward(episode.reward), episode.seed));
    let pace = evaluation.steps_per_s.map(|pace| format!(", at {} a second", rate(pace)));
    let sentences = [
        (evaluation.eval_timesteps > 0).then(|| {
            format!("{} steps{}.", count(evaluation.eval_timesteps), pace.unwrap_or_default())
        }),
        evaluation.env_id_used.as_ref().map(|id| format!("It ran in {id}.")),
        listed("Worst episodes", worst.collect()),
        listed("Wrappers", evaluation.wrappers.clone()),
        evaluation.delay.as_ref().and_then(delays::lateness),
    ];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

pub fn add_episodes(document: &mut Document, rows: Vec<Row<'_, Episode>>) {
    for mut rows in grouped(rows, |row| (row.body.env_id.clone(), row.name.clone())) {
        for row in &mut rows {
            row.name = format!("episode {}", row.body.index);
        }
        let model = rows[0].record.model.as_ref().map(|model| format!(" of {}", model.path));
        document.heading(format!(
            "Episodes{} in {}",
            model.unwrap_or_default(),
            rows[0].body.env_id
        ));
        if rows.len() > 1 {
            let mean = mean(&Vec::from_iter(rows.iter().map(|row| row.body.reward)));
            document.paragraph(format!(
                "Mean return {} over {} episodes.",
                reward(mean),
                rows.len()
            ));
        }
        let answer = |success| if success { "yes" } else { "no" }.to_owned();
        document.table(
            TableOf::new(&rows)
                .number("episode", |row| row.body.index.to_string())
                .number("seed", |row| row.record.seed.map(|seed| seed.to_string()))
                .number("return", |row| reward(row.body.reward))
                .number("steps", |row| count(row.body.length))
                .number("model version", |row| row.body.model_version.map(count))
                .text("success", |row| row.body.success.map(answer))
                .text("fell", |row| row.body.scene.as_ref().map(|scene| answer(scene.fell)))
                .text("video", |row| row.body.video.clone()),
        );
        document.charts([super::network::learning_curve(&rows)]);
        warnings::add(document, &rows);
        rows.sort_by(|a, b| a.body.reward.total_cmp(&b.body.reward));
        document.pictures(rows.iter().filter_map(|Row { record, body, .. }| {
            let title = format!("Episode {}", body.index);
            Some(locomotion::picture(&title, record.seed, Some(body.reward), body.scene.as_ref()?))
        }));
    }
}

pub fn add_calibration(document: &mut Document, calibration: &Calibration) {
    document.heading(format!("Calibration data in {}", calibration.output));
    document.paragraph(format!(
        "{} observations from {} episodes of {}. Strategy: {}.",
        count(calibration.num_samples),
        count(calibration.episodes),
        calibration.env_name,
        calibration.strategy
    ));
    for array in &calibration.arrays {
        let is_pooled = array.mean.len() == 1 && array.row_shape.iter().any(|&length| length > 1);
        let shown: Vec<usize> = (0..array.mean.len().min(STATISTICS_ROWS)).collect();
        let cell = |values: &[f64], at: usize| values.get(at).copied().map(figure);
        document.table(
            TableOf::new(&shown)
                .text(&format!("{} {:?}", array.key, array.row_shape), |at| {
                    if is_pooled { "all".to_owned() } else { at.to_string() }
                })
                .number("mean", |&at| cell(&array.mean, at))
                .number("std", |&at| cell(&array.std, at))
                .number("min", |&at| cell(&array.min, at))
                .number("max", |&at| cell(&array.max, at)),
        );
        if array.mean.len() > shown.len() {
            document.paragraph(format!("The record has {} more.", array.mean.len() - shown.len()));
        }
    }
}
