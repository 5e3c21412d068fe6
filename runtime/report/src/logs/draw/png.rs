//! A drawing as a PNG file.

use anyhow::{Context, Result, ensure};
use tiny_skia::{
    Color, FillRule, LineCap, LineJoin, Paint, PathBuilder, Pixmap, Stroke, StrokeDash, Transform,
};

use super::font;
use super::layout::{Colour, Drawing, Item, Pen, Point, Text};
use crate::logs::warn;

/// A picture has twice the drawing's size, to stay sharp on a dense screen, up to this many pixels.
const MOST_PIXELS: f32 = 16e6;
/// A larger picture, which would hold over about 500 charts, is refused.
const PIXEL_LIMIT: f32 = 60e6;
/// A line that crosses itself is slow to fill, so it is stroked in pieces.
const PIECE: usize = 64;

pub fn render(drawing: &Drawing) -> Result<Vec<u8>> {
    ensure!(
        drawing.width * drawing.height <= PIXEL_LIMIT,
        "the picture would have more than {} million pixels; save it as .svg or .html",
        PIXEL_LIMIT / 1e6
    );
    let scale = (MOST_PIXELS / drawing.width / drawing.height).sqrt().clamp(1.0, 2.0);
    let pixmap = Pixmap::new((drawing.width * scale) as u32, (drawing.height * scale) as u32);
    let mut pixmap = pixmap.context("the picture is too large; save it as .svg")?;
    pixmap.fill(Color::WHITE);
    let scale = Transform::from_scale(scale, scale);
    for item in &drawing.items {
        match item {
            Item::Line { pen, points } => line(&mut pixmap, *pen, points, scale),
            Item::Text(text) => write(&mut pixmap, text, scale),
        }
    }
    pixmap.encode_png().context("cannot encode the picture; save it as .svg")
}

fn paint([red, green, blue]: Colour) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, u8::MAX);
    paint
}

fn line(pixmap: &mut Pixmap, pen: Pen, points: &[Point], scale: Transform) {
    let stroke = Stroke {
        width: pen.width,
        line_cap: LineCap::Round,
        line_join: LineJoin::Round,
        dash: StrokeDash::new(pen.dashes.to_vec(), 0.0),
        ..Stroke::default()
    };
    for start in (0..points.len()).step_by(PIECE) {
        let mut path = PathBuilder::new();
        path.move_to(points[start].0, points[start].1);
        points[start + 1..].iter().take(PIECE).for_each(|&(x, y)| path.line_to(x, y));
        if let Some(path) = path.finish() {
            pixmap.stroke_path(&path, &paint(pen.colour), &stroke, scale, None);
        }
    }
}

fn write(pixmap: &mut Pixmap, text: &Text, scale: Transform) {
    if !text.text.chars().all(font::has) {
        let text = &text.text;
        warn(&format!("the PNG's font lacks letters of {text}; save as .svg or .html"));
    }
    let Some(outline) = font::outline(&text.text, text.size) else { return };
    let placed = (scale.pre_translate(text.at.0, text.at.1))
        .pre_rotate(if text.reads_upwards { -90.0 } else { 0.0 })
        .pre_translate(-text.anchor * text.width(), 0.0);
    pixmap.fill_path(&outline, &paint(text.colour), FillRule::Winding, placed, None);
}
