//! Finds the normaliser at the start of a graph, which tells what the policy saw in training.

use crate::Model;
use crate::facts::Facts;
use crate::proto::Node;

/// These leave each value as it is, and in its place among the flat values of a row.
const PASSING_ON: &[&str] = &["Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"];

/// Each list has one value for a whole row, or for each of its values in turn.
#[derive(Debug, Clone, PartialEq)]
pub struct Normaliser {
    mean: Vec<f64>,
    deviation: Vec<f64>,
}

impl Normaliser {
    /// That of one input, if the graph subtracts a constant from it and then divides or multiplies
    /// by one, or gives it to a batch normalisation. The model's inputs must have fixed shapes.
    pub fn of(
        prepared: &Model,
        facts: &Facts,
        input: &str,
        row_length: usize,
    ) -> Option<Normaliser> {
        let constant = |node: &Node, at: usize| {
            let values = facts.get(node.input(at)?)?.constant.as_ref()?.to_f64();
            Some(values).filter(|values| values.len() == 1 || values.len() == row_length)
        };
        let (mut value, mut mean) = (input, None);
        loop {
            let reads = |node: &&Node| {
                node.inputs.iter().any(|name| name == value) && node.op_type != "Shape"
            };
            let node = prepared.graph().nodes.iter().find(reads)?;
            let other = usize::from(node.input(0) == Some(value));
            let deviation = match (node.standard_op()?, other) {
                ("Sub", 1) => {
                    mean = Some(sum(mean, constant(node, other)?));
                    None
                }
                ("Add", _) => {
                    mean = Some(sum(mean, constant(node, other)?.iter().map(|c| -c).collect()));
                    None
                }
                ("Div", 1) => Some(constant(node, other)?),
                ("Mul", _) => Some(constant(node, other)?.iter().map(|c| c.recip()).collect()),
                ("BatchNormalization", 1) if mean.is_none() => {
                    let epsilon = f64::from(node.float("epsilon").unwrap_or(1e-5));
                    mean = constant(node, 3);
                    Some(constant(node, 4)?.iter().map(|var| (var + epsilon).sqrt()).collect())
                }
                (op, 1) if PASSING_ON.contains(&op) => None,
                _ => return None,
            };
            if let Some(deviation) = deviation {
                return Some(Normaliser { mean: mean?, deviation });
            }
            value = node.outputs.first()?;
        }
    }

    /// How many deviations from the mean a value is, at this place in a row.
    pub fn distance(&self, at: usize, value: f64) -> f64 {
        ((value - nth(&self.mean, at)) / nth(&self.deviation, at)).abs()
    }
}

fn nth(values: &[f64], at: usize) -> f64 {
    values[at % values.len()]
}

/// A mean may come in two parts, to keep the digits that float32 would lose.
fn sum(earlier: Option<Vec<f64>>, more: Vec<f64>) -> Vec<f64> {
    let Some(earlier) = earlier else { return more };
    (0..earlier.len().max(more.len())).map(|at| nth(&earlier, at) + nth(&more, at)).collect()
}
