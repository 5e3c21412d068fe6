//! A chart as plotly.js takes it. `page.js` adds what depends on the window: size and colours.

use serde_json::{Value, json};

use super::axis::Drawn;
use super::escape;
use crate::chart::{Chart, Mark, PALETTE, Place, Scale, Series, Style, hex, thinned};

const SYMBOLS: [&str; 7] =
    ["circle", "square", "diamond", "triangle-up", "x", "triangle-down", "cross"];
const DASHES: [&str; 3] = ["solid", "dashdot", "dot"];
const LINE_POINTS: usize = 6000;

pub fn of(chart: &Chart) -> Value {
    let points = || chart.series.iter().flat_map(|series| &series.points);
    let marks = || chart.marks.iter().map(|mark| mark.at);
    let x_marks = marks().filter_map(|at| if let Place::X(x) = at { Some(x) } else { None });
    let y_marks = marks().filter_map(|at| if let Place::Y(y) = at { Some(y) } else { None });
    let x = Drawn::new(&chart.x, points().map(|point| point.0), x_marks.collect());
    let y = Drawn::new(&chart.y, points().map(|point| point.1), y_marks.collect());
    let mut annotations: Vec<Value> = chart.marks.iter().map(|it| label(it, &x, &y)).collect();
    // There is room for one label above the plot, and the next goes inside it.
    let upright = annotations.iter_mut().filter(|label| label["yref"] == "paper");
    upright.skip(1).step_by(2).for_each(|label| label["yanchor"] = json!("top"));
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
    let colour = &hex(PALETTE[place % PALETTE.len()]);
    let is_line = matches!(series.style, Style::Line | Style::Dashes);
    let is_bare = series.details.is_empty() && series.intervals.is_empty();
    let points = thinned(&series.points, if is_line && is_bare { LINE_POINTS } else { usize::MAX });
    let dash = match series.style {
        Style::Dashes => "dash",
        _ => DASHES[place / PALETTE.len() % DASHES.len()],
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
            trace["orientation"] = json!("h");
            trace["width"] = json!(0.36);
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
        trace["line"] = json!({"color": colour, "dash": dash, "width": 1.6});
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
            json!({"x": x.position(at), "xanchor": anchor, "yref": "paper", "y": 1, "yanchor": "bottom"})
        }
        // The label goes on the side away from zero, where the fewest points are.
        Place::Y(at) => json!({
            "y": y.position(at), "yanchor": if at < 0.0 { "top" } else { "bottom" },
            "xref": "paper", "x": 0.03, "xanchor": "left",
        }),
    };
    label["text"] = json!(escape(&mark.label));
    label["showarrow"] = json!(false);
    label
}
