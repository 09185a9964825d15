//! Attention of half types on tensor cores. Each subgroup takes 16 queries, which stay in its
//! registers, and its scores become the next product's left side without leaving them.

use std::f64::consts::LOG2_E;

use fuel_core::DType;

use super::{Attention, Softmax, crew::Op};
use crate::{
    code::{Code, Quad, Value},
    kernels::product::{SLICE, Seat, Strip, Sums},
    variant::Emit,
};

/// The queries of a workgroup.
pub(super) const ROWS: u32 = 64;
/// The greatest depth whose queries fit in registers and in workgroup memory.
pub(super) const MOST_DEPTH: usize = 128;
/// The power of two that lifts weights, which are at most 1, clear of `F16`'s subnormals.
const WEIGHT_LIFT: f64 = 14.0;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CoreAttention {
    attention: Attention,
    dtype: DType,
    /// The slices that cover the depth.
    slices: u32,
}

impl CoreAttention {
    pub(super) fn new(attention: Attention, dtype: DType, depth: usize) -> Self {
        Self { attention, dtype, slices: (depth as u32).div_ceil(SLICE) }
    }

    /// Two packed parts that add up to `weights`, to at least 15 bits.
    ///
    /// Rounding them once would err as much as the result's own rounding does. Both parts of a
    /// weight above zero are above zero, so that an infinite value does not turn into NaN.
    fn split<'c>(&self, code: &'c Code<'c>, weights: &[Value<'c>]) -> [Quad<'c>; 2] {
        let kept_bits: u32 = if self.dtype == DType::F16 { 0xffff_e000 } else { 0xffff_0000 };
        let float = |value: f64| code.float(value, DType::F32);
        let parts = weights.iter().map(|&weight| {
            let less = weight * float(1.0 - 0.5f64.powi(20));
            let leading = code.join_words(DType::F32, &[code.bits(less) & kept_bits]);
            (leading, weight - leading)
        });
        let (leading, rest): (Vec<_>, Vec<_>) = parts.unzip();
        [leading, rest].map(|part| code.pack(self.dtype, &part))
    }
}

impl Emit for CoreAttention {
    fn threads(&self) -> u32 {
        ROWS * 2
    }

    fn resident_groups(&self) -> Option<u32> {
        Some(1)
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let (of, slices, threads) = (&self.attention, self.slices, self.threads());
        let ([batch, first_row, first_column], columns) = (of.grid.origin(code), of.grid.tile[1]);
        let [queries, keys, values] = [&of.queries, &of.keys, &of.values].map(|it| it.open(batch));
        let (seat, start) = (Seat::of(code), code.index(0));
        let own_row = seat.subgroup * 16;

        // The queries pass through the memory that then holds keys and values.
        let block = if slices <= 2 && columns <= 64 { 2 * SLICE } else { SLICE };
        let key_quads = Strip::quads(block, slices);
        let quads =
            Strip::quads(ROWS, slices).max(key_quads + Strip::quads(columns, block / SLICE));
        let memory = code.shared_quads(DType::U32, quads);
        let strip =
            |offset, lines, slices| Strip { memory, offset, lines, slices, dtype: self.dtype };
        let (query_strip, key_strip) = (strip(0, ROWS, slices), strip(0, block, slices));
        let value_strip = strip(key_quads, columns, block / SLICE);
        query_strip.fetch(queries, first_row, start, threads)();
        code.barrier();
        let queries: Vec<_> =
            (0..slices).map(|at| query_strip.rows(seat, own_row, 2, at)).collect();

        let sums = Sums::new(code, DType::F32, 2, columns / 4);
        let rows: Vec<_> = sums.all.chunks(sums.columns).map(Softmax::new).collect();
        let [log2_e, lift] = [LOG2_E, WEIGHT_LIFT].map(|it| code.float(it, DType::F32));
        let attend = |first_key: Value<'c>| {
            let products = Sums::new(code, DType::F32, 2, block / 4);
            for (slice, queries) in (0..).zip(&queries) {
                key_strip.multiply(seat, start, slice, queries, &products);
            }
            let [upper, lower] = [0, 1].map(|half| {
                let row = first_row + own_row + seat.row + half as u32 * 8;
                let own = &products.all[half * products.columns..][..products.columns];
                let own: Vec<_> = own.iter().map(|product| product.get()).collect();
                let scores = (0u32..).zip(own.chunks(8)).flat_map(|(slice, products)| {
                    of.scores(products, batch, row, first_key + seat.eighth * 8 + slice * SLICE)
                });
                let scores: Vec<_> = scores.collect();
                let greatest = across_row(rows[half].greatest_with(&scores), Value::or_greater);
                rows[half]
                    .weigh_by(&scores, greatest, |it| code.exp2(it.multiply_add(log2_e, lift)))
            });
            for (slice, halves) in (0..).zip(upper.chunks(8).zip(lower.chunks(8))) {
                let [upper, lower] = [halves.0, halves.1].map(|weights| self.split(code, weights));
                let weights = [upper[0], lower[0], upper[1], lower[1]];
                value_strip.multiply(seat, start, slice, &weights, &sums);
            }
        };
        // Each round's loads are under way while it attends to what the last round staged.
        code.stride(0, code.index(of.n) + block, block, |key| {
            let stage_keys = key_strip.fetch(keys, key, start, threads);
            let stage_values = value_strip.fetch(values, first_column, key, threads);
            code.when(key.is_true(), || attend(key - block));
            code.barrier();
            stage_keys();
            stage_values();
            code.barrier();
        });

        for row in &rows {
            row.divide(across_row(row.total.get(), |a, b| a + b));
        }
        let origin = [batch * of.epilogue.m, first_row + own_row, first_column];
        seat.finish(&of.epilogue, &sums, origin);
    }
}

/// `own`, reduced over the four threads that share a row.
fn across_row<'c>(own: Value<'c>, op: Op<'c>) -> Value<'c> {
    [1u32, 2].into_iter().fold(own, |all, mask| op(all, all.shuffle_xor(mask)))
}
