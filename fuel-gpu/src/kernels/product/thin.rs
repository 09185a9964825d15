//! The product with few rows or columns, down to a matrix times a vector.
//!
//! Little is read twice, so threads load straight from the factors. To make up for the few results,
//! several threads share each block of them, and take its depth in turns.

use std::array;

use fuel_core::kernel::{MatmulDims, ReduceOp};

use super::{Grid, Product, Sums};
use crate::{
    arguments::Arguments, code::Code, kernels::reduce::Partial, plan::Planner, variant::Emit,
};

const THREADS: u32 = 64;
/// Up to this depth, a thread takes a block alone.
const SHALLOW: usize = 32;
/// From this depth on, 32 threads share a block of a product with few results.
const DEEP: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Thin {
    product: Product,
    grid: Grid,
    /// The rows and columns of a block.
    block: [u32; 2],
    /// The threads that share a block.
    sharers: u32,
    /// Whether a workgroup's blocks lie down a column, and not along a row.
    stacked: bool,
}

pub(super) fn plan(
    planner: &mut Planner,
    mut arguments: Arguments,
    product: Product,
    dims: MatmulDims,
    is_wide: bool,
) {
    let rows = match dims.m {
        1 => 1,
        _ if dims.m <= 4 || is_wide => 4,
        _ => 8,
    };
    let block = [rows, if dims.n == 1 { 1 } else { 4 }];
    let sharers = match dims.k {
        ..=SHALLOW => 1,
        DEEP.. if dims.m.min(dims.n) <= 4 || dims.m.max(dims.n) <= 64 => 32,
        _ => 8,
    };
    let (stacked, blocks) = (dims.n <= super::THIN_SIDE && dims.m > dims.n, THREADS / sharers);
    let tile = if stacked { [block[0] * blocks, block[1]] } else { [block[0], block[1] * blocks] };
    let (grid, groups) = Grid::new(&mut arguments, dims, tile);
    planner.dispatch(Thin { product, grid, block, sharers, stacked }, arguments, groups);
}

impl Emit for Thin {
    fn threads(&self) -> u32 {
        THREADS
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let Product { left, right, body, m, k } = &self.product;
        let ([rows, columns], blocks) = (self.block, THREADS / self.sharers);
        let [batch, first_row, first_column] = self.grid.origin(code);
        let corner = |block| match self.stacked {
            true => [first_row + code.index(rows) * block, first_column],
            false => [first_row, first_column + code.index(columns) * block],
        };
        // Neighbouring threads take neighbouring quads of the larger factor.
        let thread = code.thread();
        let (block, share) = match if self.stacked { left } else { right }.along_depth {
            true => (thread / self.sharers, thread % self.sharers),
            false => (thread % blocks, thread / blocks),
        };
        let (left, right, [row, column]) = (left.open(batch), right.open(batch), corner(block));
        let sums = Sums::new(code, left.dtype(), rows, columns);
        code.stride(share * 4, *k, self.sharers * 4, |depth| {
            sums.add(&left.block(row, rows, depth), &right.block(column, columns, depth));
        });

        let (results, zero) = (blocks * rows, code.zero(left.dtype()));
        // One spare quad a share keeps the sharers of a block on different banks.
        let shares = code.shared_quads(left.dtype(), (results + 1) * self.sharers);
        for (line, sums) in (0..rows).zip(sums.all.chunks(sums.columns)) {
            let quad = array::from_fn(|lane| sums.get(lane).map_or(zero, |sum| sum.get()));
            shares.set_quad(share * (results + 1) + block + line * blocks, quad);
        }
        code.barrier();
        code.stride(thread, results, THREADS, |result| {
            let nothing = Partial::identity(code, ReduceOp::Sum, left.dtype()).value;
            let totals = [nothing; 4].map(|start| start.variable());
            code.repeat(self.sharers, |share| {
                let quad = shares.get_quad(share * (results + 1) + result);
                totals.iter().zip(quad).for_each(|(total, value)| total.set(total.get() + value));
            });
            let [row, column] = corner(result % blocks);
            let row = row + result / blocks;
            code.when(row.below(*m), || body.run(batch * *m + row).finish_quad(column, &totals));
        });
    }
}
