//! Scatter kernels. Each element gets its updates in order, so repeated indices give the same bits
//! every time.

use fuel_core::{
    Result, View, WithDType,
    kernel::{ScanOp, ScatterOp},
    shape::element_count,
};

use super::{
    Context,
    block::{Code, with_compute_type},
    dense,
    gather::Runs,
    gemm::part_size,
    map::GRAIN,
    memory::Shared,
    scan::accumulate,
    simd::vectorized,
    threads,
};

/// Smaller slabs are taken together, as finding one takes as long as some tens of updates.
const MIN_SLAB: usize = 256;

pub(super) fn run(code: &Code, context: &Context, axis: usize, op: ScatterOp) -> Result<()> {
    with_compute_type!(context.sources[0].dtype, T => dense::with_output(code, context, |values| {
        dense::copy_input(context, 0, values)?;
        dense::with_input(context, 2, |updates: &[T]| match op {
            ScatterOp::Set => update(context, axis, values, updates, |_, new| new),
            ScatterOp::Add => update(context, axis, values, updates, |old: T, new: T| {
                T::from_scalar(accumulate(ScanOp::Sum, old.to_scalar(), new.to_scalar()))
            }),
        })
    }))
}

fn update<T: Copy + Send + Sync>(
    context: &Context,
    axis: usize,
    values: &mut [T],
    updates: &[T],
    combine: impl Fn(T, T) -> T + Sync,
) -> Result<()> {
    let (dims, values) = (context.sources[1].view.dims(), Shared::new(values));
    let runs = Runs::new(context, &View::contiguous(context.sources[0].view.dims()), axis);
    // Updates meet only if they differ on the indexed axis alone. So threads share the axes before
    // it, or else the columns after it.
    let (outer, inner) = (element_count(&dims[..axis]), element_count(&dims[axis + 1..]));
    let slab = updates.len() / outer;
    let slab = slab * (MIN_SLAB / slab).clamp(1, outer);
    let outer = updates.len().div_ceil(slab);
    let width = match outer < threads::available() && inner.is_multiple_of(runs.len) {
        true => part_size(runs.len, runs.len.div_ceil(threads::available()).max(64), 16),
        false => runs.len,
    };
    let (across, cost) = (runs.len.div_ceil(width), if runs.strides[1] == 0 { 2 } else { 16 });
    threads::share_runs(outer * across, GRAIN.div_ceil(slab * cost / across), |tasks| {
        for task in tasks {
            let (start, first) = (task / across * slab, task % across * width);
            let end = updates.len().min(start + slab);
            let mut starts = runs.starts_from(start / runs.len);
            for run in start / runs.len..end.div_ceil(runs.len) {
                let updates = &updates[run * runs.len..];
                let in_slab = start.saturating_sub(run * runs.len)..end - run * runs.len;
                let part = in_slab.start.max(first)..in_slab.end.min(runs.len).min(first + width);
                runs.each_stretch(
                    starts(),
                    part,
                    #[inline(always)]
                    |along, at, len| {
                        let Some(at) = at else { return };
                        // SAFETY: a checked index stays within the values, and these are this thread's.
                        let part = |step: usize, len| unsafe {
                            values.slice(at + step * runs.strides[0], len)
                        };
                        let apply = |values: &mut [T], step: usize| {
                            for (value, &update) in values.iter_mut().zip(&updates[along + step..])
                            {
                                *value = combine(*value, update);
                            }
                        };
                        match len > 1 && runs.strides[0] == 1 {
                            true => vectorized!(context.arch, apply(part(0, len), 0)),
                            false => (0..len).for_each(|step| apply(part(step, 1), step)),
                        }
                    },
                );
            }
        }
        Ok(())
    })
}
