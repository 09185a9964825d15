//! The product of half types on tensor cores. Each subgroup takes 32 rows of half a tile's columns.

use fuel_core::DType;

use super::{Draft, Product, SLICE, Seat, Strip, Sums, Task, Tiling};
use crate::{code::Code, plan::Planner, variant::Emit};

/// With fewer rows or columns than this, a product is bound by memory.
pub(super) const LEAST_SIDE: usize = 9;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CoreProduct {
    product: Product,
    dtype: DType,
}

pub(super) fn plan(planner: &mut Planner, draft: Draft<'_>, dtype: DType) {
    let tiling =
        |side| Tiling { tile: [side; 2], full_grid: 264, part_depth: [256, SLICE as usize] };
    let is_large = draft.dims.m.min(draft.dims.n) > 64 && tiling(128).tiles(draft.dims) >= 128;
    let tiling = tiling(if is_large { 128 } else { 64 });
    draft.dispatch(planner, tiling, |product| CoreProduct { product, dtype });
}

impl Emit for CoreProduct {
    fn threads(&self) -> u32 {
        self.product.grid.tile[0] * 2
    }

    fn resident_groups(&self) -> Option<u32> {
        Some(1)
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let Task { readers, corner, depths, first_run } = self.product.task(code);
        let (lines, seat) = (self.product.grid.tile[0], Seat::of(code));
        let strips = [(); 2].map(|()| {
            let memory = code.shared_quads(DType::U32, Strip::quads(lines, 1));
            Strip { memory, offset: 0, lines, slices: 1, dtype: self.dtype }
        });
        let (own_row, own_column) = (seat.subgroup / 2 * 32, seat.subgroup % 2 * (lines / 2));
        let sums = Sums::new(code, DType::F32, 4, lines / 8);

        // Each round's loads are under way while it multiplies what the last round staged.
        code.stride(depths.start, depths.end + SLICE, SLICE, |depth| {
            let stages = [0, 1]
                .map(|side| strips[side].fetch(readers[side], corner[side], depth, self.threads()));
            code.when(depths.start.below(depth), || {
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
        let origin = [first_run, corner[0] + own_row, corner[1] + own_column];
        seat.finish(&self.product.epilogue, &sums, origin);
    }
}
