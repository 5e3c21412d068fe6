//! Places a figure's lines and text, once for PNG and SVG alike.
//!
//! `plotters` is not used, since it draws a point beyond the limits as if it lay on them, and its
//! lines of more than one pixel are jagged.

use super::scale::{Share, View, levels};
use super::{Figure, font, has_legend, shortened};
use crate::chart::{Chart, PALETTE};

pub type Colour = [u8; 3];
/// In pixels from the top left.
pub type Point = (f32, f32);

/// The lines take the next pattern of dashes each time that the palette is used up.
const DASHES: [&[f32]; 4] = [&[], &[6.0, 4.0], &[1.0, 3.5], &[9.0, 4.0, 1.0, 4.0]];
const INK: Colour = [33, 37, 43];
const SOFT_INK: Colour = [92, 99, 110];
const GRID: Pen = Pen { colour: [228, 231, 235], width: 1.0, dashes: &[] };
const FRAME: Pen = Pen { colour: [150, 156, 165], width: 1.0, dashes: &[] };
const LEVEL: Pen = Pen { colour: INK, width: 1.2, dashes: &[5.0, 4.0] };
const MARGIN: f32 = 16.0;

#[derive(Debug, Clone, Copy)]
pub struct Pen {
    pub colour: Colour,
    pub width: f32,
    pub dashes: &'static [f32],
}

pub enum Item {
    /// A line has round ends, so that one of no length is a dot.
    Line {
        pen: Pen,
        points: Vec<Point>,
    },
    Text(Text),
}

pub struct Text {
    pub text: String,
    pub size: f32,
    pub colour: Colour,
    /// A point on the text's baseline.
    pub at: Point,
    /// The share of the text that comes before `at`.
    pub anchor: f32,
    pub reads_upwards: bool,
}

pub struct Drawing {
    pub width: f32,
    pub height: f32,
    pub items: Vec<Item>,
}

#[derive(Clone, Copy)]
struct Area {
    left: f32,
    top: f32,
    right: f32,
    bottom: f32,
}

pub fn arrange(figure: &Figure) -> Drawing {
    let count = figure.charts.len();
    let columns = (count as f64).sqrt().ceil() as usize;
    let (cell, size) = if count == 1 { ((880.0, 500.0), 13.0) } else { ((380.0, 250.0), 11.0) };
    let width = columns as f32 * cell.0 + MARGIN;
    let mut drawing = Drawing { width, height: MARGIN, items: Vec::new() };
    if let Some(title) = &figure.title {
        let title = Text::new(title, 19.0, INK, width - 2.0 * MARGIN);
        drawing.write(title, (width / 2.0, MARGIN + 18.0), 0.5);
        drawing.height += 34.0;
    }
    for row in figure.charts.chunks(columns) {
        let top = drawing.height;
        let mut bottom = 0f32;
        for (column, chart) in row.iter().enumerate() {
            let left = MARGIN + column as f32 * cell.0;
            let area = Area { left, top, right: left + cell.0 - MARGIN, bottom: top + cell.1 };
            bottom = bottom.max(drawing.chart(chart, area, size));
        }
        drawing.height = (bottom + MARGIN).ceil();
    }
    drawing
}

impl Text {
    fn new(text: &str, size: f32, colour: Colour, room: f32) -> Text {
        let text = shortened(text, |text| font::width(text, size) <= room);
        Text { text, size, colour, at: (0.0, 0.0), anchor: 0.0, reads_upwards: false }
    }

    pub fn width(&self) -> f32 {
        font::width(&self.text, self.size)
    }
}

impl Drawing {
    fn write(&mut self, text: Text, at: Point, anchor: f32) {
        self.items.push(Item::Text(Text { at, anchor, ..text }));
    }

    fn line(&mut self, pen: Pen, points: impl IntoIterator<Item = Point>) {
        self.items.push(Item::Line { pen, points: points.into_iter().collect() });
    }

    /// The legend and the notes go below the area, where they hide nothing. Returns their bottom.
    fn chart(&mut self, chart: &Chart, area: Area, size: f32) -> f32 {
        let view = View::of(chart);
        let room = area.right - area.left;
        let tick = |(share, text): (f64, String)| (share, Text::new(&text, size, SOFT_INK, room));
        let most = ((area.bottom - area.top) / size / 3.5) as usize;
        let y_ticks: Vec<_> = view.y.ticks(most).into_iter().map(tick).collect();
        let widest = y_ticks.iter().map(|tick| tick.1.width()).fold(3.5 * size, f32::max);
        let room_for = |text: &str| if text.is_empty() { 0.0 } else { 1.9 * size };
        let frame = Area {
            left: (area.left + room_for(&chart.y.title) + widest + 7.0).round(),
            top: (area.top + room_for(&chart.title) + 4.0).round(),
            right: area.right - size,
            bottom: (area.bottom - 3.2 * size).round(),
        };
        let (width, height) = (frame.right - frame.left, frame.bottom - frame.top);
        let place =
            |(x, y): Share| (frame.left + x as f32 * width, frame.bottom - y as f32 * height);
        for (share, text) in y_ticks {
            self.line(GRID, [(0.0, share), (1.0, share)].map(place));
            self.write(text, (frame.left - 7.0, place((0.0, share)).1 + 0.35 * size), 1.0);
        }
        let widest = view.x.ticks(10).into_iter().map(|at| tick(at).1.width()).fold(0.0, f32::max);
        let most = ((width / (widest + 1.5 * size)) as usize).min(11);
        for (share, text) in view.x.ticks(most).into_iter().map(tick) {
            self.line(GRID, [(share, 0.0), (share, 1.0)].map(place));
            self.write(text, (place((share, 0.0)).0, frame.bottom + 1.4 * size), 0.5);
        }
        self.line(FRAME, [(0.0, 1.0), (0.0, 0.0), (1.0, 0.0)].map(place));
        let middle = place((0.5, 0.5));
        let title = Text::new(&chart.title, size + 1.5, INK, room);
        let left = (middle.0 - title.width() / 2.0).min(area.right - title.width());
        self.write(title, (left, area.top + 1.3 * size), 0.0);
        self.write(
            Text::new(&chart.x.title, size, INK, width),
            (middle.0, area.bottom - 0.3 * size),
            0.5,
        );
        let y_title = Text { reads_upwards: true, ..Text::new(&chart.y.title, size, INK, height) };
        self.write(y_title, (area.left + size, middle.1), 0.5);

        let mut legend = Vec::new();
        for (at, series) in chart.series.iter().enumerate() {
            let is_dense = series.points.len() as f32 > width;
            let dashes = DASHES[at / PALETTE.len() % DASHES.len()];
            let width = if is_dense { 1.0 } else { size / 7.5 };
            let pen = Pen { colour: PALETTE[at % PALETTE.len()], width, dashes };
            for stroke in view.strokes(&series.points) {
                match stroke[..] {
                    [only] => {
                        self.line(Pen { width: 4.0 * width, dashes: &[], ..pen }, [place(only); 2])
                    }
                    _ => self.line(pen, stroke.into_iter().map(place)),
                }
            }
            legend.push((Pen { width: 2.0, ..pen }, series.name.as_str()));
        }
        legend.retain(|_| has_legend(chart));
        for (label, y) in levels(chart) {
            let share = view.y.share(y);
            if (0.0..=1.0).contains(&share) {
                self.line(LEVEL, [(0.0, share), (1.0, share)].map(place));
            }
            legend.push((LEVEL, label));
        }
        self.footer(&legend, &chart.notes, Area { top: area.bottom, ..frame }, size)
    }

    fn footer(&mut self, legend: &[(Pen, &str)], notes: &[String], area: Area, size: f32) -> f32 {
        let sample = 2.4 * size;
        let room = area.right - area.left;
        let mut left = f32::INFINITY;
        let mut bottom = area.top;
        for &(pen, name) in legend {
            let text = Text::new(name, size, INK, room - sample);
            let width = sample + text.width();
            if left + width > area.right {
                (left, bottom) = (area.left, bottom + 1.6 * size);
            }
            self.line(pen, [left, left + 0.8 * sample].map(|x| (x, bottom - 0.35 * size)));
            self.write(text, (left + sample, bottom), 0.0);
            left += width + 1.4 * size;
        }
        for note in notes {
            bottom += 1.6 * size;
            self.write(Text::new(note, size - 1.5, SOFT_INK, room), (area.left, bottom), 0.0);
        }
        bottom
    }
}
