//! Which explanation to believe, of those that fit.

use anyhow::Result;

use super::explanation::{Explanation, State, Variant};
use super::settling::{self, Doubt};
use super::trial::{Scope, Trial};
use super::{GLANCE_ROWS, MAX_BLUR, Pass, Replays, Subject, fit, words};

/// Of the explanations that fit a sample, so many are tried on the whole log.
const MAX_TRIED: usize = 12;
/// A shift excuses the rows at the edges, so it must put this many others right. One wrong row at
/// the start of a robot that stands still is no delay.
const MIN_MENDED: usize = 3;
/// Discrete actions agree by chance in a few rows.
const MIN_DISCRETE_ROWS: usize = 20;
/// A limit at which fewer values lie may be a single wrong value.
const MIN_CLIPPED: usize = 3;
/// A longer shift that fits as well as another fault is a gait's half period, and no rival to it.
const MAX_RIVAL_SHIFT: usize = 3;
/// After this many rows, any unknown state is taken to have stopped showing in the actions.
const SETTLING_ROWS: usize = 2000;
/// For so many rows, a policy that is fed its own last action stays close to the robot's.
const UNDRIFTED_ROWS: usize = 16;

pub enum Finding {
    Explained(Box<Trial>),
    /// It differs only as an unknown state would make it, and ends before that has settled.
    TooShort(Box<Trial>),
    Ambiguous(Vec<Trial>),
    /// Something may explain the rows from the first mismatch to the last, but not the others.
    Unexplained {
        in_part: Option<Box<Trial>>,
    },
}

pub struct Search<'a> {
    replays: &'a mut dyn Replays,
    subject: &'a Subject,
    usual: &'a Pass,
    /// The usual pass again, with the rows excused that an unknown start accounts for.
    pub unsettled: Option<Trial>,
}

impl<'a> Search<'a> {
    pub fn new(replays: &'a mut dyn Replays, subject: &'a Subject, usual: &'a Pass) -> Search<'a> {
        Search { replays, subject, usual, unsettled: None }
    }

    /// Tries each way to run the policy, the usual one first. For each, it looks for an explanation
    /// of all rows, and then of all but those that an unknown start would disturb.
    pub fn run(&mut self) -> Result<Finding> {
        let (usual, mut too_short) = (self.usual, None);
        for variant in self.variants() {
            let is_usual = variant == usual.trial.explanation.variant;
            if variant.feeds_own_action {
                self.choose_guide(variant)?;
            }
            if !is_usual && !self.is_promising(variant)? {
                continue;
            }
            let whole = || Pass::run(self.replays, variant, usize::MAX, self.subject);
            let other = (!is_usual).then(whole).transpose()?;
            let pass = other.as_ref().unwrap_or(usual);
            if let Some(finding) = self.explain(pass, Scope::all())? {
                let is_doubtful = is_usual && self.may_be_a_lasting_state(&finding)?;
                return Ok(if is_doubtful {
                    Finding::Unexplained { in_part: None }
                } else {
                    finding
                });
            }
            if !self.may_be_unsettled(pass) {
                continue;
            }
            let doubt = Doubt::measure(self.replays, variant, self.subject)?;
            let scope = Scope { doubt, ..Scope::all() };
            let plain = Explanation::plain(variant, self.subject.names.len());
            let plain = self.try_all(vec![plain], &scope)?.remove(0);
            let has_faded = settling::has_faded(&plain, self.subject);
            match (has_faded && plain.fits(), settling::has_settled(&plain)) {
                (true, true) => return Ok(Finding::Explained(plain.into())),
                (true, false) => too_short = too_short.or(Some(plain)),
                _ => {
                    // A fault further on should not be blamed on the first rows too.
                    let is_later =
                        plain.settled_row().is_some_and(|row| row < plain.mismatched.first);
                    if is_usual && has_faded && is_later {
                        self.unsettled = Some(plain);
                    }
                }
            }
            if let Some(finding) = self.explain(pass, scope)? {
                return Ok(finding);
            }
        }
        match too_short {
            Some(trial) => Ok(Finding::TooShort(trial.into())),
            None => Ok(Finding::Unexplained { in_part: self.explain_in_part()? }),
        }
    }

    /// The ways to run this policy that could give different actions on this log.
    fn variants(&self) -> Vec<Variant> {
        let (usual, mut variants) = (&self.usual.trial, Vec::new());
        for state in [State::Carried, State::NeverCarried, State::NeverReset] {
            let can_differ = match state {
                State::Carried => true,
                State::NeverCarried => self.subject.is_recurrent,
                State::NeverReset => self.subject.is_recurrent && usual.episodes > 1,
            };
            for feeds_own_action in [false, true] {
                if can_differ && (self.subject.is_rebuilt || !feeds_own_action) {
                    variants.push(Variant { state, feeds_own_action, ..usual.explanation.variant });
                }
            }
        }
        variants
    }

    /// Whether anything explains the variant's rows soon after the first mismatch, once any state
    /// has had time to settle. In a short log it is as quick to try them all.
    fn is_promising(&mut self, variant: Variant) -> Result<bool> {
        let start = self.usual.trial.mismatched.first + SETTLING_ROWS;
        let scope = Scope { rows: start..start + GLANCE_ROWS, ..Scope::all() };
        if self.usual.trial.rows < 2 * scope.rows.end {
            return Ok(true);
        }
        let mut glanced = Vec::new();
        self.replays.run(variant, scope.rows.end, &mut |row| {
            glanced.extend((row.number >= start).then_some(row));
        })?;
        let rows = Vec::from_iter(&glanced);
        Ok(!fit::explanations(&rows, &self.usual.trial, &scope, variant, self.subject).is_empty())
    }

    /// Beside sensors that no longer answer to it, a policy that is fed its own last action may
    /// drift from the robot's. So whatever explains some early rows recovers that from the log.
    fn choose_guide(&mut self, variant: Variant) -> Result<()> {
        let (mut glanced, scope) = (Vec::new(), Scope::all());
        self.replays.guide(None);
        self.replays.run(variant, GLANCE_ROWS, &mut |row| glanced.push(row))?;
        let rows = Vec::from_iter(&glanced);
        // The later half is for a log that begins in the middle of a run.
        for rows in [&rows[rows.len() / 2..], &rows[..rows.len().min(UNDRIFTED_ROWS)]] {
            let fitted = fit::explanations(rows, &self.usual.trial, &scope, variant, self.subject);
            if let Some(explanation) = fitted.into_iter().next() {
                self.replays.guide(Some(explanation));
                break;
            }
        }
        Ok(())
    }

    /// An unknown state that never fades, as an integrator's, looks just like an offset.
    fn may_be_a_lasting_state(&mut self, finding: &Finding) -> Result<bool> {
        let Finding::Explained(trial) = finding else { return Ok(false) };
        let Explanation { variant, mappings, .. } = &trial.explanation;
        let is_offset = trial.explanation.has_lines() && mappings.iter().all(|it| it.scale == 1.0);
        Ok(is_offset
            && self.subject.is_recurrent
            && !self.subject.starts_episode
            && Doubt::measure(self.replays, *variant, self.subject)?.lasts())
    }

    /// Whether the mismatch could come of a state or a history that the log's first row lacks.
    fn may_be_unsettled(&self, pass: &Pass) -> bool {
        let Subject { is_recurrent, is_rebuilt, starts_episode, .. } = *self.subject;
        let has_state = is_recurrent && pass.trial.explanation.variant.state != State::NeverCarried;
        // Where rounding hides an unknown start in each row, it may still show on the whole.
        let is_early = pass.trial.mismatched.first <= self.subject.warm_up_rows + MAX_RIVAL_SHIFT;
        (has_state || (is_rebuilt && !starts_episode)) && (is_early || self.subject.is_discrete)
    }

    /// The explanations are all of one variant, so that one pass tries them all.
    fn try_all(&mut self, explanations: Vec<Explanation>, scope: &Scope) -> Result<Vec<Trial>> {
        let mut trials = Vec::new();
        for explanation in explanations.into_iter().take(MAX_TRIED) {
            trials.push(Trial::new(explanation, scope.clone()));
        }
        if let Some(variant) = trials.first().map(|trial| trial.explanation.variant) {
            let mut take = |row| trials.iter_mut().for_each(|trial| trial.add(&row));
            self.replays.run(variant, usize::MAX, &mut take)?;
        }
        Ok(trials)
    }

    /// Of the explanations that fit every row in scope, it takes the one with the fewest faults and
    /// then the smallest shift. If several are as simple, the finding is ambiguous.
    fn explain(&mut self, pass: &Pass, scope: Scope) -> Result<Option<Finding>> {
        let (rows, variant) = (pass.sample.rows(), pass.trial.explanation.variant);
        let fitted = fit::explanations(&rows, &pass.trial, &scope, variant, self.subject);
        let mut trials = self.try_all(fitted, &scope)?;
        trials.retain(|trial| self.is_convincing(trial));
        let count = |trial: &Trial| words::faults(trial, self.subject).len();
        let shift = |trial: &Trial| trial.explanation.shift.unsigned_abs();
        let Some(best) = trials.iter().map(|trial| (count(trial), shift(trial))).min() else {
            return Ok(None);
        };
        // A gait repeats, so a shift fits again a whole period further on.
        let furthest = if best.1 == 0 && best.0 > 0 { MAX_RIVAL_SHIFT } else { best.1 };
        trials.retain(|trial| count(trial) == best.0 && shift(trial) <= furthest);
        Ok(Some(match trials.len() {
            1 => Finding::Explained(trials.remove(0).into()),
            _ => Finding::Ambiguous(trials),
        }))
    }

    /// Whether the explanation fits, and on enough evidence that it does not do so by chance.
    fn is_convincing(&self, trial: &Trial) -> bool {
        let least = if self.subject.is_discrete { MIN_DISCRETE_ROWS } else { 1 };
        let in_scope = trial.scope.rows.end.min(trial.rows) - trial.scope.rows.start;
        let shows_shift = trial.mended >= MIN_MENDED && 2 * trial.judged >= in_scope;
        // A policy that drifts on its own last action magnifies any rounding, until anything fits.
        let has_drifted = trial.explanation.variant.feeds_own_action && trial.blur() > MAX_BLUR;
        // A clip in rows that are in doubt is never named as a fault, so it must not earn a pass.
        let hides_clip = trial.needs_clip && words::faults(trial, self.subject).is_empty();
        trial.fits()
            && !has_drifted
            && !hides_clip
            && trial.judged >= least + trial.not_finite.count
            && (trial.explanation.shift == 0 || shows_shift)
            && settling::has_faded(trial, self.subject)
            && settling::has_settled(trial)
            && self.shows_any_clip(trial)
    }

    /// Whether at least one of the limits that values were cut off at is believable, if any were.
    fn shows_any_clip(&self, trial: &Trial) -> bool {
        let mut is_clipped = false;
        for (at, joint) in trial.joints.iter().enumerate() {
            let [low, high] = joint.extent.unwrap_or_default();
            for (end, limit) in words::clip_of(trial, at, self.subject).into_iter().enumerate() {
                let Some(limit) = limit else { continue };
                let is_round = limit != 0.0 && (2.0 * limit).fract() == 0.0;
                let is_often =
                    (MIN_CLIPPED..trial.judged).contains(&joint.clipped[end]) && low < high;
                if is_round || is_often {
                    return true;
                }
                is_clipped = true;
            }
        }
        !is_clipped
    }

    /// An explanation of only the rows from the first mismatch to the last.
    fn explain_in_part(&mut self) -> Result<Option<Box<Trial>>> {
        let plain = self.unsettled.as_ref().unwrap_or(&self.usual.trial);
        let rows = plain.mismatched.first..plain.mismatched.last + 1;
        if plain.mismatched.count < MIN_MENDED || rows.len() == plain.rows {
            return Ok(None);
        }
        Ok(match self.explain(self.usual, Scope { rows, ..Scope::all() })? {
            Some(Finding::Explained(trial)) => Some(trial),
            _ => None,
        })
    }
}
