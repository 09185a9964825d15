//! Whole arrays in row-major order and in their compute type, for heads that read at random.

use fuel_core::Result;

use super::{
    Context,
    array::Region,
    halves,
    map::GRAIN,
    memory::{Block, Shared},
    threads,
};

const RUN: usize = 2048;

/// `count` values of `T`.
pub(super) struct Owned<T> {
    block: Block,
    count: usize,
    element: std::marker::PhantomData<T>,
}

impl<T: bytemuck::Pod + Send> Owned<T> {
    /// Holding anything.
    pub fn new(count: usize) -> Result<Self> {
        let block = Block::new(count.saturating_mul(size_of::<T>()))?;
        Ok(Self { block, count, element: std::marker::PhantomData })
    }

    /// A copy of an input of the launch, whose compute type must be `T`.
    pub fn of_input(context: &Context, input: usize) -> Result<Self> {
        let (array, count) = (&context.inputs[input], context.sources[input].view.count());
        assert_eq!(size_of::<T>(), array.dtype.compute_type().size_in_bytes());
        let mut owned = Self::new(count)?;
        let values = Shared::new(&mut owned);
        threads::share_runs(count.div_ceil(RUN), GRAIN / RUN, |runs| {
            let mut bits = [0u16; RUN];
            for run in runs {
                let region = Region::run(run * RUN, RUN.min(count - run * RUN));
                // SAFETY: the runs tile the input and its copy, and each goes to one thread.
                unsafe {
                    let to = values.slice(region.start, region.len());
                    if array.dtype.is_half() {
                        array.read(context.arch, region, bits.as_mut_ptr().cast());
                        halves::widen(
                            context.arch,
                            array.dtype,
                            bytemuck::cast_slice_mut(to),
                            &bits[..region.len()],
                        );
                    } else {
                        array.read(context.arch, region, to.as_mut_ptr().cast());
                    }
                }
            }
            Ok(())
        })?;
        Ok(owned)
    }
}

impl<T: bytemuck::Pod> std::ops::Deref for Owned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(self.block.bytes())[..self.count]
    }
}

impl<T: bytemuck::Pod> std::ops::DerefMut for Owned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(self.block.bytes_mut())[..self.count]
    }
}

/// Calls `read` with an input of the launch, which is copied only if it is not dense already.
pub(super) fn with_input<T: bytemuck::Pod + Send, R>(
    context: &Context,
    input: usize,
    read: impl FnOnce(&[T]) -> Result<R>,
) -> Result<R> {
    let source = &context.sources[input];
    if source.view.is_contiguous() && !source.dtype.is_half() {
        return read(&source.buffer.elements()[source.view.offset()..][..source.view.count()]);
    }
    read(&Owned::of_input(context, input)?)
}
