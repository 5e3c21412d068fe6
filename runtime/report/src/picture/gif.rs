//! Pictures with a caption beneath, as the frames of an animated GIF.

use anyhow::{Context, Result};
use gif::{DisposalMethod, Encoder, Extension, Frame, Repeat};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster};
use rldb_console::marks::VIDEO_COMMENT;
use tiny_skia::Pixmap;

use super::shapes::Ink;

pub const WIDTH: usize = 480;
pub const SCENE_HEIGHT: usize = 320;
/// The scene, and beneath it the caption.
const HEIGHT: usize = 352;
const CAPTION_AT: (usize, usize) = (10, 326);

/// Viewers slow down a frame that lasts less than two hundredths of a second.
const MAX_FRAMES_PER_S: f64 = 50.0;
/// The palette's index for a pixel that is as it was.
const UNCHANGED: u8 = u8::MAX;

pub struct Film {
    encoder: Encoder<Vec<u8>>,
    palette: Palette,
    frames_per_s: f64,
    frames: usize,
    next: Pixmap,
    last: Pixmap,
    /// What a viewer shows by now, as indices of the palette.
    shown: Vec<u8>,
}

impl Film {
    /// Each pixel becomes the nearest of `colors`, of which there are at most 255.
    pub fn new(mut colors: Vec<[u8; 3]>, frames_per_s: f64) -> Result<Film> {
        debug_assert!(colors.len() <= usize::from(UNCHANGED));
        colors.resize(256, colors[0]);
        let mut encoder =
            Encoder::new(Vec::new(), WIDTH as u16, HEIGHT as u16, colors.as_flattened())?;
        encoder.set_repeat(Repeat::Infinite)?;
        encoder.write_raw_extension(Extension::Comment.into(), &[VIDEO_COMMENT.as_bytes()])?;
        let next = Pixmap::new(WIDTH as u32, HEIGHT as u32).context("no room to draw")?;
        Ok(Film {
            encoder,
            palette: Palette { colors, known: vec![UNCHANGED; 1 << 18] },
            frames_per_s: frames_per_s.min(MAX_FRAMES_PER_S),
            frames: 0,
            last: next.clone(),
            next,
            shown: vec![UNCHANGED; WIDTH * HEIGHT],
        })
    }

    /// The next frame, to draw on.
    pub fn blank(&mut self) -> &mut Pixmap {
        self.next.fill(Ink::Paper.color());
        &mut self.next
    }

    /// Adds what was drawn. It stays `pause` hundredths of a second longer than the other frames.
    pub fn add(&mut self, caption: &str, pause: u16) -> Result<()> {
        write(&mut self.next, caption);
        // A delay is whole hundredths of a second, so each makes up for the rounding before it.
        let begins = |frame: usize| (frame as f64 * 100.0 / self.frames_per_s).round();
        let delay = (begins(self.frames + 1) - begins(self.frames)) as u16 + pause;
        let frame = Frame { delay, ..self.changes() };
        self.frames += 1;
        std::mem::swap(&mut self.last, &mut self.next);
        Ok(self.encoder.write_frame(&frame)?)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        Ok(self.encoder.into_inner()?)
    }

    /// The smallest frame that turns the last picture into the next.
    fn changes(&mut self) -> Frame<'static> {
        let [before, after] = [&self.last, &self.next].map(|it| it.data().as_chunks::<4>().0);
        // Much of the picture stands still, and a run of pixels compares much faster than each.
        const RUN: usize = 32;
        let runs = before.chunks(RUN).zip(after.chunks(RUN)).enumerate();
        let mut changed = Vec::new();
        for (run, (_, after)) in runs.filter(|(_, (before, after))| before != after) {
            for (at, &pixel) in (run * RUN..).zip(after) {
                let index = self.palette.nearest(pixel);
                if std::mem::replace(&mut self.shown[at], index) != index {
                    changed.push(at);
                }
            }
        }
        let span = |of: fn(&usize) -> usize| {
            let all = changed.iter().map(of);
            let first = all.clone().min().unwrap_or(0);
            (first, all.max().unwrap_or(0) + 1 - first)
        };
        let ((left, width), (top, height)) = (span(|at| at % WIDTH), span(|at| at / WIDTH));
        let mut buffer = vec![UNCHANGED; width * height];
        for at in changed {
            buffer[(at / WIDTH - top) * width + at % WIDTH - left] = self.shown[at];
        }
        Frame {
            left: left as u16,
            top: top as u16,
            width: width as u16,
            height: height as u16,
            dispose: DisposalMethod::Keep,
            transparent: Some(UNCHANGED),
            buffer: buffer.into(),
            ..Frame::default()
        }
    }
}

fn write(pixmap: &mut Pixmap, caption: &str) {
    let (pixels, _) = pixmap.data_mut().as_chunks_mut::<4>();
    let glyphs = caption
        .chars()
        .filter_map(|character| get_raster(character, FontWeight::Regular, RasterHeight::Size20));
    let (mut left, top) = CAPTION_AT;
    for glyph in glyphs {
        if left + glyph.width() > WIDTH {
            return;
        }
        for (row, coverage) in (top..).zip(glyph.rows()) {
            for (pixel, &part) in pixels[row * WIDTH + left..].iter_mut().zip(coverage) {
                if part > 0 {
                    let under = [pixel[0], pixel[1], pixel[2]];
                    pixel[..3].copy_from_slice(&mixed(under, Ink::Line.rgb(), part.into(), 255));
                }
            }
        }
        left += glyph.width();
    }
}

pub fn mixed(from: [u8; 3], to: [u8; 3], part: u32, whole: u32) -> [u8; 3] {
    [0, 1, 2].map(|at| ((from[at] as u32 * (whole - part) + to[at] as u32 * part) / whole) as u8)
}

struct Palette {
    colors: Vec<[u8; 3]>,
    /// By the top six bits of each channel. `UNCHANGED` until it is first asked for.
    known: Vec<u8>,
}

impl Palette {
    /// The same for all colours that share an entry, so that a pixel that moves back leaves no mark.
    fn nearest(&mut self, [red, green, blue, _]: [u8; 4]) -> u8 {
        let key = |rgb: [u8; 3]| rgb.iter().fold(0, |key, &c| key << 6 | usize::from(c >> 2));
        let own = key([red, green, blue]);
        if self.known[own] == UNCHANGED {
            let distance = |&index: &u8| -> u32 {
                let pairs = self.colors[usize::from(index)].into_iter().zip([red, green, blue]);
                pairs.map(|(a, b)| u32::from((a >> 2).abs_diff(b >> 2)).pow(2)).sum()
            };
            self.known[own] = (0..UNCHANGED).min_by_key(distance).unwrap_or(0);
        }
        self.known[own]
    }
}
