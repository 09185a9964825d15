//! Windows that are wider than their rows of outputs, folded one at a time where they lie.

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
fn window<T: Float>(
    conv: &Convolution<T>,
    fold: Fold<T>,
    [plane, row, column]: [usize; 3],
) -> (T, u32) {
    let (sizes, [down, across]) = (conv.sizes, conv.target.lines);
    let ((rows, top), (columns, left)) = (down.inside(row), across.inside(column));
    let (source, filter) = (plane / sizes.filters, plane % sizes.filters);
    let (mut lanes, mut total) = ([T::zeroed(); LANES], T::zeroed());
    let mut best = None;
    for channel in (0..sizes.channels).filter(|_| !columns.is_empty()) {
        let values =
            &conv.planes.values[(source * sizes.channels + channel) * down.len * across.len..];
        for (index, tap) in rows.clone().enumerate() {
            let first = (top + index * down.dilation) * across.len + left;
            let mut done = 0;
            let value = |index: usize| values[first + index * across.dilation];
            let neighbours =
                if across.is_in_order() { &values[first..][..columns.len()] } else { &[] };
            let chunks = neighbours.as_chunks::<LANES>().0;
            match fold {
                Fold::Weighted(weights) => {
                    let slice = sizes.slice(source % sizes.groups, filter, channel);
                    let weights = &weights[slice + down.entry(tap) * sizes.size[1]..];
                    let weight_chunks =
                        weights[across.entry(columns.start)..].as_chunks::<LANES>().0;
                    for (values, weights) in chunks.iter().zip(weight_chunks) {
                        (0..LANES).for_each(|at| {
                            lanes[at] = values[at].times_plus(weights[at], lanes[at])
                        });
                        done += LANES;
                    }
                    let weight = |index| weights[across.entry(columns.start + index)];
                    let rest = (done..columns.len())
                        .fold(T::zeroed(), |sum, at| value(at).times_plus(weight(at), sum));
                    total = total + rest;
                }
                Fold::Pool(PoolOp::Sum) => {
                    for values in chunks {
                        lanes = zip(lanes, *values, T::plus);
                        done += LANES;
                    }
                    total =
                        total + (done..columns.len()).fold(T::zeroed(), |sum, at| sum + value(at));
                }
                Fold::Pool(_) => {
                    for at in 0..columns.len() {
                        if best.is_none_or(|(best, _)| beats(value(at), best)) {
                            best = Some((value(at), (first + at * across.dilation) as u32));
                        }
                    }
                }
            }
        }
    }
    match fold {
        Fold::Pool(PoolOp::Max | PoolOp::ArgMax) => best.unwrap_or((T::NEG_INFINITY, 0)),
        _ if columns.len() < LANES => (total, 0),
        _ => (fold_lanes(lanes, T::plus) + total, 0),
    }
}
