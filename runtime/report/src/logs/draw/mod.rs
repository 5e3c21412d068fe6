//! Draws line charts in the terminal, as a picture or as a page.

mod font;
mod layout;
mod png;
mod scale;
mod svg;
mod terminal;

use std::path::Path;

use anyhow::{Result, bail};

use self::scale::View;
use super::warn;
use crate::chart::{Chart, Style, thinned};
use crate::document::Document;
use crate::render::Format;

/// A line is thinned to this many points, which is more than a picture has pixels for.
const MOST_POINTS: usize = 6000;
/// No figure has room for a longer text.
const MOST_LETTERS: usize = 1000;

pub struct Figure {
    pub title: Option<String>,
    /// A chart without a title is the whole figure. Charts with titles make a grid.
    pub charts: Vec<Chart>,
}

#[derive(Clone, Copy)]
pub enum Medium {
    Terminal,
    Png,
    Svg,
    Html,
}

impl Medium {
    pub fn of(path: Option<&Path>) -> Result<Medium> {
        let Some(path) = path else { return Ok(Medium::Terminal) };
        Ok(match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "png" => Medium::Png,
            "svg" => Medium::Svg,
            "html" | "htm" => Medium::Html,
            _ => bail!("the format of {} is not known; use .png, .svg or .html", path.display()),
        })
    }

    pub fn render(self, mut figure: Figure) -> Result<Vec<u8>> {
        figure.charts.iter_mut().for_each(trim);
        Ok(match self {
            Medium::Terminal => terminal::render(&figure).into_bytes(),
            Medium::Png => png::render(&layout::arrange(&figure))?,
            Medium::Svg => svg::render(&layout::arrange(&figure)).into_bytes(),
            Medium::Html => Format::Html.render(&page(figure)).into_bytes(),
        })
    }
}

/// Thins a long line, and keeps as much detail within the limits as without them.
fn trim(chart: &mut Chart) {
    let [from, to] = chart.x.limits.unwrap_or([f64::MIN, f64::MAX]);
    let is_inside = |point: &(f64, f64)| from.min(to) <= point.0 && point.0 <= from.max(to);
    for series in chart.series.iter_mut().filter(|series| series.points.len() > MOST_POINTS) {
        let points = &series.points;
        let first = points.iter().position(is_inside).map_or(0, |at| at.saturating_sub(1));
        let last = points.iter().rposition(is_inside).map_or(points.len(), |at| at + 1);
        let last = last.min(points.len() - 1);
        let stretches = [&points[..first], &points[first..last], &points[last..]];
        let ends = stretches.into_iter().filter_map(|all| Some((all.split_first()?, all.last()?)));
        let kept = ends
            .map(|((first, rest), last)| [vec![*first], thinned(rest, MOST_POINTS), vec![*last]]);
        series.points = kept.flatten().flatten().collect();
    }
    let view = View::of(chart);
    if chart.series.iter().all(|series| view.strokes(&series.points).is_empty()) {
        let name = if chart.title.is_empty() { "the plot" } else { &chart.title };
        let cause = if chart.has_points() { "lies within the limits" } else { "is finite" };
        warn(&format!("{name} is empty, since no point {cause}"));
    }
}

pub fn page(mut figure: Figure) -> Document {
    let title = figure.title.or(Some("Training logs".to_owned()));
    let mut document = Document { title, ..Document::default() };
    for chart in &mut figure.charts {
        let view = View::of(chart);
        let has_legend = has_legend(chart);
        for series in &mut chart.series {
            if !has_legend {
                series.name.clear();
            }
            if view.strokes(&series.points).iter().any(|stroke| stroke.len() == 1) {
                series.style = Style::LineWithDots;
            }
        }
    }
    document.charts(figure.charts);
    document
}

/// A grid's chart of one line needs no legend, since its title names the line.
fn has_legend(chart: &Chart) -> bool {
    chart.title.is_empty() || chart.series.len() > 1
}

/// Cuts the middle out of a text that does not fit, since the names of logs differ at either end.
fn shortened(text: &str, fits: impl Fn(&str) -> bool) -> String {
    let text = rldb_console::printable(text).replace(['\u{fffe}', '\u{ffff}'], " ");
    let letters: Vec<char> = text.chars().collect();
    let cut = |keep: usize| -> String {
        let (start, end) = (&letters[..keep.div_ceil(2)], &letters[letters.len() - keep / 2..]);
        start.iter().chain(&['…']).chain(end).collect()
    };
    if fits(&text) {
        return text;
    }
    (0..letters.len().min(MOST_LETTERS))
        .map(cut)
        .take_while(|cut| fits(cut))
        .last()
        .unwrap_or_default()
}
