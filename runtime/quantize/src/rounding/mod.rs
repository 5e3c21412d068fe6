//! The quantizer's inner loops: statistics of a layer's inputs, and rounding that uses them.

mod compensate;
mod magnitudes;
mod moments;
mod pairs;

use std::iter::Sum;
use std::ops::{Add, Mul};

pub use compensate::{Rounded, round_compensated, round_to_nearest};
pub use magnitudes::Magnitudes;
pub use moments::Moments;
pub use pairs::Pairs;

/// The largest level. -128 is left out, so that the range is symmetric.
pub const TOP_LEVEL: f32 = 127.0;

/// The scale that maps `peak` to the top level. It is never zero or denormal.
pub fn scale_for(peak: f32) -> f32 {
    if peak > 0.0 { (peak / TOP_LEVEL).max(f32::MIN_POSITIVE) } else { 1.0 }
}

/// The largest magnitude, which is infinite if there is a NaN.
pub fn peak(values: &[f32]) -> f32 {
    let bits = values.iter().fold(0, |most, value| value.abs().to_bits().max(most));
    f32::from_bits(bits.min(f32::INFINITY.to_bits()))
}

/// The products are summed in eight lanes, so that the compiler can use vector instructions.
pub fn dot<T>(a: &[T], b: &[T]) -> T
where
    T: Copy + Default + Add<Output = T> + Mul<Output = T> + Sum,
{
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut lanes = [T::default(); 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            lanes[lane] = lanes[lane] + a[lane] * b[lane];
        }
    }
    lanes.into_iter().sum::<T>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| a * b).sum::<T>()
}

/// This many `f32` sums fit in the vector registers at once.
const LANES: usize = 32;

/// The sum of the rows, each times its share. It is the inner loop of the matrix products, and the
/// compiler would not keep the sums in registers if it were inlined.
#[inline(never)]
fn weighted_sum(shares: &[f32], rows: &[[f32; LANES]]) -> [f32; LANES] {
    let mut sums = [0.0; LANES];
    for (share, row) in shares.iter().zip(rows) {
        sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += share * value);
    }
    sums
}
