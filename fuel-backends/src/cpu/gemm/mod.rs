//! Matrix products.
//!
//! A task is a tile of the result. It keeps a block of the right matrix packed in the second
//! cache, runs strips of the left matrix across it where they lie, and hands each finished strip
//! to the epilogue while that is still in the first cache.

mod micro;
mod operands;
pub(super) mod vector;

use std::{ops::Range, slice, sync::Arc};

use fuel_core::{DType, Result, kernel::MatmulDims};

pub(super) use micro::{Number, STRIP, Widths};
pub(super) use operands::{Matrices, Matrix, Panels, Rows};

use super::{
    Context,
    array::Region,
    block::{Code, Machine},
    copy::Strided,
    memory::{Block, Scratch},
    threads,
};

/// The multiply-adds that are worth handing to another thread: a few microseconds.
pub(super) const GRAIN: usize = 1 << 17;

/// The most terms that are summed in registers before they are added to the result.
pub(super) const MAX_DEPTH: usize = 512;

/// The bytes of the right matrix that a task keeps in the second cache.
const BLOCK_BYTES: usize = 384 << 10;

/// Up to this many rows, fetching the right matrix takes about as long as using it. It is then
/// taken in small blocks, each fetched while the one before is used.
const FEW_ROWS: usize = 48;
const FEW_ROWS_DEPTH: usize = 128;

pub(super) fn run(code: &Code, context: &Context, dims: MatmulDims) -> Result<()> {
    match context.sources[0].dtype.compute_type() {
        DType::F64 => Product::<f64>::new(code, context, dims).run(),
        DType::I64 => Product::<i64>::new(code, context, dims).run(),
        _ => Product::<f32>::new(code, context, dims).run(),
    }
}

/// `0..len` in equal parts of at most `most`.
pub(super) fn even_parts(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let part = len.div_ceil(len.div_ceil(most));
    (0..len).step_by(part).map(move |start| start..len.min(start + part))
}

/// The size, a multiple of `unit`, that cuts `len` into nearly equal parts of about `most` or less.
fn part_size(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(unit) / unit * unit)).next_multiple_of(unit)
}

struct Product<'a, T> {
    code: &'a Code,
    context: &'a Context<'a>,
    dims: MatmulDims,
    left: Matrices,
    right: Matrices,
    widths: Widths,
    compute_type: std::marker::PhantomData<T>,
}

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

impl<'a, T: Number> Product<'a, T> {
    fn new(code: &'a Code, context: &'a Context, mut dims: MatmulDims) -> Self {
        let (left, right) = (&context.sources[0], &context.sources[1]);
        let right = Matrices::new(right, &right.view);
        // Against one matrix, a batch is just more rows.
        let folds = dims.batch > 1 && right.is_repeated();
        let folded = folds.then(|| left.view.reshape(&[dims.batch * dims.m, dims.k])).flatten();
        if folded.is_some() {
            (dims.m, dims.batch) = (dims.batch * dims.m, 1);
        }
        let left = Matrices::new(left, folded.as_ref().unwrap_or(&left.view));
        let widths = Widths::of::<T>(context.arch);
        Self { code, context, dims, left, right, widths, compute_type: std::marker::PhantomData }
    }

    fn run(&self) -> Result<()> {
        let MatmulDims { batch, m, n, k } = self.dims;
        if m == 1 && vector::takes(self.right.get(0)) {
            return self.run_vectors(n, |index| (self.left.get(index), self.right.get(index)));
        }
        if n == 1 && vector::takes(self.left.get(0)) {
            return self.run_vectors(m, |index| {
                (self.right.get(index).transposed(), self.left.get(index).transposed())
            });
        }
        let pack = self.stored_pack();
        let blocking = self.blocking(pack.is_some());
        let (down, across) = (m.div_ceil(blocking.rows), n.div_ceil(blocking.columns));
        let tile_work = (blocking.rows.min(m) * blocking.columns).saturating_mul(k);
        let tasks = batch * across * down;
        let run = GRAIN.div_ceil(tile_work).max(if batch > 1 {
            tasks / (64 * threads::available())
        } else {
            1
        });
        threads::share(tasks.div_ceil(run), &|runs| {
            let mut worker = Worker::new(self, blocking, pack.as_deref())?;
            // Tiles go down first, so that a thread's next tile is likely to need the same block.
            for task in runs.flat_map(|first| first * run..tasks.min((first + 1) * run)) {
                let (row, column) =
                    (task % down * blocking.rows, task / down % across * blocking.columns);
                let (rows, columns) =
                    (row..m.min(row + blocking.rows), column..n.min(column + blocking.columns));
                // SAFETY: the tiles cover the result, and each goes to one thread.
                unsafe { worker.tile(task / (down * across), rows, columns) };
            }
            Ok(())
        })
    }

    fn blocking(&self, is_packed: bool) -> Blocking {
        let (MatmulDims { batch, m, n, k }, panel) = (self.dims, self.widths.panel);
        let work = self.dims.count().saturating_mul(k);
        let threads = if work < 2 * GRAIN { 1 } else { threads::available() };
        if m <= FEW_ROWS {
            let columns = part_size(n, n.div_ceil(threads.div_ceil(batch)).min(256), panel);
            return Blocking {
                rows: m,
                columns,
                block_columns: panel,
                depth: part_size(k, FEW_ROWS_DEPTH, 1),
            };
        }
        let depth = part_size(k, MAX_DEPTH, 1);
        let mut columns = part_size(n, (BLOCK_BYTES / (depth * size_of::<T>())).min(512), panel);
        // Many tiles even out the threads' shares, but each one fetches or packs its blocks anew.
        let (wanted, least_rows) =
            ((16 * threads).div_ceil(batch), if is_packed { 48 } else { 192 });
        let rows = part_size(
            m,
            m.div_ceil(wanted.div_ceil(n.div_ceil(columns))).clamp(least_rows, 384),
            STRIP,
        );
        let down = m.div_ceil(rows) * batch;
        if threads > 1 && down * n.div_ceil(columns) < 4 * threads {
            columns = part_size(n, n.div_ceil((4 * threads).div_ceil(down)).min(columns), panel);
        }
        Blocking { rows, columns, block_columns: columns, depth }
    }

    /// The right matrix as panels in its stored dtype, if it is one that is used again and again.
    fn stored_pack(&self) -> Option<Arc<Block>> {
        let (source, MatmulDims { n, k, .. }) = (&self.context.sources[1], self.dims);
        if !source.persistent || !self.right.is_repeated() {
            return None;
        }
        let (size, pitch) = (source.dtype.size_in_bytes(), Panels::<T>::pitch(self.widths, n));
        let matrix = fuel_core::View::new(
            source.view.axes().skip(source.view.rank() - 2),
            source.view.offset(),
        );
        let bytes = Panels::<T>::room(self.widths, [k, n]).checked_mul(size)?;
        source.buffer.packed(&matrix, self.widths.panel, bytes, |block| {
            let start = std::sync::atomic::AtomicPtr::new(block.bytes_mut().as_mut_ptr());
            threads::share_runs(
                n.div_ceil(self.widths.panel),
                (1usize << 14).div_ceil(k * pitch),
                |panels| {
                    for panel in panels {
                        let column = panel * self.widths.panel;
                        let to = start
                            .load(std::sync::atomic::Ordering::Relaxed)
                            .wrapping_add(panel * k * pitch * size);
                        let shape = [k, self.widths.panel.min(n - column)];
                        // SAFETY: the block has room for every panel, and each goes to one thread.
                        unsafe {
                            self.right.get(0).from(0, column).copy_to(
                                self.context.arch,
                                to,
                                pitch,
                                shape,
                            )
                        };
                    }
                    Ok(())
                },
            )
        })
    }

    /// Each batch index gives a one-row matrix, and a matrix with `len` columns to multiply it by.
    fn run_vectors(
        &self,
        len: usize,
        operands: impl Fn(usize) -> (Matrix, Matrix) + Sync,
    ) -> Result<()> {
        let (MatmulDims { batch, k, .. }, arch) = (self.dims, self.context.arch);
        // Reading along rows wants long stretches of each.
        let along_rows = operands(0).1.at.row_stride != 1;
        let share = len.div_ceil(threads::available().div_ceil(batch));
        let part = part_size(len, if along_rows { share.clamp(64, 2048) } else { 64 }, 16);
        let parts = len.div_ceil(part);
        threads::share_runs(batch * parts, (GRAIN / 8).div_ceil(part.saturating_mul(k)), |tasks| {
            let mut machine = Machine::new(self.code, self.context, part)?;
            let (mut results, mut room) = (Scratch::new::<T>(part)?, Scratch::new::<T>(k)?);
            let mut loaded = None;
            for task in tasks {
                let (index, column) = (task / parts, task % parts * part);
                let (row, matrix) = operands(index);
                let results = &mut results.slice::<T>()[..part.min(len - column)];
                // SAFETY: the row has `k` elements, and the matrix `k` rows of `len`. The parts
                // cover the result, and each goes to one thread.
                unsafe {
                    let start = match loaded {
                        Some((same, start)) if same == index => start,
                        _ => row.rows(arch, room.as_mut_ptr::<T>(), [1, k]).start,
                    };
                    loaded = Some((index, start));
                    vector::multiply(
                        arch,
                        slice::from_raw_parts(start, k),
                        matrix.from(0, column),
                        results,
                    );
                    machine.run(
                        &Region::run(index * len + column, results.len()).into(),
                        results.as_ptr().cast(),
                    );
                }
            }
            Ok(())
        })
    }
}

/// One thread's share of a product.
struct Worker<'a, T> {
    product: &'a Product<'a, T>,
    blocking: Blocking,
    pack: Option<&'a Block>,
    machine: Machine<'a>,
    tile: Scratch,
    left_room: Scratch,
    right_room: Scratch,
    /// Where the block in `right_room` came from, and its panels.
    packed: Option<(*mut u8, [usize; 2], Panels<T>)>,
}

impl<'a, T: Number> Worker<'a, T> {
    fn new(product: &'a Product<T>, blocking: Blocking, pack: Option<&'a Block>) -> Result<Self> {
        let Blocking { rows, columns, block_columns, depth } = blocking;
        Ok(Self {
            product,
            blocking,
            pack,
            machine: Machine::new(product.code, product.context, STRIP * columns)?,
            tile: Scratch::new::<T>(rows * columns)?,
            left_room: Scratch::new::<T>(LEFT_ROWS * depth)?,
            right_room: Scratch::new::<T>(depth * block_columns)?,
            packed: None,
        })
    }

    /// Computes `rows` and `columns` of product `index`, which no other thread may be computing.
    unsafe fn tile(&mut self, index: usize, rows: Range<usize>, columns: Range<usize>) {
        let (product, Blocking { block_columns, .. }) = (self.product, self.blocking);
        let (MatmulDims { m, n, k, .. }, arch) = (product.dims, product.context.arch);
        let (left, right) = (product.left.get(index).from(rows.start, 0), product.right.get(index));
        let pitch = columns.len().next_multiple_of(product.widths.vector);
        // A strip that is finished in one go can take the place of the one before.
        let is_one_go = k <= self.blocking.depth && columns.len() <= block_columns;
        let tile = Rows { start: self.tile.as_mut_ptr::<T>(), pitch };
        let strips = rows.len().div_ceil(STRIP);
        for column in columns.clone().step_by(block_columns) {
            let block = column..columns.end.min(column + block_columns);
            for depth in even_parts(k, self.blocking.depth) {
                let is_last = depth.end == k && block.end == columns.end;
                // SAFETY: all ranges are within the product's sizes, and the rooms fit the blocking.
                unsafe {
                    let (panels, next) = self.panels(right, depth.clone(), block.clone());
                    let next = next.filter(|_| m <= FEW_ROWS && !is_last);
                    for first in (0..rows.len()).step_by(LEFT_ROWS) {
                        let shape = [LEFT_ROWS.min(rows.len() - first), depth.len()];
                        let left = left.from(first, depth.start).rows(
                            arch,
                            self.left_room.as_mut_ptr::<T>(),
                            shape,
                        );
                        for row in (first..first + shape[0]).step_by(STRIP) {
                            let height = STRIP.min(rows.len() - row);
                            let strip = tile.from(if is_one_go { 0 } else { row }, 0);
                            let upcoming = next.map_or(
                                (strip.start.cast_const().cast(), 0),
                                |(start, row_bytes)| {
                                    let share = row_bytes.div_ceil(strips);
                                    (start.wrapping_add(row / STRIP * share * depth.len()), share)
                                },
                            );
                            let result = strip.from(0, column - columns.start);
                            panels.multiply(
                                arch,
                                left.from(row - first, 0),
                                height,
                                depth.clone(),
                                result,
                                upcoming,
                            );
                            if is_last {
                                let position = (index * m + rows.start + row) * n + columns.start;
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

    /// A block of `right` as panels. From a stored pack, also where the block after it starts and
    /// the bytes in one of its rows.
    unsafe fn panels(
        &mut self,
        right: Matrix,
        depth: Range<usize>,
        columns: Range<usize>,
    ) -> (Panels<T>, Option<(*const u8, usize)>) {
        let Product { dims, widths, context, .. } = *self.product;
        let (room, shape) = (self.right_room.as_mut_ptr::<T>(), [depth.len(), columns.len()]);
        let source = right.from(depth.start, columns.start);
        let known =
            self.packed.filter(|&(start, same, _)| start == source.at.start && same == shape);
        let Some(pack) = self.pack else {
            // SAFETY: the block is within the matrix, and the room fits the blocking.
            let panels = known.map_or_else(
                || unsafe { source.pack(context.arch, widths, room, shape) },
                |known| known.2,
            );
            self.packed = Some((source.at.start, shape, panels));
            return (panels, None);
        };
        let (pitch, size) = (Panels::<T>::pitch(widths, dims.n), right.dtype.size_in_bytes());
        let first_row = columns.start / widths.panel * dims.k + depth.start;
        let start = pack.bytes().as_ptr().wrapping_add(first_row * pitch * size);
        let mut panels = Panels {
            start: start.cast(),
            pitch,
            panel_stride: dims.k * pitch,
            columns: columns.len(),
            widths,
        };
        if right.dtype.is_half() {
            for panel in (0..columns.len().div_ceil(widths.panel)).filter(|_| known.is_none()) {
                let stored = Matrix { at: Strided::row_major(start, pitch), ..right }
                    .from(panel * dims.k, 0);
                // SAFETY: the block is within the pack, and the room fits the blocking.
                unsafe {
                    stored.widen_to(
                        context.arch,
                        room.add(panel * depth.len() * pitch),
                        pitch,
                        [depth.len(), pitch],
                    )
                };
            }
            (panels.start, panels.panel_stride) = (room, depth.len() * pitch);
            self.packed = Some((source.at.start, shape, panels));
        }
        (panels, Some((start.wrapping_add(depth.len() * pitch * size), pitch * size)))
    }
}

/// The rows of the left matrix that are copied at once, where they have to be.
const LEFT_ROWS: usize = 8 * STRIP;
