//! What a scene is made of, and painting that at any size.

use tiny_skia::{
    Color, FillRule, LineCap, LineJoin, Paint, PathBuilder, Pixmap, Stroke, Transform,
};

/// In the environment's own units, with y upwards.
pub type Point = (f32, f32);

/// Where two share a terminal's cell, the later one colours it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ink {
    Paper,
    Ground,
    Line,
    Goal,
    Body,
    Limb,
    Action,
}

impl Ink {
    pub const ALL: [Ink; 7] =
        [Ink::Paper, Ink::Ground, Ink::Line, Ink::Goal, Ink::Body, Ink::Limb, Ink::Action];

    pub fn rgb(self) -> [u8; 3] {
        match self {
            Ink::Paper => [250, 249, 245],
            Ink::Ground => [226, 229, 222],
            Ink::Line => [52, 58, 70],
            Ink::Goal => [46, 160, 98],
            Ink::Body => [48, 108, 196],
            Ink::Limb => [236, 160, 48],
            Ink::Action => [214, 64, 84],
        }
    }

    pub fn color(self) -> Color {
        let [red, green, blue] = self.rgb();
        Color::from_rgba8(red, green, blue, u8::MAX)
    }
}

pub struct Shape {
    pub ink: Ink,
    pub points: Vec<Point>,
    /// Of a line with round ends. Without one, the points are the corners of a filled area.
    pub width: Option<f32>,
}

pub fn line(ink: Ink, width: f32, points: impl IntoIterator<Item = Point>) -> Shape {
    Shape { ink, points: points.into_iter().collect(), width: Some(width) }
}

pub fn area(ink: Ink, points: impl IntoIterator<Item = Point>) -> Shape {
    Shape { ink, points: points.into_iter().collect(), width: None }
}

pub fn disc(ink: Ink, radius: f32, centre: Point) -> Shape {
    line(ink, 2.0 * radius, [centre, centre])
}

/// `offset` from `origin`, turned anticlockwise by `angle`.
pub fn turned(origin: Point, angle: f32, offset: Point) -> Point {
    let (sin, cos) = angle.sin_cos();
    (origin.0 + offset.0 * cos - offset.1 * sin, origin.1 + offset.0 * sin + offset.1 * cos)
}

/// A line with a head at its last point. One that goes nowhere is left out.
pub fn arrow(width: f32, points: Vec<Point>) -> Vec<Shape> {
    let [.., before, end] = points[..] else { return Vec::new() };
    if before == end {
        return Vec::new();
    }
    let heading = (end.1 - before.1).atan2(end.0 - before.0);
    let head = [(3.0 * width, 0.0), (0.0, 1.8 * width), (0.0, -1.8 * width)];
    vec![
        line(Ink::Action, width, points),
        area(Ink::Action, head.map(|at| turned(end, heading, at))),
    ]
}

/// The part of the world that is shown. It is half as wide again as it is high.
#[derive(Clone, Copy)]
pub struct Window {
    pub left: f32,
    pub bottom: f32,
    pub width: f32,
}

impl Window {
    pub const ASPECT: f32 = 1.5;

    /// The window fills the pixmap's width, from its top.
    pub fn paint(self, pixmap: &mut Pixmap, shapes: &[Shape], anti_alias: bool) {
        let scale = pixmap.width() as f32 / self.width;
        let top = self.bottom + self.width / Window::ASPECT;
        // Whatever is far outside is held nearer, where the rasteriser's arithmetic is safe.
        let pixels = |length: f32| (length * scale).clamp(-4000.0, 4000.0);
        for shape in shapes {
            let mut path = PathBuilder::new();
            for &(x, y) in &shape.points {
                let step =
                    if path.is_empty() { PathBuilder::move_to } else { PathBuilder::line_to };
                step(&mut path, pixels(x - self.left), pixels(top - y));
            }
            let Some(path) = path.finish() else { continue };
            let mut paint = Paint { anti_alias, ..Paint::default() };
            paint.set_color(shape.ink.color());
            let as_is = Transform::identity();
            match shape.width {
                None => pixmap.fill_path(&path, &paint, FillRule::Winding, as_is, None),
                Some(width) => {
                    let stroke = Stroke {
                        width: pixels(width).max(1.0),
                        line_cap: LineCap::Round,
                        line_join: LineJoin::Round,
                        ..Stroke::default()
                    };
                    pixmap.stroke_path(&path, &paint, &stroke, as_is, None);
                }
            }
        }
    }
}
