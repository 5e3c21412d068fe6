//! Calls a module's `forward` as the Python companion does, and makes a policy of it.

use anyhow::{Result, bail, ensure};
use rldb_tensor::DataType;

use super::array::Array;
use super::code::{Code, Parameter};
use super::graph::{Graph, Steps, batch_of};
use super::inputs::{Input, Inputs};
use super::interpreter::Run;
use super::ports::{self, Carried};
use super::state::{self, Leaf};
use super::unsupported;
use super::value::{Heap, Value};
use crate::archive::Budget;
use crate::net::Net;
use crate::{Imported, Options};
use rldb_record::WarningCode;

/// The methods that say what an episode starts from. The Python companion has the same list.
const RESETS: &[&str] = &[
    "reset",
    "reset_memory",
    "reset_state",
    "reset_states",
    "reset_hidden_state",
    "reset_hidden_states",
];

pub struct Module<'a> {
    pub code: &'a Code<'a>,
    /// As an episode starts. Each run has a copy.
    pub heap: Heap<'a>,
    pub root: Value<'a>,
    pub constants: usize,
    pub options: &'a Options,
    pub opset: i64,
    pub steps: &'a Steps,
    pub file_bytes: usize,
}

/// What one call of `forward` gave.
pub struct Results {
    pub action: Array,
    /// The other tensors that it returned, in order.
    pub others: Vec<usize>,
    pub are_named: bool,
}

impl<'a> Module<'a> {
    pub fn start(&self, is_trial: bool) -> Result<Run<'a>> {
        let net = Net::new(self.options, self.opset);
        let graph = Graph::new(net, is_trial, Budget::for_file_of(self.file_bytes), self.steps);
        graph.spend(self.heap.size_bytes())?;
        let heap = self.heap.clone().into();
        Ok(Run { code: self.code, constants: self.constants, heap, graph, depth: 0.into() })
    }

    /// The parameters that a call to this method must give.
    pub fn required(&self, method: &str) -> Option<&'a [Parameter<'a>]> {
        let Value::Object(class, _) = self.root else { return None };
        let parameters = self.code.parameters(self.code.member(class, method)?)?.get(1..)?;
        Some(&parameters[..parameters.iter().take_while(|it| it.default.is_none()).count()])
    }

    pub fn convert(mut self, traced_shapes: &[Vec<usize>]) -> Result<Imported> {
        let inputs = self.inputs(traced_shapes)?;
        let (mut changed, mut warning) = (self.changed_by(&inputs)?, None);
        let resets = |method: &&&str| self.required(method).is_some_and(<[_]>::is_empty);
        // A module may have several, each for a part of its state.
        let methods = Vec::from_iter(RESETS.iter().filter(resets).filter(|_| !changed.is_empty()));
        if let Some(method) = methods.last() {
            let run = self.start(true)?;
            let stored = state::values(&run, &changed)?;
            for method in &methods {
                if let Err(error) = run.call_method(method, vec![self.root], &Vec::new()) {
                    bail!(unsupported(format_args!(
                        "has a method `{method}` that stops ({error})"
                    )));
                }
            }
            self.heap = run.heap.into_inner();
            // What a run computed has no meaning in another.
            ensure!(
                self.heap.storages.iter().all(|storage| storage.contents.constant().is_some()),
                unsupported(format_args!("computes its first state in `{method}`"))
            );
            changed = self.changed_by(&inputs)?;
            let starts = state::values(&self.start(true)?, &changed)?;
            let bytes = |all: &[Array]| {
                Vec::from_iter(
                    all.iter().filter_map(Array::constant).flat_map(|it| it.bytes()).copied(),
                )
            };
            warning = Some((bytes(&stored) != bytes(&starts)).then(|| {
                format!("each episode starts from what its `{method}` writes, and not from the state that it was saved with")
            }));
        }
        let run = self.start(false)?;
        let mut carried = state::carry(&run, &changed)?;
        let before = run.heap.borrow().clone();
        let results = self.forward(&run, &inputs)?;
        state::finish(&run, &before, self.root, &changed, &mut carried)?;
        let mut warnings = Vec::from_iter(warning.clone().flatten());
        let first_returned = results.others.len() - inputs.states().count();
        if first_returned > 0 && !results.are_named {
            warnings.push(
                "the module returns several tensors, and the first was taken as the action; if \
                 another is state for an optional argument, give its shape"
                    .to_owned(),
            );
        }
        for ((at, input), &end) in inputs.states().zip(&results.others[first_returned..]) {
            let end = run.read(&run.view(end))?;
            carried.push(Carried::of_argument(at, input, end));
        }
        let net = ports::finish(
            run.graph,
            &inputs,
            &results.action,
            &carried,
            warning.is_some(),
            &mut warnings,
        );
        let mut imported = net?.finish()?;
        imported.warnings.extend(warnings.into_iter().map(|it| WarningCode::Conversion.with(it)));
        Ok(imported)
    }

    /// The tensors in its attributes that a step changes.
    pub fn changed_by(&self, inputs: &Inputs<'a>) -> Result<Vec<Leaf<'a>>> {
        let run = self.start(true)?;
        self.forward(&run, inputs)?;
        state::changed(&run, &self.heap, self.root)
    }

    pub fn forward(&self, run: &Run<'a>, inputs: &Inputs<'a>) -> Result<Results> {
        let mut given = Vec::new();
        for (at, input) in inputs.all.iter().enumerate() {
            let name = format!("input/{at}");
            let array = match input.is_state() {
                true => ports::state_input(&run.graph, name, &input.shape, DataType::F32)?,
                false => {
                    let shape = [&[1][..usize::from(inputs.has_batch)], &input.shape].concat();
                    run.graph.computed(name, batch_of(&input.shape), &shape, DataType::F32)?
                }
            };
            given.push(run.new_tensor(array)?);
        }
        let arguments = [vec![self.root], self.arguments(run, inputs, &given)?].concat();
        let result = run.call_method("forward", arguments, &Vec::new())?;
        let mut action = result;
        if let Value::Dict(dict) = result {
            let named = run
                .entry(dict, Value::Text("action"))?
                .or(run.entry(dict, Value::Text("actions"))?);
            action = named.unwrap_or(result);
        } else if let Value::List(list) = result {
            action = run.items(list)?.first().copied().unwrap_or(result);
        }
        let Value::Tensor(tensor) = action else {
            bail!(unsupported(format_args!(
                "returns no tensor alone, first in a tuple, or as 'action' in a dict"
            )))
        };
        let mut others = Vec::new();
        for leaf in state::leaves(run, &run.heap.borrow(), result)? {
            others.extend(leaf.tensor());
        }
        if let Some(own) = others.iter().position(|other| *other == tensor) {
            others.remove(own);
        }
        let count = inputs.states().count();
        ensure!(
            others.len() >= count,
            "it takes {count} tensors of state, and must return as many after the action"
        );
        for ((_, input), &end) in inputs.states().zip(&others[others.len() - count..]) {
            let shape = run.view(end).at.shape;
            ensure!(shape == input.shape, "it returns {shape:?} for '{}'", input.name);
        }
        let action = run.read(&run.view(tensor))?;
        ensure!(action.len() > 0, "its action is empty");
        Ok(Results { action, others, are_named: matches!(result, Value::Dict(_)) })
    }

    /// `given` has a tensor for each input. Inputs go to the parameters that they are named after,
    /// and the others follow their order. If there are too few parameters for that, the
    /// observations are one argument and the state is another.
    fn arguments(
        &self,
        run: &Run<'a>,
        inputs: &Inputs<'a>,
        given: &[Value<'a>],
    ) -> Result<Vec<Value<'a>>> {
        let parameters = self.required("forward").unwrap_or_default();
        let is_named = |input: &Input<'_>, parameter: &Parameter<'_>| {
            parameter.name == input.name || Some(parameter.name) == input.name.strip_suffix("_in")
        };
        if !inputs.is_dict && parameters.len() == given.len() {
            let all = || inputs.all.iter().zip(given);
            let mut others =
                all().filter(|(input, _)| !parameters.iter().any(|it| is_named(input, it)));
            let mut arguments = Vec::new();
            for parameter in parameters {
                let found =
                    all().find(|(input, _)| is_named(input, parameter)).or_else(|| others.next());
                arguments.extend(found.map(|(_, value)| *value));
            }
            return Ok(arguments);
        }
        let (observed, states) = given.split_at(given.len() - inputs.states().count());
        let mut arguments = observed.to_vec();
        if inputs.is_dict {
            let mut pairs = Vec::new();
            for (input, &value) in inputs.all.iter().zip(observed) {
                pairs.extend([Value::Text(input.name), value]);
            }
            arguments = vec![Value::Dict(run.new_list(pairs)?)];
        }
        ensure!(
            arguments.len() == 1 && parameters.len() <= 1 + states.len().min(1),
            "its inputs do not match its arguments"
        );
        match states {
            [] | [_] => arguments.extend(states),
            _ => arguments.push(Value::List(run.new_list(states.to_vec())?)),
        }
        Ok(arguments)
    }
}
