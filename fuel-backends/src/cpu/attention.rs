//! Attention, a few queries at a time, so that their scores never leave the cache.

use std::{array::from_fn, slice};

use fuel_core::{DType, Result, kernel::AttentionDims};
use pulp::Arch;

use super::{
    Context,
    array::Region,
    block::{Code, LANES, Machine, fold_lanes, zip},
    gemm::{
        self, Float, Matrices, Matrix, Panels, Rows, STEPS_PER_TURN, STRIP, Widths, even_parts,
        vector,
    },
    lookahead::{Intent, Lookahead},
    memory::Scratch,
    simd::vectorized,
    threads,
};

/// The most queries whose scores are held at once, and the most scores, if that allows a strip.
const MAX_QUERIES: usize = 4 * STRIP;
const MAX_SCORES: usize = 3072;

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

/// The keys or the values of the head in hand, as the right side of a product.
struct Side<T> {
    shape: [usize; 2],
    /// None if they are read where they lie, by one query.
    room: Option<Scratch>,
    packed: Option<(*mut u8, Panels<T>)>,
    /// Of the packed matrix, once it has been asked.
    is_finite: Option<bool>,
}

impl<T: Float> Side<T> {
    fn new(widths: Widths, shape: [usize; 2], is_one_query: bool) -> Result<Self> {
        let room = (!is_one_query).then(|| Scratch::new::<T>(Panels::<T>::room(widths, shape)));
        Ok(Self { shape, room: room.transpose()?, packed: None, is_finite: None })
    }

    /// Sets `rows` rows of `result`, which are padded to whole vectors, to `left × matrix`. Only the
    /// first `nonzero` columns of `left` may be other than zero.
    unsafe fn multiply(
        &mut self,
        arch: Arch,
        left: Rows<T>,
        [rows, nonzero]: [usize; 2],
        matrix: Matrix,
        result: Rows<T>,
        ahead: &mut Lookahead,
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
                _ => {
                    self.is_finite = None;
                    matrix.pack(arch, room.as_mut_ptr(), self.shape)
                }
            };
            self.packed = Some((matrix.at.start, panels));
            // Zero times an infinity is NaN, so only finite values can be passed over.
            let skips = nonzero < depth
                && *self.is_finite.get_or_insert_with(|| {
                    let all = slice::from_raw_parts(
                        panels.start,
                        Panels::<T>::room(panels.widths, self.shape),
                    );
                    vectorized!(
                        arch,
                        all.iter()
                            .fold(true, |finite, &x| finite & (x * T::zeroed() == T::zeroed()))
                    )
                });
            let end = if skips { nonzero } else { depth };
            for part in even_parts(depth, gemm::MAX_DEPTH).take_while(|part| part.start < end) {
                let (part, panels) = (part.start..end.min(part.end), panels.from(part.start));
                for strip in even_parts(rows, STRIP) {
                    let (left, result) =
                        (left.from(strip.start, part.start), result.from(strip.start, 0));
                    panels.multiply(arch, left, strip.len(), part.clone(), result, ahead);
                }
            }
        }
    }
}

/// For each row of `n` scores, writes `exp(score − greatest)` to a row of `weights` that is padded
/// to whole vectors, and what makes those add up to 1 to `scales`. Returns a count of keys after
/// which all weights are zero, as a causal mask or padding makes them.
///
/// The greatest may pass over a NaN, which then spoils the sum just the same.
fn weigh<T: Float>(
    arch: Arch,
    scores: &[T],
    n: usize,
    weights: &mut [T],
    scales: &mut [T],
) -> usize {
    // Below this the exponential is zero in either type.
    let negligible = T::from_f64(-750.);
    let greater = |a: T, b: T| if a > b { a } else { b };
    vectorized!(arch, {
        // All rows at each stage, since a row's stages each wait for the one before.
        for (scores, greatest) in scores.chunks_exact(n).zip(scales.iter_mut()) {
            let lanes = match scores.last_chunk::<LANES>() {
                Some(&last) => {
                    scores.as_chunks().0.iter().fold(last, |all, &chunk| zip(all, chunk, greater))
                }
                None => from_fn(|lane| scores[lane.min(n - 1)]),
            };
            *greatest = fold_lanes(lanes, greater);
        }
        let mut nonzero = 1;
        let rows = scores.chunks_exact(n).zip(weights.chunks_exact_mut(n.next_multiple_of(LANES)));
        for ((scores, weights), scale) in rows.zip(scales) {
            let ((chunks, rest), greatest) = (scores.as_chunks::<LANES>(), *scale);
            let is_negligible = |scores: &[T]| {
                scores.iter().fold(true, |all, &it| all & (it - greatest < negligible))
            };
            let used = match is_negligible(rest) {
                true => {
                    chunks.len()
                        - chunks.iter().rev().take_while(|chunk| is_negligible(&chunk[..])).count()
                }
                false => chunks.len() + 1,
            };
            nonzero = nonzero.max(used * LANES);
            let (weights, zeros) = weights.as_chunks_mut::<LANES>().0.split_at_mut(used);
            let mut totals = [T::zeroed(); LANES];
            macro_rules! weigh {
                ($weights:expr, $scores:expr) => {{
                    let scores: [T; LANES] = $scores;
                    let mut own = scores;
                    for lane in 0..LANES {
                        own[lane] = (scores[lane] - greatest).exp_nonpositive();
                    }
                    (*$weights, totals) = (own, zip(totals, own, T::plus));
                }};
            }
            for (weights, &scores) in weights.iter_mut().zip(chunks) {
                weigh!(weights, scores);
            }
            if let Some(weights) = weights.get_mut(chunks.len()) {
                weigh!(weights, from_fn(|lane| rest.get(lane).copied().unwrap_or(T::NEG_INFINITY)));
            }
            zeros.fill([T::zeroed(); LANES]);
            *scale = fold_lanes(totals, T::plus).recip();
        }
        nonzero.min(n)
    })
}
