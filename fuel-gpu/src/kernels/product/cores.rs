//! The product of half types on tensor cores. Each subgroup takes 32 rows of half a tile's columns.

use fuel_core::{DType, kernel::MatmulDims};

use super::{Grid, Product, SLICE, Seat, Strip, Sums, tiled};
use crate::{arguments::Arguments, code::Code, plan::Planner, variant::Emit};

/// With fewer rows or columns than this, a product is bound by memory.
pub(super) const LEAST_SIDE: usize = 9;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CoreProduct {
    product: Product,
    grid: Grid,
    dtype: DType,
}

pub(super) fn plan(
    planner: &mut Planner,
    mut arguments: Arguments,
    product: Product,
    dims: MatmulDims,
    dtype: DType,
) {
    let side = if tiled::fills_large_tiles(dims) { 128 } else { 64 };
    let (grid, groups) = Grid::new(&mut arguments, dims, [side; 2]);
    planner.dispatch(CoreProduct { product, grid, dtype }, arguments, groups);
}

impl Emit for CoreProduct {
    fn threads(&self) -> u32 {
        self.grid.tile[0] * 2
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let Product { left, right, body, m, k } = &self.product;
        let ([batch, first_row, first_column], lines) = (self.grid.origin(code), self.grid.tile[0]);
        let (readers, seat) = ([left.open(batch), right.open(batch)], Seat::of(code));
        let strips = [(); 2].map(|()| {
            let memory = code.shared_quads(DType::U32, Strip::quads(lines, 1));
            Strip { memory, offset: 0, lines, slices: 1, dtype: self.dtype }
        });
        let (own_row, own_column) = (seat.subgroup / 2 * 32, seat.subgroup % 2 * (lines / 2));
        let sums = Sums::new(code, DType::F32, 4, lines / 8);

        // Each round's loads are under way while it multiplies what the last round staged.
        code.stride(0, code.index(*k) + SLICE, SLICE, |depth| {
            let stages = [(0, first_row), (1, first_column)]
                .map(|(side, line)| strips[side].fetch(readers[side], line, depth, self.threads()));
            code.when(depth.is_true(), || {
                strips[1].multiply(
                    seat,
                    own_column,
                    0,
                    &strips[0].rows(seat, own_row, 4, 0),
                    &sums,
                );
            });
            code.barrier();
            stages.into_iter().for_each(|stage| stage());
            code.barrier();
        });
        seat.finish(body, &sums, [batch, first_row + own_row, first_column + own_column], *m);
    }
}
