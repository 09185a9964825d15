//! The product of large matrices: a workgroup stages panels of both factors, and each thread keeps
//! a block of the result in registers.

use super::{DEPTH, Draft, Panel, Product, Sums, Task, Tiling};
use crate::{
    code::{Code, Value, Variable},
    plan::Planner,
    variant::Emit,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tiled {
    product: Product,
    /// A thread's block, in squares of four rows and four columns.
    squares: [u32; 2],
    subgroup_width: u32,
}

pub(super) fn plan(planner: &mut Planner, draft: Draft<'_>) {
    let dims = draft.dims;
    let tiling = |tile, full_grid| Tiling { tile, full_grid, part_depth: [64, DEPTH as usize] };
    let large = if dims.m > 64 { tiling([128, 128], 264) } else { tiling([64, 128], 396) };
    let is_large = dims.n > 64 && large.tiles(dims) * (dims.k / 256).max(1) >= 200;
    let (tiling, squares) = match (draft.is_wide(), is_large) {
        (true, _) => (tiling([64, 64], 264), [1, 1]),
        (false, true) => (large, [2, 2]),
        (false, false) => (tiling([64, 64], 396), [2, 1]),
    };
    let subgroup_width = planner.target.subgroup_width;
    draft.dispatch(planner, tiling, |product| Tiled { product, squares, subgroup_width });
}

impl Tiled {
    /// The thread's row and column among those of its workgroup, which are `across` wide.
    fn place<'c>(&self, code: &'c Code<'c>, across: u32) -> [Value<'c>; 2] {
        let thread = code.thread();
        if self.subgroup_width != 32 {
            return [code.team(across, self.subgroup_width), thread % across];
        }
        // Each four threads are a square, since NVIDIA's cards then load their quads in one step.
        let (subgroup, pair) = (thread / 32, thread / 2);
        let row = subgroup / (across / 8) * 4 + thread / 16 % 2 * 2 + pair % 2;
        [row, subgroup % (across / 8) * 8 + thread / 4 % 4 * 2 + thread % 2]
    }
}

impl Emit for Tiled {
    fn threads(&self) -> u32 {
        let [rows, columns] = self.product.grid.tile;
        rows * columns / (16 * self.squares[0] * self.squares[1])
    }

    fn resident_groups(&self) -> Option<u32> {
        Some(1)
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let Task { readers, corner, depths, first_run } = self.product.task(code);
        let (dtype, tile) = (readers[0].dtype(), self.product.grid.tile);
        let panels = [0, 1].map(|side| Panel {
            memory: code.shared_quads(dtype, Panel::quads(tile[side])),
            offset: 0,
            lines: tile[side],
            along_depth: readers[side].factor.along_depth,
        });
        let [down, across] = [0, 1].map(|side| panels[side].spacing(self.squares[side]));
        let own = self.place(code, across);
        let sums = Sums::new(code, dtype, 4 * self.squares[0], 4 * self.squares[1]);

        // Each round's loads are under way while it multiplies what the last round staged.
        code.stride(depths.start, depths.end + DEPTH, DEPTH, |depth| {
            let fetched = [0, 1]
                .map(|side| panels[side].fetch(readers[side], corner[side], depth, self.threads()));
            code.when(depths.start.below(depth), || {
                code.unrolled(DEPTH / 4, |deep| {
                    let [rows, columns] = [0, 1]
                        .map(|side| panels[side].lines_at(own[side], self.squares[side], deep));
                    sums.add(&rows, &columns);
                });
            });
            code.barrier();
            fetched.into_iter().for_each(|quads| quads.stage());
            code.barrier();
        });

        Variable::take_turns(&sums.all, sums.columns, |turn, sums| {
            let row = corner[0] + (own[0] + turn / 4 * down) * 4 + turn % 4;
            let column = |turn: Value<'c>| corner[1] + (own[1] + turn * across) * 4;
            self.product.epilogue.finish([first_run, row], sums, column);
        });
    }
}
