//! Fits the arrays that a client sent to the model's inputs, or says why they do not.

use anyhow::{Context, Result, bail, ensure};
use rldb_onnx::signature::{InputRole, same_but_for_ones};
use rldb_tensor::{DataType, Tensor};

use super::policy::{Served, names};

pub struct Request {
    /// By the index of their input, in its type and layout.
    pub arrays: Vec<(usize, Tensor)>,
    pub batch_size: usize,
    /// Otherwise the outputs get none either.
    pub has_batch_axis: bool,
    /// The model is recurrent, and the client sent no state.
    pub needs_memory: bool,
}

impl Served {
    pub fn fit(&self, named: Vec<(String, Tensor)>) -> Result<Request> {
        let mut arrays = self.assign(named)?;
        let main = self.signature.main_input;
        let (_, observed) = arrays.iter().find(|(index, _)| *index == main).context("no input")?;
        let row = self.row_shape(main);
        let has_axis = self.signature.inputs[main].batch_axis.is_some();
        let count = (observed.len() / row.iter().product::<usize>().max(1)).max(1);
        let batch_size = if self.is_dynamic { count } else { self.first_size };
        ensure!(
            batch_size <= self.max_batch_size.max(self.first_size),
            "a batch of {batch_size} is over the server's --max-batch-size of {}",
            self.max_batch_size
        );
        let has_batch_axis = !has_axis || batch_size > 1 || observed.shape().len() > row.len();
        for (index, array) in &mut arrays {
            let fitted = self.fit_one(*index, array, batch_size);
            fitted.with_context(|| format!("input '{}'", self.inputs[*index].name))?;
        }
        let needs_memory = self.signature.is_recurrent() && !self.holds_state(&arrays);
        Ok(Request { arrays, batch_size, has_batch_axis, needs_memory })
    }

    /// A client may mark an episode's start and still leave the state to the server.
    fn holds_state(&self, arrays: &[(usize, Tensor)]) -> bool {
        let inputs = &self.signature.inputs;
        let has_state = inputs.iter().any(|input| input.role.fed_from().is_some());
        arrays.iter().any(|(index, _)| match inputs[*index].role {
            InputRole::State { .. } => true,
            InputRole::EpisodeStart => !has_state,
            _ => false,
        })
    }

    /// An array that is for no input is refused, for it may be a mask whose name is misspelt.
    fn assign(&self, named: Vec<(String, Tensor)>) -> Result<Vec<(usize, Tensor)>> {
        let inputs = &self.signature.inputs;
        let index_of = |name: &str| self.inputs.iter().position(|info| info.name == name);
        let observed = inputs.iter().filter(|input| input.role == InputRole::Observation).count();
        let strangers = named.iter().filter(|(name, _)| index_of(name).is_none()).count();
        // The only observation may go by any name.
        let main = Some(self.signature.main_input).filter(|&main| {
            (observed, strangers) == (1, 1)
                && named.iter().all(|(name, _)| index_of(name) != Some(main))
        });
        let mut arrays: Vec<(usize, Tensor)> = Vec::with_capacity(inputs.len());
        // So may a row of them all, where the model says how its inputs share one.
        let joined = self.signature.joined_row();
        let is_joined = strangers == 1
            && !joined.is_empty()
            && named.iter().all(|(name, _)| joined.iter().all(|it| index_of(name) != Some(it.0)));
        for (name, array) in named {
            if is_joined && index_of(&name).is_none() {
                for (index, _) in joined {
                    let part = self.signature.part_of_joined(&array, *index)?.with_context(|| {
                        let (row, given) = (self.signature.joined_row_text(), array.shape());
                        format!("'{name:.80}' is {given:?}; send each input by name, or rows of {row}")
                    })?;
                    arrays.push((*index, part));
                }
                continue;
            }
            let Some(index) = index_of(&name).or(main) else {
                bail!("there is no input '{name:.80}'; {}", names(&self.inputs));
            };
            ensure!(arrays.iter().all(|(given, _)| *given != index), "'{name}' is given twice");
            arrays.push((index, array));
        }
        for (index, input) in inputs.iter().enumerate() {
            let name = &input.port.name;
            match input.role {
                _ if arrays.iter().any(|(given, _)| *given == index) => {}
                InputRole::Observation => bail!("input '{name}' is missing"),
                InputRole::State { .. } | InputRole::EpisodeStart if self.holds_state(&arrays) => {
                    bail!("input '{name}' is missing; send all of the state, or none")
                }
                _ => {}
            }
        }
        Ok(arrays)
    }

    fn row_shape(&self, index: usize) -> Vec<usize> {
        self.signature.inputs[index].row_of(&self.inputs[index].shape)
    }

    fn fit_one(&self, index: usize, array: &mut Tensor, batch_size: usize) -> Result<()> {
        let (input, info) = (&self.signature.inputs[index], &self.inputs[index]);
        let mut shape = info.shape.clone();
        input.batch_axis.inspect(|&axis| shape[axis] = batch_size);
        if !same_but_for_ones(array.shape(), &shape) {
            let moved = input.is_image.then(|| with_channels_moved(array, &shape)).flatten();
            *array = moved.with_context(|| {
                let (row, given) = (self.row_shape(index), array.shape());
                format!("it takes {row:?}, or {shape:?} for a batch of {batch_size}, not {given:?}")
            })?;
        }
        if array.data_type() == DataType::Bool {
            ensure!(array.bytes().iter().all(|&flag| flag < 2), "a bool must be 0 or 1");
        }
        if array.data_type() != info.data_type {
            *array = rldb_policy::internal::convert(array, info.data_type)?;
        }
        Ok(())
    }
}

/// Environments put an image's channels last, and most networks take them first.
fn with_channels_moved(image: &Tensor, shape: &[usize]) -> Option<Tensor> {
    let given = match *image.shape() {
        [a, b, c] => [1, a, b, c],
        [count, a, b, c] => [count, a, b, c],
        _ => return None,
    };
    let mut orders = [[0, 3, 1, 2], [0, 2, 3, 1]].into_iter();
    let order = orders.find(|order| order.map(|axis| given[axis]) == shape)?;
    image.clone().reshaped(&given).and_then(|image| image.transposed(&order)).ok()
}
