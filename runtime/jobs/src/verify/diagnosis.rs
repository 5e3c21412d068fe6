//! Why a golden file's actions are not the model's, as a replay of the file tells it.

use anyhow::Result;
use rldb_policy::internal::{ModelFile, ObservationFile};
use rldb_record::{Replay, Verification, WarningCode, fill};
use rldb_replay::{ACTIONS, Portion};

use super::Settings;
use crate::Runner;
use crate::replay::lanes::Portions;
use crate::replay::log::input_key;
use crate::replay::logged::Logged;

/// A file with more values gets no diagnosis here, since that holds them all several times over.
const MAX_DIAGNOSED_VALUES: usize = 1 << 23;

/// A golden file, as a log of one portion.
struct Whole {
    portion: Portion,
    is_read: bool,
}

impl Portions for Whole {
    fn rewind(&mut self) {
        self.is_read = false;
    }

    fn next(&mut self, _: &Runner) -> Result<Option<Portion>> {
        Ok((!std::mem::replace(&mut self.is_read, true)).then(|| self.portion.clone()))
    }
}

fn whole(file: &ObservationFile, key: &str, runner: &Runner) -> Option<Whole> {
    let (inputs, actions) = (file.whole_rows(runner).ok()?, file.arrays.get(key).ok()??);
    let rows = inputs[0].1.shape()[0];
    let size = actions.len() + inputs.iter().map(|(_, all)| all.len()).sum::<usize>();
    (size <= MAX_DIAGNOSED_VALUES && actions.shape().first() == Some(&rows)).then_some(())?;
    let mut arrays = vec![(ACTIONS.to_owned(), actions.to_f64())];
    for (input, all) in inputs {
        arrays.push((input_key(runner, input), all.to_f64()));
    }
    let portion = Portion { first_row: 0, rows, starts: file.starts(rows).ok()?, arrays };
    Some(Whole { portion, is_read: false })
}

/// Says why the actions differ from those under `key`, if they do and a replay can tell. What a
/// replay finds to be no fault passes here too, unless the user has set the tolerance, or the
/// rounding is so coarse that it could hide one.
pub fn diagnose(
    file: &ObservationFile,
    key: &str,
    runner: &mut Runner,
    model: &ModelFile,
    settings: &Settings,
    verification: &mut Verification,
) -> Option<()> {
    let check = verification.checks.iter_mut().find(|it| it.output == key && it.mismatches > 0)?;
    let mut whole = whole(file, key, runner)?;
    let (path, width) = (file.path.display().to_string(), check.values / whole.portion.rows);
    let logged =
        Logged { path: &path, key: ACTIONS, width, names: Vec::new(), task: None, rebuilder: None };
    let mut replay = fill!(Replay { passed: true });
    let doubts = logged.judge(&mut whole, runner, model, settings.tolerance, &mut replay).ok()?;
    let is_weak = doubts.iter().any(|doubt| doubt.code == WarningCode::WeakEvidence);
    if replay.passed && (replay.settled_row.is_some() || !replay.rounding.is_empty()) {
        let is_excused = !is_weak && settings.tolerance.of_row > 0.0;
        if is_excused {
            (check.passed, check.mismatches, check.detail) = (true, 0, None);
        }
        let by = if is_excused { "" } else { "by a replay's wider allowance, " };
        let summary = &replay.summary;
        runner.warnings.push(WarningCode::WeakEvidence.with(format!(
            "{path} is not exact; {by}{}{}",
            summary[..1].to_lowercase(),
            summary[1..].trim_end_matches('.')
        )));
    }
    (verification.diagnosis, verification.findings) = (replay.diagnosis, replay.findings);
    Some(())
}
