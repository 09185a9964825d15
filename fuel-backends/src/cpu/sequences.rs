//! Scan and sort: the heads that go through an axis in order.

use fuel_core::{
    DType, Result, Scalar, WithDType,
    kernel::{Axis, ScanOp},
};

use super::{
    Context,
    block::{Code, with_compute_type},
    dense,
    map::GRAIN,
    memory::{Scratch, Shared},
    simd::vectorized,
    threads,
};

/// Totals are kept in 64 bits, so that a long scan loses nothing on the way.
#[inline(always)]
pub(super) fn accumulate(op: ScanOp, total: Scalar, value: Scalar) -> Scalar {
    match (op, total, value) {
        (ScanOp::Sum, Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a.wrapping_add(b)),
        (ScanOp::Prod, Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a.wrapping_mul(b)),
        (ScanOp::Sum, a, b) => Scalar::Float(a.as_f64() + b.as_f64()),
        (ScanOp::Prod, a, b) => Scalar::Float(a.as_f64() * b.as_f64()),
    }
}

pub(super) fn scan(code: &Code, context: &Context, axis: Axis, op: ScanOp) -> Result<()> {
    let is_float = context.sources[0].dtype.is_float();
    with_compute_type!(context.sources[0].dtype, T => dense::with_output(code, context, |values| {
        dense::copy_input(context, 0, values)?;
        match is_float {
            true => scan_rows::<T, f64>(context, axis, op, values),
            false => scan_rows::<T, i64>(context, axis, op, values),
        }
    }))
}

fn scan_rows<T: WithDType, Total: WithDType>(
    context: &Context,
    Axis { len, inner }: Axis,
    op: ScanOp,
    values: &mut [T],
) -> Result<()> {
    const SIDE_BY_SIDE: usize = 256;
    let (across, values) = (inner.div_ceil(SIDE_BY_SIDE), Shared::new(values));
    let start = Total::from_scalar(Scalar::Int((op == ScanOp::Prod).into()));
    let step = |total: &mut Total, value: &mut T| {
        *total = Total::from_scalar(accumulate(op, total.to_scalar(), value.to_scalar()));
        *value = T::from_scalar(total.to_scalar());
    };
    let grain = (GRAIN / 8).div_ceil(len * inner.min(SIDE_BY_SIDE));
    threads::share_runs(context.count / (len * inner) * across, grain, |panels| {
        for panel in panels {
            let column = panel % across * SIDE_BY_SIDE;
            let (first, width) =
                (panel / across * len * inner + column, SIDE_BY_SIDE.min(inner - column));
            if inner == 1 {
                let mut total = start;
                // SAFETY: the row is within the values, and goes to this thread alone.
                unsafe { values.slice(first, len) }
                    .iter_mut()
                    .for_each(|value| step(&mut total, value));
                continue;
            }
            let mut totals = [start; SIDE_BY_SIDE];
            vectorized!(context.arch, {
                for along in 0..len {
                    // SAFETY: the panel is within the values, and goes to this thread alone.
                    let line = unsafe { values.slice(first + along * inner, width) };
                    totals.iter_mut().zip(line).for_each(|(total, value)| step(total, value));
                }
            });
        }
        Ok(())
    })
}

/// A number that sorts as `value` does, with NaN last and both zeros alike. For a type of up to four
/// bytes, its low half is zero.
#[inline(always)]
fn sort_key<T: WithDType>(value: T) -> u64 {
    let shift = if size_of::<T>() <= 4 { 32 } else { 0 };
    let ordered = |bits: i64| (bits ^ (bits >> 63 | i64::MIN)) as u64 >> shift << shift;
    match value.to_scalar() {
        value if value.is_nan() => u64::MAX << shift,
        Scalar::Float(float) if shift > 0 => {
            ordered(i64::from((float as f32 + 0.0).to_bits()) << 32)
        }
        Scalar::Float(float) => ordered((float + 0.0).to_bits() as i64),
        Scalar::Int(int) if T::DTYPE == DType::U32 => (int as u64) << shift,
        Scalar::Int(int) => (int << shift ^ i64::MIN) as u64,
    }
}

pub(super) fn sort(code: &Code, context: &Context, axis: Axis, descending: bool) -> Result<()> {
    let flip = if descending { u64::MAX } else { 0 };
    dense::with_output(code, context, |order| {
        with_compute_type!(context.sources[0].dtype, T => dense::with_input(context, 0, |values: &[T]| {
            // With its index below it no two keys are equal, so any sort is stable.
            let key = |position: usize| sort_key(values[position]) ^ flip;
            match size_of::<T>() {
                ..=4 => sort_rows(axis, order, |at, index| key(at) >> 32 << 32 | index as u64, |it| it as u32),
                _ => sort_rows(axis, order, |at, index| u128::from(key(at)) << 64 | index as u128, |it| it as u32),
            }
        }))
    })
}

/// Sorts each row's `entry` of a position and its index, and gives `order` the `index_of` each.
fn sort_rows<Entry: bytemuck::Pod + Ord>(
    axis: Axis,
    order: &mut [u32],
    entry: impl Fn(usize, usize) -> Entry + Sync,
    index_of: impl Fn(Entry) -> u32 + Sync,
) -> Result<()> {
    let (rows, order) = (order.len() / axis.len, Shared::new(order));
    threads::share_runs(rows, (GRAIN / 256).div_ceil(axis.len), |rows| {
        let mut scratch = Scratch::new::<Entry>(axis.len)?;
        let entries = &mut scratch.slice::<Entry>()[..axis.len];
        for row in rows {
            for (index, (slot, position)) in entries.iter_mut().zip(axis.positions(row)).enumerate()
            {
                *slot = entry(position, index);
            }
            entries.sort_unstable();
            for (&entry, position) in entries.iter().zip(axis.positions(row)) {
                // SAFETY: the row's positions are within the launch's, and are this thread's.
                unsafe { order.at(position).write(index_of(entry)) };
            }
        }
        Ok(())
    })
}
