//! One row of inputs that are mostly zero, as after a ReLU. The weights of the zeros are not read.
//!
//! Each input's weights lie together, so that few of the cache lines that the CPU fetches ahead
//! belong to skipped inputs. That is too wide for the registers, so the sums are kept in memory.

use anyhow::Result;

use super::Product;
use super::weights::{Weight, scale_and_bias};
use crate::kernels::activation::Activation;
use crate::plan::{Memory, Ports, WriteHandle};
use crate::simd::{Kernel, MAX_LANES, Vector};

/// Columns are padded to blocks of this many vectors.
pub const BLOCK_VECTORS: usize = 4;

/// Positions are listed as `u16`.
pub const MAX_DEPTH: usize = u16::MAX as usize - MAX_LANES;

/// The inputs that are added to the sums in one pass over them.
const GROUP: usize = 8;

pub struct Skipping<W> {
    product: Product<W>,
    positions: WriteHandle<u16>,
    sums: WriteHandle<f32>,
}

impl<W> Skipping<W> {
    /// `width` is the number of columns with their padding.
    pub fn new(ports: &mut Ports<'_>, product: Product<W>, width: usize) -> Result<Skipping<W>> {
        let (positions, sums) =
            (ports.write(&[product.depth + MAX_LANES])?, ports.write(&[width])?);
        Ok(Skipping { product, positions: positions.1, sums: sums.1 })
    }
}

impl<W: Weight> Kernel for Skipping<W> {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let Skipping { product, positions, sums } = self;
        V::enter(
            #[inline(always)]
            move || {
                let (mut inputs, mut outputs) =
                    (memory.read(&product.input), memory.write(&mut product.output));
                let (positions, sums) = (memory.write(positions), memory.write(sums));
                while !outputs.is_empty() {
                    let (input, output);
                    (input, inputs) = inputs.split_at(product.depth);
                    (output, outputs) = outputs.split_at_mut(product.columns);
                    let count = list_nonzero::<V>(input, positions);
                    add_up::<V, W>(input, &positions[..count], memory.read(&product.weights), sums);
                    let (scales, biases) =
                        (memory.read(&product.scales), memory.read(&product.biases));
                    let floor = V::splat(product.activation.floor());
                    for at in (0..output.len()).step_by(V::LANES) {
                        let result =
                            scale_and_bias::<V, W>(V::load(&sums[at..]), scales, biases, at);
                        result.at_least(floor).store_up_to(&mut output[at..]);
                    }
                    if product.activation != Activation::Relu {
                        product.activation.apply::<V>(None, output);
                    }
                }
            },
        );
    }
}

/// For each mask of four bits, the positions of those that are set, as four `u16`.
const SET_BITS: [u64; 16] = {
    let mut table = [0; 16];
    let mut mask = 1;
    while mask < 16 {
        table[mask] = table[mask & (mask - 1)] << 16 | mask.trailing_zeros() as u64;
        mask += 1;
    }
    table
};

/// Writes the positions of the inputs that are not zero, and returns how many there are. It has
/// no branch on the data, which would be mispredicted half of the time.
#[inline(always)]
fn list_nonzero<V: Vector>(input: &[f32], positions: &mut [u16]) -> usize {
    const FOUR_FURTHER: u64 = 0x0004_0004_0004_0004;
    let (mut count, mut bases) = (0, 0);
    for lanes in input.chunks(V::LANES) {
        let mask = V::load_up_to(lanes).nonzero_lanes();
        let room: &mut [u8] = bytemuck::cast_slice_mut(&mut positions[count..count + V::LANES]);
        for quarter in 0..V::LANES / 4 {
            let before = (mask & ((1 << (4 * quarter)) - 1)).count_ones() as usize;
            let four = SET_BITS[(mask >> (4 * quarter)) as usize & 15] + bases;
            room[2 * before..][..8].copy_from_slice(&four.to_le_bytes());
            bases += FOUR_FURTHER;
        }
        count += mask.count_ones() as usize;
    }
    count
}

#[inline(always)]
fn add_up<V: Vector, W: Weight>(input: &[f32], positions: &[u16], weights: &[W], sums: &mut [f32]) {
    let (width, block) = (sums.len(), BLOCK_VECTORS * V::LANES);
    for sums in sums.chunks_exact_mut(V::LANES) {
        V::splat(0.0).store(sums);
    }
    for group in positions.chunks(GROUP) {
        // A short group is filled up with its last row of weights, times zero.
        let (mut values, mut rows) = ([V::splat(0.0); GROUP], [weights.as_ptr(); GROUP]);
        for member in 0..GROUP {
            let at = usize::from(group[member.min(group.len() - 1)]);
            values[member] =
                V::splat(f32::from_bits(input[at].to_bits() * u32::from(member < group.len())));
            rows[member] = weights[at * width..][..width].as_ptr();
        }
        for (index, sums) in sums.chunks_exact_mut(block).enumerate() {
            let mut totals = [V::splat(0.0); BLOCK_VECTORS];
            for (vector, total) in totals.iter_mut().enumerate() {
                *total = V::load(&sums[vector * V::LANES..]);
            }
            for member in 0..GROUP {
                // SAFETY: each row is as long as the sums, of which this is a whole block.
                let row =
                    unsafe { std::slice::from_raw_parts(rows[member].add(index * block), block) };
                for (vector, total) in totals.iter_mut().enumerate() {
                    *total =
                        W::load::<V>(&row[vector * V::LANES..]).mul_add(values[member], *total);
                }
            }
            for (vector, total) in totals.iter().enumerate() {
                total.store(&mut sums[vector * V::LANES..]);
            }
        }
    }
}
