//! The softmax of a few rows of scores.

use std::array::from_fn;

use pulp::Arch;

use crate::cpu::{
    block::{LANES, fold_lanes, zip},
    gemm::Float,
    simd::vectorized,
};

/// For each row of `n` scores, writes `exp(score − greatest)` to a row of `weights` that is padded
/// to whole vectors, and what makes those add up to 1 to `scales`. Returns a count of keys after
/// which all weights are zero, as a causal mask or padding makes them.
///
/// The greatest may pass over a NaN, which then spoils the sum just the same.
pub(super) fn weigh<T: Float>(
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
