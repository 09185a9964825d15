//! Whole arrays in row-major order and in their compute type, for heads that read at random.

use fuel_core::Result;

use super::{
    Context,
    array::Region,
    block::Code,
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
    if source.view.is_contiguous() && !source.dtype.is_half() {
        return read(&source.buffer.elements()[source.view.offset()..][..source.view.count()]);
    }
    let mut copy = Owned::new(source.view.count())?;
    copy_input(context, input, &mut copy)?;
    read(&copy)
}

/// Fills `values` with an input of the launch, which must have as many, and `T` as its compute type.
pub(super) fn copy_input<T: bytemuck::Pod + Send>(
    context: &Context,
    input: usize,
    values: &mut [T],
) -> Result<()> {
    let (array, count) = (&context.inputs[input], context.sources[input].view.count());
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
