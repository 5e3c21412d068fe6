//! A figure as text: lines of braille dots, or a symbol for each line where there is no colour.

use std::io::IsTerminal;

use unicode_width::UnicodeWidthStr;

use super::scale::{Share, View, levels};
use super::{Figure, has_legend, shortened};
use crate::chart::Chart;
use crate::picture::braille::DOTS;

/// Near those of the pictures, from the 256 that terminals have.
const COLOURS: [u8; 7] = [32, 166, 36, 175, 178, 75, 244];
const SYMBOLS: &str = "*o+x#@%&=~abcdefghijklmnpqrstuvwyz";
const LEVEL: char = '╌';
const GAP: usize = 3;

/// A line of text, and how many columns it takes.
type Line = (String, usize);

pub fn render(figure: &Figure) -> String {
    let is_terminal = std::io::stdout().is_terminal();
    let size = terminal_size::terminal_size().filter(|_| is_terminal);
    let (width, height) =
        size.map_or((100, 32), |(width, height)| (width.0.into(), usize::from(height.0)));
    let width = usize::clamp(width, 30, 200);
    let has_colour = is_terminal
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    let count = figure.charts.len();
    let columns = (width / 48).clamp(1, count);
    let cell = (width + GAP) / columns - GAP;
    let rows = if count == 1 { height.saturating_sub(10).clamp(8, 24) } else { 9 };
    let mut text = String::new();
    text.extend(figure.title.iter().map(|title| centred(title, width).0 + "\n\n"));
    for (at, row) in figure.charts.chunks(columns).enumerate() {
        text += if at > 0 { "\n" } else { "" };
        let charts: Vec<_> = row.iter().map(|one| chart(one, cell, rows, has_colour)).collect();
        for at in 0..charts.iter().map(Vec::len).max().unwrap_or(0) {
            let padded = |lines: &Vec<Line>| {
                let (line, width) = lines.get(at).cloned().unwrap_or_default();
                line + &" ".repeat((cell + GAP).saturating_sub(width))
            };
            text.extend([charts.iter().map(padded).collect::<String>().trim_end(), "\n"]);
        }
    }
    text
}

fn indented(text: &str, indent: usize, width: usize) -> Line {
    let text = shortened(text, |text| indent + text.width() <= width);
    (" ".repeat(indent) + &text, indent + text.width())
}

fn centred(text: &str, width: usize) -> Line {
    indented(text, width.saturating_sub(text.width()) / 2, width)
}

fn chart(chart: &Chart, width: usize, rows: usize, has_colour: bool) -> Vec<Line> {
    let view = View::of(chart);
    let y_ticks = view.y.ticks(rows / 2 - rows / 8);
    let margin = y_ticks.iter().map(|tick| tick.1.len()).fold(6, usize::max) + 2;
    let columns = width.saturating_sub(margin).max(4);
    let count = chart.series.len();
    let has_symbols = count > if has_colour { COLOURS.len() } else { 1 };
    let mut canvas = Canvas { columns, rows, cells: vec![(0, 0); columns * rows] };
    for (at, series) in chart.series.iter().enumerate() {
        view.strokes(&series.points).iter().for_each(|stroke| canvas.stroke(stroke, at));
    }
    let glyph = |dots: u32, series: usize| {
        let symbol = SYMBOLS.chars().cycle().nth(series).filter(|_| has_symbols);
        let glyph = symbol.or(char::from_u32(0x2800 + dots)).unwrap_or(' ');
        let colour = COLOURS[series % COLOURS.len()];
        if has_colour { format!("\x1b[38;5;{colour}m{glyph}\x1b[39m") } else { glyph.to_string() }
    };
    let row_of = |share: f64| (0.0..=1.0).contains(&share).then(|| canvas.dot((0.0, share)).1 / 4);

    let mut lines = Vec::new();
    lines.extend((!chart.title.is_empty()).then(|| centred(&chart.title, width)));
    lines.extend((!chart.y.title.is_empty()).then(|| indented(&chart.y.title, 0, width)));
    for (row, cells) in canvas.cells.chunks(columns).enumerate() {
        let tick = y_ticks.iter().find(|tick| row_of(tick.0) == Some(row));
        let (label, edge) = tick.map_or(("", '│'), |tick| (&tick.1, '┤'));
        let is_level = levels(chart).any(|(_, y)| row_of(view.y.share(y)) == Some(row));
        let blank = if is_level { LEVEL } else { ' ' };
        let cell =
            |&(dots, series)| if dots == 0 { blank.to_string() } else { glyph(dots, series) };
        let cells: String = cells.iter().map(cell).collect();
        lines.push((format!("{label:>0$} {edge}{cells}", margin - 2), margin + columns));
    }
    let widest = view.x.ticks(10).iter().map(|tick| tick.1.len()).fold(0, usize::max);
    let mut axis = vec!['─'; columns];
    let mut labels = String::new();
    for (share, label) in view.x.ticks((columns / (widest + 3)).min(11)) {
        let column = canvas.dot((share, 0.0)).0 / 2;
        let left = (margin + column).saturating_sub(label.len() / 2);
        let left = left.min(width.saturating_sub(label.len()));
        if left > labels.len() {
            axis[column] = '┬';
            labels = format!("{labels:left$}{label}");
        }
    }
    lines.push((format!("{:>margin$}{}", '└', String::from_iter(axis)), margin + columns));
    lines.push(indented(&labels, 0, usize::MAX));
    let indent = margin + columns.saturating_sub(chart.x.title.width()) / 2;
    lines.push(indented(&chart.x.title, indent, width));

    let series = chart.series.iter().enumerate().filter(|_| has_legend(chart));
    let series = series.map(|(at, series)| (glyph(0x36, at).repeat(2), series.name.as_str()));
    let marks = levels(chart).map(|(label, _)| (LEVEL.to_string().repeat(2), label));
    let first = lines.len();
    for (sample, name) in series.chain(marks) {
        let (name, length) = indented(name, 1, columns - 2);
        match lines[first..].last_mut() {
            Some((line, used)) if *used + 4 + length <= width => {
                *line += &format!("  {sample}{name}");
                *used += 4 + length;
            }
            _ => lines.push((format!("{:margin$}{sample}{name}", ""), margin + 2 + length)),
        }
    }
    lines.extend(chart.notes.iter().map(|note| indented(note, margin, width)));
    lines
}

struct Canvas {
    columns: usize,
    rows: usize,
    /// The dots of each cell, and the last line to cross it.
    cells: Vec<(u32, usize)>,
}

impl Canvas {
    /// From the top left.
    fn dot(&self, (x, y): Share) -> (usize, usize) {
        let along = |share: f64, dots: usize| (share * (dots - 1) as f64).round() as usize;
        (along(x, 2 * self.columns), along(1.0 - y, 4 * self.rows))
    }

    fn stroke(&mut self, stroke: &[Share], series: usize) {
        for (at, &end) in stroke.iter().enumerate() {
            let start = stroke[at.saturating_sub(1)];
            let (from, to) = (self.dot(start), self.dot(end));
            let steps = from.0.abs_diff(to.0).max(from.1.abs_diff(to.1)).max(1);
            for step in 0..=steps {
                let between = |a: f64, b: f64| a + (b - a) * step as f64 / steps as f64;
                let (x, y) = self.dot((between(start.0, end.0), between(start.1, end.1)));
                let cell = &mut self.cells[y / 4 * self.columns + x / 2];
                *cell = (cell.0 | DOTS[y % 4][x % 2], series);
            }
        }
    }
}
