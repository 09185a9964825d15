//! Random draws for a run of positions, many Philox blocks at a time.

use std::f64::consts::TAU;

use fuel_core::{DType, kernel::Distribution, philox};
use pulp::Arch;

use crate::cpu::{math, simd::vectorized};

/// The Philox blocks computed together.
const BATCH: usize = 64;

/// Fills `results`, in the compute type of `dtype`, with the draws from position `start` on.
pub(super) fn draw(
    arch: Arch,
    (distribution, dtype): (Distribution, DType),
    stream: (u64, u64),
    start: usize,
    results: &mut [u8],
) {
    use Distribution::*;
    use philox::{unit_f32, unit_f64, wide_words};
    let bits = Distribution::uniform_bits(dtype);
    macro_rules! from_blocks {
        ($($convert:tt)+) => {
            fill(arch, stream, start, bytemuck::cast_slice_mut(results), #[inline(always)] $($convert)+)
        };
    }
    match (distribution, dtype.size_in_bytes() == 8) {
        (Bits, false) => from_blocks!(|block| block),
        (Bits, true) => fill(arch, stream, start, bytemuck::cast_slice_mut(results), wide_words),
        (Uniform, false) => from_blocks!(|[a, b, c, d]| {
            [unit_f32(a, bits), unit_f32(b, bits), unit_f32(c, bits), unit_f32(d, bits)]
        }),
        (Uniform, true) => from_blocks!(|block| {
            let [a, b] = wide_words(block);
            [unit_f64(a), unit_f64(b)]
        }),
        (Normal, false) => from_blocks!(|[a, b, c, d]| {
            let ([first, second], [third, fourth]) = (normal_pair(a, b), normal_pair(c, d));
            [first, second, third, fourth]
        }),
        (Normal, true) => from_blocks!(|block| {
            let [u, v] = wide_words(block).map(unit_f64);
            let (radius, (sine, cosine)) = ((-2.0 * (1.0 - u).ln()).sqrt(), (TAU * v).sin_cos());
            [radius * cosine, radius * sine]
        }),
    }
}

#[inline(always)]
fn normal_pair(u: u32, v: u32) -> [f32; 2] {
    let radius = (-2.0 * math::log(1.0 - philox::unit_f32(u, f32::MANTISSA_DIGITS))).sqrt();
    let (sine, cosine) = math::sin_cos_turns(philox::unit_f32(v, f32::MANTISSA_DIGITS));
    [radius * cosine, radius * sine]
}

#[inline(always)]
fn fill<T: Copy + Default, const PER_BLOCK: usize>(
    arch: Arch,
    (seed, counter): (u64, u64),
    start: usize,
    mut results: &mut [T],
    convert: impl Fn([u32; 4]) -> [T; PER_BLOCK],
) {
    let (mut counter, mut skip) =
        (counter.wrapping_add((start / PER_BLOCK) as u64), start % PER_BLOCK);
    let mut batch = [[T::default(); PER_BLOCK]; BATCH];
    while !results.is_empty() {
        let blocks = &mut batch[..(skip + results.len()).div_ceil(PER_BLOCK).min(BATCH)];
        vectorized!(arch, {
            for (index, values) in blocks.iter_mut().enumerate() {
                *values = convert(philox::block(seed, counter.wrapping_add(index as u64)));
            }
        });
        let values = &blocks.as_flattened()[skip..];
        let (filled, rest) = results.split_at_mut(values.len().min(results.len()));
        filled.copy_from_slice(&values[..filled.len()]);
        (results, counter, skip) = (rest, counter.wrapping_add(BATCH as u64), 0);
    }
}
