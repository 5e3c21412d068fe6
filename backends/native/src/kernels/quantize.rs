//! `DynamicQuantizeLinear`: a scale and zero point for the range of the data at hand.

use anyhow::Result;

use super::activation::Activation;
use crate::plan::{Memory, Plan, ReadHandle, Value, WriteHandle};
use crate::simd::{Kernel, MAX_LANES, Vector};

const TOP_LEVEL: f32 = 255.0;

struct QuantizeToRange {
    input: ReadHandle<f32>,
    levels: WriteHandle<f32>,
    scale: WriteHandle<f32>,
    zero: WriteHandle<f32>,
}

/// The least and greatest of zero and the values, which are NaN if a value is not finite.
#[inline(always)]
fn range<V: Vector>(values: &[f32]) -> (f32, f32) {
    let zero = V::splat(0.0);
    let (mut low, mut high, mut poison) = (zero, zero, zero);
    for lanes in values.chunks(V::LANES) {
        let x = V::load_up_to(lanes);
        (low, high, poison) = (x.at_most(low), x.at_least(high), x.mul_add(zero, poison));
    }
    let (mut lows, mut highs) = ([0.0; MAX_LANES], [0.0; MAX_LANES]);
    low.store(&mut lows);
    high.store(&mut highs);
    let low = lows[..V::LANES].iter().fold(0.0, |a, &b| if b < a { b } else { a });
    let high = highs[..V::LANES].iter().fold(0.0, |a, &b| if b > a { b } else { a });
    (low + poison.sum(), high + poison.sum())
}

impl Kernel for QuantizeToRange {
    fn run<V: Vector>(&mut self, memory: &Memory) {
        let input = memory.read(&self.input);
        let (low, high) = V::enter(
            #[inline(always)]
            || range::<V>(input),
        );
        let scale = (high - low) / TOP_LEVEL;
        let scale = if scale == 0.0 { 1.0 } else { scale };
        let zero = (-low / scale).clamp(0.0, TOP_LEVEL).round_ties_even();
        Activation::Quantize { shift: 0.0, scale, zero, low: 0.0, high: TOP_LEVEL }
            .apply::<V>(Some(input), memory.write(&mut self.levels));
        memory.write(&mut self.scale)[0] = scale;
        memory.write(&mut self.zero)[0] = zero;
    }
}

/// The levels, the scale and the zero point, all as `f32`.
pub fn quantize_to_range(plan: &mut Plan, value: &Value) -> Result<[Value; 3]> {
    let mut ports = plan.ports();
    let input = ports.read(value)?;
    let (levels, scale, zero) = (ports.write(value.shape())?, ports.write(&[])?, ports.write(&[])?);
    ports.finish_kernel(QuantizeToRange {
        input,
        levels: levels.1,
        scale: scale.1,
        zero: zero.1,
    })?;
    Ok([levels.0, scale.0, zero.0])
}
