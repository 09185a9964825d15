//! Scan kernels.

use fuel_core::{
    Result, Scalar, WithDType,
    kernel::{Axis, ScanOp},
};

use super::{
    Context,
    block::{Code, with_compute_type},
    dense,
    map::GRAIN,
    memory::Shared,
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

pub(super) fn run(code: &Code, context: &Context, axis: Axis, op: ScanOp) -> Result<()> {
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
