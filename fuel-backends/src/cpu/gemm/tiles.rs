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
    lookahead::Lookahead,
    memory::Scratch,
    threads,
};

/// The bytes of the right matrix that a tile keeps in the second cache.
const BLOCK_BYTES: usize = 384 << 10;

/// Up to this many rows, fetching the right matrix takes about as long as using it. It is then
/// taken in small blocks, each fetched while the one before is used.
const FEW_ROWS: usize = 48;
const FEW_ROWS_DEPTH: usize = 128;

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
    fn new<T>(dims: MatmulDims, panel: usize, is_packed: bool) -> Self {
        let MatmulDims { batch, m, n, k } = dims;
        let threads =
            if dims.count().saturating_mul(k) < 2 * GRAIN { 1 } else { threads::available() };
        if m <= FEW_ROWS {
            let columns = part_size(n, n.div_ceil(threads.div_ceil(batch)).min(256), panel);
            return Self {
                rows: m,
                columns,
                block_columns: panel,
                depth: part_size(k, FEW_ROWS_DEPTH, 1),
            };
        }
        let depth = part_size(k, MAX_DEPTH, 1);
        let mut columns = part_size(n, (BLOCK_BYTES / (depth * size_of::<T>())).min(512), panel);
        // Many tiles even out the threads' shares, but each one fetches or packs its blocks anew.
        let down = (16 * threads).div_ceil(batch).div_ceil(n.div_ceil(columns));
        let rows =
            part_size(m, m.div_ceil(down).clamp(if is_packed { 48 } else { 192 }, 384), STRIP);
        let down = m.div_ceil(rows) * batch;
        if threads > 1 && down * n.div_ceil(columns) < 4 * threads {
            columns = part_size(n, n.div_ceil((4 * threads).div_ceil(down)).min(columns), panel);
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
    let blocking = Blocking::new::<T>(dims, widths.panel, right.stored_row(0, 0).is_some());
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
            machine: Machine::new(epilogue, context, STRIP * columns)?,
            tile: Scratch::new::<T>(rows * columns)?,
            left_room: Scratch::new::<T>(LEFT_ROWS * depth)?,
            right_room: Scratch::new::<T>(depth * block_columns)?,
            last_block: None,
            ahead: Lookahead::new(),
        };
        // Tiles go down first, so that a thread's next tile is likely to need the same block.
        for tile in tiles {
            let (row, column) = (tile % down * rows, tile / down % across * columns);
            // SAFETY: the tiles cover the result, and each goes to one thread.
            unsafe {
                worker.tile(
                    tile / (down * across),
                    row..m.min(row + rows),
                    column..n.min(column + columns),
                )
            };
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
        let (MatmulDims { m, n, k, .. }, Blocking { block_columns, .. }) =
            (self.dims, self.blocking);
        let whole_left = self.left.get(index).from(rows.start, 0);
        let pitch = columns.len().next_multiple_of(self.widths.vector);
        let tile = Rows { start: self.tile.as_mut_ptr::<T>(), pitch };
        // A strip that is finished in one go can take the place of the one before.
        let is_one_go = k <= self.blocking.depth && columns.len() <= block_columns;
        let strips = rows.len().div_ceil(STRIP);
        for column in columns.clone().step_by(block_columns) {
            let block = column..columns.end.min(column + block_columns);
            for depth in even_parts(k, self.blocking.depth) {
                let is_last = depth.end == k && block.end == columns.end;
                let next =
                    self.right.stored_row(depth.end, column).filter(|_| m <= FEW_ROWS && !is_last);
                // SAFETY: all ranges are within the product's sizes, and the rooms fit the blocking.
                unsafe {
                    let panels = self.panels(index, depth.clone(), block.clone());
                    for first in (0..rows.len()).step_by(LEFT_ROWS) {
                        let shape = [LEFT_ROWS.min(rows.len() - first), depth.len()];
                        let left = whole_left.from(first, depth.start).rows(
                            self.arch,
                            self.left_room.as_mut_ptr::<T>(),
                            shape,
                        );
                        for row in (first..first + shape[0]).step_by(STRIP) {
                            let height = STRIP.min(rows.len() - row);
                            let strip = tile.from(if is_one_go { 0 } else { row }, 0);
                            self.ahead.clear();
                            if let Some((start, row_bytes)) = next {
                                let share = (row_bytes * depth.len()).div_ceil(strips);
                                self.ahead.push(start.wrapping_add(row / STRIP * share), share);
                            } else if m > FEW_ROWS {
                                let after = (row + STRIP..rows.len().min(row + 2 * STRIP))
                                    .filter(|_| whole_left.has_plain_rows());
                                for row in after.rev() {
                                    self.ahead.push(
                                        whole_left.from(row, depth.start).at.start,
                                        depth.len() * size_of::<T>(),
                                    );
                                }
                            }
                            let position = (index * m + rows.start + row) * n + columns.start;
                            if is_last {
                                self.machine.foresee(
                                    Region::new(position, height, columns.len(), n),
                                    &mut self.ahead,
                                );
                            }
                            self.ahead.spread_over(
                                block.len().div_ceil(self.widths.panel) * depth.len()
                                    / STEPS_PER_TURN,
                            );
                            let result = strip.from(0, column - columns.start);
                            panels.multiply(
                                self.arch,
                                left.from(row - first, 0),
                                height,
                                depth.clone(),
                                result,
                                &mut self.ahead,
                            );
                            if is_last {
                                self.machine.run_matrix(
                                    position,
                                    [height, columns.len()],
                                    n,
                                    strip.start,
                                    pitch,
                                );
                            }
                        }
                    }
                }
            }
        }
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
