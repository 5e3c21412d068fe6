//! Everything that a training run logged.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use rldb_console::printable;
use serde_json::Value;

use super::curve::Curve;
use super::log::Log;
use super::number::Decimal;
use super::warn;
use crate::chart::Chart;
use crate::read;

const PARAMETERS_MB: u64 = 1;
/// The columns of d3rlpy's `_grad` files, which share a chart.
const OF_A_GRADIENT: [&str; 4] = ["min", "max", "mean", "std"];

#[derive(Default)]
pub struct Run {
    /// `params.json`, as lines to print.
    pub parameters: String,
    pub charts: Vec<Chart>,
    pub files: Vec<PathBuf>,
    /// Why some files could not be read. The rest are still drawn.
    pub errors: Vec<Error>,
}

pub fn read(path: &Path, decimal: Option<Decimal>) -> Result<Run> {
    let mut run = Run { files: logs_in(path)?, ..Run::default() };
    for file in &run.files {
        let log = super::open(file, decimal);
        match log.and_then(|log| charts(&log, run.files.len() == 1)) {
            Ok(charts) => run.charts.extend(charts),
            Err(error) => run.errors.push(error),
        }
    }
    let file = path.join("params.json");
    if file.exists() {
        let bytes = read::whole(&file, PARAMETERS_MB, "move it out of the folder");
        match bytes.and_then(|bytes| parameters(&file, &bytes)) {
            Ok(lines) => run.parameters = lines,
            Err(error) => run.errors.push(error),
        }
        run.files.push(file);
    }
    Ok(run)
}

/// Lists the logs by name, with the many logs of gradients last.
fn logs_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let shown = path.display();
    let files = path.read_dir().and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = files.with_context(|| format!("cannot list {shown}"))?;
    files.retain(|file| {
        let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        file.extension().is_some_and(|end| end.eq_ignore_ascii_case("csv"))
            && file.is_file()
            && !is_hidden
    });
    ensure!(!files.is_empty(), "{shown} has no CSV files; name the folder of one training run");
    files.sort_by_key(|file| (file.to_string_lossy().ends_with("_grad.csv"), file.clone()));
    Ok(files)
}

pub fn charts(log: &Log, is_alone: bool) -> Result<Vec<Chart>> {
    let stem = Path::new(&log.name).file_stem().unwrap_or_default().to_string_lossy();
    // The chief metric must be readable. Beside it, SB3 may log text.
    if let Some(chief) = log.metrics.first().filter(|_| !log.is_sparse) {
        log.cells(chief)?;
    }
    let mut curves = Vec::new();
    for metric in &log.metrics {
        match log.cells(metric) {
            Ok(cells) => curves.push(Curve::new(log, (&metric.name, cells))),
            Err(error) => warn(&format!("{} is not drawn: {error}", metric.name)),
        }
    }
    ensure!(!curves.is_empty(), "{} has no metric with numbers", log.name);
    let is_one_chart = log.metrics.iter().all(|metric| OF_A_GRADIENT.contains(&&*metric.name))
        || log.metrics.iter().all(|metric| metric.name == "value");
    if log.is_sparse {
        curves.sort_by_key(|curve| curve.name);
    }
    let chart = |curves: &[Curve<'_>]| {
        let names = curves.iter().map(|curve| curve.name.to_owned()).collect();
        let name = curves[0].title();
        let title = match (is_one_chart, is_alone) {
            (true, _) => stem.to_string(),
            (false, true) => name.to_owned(),
            (false, false) => format!("{stem}: {name}"),
        };
        Ok(Chart { title, ..super::chart(curves, names, log.is_sparse, 0)? })
    };
    curves.chunks(if is_one_chart { curves.len() } else { 1 }).map(chart).collect()
}

pub fn parameters(file: &Path, bytes: &[u8]) -> Result<String> {
    let shown = file.display();
    let text = std::io::read_to_string(rldb_console::text(bytes))?;
    match serde_json::from_str(&text) {
        Ok(Value::Object(all)) => {
            Ok(all.iter().map(|(key, value)| lines(key, value)).collect::<String>() + "\n")
        }
        // Python writes these words, which JSON lacks.
        _ if text.contains("NaN") || text.contains("Infinity") => {
            Ok(text.lines().map(|line| printable(line) + "\n").collect::<String>() + "\n")
        }
        _ => Err(anyhow!("{shown} is cut short or is not a JSON object; mend or delete it")),
    }
}

fn lines(key: &str, value: &Value) -> String {
    match value {
        Value::Object(all) if !all.is_empty() => {
            all.iter().map(|(inner, value)| lines(&format!("{key:.200}.{inner}"), value)).collect()
        }
        Value::String(text) => printable(&format!("{key}={text}")) + "\n",
        other => printable(&format!("{key}={other}")) + "\n",
    }
}
