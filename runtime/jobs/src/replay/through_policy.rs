//! Which term a controller gets wrong, where the log has only its sensors and its actions.

use anyhow::Result;
use rldb_policy::internal::ModelFile;
use rldb_record::{Diagnosis, DiagnosisCode, Replay, fill};
use rldb_replay::Rebuilder;
use rldb_replay::terms::{self, Suspect};

use super::passes::{LastAction, Passes};
use super::{Log, Robot, Settings, actions};
use crate::Runner;

impl Robot {
    /// Puts a mistake in the observation in the place of an unknown fault, if the policy then gives
    /// every logged action, and does so with no mistake of another kind.
    pub(super) fn through_policy(
        &self,
        rebuilder: &Rebuilder,
        settings: &Settings,
        model: &ModelFile,
        runner: &mut Runner,
        log: &mut Log,
        replay: &mut Replay,
    ) -> Result<()> {
        let Some(unknown) = &mut replay.diagnosis else { return Ok(()) };
        rldb_console::progress::step("trying mistakes in the observation");
        let first_row = unknown.first_row.unwrap_or(0) as usize;
        let passes = Passes { model, runner, log, rebuilder, last_action: LastAction::Logged };
        let mut suspects = Vec::new();
        passes.scan(None, &mut |scan, policy| {
            suspects = policy.map_or(Ok(Vec::new()), |it| terms::suspects(scan, it, first_row))?;
            Ok(())
        })?;
        let mut fitting: Vec<Diagnosis> = Vec::new();
        for Suspect { mut fault, rebuilder, moves_actions } in suspects {
            if fitting.iter().any(|known| (&known.term, &known.how) == (&fault.term, &fault.how)) {
                continue;
            }
            let robot = Robot { rebuilder: Some(rebuilder), ..self.clone() };
            let (mut trial, warnings) = (fill!(Replay { passed: true }), runner.warnings.len());
            actions::examine(settings, model, runner, log, Some(&robot), &mut trial)?;
            runner.warnings.truncate(warnings);
            match trial.diagnosis {
                None => fitting.push(fault),
                Some(order)
                    if moves_actions
                        && order.code == DiagnosisCode::Order
                        && trial.findings.is_empty() =>
                {
                    fault.summary += " It drives the joints in that order too.";
                    fitting.push(fault);
                }
                Some(_) => {}
            }
        }
        match &mut fitting[..] {
            [] => {
                unknown.summary += " No known mistake in one term accounts for that; log the observations too, to see which differs."
            }
            [only] => {
                (only.first_row, only.last_row) = (unknown.first_row, unknown.last_row);
                std::mem::swap(only, unknown);
            }
            rivals => {
                unknown.summary += " The log varies too little to tell between these, each of which accounts for that:";
                rivals.iter().for_each(|rival| unknown.summary += &format!(" {}", rival.summary));
                if rivals.iter().all(|rival| rival.term == rivals[0].term) {
                    (unknown.code, unknown.how) = (DiagnosisCode::Term, Some("unknown".to_owned()));
                    unknown.term = rivals[0].term.take();
                }
            }
        }
        Ok(())
    }
}
