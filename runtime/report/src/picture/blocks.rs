//! A picture in colour as lines of half blocks, which make two square pixels of each cell.

use anyhow::Result;

use super::shapes::Window;

const MAX_COLUMNS: usize = 150;

/// As large as fits. `paint` gets the width, the height and the pixels, unless there is no room.
pub fn lines(
    columns: usize,
    rows: usize,
    paint: impl FnOnce(usize, usize, &mut [[u8; 4]]) -> Result<()>,
) -> Result<Vec<String>> {
    let columns_per_row = (2.0 * Window::ASPECT) as usize;
    let rows = rows.min(columns.min(MAX_COLUMNS) / columns_per_row);
    if rows == 0 {
        return Ok(Vec::new());
    }
    let width = columns_per_row * rows;
    let mut pixels = vec![[0; 4]; 2 * rows * width];
    paint(width, 2 * rows, &mut pixels)?;
    let has_all_colors =
        std::env::var("COLORTERM").is_ok_and(|it| matches!(&*it, "truecolor" | "24bit"));
    let code = if has_all_colors { exact } else { nearest_of_256 };
    Ok(pixels.chunks(2 * width).map(|band| line(band.split_at(width), code)).collect())
}

/// A colour is named only where it changes, since a slow link carries every byte.
fn line((upper, lower): (&[[u8; 4]], &[[u8; 4]]), code: fn([u8; 4]) -> String) -> String {
    let (mut text, mut ink, mut paper) = (String::new(), String::new(), String::new());
    for (upper, lower) in upper.iter().zip(lower).map(|(&a, &b)| (code(a), code(b))) {
        if lower != paper {
            paper = lower;
            text += &format!("\x1b[48;{paper}m");
        }
        if upper != paper && upper != ink {
            text += &format!("\x1b[38;{upper}m");
            ink.clone_from(&upper);
        }
        text.push(if upper == paper { ' ' } else { '▀' });
    }
    text + "\x1b[0m"
}

fn exact([red, green, blue, _]: [u8; 4]) -> String {
    format!("2;{};{};{}", red & !3, green & !3, blue & !3)
}

/// xterm has a cube of six levels for each channel, and then 24 greys.
fn nearest_of_256([red, green, blue, _]: [u8; 4]) -> String {
    let channels = [red, green, blue].map(u32::from);
    let levels = channels.map(|it| if it < 115 { u32::from(it >= 48) } else { (it - 35) / 40 });
    let in_cube = levels.map(|level| if level == 0 { 0 } else { 55 + 40 * level });
    let grey = ((channels.iter().sum::<u32>() / 3).saturating_sub(3) / 10).min(23);
    let error =
        |other: [u32; 3]| (0..3).map(|at| channels[at].abs_diff(other[at]).pow(2)).sum::<u32>();
    // The cube's own greys are passed over, since they would make stripes among the others.
    let is_grey = levels == [levels[0]; 3] || error([8 + 10 * grey; 3]) <= error(in_cube);
    let index = if is_grey { 232 + grey } else { 16 + 36 * levels[0] + 6 * levels[1] + levels[2] };
    format!("5;{index}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_names_each_colour_once_and_ends_plain() {
        let (red, grey) = ([255, 0, 0, 255], [128, 128, 128, 255]);
        let text = line((&[grey, red, red], &[grey; 3]), nearest_of_256);
        assert_eq!(text, "\x1b[48;5;244m \x1b[38;5;196m▀▀\x1b[0m");
    }
}
