//! A drawing as an SVG file. Its text can be searched and copied, so the viewer's fonts draw it.

use svg::Document;
use svg::node::element::{self, Polyline, Rectangle};

use super::layout::{Drawing, Item, Pen, Point, Text};
use crate::chart::hex;

pub fn render(drawing: &Drawing) -> String {
    let Drawing { width, height, .. } = *drawing;
    let mut document = Document::new()
        .set("width", width)
        .set("height", height)
        .set("viewBox", (0.0, 0.0, width, height))
        .set("font-family", "DejaVu Sans, Verdana, sans-serif")
        .set("stroke-linecap", "round")
        .set("stroke-linejoin", "round")
        .add(Rectangle::new().set("width", width).set("height", height).set("fill", "white"));
    for item in &drawing.items {
        document = match item {
            Item::Line { pen, points } => document.add(line(*pen, points)),
            Item::Text(Text { text, .. }) if text.is_empty() => document,
            Item::Text(text) => document.add(write(text)),
        };
    }
    format!("{document}\n")
}

fn line(pen: Pen, points: &[Point]) -> Polyline {
    let points: Vec<String> = points.iter().map(|(x, y)| format!("{x:.1},{y:.1}")).collect();
    let line = Polyline::new()
        .set("points", points)
        .set("fill", "none")
        .set("stroke", hex(pen.colour))
        .set("stroke-width", format!("{:.1}", pen.width));
    if pen.dashes.is_empty() { line } else { line.set("stroke-dasharray", pen.dashes.to_vec()) }
}

fn write(text: &Text) -> element::Text {
    let turn = if text.reads_upwards { " rotate(-90)" } else { "" };
    element::Text::new(&text.text)
        .set("transform", format!("translate({:.1} {:.1}){turn}", text.at.0, text.at.1))
        .set("text-anchor", ["start", "middle", "end"][(2.0 * text.anchor) as usize])
        .set("font-size", text.size)
        .set("fill", hex(text.colour))
}
