//! Windows folded a vector of neighbouring outputs at a time, from padded copies of the planes.

use std::array::from_fn;

use fuel_core::{Result, kernel::PoolOp};
use pulp::Arch;

use super::{
    Convolution, Fold, Sizes, beats,
    blocks::{Block, Blocks, Writer},
    line::Layout,
};
use crate::cpu::{
    block::LANES,
    copy::{Strided, copy_matrix},
    gemm::Float,
    map::GRAIN,
    memory::Scratch,
    simd::vectorized,
    threads,
};

/// Enough independent vectors to hide the latency of an addition.
const SIDE_BY_SIDE: usize = 4;
/// The most outputs in a block.
const MAX_OUTPUTS: usize = 2048;
/// Padding's place in its plane.
const NOWHERE: u32 = u32::MAX;

pub(super) fn run<T: Float>(conv: &Convolution<T>, fold: Fold<T>) -> Result<()> {
    let (sizes, target) = (conv.sizes, &conv.target);
    let Sizes { images, groups, channels, filters, .. } = sizes;
    let ([down, across], arch) = (target.lines, target.context.arch);
    let most = conv.outputs_that_fit().clamp(LANES * SIDE_BY_SIDE, MAX_OUTPUTS) / filters;
    let blocks = Blocks::new([images * groups, down.outputs, across.outputs], most);
    let cost = (blocks.capacity() * filters * channels).saturating_mul(down.taps * across.taps + 4);
    threads::share_runs(blocks.count(), GRAIN.div_ceil(cost), |tasks| {
        let capacity = blocks.capacity() * filters;
        let (mut writer, mut results) =
            (Writer::new(target, capacity)?, Scratch::new::<T>(capacity + LANES)?);
        let mut padded: Option<Padded> = None;
        for block in tasks.map(|task| blocks.get(task)) {
            let layouts =
                [down.in_phases(block.rows.clone()), across.in_phases(block.columns.clone())];
            let padded = match &mut padded {
                Some(padded) if padded.layouts == layouts => padded,
                other => {
                    *other = None;
                    other.insert(Padded::new(conv, fold, &block, layouts)?)
                }
            };
            for (index, source) in block.planes.clone().enumerate() {
                let planes = conv.planes.values[source * channels * down.len * across.len..]
                    .chunks(down.len * across.len);
                for (channel, plane) in planes.take(channels).enumerate() {
                    let copy = &mut padded.values.slice::<T>()[channel * padded.plane_len..];
                    copy_inside(arch, layouts, plane, across.len, copy);
                }
                for filter in 0..filters {
                    let at = (index * filters + filter) * block.area();
                    let weights = |channel| sizes.slice(source % groups, filter, channel);
                    padded.fold(arch, fold, weights, &mut results, at);
                }
            }
            let planes = block.planes.start * filters..block.planes.end * filters;
            let block = Block { planes, ..block };
            // SAFETY: the blocks tile the target, and each goes to one thread.
            unsafe {
                match fold {
                    Fold::Pool(PoolOp::ArgMax) => writer.write(&block, results.as_mut_ptr::<u32>()),
                    _ => writer.write(&block, results.as_mut_ptr::<T>()),
                }
            }
        }
        Ok(())
    })
}

/// What a block reads of one group's planes.
struct Padded {
    layouts: [Layout; 2],
    plane_len: usize,
    channels: usize,
    values: Scratch,
    /// For `ArgMax`, each value's place in its plane.
    places: Vec<u32>,
    /// Where each tap reads, and its entry in a filter.
    taps: Vec<[usize; 2]>,
    /// Where each vector of outputs reads and is written, in order.
    vectors: Vec<[usize; 2]>,
}

impl Padded {
    /// With the padding in place.
    fn new<T: Float>(
        conv: &Convolution<T>,
        fold: Fold<T>,
        block: &Block,
        layouts: [Layout; 2],
    ) -> Result<Self> {
        let ([down, across], channels) = (conv.target.lines, conv.sizes.channels);
        let (pitch, width) = (layouts[1].len(), block.columns.len());
        let plane_len = layouts[0].len().saturating_mul(pitch);
        let len = plane_len.saturating_mul(channels).saturating_add(LANES);
        let mut values = Scratch::new::<T>(len)?;
        values.slice()[..len].fill(fold.padding());

        let mut places = Vec::new();
        if let Fold::Pool(PoolOp::ArgMax) = fold {
            places.resize(len, NOWHERE);
            for (rows, columns) in layouts[0]
                .stretches()
                .flat_map(|it| layouts[1].stretches().map(move |other| (it, other)))
            {
                for row in 0..rows.count {
                    let first = (rows.source + row * layouts[0].step) * across.len + columns.source;
                    let line = &mut places[(rows.at + row) * pitch + columns.at..][..columns.count];
                    line.iter_mut()
                        .enumerate()
                        .for_each(|(at, place)| *place = (first + at * layouts[1].step) as u32);
                }
            }
        }
        let tap = |y, x| {
            [
                layouts[0].offset(y) * pitch + layouts[1].offset(x),
                down.entry(y) * conv.sizes.size[1] + across.entry(x),
            ]
        };
        let taps = (0..down.taps).flat_map(|y| (0..across.taps).map(move |x| tap(y, x))).collect();
        let in_row = |y| (0..width).step_by(LANES).map(move |x| [y * pitch + x, y * width + x]);
        let mut vectors: Vec<_> = (0..block.rows.len()).flat_map(in_row).collect();
        vectors.resize(vectors.len().next_multiple_of(SIDE_BY_SIDE), vectors[vectors.len() - 1]);
        Ok(Self { layouts, plane_len, channels, values, places, taps, vectors })
    }

    /// Writes one plane of outputs to `results` from `at` on. The lanes past the end of a row land
    /// on the next row, which is written later.
    fn fold<T: Float>(
        &mut self,
        arch: Arch,
        fold: Fold<T>,
        slice_of: impl Fn(usize) -> usize,
        results: &mut Scratch,
        at: usize,
    ) {
        let (values, taps) = (&*self.values.slice::<T>(), &self.taps[..]);
        vectorized!(arch, {
            for vectors in self.vectors.as_chunks::<SIDE_BY_SIDE>().0 {
                let mut totals = [[T::zeroed(); LANES]; SIDE_BY_SIDE];
                macro_rules! each_value {
                    ($offset:expr, |$total:ident, $value:ident| $combine:expr) => {
                        for (totals, vector) in totals.iter_mut().zip(vectors) {
                            let values = lanes(values, $offset + vector[0]);
                            *totals = from_fn(|lane| {
                                let ($total, $value) = (totals[lane], values[lane]);
                                $combine
                            });
                        }
                    };
                }
                match fold {
                    Fold::Weighted(weights) => {
                        for channel in 0..self.channels {
                            let weights = &weights[slice_of(channel)..];
                            for &[offset, entry] in taps {
                                let (weight, offset) =
                                    (weights[entry], channel * self.plane_len + offset);
                                each_value!(offset, |total, value| value.times_plus(weight, total));
                            }
                        }
                    }
                    Fold::Pool(PoolOp::Sum) => {
                        for &[offset, _] in taps {
                            each_value!(offset, |total, value| total + value);
                        }
                    }
                    Fold::Pool(PoolOp::Max) => {
                        totals = [[T::NEG_INFINITY; LANES]; SIDE_BY_SIDE];
                        for &[offset, _] in taps {
                            each_value!(offset, |best, value| if beats(value, best) {
                                value
                            } else {
                                best
                            });
                        }
                    }
                    Fold::Pool(PoolOp::ArgMax) => {
                        for &[from, to] in vectors {
                            let winners =
                                place_of_greatest(&values[from..], &self.places[from..], taps);
                            results.slice()[at + to..][..LANES].copy_from_slice(&winners);
                        }
                        continue;
                    }
                }
                for (totals, &[_, to]) in totals.iter().zip(vectors) {
                    results.slice()[at + to..][..LANES].copy_from_slice(totals);
                }
            }
        });
    }
}

#[inline(always)]
fn lanes<T: Copy>(values: &[T], at: usize) -> [T; LANES] {
    values[at..at + LANES].try_into().expect("the slice is that long")
}

#[inline(always)]
fn place_of_greatest<T: Float>(values: &[T], places: &[u32], taps: &[[usize; 2]]) -> [u32; LANES] {
    let (mut bests, mut winners) = ([T::NEG_INFINITY; LANES], [NOWHERE; LANES]);
    for &[offset, _] in taps {
        let (values, places) = (lanes(values, offset), lanes(places, offset));
        for lane in 0..LANES {
            let wins = beats(values[lane], bests[lane]) | (winners[lane] == NOWHERE);
            bests[lane] = std::hint::select_unpredictable(wins, values[lane], bests[lane]);
            winners[lane] = std::hint::select_unpredictable(wins, places[lane], winners[lane]);
        }
    }
    from_fn(|lane| if winners[lane] == NOWHERE { 0 } else { winners[lane] })
}

/// Fills all of `copy` but its padding, from a `plane` of rows `width` long.
fn copy_inside<T>(
    arch: Arch,
    [down, across]: [Layout; 2],
    plane: &[T],
    width: usize,
    copy: &mut [T],
) {
    assert!(copy.len() >= down.len() * across.len());
    for rows in down.stretches() {
        for columns in across.stretches() {
            let to = Strided::row_major(
                copy[rows.at * across.len() + columns.at..].as_mut_ptr(),
                across.len(),
            );
            let first = plane[rows.source * width + columns.source..].as_ptr();
            let from = Strided::new(first, down.step * width, across.step);
            // SAFETY: a stretch lies within the source and within the copy.
            unsafe { copy_matrix(arch, size_of::<T>(), to, from, [rows.count, columns.count]) };
        }
    }
}
