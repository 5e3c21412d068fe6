//! A layer with only a few columns, such as the last of most policies: lanes run along the inputs.

use super::Product;
use crate::plan::Memory;
use crate::simd::{Kernel, Vector};

const CHAINS: usize = 4;

pub struct ByColumn(pub Product<f32>);

impl Kernel for ByColumn {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let product = &mut self.0;
        V::enter(
            #[inline(always)]
            move || {
                let (depth, columns) = (product.depth, product.columns);
                let stride = depth.next_multiple_of(V::LANES);
                let (weights, biases) =
                    (memory.read(&product.weights), memory.read(&product.biases));
                let (mut inputs, outputs) =
                    (memory.read(&product.input), memory.write(&mut product.output));
                let mut rest = &mut *outputs;
                while !rest.is_empty() {
                    let (input, output);
                    (output, rest) = rest.split_at_mut(columns);
                    (input, inputs) = inputs.split_at(depth);
                    for (pair, output) in output.chunks_mut(2).enumerate() {
                        let weights = weights[2 * pair * stride..][..2 * stride].split_at(stride);
                        let (first, second) = two_dots::<V>(input, weights);
                        output[0] = first + biases[2 * pair];
                        if let Some(output) = output.get_mut(1) {
                            *output = second + biases[2 * pair + 1];
                        }
                    }
                }
                product.activation.apply::<V>(None, outputs);
            },
        );
    }
}

#[inline(always)]
fn two_dots<V: Vector>(input: &[f32], (first, second): (&[f32], &[f32])) -> (f32, f32) {
    let block = CHAINS * V::LANES;
    let (mut firsts, mut seconds) = ([V::splat(0.0); CHAINS], [V::splat(0.0); CHAINS]);
    let weights = first.chunks_exact(block).zip(second.chunks_exact(block));
    for (input, (first, second)) in input.chunks_exact(block).zip(weights) {
        for chain in 0..CHAINS {
            let at = chain * V::LANES;
            let x = V::load(&input[at..]);
            firsts[chain] = x.mul_add(V::load(&first[at..]), firsts[chain]);
            seconds[chain] = x.mul_add(V::load(&second[at..]), seconds[chain]);
        }
    }
    let mut first_sum = (firsts[0] + firsts[1]) + (firsts[2] + firsts[3]);
    let mut second_sum = (seconds[0] + seconds[1]) + (seconds[2] + seconds[3]);
    for at in (input.len() / block * block..input.len()).step_by(V::LANES) {
        let x = V::load_up_to(&input[at..]);
        first_sum = x.mul_add(V::load(&first[at..]), first_sum);
        second_sum = x.mul_add(V::load(&second[at..]), second_sum);
    }
    (first_sum.sum(), second_sum.sum())
}
