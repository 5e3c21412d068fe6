//! The equation of an `Einsum` node.

use anyhow::{Context, Result, ensure};

use super::Operands;

/// Letters are labelled by their ASCII codes, and the axes of an ellipsis count down from here,
/// from its last axis on, so that they broadcast as NumPy's do.
const LAST_OF_ELLIPSIS: u8 = 255;

/// Far above real use. It keeps the work on an equation small.
const MAX_INPUTS: usize = 64;

/// A label for each axis of the inputs and of the output.
pub struct Contraction {
    pub inputs: Vec<Vec<u8>>,
    pub output: Vec<u8>,
    /// The length of each label's axis. An input may have 1 there instead, and is broadcast.
    lengths: Vec<usize>,
}

impl Contraction {
    pub fn of(operands: &Operands<'_>) -> Result<Contraction> {
        let equation = operands.node.string("equation").context("it has no equation")?;
        let invalid = || format!("its equation '{equation}' does not suit its inputs");
        let (terms, result) = match equation.split_once("->") {
            Some((terms, result)) => (terms, Some(result)),
            None => (equation, None),
        };
        ensure!(operands.inputs.len() <= MAX_INPUTS, "it has more than {MAX_INPUTS} inputs");
        ensure!(terms.split(',').count() == operands.inputs.len(), invalid());
        let (mut inputs, mut lengths, mut uses) = (Vec::new(), vec![1; 256], [0; 256]);
        for (index, term) in terms.split(',').enumerate() {
            let input = operands.required(index)?;
            ensure!(
                input.data_type == operands.required(0)?.data_type,
                "its inputs differ in type"
            );
            let letters = term.bytes().filter(u8::is_ascii_alphabetic).count();
            let own = labels(term, input.shape.len().saturating_sub(letters));
            let own = own.filter(|own| own.len() == input.shape.len()).with_context(invalid)?;
            for (&label, &length) in own.iter().zip(&input.shape) {
                let known = &mut lengths[usize::from(label)];
                ensure!(length == *known || length == 1 || *known == 1, invalid());
                *known = if length == 1 { *known } else { length };
                uses[usize::from(label)] += 1;
            }
            inputs.push(own);
        }
        let used = |label: &u8| uses[usize::from(*label)];
        let mut output: Vec<u8> =
            (128..=LAST_OF_ELLIPSIS).filter(|label| used(label) > 0).collect();
        match result {
            Some(term) => output = labels(term, output.len()).with_context(invalid)?,
            None => output.extend((0..128).filter(|label| used(label) == 1)),
        }
        for label in &output {
            ensure!(std::mem::take(&mut uses[usize::from(*label)]) > 0, invalid());
        }
        Ok(Contraction { inputs, output, lengths })
    }

    pub fn shape(&self, labels: &[u8]) -> Vec<usize> {
        labels.iter().map(|&label| self.lengths[usize::from(label)]).collect()
    }

    /// Whether the output, or an input after `index`, has the label.
    pub fn is_needed_after(&self, index: usize, label: u8) -> bool {
        self.output.contains(&label) || self.inputs[index + 1..].iter().any(|l| l.contains(&label))
    }

    /// The multiply-adds that it takes if the inputs are multiplied from left to right, and each
    /// axis is summed as soon as it can be.
    pub fn multiply_adds(&self) -> usize {
        let mut total = 0usize;
        for index in 1..self.inputs.len() {
            let mut count = 1usize;
            for label in 0..=u8::MAX {
                let is_left = self.inputs[..index].iter().any(|own| own.contains(&label));
                let is_right = self.inputs[index].contains(&label);
                if is_left && is_right
                    || (is_left || is_right) && self.is_needed_after(index, label)
                {
                    count = count.saturating_mul(self.lengths[usize::from(label)]);
                }
            }
            total = total.saturating_add(count);
        }
        total
    }
}

/// The labels of a term whose ellipsis, if it has one, stands for `hidden` axes.
fn labels(term: &str, hidden: usize) -> Option<Vec<u8>> {
    let (before, after, hidden) = match term.split_once("...") {
        Some((before, after)) => (before, after, hidden),
        None => (term, "", 0),
    };
    let is_valid = |byte: u8| byte.is_ascii_alphabetic() || byte == b' ';
    let mut labels = Vec::from(before);
    labels.extend((0..hidden).rev().map(|back| LAST_OF_ELLIPSIS - back as u8));
    labels.extend(after.bytes());
    labels.retain(|&byte| byte != b' ');
    (before.bytes().all(is_valid) && after.bytes().all(is_valid)).then_some(labels)
}
