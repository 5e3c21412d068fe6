//! A chart, before it has a format. All of its text is plain, and each format escapes it.
//!
//! To add one, build a [`Chart`] in the file of `view` for its kind of record, and hand it to
//! `Document::charts` where it should appear. Nothing else has a list of charts.

/// Okabe and Ito's palette (2008), with grey and wine for its black and yellow, which each vanish
/// on one background.
pub const PALETTE: [[u8; 3]; 8] = [
    [0, 114, 178],
    [230, 159, 0],
    [0, 158, 115],
    [204, 121, 167],
    [86, 180, 233],
    [213, 94, 0],
    [140, 140, 140],
    [170, 51, 85],
];

pub fn hex([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

#[derive(Debug, Clone, Default)]
pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
    pub marks: Vec<Mark>,
    /// Sentences under the chart: how to read it, and what it leaves out.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Axis {
    pub title: String,
    pub unit: Unit,
    pub scale: Scale,
    /// In the points' own unit. Without them, every point and mark is in view.
    pub limits: Option<[f64; 2]>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Unit {
    #[default]
    Plain,
    /// Whole numbers.
    Count,
    /// Given in milliseconds, and shown in anything from nanoseconds to seconds.
    Time,
    Bytes,
    /// Written after each number, such as ` W`.
    Suffix(&'static str),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Scale {
    #[default]
    Linear,
    FromZero,
    Log,
    /// Linear, with these labels in place of numbers.
    Ticks(Vec<(f64, String)>),
    /// For the y axis: a named row at each of 0, 1, 2 and so on, from the top.
    Rows(Vec<String>),
}

#[derive(Debug, Clone, Default)]
pub struct Series {
    pub name: String,
    pub style: Style,
    /// A coordinate that is not finite is a missing reading, and breaks the line.
    pub points: Vec<(f64, f64)>,
    /// Its place in the palette, for series that belong together. By default, its own place.
    pub colour: Option<usize>,
    /// For each point, what a reader who points at it is told in place of its coordinates.
    pub details: Vec<String>,
    /// For each point, the ends of its interval: along x in rows, and along y otherwise.
    pub intervals: Vec<[f64; 2]>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Style {
    #[default]
    Line,
    Dashes,
    Dots,
    LineWithDots,
    /// Across in rows, and upright otherwise. The bars of several series are stacked.
    Bars,
}

/// A labelled line across the chart, such as a deadline.
#[derive(Debug, Clone)]
pub struct Mark {
    pub label: String,
    pub at: Place,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    X(f64),
    Y(f64),
}

impl Chart {
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Chart {
        Chart { title: title.into(), x, y, ..Chart::default() }
    }

    pub fn mark(&mut self, label: impl Into<String>, at: Place) {
        self.marks.push(Mark { label: label.into(), at });
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    pub fn has_points(&self) -> bool {
        let mut points = self.series.iter().flat_map(|series| &series.points);
        points.any(|(x, y)| x.is_finite() && y.is_finite())
    }
}

impl Axis {
    pub fn new(title: impl Into<String>, unit: Unit, scale: Scale) -> Axis {
        Axis { title: title.into(), unit, scale, limits: None }
    }

    pub fn rows(names: impl IntoIterator<Item = String>) -> Axis {
        Axis::new("", Unit::Plain, Scale::Rows(names.into_iter().collect()))
    }
}

impl Series {
    pub fn new(
        name: impl Into<String>,
        style: Style,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Series {
        Series { name: name.into(), style, points: Vec::from_iter(points), ..Series::default() }
    }
}

/// At most `most` points of a line, in order. Each stretch keeps its lowest and its highest, and
/// one missing reading, so that neither a spike nor a gap is lost.
pub fn thinned(points: &[(f64, f64)], most: usize) -> Vec<(f64, f64)> {
    if points.len() <= most {
        return points.to_vec();
    }
    let mut kept = Vec::new();
    for stretch in points.chunks(points.len().div_ceil((most / 3).max(1))) {
        let known = || (0..stretch.len()).filter(|&at| stretch[at].1.is_finite());
        let order = |&a: &usize, &b: &usize| stretch[a].1.total_cmp(&stretch[b].1);
        let gap = stretch.iter().position(|point| !point.1.is_finite());
        let mut places = [known().min_by(order), known().max_by(order), gap];
        places.sort_unstable();
        let mut places: Vec<usize> = places.into_iter().flatten().collect();
        places.dedup();
        kept.extend(places.into_iter().map(|at| stretch[at]));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_spikes_dips_and_gaps_in_order() {
        let mut points: Vec<_> = (0..100_000).map(|at| (f64::from(at), 1.0)).collect();
        (points[777].1, points[778].1, points[779].1) = (9.0, 0.5, f64::NAN);
        let kept = thinned(&points, 300);
        assert!(kept.len() <= 300 && kept.is_sorted_by(|a, b| a.0 < b.0));
        assert_eq!(kept[..2], [(777.0, 9.0), (778.0, 0.5)]);
        assert!(kept[2].1.is_nan());
    }
}
