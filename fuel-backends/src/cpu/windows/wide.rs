//! Windows that are wider than their rows of outputs, folded one at a time where they lie.

use std::{array::from_fn, hint::select_unpredictable, ops::Range};

use fuel_core::{Result, kernel::PoolOp};

use super::{
    Convolution, Fold, Sizes, beats,
    blocks::{Blocks, Writer},
};
use crate::cpu::{
    block::{LANES, fold_lanes, zip},
    gemm::Float,
    map::GRAIN,
    simd::vectorized,
    threads,
};

const BLOCK: usize = 256;

/// Narrower windows are summed one value at a time.
const MIN_LANES: usize = 5;

pub(super) fn run<T: Float>(conv: &Convolution<T>, fold: Fold<T>) -> Result<()> {
    let (Sizes { images, groups, channels, filters, .. }, target) = (conv.sizes, &conv.target);
    let [down, across] = target.lines;
    let cost = channels.saturating_mul(down.taps).saturating_mul(across.taps + LANES);
    let whole = [images * groups * filters, down.outputs, across.outputs];
    let blocks = Blocks::new(whole, (GRAIN / cost).clamp(1, BLOCK));
    threads::share_runs(blocks.count(), 1, |tasks| {
        let mut writer = Writer::new(target, BLOCK)?;
        let (mut values, mut places) = ([T::zeroed(); BLOCK], [0u32; BLOCK]);
        for block in tasks.map(|task| blocks.get(task)) {
            vectorized!(target.context.arch, {
                let mut at = 0;
                for plane in block.planes.clone() {
                    for row in block.rows.clone() {
                        for column in block.columns.clone() {
                            (values[at], places[at]) = window(conv, fold, [plane, row, column]);
                            at += 1;
                        }
                    }
                }
            });
            // SAFETY: the blocks tile the target, and each goes to one thread.
            unsafe {
                match fold {
                    Fold::Pool(PoolOp::ArgMax) => writer.write(&block, places.as_mut_ptr()),
                    _ => writer.write(&block, values.as_mut_ptr()),
                }
            }
        }
        Ok(())
    })
}

/// The value of one output, and for a greatest value its place in the plane.
#[inline(always)]
fn window<T: Float>(conv: &Convolution<T>, fold: Fold<T>, output: [usize; 3]) -> (T, u32) {
    let window = Window::of(conv, output);
    let across = conv.target.lines[1];
    match (fold, across.dilation) {
        _ if window.columns.is_empty() => (fold.padding(), 0),
        (Fold::Pool(PoolOp::Max | PoolOp::ArgMax), _) => window.greatest(),
        _ if across.taps < MIN_LANES || !across.has_rising_entries() => (window.sum(fold), 0),
        (_, 1) => (window.sum_in_lanes::<1>(fold), 0),
        (_, 2) => (window.sum_in_lanes::<2>(fold), 0),
        _ => (window.sum(fold), 0),
    }
}

struct Window<'a, T> {
    conv: &'a Convolution<'a, T>,
    /// The taps that are inside the plane.
    rows: Range<usize>,
    columns: Range<usize>,
    /// Where the first of them reads in the plane.
    first: usize,
    /// Among all the planes.
    first_channel: usize,
    /// Its group and its filter.
    slice: [usize; 2],
}

impl<'a, T: Float> Window<'a, T> {
    #[inline(always)]
    fn of(conv: &'a Convolution<'a, T>, [plane, row, column]: [usize; 3]) -> Self {
        let (sizes, [down, across]) = (conv.sizes, conv.target.lines);
        let ((rows, top), (columns, left)) = (down.inside(row), across.inside(column));
        let (source, filter) = (plane / sizes.filters, plane % sizes.filters);
        let (first, first_channel) =
            (top.wrapping_mul(across.len).wrapping_add(left), source * sizes.channels);
        Self { conv, rows, columns, first, first_channel, slice: [source % sizes.groups, filter] }
    }

    /// Calls `visit` with where each row of each channel starts, in the planes and in the weights.
    #[inline(always)]
    fn each_row(&self, mut visit: impl FnMut(usize, usize)) {
        let (sizes, [down, across]) = (self.conv.sizes, self.conv.target.lines);
        for channel in 0..sizes.channels {
            let plane = (self.first_channel + channel) * down.len * across.len;
            let slice = sizes.slice(self.slice[0], self.slice[1], channel);
            for (index, tap) in self.rows.clone().enumerate() {
                let first = plane + self.first + index * down.dilation * across.len;
                visit(first, slice + down.entry(tap) * sizes.size[1]);
            }
        }
    }

    #[inline(always)]
    fn sum(&self, fold: Fold<T>) -> T {
        let (values, across, mut total) =
            (self.conv.planes.values, self.conv.target.lines[1], T::zeroed());
        self.each_row(
            #[inline(always)]
            |first, entries| {
                let mut row = T::zeroed();
                for (index, tap) in self.columns.clone().enumerate() {
                    let value = values[first + index * across.dilation];
                    row = match fold {
                        Fold::Weighted(weights) => {
                            value.times_plus(weights[entries + across.entry(tap)], row)
                        }
                        Fold::Pool(_) => row + value,
                    };
                }
                total = total + row;
            },
        );
        total
    }

    #[inline(always)]
    fn sum_in_lanes<const DILATION: usize>(&self, fold: Fold<T>) -> T {
        let (values, across) = (self.conv.planes.values, self.conv.target.lines[1]);
        let (len, entry, mut lanes) =
            (self.columns.len(), across.entry(self.columns.start), [T::zeroed(); LANES]);
        self.each_row(
            #[inline(always)]
            |first, entries| {
                for at in (0..len.div_ceil(LANES)).map(|vector| vector * LANES) {
                    let values = vector::<T, DILATION>(&values[first + at * DILATION..], len - at);
                    lanes = match fold {
                        Fold::Weighted(weights) => {
                            let weights =
                                vector::<T, 1>(&weights[entries + entry + at..], len - at);
                            from_fn(|lane| values[lane].times_plus(weights[lane], lanes[lane]))
                        }
                        Fold::Pool(_) => zip(lanes, values, T::plus),
                    };
                }
            },
        );
        fold_lanes(lanes, T::plus)
    }

    #[inline(always)]
    fn greatest(&self) -> (T, u32) {
        let (values, [down, across]) = (self.conv.planes.values, self.conv.target.lines);
        let mut best = None;
        self.each_row(
            #[inline(always)]
            |first, _| {
                for at in (0..self.columns.len()).map(|index| first + index * across.dilation) {
                    if best.is_none_or(|(best, _)| beats(values[at], best)) {
                        best = Some((values[at], at));
                    }
                }
            },
        );
        let plane = self.first_channel * down.len * across.len;
        best.map_or((T::NEG_INFINITY, 0), |(value, at)| (value, (at - plane) as u32))
    }
}

/// Up to `count` of `values`, `STEP` apart, and then zeros.
#[inline(always)]
fn vector<T: Float, const STEP: usize>(values: &[T], count: usize) -> [T; LANES] {
    let mut spare;
    let whole: &[[T; STEP]; LANES] = match values.as_chunks().0.first_chunk() {
        Some(whole) => whole,
        None => {
            spare = [[T::zeroed(); STEP]; LANES];
            spare.as_flattened_mut()[..values.len()].copy_from_slice(values);
            &spare
        }
    };
    let count = count.min(LANES) as u32;
    from_fn(|lane| select_unpredictable((lane as u32) < count, whole[lane][0], T::zeroed()))
}
