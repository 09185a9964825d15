//! Scan, sort and scatter: the heads that are computed whole, and then stored.

use fuel_core::{
    Result, Scalar, View, WithDType,
    kernel::{Axis, ScanOp, ScatterOp},
};

use super::{
    Context,
    array::Region,
    block::{Code, Machine, with_compute_type},
    dense::{self, Owned},
    map::{BLOCK, GRAIN},
    memory::{Scratch, Shared},
    simd::vectorized,
    threads,
};

/// Runs the body on `head`, which has each position's value in its compute type.
fn store<T: Sync>(code: &Code, context: &Context, head: &[T]) -> Result<()> {
    threads::share_runs(head.len().div_ceil(BLOCK), GRAIN / BLOCK, |blocks| {
        let mut machine = Machine::new(code, context, BLOCK)?;
        for start in blocks.map(|block| block * BLOCK) {
            let region = Region::run(start, BLOCK.min(head.len() - start));
            // SAFETY: the blocks tile the launch's positions, and each goes to one thread.
            unsafe { machine.run(&region.into(), head[start..].as_ptr().cast()) };
        }
        Ok(())
    })
}

/// Totals are kept in 64 bits, so that a long scan loses nothing on the way.
#[inline(always)]
fn accumulate(op: ScanOp, total: Scalar, value: Scalar) -> Scalar {
    match (op, total, value) {
        (ScanOp::Sum, Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a.wrapping_add(b)),
        (ScanOp::Prod, Scalar::Int(a), Scalar::Int(b)) => Scalar::Int(a.wrapping_mul(b)),
        (ScanOp::Sum, a, b) => Scalar::Float(a.as_f64() + b.as_f64()),
        (ScanOp::Prod, a, b) => Scalar::Float(a.as_f64() * b.as_f64()),
    }
}

pub(super) fn scan(code: &Code, context: &Context, axis: Axis, op: ScanOp) -> Result<()> {
    let is_float = context.sources[0].dtype.is_float();
    with_compute_type!(context.sources[0].dtype, T => {
        let mut values = Owned::<T>::of_input(context, 0)?;
        match is_float {
            true => scan_rows::<T, f64>(context, axis, op, &mut values)?,
            false => scan_rows::<T, i64>(context, axis, op, &mut values)?,
        }
        store(code, context, &values)
    })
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

/// A number that sorts as `value` does, with NaN last and both zeros alike.
#[inline(always)]
fn sort_key<T: WithDType>(value: T) -> u64 {
    let ordered = |bits: i64| (bits ^ (bits >> 63 | i64::MIN)) as u64;
    match value.to_scalar() {
        value if value.is_nan() => u64::MAX,
        Scalar::Float(float) => ordered((float + 0.0).to_bits() as i64),
        Scalar::Int(int) => (int ^ i64::MIN) as u64,
    }
}

pub(super) fn sort(code: &Code, context: &Context, axis: Axis, descending: bool) -> Result<()> {
    let mut order = Owned::<u32>::new(context.count)?;
    let (indices, flip) = (Shared::new(&mut order), if descending { u64::MAX } else { 0 });
    with_compute_type!(context.sources[0].dtype, T => dense::with_input(context, 0, |values: &[T]| {
        threads::share_runs(context.count / axis.len, (GRAIN / 256).div_ceil(axis.len), |rows| {
            let mut scratch = Scratch::new::<u128>(axis.len)?;
            let entries = &mut scratch.slice::<u128>()[..axis.len];
            for row in rows {
                // With its index below it no two keys are equal, so any sort is stable.
                for (index, (entry, position)) in entries.iter_mut().zip(axis.positions(row)).enumerate() {
                    *entry = u128::from(sort_key(values[position]) ^ flip) << 64 | index as u128;
                }
                entries.sort_unstable();
                for (&entry, position) in entries.iter().zip(axis.positions(row)) {
                    // SAFETY: the row's positions are within the launch's, and are this thread's.
                    unsafe { indices.at(position).write(entry as u32) };
                }
            }
            Ok(())
        })
    }))?;
    store(code, context, &order)
}

pub(super) fn scatter(code: &Code, context: &Context, axis: usize, op: ScatterOp) -> Result<()> {
    with_compute_type!(context.sources[0].dtype, T => {
        let mut values = Owned::<T>::of_input(context, 0)?;
        dense::with_input(context, 2, |updates: &[T]| {
            match op {
                ScatterOp::Set => update(context, axis, &mut values, updates, |_, new| new),
                ScatterOp::Add => update(context, axis, &mut values, updates, |old: T, new: T| {
                    T::from_scalar(accumulate(ScanOp::Sum, old.to_scalar(), new.to_scalar()))
                }),
            }
            Ok(())
        })?;
        store(code, context, &values)
    })
}

/// Applies the updates in order, so that repeated indices give the same bits every time.
fn update<T: Copy>(
    context: &Context,
    axis: usize,
    values: &mut [T],
    updates: &[T],
    combine: impl Fn(T, T) -> T,
) {
    let target = View::contiguous(context.sources[0].view.dims());
    let runs = super::gather::Runs::new(context, &target, axis);
    for (run, updates) in updates.chunks_exact(runs.len).enumerate() {
        runs.each_stretch(run, 0..runs.len, |along, at, len| match (at, runs.strides[0]) {
            (None, _) => {}
            (Some(at), 1) => {
                for (value, &update) in values[at..at + len].iter_mut().zip(&updates[along..]) {
                    *value = combine(*value, update);
                }
            }
            (Some(at), stride) => {
                for (step, &update) in updates[along..along + len].iter().enumerate() {
                    values[at + step * stride] = combine(values[at + step * stride], update);
                }
            }
        });
    }
}
