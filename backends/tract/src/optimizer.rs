//! tract's optimiser, with only the rewrites that are known to keep a graph's meaning.
//!
//! Among those that are left out: it folds `k - Conv(x)` and `k / Conv(x)` into the wrong weights,
//! swaps the two sides of a remainder, makes `x / y` into `x * (1 / y)` and `0 * x` into 0, and
//! moves a stride ahead of a softmax.

use tract_onnx::tract_core::internal::*;
use tract_onnx::tract_core::ops::array::{Slice, StridedSlice, TypedConcat};
use tract_onnx::tract_core::ops::binary::TypedBinOp;
use tract_onnx::tract_core::ops::cast::Cast;
use tract_onnx::tract_core::ops::einsum::einsum_matmul::merge_consecutive_same_role_axes;
use tract_onnx::tract_core::ops::gru_seq::GruSeq;
use tract_onnx::tract_core::ops::identity::Identity;
use tract_onnx::tract_core::ops::matmul::optimized::OptMatMul;
use tract_onnx::tract_core::ops::scan::Scan;
use tract_onnx::tract_core::optim::change_axes::ChangeAxes;
use tract_onnx::tract_core::optim::{Optimizer, OptimizerSession, TypedPass};

pub fn optimized(mut model: TypedModel) -> TractResult<TypedModel> {
    forget_state_between_runs(&mut model);
    let mut simplify = Optimizer::prop_consts();
    simplify.passes.extend([EachNode::pass(declutter), Box::<ChangeAxes>::default()]);
    simplify.optimize(&mut model)?;
    merge_consecutive_same_role_axes(&mut model)?;
    let mut compile = Optimizer::prop_consts();
    compile.passes.extend([
        EachNode::pass(|_, model, node| node.op.codegen(model, node)),
        EachNode::pass(declutter),
        EachNode::pass(fuse),
    ]);
    model.optimize_with_session(&mut compile.session())?;
    Ok(model)
}

/// tract is made for streams, and carries a recurrent layer's state from one run to the next unless
/// the graph returns it. In ONNX every run starts from the state that it is given.
fn forget_state_between_runs(model: &mut TypedModel) {
    for node in model.nodes_mut() {
        if let Some(scan) = node.op_as_mut::<Scan>() {
            scan.reset_every_turn = true;
        } else if let Some(gru) = node.op_as_mut::<GruSeq>() {
            gru.reset_every_turn = true;
        }
    }
}

fn declutter(
    session: &mut OptimizerSession,
    model: &TypedModel,
    node: &TypedNode,
) -> TractResult<Option<TypedModelPatch>> {
    let only_moves = node.op_is::<Identity>()
        || node.op_is::<Cast>()
        || node.op_is::<AxisOp>()
        || node.op_is::<IntoShape>()
        || node.op_is::<Slice>()
        || node.op_is::<StridedSlice>()
        || node.op_is::<TypedConcat>();
    let is_recurrent = node.op_is::<Scan>() || node.op_is::<GruSeq>();
    // An amended graph has its integer arithmetic in 64 bits, so this is tract's own, for the zero
    // points and scales of a quantized product.
    let is_quantized =
        node.op_is::<TypedBinOp>() && node.outputs[0].fact.datum_type == DatumType::I32;
    if only_moves || is_recurrent || is_quantized {
        node.op.declutter_with_session(session, model, node)
    } else {
        Ok(None)
    }
}

/// When tract folds the removal of an axis into a stack of matrix products, such as a grouped
/// convolution, it goes on counting along that axis, and asks for a matrix that is not there.
fn fuse(
    _: &mut OptimizerSession,
    model: &TypedModel,
    node: &TypedNode,
) -> TractResult<Option<TypedModelPatch>> {
    let is_stack = |op: &OptMatMul| op.c_fact.shape.volume() != op.m().clone() * op.n();
    let removes_axis =
        |next: &InletId| matches!(model.node(next.node).op_as(), Some(AxisOp::Rm(_)));
    if node.op_as().is_some_and(is_stack) && node.outputs[0].successors.iter().any(removes_axis) {
        return Ok(None);
    }
    node.op.fuse(model, node)
}

type Rewrite =
    fn(&mut OptimizerSession, &TypedModel, &TypedNode) -> TractResult<Option<TypedModelPatch>>;

/// Offers the nodes to a rewrite, one after the other. tract repeats a pass until it finds nothing.
#[derive(Debug, Clone)]
struct EachNode {
    rewrite: Rewrite,
    next: usize,
}

impl EachNode {
    fn pass(rewrite: Rewrite) -> Box<dyn TypedPass> {
        Box::new(EachNode { rewrite, next: 0 })
    }
}

impl TypedPass for EachNode {
    fn reset(&mut self) -> TractResult<()> {
        self.next = 0;
        Ok(())
    }

    fn next(
        &mut self,
        session: &mut OptimizerSession,
        model: &TypedModel,
    ) -> TractResult<Option<TypedModelPatch>> {
        while let Some(node) = model.nodes().get(self.next) {
            self.next += 1;
            let patch = (self.rewrite)(session, model, node);
            if let Some(patch) = patch.with_context(|| format!("optimising {node}"))? {
                return Ok(Some(patch));
            }
        }
        Ok(None)
    }
}
