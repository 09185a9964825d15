//! Map kernels: the body over all positions, a block at a time.

use fuel_core::Result;

use super::{
    Context,
    array::{Array, Region},
    block::{Code, Machine},
    lookahead::Lookahead,
    threads,
};

/// Elements in a block: a few registers of this many fit the first cache with room to spare.
pub(super) const BLOCK: usize = 512;

/// The work, in elements times [`Code::cost`], that is worth handing to another thread.
pub(super) const GRAIN: usize = 1 << 16;

/// The side of a block in which an operand is transposed, so that whole cache lines are used.
const TRANSPOSED_SIDE: usize = 32;

pub(super) fn run(code: &Code, context: &Context) -> Result<()> {
    let arrays = || context.inputs.iter().chain(&context.outputs);
    let count = context.count;
    // Positions are seen as a matrix this wide, and blocks as rectangles in it.
    let transposed =
        arrays().filter_map(Array::transposed_width).filter(|&width| width > TRANSPOSED_SIDE).min();
    let run_length = arrays().filter_map(Array::run_length).filter(|&len| len >= BLOCK / 2).min();
    let (width, rows, columns) = match (transposed, run_length) {
        (Some(width), _) => (width, TRANSPOSED_SIDE, TRANSPOSED_SIDE),
        (None, Some(width)) => {
            (width, 1, width.div_ceil(width.div_ceil(BLOCK + BLOCK / 2)).next_multiple_of(16))
        }
        (None, None) => (count, 1, BLOCK.min(count)),
    };
    let (height, across) = (count / width, width.div_ceil(columns));
    let grain = GRAIN.div_ceil(rows * columns * code.cost.max(1));
    threads::share_runs(height.div_ceil(rows) * across, grain, |blocks| {
        let mut machine = Machine::new(code, context, rows * columns)?;
        let mut ahead = Lookahead::new();
        for block in blocks {
            let (row, column) = (block / across * rows, block % across * columns);
            let region = Region::new(
                row * width + column,
                rows.min(height - row),
                columns.min(width - column),
                width,
            );
            let later = Region { start: region.start + 2 * columns, ..region };
            // SAFETY: the blocks tile the launch's positions, and each goes to one thread.
            unsafe { machine.run_before(&region.into(), later, &mut ahead) };
        }
        Ok(())
    })
}
