//! Whole arrays in row-major order and in their compute type, for heads that read at random.

use fuel_core::{Result, View};
use pulp::Arch;

use super::{
    Context,
    array::{Array, Region},
    block::Code,
    buffer::CpuBuffer,
    halves,
    map::{GRAIN, run_on_head},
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
    with_view(context.arch, source.buffer, &source.view, read)
}

/// [`with_input`], for any `view` of a buffer.
pub(super) fn with_view<T: bytemuck::Pod + Send, R>(
    arch: Arch,
    buffer: &CpuBuffer,
    view: &View,
    read: impl FnOnce(&[T]) -> Result<R>,
) -> Result<R> {
    buffer.align()?;
    if view.is_contiguous() && !buffer.dtype.is_half() {
        return read(&buffer.elements()[view.offset()..][..view.count()]);
    }
    let mut copy = Owned::new(view.count())?;
    copy_view(arch, buffer, view, &mut copy)?;
    read(&copy)
}

/// Fills `values` with an input of the launch, which must have as many, and `T` as its compute type.
pub(super) fn copy_input<T: bytemuck::Pod + Send>(
    context: &Context,
    input: usize,
    values: &mut [T],
) -> Result<()> {
    let source = &context.sources[input];
    copy_view(context.arch, source.buffer, &source.view, values)
}

fn copy_view<T: bytemuck::Pod + Send>(
    arch: Arch,
    buffer: &CpuBuffer,
    view: &View,
    values: &mut [T],
) -> Result<()> {
    let (array, count) = (Array::new(buffer.bytes().as_ptr(), buffer.dtype, view), view.count());
    assert_eq!((size_of::<T>(), values.len()), (array.dtype.compute_type().size_in_bytes(), count));
    // Enough rows of a transposed input to use whole cache lines of it.
    let run = array
        .transposed_width()
        .filter(|_| !array.dtype.is_half())
        .map_or(RUN, |width| RUN.max(32 * width));
    let values = Shared::new(values);
    threads::share_runs(count.div_ceil(run), GRAIN / run, |runs| {
        let mut bits = [0u16; RUN];
        for region in runs.map(|index| Region::run(index * run, run.min(count - index * run))) {
            // SAFETY: the runs tile the input and its copy, and each goes to one thread.
            unsafe {
                let to = values.slice(region.start, region.len());
                if array.dtype.is_half() {
                    array.read(arch, region, bits.as_mut_ptr().cast());
                    halves::widen(
                        arch,
                        array.dtype,
                        bytemuck::cast_slice_mut(to),
                        &bits[..region.len()],
                    );
                } else {
                    array.read(arch, region, to.as_mut_ptr().cast());
                }
            }
        }
        Ok(())
    })
}

/// Has `compute` make the head of a kernel that takes no epilogue, in its output if that is dense.
pub(super) fn with_output<T: bytemuck::Pod + Send + Sync>(
    code: &Code,
    context: &Context,
    compute: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<()> {
    let (output, count) = (&context.outputs[0], context.count);
    if let Some((start, 1)) = output.run(Region::run(0, count))
        && output.dtype.size_in_bytes() == size_of::<T>()
    {
        // SAFETY: the launch has the output to itself, and it is aligned for elements of this size.
        return compute(unsafe { std::slice::from_raw_parts_mut(start.cast(), count) });
    }
    let mut head = Owned::new(count)?;
    compute(&mut head)?;
    run_on_head(code, context, &head)
}
