//! What can be typed after `stats`, `plot` and `plot-all`.

use std::path::PathBuf;

use argh::FromArgs;
use rldb_console::arguments::PAIR_JOINT;

use super::number::Decimal;

/// Print a training log's last epoch, total steps, maximum, minimum and standard deviation.
#[derive(FromArgs)]
#[argh(help_triggers("-h", "--help"), example = "{command_name} d3rlpy_logs/CQL/environment.csv")]
pub struct Stats {
    /// a CSV file of d3rlpy, or SB3's monitor.csv or progress.csv
    #[argh(positional, arg_name = "path")]
    pub path: PathBuf,

    /// the column to use, of several (default: the reward, or the mean of a gradient)
    #[argh(option, arg_name = "name")]
    pub column: Option<String>,

    /// point or comma: the decimal mark, where the file leaves it open
    #[argh(option, arg_name = "mark", from_str_fn(decimal))]
    pub decimal: Option<Decimal>,
}

/// Draw training logs in one chart.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    example = "{command_name} runs/*/environment.csv --window 10 --show-steps --save reward.png"
)]
pub struct Plot {
    /// files of d3rlpy, or SB3's monitor.csv or progress.csv
    #[argh(positional, arg_name = "path")]
    pub paths: Vec<PathBuf>,

    /// draw the mean of each point and up to this many before it; 0 for none (default: 1)
    #[argh(option, arg_name = "count", default = "1")]
    pub window: usize,

    /// count steps along the x axis, in place of epochs
    #[argh(switch)]
    pub show_steps: bool,

    /// mark the highest value, before any mean is taken
    #[argh(switch)]
    pub show_max: bool,

    /// a name for the legend; give one for each path
    #[argh(option, arg_name = "text")]
    pub label: Vec<String>,

    /// the ends of the x axis
    #[argh(option, arg_name = "from> <to", from_str_fn(limits))]
    pub xlim: Option<[f64; 2]>,

    /// the ends of the y axis
    #[argh(option, arg_name = "from> <to", from_str_fn(limits))]
    pub ylim: Option<[f64; 2]>,

    /// the heading
    #[argh(option, arg_name = "text")]
    pub title: Option<String>,

    /// the name of the y axis (default: the column's)
    #[argh(option, arg_name = "text")]
    pub ylabel: Option<String>,

    /// write a .png, .svg or .html file, in place of drawing in the terminal
    #[argh(option, arg_name = "file")]
    pub save: Option<PathBuf>,

    /// the same as --save
    #[argh(option, short = 'o', arg_name = "file")]
    pub output: Option<PathBuf>,

    /// the column to use, of several (default: the reward, or the mean of a gradient)
    #[argh(option, arg_name = "name")]
    pub column: Option<String>,

    /// point or comma: the decimal mark, where a file leaves it open
    #[argh(option, arg_name = "mark", from_str_fn(decimal))]
    pub decimal: Option<Decimal>,
}

/// Print a training run's params.json, and draw each of its metrics in a grid.
#[derive(FromArgs)]
#[argh(help_triggers("-h", "--help"), example = "{command_name} d3rlpy_logs/CQL --save all.png")]
pub struct PlotAll {
    /// a folder of logs, or one log with several columns
    #[argh(positional, arg_name = "dir")]
    pub path: PathBuf,

    /// the heading
    #[argh(option, arg_name = "text")]
    pub title: Option<String>,

    /// write a .png, .svg or .html file, in place of drawing in the terminal
    #[argh(option, arg_name = "file")]
    pub save: Option<PathBuf>,

    /// the same as --save
    #[argh(option, short = 'o', arg_name = "file")]
    pub output: Option<PathBuf>,

    /// point or comma: the decimal mark, where a file leaves it open
    #[argh(option, arg_name = "mark", from_str_fn(decimal))]
    pub decimal: Option<Decimal>,
}

fn decimal(text: &str) -> Result<Decimal, String> {
    match text {
        "point" | "." => Ok(Decimal::Point),
        "comma" | "," => Ok(Decimal::Comma),
        _ => Err("expected point or comma".to_owned()),
    }
}

fn limits(text: &str) -> Result<[f64; 2], String> {
    let number = |text: &str| text.parse().ok().filter(|end: &f64| end.is_finite());
    let ends =
        text.split_once(PAIR_JOINT).and_then(|(from, to)| Some([number(from)?, number(to)?]));
    ends.filter(|[from, to]| (from - to).abs() > 1e-300)
        .ok_or("expected two numbers that differ".to_owned())
}
