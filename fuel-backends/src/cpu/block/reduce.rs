//! Reduces a block along its middle axis.
//!
//! The order of operations depends on the block's shape alone, and is a tree or close to one, so
//! that rounding errors grow slowly.

use std::slice;

use fuel_core::{DType, kernel::ReduceOp};
use pulp::Arch;

use super::{Lanes, MIN_LINE};
use crate::cpu::simd::vectorized;

/// The values that are worked on together: a whole number of vectors at every SIMD level.
pub(in crate::cpu) const LANES: usize = 16;
/// Enough independent vectors to hide the latency of an addition.
const WIDE_LANES: usize = 4 * LANES;
/// The longest contiguous row that is summed in lanes, not by halving.
const MAX_LANED_ROW: usize = 8192;
/// The most long lines that are summed four at a time, not by halving.
const MAX_STACKED_LINES: usize = 256;

/// A block seen as `[outer, len, inner]`.
pub(in crate::cpu) type BlockShape = [usize; 3];

#[derive(Clone, Copy)]
pub(in crate::cpu) struct Reducer {
    run: unsafe fn(Arch, Memory, BlockShape),
    /// The bytes in one value.
    pub size: usize,
}

#[derive(Clone, Copy)]
struct Memory {
    results: *mut u8,
    values: Lanes,
    spare: *mut u8,
}

impl Reducer {
    /// The reducer behind `op`: the sum for a mean, and the extreme itself for its index.
    pub(super) fn new(op: ReduceOp, dtype: DType) -> Self {
        macro_rules! folding {
            ($identity:expr, $($combine:tt)+) => {
                // SAFETY: passed on from `Reducer::apply`.
                |arch, memory, shape| unsafe {
                    reduce(arch, memory, shape, $identity, #[inline(always)] $($combine)+)
                }
            };
        }
        macro_rules! floats {
            ($T:ty, $bits:ty) => {{
                // All ones is a NaN. This takes three instructions, and no blend.
                #[inline(always)]
                fn unless_nan(extreme: $T, b: $T) -> $T {
                    <$T>::from_bits(extreme.to_bits() | <$bits>::from(b.is_nan()).wrapping_neg())
                }
                match op {
                    Sum | Mean => folding!(0.0, |a: $T, b| a + b),
                    Prod => folding!(1.0, |a: $T, b| a * b),
                    Min | ArgMin => folding!(<$T>::INFINITY, |a: $T, b| unless_nan(
                        if b < a { b } else { a },
                        b
                    )),
                    Max | ArgMax => folding!(<$T>::NEG_INFINITY, |a: $T, b| unless_nan(
                        if b > a { b } else { a },
                        b
                    )),
                }
            }};
        }
        macro_rules! integers {
            ($T:ty) => {
                match op {
                    Sum | Mean => folding!(0, |a: $T, b| a.wrapping_add(b)),
                    Prod => folding!(1, |a: $T, b| a.wrapping_mul(b)),
                    Min | ArgMin => folding!(<$T>::MAX, |a: $T, b| a.min(b)),
                    Max | ArgMax => folding!(<$T>::MIN, |a: $T, b| a.max(b)),
                }
            };
        }
        use ReduceOp::*;
        let run: unsafe fn(Arch, Memory, BlockShape) = match dtype {
            DType::BF16 | DType::F16 | DType::F32 => floats!(f32, u32),
            DType::F64 => floats!(f64, u64),
            DType::Bool | DType::U8 => integers!(u8),
            DType::U32 => integers!(u32),
            DType::I32 => integers!(i32),
            DType::I64 => integers!(i64),
        };
        Self { run, size: dtype.compute_type().size_in_bytes() }
    }

    /// Reduces `values`, of `[outer, len, inner]`, to `results`, of `[outer, inner]`.
    ///
    /// # Safety
    /// The three must be aligned, must not overlap, and must be that large; `spare` must have room
    /// for `len / 2 * inner` values. `values` must not be uniform, and may be lined only as a tile is.
    pub unsafe fn apply(
        self,
        arch: Arch,
        results: *mut u8,
        values: Lanes,
        spare: *mut u8,
        shape: BlockShape,
    ) {
        // SAFETY: passed on from the caller.
        unsafe { (self.run)(arch, Memory { results, values, spare }, shape) }
    }
}

#[inline(always)]
unsafe fn reduce<T: Copy>(
    arch: Arch,
    memory: Memory,
    [outer, len, inner]: BlockShape,
    identity: T,
    combine: impl Fn(T, T) -> T + Copy,
) {
    let width = if inner == 1 { len } else { inner };
    let pitch = memory.values.pitch(width * size_of::<T>());
    // SAFETY: these are the sizes that `Reducer::apply` asks for.
    let (results, lines, spare) = unsafe {
        (
            slice::from_raw_parts_mut(memory.results.cast::<T>(), outer * inner),
            |first: usize, count: usize| {
                let start = memory.values.address.add(first * pitch);
                slice::from_raw_parts(start.cast::<T>(), count * width)
            },
            slice::from_raw_parts_mut(memory.spare.cast::<T>(), len / 2 * inner),
        )
    };
    vectorized!(arch, {
        if inner == 1 && len <= MAX_LANED_ROW {
            for (row, result) in results.iter_mut().enumerate() {
                *result = fold_in_lanes(lines(row, 1), identity, combine);
            }
            return;
        }
        results.fill(identity);
        for (slab, results) in results.chunks_exact_mut(inner).enumerate() {
            if inner >= MIN_LINE && len <= MAX_STACKED_LINES {
                fold_by_fours(results, len, |line| lines(slab * len + line, 1), combine);
            } else {
                let count = len * inner / width;
                fold_by_halves(results, lines(slab * count, count), spare, combine);
            }
        }
    });
}

/// Folds `count` lines, each as long as `results`, into `results`.
#[inline(always)]
fn fold_by_fours<'a, T: Copy + 'a>(
    results: &mut [T],
    count: usize,
    line: impl Fn(usize) -> &'a [T],
    combine: impl Fn(T, T) -> T + Copy,
) {
    for first in (0..count / 4).map(|group| 4 * group) {
        let pairs = |first: usize| line(first).iter().zip(line(first + 1));
        for ((result, (&a, &b)), (&c, &d)) in
            results.iter_mut().zip(pairs(first)).zip(pairs(first + 2))
        {
            *result = combine(*result, combine(combine(a, b), combine(c, d)));
        }
    }
    for rest in count / 4 * 4..count {
        fold_into(results, line(rest), combine);
    }
}

#[inline(always)]
fn fold_in_lanes<T: Copy>(row: &[T], identity: T, combine: impl Fn(T, T) -> T + Copy) -> T {
    let (wide_chunks, rest) = row.as_chunks::<WIDE_LANES>();
    let (chunks, rest) = rest.as_chunks::<LANES>();
    let mut total = identity;
    if row.len() >= LANES {
        let mut lanes = [identity; LANES];
        if let Some((first, others)) = wide_chunks.split_first() {
            // As four values, since the compiler keeps one array of that size in memory.
            let part = |chunk: &[T; WIDE_LANES], at: usize| chunk.as_chunks::<LANES>().0[at];
            let [mut a, mut b, mut c, mut d] =
                [part(first, 0), part(first, 1), part(first, 2), part(first, 3)];
            for chunk in others {
                (a, b) = (zip(a, part(chunk, 0), combine), zip(b, part(chunk, 1), combine));
                (c, d) = (zip(c, part(chunk, 2), combine), zip(d, part(chunk, 3), combine));
            }
            lanes = zip(zip(a, b, combine), zip(c, d, combine), combine);
        }
        for &chunk in chunks {
            lanes = zip(lanes, chunk, combine);
        }
        total = fold_lanes(lanes, combine);
    }
    rest.iter().fold(total, |total, &value| combine(total, value))
}

/// Combines two vectors, lane by lane.
#[inline(always)]
pub(in crate::cpu) fn zip<T: Copy>(
    mut a: [T; LANES],
    b: [T; LANES],
    combine: impl Fn(T, T) -> T,
) -> [T; LANES] {
    for lane in 0..LANES {
        a[lane] = combine(a[lane], b[lane]);
    }
    a
}

/// Combines one vector's lanes, as a tree.
#[inline(always)]
pub(in crate::cpu) fn fold_lanes<T: Copy>(
    lanes: [T; LANES],
    combine: impl Fn(T, T) -> T + Copy,
) -> T {
    // Through memory, or the compiler narrows the caller's vectors to suit the last levels.
    let mut lanes = std::hint::black_box(lanes);
    for half in [8, 4, 2, 1] {
        let (low, high) = lanes.split_at_mut(half);
        fold_into(low, high, combine);
    }
    lanes[0]
}

/// Folds the lines of `values`, each as long as `results`, into `results`. Every level is one flat
/// loop, so it vectorises however short the lines are.
#[inline(always)]
fn fold_by_halves<T: Copy>(
    results: &mut [T],
    values: &[T],
    spare: &mut [T],
    combine: impl Fn(T, T) -> T + Copy,
) {
    let (low, high) = values.split_at(spare.len());
    for ((folded, &low), &high) in spare.iter_mut().zip(low).zip(high) {
        *folded = combine(low, high);
    }
    // Each level with an odd number of lines has one left over.
    fold_into(results, &high[spare.len()..], combine);
    let mut level = spare;
    while !level.is_empty() {
        let (low, high) = level.split_at_mut(level.len() / results.len() / 2 * results.len());
        fold_into(low, high, combine);
        fold_into(results, &high[low.len()..], combine);
        level = low;
    }
}

#[inline(always)]
fn fold_into<T: Copy>(totals: &mut [T], values: &[T], combine: impl Fn(T, T) -> T) {
    for (total, &value) in totals.iter_mut().zip(values) {
        *total = combine(*total, value);
    }
}
