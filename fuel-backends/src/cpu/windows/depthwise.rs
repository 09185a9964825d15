//! Windows folded a vector of channels at a time, where they lie in a channels-last image.
//!
//! It gives the bits that `planar` does.

use std::ops::Range;

use fuel_core::{Result, kernel::PoolOp};

use super::{
    Convolution, Fold, beats,
    blocks::{Block, Blocks},
    filters::Filters,
    pixels::PixelWriter,
};
use crate::cpu::{
    block::LANES,
    gemm::{Float, Rows, part_size},
    map::GRAIN,
    memory::Scratch,
    simd::vectorized,
    threads,
};

/// About the most weights that are used in turn: a third of a first cache.
const MAX_WEIGHTS: usize = 4096;

/// About the most outputs in a block.
const MAX_OUTPUTS: usize = 4096;

/// The windows that are folded together, where they have no padding.
const PIXELS: usize = 4;

/// The input must have at least [`LANES`] neighbouring channels, each a group with one filter.
/// A convolution's `filters` must be in the depthwise form.
pub(super) fn run<T: Float>(
    conv: &Convolution<T>,
    fold: Fold<T>,
    filters: Option<&Filters<T>>,
) -> Result<()> {
    let (channels, [down, across]) = (conv.sizes.groups, conv.target.lines);
    let taps = down.taps * across.taps;
    // Whole vectors, but for the last slice, which is the longer for it.
    let width = part_size(channels, (MAX_WEIGHTS / taps).clamp(4 * LANES, 16 * LANES), LANES);
    let slices = (channels - LANES) / width + 1;
    let blocks = Blocks::new(
        [conv.sizes.images, down.outputs, across.outputs],
        (MAX_OUTPUTS / width).max(2 * LANES),
    );
    let grain = GRAIN.div_ceil(blocks.capacity() * width * (taps + 4));
    threads::share_runs(blocks.count() * slices, grain, |tasks| {
        let mut writer = PixelWriter::new(conv, blocks.size[1] * blocks.size[2])?;
        let mut results = Scratch::new::<T>(blocks.capacity() * (width + LANES))?;
        let mut windows = Windows::new(conv, fold, filters, width + LANES)?;
        for task in tasks {
            let (block, slice) = (blocks.get(task / slices), task % slices);
            let own =
                slice * width..if slice + 1 < slices { (slice + 1) * width } else { channels };
            let results = Rows { start: results.as_mut_ptr::<T>(), pitch: own.len() };
            // SAFETY: the blocks and slices tile the result, each pair goes to one thread, and the
            // room fits the largest.
            unsafe {
                vectorized!(conv.target.context.arch, windows.fold(&block, own.clone(), results));
                writer.write(&block, own, results);
            }
        }
        Ok(())
    })
}

struct Windows<'a, T> {
    conv: &'a Convolution<'a, T>,
    fold: Fold<'a, T>,
    /// The taps of a window that has no padding.
    whole: Vec<Tap<T>>,
    /// Those of the window in hand, if it has some.
    padded: Vec<Tap<T>>,
    padding: Scratch,
}

#[derive(Clone, Copy)]
struct Tap<T> {
    /// In bytes, from the window's first pixel that is no padding.
    offset: usize,
    weights: *const T,
}

impl<'a, T: Float> Windows<'a, T> {
    fn new(
        conv: &'a Convolution<T>,
        fold: Fold<'a, T>,
        filters: Option<&'a Filters<T>>,
        width: usize,
    ) -> Result<Self> {
        let ([down, across], [.., row_stride, pitch]) = (conv.target.lines, conv.planes.strides());
        let tap = |y: usize, x: usize| {
            let entry = down.entry(y) * conv.sizes.size[1] + across.entry(x);
            let offset = (y * down.dilation)
                .wrapping_mul(row_stride)
                .wrapping_add((x * across.dilation).wrapping_mul(pitch));
            let weights = filters.map_or(std::ptr::null(), |it| it.panel(0, 0).from(entry).start);
            Tap { offset: offset.wrapping_mul(size_of::<T>()), weights }
        };
        let whole: Vec<_> =
            (0..down.taps).flat_map(|y| (0..across.taps).map(move |x| tap(y, x))).collect();
        let mut padding = Scratch::new::<T>(width)?;
        padding.slice()[..width].fill(fold.padding());
        Ok(Self { conv, fold, padded: whole.clone(), whole, padding })
    }

    /// # Safety
    /// `results` must have a row of `channels` for each output of `block`.
    #[inline(always)]
    unsafe fn fold(&mut self, block: &Block, channels: Range<usize>, mut results: Rows<T>) {
        let ([down, across], fold) = (self.conv.target.lines, self.fold);
        let is_whole = |column: &usize| across.inside(*column).0.len() == across.taps;
        let end_of_whole = block.columns.clone().rfind(is_whole).map_or(0, |last| last + 1);
        let step = across.stride.wrapping_mul(self.conv.planes.strides()[3]);
        for image in block.planes.clone() {
            for row in block.rows.clone() {
                let ((rows, top), mut column) = (down.inside(row), block.columns.start);
                while column < block.columns.end {
                    let (columns, left) = across.inside(column);
                    let inside = rows.len() * columns.len();
                    let [top, left] = if inside == 0 { [0; 2] } else { [top, left] };
                    let first = self.conv.planes.from([image, channels.start, top, left]).as_ptr();
                    let is_whole = inside == self.whole.len();
                    let taps =
                        if is_whole { &self.whole } else { self.pad(first, [&rows, &columns]) };
                    let mut strip = Strip { first, step, taps, channels: &channels, results };
                    let count = if is_whole { end_of_whole - column } else { 1 };
                    // SAFETY: each tap is at a pixel or at the padding, which have the channels.
                    unsafe {
                        for _ in 0..count / PIXELS {
                            strip.advance::<PIXELS, 2>(fold);
                        }
                        for _ in 0..count % PIXELS {
                            strip.advance::<1, 4>(fold);
                        }
                    }
                    (results, column) = (strip.results, column + count);
                }
            }
        }
    }

    /// The taps of a window of which only these rows and columns are inside, from `first` on.
    #[inline(always)]
    fn pad(&mut self, first: *const T, [rows, columns]: [&Range<usize>; 2]) -> &[Tap<T>] {
        let width = self.conv.target.lines[1].taps;
        let to_padding =
            self.padding.as_mut_ptr::<T>().expose_provenance().wrapping_sub(first.addr());
        self.padded.iter_mut().for_each(|tap| tap.offset = to_padding);
        for (y, row) in rows.clone().enumerate() {
            let inside = self.padded[row * width..][columns.clone()].iter_mut();
            inside.zip(&self.whole[y * width..]).for_each(|(tap, own)| tap.offset = own.offset);
        }
        &self.padded
    }
}

/// Neighbouring windows with the same taps.
struct Strip<'a, T> {
    /// Of the channels, in the next window.
    first: *const T,
    step: usize,
    taps: &'a [Tap<T>],
    channels: &'a Range<usize>,
    results: Rows<T>,
}

impl<T: Float> Strip<'_, T> {
    /// Folds the next `WINDOWS`, up to `N` vectors of each at a time.
    #[inline(always)]
    unsafe fn advance<const WINDOWS: usize, const N: usize>(&mut self, fold: Fold<T>) {
        let (mut at, count) = (0, self.channels.len());
        // SAFETY: each piece is within the channels. The last may overlap the one before.
        unsafe {
            while at + N * LANES <= count {
                self.fold::<WINDOWS, N>(fold, at);
                at += N * LANES;
            }
            while at < count {
                self.fold::<WINDOWS, 1>(fold, at.min(count - LANES));
                at += LANES;
            }
        }
        self.first = self.first.wrapping_add(WINDOWS.wrapping_mul(self.step));
        self.results = self.results.from(WINDOWS, 0);
    }

    #[inline(always)]
    unsafe fn fold<const WINDOWS: usize, const N: usize>(&self, fold: Fold<T>, at: usize) {
        let first = self.first.expose_provenance();
        let mut totals = [[[fold.padding(); LANES]; N]; WINDOWS];
        // SAFETY: the caller vouches for the windows and the channels.
        let read = |start: *const T, skip: usize, vector: usize| unsafe {
            start.add(skip + at + vector * LANES).cast::<[T; LANES]>().read()
        };
        macro_rules! each_value {
            (|$total:ident, $value:ident $(, $weight:ident)?| $combine:expr) => {
                for tap in self.taps {
                    let pixel = std::ptr::with_exposed_provenance(first.wrapping_add(tap.offset));
                    for vector in 0..N {
                        $(let $weight = read(tap.weights, self.channels.start, vector);)?
                        for (window, totals) in totals.iter_mut().enumerate() {
                            let values = read(pixel, window * self.step, vector);
                            totals[vector] = std::array::from_fn(|lane| {
                                let ($total, $value) = (totals[vector][lane], values[lane]);
                                $(let $weight = $weight[lane];)?
                                $combine
                            });
                        }
                    }
                }
            };
        }
        match fold {
            Fold::Weighted(_) => {
                each_value!(|total, value, weight| value.times_plus(weight, total))
            }
            Fold::Pool(PoolOp::Sum) => each_value!(|total, value| total + value),
            Fold::Pool(_) => {
                each_value!(|best, value| if beats(value, best) { value } else { best })
            }
        }
        for (window, totals) in totals.into_iter().enumerate() {
            // SAFETY: the caller vouches for the windows and the channels.
            unsafe { self.results.from(window, at).start.cast::<[[T; LANES]; N]>().write(totals) };
        }
    }
}
