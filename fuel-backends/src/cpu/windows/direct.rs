//! Convolution as a product of pixels and filters. The micro-kernel reads each window where it
//! lies in a padded block, so no patches are gathered.

use std::{array::from_fn, ops::Range};

use fuel_core::Result;

use super::{
    Convolution, Filters,
    blocks::{Block, Blocks},
    pixels::{PixelWriter, Pixels},
};
use crate::cpu::{
    gemm::{self, Float, MAX_DEPTH, Rows, STEPS_PER_TURN, STRIP, Strip, even_parts},
    lookahead::{Area, Intent, Lookahead},
    memory::Scratch,
    threads,
};

/// The least and most pixels in a block.
const PIXELS: [usize; 2] = [54, 240];

/// Has `work` done for each group, block and panel of filters. A thread's `read` of a block
/// serves all the panels that it takes in a row.
pub(super) fn share<W, R>(
    [groups, blocks, panels]: [usize; 3],
    cost: usize,
    worker: impl Fn() -> Result<W> + Sync,
    read: impl Fn(&mut W, usize, usize) -> Result<R> + Sync,
    work: impl Fn(&mut W, &mut R, [usize; 3]) + Sync,
) -> Result<()> {
    let at_once = if groups * blocks >= 6 * threads::available() { panels } else { 1 };
    let count = groups * blocks * panels;
    threads::share_runs(
        count / at_once,
        gemm::GRAIN.div_ceil(cost.saturating_mul(at_once)),
        |tasks| {
            let (mut worker, mut last) = (worker()?, None);
            for task in tasks.flat_map(|task| task * at_once..(task + 1) * at_once) {
                let (group, block) = (task / panels / blocks, task / panels % blocks);
                let input = match &mut last {
                    Some((same, input)) if *same == task / panels => input,
                    other => {
                        *other = None;
                        &mut other.insert((task / panels, read(&mut worker, group, block)?)).1
                    }
                };
                work(&mut worker, input, [group, block, task % panels]);
            }
            Ok(())
        },
    )
}

pub(super) fn run<T: Float>(conv: &Convolution<T>, filters: &Filters<T>) -> Result<()> {
    let (sizes, [down, across], arch) = (conv.sizes, conv.target.lines, conv.target.context.arch);
    let (width, depth) = (filters.widths.panel, sizes.channels * down.taps * across.taps);
    let whole = [sizes.images, down.outputs, across.outputs];
    let share_of_each = (whole.iter().product::<usize>() * sizes.groups * filters.panel_count())
        .div_ceil(2 * threads::available());
    let most = conv.outputs_that_fit().min(share_of_each).clamp(PIXELS[0], PIXELS[1]);
    let blocks = Blocks::new(whole, most);
    share(
        [sizes.groups, blocks.count(), filters.panel_count()],
        depth.saturating_mul(blocks.capacity() * width),
        || {
            let writer = PixelWriter::new(conv, blocks.size[1] * blocks.size[2])?;
            Ok((writer, Scratch::new::<T>(blocks.capacity() * width)?, Lookahead::new()))
        },
        |_, group, block| Windows::read(conv, group, &blocks.get(block)),
        |(writer, tile, ahead), windows, [group, block, panel]| {
            let (block, right) = (blocks.get(block), filters.panel(group, panel));
            let first = group * sizes.filters + panel * width;
            let (own, tile) =
                (first..first + right.columns, Rows { start: tile.as_mut_ptr(), pitch: width });
            for (index, (runs, len)) in windows.parts.iter().enumerate() {
                let runs = &windows.runs[runs.clone()];
                ahead.clear();
                match windows.parts.get(index + 1) {
                    Some((next, len)) => {
                        for &[_, row] in windows.runs[next.clone()].iter().rev() {
                            let bytes = len * right.pitch * size_of::<T>();
                            ahead
                                .push(Area::run(right.from(row).start.cast(), bytes), Intent::Read);
                        }
                    }
                    None => writer.foresee(&block, own.clone(), ahead),
                }
                ahead.spread_over(
                    windows.starts.len().div_ceil(STRIP)
                        * runs.len()
                        * len.div_ceil(STEPS_PER_TURN),
                );
                for rows in even_parts(windows.starts.len(), STRIP) {
                    let starts =
                        from_fn(|row| windows.starts[(rows.start + row).min(rows.end - 1)]);
                    let strip = Strip { starts, rows: rows.len(), runs, len: *len };
                    // SAFETY: the runs are within each window and the panel, and the tile has a
                    // row for each window.
                    unsafe {
                        right.multiply_runs(
                            arch,
                            &strip,
                            tile.from(rows.start, 0),
                            index > 0,
                            ahead,
                        )
                    };
                }
            }
            // SAFETY: the blocks and panels tile the result, and each pair goes to one thread.
            unsafe { writer.write(&block, own, tile) };
        },
    )
}

/// A block's windows, as the left side of a product.
struct Windows<T> {
    _pixels: Pixels,
    starts: Vec<*const T>,
    /// Where each stretch of a window starts, in it and in the panel's rows.
    runs: Vec<[usize; 2]>,
    /// The runs that are summed in registers together, and their length.
    parts: Vec<(Range<usize>, usize)>,
}

impl<T: Float> Windows<T> {
    fn read(conv: &Convolution<T>, group: usize, block: &Block) -> Result<Self> {
        let (sizes, [down, across]) = (conv.sizes, conv.target.lines);
        let mut pixels = Pixels::read(conv, group, block, sizes.channels)?;
        let mut starts = Vec::with_capacity(block.planes.len() * block.area());
        for image in 0..block.planes.len() {
            for row in 0..block.rows.len() {
                starts.extend(
                    (0..block.columns.len()).map(|column| pixels.first_tap([image, row, column])),
                );
            }
        }
        // The order of summation must not depend on the block, so neither do the runs.
        let is_dense = across.is_in_order() && across.stride <= across.taps;
        let taps_in_run = if is_dense { across.taps } else { 1 };
        let (mut runs, mut parts) = (Vec::new(), Vec::new());
        for piece in even_parts(taps_in_run * sizes.channels, MAX_DEPTH) {
            let first = runs.len();
            for y in 0..down.taps {
                runs.extend((0..across.taps).step_by(taps_in_run).map(|x| {
                    let offset = pixels.layouts[0].offset(y) * pixels.row_len()
                        + pixels.layouts[1].offset(x) * pixels.pitch;
                    let entry = down.entry(y) * sizes.size[1] + across.entry(x);
                    [offset + piece.start, entry * sizes.channels + piece.start]
                }));
            }
            let together = even_parts(runs.len() - first, MAX_DEPTH / piece.len());
            parts.extend(together.map(|part| (first + part.start..first + part.end, piece.len())));
        }
        Ok(Self { _pixels: pixels, starts, runs, parts })
    }
}
