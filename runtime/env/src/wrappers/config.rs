//! Wrappers by the names and arguments that an RL Zoo config gives them. None of it is evaluated.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// They change neither observations nor actions.
const BYSTANDERS: [&str; 3] = ["Monitor", "VecMonitor", "RecordEpisodeStatistics"];
const MAX_WRAPPERS: usize = 32;
const MAX_COUNT: u64 = 1_000_000_000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Wrapper {
    /// Grey, and resized.
    Warp {
        height: usize,
        width: usize,
    },
    /// `max_steps` serves where the environment has no limit. A frozen feature is always 1.
    TimeFeature {
        max_steps: u64,
        is_frozen: bool,
    },
    Stack(Stacking),
    /// Bytes divided by 255.
    Scale,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stacking {
    pub count: usize,
    pub axis: StackAxis,
    pub padding: Padding,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum StackAxis {
    /// An image's channels, and the last axis of anything else.
    Channels,
    First,
    Last,
    /// A new axis before the others.
    New,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Padding {
    FirstFrame,
    /// For one frame, by the key of each part. A part that is not listed gets zeros.
    Values(Vec<(Option<String>, Vec<f64>)>),
}

impl Wrapper {
    pub const WARP: Wrapper = Wrapper::Warp { height: 84, width: 84 };
    pub const TIME_FEATURE: Wrapper = Wrapper::TimeFeature { max_steps: 1000, is_frozen: false };

    /// As Stable Baselines3's `VecFrameStack`.
    pub fn stack(count: usize) -> Wrapper {
        let padding = Padding::Values(Vec::new());
        Wrapper::Stack(Stacking { count, axis: StackAxis::Channels, padding })
    }
}

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Wrapper::Warp { height, width } => write!(f, "grey {height}x{width}"),
            Wrapper::TimeFeature { .. } => f.write_str("time feature"),
            Wrapper::Stack(stacking) => write!(f, "frame stack {}", stacking.count),
            Wrapper::Scale => f.write_str("pixel scaling"),
        }
    }
}

/// SB3's `AtariWrapper`, without grey, resize and reward clipping.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Atari {
    pub noop_max: u32,
    pub frame_skip: u32,
    pub terminal_on_life_loss: bool,
    pub action_repeat_probability: f64,
}

impl Default for Atari {
    fn default() -> Self {
        Atari {
            noop_max: 30,
            frame_skip: 4,
            terminal_on_life_loss: true,
            action_repeat_probability: 0.0,
        }
    }
}

/// All that stands between a simulator and a policy.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Wrappers {
    /// These steps need the emulator, so they run beside it, before the others.
    pub atari: Option<Atari>,
    /// Innermost first.
    pub list: Vec<Wrapper>,
}

impl Wrappers {
    pub fn names(&self) -> Vec<String> {
        let atari = self.atari.as_ref().map(|_| "Atari".to_owned());
        atari.into_iter().chain(self.list.iter().map(Wrapper::to_string)).collect()
    }

    /// `listed` is a model's metadata: a JSON list of `{name, kwargs}`, innermost first.
    pub fn add_listed(&mut self, listed: &str) -> Result<()> {
        let listed: Value = serde_json::from_str(listed).context("its wrappers are not JSON")?;
        let listed = listed.as_array().context("its wrappers are not a list")?;
        ensure!(
            listed.len() <= MAX_WRAPPERS,
            "it lists more than the limit of {MAX_WRAPPERS} wrappers"
        );
        for entry in listed {
            let name = entry["name"].as_str().context("one of its wrappers has no name")?;
            self.add_named(name, &entry["kwargs"])
                .with_context(|| format!("the wrapper {name} cannot be reproduced"))?;
        }
        Ok(())
    }

    fn add_named(&mut self, name: &str, kwargs: &Value) -> Result<()> {
        let mut given = Arguments(match kwargs {
            Value::Null => Map::new(),
            Value::Object(given) => given.clone(),
            other => bail!("its arguments {other} are not plain values"),
        });
        let wrapper = match name.rsplit('.').next().unwrap_or(name) {
            class if BYSTANDERS.contains(&class) => return Ok(()),
            "TimeFeatureWrapper" => Wrapper::TimeFeature {
                max_steps: given.count("max_steps", 1)?.unwrap_or(1000),
                is_frozen: given.flag("test_mode")?.unwrap_or(false),
            },
            "VecFrameStack" => vector_stack(&mut given)?,
            "FrameStack" | "FrameStackObservation" => gymnasium_stack(&mut given)?,
            "AtariWrapper" => {
                self.atari = Some(atari(&mut given)?);
                let side = given.side("screen_size")?;
                Wrapper::Warp { height: side, width: side }
            }
            "WarpFrame" => {
                Wrapper::Warp { height: given.side("height")?, width: given.side("width")? }
            }
            _ => bail!("it is not one that rldb has"),
        };
        if let Some(unknown) = given.0.keys().next() {
            bail!("its argument '{unknown}' is not known");
        }
        self.list.push(wrapper);
        Ok(())
    }
}

fn atari(given: &mut Arguments) -> Result<Atari> {
    let usual = Atari::default();
    // Returns are always whole and unclipped.
    given.flag("clip_reward")?;
    let chance = |value: &Value| value.as_f64().filter(|chance| (0.0..=1.0).contains(chance));
    Ok(Atari {
        noop_max: given.count("noop_max", 0)?.map_or(usual.noop_max, |count| count as u32),
        frame_skip: given.count("frame_skip", 1)?.map_or(usual.frame_skip, |count| count as u32),
        terminal_on_life_loss: given.flag("terminal_on_life_loss")?.unwrap_or(true),
        action_repeat_probability: given.take("action_repeat_probability", chance)?.unwrap_or(0.0),
    })
}

fn vector_stack(given: &mut Arguments) -> Result<Wrapper> {
    let axis = given.take("channels_order", |order| match order.as_str()? {
        "first" => Some(StackAxis::First),
        "last" => Some(StackAxis::Last),
        _ => None,
    })?;
    let numbers = |list: &Value| list.as_array()?.iter().map(Value::as_f64).collect::<Option<_>>();
    let fill = given.take("fill", |fill| match fill.as_object() {
        Some(parts) => {
            parts.iter().map(|(key, all)| Some((Some(key.clone()), numbers(all)?))).collect()
        }
        None => Some(vec![(None, numbers(fill)?)]),
    })?;
    Ok(Wrapper::Stack(Stacking {
        count: given.count("n_stack", 1)?.context("it has no n_stack")? as usize,
        axis: axis.unwrap_or(StackAxis::Channels),
        padding: Padding::Values(fill.unwrap_or_default()),
    }))
}

fn gymnasium_stack(given: &mut Arguments) -> Result<Wrapper> {
    let count = given.count("stack_size", 1)?.or(given.count("num_stack", 1)?);
    let padding = given.take("padding_type", |padding| match padding.as_str()? {
        "reset" => Some(Padding::FirstFrame),
        "zero" => Some(Padding::Values(Vec::new())),
        _ => None,
    })?;
    Ok(Wrapper::Stack(Stacking {
        count: count.context("it has no stack_size")? as usize,
        axis: StackAxis::New,
        padding: padding.unwrap_or(Padding::FirstFrame),
    }))
}

/// Those that have not been read yet.
struct Arguments(Map<String, Value>);

impl Arguments {
    fn take<T>(&mut self, key: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Option<T>> {
        let Some(value) = self.0.remove(key).filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        read(&value).map(Some).with_context(|| {
            format!("'{key}' is {value}, which is no valid plain value, and is never evaluated")
        })
    }

    fn count(&mut self, key: &str, least: u64) -> Result<Option<u64>> {
        self.take(key, |value| value.as_u64().filter(|count| (least..=MAX_COUNT).contains(count)))
    }

    fn side(&mut self, key: &str) -> Result<usize> {
        Ok(self.count(key, 1)?.unwrap_or(84) as usize)
    }

    fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.take(key, Value::as_bool)
    }
}
