//! Matrix products: `tiles` for most, `vector` where one side is a single row or column.

mod blocking;
mod micro;
mod number;
mod operands;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod right;
mod tiles;
pub(super) mod vector;

use std::{ops::Range, slice};

use fuel_core::{DType, Result, kernel::MatmulDims};

pub(super) use blocking::Depth;
pub(super) use micro::{STEPS_PER_TURN, STRIP, Strip, Widths};
pub(super) use number::{Element, Float, Number};
pub(super) use operands::{Matrices, Matrix, Panels, Rows};
pub(super) use right::RightSide;
pub(super) use tiles::multiply;

use super::{
    Context,
    block::{Code, Machine},
    memory::Scratch,
    threads,
};
use right::StoredPack;

/// The multiply-adds that are worth handing to another thread: a few microseconds.
pub(super) const GRAIN: usize = 1 << 17;

/// The most terms that are summed in registers before they are added to the result.
pub(super) const MAX_DEPTH: usize = 512;

pub(super) fn run(code: &Code, context: &Context, dims: MatmulDims) -> Result<()> {
    match context.sources[0].dtype.compute_type() {
        DType::F64 => run_in::<f64>(code, context, dims),
        DType::I64 => run_in::<i64>(code, context, dims),
        _ => run_in::<f32>(code, context, dims),
    }
}

fn run_in<T: Element>(code: &Code, context: &Context, mut dims: MatmulDims) -> Result<()> {
    let (left, right_source) = (&context.sources[0], &context.sources[1]);
    let right = Matrices::of(right_source, &right_source.view);
    // Against one matrix, a batch is just more rows.
    let folds = dims.batch > 1 && right.is_repeated();
    let folded = folds.then(|| left.view.reshape(&[dims.batch * dims.m, dims.k])).flatten();
    if folded.is_some() {
        (dims.m, dims.batch) = (dims.batch * dims.m, 1);
    }
    let left = Matrices::of(left, folded.as_ref().unwrap_or(&left.view));
    if dims.m == 1 && vector::takes(right.get(0)) {
        return run_vectors::<T>(code, context, dims, |index| (left.get(index), right.get(index)));
    }
    if dims.n == 1 && vector::takes(left.get(0)) {
        let transposed = |index| (right.get(index).transposed(), left.get(index).transposed());
        return run_vectors::<T>(code, context, MatmulDims { m: 1, n: dims.m, ..dims }, transposed);
    }
    #[cfg(target_arch = "x86_64")]
    if pairs::run(code, context, dims, [&left, &right])? {
        return Ok(());
    }
    let pack = || StoredPack::of::<T>(context, right_source.dtype, dims, |pack| pack(&right));
    match right.is_repeated().then(pack).flatten() {
        Some(pack) => multiply::<T>(code, context, dims, &left, &pack, Depth::Any),
        None => multiply::<T>(code, context, dims, &left, &right, Depth::Any),
    }
}

/// For each batch index, `operands` gives a matrix of one row and the matrix to multiply it by.
fn run_vectors<T: Element>(
    code: &Code,
    context: &Context,
    MatmulDims { batch, n, k, .. }: MatmulDims,
    operands: impl Fn(usize) -> (Matrix, Matrix) + Sync,
) -> Result<()> {
    // Reading along rows wants long stretches of each.
    let along_rows = operands(0).1.at.row_stride != 1;
    let share = n.div_ceil(threads::available().div_ceil(batch));
    let part = part_size(
        n,
        if along_rows { share.clamp(64, 2048) } else { (share / 3).clamp(64, 256) },
        16,
    );
    let parts = n.div_ceil(part);
    threads::share_runs(batch * parts, (GRAIN / 8).div_ceil(part.saturating_mul(k)), |tasks| {
        let mut machine = Machine::new(code, context, part)?;
        let (mut results, mut room) = (Scratch::new::<T>(part)?, Scratch::new::<T>(k)?);
        let mut loaded = None;
        for task in tasks {
            let (index, column) = (task / parts, task % parts * part);
            let (row, matrix) = operands(index);
            let results = &mut results.slice::<T>()[..part.min(n - column)];
            // SAFETY: the row has `k` elements, and the matrix `k` rows of `n`. The parts cover
            // the result, and each goes to one thread.
            unsafe {
                let start = match loaded {
                    Some((same, start)) if same == index => start,
                    _ => row.rows(context.arch, room.as_mut_ptr::<T>(), [1, k]).start,
                };
                loaded = Some((index, start));
                vector::multiply(
                    context.arch,
                    slice::from_raw_parts(start, k),
                    matrix.from(0, column),
                    results,
                );
                machine.run(index * n + column, results.len(), results.as_ptr().cast());
            }
        }
        Ok(())
    })
}

/// `0..len` in the fewest nearly equal parts of at most `most`.
pub(super) fn even_parts(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let count = len.div_ceil(most);
    let (size, longer) = (len / count, len % count);
    let start = move |part: usize| part * size + part.min(longer);
    (0..count).map(move |part| start(part)..start(part + 1))
}

/// The size, a multiple of `unit`, that cuts `len` into nearly equal parts of about `most` or less.
pub(super) fn part_size(len: usize, most: usize, unit: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(unit) / unit * unit)).next_multiple_of(unit)
}
