//! Episodes in a terminal, in real time.
//!
//! Frames are drawn in place below the prompt, and each leaves the cursor shown and the colour
//! plain, so the terminal is in no special mode between them.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rldb_console::signals;
use rldb_record::{Body, Record};
use terminal_size::{Height, Width, terminal_size};

use super::{Animation, Content, Recorded, Replay, Show};
use crate::read;
use crate::units::reward;

const LAST_FRAME: Duration = Duration::from_millis(300);
const FALL: Duration = Duration::from_secs(1);
const HIDE_CURSOR: &str = "\x1b[?25l";
const SHOW_CURSOR: &str = "\x1b[?25h";
const CLEAR_RIGHT: &str = "\x1b[K";
const CLEAR_BELOW: &str = "\x1b[J";

static IS_PLAYING: AtomicBool = AtomicBool::new(false);

/// Plays each episode as its record arrives. Returns what was wrong with those that it could not.
pub fn run(files: &[PathBuf]) -> Result<Vec<String>> {
    ensure!(
        std::io::stdout().is_terminal(),
        "--format play needs a terminal as standard output; use --output FILE.gif for a file"
    );
    IS_PLAYING.store(true, Ordering::Relaxed);
    let mut episodes = 0;
    let mut failures = Vec::new();
    let mut take = |record: Record| {
        if let Some(episode) = Recorded::of(&record) {
            episodes += 1;
            let played = play(&episode).with_context(|| episode.failure());
            failures.extend(played.err().map(|error| format!("{error:#}")));
        } else if let Body::Error(failure) = record.body {
            failures.push(failure.message);
        }
    };
    let mut errors = Vec::from_iter(files.iter().flat_map(|file| read::each(file, &mut take)));
    errors.append(&mut failures);
    ensure!(
        episodes > 0 || !errors.is_empty(),
        "the input holds no episode; pipe in the output of `rldb play`"
    );
    Ok(errors)
}

fn play(episode: &Recorded<'_>) -> Result<()> {
    let show: &dyn Show = match episode.content {
        Content::Robot(scene) => &Replay::of(scene)?,
        Content::Classic(episode) => &Animation::of(episode)?,
    };
    let began = Instant::now();
    let frames_per_s = show.frames_per_s();
    let mut at = 0;
    let mut lines_shown = 0;
    loop {
        replace(&mut lines_shown, &frame(show, at)?)?;
        if at + 1 == show.frames() {
            break;
        }
        let due = Duration::from_secs_f64((at + 1) as f64 / frames_per_s);
        std::thread::sleep(due.saturating_sub(began.elapsed()));
        // A slow terminal sees fewer frames, not a slower episode.
        let now = (began.elapsed().as_secs_f64() * frames_per_s) as usize;
        at = now.clamp(at + 1, show.frames() - 1);
    }
    let has_fallen = matches!(episode.content, Content::Robot(scene) if scene.fell);
    std::thread::sleep(if has_fallen { FALL } else { LAST_FRAME });
    let summary = format!(
        "{} {}{}: {}{}",
        rldb_console::printable(episode.env_id),
        episode.name,
        episode.seed.map_or(String::new(), |seed| format!(" (seed {seed})")),
        episode.reward.map_or(String::new(), |earned| format!("return {} in ", reward(earned))),
        show.ending()
    );
    replace(&mut lines_shown, &[summary])
}

/// It asks for the size each time, so that the picture follows the window.
fn frame(show: &dyn Show, at: usize) -> Result<Vec<String>> {
    let (Width(columns), Height(rows)) = terminal_size().unwrap_or((Width(80), Height(24)));
    // Writing in the last column wraps on some terminals. The caption and the cursor take a row each.
    let (columns, rows) = (usize::from(columns).saturating_sub(1), rows.saturating_sub(2).into());
    let mut lines = show.lines(at, columns, rows)?;
    lines.push(show.caption(at).chars().take(columns).collect());
    Ok(lines)
}

fn replace(lines_shown: &mut usize, lines: &[String]) -> Result<()> {
    let up = if *lines_shown > 0 { format!("\x1b[{lines_shown}A") } else { String::new() };
    *lines_shown = lines.len();
    let lines = lines.join(&format!("{CLEAR_RIGHT}\n"));
    let _whole = signals::hold();
    rldb_console::print(format!("{HIDE_CURSOR}{up}\r{lines}{CLEAR_BELOW}\n{SHOW_CURSOR}"))
}

/// Ctrl-C can cut a frame short, since the terminal then drops the output that it still holds.
pub fn restore_terminal() {
    if IS_PLAYING.load(Ordering::Relaxed) && signals::stdout_is_free() {
        let _ = rldb_console::print(format!("\x1b[0m{CLEAR_BELOW}{SHOW_CURSOR}\n"));
    }
}
