//! Attention, a few queries at a time, so that their scores never leave the cache.

use std::slice;

use fuel_core::{DType, Result, kernel::AttentionDims};
use pulp::Arch;

use super::{
    Context,
    array::Region,
    block::{Code, Machine, fold_lanes},
    gemm::{self, Matrices, Matrix, Number, Panels, Rows, STRIP, Widths, even_parts, vector},
    lookahead::Lookahead,
    math,
    memory::Scratch,
    simd::vectorized,
    threads,
};

const LANES: usize = 16;

/// The most queries whose scores are held at once, and the most scores, if that allows a strip.
const MAX_QUERIES: usize = 4 * STRIP;
const MAX_SCORES: usize = 2048;

trait Float: Number + PartialOrd + std::ops::Sub<Output = Self> + std::ops::Mul<Output = Self> {
    const NEG_INFINITY: Self;

    fn exp_nonpositive(self) -> Self;
    fn recip(self) -> Self;
}

macro_rules! float {
    ($type:ty, $exp:path) => {
        impl Float for $type {
            const NEG_INFINITY: Self = <$type>::NEG_INFINITY;

            #[inline(always)]
            fn exp_nonpositive(self) -> Self {
                $exp(self)
            }

            #[inline(always)]
            fn recip(self) -> Self {
                1.0 / self
            }
        }
    };
}

float!(f32, math::exp_nonpositive);
float!(f64, math::double::exp);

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
    let at_once = (MAX_SCORES / n / STRIP * STRIP).clamp(STRIP, MAX_QUERIES).min(m);
    // A task packs its keys and values, so heads are split only if there are too few of them.
    let splits = (4 * threads::available()).div_ceil(batch).min(m.div_ceil(2 * MAX_QUERIES));
    let task_rows = m.div_ceil(splits).next_multiple_of(at_once);
    let parts = m.div_ceil(task_rows);
    let grain = gemm::GRAIN.div_ceil((task_rows * n).saturating_mul(depth + width + 32));
    let is_one_query = m == 1 && vector::takes(keys.get(0)) && vector::takes(values.get(0));
    let (score_pitch, output_pitch) = (n.next_multiple_of(LANES), width.next_multiple_of(LANES));
    threads::share_runs(batch * parts, grain, |tasks| {
        let mut scorer = Machine::new(score, context, at_once * n)?;
        let mut finisher = Machine::new(epilogue, context, at_once * width)?;
        let mut query_room = Scratch::new::<T>(at_once * depth)?;
        let (mut products, mut weights) =
            (Scratch::new::<T>(at_once * score_pitch)?, Scratch::new::<T>(at_once * score_pitch)?);
        let mut outputs = Scratch::new::<T>(at_once * output_pitch)?;
        let packs = |shape| Side::<T>::new(widths, shape, is_one_query);
        let (mut key_side, mut value_side) = (packs([depth, n])?, packs([n, width])?);
        for task in tasks {
            let (head, first_row) = (task / parts, task % parts * task_rows);
            let end = m.min(first_row + task_rows);
            for row in (first_row..end).step_by(at_once) {
                let (rows, position) = (at_once.min(end - row), head * m + row);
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
                    key_side.multiply(arch, queries, rows, keys.get(head), product_rows);
                    for row in (1..rows).filter(|_| score_pitch != n) {
                        product_rows
                            .start
                            .add(row * n)
                            .copy_from(product_rows.from(row, 0).start, n);
                    }
                    scorer.run(
                        &Region::run(position * n, rows * n).into(),
                        product_rows.start.cast(),
                    );
                    weigh(arch, scorer.result(rows * n), n, weights.slice(), &mut scales);

                    let weights = Rows { start: weights.as_mut_ptr::<T>(), pitch: score_pitch };
                    let output_rows =
                        Rows { start: outputs.as_mut_ptr::<T>(), pitch: output_pitch };
                    value_side.multiply(arch, weights, rows, values.get(head), output_rows);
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

/// The keys or the values of the head in hand, as the right side of a product.
struct Side<T> {
    shape: [usize; 2],
    /// None if they are read where they lie, by one query.
    room: Option<Scratch>,
    packed: Option<(*mut u8, Panels<T>)>,
    idle: Lookahead,
}

impl<T: Number> Side<T> {
    fn new(widths: Widths, shape: [usize; 2], is_one_query: bool) -> Result<Self> {
        let room = (!is_one_query).then(|| Scratch::new::<T>(Panels::<T>::room(widths, shape)));
        Ok(Self { shape, room: room.transpose()?, packed: None, idle: Lookahead::new() })
    }

    /// Sets `rows` rows of `result`, which are padded to whole vectors, to `left × matrix`.
    unsafe fn multiply(
        &mut self,
        arch: Arch,
        left: Rows<T>,
        rows: usize,
        matrix: Matrix,
        result: Rows<T>,
    ) {
        let [depth, columns] = self.shape;
        // SAFETY: the caller vouches for the three matrices, and the room was made for this shape.
        unsafe {
            let Some(room) = &mut self.room else {
                let results = slice::from_raw_parts_mut(result.start, columns);
                return vector::multiply(
                    arch,
                    slice::from_raw_parts(left.start, depth),
                    matrix,
                    results,
                );
            };
            let panels = match self.packed {
                Some((start, panels)) if start == matrix.at.start => panels,
                _ => matrix.pack(arch, room.as_mut_ptr(), self.shape),
            };
            self.packed = Some((matrix.at.start, panels));
            for part in even_parts(depth, gemm::MAX_DEPTH) {
                for row in (0..rows).step_by(STRIP) {
                    let (left, result) = (left.from(row, part.start), result.from(row, 0));
                    panels.from(part.start).multiply(
                        arch,
                        left,
                        STRIP.min(rows - row),
                        part.clone(),
                        result,
                        &mut self.idle,
                    );
                }
            }
        }
    }
}

/// For each row of `n` scores, writes `exp(score − greatest)` to a row of `weights` that is padded
/// to whole vectors, and what makes those add up to 1 to `scales`.
///
/// The greatest may pass over a NaN, which then spoils the sum just the same.
fn weigh<T: Float>(arch: Arch, scores: &[T], n: usize, weights: &mut [T], scales: &mut [T]) {
    let greater = |a: T, b: T| if a > b { a } else { b };
    vectorized!(arch, {
        let rows = scores.chunks_exact(n).zip(weights.chunks_exact_mut(n.next_multiple_of(LANES)));
        for ((scores, weights), scale) in rows.zip(scales) {
            let (chunks, rest) = scores.as_chunks::<LANES>();
            let mut tail = [T::NEG_INFINITY; LANES];
            tail[..rest.len()].copy_from_slice(rest);
            let mut greatest = tail;
            for chunk in chunks {
                (0..LANES).for_each(|lane| greatest[lane] = greater(greatest[lane], chunk[lane]));
            }
            let greatest = fold_lanes(greatest, greater);
            let (whole, padded) = weights.split_at_mut(n - rest.len());
            for (weights, scores) in [(whole, scores), (padded, &tail[..])] {
                for (weight, &score) in weights.iter_mut().zip(scores) {
                    *weight = (score - greatest).exp_nonpositive();
                }
            }
            let mut totals = [T::zeroed(); LANES];
            for chunk in weights.as_chunks::<LANES>().0 {
                (0..LANES).for_each(|lane| totals[lane] = totals[lane].plus(chunk[lane]));
            }
            *scale = fold_lanes(totals, T::plus).recip();
        }
    });
}
