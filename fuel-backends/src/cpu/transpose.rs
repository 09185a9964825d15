//! Copies from column-major to row-major, in square tiles that are turned in registers.

use pulp::Arch;

use super::{
    copy::{Strided, copy_each},
    simd::vectorized,
};

/// Below this on either side, a plain loop is as fast.
pub(super) const MIN_SIDE: usize = 3;

/// # Safety
/// As for [`copy_matrix`](super::copy::copy_matrix). `to` must have a column stride of 1, and
/// `from` a row stride of 1.
pub(super) unsafe fn transpose<T: Copy>(
    arch: Arch,
    to: Strided,
    from: Strided,
    [rows, columns]: [usize; 2],
) {
    const TILE: usize = 8;
    #[cfg(target_arch = "x86_64")]
    if matches!(arch, Arch::V4(_)) && matches!(size_of::<T>(), 2 | 4) {
        // SAFETY: passed on from the caller, and the level has the instructions.
        return unsafe { x86::transpose_avx512::<T>(to, from, [rows, columns]) };
    }
    if rows.min(columns) < TILE {
        // SAFETY: passed on from the caller.
        return unsafe { copy_each::<T>(to, from, [rows, columns]) };
    }
    // The last tiles overlap.
    let starts =
        |len: usize| (0..len.div_ceil(TILE)).map(move |tile| (tile * TILE).min(len - TILE));
    vectorized!(arch, {
        for column in starts(columns) {
            for row in starts(rows) {
                let to = Strided::row_major(to.at::<T>(row, column), to.row_stride);
                let from = Strided::new(from.at::<T>(row, column), 1, from.column_stride);
                #[cfg(target_arch = "x86_64")]
                if size_of::<T>() == 4 && !matches!(arch, Arch::Scalar) {
                    // SAFETY: the tile is within the shape, and every level but one has AVX.
                    unsafe { x86::tile_avx(to, from) };
                    continue;
                }
                // SAFETY: the tile is within the shape.
                unsafe { copy_each::<T>(to, from, [TILE; 2]) };
            }
        }
    });
}

/// The compiler does not find these shuffles by itself.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Strided;

    /// Of 8 × 8 four-byte elements.
    #[target_feature(enable = "avx")]
    #[inline]
    pub unsafe fn tile_avx(to: Strided, from: Strided) {
        // SAFETY: the caller vouches for a whole tile of four-byte elements at both.
        unsafe {
            for row in [0, 4] {
                // Each holds four rows of one column, then of the column four further on.
                let pair = |column: usize| {
                    _mm256_loadu2_m128(from.at(row, column + 4), from.at(row, column))
                };
                let (c0, c1, c2, c3) = (pair(0), pair(1), pair(2), pair(3));
                let (low01, low23) = (_mm256_unpacklo_ps(c0, c1), _mm256_unpacklo_ps(c2, c3));
                let (high01, high23) = (_mm256_unpackhi_ps(c0, c1), _mm256_unpackhi_ps(c2, c3));
                _mm256_storeu_ps(to.at(row, 0), _mm256_shuffle_ps::<0x44>(low01, low23));
                _mm256_storeu_ps(to.at(row + 1, 0), _mm256_shuffle_ps::<0xEE>(low01, low23));
                _mm256_storeu_ps(to.at(row + 2, 0), _mm256_shuffle_ps::<0x44>(high01, high23));
                _mm256_storeu_ps(to.at(row + 3, 0), _mm256_shuffle_ps::<0xEE>(high01, high23));
            }
        }
    }

    /// In tiles of 16 × 16, which masks cut at the edges.
    #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
    pub unsafe fn transpose_avx512<T>(to: Strided, from: Strided, [rows, columns]: [usize; 2]) {
        for column in (0..columns).step_by(16) {
            for row in (0..rows).step_by(16) {
                let (to, from) =
                    (to.from(row, column, size_of::<T>()), from.from(row, column, size_of::<T>()));
                // SAFETY: the tile is within the shape, for which the caller vouches.
                unsafe {
                    match (rows - row, columns - column) {
                        (16.., 16..) => tile_avx512::<T>(to, from, 16, 16),
                        (height, width) => {
                            tile_avx512::<T>(to, from, height.min(16), width.min(16))
                        }
                    }
                }
            }
        }
    }

    /// Two-byte elements are turned as four.
    #[inline(always)]
    unsafe fn tile_avx512<T>(to: Strided, from: Strided, height: usize, width: usize) {
        let mask = |count: usize| ((1u32 << count) - 1) as u16;
        // SAFETY: masks keep every access within the tile, and the caller has the instructions.
        unsafe {
            let mut lines = [_mm512_setzero_si512(); 16];
            for (index, line) in lines.iter_mut().enumerate() {
                let start = from.at::<T>(0, index);
                match size_of::<T>() {
                    _ if index >= width => {}
                    2 => {
                        *line = _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(
                            mask(height),
                            start.cast(),
                        ))
                    }
                    _ => *line = _mm512_maskz_loadu_epi32(mask(height), start.cast()),
                }
            }
            // Each round swaps one bit of the line's index with one of the lane's.
            macro_rules! round {
                ($bit:literal, $low:expr, $high:expr) => {
                    for pair in 0..8 {
                        let line = pair + pair / $bit * $bit;
                        let (a, b) = (lines[line], lines[line + $bit]);
                        (lines[line], lines[line + $bit]) = ($low(a, b), $high(a, b));
                    }
                };
            }
            round!(1, _mm512_unpacklo_epi32, _mm512_unpackhi_epi32);
            round!(2, _mm512_unpacklo_epi64, _mm512_unpackhi_epi64);
            round!(4, _mm512_shuffle_i32x4::<0x88>, _mm512_shuffle_i32x4::<0xDD>);
            round!(8, _mm512_shuffle_i32x4::<0x88>, _mm512_shuffle_i32x4::<0xDD>);
            for row in 0..16 {
                // The first two rounds leave the middle lines of each four swapped.
                let (values, start) =
                    (lines[row & 12 | (row & 1) << 1 | (row & 2) >> 1], to.at::<T>(row, 0));
                match size_of::<T>() {
                    _ if row >= height => {}
                    2 => _mm256_mask_storeu_epi16(
                        start.cast(),
                        mask(width),
                        _mm512_cvtepi32_epi16(values),
                    ),
                    _ => _mm512_mask_storeu_epi32(start.cast(), mask(width), values),
                }
            }
        }
    }
}
