//! What part of a chart is in view, its ticks, and its lines within that.

use crate::chart::{Chart, Place};

/// From 0 to 1, rightwards and upwards.
pub type Share = (f64, f64);

#[derive(Debug, Clone, Copy)]
pub struct Span {
    from: f64,
    to: f64,
    is_whole: bool,
}

pub struct View {
    pub x: Span,
    pub y: Span,
}

impl View {
    pub fn of(chart: &Chart) -> View {
        let points = || chart.series.iter().flat_map(|series| &series.points);
        let x = Span::around(points().map(|point| point.0), chart.x.limits, 0.015, true);
        let in_view = points().filter(|point| (0.0..=1.0).contains(&x.share(point.0)));
        let is_empty = in_view.clone().next().is_none();
        let shown = in_view.chain(points().filter(|_| is_empty)).map(|point| point.1);
        let y = Span::around(shown.chain(levels(chart).map(|l| l.1)), chart.y.limits, 0.05, false);
        View { x, y }
    }

    /// The pieces of a line that are in view. A piece of one point is to be drawn as a dot.
    pub fn strokes(&self, points: &[(f64, f64)]) -> Vec<Vec<Share>> {
        let mut strokes: Vec<Vec<Share>> = Vec::new();
        for unbroken in points.split(|point| !point.1.is_finite()) {
            let shares: Vec<Share> =
                unbroken.iter().map(|&(x, y)| (self.x.share(x), self.y.share(y))).collect();
            if let [only] = shares[..] {
                strokes.extend(clipped(only, only).map(|_| vec![only]));
            }
            let mut is_joined = false;
            for pair in shares.windows(2) {
                let piece = clipped(pair[0], pair[1]);
                match (piece, strokes.last_mut()) {
                    (Some((_, end)), Some(stroke)) if is_joined => stroke.push(end),
                    (Some((start, end)), _) => strokes.push(vec![start, end]),
                    (None, _) => {}
                }
                is_joined = piece.is_some() && clipped(pair[1], pair[1]).is_some();
            }
        }
        strokes
    }
}

/// The label and the height of each line across the chart.
pub fn levels(chart: &Chart) -> impl Iterator<Item = (&str, f64)> {
    chart.marks.iter().filter_map(|mark| match mark.at {
        Place::Y(y) => Some((mark.label.as_str(), y)),
        Place::X(_) => None,
    })
}

/// The part of a segment that is inside the unit square (Liang and Barsky, 1984).
fn clipped(a: Share, b: Share) -> Option<(Share, Share)> {
    let (mut enters, mut leaves) = (0.0f64, 1.0f64);
    for (start, length) in [(a.0, b.0 - a.0), (a.1, b.1 - a.1)] {
        if length != 0.0 {
            let (low, high) = (-start / length, (1.0 - start) / length);
            (enters, leaves) = (enters.max(low.min(high)), leaves.min(low.max(high)));
        } else if !(0.0..=1.0).contains(&start) {
            return None;
        }
    }
    let between = |from: f64, to: f64, part: f64| (from + part * (to - from)).clamp(0.0, 1.0);
    let at = |part| (between(a.0, b.0, part), between(a.1, b.1, part));
    (enters <= leaves).then(|| (at(enters), at(leaves)))
}

impl Span {
    fn around(
        values: impl Iterator<Item = f64>,
        limits: Option<[f64; 2]>,
        margin: f64,
        is_whole: bool,
    ) -> Span {
        let finite = values.filter(|value| value.is_finite()).map(|value| (value, value));
        let (low, high) = finite.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or((0.0, 1.0));
        let size = low.abs().max(high.abs());
        // A mean of equal values differs from them only by rounding, which is not worth showing.
        let room = match high * margin - low * margin {
            room if room > (size * 1e-14).max(1e-300) => room,
            _ if is_whole || size < 1e-300 => (size * 0.1).max(1.0),
            _ => size * 0.1,
        };
        let [from, to] =
            limits.unwrap_or([(low - room).max(f64::MIN), (high + room).min(f64::MAX)]);
        Span { from, to, is_whole }
    }

    /// Halved, so that no difference overflows.
    pub fn share(self, value: f64) -> f64 {
        ((value / 2.0 - self.from / 2.0) / (self.to / 2.0 - self.from / 2.0)).clamp(-1e9, 1e9)
    }

    /// Round numbers, no more than `most` steps from end to end: the share and the text of each.
    pub fn ticks(self, most: usize) -> Vec<(f64, String)> {
        let (low, high) = (self.from.min(self.to), self.from.max(self.to));
        let most = most.max(2) as f64;
        let rough = high / most - low / most;
        let rough = if self.is_whole && high - low >= 1.0 { rough.max(1.0) } else { rough };
        let power = 10f64.powf(rough.log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
        let step = steps.find(|&step| step >= rough * 0.999).unwrap_or(10.0 * power);
        let first = (low / step - 1e-9).ceil();
        let values = (0..=most as usize).map(|at| (first + at as f64) * step);
        let ticks = values.map(|value| (self.share(value), value));
        let ticks = ticks.filter(|(share, _)| (-1e-9..=1.0 + 1e-9).contains(share));
        let size = low.abs().max(high.abs());
        ticks.map(|(share, value)| (share.clamp(0.0, 1.0), label(value, step, size))).collect()
    }
}

/// With just the digits that tell ticks `step` apart, on an axis that reaches `size`.
fn label(value: f64, step: f64, size: f64) -> String {
    let decimals = |unit: f64| (-(step / unit).log10() - 1e-6).ceil().clamp(0.0, 15.0) as usize;
    let in_unit = |unit: f64, suffix| format!("{:.*}{suffix}", decimals(unit), value / unit);
    match size {
        _ if value == 0.0 => "0".to_owned(),
        1e-3..1e4 => in_unit(1.0, ""),
        1e4..1e6 if step >= 1e3 => in_unit(1e3, "k"),
        1e6..1e9 if step >= 1e4 => in_unit(1e6, "M"),
        1e4..1e9 => in_unit(1.0, ""),
        _ => format!("{value:.*e}", decimals(10f64.powf((value.abs().log10() + 1e-9).floor()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(from: f64, to: f64, expected: &str) {
        let ticks = Span { from, to, is_whole: false }.ticks(4);
        assert_eq!(ticks.into_iter().map(|tick| tick.1).collect::<Vec<_>>().join(" "), expected);
    }

    #[test]
    fn ticks_are_round_and_tell_each_other_apart_at_any_size() {
        check(-0.1, 0.3, "-0.1 0 0.1 0.2 0.3");
        check(0.0, 1.6e6, "0 0.5M 1.0M 1.5M");
        check(100_000.0, 100_003.0, "100000 100001 100002 100003");
        check(0.0, 1.6e-7, "0 5e-8 1.0e-7 1.5e-7");
        check(f64::MIN, f64::MAX, "-1e308 0 1e308");
        check(2.0, 0.0, "0 0.5 1.0 1.5 2.0");
    }

    #[test]
    fn a_line_is_cut_at_the_frame_and_broken_at_a_nan() {
        let span = Span { from: 0.0, to: 4.0, is_whole: false };
        let points = [(0.0, 0.0), (2.0, 8.0), (4.0, 0.0), (4.0, f64::NAN), (2.0, 2.0)];
        let expected =
            [vec![(0.0, 0.0), (0.25, 1.0)], vec![(0.75, 1.0), (1.0, 0.0)], vec![(0.5, 0.5)]];
        assert_eq!(View { x: span, y: span }.strokes(&points), expected);
    }
}
