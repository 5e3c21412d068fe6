//! One form of the model on one backend, and the account of how it fared.

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use rldb_measure::judge::{grounds, short};
use rldb_record::{Backend, Candidate, System, Verdict, fill};

use super::Goal;
use super::referee::Judgement;
use crate::compare::Contender;
use crate::model_file::ModelFile;

/// A narrower form must be this much faster to be worth its rounding.
const WORTHWHILE_SPEEDUP: f64 = 1.1;

pub struct Form {
    pub mode: &'static str,
    pub bytes: Vec<u8>,
    pub model: Rc<ModelFile>,
    pub kept: Vec<String>,
}

impl Form {
    pub fn new(
        source: &ModelFile,
        mode: &'static str,
        bytes: Vec<u8>,
        kept: Vec<String>,
    ) -> Result<Form> {
        let model = source.rewritten(Path::new(&format!("{mode}.onnx")), bytes.clone())?;
        Ok(Form { mode, bytes, model: model.into(), kept })
    }

    pub fn is_whole(&self) -> bool {
        self.mode == "fp32"
    }
}

pub struct Entry {
    pub form: Rc<Form>,
    pub backend: Option<Backend>,
    /// Until it is out, or has had its final verdict.
    pub contender: Option<Contender>,
    /// What `--goal energy` ranks it by.
    energy_mj: f64,
    pub result: Candidate,
}

/// What the others are told of the winner.
pub struct Standing {
    p50_ms: f64,
    energy_mj: f64,
    size: usize,
}

impl Entry {
    pub fn new(form: &Rc<Form>, backend: Option<Backend>, stage: &str) -> Entry {
        let result = fill!(Candidate {
            mode: form.mode.to_owned(),
            kept_layers: form.kept.clone(),
            size_bytes: Some(form.bytes.len() as u64).filter(|&size| size > 0),
            stage: stage.to_owned(),
        });
        Entry { form: Rc::clone(form), backend, contender: None, energy_mj: f64::INFINITY, result }
    }

    pub fn is_standing(&self) -> bool {
        self.contender.is_some()
    }

    pub fn lose(&mut self, reason: String) {
        (self.contender, self.result.reason) = (None, reason);
    }

    pub fn note(&mut self, judgement: &Judgement, keeps_returns: bool) {
        let Judgement { verdict, reward, actions, .. } = judgement;
        let result = &mut self.result;
        (result.verdict, result.reward) = (Some(*verdict), reward.clone());
        result.basis = Some(if judgement.is_by_reward { "reward" } else { "actions" }.to_owned());
        (result.action_mse, result.action_agreement) =
            (actions.action_mse, actions.action_agreement);
        result.reason = match judgement.is_reference {
            true => "it is the reference itself".to_owned(),
            false => grounds(*verdict, reward.as_ref(), actions),
        };
        if let Some(reward) = result.reward.as_mut().filter(|_| !keeps_returns) {
            (reward.reference_returns, reward.candidate_returns) = Default::default();
        }
        if *verdict != Verdict::Pass {
            self.lose(self.result.reason.clone());
        }
    }

    pub fn note_energy(&mut self, system: System) {
        self.result.energy_per_action_mj = system.energy_per_action_mj;
        // At a rate, nearly all of the whole is the idle machine's, and the same for any candidate.
        let is_paced =
            self.result.deadline.as_ref().is_some_and(|deadline| deadline.rate_hz.is_some());
        self.energy_mj = match system.energy_per_action_mj {
            Some(_) if is_paced => system.energy_per_action_above_idle_mj.unwrap_or(0.0),
            whole => whole.unwrap_or(f64::INFINITY),
        };
        if let Some(reason) = system.energy.as_ref().and_then(|energy| energy.reason.as_ref()) {
            self.lose(format!("its energy per action is unreliable: {reason}"));
        }
        self.result.energy = system.energy;
    }

    pub fn standing(&self) -> Standing {
        let p50_ms = self.result.latency.as_ref().map_or(f64::INFINITY, |latency| latency.p50_ms);
        Standing { p50_ms, energy_mj: self.energy_mj, size: self.form.bytes.len() }
    }

    pub fn beats(&self, other: &Entry, goal: Goal) -> bool {
        let key = |entry: &Entry| {
            let Standing { p50_ms, energy_mj, size } = entry.standing();
            let handicap = if entry.form.is_whole() { 1.0 } else { WORTHWHILE_SPEEDUP };
            match goal {
                Goal::Latency => (p50_ms * handicap, size as f64),
                Goal::Size => (size as f64, p50_ms),
                Goal::Energy => (energy_mj * handicap, p50_ms * handicap),
            }
        };
        key(self) < key(other)
    }

    pub fn win(&mut self, goal: Goal) {
        let best = ["best in latency", "smallest", "best in energy"][goal as usize];
        let met = if self.result.deadline.is_some() { " and meet the deadline" } else { "" };
        let unchecked = if self.result.reward.is_none() { "; reward was not checked" } else { "" };
        self.result.chosen = true;
        self.result.reason =
            format!("the {best} of those that pass{met}: {}{unchecked}", self.result.reason);
    }

    pub fn lose_to(&mut self, winner: &Standing, goal: Goal) {
        let own = self.standing();
        let slowness = own.p50_ms / winner.p50_ms;
        self.lose(match (goal, own.size.cmp(&winner.size)) {
            (Goal::Size, std::cmp::Ordering::Greater) => {
                format!("larger than the chosen one by {} bytes", own.size - winner.size)
            }
            (Goal::Energy, _) if own.energy_mj < winner.energy_mj => {
                "saves under 10% of FP32's energy, which is not worth its rounding".to_owned()
            }
            (Goal::Energy, _) if winner.energy_mj == 0.0 && own.energy_mj > 0.0 => {
                "it raises the power above idle, and the chosen one does not".to_owned()
            }
            (Goal::Energy, _) if own.energy_mj > winner.energy_mj => {
                format!(
                    "takes {} times the energy of the chosen one",
                    short(own.energy_mj / winner.energy_mj)
                )
            }
            _ if slowness < 1.0 => {
                "under 10% faster than FP32, which is not worth its rounding".to_owned()
            }
            _ => format!("takes {} times as long as the chosen one", short(slowness)),
        });
    }
}
