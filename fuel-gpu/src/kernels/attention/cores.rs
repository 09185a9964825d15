//! Attention of half types on tensor cores. Each subgroup takes 16 queries, which stay in its
//! registers, and its scores become the next product's left side without leaving them.

use fuel_core::{DType, kernel::BinaryOp};

use super::{Attention, Softmax};
use crate::{
    code::{Code, Quad, Value},
    kernels::product::{SLICE, Seat, Strip, Sums},
    variant::Emit,
};

/// The queries of a workgroup.
pub(super) const ROWS: u32 = 64;
/// The greatest depth whose queries fit in registers and in workgroup memory.
pub(super) const MOST_DEPTH: usize = 128;
/// Lifts weights, which are at most 1, clear of `F16`'s subnormals.
const WEIGHT_SCALE: f64 = 16384.0;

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

    /// Two packed parts that add up to the scaled `weights`, to at least 15 bits.
    ///
    /// Rounding them once would err as much as the result's own rounding does. Both parts of a
    /// weight above zero are above zero, so that an infinite value does not turn into NaN.
    fn split<'c>(&self, code: &'c Code<'c>, weights: &[Value<'c>]) -> [Quad<'c>; 2] {
        let kept_bits: u32 = if self.dtype == DType::F16 { 0xffff_e000 } else { 0xffff_0000 };
        let float = |value: f64| code.float(value, DType::F32);
        let parts = weights.iter().map(|&weight| {
            let less = weight * float(WEIGHT_SCALE * (1.0 - 0.5f64.powi(20)));
            let leading = code.join_words(DType::F32, &[code.bits(less) & kept_bits]);
            (leading, weight * float(WEIGHT_SCALE) - leading)
        });
        let (leading, rest): (Vec<_>, Vec<_>) = parts.unzip();
        [leading, rest].map(|part| code.pack(self.dtype, &part))
    }
}

impl Emit for CoreAttention {
    fn threads(&self) -> u32 {
        ROWS * 2
    }

    fn emit<'c>(&'c self, code: &'c Code<'c>) {
        let (of, slices, threads) = (&self.attention, self.slices, self.threads());
        let ([batch, first_row, first_column], columns) = (of.grid.origin(code), of.grid.tile[1]);
        let [queries, keys, values] = [&of.queries, &of.keys, &of.values].map(|it| it.open(batch));
        let (seat, start) = (Seat::of(code), code.index(0));
        let own_row = seat.subgroup * 16;

        // The queries pass through the memory that then holds keys and values.
        let key_quads = Strip::quads(SLICE, slices);
        let quads = Strip::quads(ROWS, slices).max(key_quads + Strip::quads(columns, 1));
        let memory = code.shared_quads(DType::U32, quads);
        let strip =
            |offset, lines, slices| Strip { memory, offset, lines, slices, dtype: self.dtype };
        let (query_strip, key_strip) = (strip(0, ROWS, slices), strip(0, SLICE, slices));
        let value_strip = strip(key_quads, columns, 1);
        query_strip.fetch(queries, first_row, start, threads)();
        code.barrier();
        let queries: Vec<_> =
            (0..slices).map(|at| query_strip.rows(seat, own_row, 2, at)).collect();

        let sums = Sums::new(code, DType::F32, 2, columns / 4);
        let rows: Vec<_> = sums.all.chunks(sums.columns).map(Softmax::new).collect();
        code.stride(0, of.n, SLICE, |first_key| {
            let stage_keys = key_strip.fetch(keys, first_key, start, threads);
            let stage_values = value_strip.fetch(values, first_column, first_key, threads);
            code.barrier();
            stage_keys();
            stage_values();
            code.barrier();

            let products = Sums::new(code, DType::F32, 2, 8);
            for (slice, queries) in (0..).zip(&queries) {
                key_strip.multiply(seat, start, slice, queries, &products);
            }
            let [upper, lower] = [0, 1].map(|half| {
                let row = first_row + own_row + seat.row + half as u32 * 8;
                let products = &products.all[half * 8..][..8];
                let scores = of.scores(products, batch, row, first_key + seat.eighth * 8);
                let greatest = across_row(rows[half].greatest_with(&scores), BinaryOp::Max);
                self.split(code, &rows[half].weigh(&scores, greatest))
            });
            value_strip.multiply(seat, start, 0, &[upper[0], lower[0], upper[1], lower[1]], &sums);
        });

        for row in &rows {
            let total = across_row(row.total.get(), BinaryOp::Add);
            row.divide(total * code.float(WEIGHT_SCALE, DType::F32));
        }
        seat.finish(&of.body, &sums, [batch, first_row + own_row, first_column], of.m);
    }
}

/// `own`, reduced over the four threads that share a row.
fn across_row(own: Value<'_>, op: BinaryOp) -> Value<'_> {
    [1u32, 2].into_iter().fold(own, |all, mask| all.binary(op, all.shuffle_xor(mask)))
}
