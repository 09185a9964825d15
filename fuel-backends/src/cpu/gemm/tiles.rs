//! A product cut into tiles.
//!
//! A tile's thread keeps a block of the right matrix packed in the second cache, runs strips of
//! the left matrix across it where they lie, and hands each finished strip to the epilogue while
//! that is still in the first cache.

use std::ops::Range;

use fuel_core::{Result, kernel::MatmulDims};
use pulp::Arch;

use super::{
    GRAIN, MAX_DEPTH, Matrices, Number, Panels, RightSide, Rows, STRIP, Widths, even_parts,
    micro::STEPS_PER_TURN, part_size,
};
use crate::cpu::{
    Context,
    array::Region,
    block::{Code, Machine},
    lookahead::{Intent, Lookahead},
    memory::Scratch,
    threads,
};

/// The bytes of the right matrix that a tile keeps in the second cache.
const BLOCK_BYTES: usize = 384 << 10;

/// Up to this many rows, fetching the right matrix takes about as long as using it. It is then
/// taken in small blocks, each fetched while the one before is used.
const FEW_ROWS: usize = LEFT_ROWS;

/// The rows of the left matrix that are copied at once, where they have to be.
const LEFT_ROWS: usize = 8 * STRIP;

/// The sizes that a product is cut into.
#[derive(Clone, Copy)]
struct Blocking {
    rows: usize,
    columns: usize,
    /// The columns of the right matrix that are in use at once.
    block_columns: usize,
    /// It depends on the product's sizes alone, as the order of summation does on it.
    depth: usize,
}

impl Blocking {
    fn new<T>(dims: MatmulDims, panel: usize, is_packed: bool, copies_left: bool) -> Self {
        let MatmulDims { batch, m, n, k } = dims;
        let threads =
            if dims.count().saturating_mul(k) < 2 * GRAIN { 1 } else { threads::available() };
        if m <= FEW_ROWS {
            // Few tiles, as nothing fetches a tile's first block ahead of it.
            let columns = part_size(n, n.div_ceil(threads.div_ceil(batch)).min(1024), panel);
            return Self {
                rows: m,
                columns,
                block_columns: panel.max(32),
                depth: part_size(k, MAX_DEPTH, 1),
            };
        }
        let depth = part_size(k, MAX_DEPTH, 1);
        let mut columns = part_size(n, (BLOCK_BYTES / (depth * size_of::<T>())).min(512), panel);
        // Many tiles even out the threads' shares, but each one fetches or packs its blocks anew.
        let down = (16 * threads).div_ceil(batch).div_ceil(n.div_ceil(columns));
        let rows =
            part_size(m, m.div_ceil(down).clamp(if is_packed { 48 } else { 192 }, 384), STRIP);
        let down = m.div_ceil(rows) * batch;
        let least_tiles = if copies_left { threads } else { 4 * threads };
        if threads > 1 && down * n.div_ceil(columns) < least_tiles {
            columns = part_size(n, n.div_ceil(least_tiles.div_ceil(down)).min(columns), panel);
        }
        Self { rows, columns, block_columns: columns, depth }
    }
}

/// Runs `epilogue` on `left × right`, whose sizes must be `dims`, with as many positions as the
/// launch has.
pub(in crate::cpu) fn multiply<T: Number>(
    epilogue: &Code,
    context: &Context,
    dims: MatmulDims,
    left: &Matrices,
    right: &dyn RightSide<T>,
) -> Result<()> {
    let (MatmulDims { batch, m, n, k }, widths) = (dims, Widths::of::<T>(context.arch));
    let (is_packed, copies_left) =
        (right.stored_row(0, 0).is_some(), !left.get(0).has_plain_rows());
    let blocking = Blocking::new::<T>(dims, widths.panel, is_packed, copies_left);
    let Blocking { rows, columns, block_columns, depth } = blocking;
    let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
    let grain = GRAIN.div_ceil((rows.min(m) * columns).saturating_mul(k));
    threads::share_runs(batch * across * down, grain, |tiles| {
        let mut worker = Worker {
            arch: context.arch,
            dims,
            widths,
            blocking,
            left,
            right,
            machine: Machine::new(
                epilogue,
                context,
                if m <= FEW_ROWS { m } else { STRIP } * columns,
            )?,
            tile: Scratch::new::<T>(rows * columns)?,
            left_room: Scratch::new::<T>(LEFT_ROWS * depth)?,
            right_room: Scratch::new::<T>(depth * block_columns)?,
            last_block: None,
            ahead: Lookahead::new(),
        };
        // Tiles go down first, so that a thread's next tile is likely to need the same block.
        for tile in tiles {
            let (row, column) = (tile % down * rows, tile / down % across * columns);
            let (index, columns) = (tile / (down * across), column..n.min(column + columns));
            // SAFETY: the tiles cover the result, and each goes to one thread.
            unsafe {
                match m {
                    ..=FEW_ROWS => worker.short_tile(index, columns),
                    _ => worker.tile(index, row..m.min(row + rows), columns),
                }
            }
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
    left: &'a Matrices,
    right: &'a dyn RightSide<T>,
    machine: Machine<'a>,
    tile: Scratch,
    left_room: Scratch,
    right_room: Scratch,
    /// The identity, first row and first column of the block last asked for, and its panels.
    last_block: Option<([usize; 3], Panels<T>)>,
    ahead: Lookahead,
}

impl<T: Number> Worker<'_, T> {
    /// Computes `rows` and `columns` of product `index`, which no other thread may be computing.
    unsafe fn tile(&mut self, index: usize, rows: Range<usize>, columns: Range<usize>) {
        let MatmulDims { m, n, k, .. } = self.dims;
        let whole_left = self.left.get(index).from(rows.start, 0);
        let pitch = columns.len().next_multiple_of(self.widths.vector);
        let tile = Rows { start: self.tile.as_mut_ptr::<T>(), pitch };
        // A strip that is finished in one go can take the place of the one before.
        let is_one_go = k <= self.blocking.depth;
        for depth in even_parts(k, self.blocking.depth) {
            let turns = columns.len().div_ceil(self.widths.panel) * depth.len() / STEPS_PER_TURN;
            // SAFETY: all ranges are within the product's sizes, and the rooms fit the blocking.
            unsafe {
                let panels = self.panels(index, depth.clone(), columns.clone());
                for first in (0..rows.len()).step_by(LEFT_ROWS) {
                    let shape = [LEFT_ROWS.min(rows.len() - first), depth.len()];
                    let room = self.left_room.as_mut_ptr::<T>();
                    let left = whole_left.from(first, depth.start).rows(self.arch, room, shape);
                    for row in (first..first + shape[0]).step_by(STRIP) {
                        let height = STRIP.min(rows.len() - row);
                        let strip = tile.from(if is_one_go { 0 } else { row }, 0);
                        let position = (index * m + rows.start + row) * n + columns.start;
                        self.ahead.clear();
                        let after = row + STRIP..rows.len().min(row + 2 * STRIP);
                        for row in after.rev().filter(|_| whole_left.has_plain_rows()) {
                            let start = whole_left.from(row, depth.start).at.start;
                            self.ahead.push(start, depth.len() * size_of::<T>(), Intent::Read);
                        }
                        if depth.end == k {
                            let region = Region::new(position, height, columns.len(), n);
                            self.machine.foresee(region, &mut self.ahead);
                        }
                        self.ahead.spread_over(turns);
                        let left = left.from(row - first, 0);
                        panels.multiply(
                            self.arch,
                            left,
                            height,
                            depth.clone(),
                            strip,
                            &mut self.ahead,
                        );
                        if depth.end == k {
                            let shape = [height, columns.len()];
                            self.machine.run_matrix(position, shape, n, strip.start, pitch);
                        }
                    }
                }
            }
        }
    }

    /// [`tile`](Self::tile) for a product of at most [`FEW_ROWS`] rows, which takes all of them.
    unsafe fn short_tile(&mut self, index: usize, columns: Range<usize>) {
        let (MatmulDims { m, n, k, .. }, width) = (self.dims, self.blocking.block_columns);
        let pitch = columns.len().next_multiple_of(self.widths.vector);
        let tile = Rows { start: self.tile.as_mut_ptr::<T>(), pitch };
        let position = index * m * n + columns.start;
        for depth in even_parts(k, self.blocking.depth) {
            let turns =
                m.div_ceil(STRIP) * (depth.len() / STEPS_PER_TURN) * (width / self.widths.panel);
            // SAFETY: all ranges are within the product's sizes, and the rooms fit the blocking.
            unsafe {
                let left = self.left.get(index).from(0, depth.start);
                let left = left.rows(self.arch, self.left_room.as_mut_ptr::<T>(), [m, depth.len()]);
                for column in columns.clone().step_by(width) {
                    let end = columns.end.min(column + width);
                    self.ahead.clear();
                    if end == columns.end && depth.end == k {
                        let region = Region::new(position, m, columns.len(), n);
                        self.machine.foresee(region, &mut self.ahead);
                    } else {
                        let (row, first) = if end < columns.end {
                            (depth.start, end)
                        } else {
                            (depth.end, columns.start)
                        };
                        for column in
                            (first..columns.end.min(first + width)).step_by(self.widths.panel).rev()
                        {
                            if let Some((start, row_bytes)) = self.right.stored_row(row, column) {
                                self.ahead.push(start, row_bytes * depth.len(), Intent::Read);
                            }
                        }
                    }
                    self.ahead.spread_over(turns);
                    let panels = self.panels(index, depth.clone(), column..end);
                    for row in (0..m).step_by(STRIP) {
                        let (left, strip) =
                            (left.from(row, 0), tile.from(row, column - columns.start));
                        let height = STRIP.min(m - row);
                        panels.multiply(
                            self.arch,
                            left,
                            height,
                            depth.clone(),
                            strip,
                            &mut self.ahead,
                        );
                    }
                }
            }
        }
        // SAFETY: the tile is finished, and the machine has room for all of its rows.
        unsafe { self.machine.run_matrix(position, [m, columns.len()], n, tile.start, pitch) };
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
