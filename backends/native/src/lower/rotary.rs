//! `RotaryEmbedding`: turns pairs of each head's features by an angle for their position.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::Operands;
use rldb_tensor::DataType;

use super::Lowering;
use crate::kernels::movement::{look_up, pick_by, strided};
use crate::kernels::scalar::apply;

const POSITIONS: usize = 3;

pub(super) fn rotate<'a>(lowering: &mut Lowering<'a>, operands: &Operands<'a>) -> Result<()> {
    let node = operands.node;
    let input = lowering.floats(node, 0)?;
    // The heads come before the positions with four axes, and after them with three.
    let [batch, before, length, after, size] =
        match (input.shape(), usize::try_from(node.int("num_heads").unwrap_or(0))?) {
            (&[batch, heads, length, size], _) => [batch, heads, length, 1, size],
            (&[batch, length, width], heads) if heads > 0 && width % heads == 0 => {
                [batch, 1, length, heads, width / heads]
            }
            (shape, heads) => bail!("{shape:?} does not suit num_heads={heads}"),
        };
    let turned = match usize::try_from(node.int("rotary_embedding_dim").unwrap_or(0))? {
        0 => size,
        turned => turned,
    };
    ensure!(turned <= size && turned % 2 == 0, "it cannot turn {turned} of {size} features");
    let pairs = turned / 2;
    let mut cache = |index| {
        let mut cache = lowering.floats(node, index)?;
        if operands.optional(POSITIONS).is_some() {
            ensure!(cache.shape().len() == 2, "input {index} is not a matrix");
            let positions = lowering.input_as(node, POSITIONS, DataType::I64)?;
            cache = look_up(&mut lowering.plan, &cache, 0, &positions)?;
        }
        let rows = if cache.shape().first() == Some(&1) { 1 } else { batch };
        let wanted = [rows, length, pairs];
        ensure!(cache.shape() == wanted, "input {index} gives {:?}, not {wanted:?}", cache.shape());
        cache.reshaped(&[rows, 1, length, 1, pairs])
    };
    let (cosines, sines) = (cache(1)?, cache(2)?);

    let (plan, heads) = (&mut lowering.plan, input.count() / size);
    // The distances from one pair to the next, and between the two features of a pair.
    let (step, gap) = if node.int("interleaved").unwrap_or(0) != 0 { (2, 1) } else { (1, pairs) };
    let mut half = |first| {
        strided(plan, &input, &[heads, pairs], first, &[size, step])?
            .reshaped(&[batch, before, length, after, pairs])
    };
    let (x, y) = (half(0)?, half(gap)?);
    let mut mix = |a, op, b| {
        let (along, across) = (apply(plan, "Mul", a, &cosines)?, apply(plan, "Mul", b, &sines)?);
        apply(plan, op, &along, &across)
    };
    let sources = [mix(&x, "Sub", &y)?, mix(&y, "Add", &x)?, input.clone()];
    // Each turned feature goes back to its place in its pair, and the others come from the input.
    let result = pick_by(plan, &sources, input.shape(), &|at| {
        let (head, feature) = (at / size, at % size);
        match feature < turned {
            true => (feature / gap % 2 * heads + head) * pairs + feature / step % pairs,
            false => 2 * heads * pairs + at,
        }
    })?;
    lowering.define(node, 0, &result)
}
