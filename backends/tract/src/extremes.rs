//! The largest or smallest value along axes, and its position.
//!
//! tract's own drop NaN, so that a broken policy would seem to act, and take the least finite float
//! for the maximum of a row of minus infinity, so that a fully masked row would go unnoticed.

use tract_onnx::model::OnnxOpRegister;
use tract_onnx::pb::NodeProto;
use tract_onnx::tract_hir::internal::*;
use tract_onnx::tract_hir::tract_ndarray::{ArrayView1, Axis};

pub fn register(operators: &mut OnnxOpRegister) {
    for name in ["ReduceMax", "ReduceMin", "ArgMax", "ArgMin"] {
        operators.insert(name, |_, node| Ok((expand(Search::of(node)?), Vec::new())));
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extreme {
    Max,
    Min,
}

fn is_nan<T: PartialOrd>(x: T) -> bool {
    x.partial_cmp(&x).is_none()
}

impl Extreme {
    fn of(node: &NodeProto) -> Extreme {
        if node.op_type.ends_with("Max") { Extreme::Max } else { Extreme::Min }
    }

    /// Whether `x` takes the place of the best so far. NaN does, as in NumPy.
    pub fn prefers<T: PartialOrd + Copy>(self, x: T, best: T) -> bool {
        is_nan(x) | if self == Extreme::Max { x > best } else { x < best }
    }
}

/// A reduction that keeps its axes.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Search {
    extreme: Extreme,
    axes: Vec<usize>,
    gives_index: bool,
    takes_last: bool,
}

impl Search {
    fn of(node: &NodeProto) -> TractResult<Search> {
        let gives_index = node.op_type.starts_with("Arg");
        let axes =
            if gives_index { vec![node.get_attr("axis")?] } else { node.get_attr_vec("axes")? };
        let takes_last = node.get_attr_opt("select_last_index")?.unwrap_or(false);
        Ok(Search { extreme: Extreme::of(node), axes, gives_index, takes_last })
    }

    fn result(&self, input: &TypedFact) -> TypedFact {
        let mut shape = input.shape.to_tvec();
        self.axes.iter().for_each(|&axis| shape[axis] = 1.into());
        if self.gives_index { DatumType::I64 } else { input.datum_type }.fact(shape)
    }

    fn position<T: PartialOrd + Copy>(&self, row: ArrayView1<'_, T>) -> usize {
        (1..row.len()).fold(0, |best, at| {
            let ties = self.takes_last && row[at] == row[best];
            let wins = !is_nan(row[best]) && (ties || self.extreme.prefers(row[at], row[best]));
            if wins { at } else { best }
        })
    }

    fn along<T: Datum + PartialOrd + Copy>(&self, x: &Tensor, axis: Axis) -> TractResult<Tensor> {
        let x = x.to_plain_array_view::<T>()?;
        Ok(if self.gives_index {
            x.map_axis(axis, |row| self.position(row) as i64).insert_axis(axis).into_tensor()
        } else {
            x.map_axis(axis, |row| row[self.position(row)]).insert_axis(axis).into_tensor()
        })
    }
}

impl Expansion for Search {
    fn name(&self) -> StaticName {
        Op::name(self)
    }

    fn rules<'r, 'p: 'r, 's: 'r>(
        &'s self,
        solver: &mut Solver<'r>,
        inputs: &'p [TensorProxy],
        outputs: &'p [TensorProxy],
    ) -> InferenceResult {
        solver.given_2(&inputs[0].datum_type, &inputs[0].shape, move |solver, kind, shape| {
            let result = self.result(&kind.fact(shape));
            solver.equals(&outputs[0].datum_type, result.datum_type)?;
            solver.equals(&outputs[0].shape, result.shape.to_tvec())
        })
    }

    fn wire(
        &self,
        name: &str,
        model: &mut TypedModel,
        inputs: &[OutletId],
    ) -> TractResult<TVec<OutletId>> {
        model.wire_node(name, self.clone(), inputs)
    }
}

impl Op for Search {
    fn name(&self) -> StaticName {
        format!("{}{:?}", if self.gives_index { "Arg" } else { "Reduce" }, self.extreme).into()
    }

    op_as_typed_op!();
}

impl EvalOp for Search {
    op_out_of_plan!();

    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> TractResult<TVec<TValue>> {
        let mut x = args_1!(inputs);
        for &axis in &self.axes {
            let along = match x.datum_type() {
                DatumType::F32 => Search::along::<f32>,
                DatumType::F64 => Search::along::<f64>,
                _ => Search::along::<i64>,
            };
            x = along(self, &x, Axis(axis))?.into_tvalue();
        }
        Ok(tvec!(x))
    }
}

impl TypedOp for Search {
    fn output_facts(&self, inputs: &[&TypedFact]) -> TractResult<TVec<TypedFact>> {
        Ok(tvec!(self.result(inputs[0])))
    }

    as_op!();
}
