//! Pairs the inputs that are recurrent state with the outputs that feed them.

use super::names::{self, ActionRank};
use super::traces::Traces;
use super::{InputRole, OutputRole, Signature, Topic};
use crate::{Dim, Port};

pub(super) fn can_feed(output: &Port, input: &Port) -> bool {
    let agree = |(a, b): (&Dim, &Dim)| a.fixed().zip(b.fixed()).is_none_or(|(a, b)| a == b);
    let shapes_agree = match (&output.shape, &input.shape) {
        (Some(a), Some(b)) if a.len() == b.len() => a.iter().zip(b).all(agree),
        (Some(a), Some(b)) => {
            let not_one = |dim: &&Dim| **dim != Dim::Fixed(1);
            a.iter().filter(not_one).eq(b.iter().filter(not_one))
        }
        _ => true,
    };
    output.data_type == input.data_type && shapes_agree
}

impl Signature {
    pub(super) fn pair(&mut self, input: usize, output: usize) {
        let output = &mut self.outputs[output];
        self.inputs[input].role = InputRole::State { output: output.port.name.clone() };
        if output.role == OutputRole::Other {
            output.role = OutputRole::State;
        }
    }

    /// The two ends of a recurrent layer are state, whatever they are called.
    pub(super) fn pair_by_structure(
        &mut self,
        traces: &Traces<'_>,
        is_observed: &dyn Fn(&str) -> bool,
    ) {
        self.pair_where(is_observed, |input, output| {
            traces.recurrent.get(input).is_some_and(|ends| ends.contains(&output))
        });
    }

    pub(super) fn pair_by_name_and_shape(
        &mut self,
        traces: &Traces<'_>,
        is_observed: &dyn Fn(&str) -> bool,
    ) {
        // A joint's position is measured, even where a target of the same name comes out.
        let may_feed =
            |output: &str| traces.is_own_export || names::action_rank(output) != ActionRank::Drive;
        for are_named_alike in [names::are_in_and_out, names::are_state_pair] {
            self.pair_where(is_observed, |input, output| {
                are_named_alike(input, output) && may_feed(output)
            });
        }
        let by_shape = self.pair_where(is_observed, |input, output| {
            (names::may_be_state(input) || traces.recurrent.contains_key(input))
                && may_feed(output)
                && !names::is_side_result(output)
                && !traces.constant_outputs.contains(output)
        });
        for (input, output) in by_shape {
            self.doubts.push(Topic::State.with(format!(
                "input '{input}' is taken to be state, fed from output '{output}', going by their \
                 shapes; if that is wrong, name the state or the observation"
            )));
        }
    }

    /// Pairs each free input with a free output where the two match only each other, always
    /// leaving an observation. Returns the pairs' names.
    fn pair_where(
        &mut self,
        is_observed: &dyn Fn(&str) -> bool,
        suits: impl Fn(&str, &str) -> bool,
    ) -> Vec<(String, String)> {
        let mut matches = Vec::new();
        let (mut of_input, mut of_output) =
            (vec![0; self.inputs.len()], vec![0; self.outputs.len()]);
        let free = self.outputs.iter().enumerate().filter(|(_, own)| own.role == OutputRole::Other);
        for (o, output) in free {
            let (from, is_action) = (&output.port, names::is_action(&output.port.name));
            for (i, input) in self.observations().filter(|(_, own)| !is_observed(&own.port.name)) {
                // `prev_actions` is part of the observation, and may be scaled or clipped.
                let to = &input.port;
                let is_free = !is_action || names::are_in_and_out(&to.name, &from.name);
                if is_free && can_feed(from, to) && suits(&to.name, &from.name) {
                    matches.push((i, o));
                    of_input[i] += 1;
                    of_output[o] += 1;
                }
            }
        }
        matches.sort_unstable();
        let mut pairs = Vec::new();
        for &(i, o) in &matches {
            if (of_input[i], of_output[o]) == (1, 1) && self.observations().count() > 1 {
                self.pair(i, o);
                pairs.push((self.inputs[i].port.name.clone(), self.outputs[o].port.name.clone()));
            }
        }
        pairs
    }

    pub(super) fn doubt_unpaired_state(&mut self, traces: &Traces<'_>) {
        let mut loose: Vec<&Port> = self.loose_outputs(traces).collect();
        loose.retain(|port| !names::is_action(&port.name) && !names::is_side_result(&port.name));
        // `action_in` may take the last `action_out`. A joint's position would be measured.
        let mut heads = self.heads.clone();
        heads.retain(|head| !names::is_drive(head));
        let looks_like_state = |input: &Port| {
            names::is_surely_state(&input.name)
                || traces.recurrent.contains_key(input.name.as_str())
                || loose.iter().any(|output| can_feed(output, input))
                || heads.iter().any(|head| names::are_in_and_out(&input.name, head))
        };
        let observed: Vec<&Port> = self.observations().map(|(_, input)| &input.port).collect();
        let suspects: Vec<&str> = observed
            .iter()
            .filter(|port| looks_like_state(port) && !traces.observed.contains(&*port.name))
            .map(|port| &*port.name)
            .collect();
        if observed.len() > 1 && !suspects.is_empty() {
            self.doubts.push(Topic::State.with(format!(
                "'{}' may be recurrent state, but is not carried between steps, since no output is \
                 sure to feed it; if it is state, name its output",
                suspects.join("' or '")
            )));
        }
    }
}
