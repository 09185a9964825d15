//! Map kernels: the body over all positions, a block at a time.

use fuel_core::Result;

use super::{
    Context,
    array::Array,
    block::{Code, MIN_LINE, Machine, Tile},
    gemm::part_size,
    lookahead::Lookahead,
    threads,
};

/// Elements in a block: a few registers of this many fit the first cache with room to spare.
const BLOCK: usize = 1024;

/// The work, in elements times [`Code::cost`], that is worth handing to another thread.
pub(super) const GRAIN: usize = 1 << 16;

/// The side of a block in which an operand is transposed, so that it comes in long stretches.
const TRANSPOSED_SIDE: usize = 64;

pub(super) fn run(code: &Code, context: &Context) -> Result<()> {
    let arrays = || context.inputs.iter().chain(&context.outputs);
    let count = context.count;
    // Positions are seen as a matrix this wide, and blocks as rectangles in it.
    let transposed =
        arrays().filter_map(Array::transposed_width).filter(|&width| width > TRANSPOSED_SIDE).min();
    let run_length = arrays().filter_map(Array::run_length).filter(|&len| len >= MIN_LINE).min();
    let streams = code.is_one_loop() && arrays().all(Array::has_long_runs);
    let block = if streams { 8 * BLOCK } else { BLOCK };
    let (width, rows, columns) = match (transposed, run_length) {
        (Some(width), _) => (width, TRANSPOSED_SIDE, TRANSPOSED_SIDE),
        (None, Some(width)) if width <= block => (width, block / width, width),
        (None, Some(width)) => (width, 1, part_size(width, block + block / 2, 128)),
        (None, None) => (count, 1, block.min(count)),
    };
    let (height, across) = (count / width, width.div_ceil(columns));
    let (rows, blocks) = (rows.min(height), height.div_ceil(rows) * across);
    let tile = |block: usize| {
        let (row, column) = (block / across * rows, block % across * columns);
        Tile::new(
            row * width + column,
            [rows.min(height - row), columns.min(width - column)],
            width,
        )
    };
    threads::share_runs(blocks, GRAIN.div_ceil(rows * columns * code.cost.max(1)), |tasks| {
        let mut machine = Machine::new(code, context, rows * columns)?;
        let mut ahead = Lookahead::new();
        for block in tasks {
            let next = (!streams && block + 1 < blocks).then(|| tile(block + 1));
            let next =
                next.map(|next| if next.lines.rows > 1 { next.lines } else { next.elements });
            // SAFETY: the blocks tile the launch's positions, and each goes to one thread.
            unsafe { machine.run_before(&tile(block), next, &mut ahead) };
        }
        Ok(())
    })
}

/// Runs the body on `head`, which has each position's value in its compute type.
pub(super) fn run_on_head<T: Sync>(code: &Code, context: &Context, head: &[T]) -> Result<()> {
    threads::share_runs(head.len().div_ceil(BLOCK), GRAIN / BLOCK, |blocks| {
        let mut machine = Machine::new(code, context, BLOCK)?;
        for start in blocks.map(|block| block * BLOCK) {
            // SAFETY: the blocks tile the launch's positions, and each goes to one thread.
            unsafe {
                machine.run(start, BLOCK.min(head.len() - start), head[start..].as_ptr().cast())
            };
        }
        Ok(())
    })
}
