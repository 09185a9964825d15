//! Conversions between the half types, as bits, and `f32`.

use fuel_core::DType;
use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use pulp::Arch;

use super::simd::vectorized;

#[inline(always)]
pub(super) fn bf16_to_f32(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// Rounds to nearest, ties to even. It has no branch, unlike `half`'s, so that it vectorises.
#[inline(always)]
pub(super) fn f32_to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7FFF).wrapping_add(bits >> 16 & 1);
    ((if value.is_nan() { bits | 0x40_0000 } else { rounded }) >> 16) as u16
}

/// For loops that widen in registers; whole slices are faster through [`widen`].
#[inline(always)]
pub(super) fn f16_to_f32(bits: u16) -> f32 {
    const BIAS_GAP: u32 = (127 - 15) << 23;
    const LEAST_NORMAL: f32 = f32::from_bits(BIAS_GAP + (1 << 23));
    let magnitude = u32::from(bits & 0x7FFF) << 13;
    let rebiased = magnitude.wrapping_add(BIAS_GAP);
    let subnormal = f32::from_bits(rebiased.wrapping_add(1 << 23)) - LEAST_NORMAL;
    let finite = if magnitude < 1 << 23 { subnormal.to_bits() } else { rebiased };
    let unsigned = if magnitude >= 31 << 23 { magnitude | 0x7F80_0000 } else { finite };
    f32::from_bits(unsigned | u32::from(bits & 0x8000) << 16)
}

pub(super) fn widen(arch: Arch, dtype: DType, to: &mut [f32], from: &[u16]) {
    match dtype {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every level but one has F16C.
        DType::F16 if !matches!(arch, Arch::Scalar) => unsafe { x86::widen(to, from) },
        DType::F16 => from.reinterpret_cast::<half::f16>().convert_to_f32_slice(to),
        _ => vectorized!(
            arch,
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = bf16_to_f32(from))
        ),
    }
}

pub(super) fn narrow(arch: Arch, dtype: DType, to: &mut [u16], from: &[f32]) {
    match dtype {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every level but one has F16C.
        DType::F16 if !matches!(arch, Arch::Scalar) => unsafe { x86::narrow(to, from) },
        DType::F16 => to.reinterpret_cast_mut::<half::f16>().convert_from_f32_slice(from),
        _ => vectorized!(
            arch,
            to.iter_mut().zip(from).for_each(|(to, &from)| *to = f32_to_bf16(from))
        ),
    }
}

/// `half` makes a call for each eight values, which takes several times as long as converting them.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    #[target_feature(enable = "f16c")]
    pub fn widen(to: &mut [f32], from: &[u16]) {
        by_eights(to, from, |bits| cast(_mm256_cvtph_ps(cast(bits))));
    }

    #[target_feature(enable = "f16c")]
    pub fn narrow(to: &mut [u16], from: &[f32]) {
        by_eights(to, from, |values| {
            cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(values)))
        });
    }

    #[inline(always)]
    fn by_eights<A: Copy + Default, R: Copy>(
        to: &mut [R],
        from: &[A],
        convert: impl Fn([A; 8]) -> [R; 8],
    ) {
        let ((results, last), (chunks, rest)) = (to.as_chunks_mut(), from.as_chunks());
        for (result, &chunk) in results.iter_mut().zip(chunks) {
            *result = convert(chunk);
        }
        if !rest.is_empty() {
            let padded = std::array::from_fn(|at| rest.get(at).copied().unwrap_or_default());
            last.copy_from_slice(&convert(padded)[..rest.len()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conversions_agree_with_the_half_crate() {
        let same = |a: f32, b: f32| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        for bits in 0..=u16::MAX {
            assert!(same(f16_to_f32(bits), half::f16::from_bits(bits).to_f32()), "{bits:#x}");
            for low in [0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF] {
                let value = f32::from_bits(u32::from(bits) << 16 | low);
                let rounded = bf16_to_f32(f32_to_bf16(value));
                assert!(same(rounded, half::bf16::from_f32(value).to_f32()), "{value:e}");
            }
        }
    }
}
