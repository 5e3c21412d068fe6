//! `rldb-report stats`, `plot` and `plot-all`: the training logs of d3rlpy and SB3.

mod curve;
mod draw;
mod folder;
mod log;
mod number;
mod sheet;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use argh::FromArgs;

use self::curve::Curve;
use self::draw::{Figure, Target};
use self::log::Log;
use self::number::Decimal;
use crate::arguments::PAIR_JOINT;
use crate::chart::{Axis, Chart, Place, Scale, Series, Style, Unit};
use crate::commands::say;
use crate::{units, write};

/// Print a training log's last epoch, total steps, maximum, minimum and standard deviation.
#[derive(FromArgs)]
#[argh(help_triggers("-h", "--help"), example = "{command_name} d3rlpy_logs/CQL/environment.csv")]
pub struct Stats {
    /// a CSV file of d3rlpy, or SB3's monitor.csv or progress.csv
    #[argh(positional, arg_name = "path")]
    path: PathBuf,

    /// the column to use, of several (default: the reward, or the mean of a gradient)
    #[argh(option, arg_name = "name")]
    column: Option<String>,

    /// point or comma: the decimal mark, where the file leaves it open
    #[argh(option, arg_name = "mark", from_str_fn(decimal))]
    decimal: Option<Decimal>,
}

/// Draw training logs in one chart.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    example = "{command_name} runs/*/environment.csv --window 10 --show-steps --save reward.png"
)]
pub struct Plot {
    /// files of d3rlpy, or SB3's monitor.csv or progress.csv
    #[argh(positional, arg_name = "path")]
    paths: Vec<PathBuf>,

    /// draw the mean of each point and up to this many before it; 0 for none (default: 1)
    #[argh(option, arg_name = "count", default = "1")]
    window: usize,

    /// count steps along the x axis, in place of epochs
    #[argh(switch)]
    show_steps: bool,

    /// mark the highest value, before any mean is taken
    #[argh(switch)]
    show_max: bool,

    /// a name for the legend; give one for each path
    #[argh(option, arg_name = "text")]
    label: Vec<String>,

    /// the ends of the x axis
    #[argh(option, arg_name = "from> <to", from_str_fn(limits))]
    xlim: Option<[f64; 2]>,

    /// the ends of the y axis
    #[argh(option, arg_name = "from> <to", from_str_fn(limits))]
    ylim: Option<[f64; 2]>,

    /// the heading
    #[argh(option, arg_name = "text")]
    title: Option<String>,

    /// the name of the y axis (default: the column's)
    #[argh(option, arg_name = "text")]
    ylabel: Option<String>,

    /// write a .png, .svg or .html file, in place of drawing in the terminal
    #[argh(option, arg_name = "file")]
    save: Option<PathBuf>,

    /// the column to use, of several (default: the reward, or the mean of a gradient)
    #[argh(option, arg_name = "name")]
    column: Option<String>,

    /// point or comma: the decimal mark, where a file leaves it open
    #[argh(option, arg_name = "mark", from_str_fn(decimal))]
    decimal: Option<Decimal>,
}

/// Print a training run's params.json, and draw each of its metrics in a grid.
#[derive(FromArgs)]
#[argh(help_triggers("-h", "--help"), example = "{command_name} d3rlpy_logs/CQL --save all.png")]
pub struct PlotAll {
    /// a folder of logs, or one log with several columns
    #[argh(positional, arg_name = "dir")]
    path: PathBuf,

    /// the heading
    #[argh(option, arg_name = "text")]
    title: Option<String>,

    /// write a .png, .svg or .html file, in place of drawing in the terminal
    #[argh(option, arg_name = "file")]
    save: Option<PathBuf>,

    /// point or comma: the decimal mark, where a file leaves it open
    #[argh(option, arg_name = "mark", from_str_fn(decimal))]
    decimal: Option<Decimal>,
}

pub fn stats(flags: Stats) -> Result<ExitCode> {
    let log = open(&flags.path, flags.decimal)?;
    write::to_stdout(Curve::new(&log, log.metric(flags.column.as_deref())?).stats())?;
    Ok(ExitCode::SUCCESS)
}

pub fn plot(flags: Plot) -> Result<ExitCode> {
    let target = Target::new(flags.save.as_deref())?;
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
    write::to_stdout(curves.iter().map(|curve| curve.stats() + "\n").collect::<String>())?;
    target.put(Figure { title: flags.title, charts: vec![chart] }, &flags.paths)?;
    Ok(ExitCode::SUCCESS)
}

pub fn plot_all(flags: PlotAll) -> Result<ExitCode> {
    let target = Target::new(flags.save.as_deref())?;
    let folder::Run { parameters, charts, files, errors } =
        folder::read(&flags.path, flags.decimal)?;
    write::to_stdout(parameters)?;
    let drawn = match charts.is_empty() {
        true => Ok(()),
        false => target.put(Figure { title: flags.title, charts }, &files),
    };
    errors.iter().for_each(|error| say("error", &format!("{error:#}")));
    drawn.map(|()| ExitCode::from(if errors.is_empty() { 0 } else { 2 }))
}

fn open(path: &Path, decimal: Option<Decimal>) -> Result<Log> {
    let log = Log::read(path, decimal)?;
    log.warnings.iter().for_each(|warning| say("warning", &format!("{}: {warning}", log.name)));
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

fn decimal(text: &str) -> Result<Decimal, String> {
    match text {
        "point" | "." => Ok(Decimal::Point),
        "comma" | "," => Ok(Decimal::Comma),
        _ => Err("expected point or comma".to_owned()),
    }
}

fn limits(text: &str) -> Result<[f64; 2], String> {
    let number = |text: &str| text.parse().ok().filter(|end: &f64| end.is_finite());
    let ends =
        text.split_once(PAIR_JOINT).and_then(|(from, to)| Some([number(from)?, number(to)?]));
    ends.filter(|[from, to]| (from - to).abs() > 1e-300)
        .ok_or("expected two numbers that differ".to_owned())
}
