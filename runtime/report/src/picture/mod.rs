//! Draws the episodes of robots and of the built-in environments, as a GIF or in a terminal.

mod blocks;
pub mod braille;
mod classic;
mod gif;
pub mod play;
mod robot;
mod scenes;
mod shapes;

use anyhow::{Context, Result, bail, ensure};
use rldb_record::{Body, Episode, Record, Scene};

pub use self::classic::Animation;
pub use self::robot::Replay;
use crate::document::{Block, Document};
use crate::units::count;

const FRAMES_PER_S: std::ops::RangeInclusive<f64> = 0.1..=1000.0;
const MOST_STEPS: usize = 100_000;
/// Of a robot's longer episode, a GIF and a page show the end.
const GIF_SECONDS: f64 = 60.0;
const PAGE_SECONDS: f64 = 20.0;
/// Each adds a few MB to the page.
const PAGE_PICTURES: usize = 4;
const RECORD_AGAIN: &str = "record the episode again";

/// What a terminal needs to play an episode. Frames count from 0, and there is at least one.
pub trait Show {
    fn frames(&self) -> usize;
    fn frames_per_s(&self) -> f64;
    /// In ASCII, and padded so that its words stay in place.
    fn caption(&self, frame: usize) -> String;
    /// As large as fits. With no room at all, there are no lines.
    fn lines(&self, frame: usize, columns: usize, rows: usize) -> Result<Vec<String>>;
    /// How long the episode was, such as `200 steps`.
    fn ending(&self) -> String;
}

/// The episode that a record holds.
struct Recorded<'a> {
    /// Such as `episode 0`.
    name: String,
    env_id: &'a str,
    seed: Option<u64>,
    reward: Option<f64>,
    content: Content<'a>,
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Robot(&'a Scene),
    Classic(&'a Episode),
}

impl Recorded<'_> {
    fn of(record: &Record) -> Option<Recorded<'_>> {
        match &record.body {
            Body::Episode(episode) => Some(Recorded {
                name: format!("episode {}", episode.index),
                env_id: &episode.env_id,
                seed: record.seed,
                reward: Some(episode.reward),
                content: episode.scene.as_ref().map_or(Content::Classic(episode), Content::Robot),
            }),
            Body::Evaluation(evaluation) => Some(Recorded {
                name: "worst episode".to_owned(),
                env_id: &evaluation.env_id,
                seed: evaluation.worst_episodes.first().map(|worst| worst.seed),
                reward: evaluation.worst_episodes.first().map(|worst| worst.reward),
                content: Content::Robot(evaluation.worst_scene.as_ref()?),
            }),
            _ => None,
        }
    }

    fn failure(&self) -> String {
        format!("cannot draw {} of {}", self.name, self.env_id)
    }

    fn gif(&self) -> Result<Vec<u8>> {
        match self.content {
            Content::Classic(episode) => Animation::of(episode)?.gif(),
            Content::Robot(scene) => {
                let replay = Replay::of(scene)?;
                cut_note(&replay, GIF_SECONDS).iter().for_each(|note| rldb_console::warn(note));
                replay.gif(GIF_SECONDS)
            }
        }
    }
}

/// The one episode among the records.
pub fn gif(records: &[Record]) -> Result<Vec<u8>> {
    let mut all = Vec::from_iter(records.iter().filter_map(Recorded::of));
    all.retain(|it| !matches!(it.content, Content::Classic(episode) if episode.trace.is_none()));
    match &all[..] {
        [only] => only.gif().with_context(|| only.failure()),
        [] => bail!(
            "the input holds no episode with a trace or a scene; `rldb play` gives those for robot \
             tasks and the built-in environments, and so does `rldb evaluate --worst-episode` for \
             a robot task"
        ),
        _ => bail!(
            "a GIF shows one episode, and the input holds {}; pick one line, as `head -n 1` does",
            all.len()
        ),
    }
}

/// Draws as many of a page's pictures as it has room for. Returns what was wrong with any of those.
pub fn develop(document: &mut Document) -> Vec<String> {
    let mut errors = Vec::new();
    let mut room = PAGE_PICTURES;
    for block in &mut document.blocks {
        let Block::Pictures(pictures) = block else { continue };
        for picture in pictures.iter_mut().take(room) {
            room -= 1;
            let drawn = Replay::of(&picture.scene).and_then(|replay| {
                let note = cut_note(&replay, PAGE_SECONDS);
                picture.notes.extend(note.map(|note| format!("Note: {note}.")));
                replay.gif(PAGE_SECONDS)
            });
            picture.gif = Some(drawn.map_err(|error| {
                errors.push(format!("cannot draw \"{}\": {error:#}", picture.title));
                format!("It cannot be drawn: {error:#}.")
            }));
        }
    }
    errors
}

fn cut_note(replay: &Replay<'_>, most_seconds: f64) -> Option<String> {
    let seconds = replay.seconds();
    (seconds > most_seconds + 0.05).then(|| {
        format!("the picture shows the last {most_seconds} s of the episode's {seconds:.1}")
    })
}

fn check_length(frames_per_s: f64, steps: usize) -> Result<()> {
    ensure!(
        FRAMES_PER_S.contains(&frames_per_s),
        "its frames_per_s is {frames_per_s}; give it {} to {}",
        FRAMES_PER_S.start(),
        FRAMES_PER_S.end()
    );
    ensure!(
        steps <= MOST_STEPS,
        "it has more than {} steps; record a shorter one",
        count(MOST_STEPS as u64)
    );
    Ok(())
}

fn running_sum(rewards: &[f32]) -> Vec<f64> {
    let add = |sum: &mut f64, &reward: &f32| {
        *sum += f64::from(reward);
        Some(*sum)
    };
    rewards.iter().scan(0.0, add).collect()
}
