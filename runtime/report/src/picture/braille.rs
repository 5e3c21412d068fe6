//! A scene as lines of braille, whose two by four dots in a cell are about as wide as high.

use tiny_skia::Pixmap;

use super::Animation;
use super::shapes::{Ink, Window};

const MAX_COLUMNS: usize = 120;
/// Unicode's bit for each dot, by row and column.
pub const DOTS: [[u32; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];

/// As large as fits. With no room at all, there are no lines.
pub fn lines(animation: &Animation<'_>, step: usize, columns: usize, rows: usize) -> Vec<String> {
    let columns_per_row = (2.0 * Window::ASPECT) as usize;
    let rows = rows.min(columns.min(MAX_COLUMNS) / columns_per_row);
    let width = 2 * columns_per_row * rows;
    let Some(mut dots) = Pixmap::new(width as u32, 4 * rows as u32) else { return Vec::new() };
    let mut shapes = (animation.scene.backdrop)();
    // Dots cannot be pale, and a solid ground would hide what stands on it.
    shapes.retain(|shape| shape.ink != Ink::Ground);
    shapes.extend(animation.moving_parts(step));
    animation.scene.window.paint(&mut dots, &shapes, false);
    dots.data().as_chunks::<4>().0.chunks(4 * width).map(|band| line(band, width)).collect()
}

fn line(band: &[[u8; 4]], width: usize) -> String {
    let mut text = String::new();
    let mut color = ansi(Ink::Line);
    for left in (0..width).step_by(2) {
        let mut bits = 0;
        let mut top_ink = Ink::Paper;
        for (row, pair) in DOTS.iter().enumerate() {
            for (pixel, bit) in band[row * width + left..].iter().zip(pair) {
                if pixel[3] > 0 {
                    let ink = Ink::ALL.into_iter().find(|ink| ink.rgb() == pixel[..3]);
                    bits |= bit;
                    top_ink = top_ink.max(ink.unwrap_or(Ink::Line));
                }
            }
        }
        if bits != 0 && ansi(top_ink) != color {
            color = ansi(top_ink);
            text += color;
        }
        text.push(char::from_u32(0x2800 + bits).filter(|_| bits != 0).unwrap_or(' '));
    }
    text.trim_end().to_owned() + ansi(Ink::Line)
}

/// The terminal's own colours, which suit its background.
fn ansi(ink: Ink) -> &'static str {
    match ink {
        Ink::Paper | Ink::Ground | Ink::Line => "\x1b[39m",
        Ink::Goal => "\x1b[32m",
        Ink::Body => "\x1b[36m",
        Ink::Limb => "\x1b[33m",
        Ink::Action => "\x1b[31m",
    }
}
