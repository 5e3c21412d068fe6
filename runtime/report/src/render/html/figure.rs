//! A chart as plotly.js takes it. `page.js` adds what depends on the window: size and colours.

use serde_json::{Value, json};

use super::escape;
use crate::chart::{Axis, Chart, Mark, Place, Scale, Series, Style, Unit, thinned};

/// Okabe and Ito's palette (2008), with grey and wine for its black and yellow, which each vanish
/// on one background. Shapes and dashes differ too, so colour is never the only sign.
const COLOURS: [&str; 8] =
    ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c", "#aa3355"];
const SYMBOLS: [&str; 7] =
    ["circle", "square", "diamond", "triangle-up", "x", "triangle-down", "cross"];
const DASHES: [&str; 3] = ["solid", "dashdot", "dot"];
const LINE_POINTS: usize = 6000;

pub fn of(chart: &Chart) -> Value {
    let points = || chart.series.iter().flat_map(|series| &series.points);
    let marks = || chart.marks.iter().map(|mark| mark.at);
    let x_marks = marks().filter_map(|at| if let Place::X(x) = at { Some(x) } else { None });
    let y_marks = marks().filter_map(|at| if let Place::Y(y) = at { Some(y) } else { None });
    let x = Drawn::new(&chart.x, points().map(|point| point.0).chain(x_marks));
    let y = Drawn::new(&chart.y, points().map(|point| point.1).chain(y_marks));
    let mut annotations: Vec<Value> = chart.marks.iter().map(|it| label(it, &x, &y)).collect();
    if let Scale::Rows(names) = &chart.y.scale {
        // Above its row, a long name takes no width from the chart.
        annotations.extend(names.iter().enumerate().map(|(row, name)| {
            json!({
                "name": "row", "text": escape(name), "xref": "paper", "x": 0, "xanchor": "left",
                "y": row, "yanchor": "bottom", "yshift": 6, "showarrow": false,
            })
        }));
    }
    let traces = chart.series.iter().enumerate().map(|(at, series)| trace(series, at, &x, &y));
    json!({
        "data": traces.collect::<Vec<_>>(),
        "layout": {
            "xaxis": x.layout(), "yaxis": y.layout(), "barmode": "stack",
            "showlegend": chart.series.iter().any(|series| !series.name.is_empty()),
            "shapes": chart.marks.iter().map(|it| rule(it, &x, &y)).collect::<Vec<_>>(),
            "annotations": annotations,
        },
    })
}

fn trace(series: &Series, at: usize, x: &Drawn<'_>, y: &Drawn<'_>) -> Value {
    let place = series.colour.unwrap_or(at);
    let colour = COLOURS[place % COLOURS.len()];
    let is_line = matches!(series.style, Style::Line | Style::Dashes);
    let is_bare = series.details.is_empty() && series.intervals.is_empty();
    let points = thinned(&series.points, if is_line && is_bare { LINE_POINTS } else { usize::MAX });
    let dash = match series.style {
        Style::Dashes => "dash",
        _ => DASHES[place / COLOURS.len() % DASHES.len()],
    };
    let mut trace = json!({
        "name": escape(&series.name),
        "x": points.iter().map(|point| x.value(point.0)).collect::<Vec<_>>(),
        "y": points.iter().map(|point| y.value(point.1)).collect::<Vec<_>>(),
        "marker": {"color": colour},
    });
    let in_rows = matches!(y.axis.scale, Scale::Rows(_));
    if series.style == Style::Bars {
        trace["type"] = json!("bar");
        if in_rows {
            (trace["orientation"], trace["width"]) = (json!("h"), json!(0.36));
        }
    } else {
        // A reading with no neighbour makes no line.
        let is_known = |at: usize| points.get(at).is_some_and(|point| point.1.is_finite());
        let is_alone =
            |at: usize| is_known(at) && !is_known(at + 1) && !is_known(at.wrapping_sub(1));
        trace["mode"] = json!(match series.style {
            Style::Dots => "markers",
            _ if is_line && !(0..points.len()).any(is_alone) => "lines",
            _ => "lines+markers",
        });
        let is_dense = points.len() > 60;
        trace["line"] =
            json!({"color": colour, "dash": dash, "width": if is_dense { 1.4 } else { 2.0 }});
        trace["marker"]["symbol"] = json!(SYMBOLS[place % SYMBOLS.len()]);
        trace["marker"]["size"] = json!(if is_dense { 4 } else { 9 });
    }
    if !series.intervals.is_empty() {
        let (key, along) = if in_rows { ("error_x", x) } else { ("error_y", y) };
        let reach = |end: usize| -> Vec<f64> {
            let pairs = points.iter().zip(&series.intervals);
            pairs
                .map(|(it, ends)| {
                    along.value((ends[end] - if in_rows { it.0 } else { it.1 }).abs())
                })
                .collect()
        };
        trace[key] =
            json!({"array": reach(1), "arrayminus": reach(0), "color": colour, "thickness": 1.5});
    }
    let reading = if !series.details.is_empty() {
        trace["hovertext"] = series.details.iter().map(|text| escape(text)).collect();
        "%{hovertext}"
    } else if in_rows {
        "%{x}"
    } else {
        "%{y} at %{x}"
    };
    let name = if series.name.is_empty() { "" } else { "%{fullData.name}<br>" };
    trace["hovertemplate"] = json!(format!("{name}{reading}<extra></extra>"));
    trace
}

fn rule(mark: &Mark, x: &Drawn<'_>, y: &Drawn<'_>) -> Value {
    match mark.at {
        Place::X(at) => json!({
            "type": "line", "x0": x.value(at), "x1": x.value(at), "yref": "paper", "y0": 0, "y1": 1,
        }),
        Place::Y(at) => json!({
            "type": "line", "y0": y.value(at), "y1": y.value(at), "xref": "paper", "x0": 0, "x1": 1,
        }),
    }
}

fn label(mark: &Mark, x: &Drawn<'_>, y: &Drawn<'_>) -> Value {
    let mut label = match mark.at {
        Place::X(at) => {
            let anchor = if at > x.middle() { "right" } else { "left" };
            json!({"x": x.position(at), "xanchor": anchor, "yref": "paper", "y": 1})
        }
        Place::Y(at) => json!({"y": y.position(at), "xref": "paper", "x": 0, "xanchor": "left"}),
    };
    (label["text"], label["yanchor"]) = (json!(escape(&mark.label)), json!("bottom"));
    label["showarrow"] = json!(false);
    label
}

/// An axis, with the unit that suits what is on it.
struct Drawn<'a> {
    axis: &'a Axis,
    extent: [f64; 2],
    factor: f64,
    suffix: &'static str,
}

impl<'a> Drawn<'a> {
    fn new(axis: &'a Axis, values: impl Iterator<Item = f64>) -> Drawn<'a> {
        let shown = values.filter(|&it| it.is_finite() && (axis.scale != Scale::Log || it > 0.0));
        let extent =
            shown.fold([f64::MAX, f64::MIN], |[low, high], it| [low.min(it), high.max(it)]);
        let (factor, suffix) = match axis.unit {
            Unit::Plain | Unit::Count => (1.0, ""),
            // In seconds, plotly.js gives each label its own prefix, at any zoom.
            Unit::Time => (1e-3, "s"),
            Unit::Bytes if extent[1] < 1_048_576.0 => (1.0 / 1024.0, " KB"),
            Unit::Bytes => (1.0 / 1_048_576.0, " MB"),
            Unit::Suffix(suffix) => (1.0, suffix),
        };
        Drawn { axis, extent: axis.limits.unwrap_or(extent), factor, suffix }
    }

    /// Scaled, and without the digits that scaling leaves behind. JSON has `null` for NaN.
    fn value(&self, value: f64) -> f64 {
        format!("{:.9e}", value * self.factor).parse().unwrap_or(f64::NAN)
    }

    /// Ranges and labels are placed by the logarithm, where the axis has one.
    fn position(&self, value: f64) -> f64 {
        if self.axis.scale == Scale::Log { self.value(value).log10() } else { self.value(value) }
    }

    fn middle(&self) -> f64 {
        let [low, high] = self.extent;
        if self.axis.scale == Scale::Log { (low * high).sqrt() } else { low.midpoint(high) }
    }

    fn layout(&self) -> Value {
        let mut layout = json!({
            "title": {"text": escape(&self.axis.title)}, "ticksuffix": self.suffix, "type": "linear",
            "exponentformat": "SI", "minexponent": 4, "separatethousands": true,
        });
        let [low, high] = self.extent;
        match self.axis.unit {
            Unit::Time => {
                (layout["tickformat"], layout["hoverformat"]) = (json!("~s"), json!(".3s"))
            }
            Unit::Count if high - low <= 8.0 => layout["dtick"] = json!(1),
            _ => {}
        }
        match &self.axis.scale {
            Scale::Linear => {}
            Scale::FromZero => layout["rangemode"] = json!("tozero"),
            Scale::Log => {
                layout["type"] = json!("log");
                layout["tickformat"] = json!("~s");
                layout["dtick"] = match high / low {
                    200.0.. => json!(1),
                    5.0.. => json!("D2"),
                    _ => Value::Null,
                };
            }
            Scale::Ticks(ticks) => {
                layout["tickvals"] = ticks.iter().map(|tick| tick.0).collect();
                layout["ticktext"] = ticks.iter().map(|tick| escape(&tick.1)).collect();
            }
            Scale::Rows(names) => {
                layout["range"] = json!([names.len() as f64 - 0.6, -0.75]);
                (layout["visible"], layout["fixedrange"]) = (json!(false), json!(true));
            }
        }
        if let Some(limits) = self.axis.limits {
            layout["range"] = json!(limits.map(|limit| self.position(limit)));
        }
        layout
    }
}
