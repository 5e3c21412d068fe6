//! Finds the outputs that are the action, or says why they cannot be told from the others.
//!
//! The best-named output leads. Each of the others must then be accounted for: as another head of
//! the action, as another form of it, as state, or as a side result such as the critic's value.
//! One that is not makes the model ambiguous, for a verdict on the wrong output, or on one head of
//! two, would pass a broken policy.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};

use super::lineage::Lineage;
use super::names::{self, ActionRank};
use super::state::can_feed;
use super::traces::Traces;
use super::{Output, OutputRole, Problem, Signature, Topic, describe, holds_one_value};
use crate::{Dim, Port};

/// Every model of ML-Agents has this output. Its old ones give the action twice, in two forms.
const ML_AGENTS_MARK: &str = "version_number";
const MOST_RIVALS_SHOWN: usize = 8;

/// An output that might be the action.
struct Candidate<'a> {
    index: usize,
    output: &'a Output,
    name: &'a str,
    rank: ActionRank,
    /// An input of its shape has a matching name, as `x_in` has for `x_out`.
    has_twin: bool,
    /// An input of its shape is named like state.
    fits_state: bool,
    /// It is discrete, and an argmax or the first output, so it is no mere flag such as `saturated`.
    is_choice: bool,
}

impl Candidate<'_> {
    fn is_discrete(&self) -> bool {
        !self.output.port.data_type.is_float()
    }

    fn is_one_float(&self) -> bool {
        !self.is_discrete() && holds_one_value(&self.output.port)
    }

    fn is_state(&self) -> bool {
        self.rank == ActionRank::State && self.has_twin
    }

    fn is_part(&self) -> bool {
        matches!(self.rank, ActionRank::Part | ActionRank::DeterministicPart)
    }
}

impl Signature {
    pub(super) fn guess_action(
        &mut self,
        traces: &Traces<'_>,
        is_observed: &dyn Fn(&str) -> bool,
    ) -> Result<()> {
        let candidates = self.candidates(traces, is_observed);
        let lead = lead(&candidates).context(
            Topic::Action.with("no output depends on an input and is not state; name the action"),
        )?;
        let is_exact = |name: &&&str| names::action_rank(name) == ActionRank::Exact;
        if let Some(constant) = traces.constant_outputs.iter().filter(is_exact).min()
            && lead.rank != ActionRank::Exact
        {
            bail!(Topic::Action.with(format!(
                "its output '{constant}' depends on no input; export it again, or name the action"
            )));
        }
        let heads = heads(lead, &candidates);
        let reading = Reading::new(&heads, traces, &self.outputs);
        let others = candidates.iter().filter(|own| heads.iter().all(|h| h.index != own.index));
        let rivals: Vec<&Candidate<'_>> = others.filter(|own| reading.is_rival(own)).collect();
        let ambiguity = (!rivals.is_empty()).then(|| ambiguity(&heads, &rivals));
        for index in heads.iter().map(|head| head.index).collect::<Vec<_>>() {
            self.add_head(index);
        }
        self.ambiguity = ambiguity;
        Ok(())
    }

    fn candidates(
        &self,
        traces: &Traces<'_>,
        is_observed: &dyn Fn(&str) -> bool,
    ) -> Vec<Candidate<'_>> {
        // The only observation is never state.
        let observations = self.observations().filter(|_| self.observations().count() > 1);
        let unpaired: Vec<(&Port, bool)> = (observations.map(|(_, input)| &input.port))
            .filter(|port| !is_observed(&port.name))
            .map(|port| {
                let name = port.name.as_str();
                (port, names::may_be_state(name) || traces.recurrent.contains_key(name))
            })
            .collect();
        let choices = traces.lineage.as_ref().map(Lineage::choices);
        let mut candidates = Vec::new();
        for (index, output) in self.outputs.iter().enumerate() {
            let name = output.port.name.as_str();
            let rank = match output.is_declared_as_scores {
                true => ActionRank::Unmarked,
                false => names::action_rank(name),
            };
            // A user may feed the action back as state.
            let is_free = output.role == OutputRole::Other || rank == ActionRank::Exact;
            if is_free && !traces.constant_outputs.contains(name) {
                let fed = || unpaired.iter().filter(|(input, _)| can_feed(&output.port, input));
                let has_twin = fed().any(|(input, _)| names::are_state_pair(&input.name, name));
                let fits_state = fed().any(|&(_, is_state)| is_state);
                let is_choice = !output.port.data_type.is_float()
                    && (index == 0 || choices.as_ref().is_none_or(|all| all.contains(name)));
                candidates.push(Candidate {
                    index,
                    output,
                    name,
                    rank,
                    has_twin,
                    fits_state,
                    is_choice,
                });
            }
        }
        // What has been through no layer is the action only by name, or for want of anything else.
        let is_learned = |own: &Candidate<'_>| traces.may_be_learned(own.name);
        if candidates.iter().any(|own| own.rank < ActionRank::Unlikely && is_learned(own)) {
            candidates.retain(|own| is_learned(own) || names::is_action(own.name));
        }
        candidates
    }

    /// A name that says "action" outright is doubted only beside another that does.
    pub(super) fn doubt_action(&mut self, traces: &Traces<'_>) {
        let heads = self.heads.join("' and '");
        let is_ml_agents =
            |head: &String| ["continuous", "discrete"].contains(&names::action_part(head).as_str());
        if self.heads.len() > 1 && !self.heads.iter().all(is_ml_agents) {
            self.doubts.push(Topic::Action.with(format!(
                "outputs '{heads}' are taken to be one action, joined in that order; if that is \
                 wrong, name each of its parts"
            )));
        }
        let is_plain = self.outputs_with(OutputRole::Action).all(|head| {
            let rank = names::action_rank(&head.port.name);
            head.is_declared_as_scores || (rank <= ActionRank::Part && rank != ActionRank::Whole)
        });
        let scores = self.outputs_with(OutputRole::Scores).map(|output| &output.port);
        let others: Vec<&str> =
            (self.loose_outputs(traces).chain(scores).map(|port| port.name.as_str()))
                .filter(|name| !is_plain || names::is_action(name))
                .collect();
        if !others.is_empty() {
            self.doubts.push(Topic::Action.with(format!(
                "output '{heads}' is taken to be the action, rather than '{}'; if that is wrong, \
                 name the action",
                others.join("' or '")
            )));
        }
        let may_drive = |name: &&str| {
            matches!(names::action_rank(name), ActionRank::Drive | ActionRank::Unmarked)
                && !names::is_scores(name)
                && traces.may_be_learned(name)
        };
        let loose = self.loose_outputs(traces).map(|port| port.name.as_str());
        let unjudged: Vec<&str> = loose.filter(may_drive).collect();
        if is_plain && !unjudged.is_empty() {
            self.doubts.push(Topic::Action.with(format!(
                "output '{heads}' is taken to be the whole action, so no verdict covers '{}'; if \
                 the robot acts on more, name each output that it acts on",
                unjudged.join("' or '")
            )));
        }
    }
}

/// Among names that say nothing, a choice comes before the scores that it was made from.
fn lead<'c, 'a>(candidates: &'c [Candidate<'a>]) -> Option<&'c Candidate<'a>> {
    candidates.iter().filter(|own| !own.is_state()).min_by_key(|own| {
        let Output { is_declared_as_scores, is_sampled, .. } = *own.output;
        let order = match own.rank {
            ActionRank::Unmarked => [
                own.has_twin,
                !own.is_choice,
                !is_declared_as_scores,
                !own.output.is_named_as_scores(),
            ],
            _ => [is_sampled; 4],
        };
        (own.rank, order)
    })
}

/// In the graph's order.
fn heads<'c, 'a>(
    lead: &'c Candidate<'a>,
    candidates: &'c [Candidate<'a>],
) -> Vec<&'c Candidate<'a>> {
    let mut parts = HashSet::new();
    let is_head = |own: &&Candidate<'_>| match lead.output.is_declared_as_scores {
        true => own.output.is_declared_as_scores,
        false if lead.is_part() => {
            own.rank == lead.rank && parts.insert(names::action_part(own.name))
        }
        false => own.index == lead.index,
    };
    candidates.iter().filter(is_head).collect()
}

/// Stable Baselines3's guide exports the action, the critic's value and the action's log-probability,
/// and leaves the last two for PyTorch to name.
fn is_sb3_triple(outputs: &[Output], traces: &Traces<'_>) -> bool {
    let [action, value, log_prob] = outputs else { return false };
    let is_unnamed_float =
        |Output { port, .. }: &Output| port.data_type.is_float() && names::is_made_up(&port.name);
    is_unnamed_float(value)
        && is_unnamed_float(log_prob)
        && matches!((value.port.dims(), log_prob.port.dims()), ([_, Dim::Fixed(1)], [_]))
        && traces.lineage.as_ref().is_none_or(|lineage| {
            lineage.computed_from(&[&action.port.name]).contains(&*log_prob.port.name)
        })
}

/// One choice of heads, and what the graph shows of the other outputs beside it.
struct Reading<'c, 'a> {
    heads: &'c [&'c Candidate<'a>],
    /// Both are absent where the graph cannot be seen.
    adding: Option<HashSet<&'a str>>,
    sharing_layers: Option<HashSet<&'a str>>,
    is_own_export: bool,
    is_ml_agents: bool,
    is_sb3_triple: bool,
}

impl<'c, 'a> Reading<'c, 'a> {
    fn new(heads: &'c [&'c Candidate<'a>], traces: &Traces<'a>, outputs: &[Output]) -> Self {
        let names: Vec<&str> = heads.iter().map(|head| head.name).collect();
        // The usual model has one output, and need not be walked again.
        let lineage = traces.lineage.as_ref().filter(|_| outputs.len() > heads.len());
        Reading {
            heads,
            adding: lineage.map(|lineage| lineage.adding_to(&names)),
            sharing_layers: lineage.map(|lineage| lineage.sharing_layers_with(&names)),
            is_own_export: traces.is_own_export,
            is_ml_agents: outputs.iter().any(|output| output.port.name == ML_AGENTS_MARK),
            is_sb3_triple: heads[0].index == 0 && is_sb3_triple(outputs, traces),
        }
    }

    /// Whether it holds something learned that the heads do not.
    fn adds(&self, other: &Candidate<'_>) -> Option<bool> {
        self.adding.as_ref().map(|adding| adding.contains(other.name))
    }

    /// Whether the action is known to have several values.
    fn is_wide(&self) -> bool {
        let last_axis = self.heads[0].output.port.dims().last();
        self.heads.len() > 1 || last_axis.and_then(Dim::fixed).is_some_and(|length| length > 1)
    }

    /// Whether `other` could be the action, or a part of it, as plausibly as the heads.
    fn is_rival(&self, other: &Candidate<'_>) -> bool {
        let lead = self.heads[0];
        if lead.rank >= ActionRank::Unlikely {
            // An encoder gives features beside its state. A critic's value is no action, though, and
            // `last_action_out` may be one.
            return !other.is_state()
                || names::is_side_result(lead.name)
                || names::mentions_action(other.name);
        }
        if self.is_sb3_triple || (other.has_twin && self.is_own_export) {
            return false;
        }
        if other.rank >= ActionRank::Unlikely {
            return self.is_rival_despite_its_name(other);
        }
        match lead.rank {
            ActionRank::Exact if other.rank == lead.rank => self.adds(other) != Some(false),
            // `mu` is also the mean of a latent, from which the action is computed.
            ActionRank::Mean if other.rank == ActionRank::Unmarked && self.may_be_head(other) => {
                true
            }
            ActionRank::Exact | ActionRank::Whole | ActionRank::Mean | ActionRank::Raw => {
                self.is_rival_of_whole(other)
            }
            _ if other.is_part() => self.is_rival_part(other),
            ActionRank::Drive if other.rank == lead.rank => true,
            // The lead could be state, and the other output the action.
            ActionRank::Drive if lead.has_twin && other.rank == ActionRank::Unmarked => true,
            _ => !self.is_accounted_for(other),
        }
    }

    /// Beside a lead whose own name says little, a name that has a second meaning rules nothing out.
    fn is_rival_despite_its_name(&self, other: &Candidate<'_>) -> bool {
        let lead = self.heads[0];
        let is_speed = names::is_v(other.name) && lead.is_one_float();
        let is_prediction = names::is_prediction(other.name) && !self.is_accounted_for(other);
        match lead.rank {
            _ if lead.output.is_declared_as_scores => false,
            ActionRank::Mean => is_prediction && self.may_be_head(other),
            ActionRank::Drive => is_speed || (is_prediction && names::is_drive(other.name)),
            ActionRank::Unmarked => {
                is_speed
                    || is_prediction
                    || (names::is_measurement(lead.name) && names::may_be_robot_state(other.name))
            }
            _ => false,
        }
    }

    /// Someone named it, and it has several values from a layer of its own that feed no input.
    fn may_be_head(&self, other: &Candidate<'_>) -> bool {
        let may_be_state = other.has_twin || other.fits_state;
        !(may_be_state || names::is_made_up(other.name) || holds_one_value(&other.output.port))
            && self.adds(other) != Some(false)
    }

    /// The lead is named as the whole action, so only a name can suggest that there is more to it.
    fn is_rival_of_whole(&self, other: &Candidate<'_>) -> bool {
        let lead = self.heads[0];
        if other.rank == lead.rank {
            return other.output.is_sampled == lead.output.is_sampled;
        }
        let is_beside_floats = other.output.is_declared_as_scores && !lead.is_discrete();
        let is_named_as_head = other.is_part() || names::is_drive(other.name) || is_beside_floats;
        is_named_as_head && !self.is_ml_agents && self.adds(other).unwrap_or(other.is_part())
    }

    /// A part that is not among the heads is another form of one, or has a lower rank than they.
    fn is_rival_part(&self, other: &Candidate<'_>) -> bool {
        let part = names::action_part(other.name);
        let same = self.heads.iter().find(|head| names::action_part(head.name) == part);
        same.is_none_or(|head| head.rank == other.rank)
    }

    fn is_accounted_for(&self, other: &Candidate<'_>) -> bool {
        let lead = self.heads[0];
        let is_named = lead.rank < ActionRank::Unmarked;
        let is_discrete = self.heads.iter().any(|head| head.is_discrete());
        let is_scores = other.output.is_named_as_scores();
        // A value or a log-probability is one number, which tells it only from an action that is not.
        let is_one_number = other.is_one_float() && (is_discrete || self.is_wide());
        let is_other_form = self.adds(other) == Some(false)
            && (is_named
                || lead.is_choice
                || is_one_number
                || (is_scores && lead.output.is_named_as_scores()));
        let is_critic = is_one_number
            && names::is_made_up(other.name)
            && self.sharing_layers.as_ref().is_some_and(|sharing| !sharing.contains(other.name));
        let is_state = other.rank == ActionRank::Unmarked
            && ((other.has_twin && lead.is_part()) || (other.fits_state && !lead.fits_state));
        is_other_form || is_critic || is_state || (is_scores && is_discrete)
    }
}

fn ambiguity(heads: &[&Candidate<'_>], rivals: &[&Candidate<'_>]) -> Problem {
    let mut all = [heads, rivals].concat();
    all.sort_unstable_by_key(|own| own.index);
    let shown = all.iter().take(MOST_RIVALS_SHOWN).map(|own| describe(&own.output.port));
    let more = if all.len() > MOST_RIVALS_SHOWN { " or others" } else { "" };
    let (topic, or_state) = match all.iter().any(|own| own.has_twin || own.fits_state) {
        true => (Topic::ActionOrState, ", or name the state"),
        false => (Topic::Action, ""),
    };
    topic.with(format!(
        "its action could be {}{more}; name it, once for each output if it has several \
         parts{or_state}",
        shown.collect::<Vec<_>>().join(" or ")
    ))
}
