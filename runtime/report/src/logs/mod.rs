//! `rldb-report stats`, `plot` and `plot-all`: the training logs of d3rlpy and SB3.

mod curve;
mod draw;
mod flags;
mod folder;
#[cfg(test)]
mod fuzz;
mod log;
mod number;
mod sheet;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};

use self::curve::Curve;
use self::draw::{Figure, Medium};
use self::flags::{Plot, PlotAll, Stats};
use self::log::Log;
use self::number::Decimal;
use crate::chart::{Axis, Chart, Place, Scale, Series, Style, Unit};
use crate::units;

pub fn stats(flags: Stats) -> Result<ExitCode> {
    let log = open(&flags.path, flags.decimal)?;
    rldb_console::print(Curve::new(&log, log.metric(flags.column.as_deref())?).stats())?;
    Ok(ExitCode::SUCCESS)
}

pub fn plot(flags: Plot) -> Result<ExitCode> {
    let save = save_path(flags.save, flags.output)?;
    let medium = Medium::of(save.as_deref())?;
    let (paths, labels) = (flags.paths.len(), flags.label.len());
    ensure!(paths > 0, "name a training log to plot");
    ensure!(
        labels == 0 || labels == paths,
        "give --label once for each path: {paths}, not {labels}"
    );
    let logs = flags.paths.iter().map(|path| open(path, flags.decimal));
    let logs = logs.collect::<Result<Vec<Log>>>()?;
    let curves = logs.iter().map(|log| Ok(Curve::new(log, log.metric(flags.column.as_deref())?)));
    let curves = curves.collect::<Result<Vec<Curve<'_>>>>()?;
    let labels = if labels == 0 { short_names(&logs) } else { flags.label };
    let mut chart = chart(&curves, labels, flags.show_steps, flags.window)?;
    (chart.x.limits, chart.y.limits) = (flags.xlim, flags.ylim);
    chart.y.title = flags.ylabel.unwrap_or_else(|| joined(curves.iter().map(Curve::title)));
    let finite = curves.iter().flat_map(Curve::values).filter(|value| value.is_finite());
    if let Some(max) = flags.show_max.then(|| finite.reduce(f64::max)).flatten() {
        chart.mark(format!("max {}", units::reward(max)), Place::Y(max));
    }
    if flags.window > 0 {
        chart.note(format!("Each point is a mean with up to {} before it.", flags.window));
    }
    rldb_console::print(curves.iter().map(|curve| curve.stats() + "\n").collect::<String>())?;
    let figure = Figure { title: flags.title, charts: vec![chart] };
    put(&medium.render(figure)?, save.as_deref(), &flags.paths)?;
    Ok(ExitCode::SUCCESS)
}

pub fn plot_all(flags: PlotAll) -> Result<ExitCode> {
    let save = save_path(flags.save, flags.output)?;
    let medium = Medium::of(save.as_deref())?;
    let folder::Run { parameters, charts, files, mut errors } =
        folder::read(&flags.path, flags.decimal)?;
    rldb_console::print(parameters)?;
    if !charts.is_empty() {
        let drawn = medium.render(Figure { title: flags.title, charts });
        errors.extend(drawn.and_then(|drawn| put(&drawn, save.as_deref(), &files)).err());
    }
    Ok(crate::finish(&Vec::from_iter(errors.iter().map(|error| format!("{error:#}")))))
}

/// Warns on standard error, except in unit tests, where the fuzzers would fill the screen.
fn warn(text: &str) {
    if !cfg!(test) {
        rldb_console::warn(text);
    }
}

fn save_path(save: Option<PathBuf>, output: Option<PathBuf>) -> Result<Option<PathBuf>> {
    ensure!(save.is_none() || output.is_none(), "--save and --output are the same; give only one");
    Ok(save.or(output))
}

fn put(drawn: &[u8], save: Option<&Path>, inputs: &[PathBuf]) -> Result<()> {
    match save {
        Some(path) => crate::output_file(path, inputs)?.write(drawn),
        None => rldb_console::print(drawn),
    }
}

fn open(path: &Path, decimal: Option<Decimal>) -> Result<Log> {
    let log = Log::read(path, decimal)?;
    log.warnings.iter().for_each(|warning| warn(&format!("{}: {warning}", log.name)));
    Ok(log)
}

fn chart(
    curves: &[Curve<'_>],
    labels: Vec<String>,
    by_steps: bool,
    window: usize,
) -> Result<Chart> {
    let by_steps = by_steps || !curves.iter().all(|curve| curve.log.has_epochs_for(curve.cells));
    let words = curves.iter().map(|curve| curve.log.epoch_word.filter(|_| !by_steps));
    let x =
        Axis::new(joined(words.map(|word| word.unwrap_or("steps"))), Unit::Count, Scale::Linear);
    let mut chart = Chart::new("", x, Axis::default());
    for (curve, label) in curves.iter().zip(labels) {
        chart.series.push(Series::new(label, Style::Line, curve.points(by_steps, window)?));
    }
    Ok(chart)
}

fn joined<'a>(words: impl Iterator<Item = &'a str>) -> String {
    Vec::from_iter(words.collect::<std::collections::BTreeSet<_>>()).join(" or ")
}

/// The file and its folder, and more folders where that does not tell the logs apart.
fn short_names(logs: &[Log]) -> Vec<String> {
    let ending = |log: &Log, parts: usize| {
        let start = log.name.rmatch_indices('/').nth(parts - 1).map_or(0, |(at, _)| at + 1);
        log.name[start..].to_owned()
    };
    let name = |log: &Log| {
        let others = || logs.iter().filter(|other| other.name != log.name);
        let is_own =
            |&parts: &usize| others().all(|other| ending(other, parts) != ending(log, parts));
        (2..).find(is_own).map_or_else(|| log.name.clone(), |parts| ending(log, parts))
    };
    logs.iter().map(name).collect()
}
