//! One row of inputs at a time: each weight is read once, and the sums stay in registers.

use anyhow::Result;

use super::Product;
use super::weights::{Weight, panels, scale_and_bias};
use crate::kernels::activation::Activation;
use crate::plan::{Memory, Ports, Sink};
use crate::simd::{Kernel, MAX_LANES, Vector, math};

/// Two FMA units with a latency of four cycles need this many independent sums.
pub const PANEL_VECTORS: usize = 8;

/// Listing the inputs that are not zero pays from about this many columns on.
const MIN_SKIPPING_COLUMNS: usize = 48;

pub struct ByRow<W> {
    product: Product<W>,
    /// Room for the positions of the inputs that are not zero, if the others are skipped.
    nonzero: Option<Sink<u16>>,
}

impl<W> ByRow<W> {
    pub fn new(ports: &mut Ports<'_>, product: Product<W>, may_skip: bool) -> Result<ByRow<W>> {
        let room = product.depth + MAX_LANES;
        let skips = may_skip && product.columns >= MIN_SKIPPING_COLUMNS && room <= u16::MAX.into();
        let nonzero = if skips { Some(ports.write(&[room])?.1) } else { None };
        Ok(ByRow { product, nonzero })
    }
}

impl<W: Weight> Kernel for ByRow<W> {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let Product { depth, columns, activation, .. } = self.product;
        let (mut inputs, mut outputs) =
            (memory.read(&self.product.input), memory.write(&mut self.product.output));
        let mut room = self.nonzero.as_mut().map(|sink| memory.write(sink));
        while !outputs.is_empty() {
            let (input, output);
            (input, inputs) = inputs.split_at(depth);
            (output, outputs) = outputs.split_at_mut(columns);
            let nonzero = room.as_mut().map(|room| {
                let count = V::enter(
                    #[inline(always)]
                    || list_nonzero::<V>(input, room),
                );
                &room[..count]
            });
            let row = Row {
                input,
                nonzero,
                weights: memory.read(&self.product.weights),
                biases: memory.read(&self.product.biases),
                scales: memory.read(&self.product.scales),
                activation,
            };
            for (first, vectors) in panels(columns, V::LANES, PANEL_VECTORS) {
                match vectors {
                    8 => row.panel::<V, 8, 1>(first, output),
                    4 => row.panel::<V, 4, 2>(first, output),
                    2 => row.panel::<V, 2, 4>(first, output),
                    _ => row.panel::<V, 1, 8>(first, output),
                }
            }
            if !is_applied_in_registers(activation) {
                activation.apply::<V>(None, output);
            }
        }
    }
}

fn is_applied_in_registers(activation: Activation) -> bool {
    use Activation::*;
    matches!(activation, Identity | Relu | Tanh | Elu { .. })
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
        for lane in (0..V::LANES).step_by(4) {
            let before = (mask & ((1 << lane) - 1)).count_ones() as usize;
            let four = SET_BITS[(mask >> lane) as usize & 15] + bases;
            room[2 * before..][..8].copy_from_slice(&four.to_le_bytes());
            bases += FOUR_FURTHER;
        }
        count += mask.count_ones() as usize;
    }
    count
}

struct Row<'a, W> {
    input: &'a [f32],
    /// Positions in `input`, from `list_nonzero`.
    nonzero: Option<&'a [u16]>,
    weights: &'a [W],
    biases: &'a [f32],
    scales: &'a [f32],
    activation: Activation,
}

impl<W: Weight> Row<'_, W> {
    /// A narrow panel keeps `CHAINS` sums for each column, so that the FMA units stay as busy.
    #[inline(always)]
    fn panel<V: Vector, const VECTORS: usize, const CHAINS: usize>(
        &self,
        first: usize,
        output: &mut [f32],
    ) {
        V::enter(
            #[inline(always)]
            move || {
                let (depth, width) = (self.input.len(), VECTORS * V::LANES);
                let weights = &self.weights[first * depth..][..width * depth];
                let sums = self.sums::<V, VECTORS, CHAINS>(weights);
                self.finish(sums, first, &mut output[first..]);
            },
        );
    }

    #[inline(always)]
    fn sums<V: Vector, const VECTORS: usize, const CHAINS: usize>(
        &self,
        weights: &[W],
    ) -> [V; VECTORS] {
        let width = VECTORS * V::LANES;
        let mut chains = [[V::splat(0.0); VECTORS]; CHAINS];
        if let Some(nonzero) = self.nonzero {
            let (groups, rest) = nonzero.as_chunks::<CHAINS>();
            for group in groups {
                for (sums, &at) in chains.iter_mut().zip(group) {
                    self.add_listed(sums, weights, at.into());
                }
            }
            for &at in rest {
                self.add_listed(&mut chains[0], weights, at.into());
            }
        } else {
            let (groups, rest) = self.input.as_chunks::<CHAINS>();
            let (grouped, ungrouped) = weights.split_at(groups.len() * CHAINS * width);
            for (group, weights) in groups.iter().zip(grouped.chunks_exact(CHAINS * width)) {
                for chain in 0..CHAINS {
                    add_input(&mut chains[chain], group[chain], &weights[chain * width..]);
                }
            }
            for (&input, weights) in rest.iter().zip(ungrouped.chunks_exact(width)) {
                add_input(&mut chains[0], input, weights);
            }
        }
        for gap in [4, 2, 1] {
            let pairs = if 2 * gap <= CHAINS { gap } else { 0 };
            for chain in 0..pairs {
                let other = chains[chain + gap];
                for (sum, other) in chains[chain].iter_mut().zip(other) {
                    *sum = *sum + other;
                }
            }
        }
        chains[0]
    }

    #[inline(always)]
    fn add_listed<V: Vector, const VECTORS: usize>(
        &self,
        sums: &mut [V; VECTORS],
        weights: &[W],
        at: usize,
    ) {
        let width = VECTORS * V::LANES;
        // SAFETY: `list_nonzero` lists only positions in the input, and `panel` cut the weights
        // to `width` for each of those.
        let (input, weights) = unsafe {
            (*self.input.get_unchecked(at), weights.get_unchecked(at * width..(at + 1) * width))
        };
        add_input(sums, input, weights);
    }

    #[inline(always)]
    fn finish<V: Vector, const VECTORS: usize>(
        &self,
        mut sums: [V; VECTORS],
        first: usize,
        output: &mut [f32],
    ) {
        let width = VECTORS * V::LANES;
        let biases = &self.biases[first..][..width];
        let scales = if W::IS_NARROW { &self.scales[first..][..width] } else { &[] };
        for (vector, sum) in sums.iter_mut().enumerate() {
            *sum = scale_and_bias::<V, W>(*sum, scales, biases, vector * V::LANES);
        }
        let (last, whole) = (VECTORS - 1, (VECTORS - 1) * V::LANES);
        let (output, tail) = output.split_at_mut(whole);
        macro_rules! store {
            (|$x:ident| $activated:expr) => {{
                for vector in 0..last {
                    let $x = sums[vector];
                    $activated.store(&mut output[vector * V::LANES..]);
                }
                let $x = sums[last];
                $activated
            }};
        }
        let last = match self.activation {
            Activation::Relu => store!(|x| math::relu(x)),
            Activation::Tanh => store!(|x| math::tanh(x)),
            Activation::Elu { alpha } => store!(|x| math::elu(x, alpha)),
            _ => store!(|x| x),
        };
        last.store_up_to(tail);
    }
}

#[inline(always)]
fn add_input<V: Vector, W: Weight, const VECTORS: usize>(
    sums: &mut [V; VECTORS],
    input: f32,
    weights: &[W],
) {
    let input = V::splat(input);
    for (vector, sum) in sums.iter_mut().enumerate() {
        *sum = W::load::<V>(&weights[vector * V::LANES..]).mul_add(input, *sum);
    }
}
