//! PyTorch's operators. Each group gives `None` for a name that is not one of its own.

mod activations;
mod arguments;
mod creation;
mod elementwise;
mod layers;
mod movement;
mod python;
mod recurrent;
mod reductions;
mod views;
mod windows;

use anyhow::{Result, bail};

use self::arguments::Call;
use super::array::Array;
use super::interpreter::{Keywords, Run};
use super::unsupported;
use super::value::Value;

const SAMPLERS: &[&str] = &["rand", "normal", "uniform", "bernoulli", "multinomial", "exponential"];

pub fn call<'a>(
    run: &Run<'a>,
    path: &str,
    positional: Vec<Value<'a>>,
    keywords: Keywords<'a>,
) -> Result<Value<'a>> {
    let call = Call { run, graph: &run.graph, path, positional, keywords, seen: 0.into() };
    let namespaces = ["torch.", "ops.prim.", "ops.aten."];
    let name = namespaces.iter().find_map(|namespace| path.strip_prefix(namespace)).unwrap_or(path);
    let result = match call.python(name)? {
        Some(result) => result,
        None => call.on_tensors(name)?,
    };
    call.check_all_were_seen().map(|()| result)
}

fn samples(path: &str) -> anyhow::Error {
    unsupported(format_args!("samples at random with {path}"))
}

impl<'a> Call<'_, 'a> {
    fn on_tensors(&self, name: &str) -> Result<Value<'a>> {
        // An operator that works in place is the usual one, and then a write.
        let in_place = name.strip_suffix('_').filter(|name| !name.ends_with('_'));
        let name = in_place.unwrap_or(name);
        if let Some(view) = self.view_of(name)? {
            let (Some(_), Value::Tensor(tensor)) = (in_place, self.value(0)) else {
                return self.run.new_view(view);
            };
            super::strided::checked_count(&view.at.shape)?;
            self.run.heap.borrow_mut().views[tensor] = view;
            return Ok(self.value(0));
        }
        if let Some(pieces) = self.pieces(name)? {
            return Ok(pieces);
        }
        let mut results = self.computed(name)?;
        // PyTorch gives a result the order in memory that its operands have.
        let mut keeps_order = true;
        for &value in &self.positional {
            let items =
                if let Value::List(list) = value { self.run.items(list)? } else { vec![value] };
            for item in items {
                let Value::Tensor(tensor) = item else { continue };
                let view = self.run.view(tensor);
                keeps_order &= self.run.has_usual_order(&view);
                if in_place.is_some() && item != self.value(0) {
                    self.run.check_no_overlap(&self.view(0)?, &view)?;
                }
            }
        }
        if in_place.is_some() {
            return self.run.write(&self.view(0)?, &results[0]).map(|()| self.value(0));
        }
        // Python's numbers go through the same operators, and come out as numbers again.
        let are_numbers = self.positional.iter().all(|value| value.number().is_some());
        if are_numbers && results[0].shape.is_empty() && !creation::WRAPPERS.contains(&name) {
            let rounds = matches!(name, "floor" | "ceil");
            let number = if rounds {
                self.graph.cast(&results[0], rldb_tensor::DataType::I64)?
            } else {
                results.remove(0)
            };
            return self.item(&number);
        }
        let mut tensors = Vec::new();
        for result in results {
            let has_one_order = result.shape.iter().filter(|&&length| length > 1).count() < 2;
            let view = self.run.new_storage(result)?;
            // A recurrent layer's results are in the order of their steps.
            let is_known = has_one_order || (keeps_order && !matches!(name, "lstm" | "gru"));
            self.run.heap.borrow_mut().storages[view.storage].has_unknown_order = !is_known;
            tensors.push(self.run.new_view(view)?);
        }
        if let [only] = tensors[..] { Ok(only) } else { self.list_of(tensors) }
    }

    /// The operator's results, of which there is at least one.
    fn computed(&self, name: &str) -> Result<Vec<Array>> {
        for group in [Self::recurrent, Self::extremes] {
            if let Some(results) = group(self, name)? {
                return Ok(results);
            }
        }
        let groups = [
            Self::layer,
            Self::activation,
            Self::elementwise,
            Self::movement,
            Self::creation,
            Self::reduction,
            Self::window,
        ];
        for group in groups {
            if let Some(result) = group(self, name)? {
                return Ok(vec![result]);
            }
        }
        if SAMPLERS.iter().any(|sampler| name.starts_with(sampler)) {
            bail!(samples(self.path));
        }
        bail!(unsupported(format_args!("calls {}", self.path)))
    }
}
