//! Environments that run in real Gymnasium, all in one Python process.
//!
//! An `advance` is one round trip. `rldb_gym/environments.py` gives the layout of its messages.

mod json_text;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rldb_env::{Atari, Environments, Order, Part, Slot, Spec};
use serde::{Deserialize, Serialize};

use crate::{Service, Session};

const GYMNASIUM: Service =
    Service { module: "environments", package: Some("gymnasium"), subject: "the environment" };

const TERMINATED: u8 = 1;
const TRUNCATED: u8 = 2;
const RESTARTED: u8 = 4;
const REPORTS_SUCCESS: u8 = 8;
const SUCCEEDED: u8 = 16;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Request {
    pub id: Option<String>,
    /// Python code that sets `env`. It takes the place of `id` and `kwargs`.
    pub header: Option<String>,
    #[serde(with = "json_text")]
    pub kwargs: serde_json::Map<String, serde_json::Value>,
    /// Imported first, so that they register their environments.
    pub packages: Vec<String>,
    pub atari: Option<Atari>,
    pub wants_masks: bool,
    pub render: Render,
    pub python: Option<PathBuf>,
    /// The limit on making the environments, and on each `advance`. Zero is no limit.
    pub timeout_s: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Render {
    #[default]
    None,
    /// The environment's own window, at the pace of real time.
    Window,
    /// A picture after each step, for `Slot::video`.
    Frames,
}

pub struct Gymnasium {
    session: Session,
    spec: Spec,
    count: usize,
    message: Vec<u8>,
}

impl Gymnasium {
    pub fn open(request: &Request, count: usize) -> Result<Gymnasium> {
        ensure!(count > 0, "at least one environment is needed");
        let mut message = (count as u64).to_le_bytes().to_vec();
        message.extend(serde_json::to_vec(request).context("Python needs paths in UTF-8")?);
        let mut session = Session::start(&GYMNASIUM, request.python.as_deref(), request.timeout_s)?;
        let spec = Spec::parse(session.call(&message)?)?;
        Ok(Gymnasium { session, spec, count, message })
    }

    fn write_orders(&mut self, slots: &[Slot]) -> Result<()> {
        let (message, action_len) = (&mut self.message, self.spec.action.element_count());
        message.clear();
        for slot in slots {
            if slot.order != Order::Step {
                message.resize(message.len() + 8 * action_len, 0);
                continue;
            }
            ensure!(
                slot.action.len() == action_len,
                "{} takes an action of {action_len} values, not {}",
                self.spec.id,
                slot.action.len()
            );
            slot.action.iter().for_each(|value| message.extend_from_slice(&value.to_le_bytes()));
        }
        message.extend(slots.iter().map(|slot| match slot.order {
            Order::Rest => 0,
            Order::Step if slot.is_last_step => 3,
            Order::Step => 1,
            Order::Reset { .. } => 2,
        }));
        for slot in slots {
            if let Order::Reset { seed } = slot.order {
                let video = slot.video.as_ref().map(|path| path.as_os_str().as_encoded_bytes());
                let video = video.unwrap_or_default();
                message.extend_from_slice(&seed.to_le_bytes());
                message.extend_from_slice(&(video.len() as u32).to_le_bytes());
                message.extend_from_slice(video);
            }
        }
        Ok(())
    }
}

impl Environments for Gymnasium {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn advance(&mut self, slots: &mut [Slot]) -> Result<()> {
        ensure!(slots.len() == self.count, "{} slots for {} environments", slots.len(), self.count);
        self.write_orders(slots)?;
        let mut answer = self.session.call(&self.message)?;
        for slot in slots.iter_mut().filter(|slot| slot.order != Order::Rest) {
            read_outcome(&mut answer, &self.spec.observation, slot)
                .context("the environment's answer is cut short")?;
        }
        Ok(())
    }
}

fn read_outcome(answer: &mut &[u8], parts: &[Part], slot: &mut Slot) -> Option<()> {
    slot.reward = f64::from_le_bytes(take(answer)?);
    let [flags] = take(answer)?;
    let has = |flag: u8| flags & flag != 0;
    (slot.terminated, slot.truncated) = (has(TERMINATED), has(TRUNCATED));
    slot.restarted = has(RESTARTED);
    slot.success = has(REPORTS_SUCCESS).then_some(has(SUCCEEDED));

    let mask_len = u32::from_le_bytes(take(answer)?) as usize;
    slot.mask.clear();
    slot.mask.extend(answer.split_off(..mask_len)?.iter().map(|&allowed| allowed != 0));

    let values = &mut slot.observation;
    values.clear();
    for part in parts {
        let count = part.element_count();
        match part.dtype.as_str() {
            "uint8" => values.extend(answer.split_off(..count)?.iter().map(|&v| f64::from(v))),
            "float32" => {
                let elements = answer.split_off(..4 * count)?.as_chunks().0;
                values.extend(elements.iter().map(|&bytes| f64::from(f32::from_le_bytes(bytes))));
            }
            _ => {
                let elements = answer.split_off(..8 * count)?.as_chunks().0;
                values.extend(elements.iter().map(|&bytes| f64::from_le_bytes(bytes)));
            }
        }
    }
    Some(())
}

fn take<const N: usize>(answer: &mut &[u8]) -> Option<[u8; N]> {
    answer.split_off(..N)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_outcome_of_a_step_is_cut_short_or_gives_a_whole_observation() {
        let part =
            |dtype: &str, length| Part { key: None, dtype: dtype.into(), shape: vec![length] };
        let layouts = [vec![part("uint8", 36)], vec![part("float32", 2), part("int64", 1)]];
        let seed = [&1.5_f64.to_le_bytes()[..], &[9, 2, 0, 0, 0, 1, 0], &[7; 36]].concat();
        rldb_fuzz::Target::new("Gymnasium bridge: step").bytes(&[seed], |bytes| {
            layouts.iter().all(|parts| {
                let mut slot = Slot::default();
                let is_read = read_outcome(&mut { bytes }, parts, &mut slot).is_some();
                let length: usize = parts.iter().map(Part::element_count).sum();
                assert!(!is_read || slot.observation.len() == length);
                is_read
            })
        });
    }
}
