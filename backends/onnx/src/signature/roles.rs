//! Assigns roles: first the user's, then by the graph's structure, by name and by shape.

use anyhow::{Context, Result, bail, ensure};

use super::names::{self, ActionRank};
use super::traces::Traces;
use super::{Batch, Input, InputRole, Output, OutputRole, Overrides, Signature};
use crate::{Dim, Port, metadata, shape_text};

pub(super) fn infer(
    inputs: &[Port],
    outputs: &[Port],
    traces: &Traces<'_>,
    overrides: &Overrides,
) -> Result<Signature> {
    ensure!(!inputs.is_empty(), "it has no inputs, so it is not a policy");
    let input = |port: &Port| Input {
        port: port.clone(),
        role: if names::is_mask(&port.name) && !traces.observed.contains(&*port.name) {
            InputRole::Mask
        } else {
            InputRole::Observation
        },
        batch_axis: None,
        is_index: traces.indices.contains(port.name.as_str()),
        is_image: traces.images.contains(port.name.as_str()),
    };
    let output = |port: &Port| Output {
        port: port.clone(),
        role: OutputRole::Other,
        is_sampled: traces.sampled.contains(port.name.as_str()),
    };
    let mut signature = Signature {
        inputs: inputs.iter().map(input).collect(),
        outputs: outputs.iter().map(output).collect(),
        main_input: 0,
        batch: Batch::Absent,
        doubts: Vec::new(),
    };

    let named_input = overrides.input_name.as_ref();
    let named_input =
        named_input.map(|name| find(inputs, name, "--input-name", "input")).transpose()?;
    if let Some(index) = named_input {
        signature.inputs[index].role = InputRole::Observation;
    }
    if let Some(name) = &overrides.action_output {
        signature.outputs[find(outputs, name, "--action-output", "output")?].role =
            OutputRole::Action;
    }
    for (input, output) in &overrides.states {
        let input = find(inputs, input, "--state", "input")?;
        let output = find(outputs, output, "--state", "output")?;
        ensure!(
            can_feed(&outputs[output], &inputs[input]),
            "--state cannot feed {} from {}; pair tensors of one type and shape",
            describe(&inputs[input]),
            describe(&outputs[output])
        );
        signature.pair(input, output);
    }
    let kept = |name: &str| {
        traces.observed.contains(name) || overrides.input_name.as_deref() == Some(name)
    };
    signature.pair_where(&kept, |input, output| {
        traces.recurrent.get(input).is_some_and(|ends| ends.contains(&output))
    });
    signature.pair_where(&kept, names::are_in_and_out);
    signature.pair_where(&kept, names::are_state_pair);
    let is_guess = signature.choose_action(traces)?;
    let by_shape = signature.pair_where(&kept, |input, output| {
        let is_state = names::may_be_state(input) || traces.recurrent.contains_key(input);
        is_state && !traces.constant_outputs.contains(output)
    });
    for (input, output) in by_shape {
        signature.doubts.push(format!(
            "input '{input}' is taken to be state, fed from output '{output}', going by their \
             shapes; if that is wrong, pass --state IN=OUT or --input-name"
        ));
    }
    signature.choose_main_input(named_input)?;
    if is_guess {
        signature.doubt_action(traces);
    }
    signature.doubt_unpaired_state(traces);
    signature.find_batch();
    Ok(signature)
}

fn find(ports: &[Port], name: &str, flag: &str, side: &str) -> Result<usize> {
    ports.iter().position(|port| port.name == name).with_context(|| {
        let names: Vec<&str> = ports.iter().map(|port| port.name.as_str()).collect();
        format!("{flag} names '{name}', which is no {side} of it; choose from {}", names.join(", "))
    })
}

fn describe(port: &Port) -> String {
    format!("'{}' ({} {})", port.name, port.data_type, shape_text(port.dims()))
}

fn can_feed(output: &Port, input: &Port) -> bool {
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
    fn pair(&mut self, input: usize, output: usize) {
        let output = &mut self.outputs[output];
        self.inputs[input].role = InputRole::State { output: output.port.name.clone() };
        if output.role == OutputRole::Other {
            output.role = OutputRole::State;
        }
    }

    /// Pairs each free input with a free output where the two match only each other, always
    /// leaving an observation. Returns the pairs' names.
    fn pair_where(
        &mut self,
        is_kept: &dyn Fn(&str) -> bool,
        suits: impl Fn(&str, &str) -> bool,
    ) -> Vec<(String, String)> {
        let mut matches = Vec::new();
        let (mut of_input, mut of_output) =
            (vec![0; self.inputs.len()], vec![0; self.outputs.len()]);
        for (i, input) in self.observations().filter(|(_, input)| !is_kept(&input.port.name)) {
            for (o, output) in self.outputs.iter().enumerate() {
                // `prev_actions` is part of the observation, and may be scaled or clipped.
                let (from, to) = (&output.port, &input.port);
                let is_free = output.role == OutputRole::Other
                    && (names::action_rank(&from.name) > ActionRank::Mentioned
                        || names::are_in_and_out(&to.name, &from.name));
                if is_free && can_feed(from, to) && suits(&to.name, &from.name) {
                    matches.push((i, o));
                    of_input[i] += 1;
                    of_output[o] += 1;
                }
            }
        }
        let mut pairs = Vec::new();
        for &(i, o) in &matches {
            if (of_input[i], of_output[o]) == (1, 1) && self.observations().count() > 1 {
                self.pair(i, o);
                pairs.push((self.inputs[i].port.name.clone(), self.outputs[o].port.name.clone()));
            }
        }
        pairs
    }

    fn observations(&self) -> impl Iterator<Item = (usize, &Input)> {
        self.inputs.iter().enumerate().filter(|(_, input)| input.role == InputRole::Observation)
    }

    /// Returns whether the action had to be guessed.
    fn choose_action(&mut self, traces: &Traces<'_>) -> Result<bool> {
        let is_guess = self.outputs_with(OutputRole::Action).next().is_none();
        if is_guess {
            self.guess_action(traces)?;
        }
        let mut free = self.outputs.iter_mut().filter(|output| output.role == OutputRole::Other);
        if let Some(scores) = free.find(|output| names::is_scores(&output.port.name)) {
            scores.role = OutputRole::Scores;
        }
        Ok(is_guess)
    }

    fn guess_action(&mut self, traces: &Traces<'_>) -> Result<()> {
        let ranked = self.outputs.iter().enumerate().filter_map(|(index, output)| {
            let name = output.port.name.as_str();
            let rank = names::action_rank(name);
            // A user may feed the action back as state.
            let is_free = output.role == OutputRole::Other || rank == ActionRank::Exact;
            (is_free && !traces.constant_outputs.contains(name)).then_some((rank, index))
        });
        let ranked: Vec<(ActionRank, usize)> = ranked.collect();
        let Some(&(best, chosen)) = ranked.iter().min() else {
            bail!("no output depends on an input and is not state; name one with --action-output");
        };
        let comes_in_parts = matches!(best, ActionRank::DeterministicPart | ActionRank::Part);
        for (rank, index) in ranked {
            if index == chosen || (comes_in_parts && rank == best) {
                self.outputs[index].role = OutputRole::Action;
            }
        }
        Ok(())
    }

    /// The outputs that have no role, and are not constant.
    fn loose_outputs<'a>(&'a self, traces: &'a Traces<'_>) -> impl Iterator<Item = &'a Port> {
        let ports = self.outputs_with(OutputRole::Other).map(|output| &output.port);
        ports.filter(|port| !traces.constant_outputs.contains(port.name.as_str()))
    }

    /// A name that says "action" outright is doubted only beside another that does.
    fn doubt_action(&mut self, traces: &Traces<'_>) {
        let Some(chosen) = self.outputs_with(OutputRole::Action).next().map(|o| &o.port.name)
        else {
            return;
        };
        let is_plain = names::action_rank(chosen) <= ActionRank::Part;
        let scores = self.outputs_with(OutputRole::Scores).map(|output| &output.port);
        let rivals: Vec<&str> =
            (self.loose_outputs(traces).chain(scores).map(|port| port.name.as_str()))
                .filter(|name| !is_plain || names::action_rank(name) <= ActionRank::Mentioned)
                .collect();
        if !rivals.is_empty() {
            self.doubts.push(format!(
                "output '{chosen}' is taken to be the action, rather than '{}'; if that is wrong, \
                 pass --action-output",
                rivals.join("' or '")
            ));
        }
    }

    fn choose_main_input(&mut self, named: Option<usize>) -> Result<()> {
        let merit = |&(index, input): &(usize, &Input)| {
            let lengths = input.port.dims().iter().filter_map(Dim::fixed);
            let size = lengths.fold(1, usize::saturating_mul);
            (
                Some(index) == named,
                input.port.name != metadata::NOISE_INPUT,
                names::is_observation(&input.port.name),
                size,
                usize::MAX - index,
            )
        };
        let main = self.observations().max_by_key(merit).map(|(index, _)| index);
        self.main_input = main.context("no input is left to be the observation; check --state")?;
        Ok(())
    }

    fn doubt_unpaired_state(&mut self, traces: &Traces<'_>) {
        let looks_like_state = |input: &Port| {
            let mut outputs = self.loose_outputs(traces);
            names::is_surely_state(&input.name)
                || traces.recurrent.contains_key(input.name.as_str())
                || outputs.any(|output| {
                    names::action_rank(&output.name) > ActionRank::Mentioned
                        && can_feed(output, input)
                })
        };
        let observed: Vec<&Port> = self.observations().map(|(_, input)| &input.port).collect();
        let suspects: Vec<&str> = observed
            .iter()
            .filter(|port| looks_like_state(port) && !traces.observed.contains(&*port.name))
            .map(|port| &*port.name)
            .collect();
        if observed.len() > 1 && !suspects.is_empty() {
            self.doubts.push(format!(
                "'{}' may be recurrent state, but is not carried between steps, since no output is \
                 sure to feed it; if it is state, pass --state IN=OUT",
                suspects.join("' or '")
            ));
        }
    }
}
