//! A product cut into tiles.
//!
//! A tile's thread keeps a block of the right matrix packed in the second cache, runs strips of
//! the left matrix across it where they lie, and hands each finished strip to the epilogue while
//! that is still in the first cache.

use std::ops::Range;

use fuel_core::{Result, kernel::MatmulDims};
use pulp::Arch;

use super::{
    GRAIN, Matrices, Matrix, Number, Panels, RightSide, Rows, STEPS_PER_TURN, STRIP, Widths,
    blocking::{Blocking, COPIED_BLOCK_BYTES, Depth, LEFT_ROWS, Tile},
    even_parts,
};
use crate::cpu::{
    Context,
    array::Region,
    block::{Code, Machine},
    lookahead::{Area, Intent, Lookahead},
    memory::Scratch,
    threads,
};

/// About the most values that the epilogue gets at once.
const EPILOGUE: usize = 1600;

/// A larger block would push the one in use out of the second cache.
const MAX_FETCHED_BYTES: usize = 160 << 10;

/// Runs `epilogue` on `left × right`, whose sizes must be `dims`, with as many positions as the
/// launch has.
pub(in crate::cpu) fn multiply<T: Number>(
    epilogue: &Code,
    context: &Context,
    dims: MatmulDims,
    left: &Matrices,
    right: &dyn RightSide<T>,
    depth: Depth,
) -> Result<()> {
    let (widths, copies_left) = (Widths::of::<T>(context.arch), !left.get(0).has_plain_rows());
    let blocking = Blocking::new::<T>(dims, widths.panel, right, copies_left, depth);
    let Blocking { rows, columns, depth, .. } = blocking;
    // A power of two, so that it divides the strips of a copy of the left.
    let strips_at_once = 1 << (EPILOGUE / (STRIP * columns)).clamp(1, LEFT_ROWS / STRIP).ilog2();
    let grain = GRAIN.div_ceil((rows * columns.min(dims.n)).saturating_mul(dims.k));
    threads::share_runs(blocking.count(), grain, |tiles| {
        let mut worker = Worker {
            arch: context.arch,
            dims,
            widths,
            blocking,
            strips_at_once,
            left,
            right,
            machine: Machine::new(epilogue, context, strips_at_once * STRIP * columns)?,
            tile: Scratch::new::<T>(
                if depth == dims.k { strips_at_once * STRIP } else { rows } * columns,
            )?,
            left_room: Scratch::new::<T>(if copies_left { LEFT_ROWS * depth } else { 0 })?,
            right_room: Scratch::new::<T>(depth * columns)?,
            last_left: None,
            last_block: None,
            ahead: Lookahead::new(),
        };
        for number in tiles {
            let next = (number + 1 < blocking.count()).then(|| blocking.tile(number + 1));
            // SAFETY: the tiles cover the result, and each goes to one thread.
            unsafe { worker.tile(blocking.tile(number), next) };
        }
        Ok(())
    })
}

/// One thread's share of a product.
struct Worker<'a, T> {
    arch: Arch,
    dims: MatmulDims,
    widths: Widths,
    blocking: Blocking,
    strips_at_once: usize,
    left: &'a Matrices,
    right: &'a dyn RightSide<T>,
    machine: Machine<'a>,
    tile: Scratch,
    left_room: Scratch,
    right_room: Scratch,
    /// Where the rows last copied start, their shape, and the copy.
    last_left: Option<(*mut u8, [usize; 2], Rows<T>)>,
    /// The identity, first row and first column of the block last asked for, and its panels.
    last_block: Option<([usize; 3], Panels<T>)>,
    ahead: Lookahead,
}

impl<T: Number> Worker<'_, T> {
    /// Computes a tile that no other thread is computing, and fetches the start of the `next`.
    unsafe fn tile(&mut self, tile: Tile, next: Option<Tile>) {
        let (k, most_depth) = (self.dims.k, self.blocking.depth);
        for depth in even_parts(k, most_depth).filter(|_| !tile.rows.is_empty()) {
            let after = match &next {
                _ if depth.end < k => Some((&tile, depth.end..k.min(depth.end + most_depth))),
                next => next.as_ref().map(|next| (next, 0..most_depth)),
            };
            // SAFETY: passed on from the caller, and the parts come in order.
            unsafe { self.block(&tile, depth, after) };
        }
    }

    /// Multiplies a tile's rows by its block at `depth`, and fetches what comes `after`.
    #[inline(always)]
    unsafe fn block(
        &mut self,
        tile: &Tile,
        depth: Range<usize>,
        after: Option<(&Tile, Range<usize>)>,
    ) {
        let (Tile { index, rows, columns }, at_once) = (tile, self.strips_at_once * STRIP);
        let whole_left = self.left.get(*index).from(0, depth.start);
        let chunk = if whole_left.has_plain_rows() { at_once } else { LEFT_ROWS };
        // Rows that every tile reads are in the cache already.
        let keeps_left =
            rows.len() == self.dims.m && columns.start > 0 && whole_left.has_plain_rows();
        let [left_after, right_after] =
            after.map_or([Area::NONE; 2], |(tile, depth)| self.first_areas(tile, depth, chunk));
        let most_fetched =
            if self.right.is_packed() { MAX_FETCHED_BYTES } else { COPIED_BLOCK_BYTES };
        let fetches_right = right_after.len() <= most_fetched
            && right_after != self.right.area(*index, depth.clone(), columns.clone());
        let right_after = if fetches_right { right_after } else { Area::NONE };
        // SAFETY: the block is within the product's sizes.
        let panels = unsafe { self.panels(*index, depth.clone(), columns.clone()) };
        for (number, first) in rows.clone().step_by(chunk).enumerate() {
            let height = chunk.min(rows.end - first);
            // SAFETY: so are the rows.
            let left = unsafe { self.left_rows(whole_left.from(first, 0), [height, depth.len()]) };
            let left_next = match rows.end - first - height {
                _ if keeps_left => Area::NONE,
                0 => left_after,
                more => whole_left.from(first + height, 0).area([more.min(chunk), depth.len()]),
            };
            let right_next = right_after.part(number, rows.len().div_ceil(chunk));
            for (group, own) in even_parts(height, at_once).enumerate() {
                self.ahead.clear();
                for area in [right_next, left_next] {
                    self.ahead.push(area.part(group, height.div_ceil(at_once)), Intent::Read);
                }
                let (left, rows) = (left.from(own.start, 0), first + own.start..first + own.end);
                // SAFETY: passed on from the caller.
                unsafe { self.strips(tile, rows, left, &panels, &depth) };
            }
        }
    }

    /// Adds `left × panels` to these `rows` of a tile, and after the last block runs the epilogue.
    #[inline(always)]
    unsafe fn strips(
        &mut self,
        tile: &Tile,
        rows: Range<usize>,
        left: Rows<T>,
        panels: &Panels<T>,
        depth: &Range<usize>,
    ) {
        let (MatmulDims { m, n, k, .. }, columns) = (self.dims, tile.columns.len());
        let start = (tile.index * m + rows.start) * n + tile.columns.start;
        if depth.end == k {
            let region = Region { start, rows: rows.len(), columns, pitch: n };
            self.machine.foresee(region, &mut self.ahead);
        }
        let turns = columns.div_ceil(self.widths.panel) * depth.len() / STEPS_PER_TURN;
        self.ahead.spread_over(turns * rows.len().div_ceil(STRIP));
        // Rows that are finished in one go can take the place of those before.
        let first = if k == depth.len() { 0 } else { rows.start - tile.rows.start };
        let pitch = columns.next_multiple_of(self.widths.vector);
        let results = Rows { start: self.tile.as_mut_ptr::<T>(), pitch }.from(first, 0);
        // SAFETY: the caller vouches for the rows, and the rooms fit the blocking.
        unsafe {
            for strip in even_parts(rows.len(), STRIP) {
                let (left, results) = (left.from(strip.start, 0), results.from(strip.start, 0));
                panels.multiply(
                    self.arch,
                    left,
                    strip.len(),
                    depth.clone(),
                    results,
                    &mut self.ahead,
                );
            }
            if depth.end == k {
                self.machine.run_matrix(start, [rows.len(), columns], n, results.start, pitch);
            }
        }
    }

    /// What a tile reads first at `depth`: `chunk` rows of the left, and its block of the right.
    #[inline]
    fn first_areas(&self, tile: &Tile, depth: Range<usize>, chunk: usize) -> [Area; 2] {
        let left = self.left.get(tile.index).from(tile.rows.start, depth.start);
        let left = left.area([chunk.min(tile.rows.len()), depth.len()]);
        [left, self.right.area(tile.index, depth, tile.columns.clone())]
    }

    unsafe fn left_rows(&mut self, left: Matrix, shape: [usize; 2]) -> Rows<T> {
        let rows = match self.last_left {
            Some((start, last, rows)) if (start, last) == (left.at.start, shape) => rows,
            // SAFETY: the caller vouches for the rows, and the room fits the blocking.
            _ => unsafe { left.rows(self.arch, self.left_room.as_mut_ptr(), shape) },
        };
        self.last_left = Some((left.at.start, shape, rows));
        rows
    }

    unsafe fn panels(
        &mut self,
        index: usize,
        depth: Range<usize>,
        columns: Range<usize>,
    ) -> Panels<T> {
        let block = [self.right.identity(index), depth.start, columns.start];
        let panels = match self.last_block {
            Some((last, panels)) if last == block => panels,
            // SAFETY: the caller vouches for the block, and the room fits the blocking.
            _ => unsafe {
                self.right.panels(self.arch, index, depth, columns, self.right_room.as_mut_ptr())
            },
        };
        self.last_block = Some((block, panels));
        panels
    }
}
