//! DejaVu Sans, which is part of the program: a picture looks the same on every machine.

use std::sync::LazyLock;

use tiny_skia::{Path, PathBuilder, Transform};
use ttf_parser::{Face, GlyphId, OutlineBuilder};

static FACE: LazyLock<Face<'static>> =
    LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the built-in font is sound"));

pub fn has(letter: char) -> bool {
    FACE.glyph_index(letter).is_some()
}

/// A letter that the font lacks is its first glyph, a box.
fn glyphs(text: &str) -> impl Iterator<Item = (GlyphId, f32)> {
    let ids = text.chars().map(|letter| FACE.glyph_index(letter).unwrap_or_default());
    ids.map(|id| (id, FACE.glyph_hor_advance(id).map_or(0.0, f32::from)))
}

pub fn width(text: &str, size: f32) -> f32 {
    glyphs(text).map(|(_, advance)| advance).sum::<f32>() * size / f32::from(FACE.units_per_em())
}

/// From the left end of the baseline, with y downwards.
pub fn outline(text: &str, size: f32) -> Option<Path> {
    let mut pen = Pen { path: PathBuilder::new(), left: 0.0 };
    for (id, advance) in glyphs(text) {
        FACE.outline_glyph(id, &mut pen);
        pen.left += advance;
    }
    let scale = size / f32::from(FACE.units_per_em());
    pen.path.finish()?.transform(Transform::from_scale(scale, -scale))
}

struct Pen {
    path: PathBuilder,
    left: f32,
}

impl OutlineBuilder for Pen {
    fn move_to(&mut self, x: f32, y: f32) {
        self.path.move_to(self.left + x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.path.line_to(self.left + x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.path.quad_to(self.left + x1, y1, self.left + x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.path.cubic_to(self.left + x1, y1, self.left + x2, y2, self.left + x, y);
    }

    fn close(&mut self) {
        self.path.close();
    }
}
