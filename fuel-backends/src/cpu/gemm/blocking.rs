//! How a product is cut into tiles, and the order of those.

use std::ops::{Range, RangeInclusive};

use fuel_core::kernel::MatmulDims;

use super::{GRAIN, MAX_DEPTH, RightSide, STRIP, part_size};
use crate::cpu::threads;

/// The bytes of the right matrix that a tile keeps in the second cache.
const BLOCK_BYTES: usize = 384 << 10;

/// The same for one that has to be packed, whose source is fetched beside it.
pub(super) const COPIED_BLOCK_BYTES: usize = 256 << 10;

/// The rows of the left matrix that are copied at once, where they have to be.
pub(super) const LEFT_ROWS: usize = 8 * STRIP;

/// Up to this many rows, fetching the right matrix takes a good part of the time of using it. It is
/// then taken in narrow blocks, each fetched while the one before is used.
const FEW_ROWS: usize = 32 * STRIP;

/// With this many rows, fetching a block takes about as long as using it. Prefetches are lost while
/// strips stream from the second cache, so blocks fit the first: 25 GB/s a core, not 19, on a Zen 5.
const SHALLOW_ROWS: RangeInclusive<usize> = STRIP + 1..=32;
const SHALLOW_BYTES: usize = 32 << 10;

/// How many terms are summed in registers.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cpu) enum Depth {
    /// Whatever suits the sizes.
    Any,
    /// Up to [`MAX_DEPTH`], so that the transposed product has the same bits.
    Full,
}

#[derive(Clone, Copy)]
pub(super) struct Blocking {
    dims: MatmulDims,
    pub rows: usize,
    pub columns: usize,
    /// It depends on the product's operands alone, as the order of summation does on it.
    pub depth: usize,
    /// The tiles down one band. Each thread starts on a band of rows, which it is likely to have
    /// written itself.
    down: usize,
    bands: usize,
}

pub(super) struct Tile {
    /// In the batch.
    pub index: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Blocking {
    pub fn new<T>(
        dims: MatmulDims,
        panel: usize,
        right: &dyn RightSide<T>,
        copies_left: bool,
        depth: Depth,
    ) -> Self {
        let MatmulDims { batch, m, n, k } = dims;
        let threads =
            if dims.count().saturating_mul(k) < 2 * GRAIN { 1 } else { threads::available() };
        let narrow = panel.max(32);
        // Whether a batch is folded into the rows can depend on what has been evaluated.
        let is_shallow = depth == Depth::Any && SHALLOW_ROWS.contains(&(batch * m)) && !copies_left;
        let most_depth =
            if is_shallow { SHALLOW_BYTES / (narrow * size_of::<T>()) } else { MAX_DEPTH };
        let depth = k.div_ceil(k.div_ceil(most_depth));
        let is_left_kept = !copies_left || (m <= LEFT_ROWS && k == depth);
        if m <= FEW_ROWS && is_left_kept && batch < 4 * threads {
            let columns = narrow;
            // Threads share a block by its rows where a few whole ones would not go round evenly.
            let blocks = batch * n.div_ceil(columns);
            let is_even = blocks.is_multiple_of(threads) || blocks > 8 * threads;
            let down = if is_even { 1 } else { (m / LEFT_ROWS).clamp(1, threads) };
            return Self { dims, rows: m.div_ceil(down), columns, depth, down, bands: 1 };
        }
        let block_bytes = if right.is_packed() { BLOCK_BYTES } else { COPIED_BLOCK_BYTES };
        let mut columns = part_size(n, (block_bytes / (depth * size_of::<T>())).min(512), panel);
        // Many tiles even out the threads' shares, but each one fetches or packs its blocks anew.
        let wanted = (16 * threads).div_ceil(batch).div_ceil(n.div_ceil(columns));
        let most_rows = m.div_ceil(wanted).clamp(if right.is_packed() { 48 } else { 192 }, 384);
        let bands = if batch == 1 && 4 * m >= n && m >= threads * 96 { threads } else { 1 };
        let down = m.div_ceil(most_rows * bands);
        let rows = m.div_ceil(down * bands).next_multiple_of(STRIP);
        let (tall, least) = (down * bands * batch, if copies_left { threads } else { 4 * threads });
        if threads > 1 && tall * n.div_ceil(columns) < least {
            columns = part_size(n, n.div_ceil(least.div_ceil(tall)).min(columns), panel);
        }
        Self { dims, rows, columns, depth, down, bands }
    }

    pub fn count(&self) -> usize {
        self.dims.batch * self.bands * self.dims.n.div_ceil(self.columns) * self.down
    }

    /// Tiles go down first, so that the next is likely to need the same block. One may be empty.
    pub fn tile(&self, number: usize) -> Tile {
        let (MatmulDims { m, n, .. }, across) = (self.dims, self.dims.n.div_ceil(self.columns));
        let (column, band) =
            (number / self.down % across * self.columns, number / self.down / across);
        let row = (band % self.bands * self.down + number % self.down) * self.rows;
        Tile {
            index: band / self.bands,
            rows: m.min(row)..m.min(row + self.rows),
            columns: column..n.min(column + self.columns),
        }
    }
}
