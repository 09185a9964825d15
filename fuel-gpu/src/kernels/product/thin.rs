//! The product with few rows or columns, down to a matrix times a vector.
//!
//! Little is read twice, so threads load straight from the factors. To make up for the few results,
//! several threads share each block of them, and take its depth in turns.

use std::array;

use super::{Draft, Product, Sums, Task, Tiling};
use crate::{
    code::{Code, Value},
    kernels::shares::Shares,
    plan::Planner,
    variant::Emit,
};

const THREADS: u32 = 128;
/// About as many threads as keep a large GPU's memory busy.
const FULL_THREADS: usize = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Thin {
    product: Product,
    /// The rows and columns of a block.
    block: [u32; 2],
    /// The threads that share a block.
    sharers: u32,
    /// The quads of depth that a thread loads at once.
    turns: u32,
    /// Whether a workgroup's blocks lie down a column, and not along a row.
    stacked: bool,
}

pub(super) fn plan(planner: &mut Planner, draft: Draft<'_>) {
    let dims = draft.dims;
    let rows = match dims.m {
        1 => 1,
        _ if dims.m <= 4 || draft.is_wide() => 4,
        _ => 8,
    };
    let block = [rows, if dims.n == 1 { 1 } else { 4 }];
    let stacked = dims.n <= super::THIN_SIDE && dims.m > dims.n;
    // Few rows are often a sequence's length, which must not change the program.
    let count = dims.batch
        * match (stacked, rows) {
            (true, _) => dims.m.div_ceil(rows as usize) * dims.n.div_ceil(4),
            (false, 8) => 2 * dims.n.div_ceil(4),
            (false, _) => dims.n.div_ceil(4),
        };
    // Whole cache lines take 8 threads, which are sharers or not as the larger factor lies.
    let along_depth = draft.factors[usize::from(!stacked)].along_depth;
    let (fewest, most) = if along_depth { (8, THREADS as usize) } else { (1, 32) };
    let sharers: u32 = match (FULL_THREADS / count).clamp(fewest, most).min(dims.k / 2) {
        _ if dims.k <= 32 => 1,
        ..8 => 1,
        8..32 => 8,
        32..128 => 32,
        _ => 128,
    };
    let turns = if rows == 1 && sharers > 1 { 2 } else { 1 };
    let blocks = THREADS / sharers;
    let tile = if stacked { [block[0] * blocks, block[1]] } else { [block[0], block[1] * blocks] };
    let step = (4 * sharers * turns) as usize;
    let tiling =
        Tiling { tile, full_grid: FULL_THREADS / THREADS as usize, part_depth: [8 * step, step] };
    draft.dispatch(planner, tiling, |product| Thin { product, block, sharers, turns, stacked });
}

impl Emit for Thin {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn resident_groups(&self) -> Option<u32> {
        Some(1)
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let Task { readers: [left, right], corner, depths, first_run } = self.product.task(code);
        let ([rows, columns], blocks) = (self.block, THREADS / self.sharers);
        let corner_of = |block: Value<'c>| match self.stacked {
            true => [corner[0] + block * rows, corner[1]],
            false => [corner[0], corner[1] + block * columns],
        };
        // Neighbouring threads take neighbouring quads of the larger factor.
        let thread = code.thread();
        let (block, share) = match if self.stacked { left } else { right }.factor.along_depth {
            true => (thread / self.sharers, thread % self.sharers),
            false => (thread % blocks, thread / blocks),
        };
        let ([row, column], step) = (corner_of(block), self.sharers * 4);
        let sums = Sums::new(code, left.dtype(), rows, columns);
        code.stride(depths.start + share * 4, depths.end, step * self.turns, |depth| {
            for turn in 0..self.turns {
                let [left, right] = [left, right].map(|it| it.starting_inside(turn == 0));
                let depth = depth + turn * step;
                sums.add(&left.block(row, rows, depth), &right.block(column, columns, depth));
            }
        });

        let (shares, zero) =
            (Shares { blocks, sharers: self.sharers, lines: rows }, code.zero(left.dtype()));
        let own = sums.all.chunks(sums.columns);
        let own =
            own.map(|sums| array::from_fn(|lane| sums.get(lane).map_or(zero, |sum| sum.get())));
        let memory = code.shared_quads(left.dtype(), shares.quads());
        shares.add_up(memory, [block, share], own, |[block, line], totals| {
            let ([row, column], totals) = (corner_of(block), totals.map(Value::variable));
            self.product.epilogue.finish([first_run, row + line], &totals, |_| column);
        });
    }
}
