//! Gather kernels. Where one index serves a whole run, as in an embedding, the run is copied.

use fuel_core::{Fault, Result, Scalar, View, WithDType, with_element_type};

use super::{
    Context, Source,
    array::Region,
    block::{Code, Machine},
    copy::{Strided, copy_matrix},
    halves,
    map::GRAIN,
    memory::Scratch,
    threads,
};

const BLOCK: usize = 1024;

struct Gather<'a> {
    context: &'a Context<'a>,
    source: &'a Source<'a>,
    indices: &'a Source<'a>,
    /// The size and stride of the source's indexed axis.
    indexed: (usize, usize),
    /// Where each run starts in the source, were its index 0, and in the indices.
    run_starts: [View; 2],
    run_len: usize,
    /// The strides along a run, in the source and in the indices.
    run_strides: [usize; 2],
}

pub(super) fn run(code: &Code, context: &Context, axis: usize) -> Result<()> {
    let gather = Gather::new(context, axis);
    let (count, dtype) = (context.count, gather.source.dtype);
    let grain =
        GRAIN.div_ceil(BLOCK * (code.cost + if gather.run_strides[1] == 0 { 2 } else { 16 }));
    threads::share_runs(count.div_ceil(BLOCK), grain, |blocks| {
        let mut machine = Machine::new(code, context, BLOCK.min(count))?;
        let mut scratch = Scratch::new::<u64>(2 * BLOCK)?;
        let (gathered, widened) = scratch.slice::<u8>().split_at_mut(BLOCK * size_of::<u64>());
        for block in blocks {
            let region = Region::run(block * BLOCK, BLOCK.min(count - block * BLOCK));
            let mut head = &mut gathered[..region.len() * dtype.size_in_bytes()];
            gather.fill(region.start, head);
            if dtype.is_half() {
                let floats = &mut bytemuck::cast_slice_mut(widened)[..region.len()];
                halves::widen(context.arch, dtype, floats, bytemuck::cast_slice(head));
                head = widened;
            }
            // SAFETY: the blocks tile the launch's positions, and each goes to one thread.
            unsafe { machine.run(&region.into(), head.as_ptr()) };
        }
        Ok(())
    })
}

impl<'a> Gather<'a> {
    fn new(context: &'a Context, axis: usize) -> Self {
        let (source, indices) = (&context.sources[0], &context.sources[1]);
        let stride = |at: usize| if at == axis { 0 } else { source.view.strides()[at] };
        let axes = indices.view.axes().enumerate().filter(|(_, (size, _))| *size != 1);
        let mut axes: Vec<_> = axes.map(|(at, (size, own))| (size, [stride(at), own])).collect();
        let (mut run_len, run_strides) = axes.pop().unwrap_or((1, [0, 0]));
        while let Some((size, _)) =
            axes.pop_if(|(_, strides)| *strides == run_strides.map(|step| step * run_len))
        {
            run_len *= size;
        }
        let starts = |side: usize, offset| {
            View::new(axes.iter().map(|(size, strides)| (*size, strides[side])), offset)
        };
        Self {
            context,
            source,
            indices,
            indexed: (source.view.dims()[axis], source.view.strides()[axis]),
            run_starts: [starts(0, source.view.offset()), starts(1, indices.view.offset())],
            run_len,
            run_strides,
        }
    }

    /// Fills `results` with the stored elements for the positions from `start` on.
    fn fill(&self, mut start: usize, mut results: &mut [u8]) {
        let size = self.source.dtype.size_in_bytes();
        while !results.is_empty() {
            let (run, along) = (start / self.run_len, start % self.run_len);
            let len = (self.run_len - along).min(results.len() / size);
            let first = [0, 1]
                .map(|side| self.run_starts[side].locate(run) + along * self.run_strides[side]);
            let (filled, rest) = results.split_at_mut(len * size);
            match (self.run_strides[1], size) {
                (0, _) => self.copy_run(first, filled),
                (_, 1) => self.pick_each::<u8>(first, filled),
                (_, 2) => self.pick_each::<u16>(first, filled),
                (_, 4) => self.pick_each::<u32>(first, filled),
                _ => self.pick_each::<u64>(first, filled),
            }
            (start, results) = (start + len, rest);
        }
    }

    /// How far into the source `index` leads, if it is in range.
    #[inline(always)]
    fn reach(&self, index: i64) -> Option<usize> {
        let (size, stride) = self.indexed;
        if index as u64 >= size as u64 {
            self.context.raise(Fault::IndexOutOfRange { index, size });
            return None;
        }
        Some(index as usize * stride)
    }

    fn copy_run(&self, [source, index]: [usize; 2], results: &mut [u8]) {
        let index = Scalar::read(self.indices.buffer.bytes(), self.indices.dtype, index).as_i64();
        let Some(reach) = self.reach(index) else { return results.fill(0) };
        let size = self.source.dtype.size_in_bytes();
        let from = self.source.buffer.bytes().as_ptr().wrapping_add((source + reach) * size);
        let (to, from) = (
            Strided::row_major(results.as_mut_ptr(), 0),
            Strided::new(from, 0, self.run_strides[0]),
        );
        // SAFETY: with the index in range, the run lies within the source's view.
        unsafe { copy_matrix(self.context.arch, size, to, from, [1, results.len() / size]) };
    }

    fn pick_each<T: bytemuck::Pod>(&self, [source, first_index]: [usize; 2], results: &mut [u8]) {
        let (elements, [source_step, index_step]) =
            (self.source.buffer.elements::<T>(), self.run_strides);
        with_element_type!(self.indices.dtype, Index => {
            let indices = self.indices.buffer.elements::<Index>()[first_index..].iter().step_by(index_step);
            for (along, (result, index)) in bytemuck::cast_slice_mut(results).iter_mut().zip(indices).enumerate() {
                let reach = self.reach(index.to_scalar().as_i64());
                *result = reach.map_or(T::zeroed(), |reach| elements[source + along * source_step + reach]);
            }
        });
    }
}
