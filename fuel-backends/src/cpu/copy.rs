//! Moves elements between strided matrices, without regard to what they mean.

use pulp::Arch;

use super::simd::vectorized;

/// The start of a matrix, and the distances in elements between its rows and its columns.
#[derive(Clone, Copy)]
pub(super) struct Strided {
    pub start: *mut u8,
    pub row_stride: usize,
    pub column_stride: usize,
}

impl Strided {
    pub fn new<T>(start: *const T, row_stride: usize, column_stride: usize) -> Self {
        Self { start: start.cast_mut().cast(), row_stride, column_stride }
    }

    pub fn row_major<T>(start: *const T, row_stride: usize) -> Self {
        Self::new(start, row_stride, 1)
    }

    pub fn transposed(self) -> Self {
        Self::new(self.start, self.column_stride, self.row_stride)
    }

    /// The matrix from `row` and `column` on, for elements of `size` bytes.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize, size: usize) -> Self {
        let offset = row * self.row_stride + column * self.column_stride;
        Self { start: self.start.wrapping_add(offset * size), ..self }
    }

    #[inline(always)]
    fn at<T>(self, row: usize, column: usize) -> *mut T {
        let offset =
            row.wrapping_mul(self.row_stride).wrapping_add(column.wrapping_mul(self.column_stride));
        self.start.cast::<T>().wrapping_add(offset)
    }
}

/// Copies `[rows, columns]` elements of `size` bytes.
///
/// # Safety
/// Both matrices must be aligned and that large, and must not overlap.
pub(super) unsafe fn copy_matrix(
    arch: Arch,
    size: usize,
    to: Strided,
    from: Strided,
    shape: [usize; 2],
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match size {
            1 => copy::<u8>(arch, to, from, shape),
            2 => copy::<u16>(arch, to, from, shape),
            4 => copy::<u32>(arch, to, from, shape),
            _ => copy::<u64>(arch, to, from, shape),
        }
    }
}

const TILE: usize = 8;

unsafe fn copy<T: Copy>(arch: Arch, to: Strided, from: Strided, [rows, columns]: [usize; 2]) {
    let tiled = rows >= TILE && columns >= TILE;
    // SAFETY: every element touched is within the shape, for which the caller vouches.
    unsafe {
        match (to.column_stride, from.column_stride) {
            (1, 1) if columns >= TILE => vectorized!(arch, {
                (0..rows).for_each(|row| copy_run::<T>(to.at(row, 0), from.at(row, 0), columns))
            }),
            (1, 0) if columns >= TILE => vectorized!(arch, {
                for row in 0..rows {
                    std::slice::from_raw_parts_mut(to.at::<T>(row, 0), columns)
                        .fill(*from.at(row, 0));
                }
            }),
            (1, _) if tiled && from.row_stride == 1 => {
                transpose::<T>(arch, to, from, [rows, columns])
            }
            (_, 1) if tiled && to.row_stride == 1 => {
                transpose::<T>(arch, to.transposed(), from.transposed(), [columns, rows]);
            }
            _ if columns < TILE && rows > columns => {
                copy_each::<T>(to.transposed(), from.transposed(), [columns, rows]);
            }
            _ => copy_each::<T>(to, from, [rows, columns]),
        }
    }
}

/// Rows are often a few vectors long, where a call to `memcpy` costs as much as the copy.
#[inline(always)]
unsafe fn copy_run<T: Copy>(to: *mut T, from: *const T, count: usize) {
    const CHUNK: usize = 16;
    // SAFETY: the caller vouches for `count` elements at both.
    unsafe {
        if !(CHUNK..=16 * CHUNK).contains(&count) {
            return to.copy_from_nonoverlapping(from, count);
        }
        // The last chunk overlaps the one before it.
        for chunk in 0..count.div_ceil(CHUNK) {
            let at = (chunk * CHUNK).min(count - CHUNK);
            to.add(at).copy_from_nonoverlapping(from.add(at), CHUNK);
        }
    }
}

#[inline(always)]
unsafe fn copy_each<T: Copy>(to: Strided, from: Strided, [rows, columns]: [usize; 2]) {
    for row in 0..rows {
        for column in 0..columns {
            // SAFETY: within the shape, for which the caller vouches.
            unsafe { *to.at::<T>(row, column) = *from.at(row, column) };
        }
    }
}

/// Copies from column-major to row-major in square tiles, of which the last ones overlap.
unsafe fn transpose<T: Copy>(arch: Arch, to: Strided, from: Strided, [rows, columns]: [usize; 2]) {
    let starts =
        |len: usize| (0..len.div_ceil(TILE)).map(move |tile| (tile * TILE).min(len - TILE));
    let has_avx = cfg!(target_arch = "x86_64") && !matches!(arch, Arch::Scalar);
    vectorized!(arch, {
        for column in starts(columns) {
            for row in starts(rows) {
                let to = Strided::row_major(to.at::<T>(row, column), to.row_stride);
                let from = Strided::new(from.at::<T>(row, column), 1, from.column_stride);
                if has_avx && size_of::<T>() == 4 {
                    // SAFETY: the tile is within the shape, and every x86 level but one has AVX.
                    #[cfg(target_arch = "x86_64")]
                    unsafe {
                        transpose_tile_avx(to, from);
                    }
                } else {
                    // SAFETY: the tile is within the shape.
                    unsafe { copy_each::<T>(to, from, [TILE; 2]) };
                }
            }
        }
    });
}

/// The compiler does not find these shuffles by itself.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
#[inline]
unsafe fn transpose_tile_avx(to: Strided, from: Strided) {
    use std::arch::x86_64::*;
    // SAFETY: the caller vouches for a whole tile of four-byte elements at both.
    unsafe {
        for row in [0, 4] {
            // Each holds four rows of one column, then of the column four further on.
            let pair =
                |column: usize| _mm256_loadu2_m128(from.at(row, column + 4), from.at(row, column));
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
