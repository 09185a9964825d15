//! Attention, a few queries at a time, so that their scores never leave the cache.

mod side;
mod softmax;

use fuel_core::{DType, Result, kernel::AttentionDims};

use super::{
    Context,
    array::Region,
    block::{Code, LANES, Machine},
    gemm::{self, Float, Matrices, Rows, STEPS_PER_TURN, STRIP, Widths, vector},
    lookahead::{Intent, Lookahead},
    memory::Scratch,
    simd::vectorized,
    threads,
};
use side::{Reading, Side};
use softmax::weigh;

/// The most queries whose scores are held at once, and the most scores, if that allows a strip.
const MAX_QUERIES: usize = 4 * STRIP;
const MAX_SCORES: usize = 3072;

/// Up to this many queries, as in decoding, the keys and values are streamed past them all.
const FEW_QUERIES: usize = 2 * STRIP;

pub(super) fn run(
    score: &Code,
    epilogue: &Code,
    context: &Context,
    dims: AttentionDims,
) -> Result<()> {
    match context.sources[0].dtype {
        DType::F64 => attend::<f64>(score, epilogue, context, dims),
        _ => attend::<f32>(score, epilogue, context, dims),
    }
}

fn attend<T: Float>(
    score: &Code,
    epilogue: &Code,
    context: &Context,
    dims: AttentionDims,
) -> Result<()> {
    let [queries, keys, values] =
        [0, 1, 2].map(|at| Matrices::of(&context.sources[at], &context.sources[at].view));
    let (batch, m, n) = (dims.scores.batch, dims.scores.m, dims.scores.n);
    let (depth, width, arch) = (dims.scores.k, dims.output.n, context.arch);
    let widths = Widths::of::<T>(arch);
    let are_few = m <= FEW_QUERIES;
    let at_once =
        if are_few { m } else { (MAX_SCORES / n / STRIP * STRIP).clamp(STRIP, MAX_QUERIES).min(m) };
    // A task packs its keys and values, so heads are split only if there are too few of them.
    let splits = (4 * threads::available()).div_ceil(batch).min(m.div_ceil(2 * MAX_QUERIES));
    let task_rows = m.div_ceil(splits).next_multiple_of(at_once);
    let parts = m.div_ceil(task_rows);
    let grain = gemm::GRAIN.div_ceil((task_rows * n).saturating_mul(depth + width + 32));
    let reading = |token_axis| match m {
        1 if vector::takes(keys.get(0)) && vector::takes(values.get(0)) => Reading::InPlace,
        ..=FEW_QUERIES => Reading::Streamed { token_axis },
        _ => Reading::Packed,
    };
    let (score_pitch, output_pitch) = (n.next_multiple_of(LANES), width.next_multiple_of(LANES));
    threads::share_runs(batch * parts, grain, |tasks| {
        let mut scorer = Machine::new(score, context, at_once * n)?;
        let mut finisher = Machine::new(epilogue, context, at_once * width)?;
        let mut query_room = Scratch::new::<T>(at_once * depth)?;
        let (mut products, mut weights) =
            (Scratch::new::<T>(at_once * score_pitch)?, Scratch::new::<T>(at_once * score_pitch)?);
        let mut outputs = Scratch::new::<T>(at_once * output_pitch)?;
        let mut key_side = Side::<T>::new(widths, [depth, n], reading(1))?;
        let mut value_side = Side::<T>::new(widths, [n, width], reading(0))?;
        let mut ahead = Lookahead::new();
        for task in tasks {
            let (head, first_row) = (task / parts, task % parts * task_rows);
            let (end, next_head) =
                (m.min(first_row + task_rows), ((task + 1) / parts).min(batch - 1));
            let groups = (end - first_row).div_ceil(at_once);
            for (group, row) in (first_row..end).step_by(at_once).enumerate() {
                let rows = at_once.min(end - row);
                let position = head * m + row;
                ahead.clear();
                if next_head != head {
                    ahead.push(
                        values.get(next_head).area([n, width]).part(group, groups),
                        Intent::Read,
                    );
                    ahead.push(
                        keys.get(next_head).area([depth, n]).part(group, groups),
                        Intent::Read,
                    );
                }
                let next_queries = match row + rows < end {
                    true => queries.get(head).from(row + rows, 0),
                    false => queries.get(next_head).from(end % m, 0),
                };
                ahead.push(next_queries.area([at_once, depth]), Intent::Read);
                finisher.foresee(
                    Region { start: position * width, rows, columns: width, pitch: width },
                    &mut ahead,
                );
                ahead.spread_over(
                    rows.div_ceil(STRIP) * n * (depth + width) / (widths.panel * STEPS_PER_TURN),
                );

                let product_rows = Rows { start: products.as_mut_ptr::<T>(), pitch: score_pitch };
                let mut scales = [T::zeroed(); MAX_QUERIES];
                // SAFETY: the rows are within the launch's sizes and go to this thread alone, and
                // every room was made for `at_once` rows.
                unsafe {
                    let queries = queries.get(head).from(row, 0).rows(
                        arch,
                        query_room.as_mut_ptr::<T>(),
                        [rows, depth],
                    );
                    key_side.multiply(
                        arch,
                        queries,
                        [rows, depth],
                        keys.get(head),
                        product_rows,
                        &mut ahead,
                    );
                    scorer.run_matrix(position * n, [rows, n], n, product_rows.start, score_pitch);
                    let weighed =
                        weigh(arch, scorer.result([rows, n]), n, weights.slice(), &mut scales);

                    let weights = Rows { start: weights.as_mut_ptr::<T>(), pitch: score_pitch };
                    let output_rows =
                        Rows { start: outputs.as_mut_ptr::<T>(), pitch: output_pitch };
                    value_side.multiply(
                        arch,
                        weights,
                        [rows, weighed],
                        values.get(head),
                        output_rows,
                        &mut ahead,
                    );
                    vectorized!(arch, {
                        for (output, &scale) in
                            outputs.slice::<T>().chunks_exact_mut(output_pitch).zip(&scales[..rows])
                        {
                            output.iter_mut().for_each(|value| *value = *value * scale);
                        }
                    });
                    finisher.run_matrix(
                        position * width,
                        [rows, width],
                        width,
                        outputs.as_mut_ptr::<T>(),
                        output_pitch,
                    );
                }
            }
        }
        Ok(())
    })
}
