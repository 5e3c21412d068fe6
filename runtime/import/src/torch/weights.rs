//! A policy's weights, which keeps track of those that went into the graph.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use rldb_tensor::{Tensor, all_finite};

use super::TorchFile;
use crate::net::{Linear, RecurrentLayer};

pub struct Weights<'a> {
    file: TorchFile<'a>,
    used: HashSet<String>,
}

impl<'a> Weights<'a> {
    pub fn new(file: TorchFile<'a>) -> Weights<'a> {
        Weights { file, used: HashSet::new() }
    }

    pub fn has(&self, name: &str) -> bool {
        self.file.shape(name).is_some()
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.file.shape(name)
    }

    /// Those of the saved dict, whatever their values are.
    pub fn keys(&self) -> &[String] {
        &self.file.keys
    }

    pub fn rank(&self, name: &str) -> Option<usize> {
        self.file.shape(name).map(<[usize]>::len)
    }

    pub fn has_under(&self, module: &str) -> bool {
        self.under(module).next().is_some()
    }

    /// The names within a module, less its own.
    pub fn under(&self, module: &str) -> impl Iterator<Item = &str> {
        let prefix = format!("{module}.");
        let names = self.file.views.range(prefix.clone()..);
        names.map_while(move |(name, _)| name.strip_prefix(&prefix))
    }

    /// The numbers of those children of a `Sequential` or `ModuleList` that have weights, rising.
    pub fn children(&self, module: &str) -> Vec<usize> {
        let numbers =
            self.under(module).filter_map(|rest| rest.split('.').next()?.parse::<u32>().ok());
        let mut numbers = Vec::from_iter(numbers.map(|number| number as usize));
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }

    pub fn take(&mut self, name: &str) -> Result<Tensor> {
        ensure!(
            self.has(name),
            "it lacks the weights '{name}'; it is damaged, or of a layout that is not supported"
        );
        let tensor = self.file.tensor(name).with_context(|| format!("the weights '{name}'"))?;
        ensure!(!tensor.is_empty(), "the weights '{name}' are empty; save it again");
        ensure!(
            all_finite(tensor.data_type(), tensor.bytes()),
            "the weights '{name}' hold NaN or infinity, so its training diverged; use an earlier \
             checkpoint"
        );
        self.used.insert(name.to_owned());
        Ok(tensor)
    }

    pub fn take_if_there(&mut self, name: &str) -> Result<Option<Tensor>> {
        self.has(name).then(|| self.take(name)).transpose()
    }

    /// A dense or convolution layer.
    pub fn linear(&mut self, module: &str) -> Result<Linear> {
        let weight = self.take(&format!("{module}.weight"))?;
        let bias = self.take_if_there(&format!("{module}.bias"))?;
        let fits = weight.shape().len() >= 2
            && bias.as_ref().is_none_or(|bias| bias.shape() == &weight.shape()[..1]);
        ensure!(fits, "'{module}' is not a dense or convolution layer");
        Ok(Linear { name: module.to_owned(), weight, bias })
    }

    /// The layers of an LSTM or a GRU.
    pub fn recurrent(&mut self, module: &str) -> Result<Vec<RecurrentLayer>> {
        let mut layers = Vec::new();
        while layers.is_empty() || self.has(&format!("{module}.weight_ih_l{}", layers.len())) {
            let name = |part| format!("{module}.{part}_l{}", layers.len());
            let biases = match self.take_if_there(&name("bias_ih"))? {
                Some(first) => Some([first, self.take(&name("bias_hh"))?]),
                None => None,
            };
            layers.push(RecurrentLayer {
                input_weight: self.take(&name("weight_ih"))?,
                hidden_weight: self.take(&name("weight_hh"))?,
                biases,
            });
        }
        Ok(layers)
    }

    /// A weight that the graph left out would mean wrong actions. `is_idle` knows those that play
    /// no part in the deterministic action.
    pub fn first_unused(&self, is_idle: impl Fn(&str) -> bool) -> Option<&str> {
        self.file.names().find(|name| !self.used.contains(*name) && !is_idle(name))
    }
}
