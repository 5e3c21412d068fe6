//! LSTM, GRU and RNN, unrolled over time. The steps share their packed weights.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Operands;
use rldb_tensor::{DataType, Tensor};

use super::operators::require;
use super::weights::Arrangement;
use super::{Lowering, input_name, to_f32};
use crate::kernels::activation::{Activation, activate};
use crate::kernels::dense::{Layer, Matrix, Rows};
use crate::kernels::lstm;
use crate::kernels::movement::{join, transpose};
use crate::kernels::scalar::apply;
use crate::plan::{Plan, Value};

const BIASES: usize = 3;
const SEQUENCE_LENGTHS: usize = 4;
const INITIAL_STATE: usize = 5;
const PEEPHOLES: usize = 7;

/// The weights of some gates: on the input, and on the hidden state.
struct Gates {
    on_input: Layer,
    on_hidden: Layer,
}

impl Gates {
    fn parts(&self, plan: &mut Plan, input: &Value, hidden: &Value) -> Result<(Value, Value)> {
        let of_input = self.on_input.apply(plan, input, Activation::Identity)?;
        Ok((of_input, self.on_hidden.apply(plan, hidden, Activation::Identity)?))
    }

    fn sums(&self, plan: &mut Plan, input: &Value, hidden: &Value) -> Result<Value> {
        let (of_input, of_hidden) = self.parts(plan, input, hidden)?;
        apply(plan, "Add", &of_input, &of_hidden)
    }
}

enum Cell {
    Lstm(Box<Gates>),
    Gru { gates: Box<[Gates; 3]>, linear_before_reset: bool },
    Plain(Box<Gates>, Activation),
}

impl Cell {
    /// `state` is the hidden state, and for an LSTM the cell.
    fn advance(&self, plan: &mut Plan, input: &Value, state: &[Value]) -> Result<Vec<Value>> {
        let hidden = &state[0];
        match self {
            Cell::Lstm(gates) => {
                let sums = gates.sums(plan, input, hidden)?;
                Ok(<[Value; 2]>::from(lstm::advance(plan, &sums, &state[1])?).into())
            }
            Cell::Plain(gates, activation) => {
                let sums = gates.sums(plan, input, hidden)?;
                Ok(vec![activate(plan, &sums, *activation)?])
            }
            Cell::Gru { gates, linear_before_reset } => {
                let mut gate = |gates: &Gates| {
                    let sums = gates.sums(plan, input, hidden)?;
                    activate(plan, &sums, Activation::Sigmoid)
                };
                let (update, reset) = (gate(&gates[0])?, gate(&gates[1])?);
                let sums = if *linear_before_reset {
                    let (of_input, of_hidden) = gates[2].parts(plan, input, hidden)?;
                    let of_hidden = apply(plan, "Mul", &reset, &of_hidden)?;
                    apply(plan, "Add", &of_input, &of_hidden)?
                } else {
                    let hidden = apply(plan, "Mul", &reset, hidden)?;
                    gates[2].sums(plan, input, &hidden)?
                };
                let candidate = activate(plan, &sums, Activation::Tanh)?;
                let gap = apply(plan, "Sub", hidden, &candidate)?;
                let kept = apply(plan, "Mul", &update, &gap)?;
                Ok(vec![apply(plan, "Add", &candidate, &kept)?])
            }
        }
    }
}

struct Sizes {
    times: usize,
    batch: usize,
    features: usize,
    width: usize,
    gates: usize,
    /// For each direction, whether it runs backwards.
    reversed: &'static [bool],
    /// The batch comes before the time, and before the direction.
    is_batch_first: bool,
    /// Only a plain RNN uses this.
    activation: Activation,
}

impl Sizes {
    /// Refuses what is not supported, and tensors that do not fit each other.
    fn checked(operands: &Operands<'_>) -> Result<Sizes> {
        let node = operands.node;
        let activations = node.attribute("activations").map(|given| &given.strings);
        let is_rectified =
            activations.and_then(|given| given.first()).is_some_and(|f| f == b"Relu");
        let (gates, functions): (_, &[&str]) = match node.op_type.as_str() {
            "LSTM" => (4, &["Sigmoid", "Tanh", "Tanh"]),
            "GRU" => (3, &["Sigmoid", "Tanh"]),
            _ if is_rectified => (1, &["Relu"]),
            _ => (1, &["Tanh"]),
        };
        let activation = if is_rectified { Activation::Relu } else { Activation::Tanh };
        let reversed: &[bool] = match node.string("direction").unwrap_or("forward") {
            "forward" => &[false],
            "reverse" => &[true],
            "bidirectional" => &[false, true],
            other => bail!("direction={other} is not supported"),
        };
        let (&[first, second, features], &[_, _, width]) =
            (&operands.required(0)?.shape[..], &operands.required(2)?.shape[..])
        else {
            bail!("its input and weights must have three axes");
        };
        let is_batch_first = node.int("layout") == Some(1);
        require(node, "layout", is_batch_first.into())?;
        let (times, batch) = if is_batch_first { (second, first) } else { (first, second) };
        ensure!(times * batch > 0, "its input is empty");
        require(node, "input_forget", 0)?;
        require(node, "hidden_size", width as i64)?;
        let usual = functions.repeat(reversed.len());
        let are_usual =
            |given: &Vec<Vec<u8>>| given.iter().eq(usual.iter().map(|name| name.as_bytes()));
        ensure!(
            activations.is_none_or(are_usual),
            "activations other than {functions:?} are not supported"
        );
        ensure!(operands.optional(PEEPHOLES).is_none(), "peepholes are not supported");
        let are_whole =
            |lengths: &Tensor| lengths.iter_i64().eq(std::iter::repeat_n(times as i64, batch));
        let runs_to_the_end = operands.optional(SEQUENCE_LENGTHS).is_none()
            || operands.constant(SEQUENCE_LENGTHS).is_ok_and(are_whole);
        ensure!(runs_to_the_end, "sequence_lens is not supported");
        let directions = reversed.len();
        let state =
            if is_batch_first { [batch, directions, width] } else { [directions, batch, width] };
        let shapes: [(usize, &[usize]); 5] = [
            (1, &[directions, gates * width, features]),
            (2, &[directions, gates * width, width]),
            (BIASES, &[directions, 2 * gates * width]),
            (INITIAL_STATE, &state),
            (INITIAL_STATE + 1, &state),
        ];
        for (index, shape) in shapes {
            let given = operands.optional(index).map_or(shape, |input| &input.shape);
            ensure!(given == shape, "input {index} must be {shape:?}, but is {given:?}");
        }
        Ok(Sizes { times, batch, features, width, gates, reversed, is_batch_first, activation })
    }
}

fn cells<'a>(
    lowering: &mut Lowering<'a>,
    operands: &Operands<'a>,
    sizes: &Sizes,
) -> Result<Vec<Cell>> {
    let (node, &Sizes { batch, features, width, gates, .. }) = (operands.node, sizes);
    let matrix = |index, depth| -> Result<Matrix> {
        lowering
            .graph
            .weights(input_name(node, index)?, Arrangement { depth, by_column: true })?
            .matrix()
    };
    let matrices = [matrix(1, features)?, matrix(2, width)?];
    let biases = match operands.optional(BIASES) {
        Some(_) => to_f32(operands.constant(BIASES)?),
        None => vec![0.0; 2 * matrices[0].columns()],
    };
    let plan = &mut lowering.plan;
    let mut pack = |direction: usize, first_gate: usize, count: usize| -> Result<Gates> {
        let mut layer = |side: usize| {
            let (matrix, columns) = (&matrices[side], count * width);
            let first = (direction * gates + first_gate) * width;
            let biases =
                &biases[((2 * direction + side) * gates + first_gate) * width..][..columns];
            Layer::new(
                plan,
                &matrix.part(first..first + columns),
                biases,
                Rows::contiguous(batch, matrix.depth())?,
                false,
            )
        };
        Ok(Gates { on_input: layer(0)?, on_hidden: layer(1)? })
    };
    let cell = |direction| {
        if node.op_type == "LSTM" {
            return Ok(Cell::Lstm(pack(direction, 0, gates)?.into()));
        }
        if node.op_type == "RNN" {
            return Ok(Cell::Plain(pack(direction, 0, gates)?.into(), sizes.activation));
        }
        let gates =
            Box::new([pack(direction, 0, 1)?, pack(direction, 1, 1)?, pack(direction, 2, 1)?]);
        Ok(Cell::Gru {
            gates,
            linear_before_reset: node.int("linear_before_reset").unwrap_or(0) != 0,
        })
    };
    (0..sizes.reversed.len()).map(cell).collect()
}

pub(super) fn recurrent<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let (node, sizes) = (operands.node, Sizes::checked(operands)?);
    let Sizes { times, batch, features, width, reversed, .. } = sizes;
    let batch_second = |lowering: &mut Lowering<'a>, index| {
        let value = lowering.floats(node, index)?;
        if sizes.is_batch_first {
            transpose(&mut lowering.plan, &value, &[1, 0, 2])
        } else {
            Ok(value)
        }
    };
    let (input, directions) = (batch_second(lowering, 0)?, reversed.len());
    let state_count = if node.op_type == "LSTM" { 2 } else { 1 };
    let initial = |index| match operands.optional(index) {
        Some(_) => batch_second(lowering, index),
        None => {
            lowering.plan.constant(Tensor::filled(DataType::F32, &[directions, batch, width], 0.0)?)
        }
    };
    let initial: Vec<Value> =
        (INITIAL_STATE..INITIAL_STATE + state_count).map(initial).collect::<Result<_>>()?;
    let cells = cells(lowering, operands, &sizes)?;

    let plan = &mut lowering.plan;
    let (mut histories, mut finals) = (Vec::new(), vec![Vec::new(); state_count]);
    for (direction, cell) in cells.iter().enumerate() {
        let own = |state: &Value| state.view(direction * batch * width, &[batch, width]);
        let mut state: Vec<Value> = initial.iter().map(own).collect::<Result<_>>()?;
        let mut history = Vec::new();
        for step in 0..times {
            let time = if reversed[direction] { times - 1 - step } else { step };
            state = cell.advance(
                plan,
                &input.view(time * batch * features, &[batch, features])?,
                &state,
            )?;
            history.push(state[0].clone());
        }
        if reversed[direction] {
            history.reverse();
        }
        histories.push(history);
        finals.iter_mut().zip(state).for_each(|(all, own)| all.push(own));
    }
    let at = |time: usize| histories.iter().map(move |history| history[time].clone());
    let sequence = (0..times).flat_map(at).collect();
    for (index, parts) in std::iter::once(sequence).chain(finals).enumerate() {
        let mut joined = join(&mut lowering.plan, &parts, &[parts.len(), batch, width])?;
        if sizes.is_batch_first {
            joined = transpose(&mut lowering.plan, &joined, &[1, 0, 2])?;
        }
        lowering.define(node, index, &joined)?;
    }
    Ok(())
}
