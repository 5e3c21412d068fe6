//! An episode as an animated GIF, one frame a step.

use anyhow::{Context, Result, bail};
use gif::{DisposalMethod, Encoder, Extension, Frame, Repeat};
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster};
use rldb_console::marks::VIDEO_COMMENT;
use rldb_record::{Body, Record};
use tiny_skia::Pixmap;

use super::Animation;
use super::shapes::Ink;

const WIDTH: usize = 480;
/// The scene, and beneath it the caption.
const HEIGHT: usize = 352;
const CAPTION_AT: (usize, usize) = (10, 326);

/// Viewers slow down a frame that lasts less than two hundredths of a second.
const MAX_FRAMES_PER_S: f64 = 50.0;
/// The palette's index for a pixel that is as it was.
const UNCHANGED: u8 = u8::MAX;

pub fn render(records: &[Record]) -> Result<Vec<u8>> {
    let mut episodes = Vec::new();
    for record in records {
        if let Body::Episode(episode) = &record.body {
            episodes.extend(episode.trace.is_some().then_some(episode));
        }
    }
    match episodes[..] {
        [only] => encode(&Animation::of(only)?),
        [] => bail!(
            "the input holds no episode with a trace; `rldb play` gives those for the built-in \
             environments"
        ),
        _ => bail!(
            "a GIF shows one episode, and the input holds {}; pick one line, as `head -n 1` does",
            episodes.len()
        ),
    }
}

fn encode(animation: &Animation<'_>) -> Result<Vec<u8>> {
    let mut backdrop = Pixmap::new(WIDTH as u32, HEIGHT as u32).context("no room to draw")?;
    backdrop.fill(Ink::Paper.color());
    animation.scene.window.paint(&mut backdrop, &(animation.scene.backdrop)(), true);
    let mut palette = Palette::new();
    let mut encoder =
        Encoder::new(Vec::new(), WIDTH as u16, HEIGHT as u16, palette.colors.as_flattened())?;
    encoder.set_repeat(Repeat::Infinite)?;
    encoder.write_raw_extension(Extension::Comment.into(), &[VIDEO_COMMENT.as_bytes()])?;
    // A delay is whole hundredths of a second, so each makes up for the rounding before it.
    let frames_per_s = animation.trace.frames_per_s.min(MAX_FRAMES_PER_S);
    let begins = |step: usize| (step as f64 * 100.0 / frames_per_s).round();
    let (mut shown, mut next) = (backdrop.clone(), backdrop.clone());
    shown.data_mut().fill(0);
    for step in 0..animation.steps() {
        next.data_mut().copy_from_slice(backdrop.data());
        animation.scene.window.paint(&mut next, &animation.moving_parts(step), true);
        write(&mut next, &animation.caption(step));
        let delay = (begins(step + 1) - begins(step)) as u16;
        encoder.write_frame(&Frame { delay, ..changes(&shown, &next, &mut palette) })?;
        std::mem::swap(&mut shown, &mut next);
    }
    Ok(encoder.into_inner()?)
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

fn mixed(from: [u8; 3], to: [u8; 3], part: u32, whole: u32) -> [u8; 3] {
    [0, 1, 2].map(|at| ((from[at] as u32 * (whole - part) + to[at] as u32 * part) / whole) as u8)
}

/// The smallest frame that turns one picture into the next.
fn changes(before: &Pixmap, after: &Pixmap, palette: &mut Palette) -> Frame<'static> {
    let [before, after] = [before, after].map(|pixmap| pixmap.data().as_chunks::<4>().0);
    // Most of the picture stands still, and a run of pixels compares much faster than each.
    const RUN: usize = 32;
    let runs = before.chunks(RUN).zip(after.chunks(RUN)).enumerate();
    let mut changed = Vec::new();
    for (run, (before, after)) in runs.filter(|(_, (before, after))| before != after) {
        let differing = (0..after.len()).filter(|&at| before[at] != after[at]);
        changed.extend(differing.map(|at| (run * RUN + at, palette.nearest(after[at]))));
    }
    let span = |of: fn(usize) -> usize| {
        let all = changed.iter().map(|&(at, _)| of(at));
        let first = all.clone().min().unwrap_or(0);
        (first, all.max().unwrap_or(0) + 1 - first)
    };
    let ((left, width), (top, height)) = (span(|at| at % WIDTH), span(|at| at / WIDTH));
    let mut buffer = vec![UNCHANGED; width * height];
    for (at, index) in changed {
        buffer[(at / WIDTH - top) * width + at % WIDTH - left] = index;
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

/// The inks, and the shades between each two that their edges need.
struct Palette {
    colors: Vec<[u8; 3]>,
    /// By the top six bits of each channel. `UNCHANGED` until it is first asked for.
    known: Vec<u8>,
}

impl Palette {
    fn new() -> Palette {
        const SHADES: u32 = 11;
        let mut colors = Ink::ALL.map(Ink::rgb).to_vec();
        for (index, from) in Ink::ALL.iter().enumerate() {
            for to in &Ink::ALL[index + 1..] {
                colors.extend((1..SHADES).map(|part| mixed(from.rgb(), to.rgb(), part, SHADES)));
            }
        }
        colors.resize(256, colors[0]);
        Palette { colors, known: vec![UNCHANGED; 1 << 18] }
    }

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
