//! Finds NaN and infinity, which every action pays for.

use rldb_tensor::{DataType, read_f64};

/// Only NaN and infinity have all of these bits. They are tested as integers, since a controller may
/// have made float arithmetic on such values trap.
const EXPONENT: u32 = 0x7f80_0000;
const BLOCK_BYTES: usize = 32;

#[inline(always)]
pub(super) fn is_finite(data_type: DataType, bytes: &[u8]) -> bool {
    if data_type != DataType::F32 {
        return rldb_tensor::all_finite(data_type, bytes);
    }
    let Some(last) = bytes.last_chunk::<BLOCK_BYTES>() else {
        return exponents(bytes).all(|exponent| exponent != EXPONENT);
    };
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return unsafe { are_finite_with_avx2(bytes, last) };
    }
    are_finite(bytes, last)
}

#[inline(always)]
fn exponents(floats: &[u8]) -> impl Iterator<Item = u32> {
    floats.as_chunks().0.iter().map(|&float| u32::from_le_bytes(float) & EXPONENT)
}

/// The `last` block may overlap the whole ones, so that no values are left to take one by one. The
/// loops have no early exit, so that they are vectorised.
#[inline(never)]
fn are_finite(floats: &[u8], last: &[u8; BLOCK_BYTES]) -> bool {
    let whole = floats.as_chunks::<BLOCK_BYTES>().0.as_flattened();
    exponents(whole).fold(0, u32::max).max(exponents(last).fold(0, u32::max)) != EXPONENT
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn are_finite_with_avx2(floats: &[u8], last: &[u8; BLOCK_BYTES]) -> bool {
    use std::arch::x86_64::*;
    let full = _mm256_set1_epi32(EXPONENT as i32);
    let exponents = |block: &[u8; BLOCK_BYTES]| _mm256_and_si256(bytemuck::cast(*block), full);
    let blocks = floats.as_chunks().0.iter();
    let most = blocks.fold(exponents(last), |most, block| _mm256_max_epu32(most, exponents(block)));
    _mm256_movemask_epi8(_mm256_cmpeq_epi32(most, full)) == 0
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
        for length in [1, 3, 7, 8, 9, 63, 64, 65, 131] {
            let floats: Vec<f32> = good.into_iter().cycle().take(length).collect();
            let bytes = bytemuck::cast_slice(&floats);
            assert!(is_finite(DataType::F32, bytes));
            assert!(bytes.last_chunk().is_none_or(|last| are_finite(bytes, last)));
            for at in 0..length {
                for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
                    let mut floats = floats.clone();
                    floats[at] = bad;
                    let bytes = bytemuck::cast_slice(&floats);
                    assert!(!is_finite(DataType::F32, bytes));
                    assert!(bytes.last_chunk().is_none_or(|last| !are_finite(bytes, last)));
                    assert_eq!(first_not_finite(DataType::F32, bytes).0, at);
                }
            }
        }
    }
}
