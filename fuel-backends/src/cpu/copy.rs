//! Moves elements between strided matrices, without regard to what they mean.

use pulp::Arch;

use super::{
    simd::vectorized,
    transpose::{MIN_SIDE, transpose},
};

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
    pub fn at<T>(self, row: usize, column: usize) -> *mut T {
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
    let tiled = rows.min(columns) >= MIN_SIDE && rows * columns >= TILE * TILE;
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
            (1, 2) if columns >= TILE => vectorized!(arch, {
                (0..rows).for_each(|row| copy_evens::<T>(to.at(row, 0), from.at(row, 0), columns))
            }),
            (1, _) if tiled && from.row_stride == 1 => {
                transpose::<T>(arch, to, from, [rows, columns])
            }
            (_, 1) if tiled && to.row_stride == 1 => {
                transpose::<T>(arch, to.transposed(), from.transposed(), [columns, rows]);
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

/// Copies every other element. The compiler's own loop would leave a short row to its scalar tail.
#[inline(always)]
unsafe fn copy_evens<T: Copy>(to: *mut T, from: *const T, count: usize) {
    // SAFETY: the caller vouches for the elements from the first to the last that is copied.
    unsafe {
        // The last chunk overlaps the one before it.
        for chunk in 0..count.div_ceil(TILE) {
            let at = (chunk * TILE).min(count - TILE);
            let [low, high] =
                [0, TILE - 1].map(|skip| from.add(2 * at + skip).cast::<[T; TILE]>().read());
            let even = |lane: usize| {
                if lane < TILE / 2 { low[2 * lane] } else { high[2 * lane + 1 - TILE] }
            };
            to.add(at).cast::<[T; TILE]>().write(std::array::from_fn(even));
        }
    }
}

/// One element at a time, with the inner loop along the longer side if rows are short.
#[inline(always)]
pub(super) unsafe fn copy_each<T: Copy>(to: Strided, from: Strided, [rows, columns]: [usize; 2]) {
    let (to, from, rows, columns) = match columns < TILE && rows > columns {
        true => (to.transposed(), from.transposed(), columns, rows),
        false => (to, from, rows, columns),
    };
    for row in 0..rows {
        for column in 0..columns {
            // SAFETY: within the shape, for which the caller vouches.
            unsafe { *to.at::<T>(row, column) = *from.at(row, column) };
        }
    }
}
