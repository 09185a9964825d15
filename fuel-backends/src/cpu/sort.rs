//! Sort kernels.

use fuel_core::{DType, Result, Scalar, WithDType, kernel::Axis};
use pulp::{Arch, Simd, WithSimd};

use super::{
    Context,
    block::{Code, LANES, with_compute_type},
    dense,
    gemm::Widths,
    map::GRAIN,
    memory::{Scratch, Shared},
    simd::vectorized,
    threads,
};

/// From rows of about this many vectors, comparing and moving takes less time than counting.
const MAX_RANKED_VECTORS: usize = 32;

/// A number that sorts as `value` does, with NaN last and both zeros alike. For a type of up to four
/// bytes, its low half is zero.
#[inline(always)]
fn sort_key<T: WithDType>(value: T) -> u64 {
    let shift = if size_of::<T>() <= 4 { 32 } else { 0 };
    let ordered = |bits: i64| (bits ^ (bits >> 63 | i64::MIN)) as u64 >> shift << shift;
    match value.to_scalar() {
        value if value.is_nan() => u64::MAX << shift,
        Scalar::Float(float) if shift > 0 => {
            ordered(i64::from((float as f32 + 0.0).to_bits()) << 32)
        }
        Scalar::Float(float) => ordered((float + 0.0).to_bits() as i64),
        Scalar::Int(int) if T::DTYPE == DType::U32 => (int as u64) << shift,
        Scalar::Int(int) => (int << shift ^ i64::MIN) as u64,
    }
}

pub(super) fn run(code: &Code, context: &Context, axis: Axis, descending: bool) -> Result<()> {
    let flip = if descending { u64::MAX } else { 0 };
    dense::with_output(code, context, |order| {
        with_compute_type!(context.sources[0].dtype, T => dense::with_input(context, 0, |values: &[T]| {
            // With its index below it no two keys are equal, so any sort is stable.
            let key = |position: usize| sort_key(values[position]) ^ flip;
            match size_of::<T>() {
                ..=4 if axis.len <= MAX_RANKED_VECTORS * Widths::of::<f32>(context.arch).vector => {
                    rank_rows(context.arch, axis, order, |at| (key(at) >> 32) as u32)
                }
                ..=4 => sort_rows(axis, order, |at, index| key(at) >> 32 << 32 | index as u64, |it| it as u32),
                _ => sort_rows(axis, order, |at, index| u128::from(key(at)) << 64 | index as u128, |it| it as u32),
            }
        }))
    })
}

/// Sorts each row's `entry` of a position and its index, and gives `order` the `index_of` each.
fn sort_rows<Entry: bytemuck::Pod + Ord>(
    axis: Axis,
    order: &mut [u32],
    entry: impl Fn(usize, usize) -> Entry + Sync,
    index_of: impl Fn(Entry) -> u32 + Sync,
) -> Result<()> {
    let (rows, order) = (order.len() / axis.len, Shared::new(order));
    threads::share_runs(rows, (GRAIN / 256).div_ceil(axis.len), |rows| {
        let mut scratch = Scratch::new::<Entry>(axis.len)?;
        let entries = &mut scratch.slice::<Entry>()[..axis.len];
        for row in rows {
            for (index, (slot, position)) in entries.iter_mut().zip(axis.positions(row)).enumerate()
            {
                *slot = entry(position, index);
            }
            entries.sort_unstable();
            for (&entry, position) in entries.iter().zip(axis.positions(row)) {
                // SAFETY: the row's positions are within the launch's, and are this thread's.
                unsafe { order.at(position).write(index_of(entry)) };
            }
        }
        Ok(())
    })
}

/// Sorts short rows by counting, for each `key`, those that come before it. That is the square of
/// the work, but fills vectors and has no branch to miss.
fn rank_rows(
    arch: Arch,
    axis: Axis,
    order: &mut [u32],
    key: impl Fn(usize) -> u32 + Sync,
) -> Result<()> {
    let (len, rows, order) = (axis.len, order.len() / axis.len, Shared::new(order));
    let room = len.next_multiple_of(RANKED * LANES);
    threads::share_runs(rows, (GRAIN / 32).div_ceil(len), |rows| {
        let mut scratch = Scratch::new::<u32>(2 * room)?;
        let (keys, ranks) = scratch.slice()[..2 * room].split_at_mut(room);
        for first in rows.filter_map(|row| axis.positions(row).next()) {
            vectorized!(arch, {
                for (index, slot) in keys[..len].iter_mut().enumerate() {
                    *slot = key(first + index * axis.inner);
                }
            });
            arch.dispatch(Ranking { keys, len, ranks });
            for (index, &rank) in (0..).zip(&ranks[..len]) {
                // SAFETY: a rank is below the row's length, and the row is this thread's.
                unsafe { order.at(first + rank as usize * axis.inner).write(index) };
            }
        }
        Ok(())
    })
}

/// The vectors of keys that are ranked at once.
const RANKED: usize = 4;

/// Both slices are padded from `len` to whole groups of vectors.
struct Ranking<'a> {
    keys: &'a [u32],
    len: usize,
    ranks: &'a mut [u32],
}

impl WithSimd for Ranking<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { keys, len, ranks } = self;
        let (width, one) = (RANKED * S::U32_LANES, simd.splat_u32s(1));
        let vectors = |values: &[u32]| -> [S::u32s; RANKED] {
            bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..width]))
        };
        let places = vectors(&std::array::from_fn::<_, { RANKED * LANES }, _>(|at| at as u32));
        for start in (0..len).step_by(width) {
            let (own, end) = (vectors(&keys[start..]), len.min(start + width));
            let mut counts = [simd.splat_u32s(0); RANKED];
            macro_rules! count {
                ($others:expr, |$place:pat_param, $other:ident, $at:ident| $comes_first:expr) => {
                    for ($place, &other) in $others.iter().enumerate() {
                        let $other = simd.splat_u32s(other);
                        for $at in 0..RANKED {
                            let more = simd.add_u32s(counts[$at], one);
                            counts[$at] = simd.select_u32s($comes_first, more, counts[$at]);
                        }
                    }
                };
            }
            // Of equal keys, the earlier comes first.
            count!(keys[..start], |_, other, at| simd.less_than_or_equal_u32s(other, own[at]));
            count!(keys[start..len], |_, other, at| simd.less_than_u32s(other, own[at]));
            count!(keys[start..end], |place, other, at| {
                let is_earlier = simd.less_than_u32s(simd.splat_u32s(place as u32), places[at]);
                simd.and_m32s(is_earlier, simd.equal_u32s(other, own[at]))
            });
            ranks[start..][..width].copy_from_slice(bytemuck::cast_slice(&counts));
        }
    }
}
