//! Scaled dot-product attention in one step. The scores of a few queries at a time stay in the
//! cache, so memory grows with the sequence's length and not with its square.

use anyhow::{Result, bail, ensure};
use rldb_onnx::facts::{broadcast_offsets, broadcast_shape};

use super::activation::Activation;
use super::dense::{Block, Panels, Rows, Slices, Tiler, pack_stack};
use super::movement::expand;
use super::rows::softmax_in_place;
use crate::plan::{Grid, Plan, Value, element_count};
use crate::simd::{Routines, Vector};

const BLOCK_QUERIES: usize = 24;

pub struct Attention {
    /// Batch, heads, queries, and their size.
    pub queries: Value,
    /// Batch, heads, keys, and their size. Each head may serve several of the queries' in a row.
    pub keys: Value,
    /// As the keys, with a size of their own.
    pub values: Value,
    pub scale: f32,
    /// The bound that the scaled scores are squashed to by a tanh.
    pub softcap: Option<f32>,
    /// Added to the scores, to which it broadcasts.
    pub mask: Option<Value>,
    /// A query whose scores are all minus infinity gives zeros, and not NaN.
    pub zeroes_masked_rows: bool,
}

#[derive(Clone, Copy)]
struct Scoring {
    scale: f32,
    softcap: Option<f32>,
    zeroes_masked_rows: bool,
}

/// Turns one query's products with the keys into attention weights, in place. The last argument is
/// that query's row of the mask, which is empty if there is no mask.
struct Weigh(fn(Scoring, &mut [f32], &[f32]));

impl Routines for Weigh {
    fn compiled<V: Vector>() -> Weigh {
        Weigh(|scoring, scores, mask| {
            let times = |scale| Activation::Rescale { zero: 0.0, scale };
            times(scoring.scale / scoring.softcap.unwrap_or(1.0)).apply::<V>(None, scores);
            if let Some(cap) = scoring.softcap {
                Activation::Tanh.apply::<V>(None, scores);
                times(cap).apply::<V>(None, scores);
            }
            scores.iter_mut().zip(mask).for_each(|(score, mask)| *score += mask);
            if scoring.zeroes_masked_rows && scores.iter().all(|&x| x == f32::NEG_INFINITY) {
                return scores.fill(0.0);
            }
            softmax_in_place::<V>(scores);
        })
    }
}

/// The result is batch, heads, queries, and the size of a value.
pub fn attend(plan: &mut Plan, attention: Attention) -> Result<Value> {
    let keys = pack_stack(plan, &attention.keys, true)?;
    attend_packed(plan, &attention, attention.keys.shape(), &keys)
}

/// As [`attend`], where the keys' last two axes are swapped, as a `MatMul` takes them.
pub fn attend_to_columns(plan: &mut Plan, attention: Attention) -> Result<Value> {
    let keys = pack_stack(plan, &attention.keys, false)?;
    let (mut shape, rank) = (attention.keys.shape().to_vec(), attention.keys.shape().len());
    shape.swap(rank - 2, rank - 1);
    attend_packed(plan, &attention, &shape, &keys)
}

fn attend_packed(
    plan: &mut Plan,
    attention: &Attention,
    key_shape: &[usize],
    keys: &Value,
) -> Result<Value> {
    let &Attention { ref queries, ref values, scale, softcap, zeroes_masked_rows, .. } = attention;
    let (&[batch, heads, count, size], &[_, key_heads, length, width]) =
        (queries.shape(), values.shape())
    else {
        bail!("its queries and values must have four axes");
    };
    let fits = key_shape == [batch, key_heads, length, size]
        && values.shape()[0] == batch
        && queries.count() > 0
        && heads.is_multiple_of(key_heads);
    ensure!(fits, "its queries, keys and values do not fit each other");
    let values = pack_stack(plan, values, false)?;
    let (mask, mask_starts) =
        mask_rows(plan, attention.mask.as_ref(), [batch, heads, count, length])?;
    let (tiler, Weigh(weigh)): (Tiler, _) = (plan.isa.routines(), plan.isa.routines());
    // The blocks of queries are of nearly equal height, and fill whole tiles of six rows.
    let block = count.div_ceil(count.div_ceil(BLOCK_QUERIES)).next_multiple_of(6).min(count);
    let [query_rows, score_rows] = [size, length].map(|depth| Rows::contiguous(block, depth));
    let (query_rows, score_rows) = (query_rows?, score_rows?);
    let [query_slices, score_slices] = [size, length].map(|depth| Slices::new(&[0], depth));
    let (blocks, scoring) = (count.div_ceil(block), Scoring { scale, softcap, zeroes_masked_rows });
    let (key_stride, value_stride) = (keys.shape()[1], values.shape()[1]);
    let mut ports = plan.ports();
    let (queries, keys) = (ports.read::<f32>(queries)?, ports.read::<f32>(keys)?);
    let (values, mask) = (ports.read::<f32>(&values)?, ports.read::<f32>(&mask)?);
    let (result, mut output) = ports.write::<f32>(&[batch, heads, count, width])?;
    let split = ports.split(batch * heads * count * length * (3 + (size + width) / 16));
    let mut scratch = ports.scratch(split, block * length)?;
    ports.finish(move |memory| {
        let (queries, keys) = (memory.read(&queries), memory.read(&keys));
        let (values, mask) = (memory.read(&values), memory.read(&mask));
        let output = Grid::new(memory.write(&mut output), batch * heads * count, width);
        memory.share(split, batch * heads * blocks, memory.write(&mut scratch), |units, scores| {
            for unit in units {
                let (head, first) = (unit / blocks, unit % blocks * block);
                let own = head * count + first..head * count + count.min(first + block);
                let (key_head, height) = (head / (heads / key_heads), own.len());
                let products = Block {
                    input: &queries[own.start * size..],
                    starts: &query_rows.starts()[..height],
                    slices: &query_slices,
                    weights: Panels::F32(&keys[key_head * key_stride..]),
                    biases: &[],
                    activation: Activation::Identity,
                };
                tiler.multiply(&products, Grid::new(scores, height, length), &mut []);
                for (row, scores) in own.clone().zip(scores.chunks_mut(length)) {
                    let mask = mask_starts.get(row).map_or(&[][..], |&start| &mask[start..]);
                    weigh(scoring, scores, mask);
                }
                let mixture = Block {
                    input: scores,
                    starts: &score_rows.starts()[..height],
                    slices: &score_slices,
                    weights: Panels::F32(&values[key_head * value_stride..]),
                    ..products
                };
                // SAFETY: no two calls are given the same unit.
                tiler.multiply(&mixture, unsafe { output.claim(own, 0..width) }, &mut []);
            }
        });
        Ok(())
    })?;
    Ok(result)
}

/// The mask with a value for each key, and where each query's row of it starts.
fn mask_rows(
    plan: &mut Plan,
    mask: Option<&Value>,
    scores: [usize; 4],
) -> Result<(Value, Vec<usize>)> {
    let Some(mask) = mask else { return Ok((plan.list::<f32>(&[])?, Vec::new())) };
    let fits = broadcast_shape(mask.shape(), &scores)? == scores;
    ensure!(fits, "its mask {:?} does not fit its scores {scores:?}", mask.shape());
    let (rows, length) = (&mask.shape()[..mask.shape().len().saturating_sub(1)], scores[3]);
    let count = plan.budget.tabulate(element_count(&scores[..3])?)?;
    plan.budget.hold(count * size_of::<usize>())?;
    let starts = broadcast_offsets(rows, &scores[..3]).map(|row| row * length).collect();
    Ok((expand(plan, mask, &[rows, &[length]].concat())?, starts))
}
