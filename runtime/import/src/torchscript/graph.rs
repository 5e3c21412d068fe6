//! The graph that one run of the program builds, and the limits on that run.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use rldb_onnx::build::Value as Attribute;
use rldb_tensor::{DataType, Tensor};

use super::array::{Array, Data};
use super::over_limit;
use super::strided::checked_count;
use super::value::VIEW_BYTES;
use crate::archive::Budget;
use crate::net::{Flow, Net};

const MAX_NODES: usize = 20_000;
/// Of all the runs together. A policy takes some hundreds in each.
const MAX_STEPS: usize = 2_000_000;
/// Making this many bytes counts as a step.
const BYTES_PER_STEP: usize = 256;

/// The name of the first input until the graph is finished.
pub const FIRST_INPUT: &str = "input/0";

/// The shape in the graph of what has this one for each row.
#[inline(never)]
pub fn batch_of(row: &[usize]) -> Vec<i64> {
    [-1].into_iter().chain(row.iter().map(|&length| length as i64)).collect()
}

/// The steps that a file may still take. A larger file has more weights to move.
pub struct Steps(Cell<usize>);

impl Steps {
    pub fn for_file_of(size: usize) -> Steps {
        Steps(Cell::new(MAX_STEPS + size / 4))
    }
}

pub struct Graph<'a> {
    pub net: RefCell<Net<'a>>,
    /// It only finds out whether the shapes fit and what changes, so weights are left out.
    pub is_trial: bool,
    memory: Budget,
    steps: &'a Steps,
    /// The last two sizes that were compared and differed. They hint at the observation's size.
    pub mismatch: Cell<Option<[usize; 2]>>,
    /// How often a single computed value was spread over many.
    pub spread_values: Cell<usize>,
    /// The rank of the observation in a trial that gives it a batch axis, and else zero.
    pub batched_rank: Cell<usize>,
    /// Whether float32 stands in for float64.
    pub is_narrowed: Cell<bool>,
    /// The weights so far, by their address and shape. Holding one keeps its address its own.
    weights: RefCell<HashMap<String, (String, Rc<Tensor>)>>,
}

impl<'a> Graph<'a> {
    pub fn new(net: Net<'a>, is_trial: bool, memory: Budget, steps: &'a Steps) -> Graph<'a> {
        Graph {
            net: net.into(),
            is_trial,
            memory,
            steps,
            mismatch: None.into(),
            spread_values: 0.into(),
            batched_rank: 0.into(),
            is_narrowed: false.into(),
            weights: RefCell::default(),
        }
    }

    #[inline(never)]
    pub fn take_steps(&self, count: usize) -> Result<()> {
        let Some(left) = self.steps.0.get().checked_sub(count) else {
            bail!(over_limit(MAX_STEPS, "steps"))
        };
        self.steps.0.set(left);
        Ok(())
    }

    /// To be called before that many bytes are made.
    #[inline(never)]
    pub fn spend(&self, bytes: usize) -> Result<()> {
        let nodes = self.net.borrow_mut().builder().proto.graph.nodes.len();
        ensure!(nodes <= MAX_NODES, over_limit(MAX_NODES, "nodes"));
        ensure!(
            self.memory.spend(bytes).is_ok(),
            over_limit(32, "MB of memory beyond 30 times its own size")
        );
        self.take_steps(1 + bytes / BYTES_PER_STEP)
    }

    /// Whether the two are equal.
    pub fn note_sizes(&self, given: usize, wanted: usize) -> bool {
        self.mismatch.update(|last| if given == wanted { last } else { Some([given, wanted]) });
        given == wanted
    }

    #[inline(never)]
    pub fn check_size(&self, given: usize, wanted: usize) -> Result<()> {
        ensure!(self.note_sizes(given, wanted), "it has {given} values where {wanted} are needed");
        Ok(())
    }

    #[inline(never)]
    pub fn op(&self, op: &str, inputs: &[&str], attributes: &[(&str, Attribute)]) -> String {
        self.net.borrow_mut().builder().op(op, inputs, attributes)
    }

    #[inline(never)]
    pub fn ints(&self, values: &[i64]) -> Result<String> {
        self.net.borrow_mut().ints(values)
    }

    #[inline(never)]
    pub fn slice(&self, name: &str, axis: i64, start: usize, count: usize) -> Result<String> {
        self.net.borrow_mut().slice(name, axis, start, count)
    }

    pub fn computed(
        &self,
        name: String,
        layout: Vec<i64>,
        shape: &[usize],
        data_type: DataType,
    ) -> Result<Array> {
        self.spend(VIEW_BYTES)?;
        if checked_count(shape)? == 0 {
            return self.filled(data_type, shape, 0.0);
        }
        let data_type = if data_type.is_float() { DataType::F32 } else { data_type };
        Ok(Array::new(shape, data_type, Data::Computed((name, layout).into())))
    }

    /// `value` is called for each element in turn.
    pub fn generated(
        &self,
        data_type: DataType,
        shape: &[usize],
        value: &mut dyn FnMut(usize) -> f64,
    ) -> Result<Array> {
        let count = checked_count(shape)?;
        self.spend(count * data_type.size_bytes())?;
        self.take_steps(count / 16)?;
        Ok(Tensor::from_f64(data_type, shape, (0..count).map(value))?.into())
    }

    #[inline(never)]
    pub fn filled(&self, data_type: DataType, shape: &[usize], value: f64) -> Result<Array> {
        self.generated(data_type, shape, &mut |_| value)
    }

    /// As a Python float, it takes the type of what it is combined with.
    #[inline(never)]
    pub fn scalar(&self, value: f64) -> Result<Array> {
        self.filled(DataType::F64, &[], value)
    }

    /// A copy of a constant as the graph stores it.
    pub fn stored(&self, tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
        self.spend(tensor.bytes().len())?;
        let is_double = tensor.data_type() == DataType::F64;
        self.is_narrowed.update(|so_far| so_far || (is_double && tensor.len() > 1));
        tensor.cast(if is_double { DataType::F32 } else { tensor.data_type() })?.reshaped(shape)
    }

    /// A constant that is used again, as a layer in a loop is, is stored once.
    pub fn weight(&self, tensor: &Rc<Tensor>, shape: &[usize]) -> Result<String> {
        let key = format!("{:p} {shape:?}", *tensor);
        let known = self.weights.borrow().get(&key).map(|(name, _)| name.clone());
        if let Some(name) = known.or(self.is_trial.then(String::new)) {
            return Ok(name);
        }
        let stored = self.stored(tensor, shape)?;
        let name = self.net.borrow_mut().builder().weight(&stored);
        self.weights.borrow_mut().insert(key, (name.clone(), tensor.clone()));
        Ok(name)
    }

    /// Its name in the graph, with this shape there. A constant is repeated for each row.
    pub fn named(&self, array: &Array, layout: &[i64]) -> Result<String> {
        self.spend(0)?;
        ensure!(array.len() > 0, "a tensor of {:?} is empty", array.shape);
        let name = match &array.data {
            Data::Computed(computed) => computed.0.clone(),
            Data::Constant(tensor) => {
                let rows = self.slice(&self.op("Shape", &[FIRST_INPUT], &[]), 0, 0, 1)?;
                let along = [("axis", Attribute::Int(0))];
                let shape = self.op("Concat", &[&rows, &self.ints(&[array.len() as i64])?], &along);
                self.op("Expand", &[&self.weight(tensor, &[1, array.len()])?, &shape], &[])
            }
        };
        if array.layout() == layout {
            return Ok(name);
        }
        Ok(self.op("Reshape", &[&name, &self.ints(layout)?], &[]))
    }

    /// Applies a layer to each run of `width` elements, giving an array of `shape`.
    pub fn along_rows(
        &self,
        array: &Array,
        width: usize,
        shape: &[usize],
        layer: &dyn Fn(&mut Net<'_>, &Flow) -> Result<Flow>,
    ) -> Result<Array> {
        let rows = Flow::new(self.named(array, &batch_of(&[width]))?, &[width]);
        let result = layer(&mut self.net.borrow_mut(), &rows)?;
        self.computed(result.name().to_owned(), batch_of(&[result.width()]), shape, array.data_type)
    }
}
