//! Planes that wait for the epilogue, as they are computed in another order than it takes.

use fuel_core::Result;

use super::blocks::Blocks;
use crate::cpu::{
    Context,
    block::{Code, Machine},
    copy::{Strided, copy_matrix},
    dense::Owned,
    gemm::Float,
    map::{self, GRAIN},
    memory::{Scratch, Shared},
    threads,
};

/// The most channels that are turned at once, and the most values.
const MAX_CHANNELS: usize = 64;
const MAX_VALUES: usize = 2048;

/// Runs the epilogue on the `[images, channels, pixels]` that `compute` writes. If that `has_gaps`,
/// they are zeros.
pub(super) fn run<T: Float>(
    code: &Code,
    context: &Context,
    [images, channels, pixels]: [usize; 3],
    has_gaps: bool,
    compute: impl FnOnce(&Shared<T>) -> Result<()>,
) -> Result<()> {
    let mut planes = Owned::<T>::new(context.count)?;
    if has_gaps {
        planes.fill(T::zeroed());
    }
    compute(&Shared::new(&mut planes))?;
    let planes = &planes[..];
    if !context.is_channels_last {
        return map::run_on_head(code, context, planes);
    }
    let (width, slices) = (channels.min(MAX_CHANNELS), channels.div_ceil(MAX_CHANNELS));
    let blocks = Blocks::new([1, 1, pixels], MAX_VALUES / width);
    let capacity = blocks.capacity() * width;
    threads::share_runs(images * blocks.count() * slices, GRAIN / capacity, |tasks| {
        let mut machine = Machine::new(code, context, capacity)?;
        let mut turned = Scratch::new::<T>(capacity)?;
        for task in tasks {
            let (image, channel) = (task / slices / blocks.count(), task % slices * width);
            let own = blocks.get(task / slices % blocks.count()).columns;
            let (shape, turned) = ([own.len(), width.min(channels - channel)], turned.as_mut_ptr());
            let first = planes[(image * channels + channel) * pixels + own.start..].as_ptr();
            let (to, from) = (Strided::row_major(turned, shape[1]), Strided::new(first, 1, pixels));
            let start = (image * pixels + own.start) * channels + channel;
            // SAFETY: the tasks tile the result, each goes to one thread, and the room fits one.
            unsafe {
                copy_matrix(context.arch, size_of::<T>(), to, from, shape);
                machine.run_matrix::<T>(start, shape, channels, turned, shape[1]);
            }
        }
        Ok(())
    })
}
