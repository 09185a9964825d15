//! A vector times a matrix. Memory sets its speed, so the matrix is read once, as it is stored.

use std::slice;

use fuel_core::DType;
use pulp::Arch;

use super::{Element, Matrix};
use crate::cpu::{
    block::{LANES, fold_lanes},
    halves::{bf16_to_f32, f16_to_f32},
    lookahead::{Intent, prefetch},
    simd::vectorized,
};

/// The rows or columns of the matrix that are read side by side.
const STREAMS: usize = 4;
/// How far ahead of itself a stream fetches.
const PREFETCH_BYTES: usize = 2048;

/// Whether [`multiply`] can read the matrix.
pub(in crate::cpu) fn takes(matrix: Matrix) -> bool {
    matrix.at.row_stride == 1 || matrix.at.column_stride == 1
}

/// Sets `results` to `vector × matrix`.
///
/// # Safety
/// The matrix must have `[vector.len(), results.len()]` elements whose compute type is `T`, and be
/// one that this module [`takes`].
pub(in crate::cpu) unsafe fn multiply<T: Element>(
    arch: Arch,
    vector: &[T],
    matrix: Matrix,
    results: &mut [T],
) {
    use bytemuck::{cast_slice, cast_slice_mut};
    // SAFETY: passed on from the caller.
    unsafe {
        match matrix.dtype {
            DType::BF16 => {
                by_layout(arch, cast_slice(vector), matrix, cast_slice_mut(results), bf16_to_f32)
            }
            DType::F16 => {
                by_layout(arch, cast_slice(vector), matrix, cast_slice_mut(results), f16_to_f32)
            }
            _ => by_layout(arch, vector, matrix, results, |stored: T| stored),
        }
    }
}

unsafe fn by_layout<S: Copy, T: Element>(
    arch: Arch,
    vector: &[T],
    matrix: Matrix,
    results: &mut [T],
    widen: impl Fn(S) -> T + Copy,
) {
    let (at, depth, columns) = (matrix.at, vector.len(), results.len());
    // SAFETY: each line is a whole row or column of the matrix, along which the stride is 1.
    let line = |index: usize, stride: usize, len: usize| unsafe {
        slice::from_raw_parts(at.start.cast::<S>().add(index * stride), len)
    };
    if at.row_stride == 1 && (at.column_stride != 1 || depth > columns) {
        vectorized!(arch, {
            // Each stream takes a stretch of the columns, so that it runs on from one to the next.
            let stretch = columns.div_ceil(STREAMS);
            for place in 0..stretch {
                // A short last stretch repeats the last column.
                let column = |stream: usize| (stream * stretch + place).min(columns - 1);
                let lines =
                    std::array::from_fn(|stream| line(column(stream), at.column_stride, depth));
                for (stream, total) in dot_products(vector, lines, widen).into_iter().enumerate() {
                    results[column(stream)] = total;
                }
            }
        });
        return;
    }
    results.fill(T::zeroed());
    vectorized!(arch, {
        let (groups, rest) = vector.as_chunks::<STREAMS>();
        for (group, &factors) in groups.iter().enumerate() {
            let lines = std::array::from_fn(|stream| {
                line(group * STREAMS + stream, at.row_stride, columns)
            });
            add_multiples(results, factors, lines, widen);
        }
        for (row, &factor) in (depth - rest.len()..).zip(rest) {
            add_multiples(results, [factor], [line(row, at.row_stride, columns)], widen);
        }
    });
}

#[inline(always)]
fn dot_products<S: Copy, T: Element>(
    vector: &[T],
    lines: [&[S]; STREAMS],
    widen: impl Fn(S) -> T,
) -> [T; STREAMS] {
    let (chunks, rest) = vector.as_chunks::<LANES>();
    let mut lanes = [[T::zeroed(); LANES]; STREAMS];
    let line_chunks = lines.map(|line| &line.as_chunks::<LANES>().0[..chunks.len()]);
    for (index, factors) in chunks.iter().enumerate() {
        for stream in 0..STREAMS {
            let stored = &line_chunks[stream][index];
            prefetch(stored.as_ptr().cast::<u8>().wrapping_add(PREFETCH_BYTES), Intent::Read);
            for lane in 0..LANES {
                lanes[stream][lane] =
                    factors[lane].times_plus(widen(stored[lane]), lanes[stream][lane]);
            }
        }
    }
    let mut totals = [T::zeroed(); STREAMS];
    for stream in 0..STREAMS {
        totals[stream] = fold_lanes(lanes[stream], T::plus);
        for (&factor, &stored) in rest.iter().zip(&lines[stream][vector.len() - rest.len()..]) {
            totals[stream] = factor.times_plus(widen(stored), totals[stream]);
        }
    }
    totals
}

#[inline(always)]
fn add_multiples<S: Copy, T: Element, const COUNT: usize>(
    results: &mut [T],
    factors: [T; COUNT],
    lines: [&[S]; COUNT],
    widen: impl Fn(S) -> T,
) {
    let lines = lines.map(|line| &line[..results.len()]);
    for (column, result) in results.iter_mut().enumerate() {
        for stream in 0..COUNT {
            *result = factors[stream].times_plus(widen(lines[stream][column]), *result);
        }
    }
}
