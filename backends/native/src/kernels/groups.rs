//! Group normalisation of images whose channels come last.

use anyhow::{Result, ensure};

use super::activation::Activation;
use crate::plan::{Memory, Plan, ReadHandle, Value, WriteHandle};
use crate::simd::{Kernel, MAX_LANES, Vector};

/// Sums start again after this many pixels, so that those of a large image lose no accuracy.
const PIXELS_A_SUM: usize = 256;

pub struct GroupNorm {
    pub groups: usize,
    pub epsilon: f32,
    /// One for each channel.
    pub gains: Vec<f32>,
    pub biases: Vec<f32>,
    pub activation: Activation,
}

struct Normalize {
    input: ReadHandle<f32>,
    output: WriteHandle<f32>,
    /// For each channel: its group's mean, and two sums that then become its gain and bias.
    terms: WriteHandle<f32>,
    norm: GroupNorm,
    /// The number of values in one image.
    image: usize,
}

impl Kernel for Normalize {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let (norm, terms) = (&self.norm, memory.write(&mut self.terms));
        let (means, rest) = terms.split_at_mut(terms.len() / 3);
        let (sums, squares) = rest.split_at_mut(means.len());
        let (channels, outputs) = (norm.gains.len(), memory.write(&mut self.output));
        let images = memory.read(&self.input).chunks(self.image);
        for (from, to) in images.zip(outputs.chunks_mut(self.image)) {
            means.fill(0.0);
            add_up::<V>(from, channels, means, sums, squares);
            norm.find_means(from.len(), sums, means);
            add_up::<V>(from, channels, means, sums, squares);
            norm.find_gains(from.len(), sums, squares);
            V::enter(
                #[inline(always)]
                || {
                    for at in (0..channels).step_by(V::LANES) {
                        let mean = V::load(&means[at..]);
                        let (gain, bias) = (V::load(&squares[at..]), V::load(&sums[at..]));
                        for (from, to) in from.chunks(channels).zip(to.chunks_mut(channels)) {
                            let x = V::load_up_to(&from[at..]);
                            (x - mean).mul_add(gain, bias).store_up_to(&mut to[at..]);
                        }
                    }
                },
            );
        }
        norm.activation.apply::<V>(None, outputs);
    }
}

/// For each channel, the sums of its distances from its mean, and of their squares.
fn add_up<V: Vector>(
    image: &[f32],
    channels: usize,
    means: &[f32],
    sums: &mut [f32],
    squares: &mut [f32],
) {
    V::enter(
        #[inline(always)]
        || {
            sums.fill(0.0);
            squares.fill(0.0);
            for pixels in image.chunks(PIXELS_A_SUM * channels) {
                for at in (0..channels).step_by(V::LANES) {
                    let (mean, mut sum, mut square) =
                        (V::load(&means[at..]), V::splat(0.0), V::splat(0.0));
                    for pixel in pixels.chunks(channels) {
                        let distance = V::load_up_to(&pixel[at..]) - mean;
                        (sum, square) = (sum + distance, distance.mul_add(distance, square));
                    }
                    (V::load(&sums[at..]) + sum).store(&mut sums[at..]);
                    (V::load(&squares[at..]) + square).store(&mut squares[at..]);
                }
            }
        },
    );
}

impl GroupNorm {
    #[inline(never)]
    fn find_means(&self, count: usize, sums: &[f32], means: &mut [f32]) {
        let (width, share) = (self.gains.len() / self.groups, self.groups as f32 / count as f32);
        for (sums, means) in sums.chunks(width).zip(means.chunks_mut(width)).take(self.groups) {
            means.fill(sums.iter().sum::<f32>() * share);
        }
    }

    /// Turns the sums into biases, and the squares into gains.
    #[inline(never)]
    fn find_gains(&self, count: usize, sums: &mut [f32], squares: &mut [f32]) {
        let (width, share) = (self.gains.len() / self.groups, self.groups as f32 / count as f32);
        let own = self.gains.chunks(width).zip(self.biases.chunks(width));
        let found = sums.chunks_mut(width).zip(squares.chunks_mut(width));
        for ((gains, biases), (sums, squares)) in own.zip(found) {
            // What is left of the mean is its rounding error, which matters when the spread is small.
            let left = sums.iter().sum::<f32>() * share;
            let variance = (squares.iter().sum::<f32>() * share - left * left).abs();
            let scale = (variance + self.epsilon).sqrt().recip();
            for ((gain, bias), (sum, square)) in
                gains.iter().zip(biases).zip(sums.iter_mut().zip(squares))
            {
                *square = gain * scale;
                *sum = bias - left * *square;
            }
        }
    }
}

/// The first axis of `images` counts them, and the last has the channels.
pub fn normalize_groups(plan: &mut Plan, images: &Value, norm: GroupNorm) -> Result<Value> {
    let channels = norm.gains.len();
    let fits = images.count() > 0
        && [images.shape().last(), Some(&norm.biases.len())] == [Some(&channels); 2]
        && channels.is_multiple_of(norm.groups);
    ensure!(fits, "its scales and biases do not fit its channels");
    plan.budget.hold(2 * size_of_val(&norm.gains[..]))?;
    let mut ports = plan.ports();
    let (input, image) = (ports.read(images)?, images.count() / images.shape()[0]);
    let (result, output) = ports.write(images.shape())?;
    let terms = ports.write(&[3, channels.next_multiple_of(MAX_LANES)])?.1;
    ports.finish_kernel(Normalize { input, output, terms, norm, image })?;
    Ok(result)
}
