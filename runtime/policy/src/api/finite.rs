//! Finds NaN and infinity, which every action pays for.

use rldb_tensor::{DataType, read_f64};

const EXPONENT: u32 = 0x7f80_0000;

#[inline]
pub(super) fn is_finite(data_type: DataType, bytes: &[u8]) -> bool {
    if data_type != DataType::F32 {
        return rldb_tensor::all_finite(data_type, bytes);
    }
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 256 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { are_finite_with_avx2(bytes) };
    }
    are_finite(bytes)
}

/// Only a full exponent carries into the sign bit when one is added to it. The loop has no early
/// exit, so that it is vectorised, and no float arithmetic, which a controller may have made trap.
#[inline(always)]
fn are_finite(floats: &[u8]) -> bool {
    let carry = |float: &[u8; 4]| (u32::from_le_bytes(*float) & EXPONENT) + (1 << 23);
    floats.as_chunks().0.iter().fold(0, |all, float| all | carry(float)) >> 31 == 0
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn are_finite_with_avx2(floats: &[u8]) -> bool {
    are_finite(floats)
}

pub(super) fn values(data_type: DataType, bytes: &[u8]) -> impl Iterator<Item = f64> {
    bytes.chunks_exact(data_type.size_bytes()).map(move |element| read_f64(data_type, element))
}

/// The place and the value of the first that is not finite, for a message.
#[cold]
pub(super) fn first_not_finite(data_type: DataType, bytes: &[u8]) -> (usize, f64) {
    values(data_type, bytes).enumerate().find(|(_, value)| !value.is_finite()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_value_is_found_at_any_place_of_any_length() {
        let good = [f32::MAX, f32::MIN, f32::MIN_POSITIVE / 2.0, -0.0, 1.0];
        for length in [1, 3, 4, 9, 63, 64, 65, 131] {
            let floats: Vec<f32> = good.into_iter().cycle().take(length).collect();
            assert!(is_finite(DataType::F32, bytemuck::cast_slice(&floats)));
            for at in 0..length {
                for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
                    let mut floats = floats.clone();
                    floats[at] = bad;
                    let bytes = bytemuck::cast_slice(&floats);
                    assert!(!is_finite(DataType::F32, bytes));
                    assert_eq!(first_not_finite(DataType::F32, bytes).0, at);
                }
            }
        }
    }
}
